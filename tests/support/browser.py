# SPDX-License-Identifier: GPL-2.0-or-later
"""Headless Chromium and Firefox, driven as a user would drive them. Neither resolves a name."""
import base64
import json
import os
import select
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

TIMEOUT = 120
# Each key's code for Chromium, and its character in WebDriver.
KEYS = {"Tab": (9, "\ue004"), "Enter": (13, "\ue006"), "Escape": (27, "\ue00c"),
        "End": (35, "\ue010"), "Home": (36, "\ue011"), "ArrowLeft": (37, "\ue012"),
        "ArrowUp": (38, "\ue013"), "ArrowRight": (39, "\ue014"), "ArrowDown": (40, "\ue015"),
        "Backspace": (8, "\ue003"), "Shift": (16, "\ue008")}
MARKS = "performance.getEntriesByType('mark').map(mark => mark.startTime / 1000)"


class Browser:
    """A subclass has value, visit, resize, mouse, key, picture and close, and `problems`: the
    exceptions of the page since it was opened."""

    def wait_for(self, expression):
        deadline = time.monotonic() + TIMEOUT
        while not self.value(expression):
            if self.problems or time.monotonic() > deadline:
                raise RuntimeError(f"{expression} does not come true: {self.problems}")
            time.sleep(0.02)
        self.settle()

    def settle(self):
        self.value("new Promise(go => requestAnimationFrame(() => requestAnimationFrame(go)))")

    def open(self, path, scheme="light", fragment=""):
        """Returns the seconds after which the graphs, and then the code, were shown."""
        self.visit(path.as_uri() + fragment, scheme)
        self.wait_for(f"{MARKS}.length == 2")
        return self.value(MARKS)

    def go(self, steps):
        """Through the history: -1 is Back. The page must stay the same one."""
        self.value("new Promise(go => { addEventListener('popstate', () => go(), { once: true });"
                   f" history.go({steps}); }})")
        self.settle()

    def of_all(self, selector, function):
        return self.value(f"[...document.querySelectorAll({json.dumps(selector)})].map({function})")

    def text(self, selector):
        return self.of_all(selector, "element => element.innerText")[0]

    def rows(self, selector):
        return self.of_all(f"{selector} tbody tr", "row => [...row.cells].map(c => c.textContent)")

    def drag(self, selector, start, end, down=8):
        """`start` and `end` are fractions of the element's width, and `down` is in pixels."""
        box = self.of_all(selector, """element => (element.scrollIntoView({ block: "nearest" }),
                                                   element.getBoundingClientRect().toJSON())""")[0]
        self.mouse(box["x"] + start * box["width"], box["x"] + end * box["width"], box["y"] + down)
        self.settle()

    def click(self, selector, across=0.5, down=8):
        self.drag(selector, across, across, down)

    def press(self, *keys):
        """Each is a character, or a name such as "Enter" or "Shift+End"."""
        for chord in keys:
            self.key(chord.removeprefix("Shift+"), chord.startswith("Shift+"))
        self.settle()

    def choose(self, selector, text):
        """From a menu. Its list is a window of its own, so the keyboard is used."""
        wanted = self.of_all(f"{selector} option", "option => option.text").index(text)
        steps = wanted - self.of_all(selector, "menu => (menu.focus(), menu.selectedIndex)")[0]
        self.press(*["ArrowDown" if steps > 0 else "ArrowUp"] * abs(steps))
        self.of_all(selector, "menu => menu.blur()")

    def screenshot(self, path):
        """Of the whole page."""
        path.write_bytes(base64.b64decode(self.picture()))


class Chromium(Browser):
    # Chromium wants its pipes as 3 and 4. Its sandbox does not run as root.
    LAUNCH = """exec chromium --headless --remote-debugging-pipe --no-sandbox --disable-gpu \
        --disable-dev-shm-usage --no-first-run --disable-background-networking --disable-quic \
        --disable-component-update --disable-sync --host-resolver-rules='MAP * ~NOTFOUND' \
        --user-data-dir="$0" 3<&0 4>&1 </dev/null >/dev/null 2>&1"""

    def __init__(self, width=1400, height=900, scale=1):
        self.home = tempfile.mkdtemp(prefix="opscope-browser-")
        self.process = subprocess.Popen(["sh", "-c", self.LAUNCH, self.home], stdin=subprocess.PIPE,
                                        stdout=subprocess.PIPE, bufsize=0,
                                        env={**os.environ, "HOME": self.home})
        self.unread, self.serial, self.session = b"", 0, None
        self.problems, self.is_loaded = [], False
        target = self.ask("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.ask("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
        for domain in "Runtime", "Log", "Page":
            self.ask(f"{domain}.enable")
        self.ask("Emulation.setFocusEmulationEnabled", enabled=True)
        self.resize(width, height, scale)

    def close(self):
        """Chromium ends when its pipe does."""
        with self.process:
            self.process.stdin.close()
            try:
                self.process.wait(TIMEOUT)
            finally:
                self.process.kill()
        shutil.rmtree(self.home, ignore_errors=True)

    def receive(self):
        while b"\0" not in self.unread:
            ready = select.select([self.process.stdout], [], [], TIMEOUT)[0]
            more = self.process.stdout.read(1 << 20) if ready else b""
            if not more:
                raise ConnectionError("Chromium does not answer")
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        self.is_loaded |= message.get("method") == "Page.loadEventFired"
        if message.get("method") == "Runtime.exceptionThrown" or (
                message.get("method") == "Log.entryAdded" and
                message["params"]["entry"]["level"] == "error"):
            self.problems.append(message["params"])
        return message

    def ask(self, method, **parameters):
        self.serial += 1
        request = {"id": self.serial, "method": method, "params": parameters}
        if self.session:
            request["sessionId"] = self.session
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self.receive()).get("id") != self.serial:
            pass
        if "error" in message:
            raise RuntimeError(f"{method}: {message['error']}")
        return message["result"]

    def value(self, expression):
        answer = self.ask("Runtime.evaluate", expression=expression, returnByValue=True,
                          awaitPromise=True)
        if "exceptionDetails" in answer:
            raise RuntimeError(f"{expression}: {answer['result'].get('description')}")
        return answer["result"].get("value")

    def resize(self, width, height, scale=1):
        self.ask("Emulation.setDeviceMetricsOverride", width=width, height=height,
                 deviceScaleFactor=scale, mobile=False)
        self.settle()

    def load(self, method, **parameters):
        self.problems, self.is_loaded = [], False
        self.ask(method, **parameters)
        while not self.is_loaded:
            self.receive()

    def visit(self, url, scheme="light"):
        self.ask("Emulation.setEmulatedMedia",
                 features=[{"name": "prefers-color-scheme", "value": scheme}])
        # A URL that differs only in its fragment would not load the file again.
        if "#" in url:
            self.load("Page.navigate", url="about:blank")
        self.load("Page.navigate", url=url)

    def reload(self):
        self.load("Page.reload")
        self.wait_for(f"{MARKS}.length == 2")

    def mouse(self, start, end, y):
        for kind, x in ("mousePressed", start), ("mouseMoved", end), ("mouseReleased", end):
            self.ask("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def key(self, key, shifted):
        text = key if len(key) == 1 else {"Enter": "\r"}.get(key, "")
        for kind in "keyDown", "keyUp":
            self.ask("Input.dispatchKeyEvent", type=kind, key=key, text=text,
                     windowsVirtualKeyCode=KEYS.get(key, [0])[0], modifiers=8 * shifted)

    def picture(self):
        size = self.ask("Page.getLayoutMetrics")["cssContentSize"]
        return self.ask("Page.captureScreenshot", captureBeyondViewport=True,
                        clip={**size, "scale": 1})["data"]


class Firefox(Browser):
    """Through Marionette, which listens on a free port of the loopback interface."""
    PREFERENCES = {
        "marionette.port": 0, "network.dns.disabled": True, "network.proxy.type": 0,
        "network.trr.mode": 5, "network.captive-portal-service.enabled": False,
        "network.connectivity-service.enabled": False, "dom.push.connection.enabled": False,
        "toolkit.telemetry.enabled": False, "browser.region.update.enabled": False,
        "extensions.update.enabled": False, "browser.startup.page": 0, "ui.systemUsesDarkTheme": 0,
        "general.smoothScroll": False,
    }

    def __init__(self, width=1400, height=900):
        self.home = Path(tempfile.mkdtemp(prefix="opscope-browser-"))
        (self.home / "user.js").write_text("".join(
            f"user_pref({json.dumps(name)}, {json.dumps(value)});\n"
            for name, value in self.PREFERENCES.items()))
        self.process = subprocess.Popen(
            ["firefox-esr", "--headless", "--marionette", "--no-remote", "--profile", self.home],
            stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
            env={**os.environ, "HOME": str(self.home)})
        try:
            self.connection = socket.create_connection(("127.0.0.1", self.find_port()), TIMEOUT)
            self.answers = self.connection.makefile("rb")
            self.receive()
            self.ask("WebDriver:NewSession")
            self.resize(width, height)
        except BaseException:
            self.process.kill()
            raise

    def find_port(self):
        deadline, path = time.monotonic() + TIMEOUT, self.home / "MarionetteActivePort"
        while not (path.exists() and path.read_text().strip()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise ConnectionError("Firefox does not start")
            time.sleep(0.1)
        return int(path.read_text())

    def close(self):
        with self.process, self.connection, self.answers:
            try:
                self.ask("Marionette:Quit", flags=["eForceQuit"])
                self.process.wait(TIMEOUT)
            finally:
                self.process.kill()
        shutil.rmtree(self.home, ignore_errors=True)

    def receive(self):
        size = b""
        while (digit := self.answers.read(1)) != b":":
            if not digit:
                raise ConnectionError("Firefox does not answer")
            size += digit
        return json.loads(self.answers.read(int(size)))

    def ask(self, command, **parameters):
        request = json.dumps([0, 1, command, parameters]).encode()
        self.connection.sendall(b"%d:%s" % (len(request), request))
        _, _, error, result = self.receive()
        if error:
            raise RuntimeError(f"{command}: {error['message']}")
        return result

    def value(self, expression):
        return self.ask("WebDriver:ExecuteScript", script=f"return {expression}", args=[])["value"]

    @property
    def problems(self):
        return self.value("window.problems || []")

    def resize(self, width, height):
        """A window is never narrower than about 500 pixels."""
        frame = self.value("[outerWidth - innerWidth, outerHeight - innerHeight]")
        self.ask("WebDriver:SetWindowRect", width=width + frame[0], height=height + frame[1])
        self.settle()

    def watch(self):
        self.value("""(window.problems = [], ["error", "unhandledrejection"].forEach(type =>
            addEventListener(type, event => problems.push(`${event.message || event.reason}`))))""")

    def visit(self, url, scheme="light"):
        if scheme != "light":
            raise ValueError("Firefox has the scheme that it was started with")
        for each in "about:blank", url:
            self.ask("WebDriver:Navigate", url=each)
        self.watch()

    def reload(self):
        self.ask("WebDriver:Refresh")
        self.watch()
        self.wait_for(f"{MARKS}.length == 2")

    def perform(self, kind, *actions):
        self.ask("WebDriver:PerformActions",
                 actions=[{"type": kind, "id": kind, "actions": actions}])

    def mouse(self, start, end, y):
        moves = [{"type": "pointerMove", "x": round(x), "y": round(y)} for x in (start, end)]
        self.perform("pointer", moves[0], {"type": "pointerDown", "button": 0}, moves[1],
                     {"type": "pointerUp", "button": 0})

    def key(self, key, shifted):
        held = [KEYS[each][1] if each in KEYS else each for each in ["Shift"] * shifted + [key]]
        self.perform("key", *[{"type": "keyDown", "value": each} for each in held],
                     *[{"type": "keyUp", "value": each} for each in reversed(held)])

    def picture(self):
        return self.ask("WebDriver:TakeScreenshot", full=True)["value"]
