# SPDX-License-Identifier: GPL-2.0-or-later
"""What holds for any stream, tried on random ones. A failure names its seed."""
import json
import random
import re
from collections import Counter, namedtuple
from xml.etree import ElementTree

from support import streams
from support.harness import slow
from support.sessions import ReportTest, shared_demo

EVENTS = ("FIRST", "SECOND")
PROGRAM, LIBRARY = 0x10, 0x20
CAUSES = {1: "cpu-buffer-full", 2: "event-buffer-full"}

# A frame is (image, symbol, address), with None for what a report cannot know.
Sample = namedtuple("Sample", "event tid cpu frames weight")


class RandomRun:
    """A stream in a form that the seed chooses, with the truth about it."""

    def __init__(self, seed, length=300):
        self.random = random.Random(seed)
        self.out = streams.StreamWriter(8 if seed & 1 else 4, bool(seed & 2))
        self.images = {PROGRAM: shared_demo().program, LIBRARY: shared_demo().library}
        self.periods = [1000, 1000]
        self.time = 0
        self.samples, self.losses = [], Counter()
        # After each step: the stream's size, and how many samples it has told of.
        self.marks = []
        for cookie, image in self.images.items():
            self.out.define(cookie, image.path)
        for _ in range(length):
            self.random.choices([self.sample, self.loss, self.noise], [8, 1, 2])[0]()
            self.marks.append((len(self.out.bytes), len(self.samples) + self.losses.total()))

    def user_frame(self, counter, is_caller):
        cookie, symbol = self.random.choice([(PROGRAM, "spin"), (PROGRAM, "idle"),
                                             (PROGRAM, "main"), (LIBRARY, "mix")])
        image = self.images[cookie]
        address = image.address(symbol) + self.random.randrange(image.symbols[symbol][1])
        self.out.record(streams.COOKIE_SWITCH, cookie)
        self.out.words(image.offset(address) + is_caller, counter)
        return image.path, symbol, address

    def sample(self):
        event, tid, cpu = (self.random.randrange(2), self.random.randrange(100, 103),
                           self.random.randrange(2))
        self.out.record(streams.CPU_SWITCH, cpu).task(tid, 100, PROGRAM).record(streams.TRACE_BEGIN)
        if self.random.random() < 0.2:
            self.out.record(streams.KERNEL_ENTER).words(self.random.randrange(2**31), event)
            frames = [("/no-vmlinux", None, None)]
        else:
            self.out.record(streams.KERNEL_EXIT)
            frames = [self.user_frame(event, False)]
            frames += [self.user_frame(0, True) for _ in range(self.random.randrange(6))]
        self.out.extended(streams.TRACE_STATUS, "II", 1, 0)
        self.samples.append(Sample(EVENTS[event], tid, cpu, frames, self.periods[event]))

    def loss(self):
        self.out.record(streams.KERNEL_EXIT)
        kind = self.random.choice([*CAUSES, "no-mapping", "unknown-counter"])
        if kind in CAUSES:
            samples = self.random.randrange(1, 2**33)
            counter = self.random.choice([1, 2**32 - 1])
            self.out.extended(streams.LOSS, "QII", samples, kind, counter)
            self.losses[CAUSES[kind]] += samples
        else:
            unmapped = kind == "no-mapping"
            self.out.record(streams.COOKIE_SWITCH, self.out.escape if unmapped else PROGRAM)
            self.out.words(0x40, 0 if unmapped else 7)
            self.losses[kind] += 1

    def noise(self):
        """Time passes, a period changes, and a record of some later version goes by."""
        event = self.random.randrange(2)
        self.periods[event] = self.random.randrange(1, 2**34)
        self.time += self.random.randrange(3 * 10**8)
        self.out.extended(streams.PERIOD, "QII", self.periods[event], event, 0)
        self.out.extended(streams.TIME, "Q", self.time)
        self.out.extended(self.random.randrange(1000, 2000), "Q", 2**64 - 1,
                          text=self.random.randbytes(self.random.randrange(40)))


def total(rows):
    return sum(count["samples"] for row in rows for count in row["counts"])


class Properties(ReportTest):
    seeds = range(4)

    def replay(self, run, name, size=None):
        (self.folder / "stream").write_bytes(run.out.bytes[:size])
        self.run_command("oprofiled", "--replay=stream", f"--word-size={run.out.word_size}",
                         *["--big-endian"] * (run.out.order == ">"), f"--session-dir={name}",
                         "--separate=all", "--callgraph=16", "--no-image-cache",
                         *(f"--event={event}:1000" for event in EVENTS),
                         status=0 if size is None else 1)
        return f"--session-dir={name}"

    def json(self, *words):
        return json.loads(self.report("--json", *words))

    def check_round_trip(self, run, session):
        report = self.json(session, "-d")
        found, wanted = Counter(), Counter()
        for row in report["rows"]:
            for detail in row["details"]:
                address = None if row["unknown"] else int(detail["address"], 16)
                for column, count in zip(report["columns"], detail["counts"]):
                    for value in ("samples", "weight"):
                        found[column["event"], column["tid"], column["cpu"], row["image"], address,
                              value] += count[value]
        for event, tid, cpu, ((image, _, address), *_), weight in run.samples:
            wanted[event, tid, cpu, image, address, "samples"] += 1
            wanted[event, tid, cpu, image, address, "weight"] += weight
        self.assertEqual(+found, wanted)

        folded = self.run_command("opexport", session, "--format=folded", "--value=samples",
                                  "event:FIRST", "lib-image:demo,libmix.so").stdout
        stacks = {stack: int(count) for stack, count in map(str.split, folded.splitlines())}
        self.assertEqual(stacks,
                         Counter(";".join(["demo", *(frame[1] for frame in sample.frames[::-1])])
                                 for sample in run.samples
                                 if sample.event == "FIRST" and sample.frames[0][1]))

    def check_conservation(self, run, session):
        report = self.json(session)
        losses = Counter()
        for loss in report["sessions"][0]["losses"]:
            losses[loss["cause"]] += loss["samples"]
        self.assertEqual((total(report["rows"]), losses), (len(run.samples), run.losses))

        # A stream that is cut inside the first record of a step keeps all the steps before.
        size, told = run.random.choice(run.marks[len(run.marks) // 2:-1])
        report = self.json(self.replay(run, f"cut-{size}", size + run.random.randrange(1, 8)))
        self.assertEqual(total(report["rows"]) +
                         sum(loss["samples"] for loss in report["sessions"][0]["losses"]), told)

    def check_views(self, run, session):
        event = run.random.choice(EVENTS)
        cpu = run.random.randrange(2)
        chosen = (session, f"event:{event}", f"cpu:{cpu}", "--merge=tgid")
        blocks = self.json(*chosen, "-c")["rows"]
        xml = ElementTree.fromstring(self.report(*chosen, "-X"))
        assembly = self.run_command("opannotate", *chosen, "--assembly").stdout
        totals = {
            "images": total(self.json(*chosen, "--separate=none")["rows"]),
            "symbols": total(self.json(*chosen, "-l")["rows"]),
            "text": sum(map(int, re.findall(r"^\d+", self.table(*chosen, "-l"), re.M))),
            "call graph": total(blocks),
            "self rows": total(callee for block in blocks for callee in block["callees"]
                               if callee.get("self")),
            "xml": sum(int(count.text) for count in xml.iterfind(".//symbol/count")),
            "assembly": sum(map(int, re.findall(r"^ *(\d+) +[\d.e-]+ :", assembly, re.M))),
        }
        wanted = sum((sample.event, sample.cpu) == (event, cpu) for sample in run.samples)
        self.assertEqual(totals, dict.fromkeys(totals, wanted))

    def test_round_trip_conservation_and_equal_totals(self):
        for seed in self.seeds:
            run = RandomRun(seed)
            session = self.replay(run, f"whole-{seed}")
            for check in (self.check_round_trip, self.check_conservation, self.check_views):
                with self.subTest(check.__name__, seed=seed):
                    check(run, session)


@slow
class ManySeeds(Properties):
    seeds = range(4, 100)
