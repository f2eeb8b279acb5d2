# SPDX-License-Identifier: GPL-2.0-or-later
"""ClickHouse servers of our own, on 127.0.0.1, which together are the cluster "fleet"."""
import concurrent.futures
import http.client
import os
import shutil
import socket
import subprocess
import time

PROGRAM = shutil.which("clickhouse-server", path=os.environ["PATH"] + ":/usr/sbin")
CLUSTER = "fleet"
PASSWORD = "s3cret: p@ss'wörd#"

CONFIG = """<yandex>
<logger><level>warning</level><log>{folder}/log</log></logger>
<listen_host>127.0.0.1</listen_host>
<http_port>{http}</http_port><tcp_port>{tcp}</tcp_port>
<path>{folder}/data/</path><tmp_path>{folder}/tmp/</tmp_path>
<users_config>{folder}/users.xml</users_config>
<mark_cache_size>268435456</mark_cache_size>
<remote_servers>
<fleet>{shards}</fleet><mirrored><shard>{replicas}</shard></mirrored><shut>{shut}</shut>
</remote_servers>
</yandex>"""

USER = """<{0}><password>{1}</password><networks><ip>127.0.0.1</ip></networks>
<profile>{2}</profile><quota>default</quota></{0}>"""

# By default a shard has 50 ms to accept a connection, which a loaded machine may miss.
USERS = f"""<yandex>
<profiles><default><background_pool_size>2</background_pool_size>
<connect_timeout_with_failover_ms>60000</connect_timeout_with_failover_ms></default>
<reading><profile>default</profile><readonly>1</readonly></reading></profiles>
<quotas><default/></quotas>
<users>{USER.format("default", "", "default")}{USER.format("writer", PASSWORD, "default")}
{USER.format("reader", PASSWORD, "reading")}</users>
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
    def __init__(self, folder):
        self.folder, self.process = folder, None
        self.holders = reserve_port(), reserve_port()
        self.http, self.tcp = (holder.getsockname()[1] for holder in self.holders)
        self.url = f"http://127.0.0.1:{self.http}"

    def configure(self, servers):
        replicas = [f"<replica><host>127.0.0.1</host><port>{server.tcp}</port></replica>"
                    for server in servers]
        shards = "".join(f"<shard>{replica}</shard>" for replica in replicas)
        self.folder.mkdir(parents=True)
        (self.folder / "users.xml").write_text(USERS, encoding="utf-8")
        (self.folder / "config.xml").write_text(CONFIG.format(
            folder=self.folder, http=self.http, tcp=self.tcp, replicas="".join(replicas),
            shards=shards, shut=shards.replace("</port>", "</port><user>writer</user>")))

    def start(self):
        with open(self.folder / "output", "ab") as output:
            self.process = launcher.submit(
                subprocess.Popen,
                ["setpriv", "--pdeathsig=KILL", PROGRAM, f"--config-file={self.folder}/config.xml"],
                cwd=self.folder, stdout=output, stderr=output).result()

    def wait(self):
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                return self.query("SELECT 1")
            except ConnectionError:
                time.sleep(0.05)
        raise RuntimeError(f"ClickHouse did not start: {(self.folder / 'output').read_text()}")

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


def start_cluster(folder, add_cleanup, shards=2):
    servers = [Server(folder / f"shard{number}") for number in range(shards)]
    for server in servers:
        server.configure(servers)
        for step in (*(holder.close for holder in server.holders), server.kill):
            add_cleanup(step)
        server.start()
    for server in servers:
        server.wait()
    return servers
