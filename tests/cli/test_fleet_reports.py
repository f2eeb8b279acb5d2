# SPDX-License-Identifier: GPL-2.0-or-later
"""A report on the fleet is the report on its machines' sessions."""
import gzip
import json

from support.browser import Chromium
from support.fleet import DAY, LIBRARY, NOON, SERVER, FleetTest, serving
from support.harness import needs, slow
from support.relay import Relay
from support.sessions import CPU, LIB, THREAD, Image, Session, event

HOSTS = {"web1": ("eu", 1), "web2": ("us", 1), "web3": ("eu", 2), "db1": ("eu", 2)}


class ViewsTest(FleetTest):
    def fill(self, **options):
        for seed, (host, (zone, release)) in enumerate(HOSTS.items()):
            serving(seed, seconds=6, **options).write(self.data, host)
            self.push(f"session:{host}", f"--label=host={host}", f"--label=zone={zone}",
                      f"--label=release={release}")

    def test_each_view_equals_the_local_one(self):
        self.fill(separation=LIB | THREAD | CPU)
        for words in (["-mall"], ["-l"], ["-d", "-mtid"], ["-c", "-mall"], ["--tree", "-mall"],
                      ["--tree=callers", "comm:worker"], ["-c", "-mall", "lib-image:libz.so"],
                      ["-l", "cpu:1", "cgroup:/web", "time:1-4"],
                      ["-l", "--by=cgroup,process,thread,cpu", "--focus=serve", "--total"]):
            with self.subTest(words):
                self.assertEqual(self.report(f"--fleet={self.url}", *words),
                                 self.report("session:*", *words))
        self.run_command("opexport", f"--fleet={self.url}", "-f", "pprof", "-o", "fleet.pb.gz")
        self.assertIn(b"worker", gzip.decompress((self.folder / "fleet.pb.gz").read_bytes()))
        self.assertIn("/lib/libz.so", self.refusal("opreport", f"--fleet={self.url}", "-c",
                                                   "lib-image:absent"))

    @slow
    @needs("chromium")
    def test_the_page_has_the_local_shares(self):
        self.fill()
        browser = Chromium()
        self.addCleanup(browser.close)

        def shares(*words):
            self.report("--html", "-o", "page.html", *words)
            browser.open(self.folder / "page.html", "light")
            return {row[5]: (row[0], row[3]) for row in browser.rows("#functions")}

        local = shares("session:web*")
        self.assertIn("parse", local)
        self.assertEqual(shares(f"--fleet={self.url}", "host:web*"), local)
        self.assertEqual(browser.problems, [])

    def test_hosts_labels_and_times_choose(self):
        self.fill()
        for fleet, local in [
            ("host:web*", "session:web*"), ("host:db1,web2", "session:db1,web2"),
            ("label:zone=eu label:release=2", "session:web3,db1"),
            ("label:zone=eu,zone=us label:release=1", "session:web1,web2"),
            ("session:w* session-exclude:web1 label:zone=e*", "session:web3"),
            ("time:2024-03-10T12:00:02-2024-03-10T12:00:05", "session:* time:2-5"),
            ("host:db1 time:0-1,4-", "session:db1 time:0-1,4-"),
        ]:
            with self.subTest(fleet):
                self.assertEqual(self.fleet_stacks(*fleet.split()), self.stacks(*local.split()))
        for term, hint in [("host:mail*", "db1, web1"), ("label:zone=asia", "zone=us"),
                           ("label:zone", "KEY=VALUE"), ("time:100-200", "2024-03-10T12:00:00"),
                           ("host:db1 label:zone=us", "together"), ("archive:.", "--fleet")]:
            self.assertIn(hint, self.refusal("opreport", f"--fleet={self.url}", *term.split()))
        self.assertIn("--fleet", self.refusal("opreport", "host:web1", "session:web1"))

    def test_hosts_are_groups_and_sides(self):
        self.fill()
        fleet = f"--fleet={self.url}"
        by_host = {row[0]["host"]: row[1] for row in self.counts(fleet, "--by=host", key="group")}
        self.assertEqual(by_host, {host: sum(self.stacks(f"session:{host}").values()) // 100000
                                   for host in HOSTS})
        self.assertEqual(self.counts(fleet, "--by=host", "host:db1", key="group"),
                         [({"host": "db1"}, by_host["db1"])])
        self.assertEqual(self.table(fleet, "--diff", *"{ host:web1 } { host:db1 }".split()),
                         self.table("--diff", *"{ session:web1 } { session:db1 }".split()))
        self.assertIn("both sides", self.refusal("opreport", fleet, "--diff"))

    def test_waits_are_charged_to_the_program(self):
        (Session(SERVER, events=[event("OFF_CPU", 0, timed=1)])
         .add(1, SERVER.at("copy"), LIBRARY.at("inflate"), weight=5000).tick().write(self.data))
        self.push()
        self.assertEqual(self.counts("-l", f"--fleet={self.url}"), [("copy", 1)])

    def test_ids_that_were_not_pushed_are_an_error(self):
        Session().add(5, SERVER.at("main"), task=(7, 8, 0)).tick().write(self.data)
        self.push()
        self.assertIn("--separate=thread",
                      self.refusal("opreport", f"--fleet={self.url}", "--by=process"))

    def test_a_whole_batch_is_read_from_its_sums(self):
        """Doubling the slices' rows shows which were read."""
        serving(1, seconds=6).write(self.data)
        self.push()
        for shard in self.shards:
            shard.query(f"INSERT INTO {self.database}.functions SELECT * FROM"
                        f" {self.database}.functions WHERE NOT summed")
        self.assertEqual(self.counts("-l", f"--fleet={self.url}"), self.counts("-l", "-mall"))
        self.assertEqual(self.counts("-l", f"--fleet={self.url}", "time:1-"),
                         [(name, 2 * samples)
                          for name, samples in self.counts("-l", "-mall", "time:1-")])

    def test_noise_is_what_differs_between_sessions_as_on_one_machine(self):
        for number, parse in enumerate([1000, 3000, 1500, 3500]):
            session = Session(SERVER, start=NOON)
            for second in range(8):
                session.add(parse, SERVER.at("parse")).add(5000 - parse, SERVER.at("hash"))
                if not number:
                    session.add(100 + second % 4 * 300, SERVER.at("copy"), comm="lone")
                    session.add(500, SERVER.at("main"), comm="lone")
                session.tick()
            session.write(self.data, f"host{number}")
        self.push("session:*")
        for words in (["session:*"], ["session:host0"], ["session:*", "comm:lone"],
                      "{ session:host0,host1 } { session:host2,host3 }".split()):
            with self.subTest(words):
                self.assertEqual(self.report("-l", "--confidence", f"--fleet={self.url}", *words),
                                 self.report("-l", "--confidence", *words))

    @slow
    def test_many_sessions_fall_into_groups(self):
        for host in range(70):
            Session(SERVER, start=NOON).add(1000 + 8000 * (host % 2), SERVER.at("parse")).add(
                9000 - 8000 * (host % 2), SERVER.at("hash")).write(self.data, f"h{host}")
        self.push("session:*")
        line = self.table("-l", "--confidence", f"--fleet={self.url}").splitlines()[1]
        samples, _, interval = line.split()[:3]
        low, high = map(float, interval.split("-"))
        self.assertEqual(int(samples), 350000)
        # By the number of samples alone, it would be 0.23 points wide.
        self.assertGreater(high - low, 2)

    @slow
    def test_a_release_is_compared_with_confidence(self):
        for name, zone, release, parse in [("a", "eu", 1, 200), ("b", "eu", 2, 300),
                                           ("c", "us", 2, 5000)]:
            session = Session(SERVER, start=NOON + release * DAY)
            for second in range(70):
                session.add(parse + second % 3, SERVER.at("parse")).add(100, SERVER.at("copy"))
                session.add(900 - parse % 1000, SERVER.at("hash")).tick()
            session.write(self.data, name)
            self.push(f"session:{name}", f"--label=zone={zone}", f"--label=release={release}")
        relay = Relay(self, self.shards[0])
        sides = "label:zone=eu { label:release=1 } { label:release=2 }".split()
        done = self.run_command("opreport", f"--fleet={self.address(relay)}", "-l",
                                "--fail-on-regression=5", *sides, status=2)
        self.assertIn("parse", done.stderr)
        self.assertNotIn("copy", done.stderr)
        rows = json.loads(self.report(f"--fleet={self.url}", "-l", "--json", "--confidence",
                                      *sides))["rows"]
        self.assertEqual({row["symbol"]: row["counts"][0]["samples"] for row in rows},
                         {"parse": 70 * 301 - 1, "copy": 7000, "hash": 42000})

    @slow
    def test_the_answer_does_not_grow_with_the_samples(self):
        sizes = []

        def measure(request):
            answer = request.forward()
            sizes.append(len(answer[1]))
            return answer

        serving(1, seconds=500).write(self.data)
        self.push()
        self.report("-c", f"--fleet={self.address(Relay(self, self.shards[0], measure))}")
        self.assertEqual(sum(self.rows("samples")), 2000)
        self.assertLess(sum(sizes), 2000)

    @slow
    def test_notes_of_many_machines_are_cut_short(self):
        for host in range(5):
            serving(1, start=NOON + host, notes=f"remark {host}").write(self.data, f"h{host}")
        self.push("session:*")
        self.assertRegex(self.run_command("opreport", f"--fleet={self.url}").stderr,
                         r"(?s)notes of 2 more runs.*remark 2\n$")
        self.assertIn("remark 4", self.run_command("opreport", f"--fleet={self.url}",
                                                   "session:h4").stderr)

    def test_labels_and_names_stay_data(self):
        text = "x'); DROP TABLE samples; -- `%s\t\n\"\udcff"
        image = Image(f"/{text}", {text: (0x10, 0x10)})
        Session().add(3, image.at(text), comm=text).write(self.data, "it's")
        relay = Relay(self, self.shards[0])
        self.push("session:it's", f"--label=host={text}", f"--label={text}={text}", to=relay)
        self.assertEqual(
            self.stacks(f"--fleet={self.address(relay)}", f"host:{text}", f"label:{text}={text}",
                        f"comm:{text}", "session:it's"), self.stacks("session:it's"))
        self.assertEqual([request.sql for request in relay.requests if "DROP" in request.sql], [])
        self.assertEqual({request.headers.get("Content-Encoding") for request in relay.requests
                          if request.table}, {"gzip"})
