# SPDX-License-Identifier: GPL-2.0-or-later
"""Whatever befalls a push, the fleet ends up with each sample once."""
import re
import shutil
import socket
import threading

from support.fleet import DAY, NOON, SERVER, FleetTest, edit, serving
from support.harness import alone, slow, workload
from support.relay import Relay
from support.sessions import ANONYMOUS, RUNTIME, Image, Session

# Enough samples a second to make a batch of every three slices.
BUSY = 1500


class ExactlyOnceTest(FleetTest):
    def test_a_second_push_sends_only_what_is_new(self):
        serving(1, start=NOON + DAY // 2 - 2).lose("ring-full", 9).write(self.data)
        self.assertIn("sent 228 samples in 4 slices", self.push())
        before = self.rows("samples")
        self.assertIn("has all of these samples already", self.push(to=self.shards[1]))
        self.assertEqual(self.rows("samples"), before)
        serving(2, seconds=1, start=NOON + DAY).write(self.data)
        self.assertIn("in 1 slice ", self.push())
        self.assert_fleet_has_all()
        self.assertIn("9 samples were lost",
                      self.run_command("opreport", f"--fleet={self.url}").stderr)

    def test_a_request_whose_answer_is_lost_is_not_repeated_as_it_was(self):
        """libcurl does that unasked, on a connection that it has used before."""
        serving(1).lose("ring-full", 9).write(self.data)
        faults = ["samples", "functions", "losses"]

        def step(request):
            answer = request.forward()
            return faults.pop(0) and None if faults[:1] == [request.table] else answer

        self.push("--retry-for=600", to=Relay(self, self.shards[0], step))
        self.assertEqual(faults, [])
        self.assert_fleet_has_all()
        self.assertIn(": 9 samples were lost",
                      self.run_command("opreport", f"--fleet={self.url}").stderr)

    def test_batches_that_overlap_in_part(self):
        """Their sums must give way to their slices. A row of `slices` may also come twice."""
        serving(1, seconds=9).write(self.data)
        held = []

        def hold(request):
            if request.table != "slices":
                return request.forward()
            held.append(request)
            return 200, b""

        for first, last in (1, 4), (3, 7), (5, 9), (8, 9):
            part = shutil.copytree(self.data / "samples" / "current", self.folder / f"{first}")
            edit(part, f"DELETE FROM slices WHERE first_sequence NOT BETWEEN {first} AND {last}")
            self.push(f"session:{part}", to=Relay(self, self.shards[0], hold))
        for request in held + held[:1]:
            self.assertEqual(request.forward(), (200, b""))
        self.assertEqual(sum(self.rows("slices")), 4 + 5 + 5 + 2 + 4)
        self.assert_fleet_has_all()

    def test_slices_that_were_dropped_before_they_were_sent_are_told_of(self):
        serving(1, seconds=9).write(self.data)
        said = []
        for first, last in (1, 2), (3, 4), (8, 9):
            part = shutil.copytree(self.data / "samples" / "current", self.folder / f"{first}")
            edit(part, f"DELETE FROM slices WHERE first_sequence NOT BETWEEN {first} AND {last}")
            said.append(re.findall(r"lacks the (\d+) slices", self.push(f"session:{part}")))
        self.assertEqual(said, [[], [], ["3"]])

    def test_a_damaged_session_holds_up_no_other_and_no_report(self):
        for name in "bad", "good":
            serving(1).write(self.data, name)
        edit(self.data / "samples" / "bad", "UPDATE slices SET last_sequence = 1 << 40"
             " WHERE first_sequence = 3")
        self.assertIn("bad is damaged", self.push("session:*", status=1))
        self.assertEqual(self.fleet_stacks(), self.stacks("session:good"))

    def test_each_column_of_a_session_has_its_place(self):
        serving(1).write(self.data)
        current = self.data / "samples" / "current"
        renamed = {"count": "period", "kernel": "in_kernel", "user": "in_user",
                   "layout": "segments"}
        for local, table, unsent in [("images", "images", {"segment", "id"}),
                                     ("events", "events", {"id"}),
                                     ("runs", "origins", {"id", "monotonic_start_ns",
                                                          "duration_ns"})]:
            here = {renamed.get(row[1], row[1])
                    for row in edit(current, f"PRAGMA table_info({local})")}
            there = self.shards[0].query(f"DESCRIBE {self.database}.{table}").splitlines()
            self.assertEqual(here - {line.split()[0] for line in there}, unsent)
        edit(current, "UPDATE images SET name = 'codec', embedded_offset = 64 WHERE id = 1")
        self.push()
        self.assertIn("libz.so/codec", self.report("-f", f"--fleet={self.url}"))

    @slow
    def test_answers_that_get_lost_and_requests_that_are_cut(self):
        serving(1, seconds=4, scale=BUSY).lose("ring-full", 9).write(self.data)
        faults = ["stacks", "cut", "samples", "slices", "losses"]

        def step(request):
            if faults[:1] == ["cut"] and request.table == "samples":
                faults.pop(0)
                return request.forward(request.body[:-20]) and None
            answer = request.forward()
            return faults.pop(0) and None if faults[:1] == [request.table] else answer

        self.assertIn("trying again", self.push(to=Relay(self, self.shards[0], step)))
        self.assertEqual(faults, [])
        self.assert_fleet_has_all()
        self.assertIn(": 9 samples were lost",
                      self.run_command("opreport", f"--fleet={self.url}").stderr)

    def test_a_killed_push_whose_last_request_lands_after_the_next_push(self):
        serving(1, seconds=9, scale=BUSY).write(self.data)
        held = []

        def step(request):
            if request.table != "slices":
                return request.forward()
            held.append(request)
            return pusher.kill()

        pusher = self.start_command(
            "opexport", f"--push={self.address(Relay(self, self.shards[0], step))}", "--label=a=1")
        self.assertEqual(pusher.wait(60), -9)
        self.assertIn("no samples", self.refusal("opreport", f"--fleet={self.url}"))
        self.push("--label=a=2")
        self.assertEqual(held[0].forward(), (200, b""))
        self.assertEqual(sum(self.rows("slices")), 9 + 3)
        self.assert_fleet_has_all()
        parts = [self.run_command("opexport", "-f", "folded", f"--fleet={self.url}", f"label:a={a}",
                                  status=None).stdout for a in (1, 2)]
        self.assertEqual(sum(int(line.split()[-1]) for line in "".join(parts).splitlines()),
                         sum(samples for _, samples in self.counts("-l", "--merge=all")))

    def test_a_shard_is_killed_and_restarted_during_a_push(self):
        hosts = (f"host{number}" for number in range(100))
        # Runs fall on the shards by chance.
        while 0 in self.rows("slices"):
            serving(1).write(self.data, next(hosts))
            self.push("session:*")
        for seed in range(3):
            serving(seed, seconds=6, scale=BUSY).write(self.data, next(hosts))
        victim, moments, failures = self.shards[1], ["samples", "slices"], []

        def step(request):
            if moments[:1] == [request.table] and victim.process.poll() is None:
                moments.pop(0)
                victim.kill()
            answer = request.forward()
            if answer[0] != 200 and victim.process.poll() is not None:
                failures.append(answer)
                victim.start()
                victim.wait()
            return answer

        said = self.push("session:*", "--retry-for=600", to=Relay(self, self.shards[0], step))
        if victim.process.poll() is not None:
            victim.start()
            victim.wait()
        self.assertTrue(failures)
        self.assertIn("cannot reach one of its shards", said)
        self.assert_fleet_has_all()

    def test_slices_that_were_merged_after_some_were_sent(self):
        current = self.data / "samples" / "current"
        serving(1, seconds=150).write(self.data)
        early, late = (shutil.copytree(current, self.folder / name) for name in ("early", "late"))
        edit(early, "DELETE FROM slices WHERE first_sequence > 70")
        self.push("session:./early")
        # A later run merges the seconds into minutes, of which the server has one and a bit.
        serving(2, start=NOON + 3 * DAY).write(self.data)
        minutes = shutil.copytree(current, self.folder / "minutes")
        edit(minutes, "DELETE FROM slices WHERE first_sequence > 120")
        self.assertIn("in 1 slice ", self.push("session:./minutes"))
        self.assertEqual(self.fleet_stacks(), self.stacks("session:./late", "time:0-120"))
        self.assertIn("'time:0-100' takes or leaves out whole",
                      self.run_command("opreport", f"--fleet={self.url}", "time:0-100").stderr)
        serving(3, start=NOON + 40 * DAY).write(self.data)
        self.assertEqual(edit(current, "SELECT last_sequence, grid_seconds FROM slices LIMIT 1"),
                         [(150, 3600)])

        def overtake(request):
            if request.table == "samples":
                self.push()
            return request.forward()

        # The last seconds arrive after the hour that holds them.
        self.assertIn("in 30 slices", self.push(f"session:{late}",
                                                to=Relay(self, self.shards[0], overtake)))
        self.assert_fleet_has_all()

    @slow
    def test_copies_of_one_session_that_each_go_on(self):
        serving(1).write(self.data, "one")
        shutil.copytree(self.data / "samples" / "one", self.data / "samples" / "two")
        serving(2, start=NOON + 10).write(self.data, "one")
        serving(3, start=NOON + 20).write(self.data, "two")
        self.push("session:*")
        self.assertEqual(self.fleet_stacks(), self.stacks("session:*"))

    def test_the_functions_of_a_runtime_keep_their_names(self):
        python = Image("[python]", kind=RUNTIME)
        Session(SERVER).add(4, SERVER.at("main"), (python, ("run", "/src/job.py", 10, 12))).write(
            self.data)
        self.push()
        self.assert_fleet_has_all()

    def test_one_build_is_stored_once_and_late_names_reach_earlier_samples(self):
        stored = []
        for host in "one", "two":
            serving(1).write(self.data, host)
            self.push(f"session:{host}", f"--label=host={host}")
            for table in "stacks", "frames", "symbols", "images":
                for shard in self.shards:
                    shard.query(f"OPTIMIZE TABLE {self.database}.{table} FINAL")
                stored.append(sum(self.rows(table)))
        self.assertEqual(stored, [3, 11, 6, 2] * 2)
        code = Image("anon", kind=ANONYMOUS, tgid=5)
        Session(SERVER).add(4, (code, 0x7010)).write(self.data, "jit")
        self.push("session:jit")
        Session(SERVER).rename(code, 0x7010, "compiled").write(self.data, "jit")
        self.push("session:jit")
        self.assertEqual(self.fleet_stacks("session:jit"), {"server;compiled": 400000})
        self.assertEqual(self.counts("-l", f"--fleet={self.url}", "session:jit"), [("compiled", 4)])


@alone
class FollowTest(FleetTest):
    def wait_for(self, expected):
        def arrived():
            done = self.run_command("opexport", "-f", "folded", "--value=weight",
                                    f"--fleet={self.url}", status=None)
            return sum(int(line.split()[-1]) for line in done.stdout.splitlines()) == expected
        self.wait_until(arrived, "the samples")

    def test_a_recording_outlasts_a_stalled_server_and_a_rename(self):
        stalled, resumed = threading.Event(), threading.Event()
        self.addCleanup(resumed.set)

        def step(request):
            if request.table == "samples" and not stalled.is_set():
                stalled.set()
                resumed.wait()
                return 503, b"<html>busy</html>"
            return request.forward()

        follower = self.start_command(
            "opexport", f"--push={self.address(Relay(self, self.shards[0], step))}", "--follow",
            "--interval=1", f"--session-dir={self.data}")
        recorder = self.start_command("operf", "sh", "-c", '"$0" 0.3; read go; "$0" 0.3',
                                      workload("three_to_one"))
        self.wait_until(stalled.is_set, "the first batch")
        self.assertIn(", 0 lost", recorder.communicate("\n", timeout=60)[1])
        (self.data / "samples" / "current").rename(self.data / "samples" / "saved")
        resumed.set()
        self.run_command("operf", workload("three_to_one"), "0.1")
        self.wait_for(sum(self.stacks("session:*").values()))
        self.assertEqual(self.fleet_stacks(f"label:host={socket.gethostname()}"),
                         self.stacks("session:*"))
        follower.terminate()
        self.assertRegex(follower.communicate()[1], r"(?s)status 503.*trying again")
