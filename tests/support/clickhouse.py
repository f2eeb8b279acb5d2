# SPDX-License-Identifier: GPL-2.0-or-later
"""ClickHouse servers of our own, on 127.0.0.1, which together are the cluster "fleet"."""
import concurrent.futures
import http.client
import os
import shutil
import socket
import subprocess
import time
import unittest

from . import chdb

PROGRAM = shutil.which("clickhouse-server", path=os.environ["PATH"] + ":/usr/sbin")
CLUSTER = "fleet"
PASSWORD = "s3cret: p@ss'wörd#"

CONFIG = """<yandex>
<logger><level>warning</level><log>{folder}/log</log></logger>
<listen_host>127.0.0.1</listen_host>
<http_port>{http}</http_port><tcp_port>{tcp}</tcp_port>
<path>{folder}/data/</path><tmp_path>{folder}/tmp/</tmp_path>
<users_config>{folder}/users.xml</users_config>
<send_crash_reports><enabled>false</enabled></send_crash_reports>
<mark_cache_size>268435456</mark_cache_size>
<remote_servers>
<fleet>{shards}</fleet><mirrored><shard>{replicas}</shard></mirrored><shut>{shut}</shut>
<lax>{lax}</lax>
</remote_servers>
</yandex>"""

USER = """<{0}><password>{1}</password><networks><ip>127.0.0.1</ip></networks>
<profile>{2}</profile><quota>default</quota>{3}</{0}>"""

# With these a server answers wrongly, or loses rows, and reports success. Only a current release
# knows the second group.
HARMFUL = {"skip_unavailable_shards": 1, "distributed_group_by_no_merge": 1,
           "max_result_rows": 1000, "result_overflow_mode": "break"}
HARMFUL_IF_CURRENT = {"prefer_global_in_and_join": 1, "limit": 2, "async_insert": 1,
                      "wait_for_async_insert": 0, "aggregate_functions_null_for_empty": 1}

# What docs/reference/fleet.md lists, on the database "granted".
GRANTS = {"creator": ["CREATE DATABASE, CREATE TABLE, SELECT, INSERT, ALTER ON granted.*",
                      "SELECT ON system.clusters", "REMOTE ON *.*",
                      "TABLE ENGINE ON MergeTree", "TABLE ENGINE ON ReplacingMergeTree"],
          "pusher": ["SELECT, INSERT ON granted.*"],
          "reporter": ["SELECT ON granted.*"]}
GRANTS["founder"] = [grant.replace(", ALTER", "") for grant in GRANTS["creator"]]


def users(current):
    harmful = {**HARMFUL, **(HARMFUL_IF_CURRENT if current else {})}
    profiles = {"reading": {"readonly": 1}, "careless": harmful,
                "stuck": {**harmful, "readonly": 1}, "skipping": {"offset": 1} if current else {},
                "lax": {"read_overflow_mode": "break"}}
    accounts = [("default", "", "default", ""), ("writer", PASSWORD, "default", ""),
                ("reader", PASSWORD, "reading", ""), ("lax", "", "lax", "")]
    accounts += [(name, PASSWORD, name, "") for name in ("careless", "stuck", "skipping")]
    accounts += [(name, PASSWORD, "default", "<grants>" + "".join(
        f"<query>GRANT {grant}</query>" for grant in grants) + "</grants>")
        for name, grants in GRANTS.items() if current]
    derived = "".join(f"<{name}><profile>default</profile>" + "".join(
        f"<{key}>{value}</{key}>" for key, value in settings.items()) + f"</{name}>"
        for name, settings in profiles.items())
    # By default a shard has 50 ms to accept a connection, which a loaded machine may miss.
    return f"""<yandex>
<profiles><default>{"" if current else "<background_pool_size>2</background_pool_size>"}
<connect_timeout_with_failover_ms>60000</connect_timeout_with_failover_ms></default>
{derived}</profiles>
<quotas><default/></quotas>
<users>{"".join(USER.format(*account) for account in accounts)}</users>
</yandex>"""


# A server dies with the thread that started it, so one that lasts starts them all.
launcher = concurrent.futures.ThreadPoolExecutor(1)


def reserve_port():
    """A bound socket, which keeps others off its port also while the server is down."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


class Server:
    """Debian's clickhouse-server, or with `current` the release in chDB."""

    def __init__(self, folder, current=False):
        if not current and not PROGRAM:
            raise unittest.SkipTest("needs clickhouse-server")
        self.command = (chdb.command(folder) if current
                        else [PROGRAM, f"--config-file={folder}/config.xml"])
        self.folder, self.current, self.process = folder, current, None
        self.holders = reserve_port(), reserve_port()
        self.http, self.tcp = (holder.getsockname()[1] for holder in self.holders)
        self.url = f"http://127.0.0.1:{self.http}"

    def configure(self, servers):
        replicas = [f"<replica><host>127.0.0.1</host><port>{server.tcp}</port></replica>"
                    for server in servers]
        shards = "".join(f"<shard>{replica}</shard>" for replica in replicas)
        self.folder.mkdir(parents=True)
        (self.folder / "users.xml").write_text(users(self.current), encoding="utf-8")
        (self.folder / "config.xml").write_text(CONFIG.format(
            folder=self.folder, http=self.http, tcp=self.tcp, replicas="".join(replicas),
            shards=shards, shut=shards.replace("</port>", "</port><user>writer</user>"),
            lax=shards.replace("</port>", "</port><user>lax</user>")))

    def start(self):
        with open(self.folder / "output", "ab") as output:
            self.process = launcher.submit(
                subprocess.Popen,
                ["setpriv", "--pdeathsig=KILL", *self.command],
                cwd=self.folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output).result()

    def wait(self):
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                return self.query("SELECT 1")
            except ConnectionError:
                time.sleep(0.05)
        raise RuntimeError(f"ClickHouse did not start: {self.last_words()}")

    def last_words(self):
        return (self.folder / "output").read_text(errors="replace")[-2000:]

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def post(self, path, body, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.http, timeout=600)
        try:
            connection.request("POST", path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def query(self, sql):
        status, answer = self.post("/", sql.encode())
        if status != 200:
            raise RuntimeError(answer.decode())
        return answer.decode().strip()

    def number(self, sql):
        return int(self.query(sql))


def start_cluster(folder, add_cleanup, shards=2, current=False):
    servers = [Server(folder / f"shard{number}", current) for number in range(shards)]
    for server in servers:
        server.configure(servers)
        for step in (*(holder.close for holder in server.holders), server.kill):
            add_cleanup(step)
        server.start()
    for server in servers:
        server.wait()
    return servers
