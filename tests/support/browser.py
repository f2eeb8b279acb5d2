# SPDX-License-Identifier: GPL-2.0-or-later
"""Headless Chromium, driven through a pair of pipes as a user would drive it."""
import base64
import json
import os
import select
import shutil
import subprocess
import tempfile
import time

TIMEOUT = 120
KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "End": 35, "Home": 36, "ArrowLeft": 37,
             "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}
# Chromium wants its pipes as 3 and 4. Its sandbox does not run as root, and no name resolves.
LAUNCH = """exec chromium --headless --remote-debugging-pipe --no-sandbox --disable-gpu \
    --disable-dev-shm-usage --no-first-run --disable-background-networking \
    --disable-component-update --host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir="$0" \
    3<&0 4>&1 </dev/null >/dev/null 2>&1"""


class Browser:
    def __init__(self, width=1400, height=900, scale=1):
        self.home = tempfile.mkdtemp(prefix="opscope-browser-")
        self.process = subprocess.Popen(["sh", "-c", LAUNCH, self.home], stdin=subprocess.PIPE,
                                        stdout=subprocess.PIPE, bufsize=0,
                                        env={**os.environ, "HOME": self.home})
        self.unread, self.serial, self.session = b"", 0, None
        # Exceptions, and what the page was refused, since it was opened.
        self.problems = []
        target = self.ask("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.ask("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
        for domain in "Runtime", "Log":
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
        message, self.unread = self.unread.split(b"\0", 1)
        return json.loads(message)

    def ask(self, method, **parameters):
        self.serial += 1
        request = {"id": self.serial, "method": method, "params": parameters}
        if self.session:
            request["sessionId"] = self.session
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self.receive()).get("id") != self.serial:
            if message.get("method") == "Runtime.exceptionThrown" or (
                    message.get("method") == "Log.entryAdded" and
                    message["params"]["entry"]["level"] == "error"):
                self.problems.append(message["params"])
        if "error" in message:
            raise RuntimeError(f"{method}: {message['error']}")
        return message["result"]

    def value(self, expression):
        answer = self.ask("Runtime.evaluate", expression=expression, returnByValue=True,
                          awaitPromise=True)
        if "exceptionDetails" in answer:
            raise RuntimeError(f"{expression}: {answer['result'].get('description')}")
        return answer["result"].get("value")

    def settle(self):
        self.value("new Promise(go => requestAnimationFrame(() => requestAnimationFrame(go)))")

    def resize(self, width, height, scale=1):
        self.ask("Emulation.setDeviceMetricsOverride", width=width, height=height,
                 deviceScaleFactor=scale, mobile=False)

    def open(self, path, scheme="light"):
        """Returns the seconds after which the graphs, and then the code, were shown."""
        self.ask("Emulation.setEmulatedMedia",
                 features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.problems = []
        self.ask("Page.navigate", url=path.as_uri())
        deadline = time.monotonic() + TIMEOUT
        while len(marks := self.value(
                "performance.getEntriesByType('mark').map(mark => mark.startTime / 1000)")) < 2:
            if self.problems or time.monotonic() > deadline:
                raise RuntimeError(f"the page does not open: {self.problems}")
            time.sleep(0.05)
        self.settle()
        return marks

    def of_all(self, selector, function):
        return self.value(f"[...document.querySelectorAll({json.dumps(selector)})].map({function})")

    def text(self, selector):
        return self.of_all(selector, "element => element.innerText")[0]

    def rows(self, selector):
        return self.of_all(f"{selector} tbody tr", "row => [...row.cells].map(c => c.textContent)")

    def mouse(self, kind, selector, across, down):
        """`across` is a fraction of the element's width, and `down` is in pixels."""
        box = self.of_all(selector, "element => element.getBoundingClientRect().toJSON()")[0]
        self.ask("Input.dispatchMouseEvent", type=kind, x=box["x"] + across * box["width"],
                 y=box["y"] + down, button="left", clickCount=1)

    def drag(self, selector, start, end, down=8):
        self.mouse("mousePressed", selector, start, down)
        self.mouse("mouseMoved", selector, end, down)
        self.mouse("mouseReleased", selector, end, down)
        self.settle()

    def click(self, selector, across=0.5, down=8):
        self.drag(selector, across, across, down)

    def press(self, *keys):
        """Each is a character, or a name such as "Enter" or "Shift+End"."""
        for chord in keys:
            key = chord.removeprefix("Shift+")
            text = key if len(key) == 1 else {"Enter": "\r"}.get(key, "")
            for kind in "keyDown", "keyUp":
                self.ask("Input.dispatchKeyEvent", type=kind, key=key, text=text,
                         windowsVirtualKeyCode=KEY_CODES.get(key, 0), modifiers=8 * (key != chord))
        self.settle()

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.ask("Page.captureScreenshot")["data"]))
