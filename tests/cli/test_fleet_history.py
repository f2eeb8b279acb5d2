# SPDX-License-Identifier: GPL-2.0-or-later
"""Long histories: sums by hour and day, the migration from schema 1, and retention."""
import base64
import gzip
import json
import re
import shutil
import time

from support.fleet import DAY, NOON, SERVER, FleetTest, edit, serving
from support.harness import SOURCE, slow
from support.relay import Relay
from support.sessions import CPU, LIB, THREAD, Image, Session

HOUR = 3600


class HistoryTest(FleetTest):
    def through(self, step=lambda request: request.forward()):
        return Relay(self, self.shards[0], step)

    def sums(self):
        """How many are of an hour, and how many of a day."""
        return [sum(self.rows(f"sums WHERE seconds = {seconds}")) for seconds in (HOUR, DAY)]

    def tables_read(self, *words):
        """Those with samples."""
        relay = self.through()
        self.report(f"--fleet={self.address(relay)}", *words)
        return set(re.findall(r"\.(samples|functions|\w+e_sums|\w+n_sums)_all",
                              " ".join(request.sql for request in relay.requests)))

    def part(self, name, last):
        """The session as it was after that many slices."""
        copy = shutil.copytree(self.data / "samples" / "current", self.folder / name / "current")
        edit(copy, f"DELETE FROM slices WHERE first_sequence > {last}")
        edit(copy, "UPDATE runs SET finished = 0")
        return f"session:{copy}"

    def assert_reports_are_local(self, *commands):
        for words in commands:
            with self.subTest(words):
                self.assertEqual(self.report(f"--fleet={self.url}", "-mall", *words.split()),
                                 self.report("session:*", "-mall", *words.split()))


class SumsTest(HistoryTest):
    def test_hours_and_days_are_read_from_sums(self):
        serving(1, seconds=400, step=20).lose("ring-full", 9).write(self.data)
        relay = self.through()
        self.push(to=relay)
        # A day is summed from its hours at once, so none of them may still be on its way.
        self.assertEqual({"insert_distributed_sync=1" in request.path for request in relay.requests
                          if request.sql.startswith("INSERT")}, {True})
        self.assertEqual(self.sums(), [3, 1])
        self.assertEqual(self.tables_read("-l"), {"function_sums"})
        self.assertEqual(self.tables_read("-c", "time:1h-"), {"sample_sums"})
        self.assertEqual(self.tables_read("-l", "time:30m-"), {"function_sums", "functions"})
        self.assertEqual(self.tables_read("-l", "time:60-120"), {"functions"})
        self.assert_reports_are_local("-l", "-c time:1h-", "-l time:30m-", "-d time:0-1h,0-100")
        self.assertIn(": 9 samples were lost",
                      self.run_command("opreport", f"--fleet={self.url}").stderr)

    @slow
    def test_every_report_is_the_same_from_the_slices(self):
        for seed, host in enumerate(["web1", "web2", "db1"]):
            serving(seed, seconds=720, step=120, separation=LIB | THREAD | CPU).lose(
                "ring-full", 9).write(self.data, host)
            self.push(f"session:{host}", f"--label=host={host}")
        commands = ["-l", "-d", "-c -mall", "--tree -mall lib-image:libz.so", "-l host:web*",
                    "-l --confidence -mall", "-l --confidence -mall host:db1", "--html",
                    "-l comm:worker cpu:1", "-l time:90m-20h", "--html host:db1 time:90m-20h",
                    "-l --confidence -mall host:db1 time:0-3h", "-l time:0-2h,13h-",
                    "-l time:13:00-15:00", "-l --json -mall { host:web1 } { host:db1 }"]

        def reports():
            done = [self.run_command("opreport", f"--fleet={self.url}", *words.split())
                    for words in commands]
            return [(each.stdout, each.stderr) for each in done]

        self.assertEqual(self.sums(), [3 * 25, 3 * 2])
        self.assertEqual(self.tables_read("--html"), {"sample_sums"})
        self.assert_fleet_has_all()
        summed = reports()
        self.on_shards("TRUNCATE TABLE {0}.sums")
        self.assertEqual(self.tables_read("--html"), {"samples"})
        for words, one, other in zip(commands, summed, reports()):
            self.assertTrue(one == other, words)

    def test_sums_that_are_cut_short_or_made_twice(self):
        serving(1, seconds=400, step=20).write(self.data)

        def lose_answer(request):
            answer = request.forward()
            return None if request.table == "loss_sums" else answer

        self.assertIn("stay slow until", self.push(to=self.through(lose_answer)))
        self.assertEqual(self.sums(), [0, 0])
        raced = []

        def race(request):
            if request.table == "sums" and not raced:
                raced.append(self.push())
            return request.forward()

        self.push(to=self.through(race))
        self.assertEqual(self.sums(), [6, 2])
        self.assertEqual(self.tables_read("-l"), {"function_sums"})
        self.assert_fleet_has_all()

    @slow
    def test_a_slice_that_arrives_while_its_hour_is_summed(self):
        serving(1, seconds=400, step=20).write(self.data)
        early, late = self.part("early", 390), [self.part("late", 400)]
        edit(self.folder / "early" / "current", "UPDATE runs SET finished = 1")

        def overtake(request):
            if request.table == "function_sums" and f"second >= {NOON + 2 * HOUR}" in request.sql:
                self.push(late.pop())
            return request.forward()

        self.push(early, to=self.through(overtake))
        self.assertEqual(late, [])
        self.assert_reports_are_local("-l time:0-7800")
        self.assert_fleet_has_all()
        self.push()
        self.assertEqual(self.tables_read("-l"), {"function_sums"})
        self.assert_fleet_has_all()

    @slow
    def test_a_merged_slice_replaces_parts_that_were_summed(self):
        serving(1, seconds=400, start=NOON - 200).write(self.data)
        self.push(self.part("early", 330))
        self.assertEqual(self.sums(), [1, 0])
        self.assertIn("made 2 sums", self.init())
        serving(2, start=NOON + 40 * DAY).write(self.data)
        self.push()
        self.assertEqual(sum(self.rows("slices")), 330 + 1 + 3)
        self.assertEqual(self.tables_read("-l", "time:0-1h"), {"function_sums"})
        self.assert_fleet_has_all()
        self.assert_reports_are_local("-l time:200-1h", "-l time:250-", "-l time:310-")

    @slow
    def test_sums_are_made_within_the_limits_of_the_server(self):
        for seed in range(3):
            serving(seed, seconds=720, step=120).write(self.data, f"host{seed}")
        self.push("session:*")
        self.on_shards("TRUNCATE TABLE {0}.sums")

        def limit(request):
            first_day = f"second >= {NOON - DAY // 2} " in request.sql
            if request.table == "sample_sums" and (first_day or re.search(r"run IN \(\d+,",
                                                                          request.sql)):
                return 500, b"Code: 241. DB::Exception: Memory limit exceeded"
            return request.forward()

        for shard in self.shards:
            self.run_command("opexport", f"--init-fleet={self.address(Relay(self, shard, limit))}",
                             "--cluster=fleet", status=None)
        self.assertEqual(self.sums(), [3 * 24, 3])
        self.assert_fleet_has_all()

    @slow
    def test_labels_that_change_within_an_hour(self):
        serving(1, seconds=400, step=20).write(self.data)
        self.push(self.part("early", 200), "--label=release=1")
        self.push("--label=release=2")
        self.assertEqual(self.sums(), [2, 0])
        self.assertEqual(self.fleet_stacks("label:release=1"), self.stacks("time:0-4000"))
        self.assertEqual(self.fleet_stacks("label:release=2"), self.stacks("time:4000-"))

    def test_slices_of_a_tenth_of_a_second_and_of_hours(self):
        serving(1, seconds=25, step=0.1).add(7, SERVER.at("main")).tick(6 * HOUR).write(self.data)
        self.push(self.part("early", 13))
        self.assertIn("in 13 slices", self.push())
        self.assert_reports_are_local("-l time:0.3-1.7", "-c time:1-", "-l time:3h-4h")

    def test_a_push_asks_only_about_the_last_hour(self):
        serving(1, seconds=30, step=HOUR // 2).write(self.data)
        self.push()
        relay = self.through()
        # Listing this slice would fail.
        edit(self.data / "samples" / "current",
             "UPDATE slices SET run = 9 WHERE first_sequence = 2")
        self.assertIn("already", self.push(to=relay))
        self.assertEqual([re.findall(r"second >= (\d+)", request.sql) for request in relay.requests
                          if ".slices" in request.sql], [[str(NOON + 14 * HOUR)]])

    def test_a_short_run_does_not_have_the_summed_hours_of_others_read(self):
        serving(1, seconds=400, step=20).write(self.data, "long")
        serving(2).write(self.data, "short")
        self.push("session:*")
        relay = self.through()
        self.assertEqual(self.stacks(f"--fleet={self.address(relay)}"), self.stacks("session:*"))
        self.assertEqual({"IN open_hours" in request.sql.partition(" WHERE ")[0]
                          for request in relay.requests if ".samples_all" in request.sql}, {True})

    def test_a_run_without_slices_does_not_make_a_push_list_all(self):
        current = self.data / "samples" / "current"
        for start in NOON, NOON + 10:
            serving(1, start=start).write(self.data)
        edit(current, "DELETE FROM slices WHERE run = 0")
        self.push()
        # Listing this slice would fail.
        edit(current, "UPDATE slices SET run = 9 WHERE first_sequence = 5")
        self.assertIn("already", self.push())

    def test_a_dated_range_asks_only_for_the_runs_of_its_days(self):
        serving(1).write(self.data, "old")
        serving(2, start=NOON + 5 * DAY).write(self.data, "new")
        self.push("session:*")
        relay, dated = self.through(), "time:2024-03-15T12:00-"
        self.assertEqual(self.stacks(f"--fleet={self.address(relay)}", dated),
                         self.stacks("session:new"))
        self.assertEqual([re.findall(r"day >= toDate\((\d+)", request.sql)
                          for request in relay.requests if ".origins" in request.sql],
                         [[str(NOON // DAY + 4)]])
        self.assertIn("has these hosts from 2024-03-10",
                      self.refusal("opreport", f"--fleet={self.url}", dated, "session:old"))

    @slow
    def test_a_copy_goes_on_with_numbers_that_the_server_has_of_its_original(self):
        serving(1, seconds=9).write(self.data)
        copy = shutil.copytree(self.data / "samples" / "current", self.data / "samples" / "copy")
        self.push()
        edit(copy, "DELETE FROM slices WHERE first_sequence > 3")
        edit(copy, "UPDATE segments SET last_sequence = 3")
        serving(2, seconds=8, start=NOON + 100).write(self.data, "copy")
        self.assertIn("in 8 slices", self.push("session:copy"))


class MigrationTest(HistoryTest):
    """fleet-1.json.gz has all that opexport wrote to a server in the release with schema 1.

    Its parts are --init-fleet, and three pushes of `self.old` as it grew.
    """

    def create(self):
        self.released = json.loads(gzip.decompress(
            (SOURCE / "tests" / "formats" / "fleet-1.json.gz").read_bytes()))
        serving(1, seconds=500, step=20).lose("ring-full", 9).write(self.data)
        for shard in self.shards:
            self.act_as_old_host("init", shard)
        self.act_as_old_host("first")

    def act_as_old_host(self, part, shard=None):
        for request in self.released[part]:
            body = base64.b64decode(request["body"])
            if not request["headers"]:
                body = body.replace(b"released", self.database.encode())
            self.assertEqual((shard or self.shards[0]).post(
                request["path"].replace("released", self.database), body, request["headers"]),
                (200, b""))

    def assert_fleet_has(self, slices):
        self.assertEqual(self.fleet_stacks(), self.stacks(f"time:0-{20 * slices}"))
        self.assertEqual(self.counts("-l", f"--fleet={self.url}"),
                         self.counts("-l", "-mall", f"time:0-{20 * slices}"))

    def test_old_hosts_push_before_during_and_after(self):
        self.assertIn("has schema 1", self.run_command("opreport", f"--fleet={self.url}").stderr)
        self.assert_fleet_has(330)
        self.run_command("opexport", f"--init-fleet={self.url}", "--cluster=fleet")
        self.assert_fleet_has(330)
        self.act_as_old_host("second")
        self.assertIn("all 2 shards", self.init())
        self.assertEqual(self.tables_read("-l"), {"function_sums"})
        self.assert_fleet_has(400)
        # An older opscope refuses any other.
        self.assertEqual(self.on_shards("SELECT max(version) FROM {0}.version"), ["1", "1"])
        self.assertEqual(self.on_shards("SELECT version FROM {0}.state"), ["2", "2"])
        self.act_as_old_host("third")
        self.assert_fleet_has_all()
        self.assertIn(": 9 samples were lost",
                      self.run_command("opreport", f"--fleet={self.url}").stderr)

    @slow
    def test_a_new_host_pushes_to_schema_1(self):
        self.act_as_old_host("second")
        self.act_as_old_host("third")
        serving(2, seconds=400, step=20).write(self.data, "new")
        self.assertNotIn("warning", self.push("session:new"))
        self.assert_fleet_has_all()
        self.init()
        self.assertEqual(self.sums(), [6, 2])
        self.assert_fleet_has_all()

    @slow
    def test_a_migration_that_is_cut_after_each_new_statement(self):
        for shard in self.shards:
            seen = set()

            def cut(request, seen=seen):
                answer, statement = request.forward(), re.sub(r"\d{12,}", "", request.sql)
                if statement in seen or not re.search(r"^(INSERT|CREATE).*(state|sums)", statement):
                    return answer
                return seen.add(statement)

            url = self.address(Relay(self, shard, cut))
            while self.run_command("opexport", f"--init-fleet={url}", "--cluster=fleet",
                                   status=None).returncode:
                self.assertEqual(self.report(f"--fleet={self.url}", "-l", "-mall"),
                                 self.report("-l", "-mall", "time:0-6600"))
            self.assertGreater(len(seen), 10)
        self.assertEqual(self.tables_read("-l"), {"function_sums"})
        self.assert_fleet_has(330)


class RetentionTest(HistoryTest):
    def fill(self):
        old = Image("/old", {"gone": (0x10, 0x10)})
        today = int(time.time()) // DAY * DAY
        serving(1, seconds=400, step=20, start=today - 20 * DAY).add(5, old.at("gone")).write(
            self.data, "old")
        serving(1, start=today - 2 * DAY).write(self.data, "new")
        self.push("session:*")

    @slow
    def test_old_days_are_dropped(self):
        self.fill()
        self.assertEqual("run this command daily" in self.init("--keep=10d"), not self.current)
        self.assertEqual(self.fleet_stacks(), self.stacks("session:new"))
        tables = self.shards[0].query(f"SELECT table FROM system.columns WHERE name = 'day' AND"
                                      f" database = '{self.database}' AND table NOT LIKE '%all'")
        self.assertEqual(len(tables.split()), 17)
        self.wait_until(lambda: all(self.on_shards(
            f"SELECT count() FROM {{0}}.{table} WHERE day < today() - 10") == ["0", "0"]
            for table in tables.split()), "the deletion")
        self.assertEqual(self.fleet_stacks(), self.stacks("session:new"))
        self.assertIn("older than the days", self.push("session:*"))
        self.assertEqual(sum(self.rows("slices")), 3)

    @slow
    def test_a_day_that_may_be_half_deleted_never_comes_back(self):
        self.fill()
        self.init("--keep=30d")
        self.assert_fleet_has_all()
        self.run_command("opexport", f"--init-fleet={self.address(self.shards[1])}",
                         "--cluster=fleet", "--keep=10d")
        self.assertEqual(self.fleet_stacks(), self.stacks("session:new"))
        self.init("--keep=none")
        self.assertEqual(self.fleet_stacks(), self.stacks("session:new"))
        self.assertEqual(self.on_shards("SELECT argMax(keep_days, serial) FROM {0}.state"),
                         ["0", "0"])
        if self.current:
            # A part that kept its expiry would be dropped by it under any later limit.
            self.wait_until(lambda: self.on_shards(
                "SELECT count() FROM system.parts WHERE database = '{0}' AND table = 'samples' AND"
                " active AND rows AND toYear(delete_ttl_info_max) < 2099") == ["0", "0"], "the TTL")

    def test_reports_and_pushes_leave_out_older_days(self):
        serving(1).write(self.data)
        self.push()
        self.run_command("opexport", f"--init-fleet={self.url}", "--cluster=fleet", "--keep=30d")
        self.assertRegex(self.refusal("opreport", f"--fleet={self.url}"), "no samples")
        Session(SERVER, start=int(time.time())).add(4, SERVER.at("main")).write(self.data)
        self.assertRegex(self.push(), r"(?s)\d+ samples are older.*sent 4 samples")
        self.assertEqual(self.counts("-l", f"--fleet={self.url}"), [("main", 4)])
        for value in "30", "0d", "1h", "-1d", "9999d":
            self.assertIn("whole days", self.refusal("opexport", f"--init-fleet={self.url}",
                                                     f"--keep={value}"))
        self.assertIn("needs --init-fleet", self.push("--keep=3d", status=1))
