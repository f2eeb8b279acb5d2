# SPDX-License-Identifier: GPL-2.0-or-later
"""Checks of the co-processor interface, which units/optest_units.c drives."""
import json
import random
import re
import struct
from collections import Counter

from support.unit_images import KINDS, OUTSIDE, OVERLAYS, embed, unit_image

from .guest import HERE, build, host, in_guest, new_folder, programs

UNITS = 8
STRAY_PC = 0x3ff00
OUTSIDE_NAME = "(outside the image)"


class Play:
    """Lines for the test driver, and what a profile must show of them."""

    def __init__(self, offsets):
        self.lines, self.counts, self.losses = [], Counter(), Counter()
        self._offsets, self._images, self._resident = offsets, {}, {}
        self.slots = [None] * UNITS

    def create(self, slot, name):
        self._images[slot] = unit_image(name)
        self.lines.append(f"create {slot} {7001 + slot} {self._offsets[name]} "
                          "/work/three_to_one /work/host")
        self.load(slot, "encode")
        self.load(slot, "pack")

    def load(self, slot, function):
        address, word = self._images[slot].guard(function)
        self._resident[slot, OVERLAYS[function][1]] = function
        self.lines.append(f"poke {slot} {address} {int.from_bytes(word, 'big')}")

    def resident(self, slot):
        return [self._resident[slot, buffer] for buffer in (1, 2)]

    def place(self, unit, slot):
        self.slots[unit] = slot
        self.lines.append(f"place {unit} {-1 if slot is None else slot}")

    def run(self, unit, function, times, lost=None):
        image = self._images[self.slots[unit]]
        pc = STRAY_PC if function == OUTSIDE_NAME else image.mark(function).address
        self.lines.append(f"run {unit} {pc} {times}")
        if lost:
            self.losses[lost] += times
        else:
            self.counts[image.name, function, unit] += times

    def take(self):
        text, self.lines = "".join(f"{line}\n" for line in self.lines), []
        return text


def _wander(play, chance):
    """The last PCs before a move stay in the hardware, so that the switch has to flush them."""
    unit = chance.randrange(UNITS)
    slot = play.slots[unit]
    if chance.random() < 0.3:
        other = chance.choice([name for name in OVERLAYS if name not in play.resident(slot)])
        first = len(play.lines)
        play.run(unit, "filter", 3, lost="overlay-changed")
        play.load(slot, other)
        play.run(unit, other, 2, lost="overlay-changed")
        # In one line, or the daemon's dump of each second could end the batch early.
        play.lines[first:] = [";".join([*play.lines[first:], f"batch {unit}"])]
    for function in ("filter", OUTSIDE_NAME, *play.resident(slot)):
        play.run(unit, function, chance.randint(1, 90))
    if chance.random() < 0.5:
        play.lines.append(f"batch {unit}")
    else:
        play.place(unit, chance.choice(sorted(set(range(12)) - set(play.slots))))


def _damaged_images():
    """For each, what the kernel's log must say."""
    image = unit_image("codec.spu")
    table = image.symbols["_ovly_table"].offset
    symbol = image.data.rindex(struct.pack(">II", image.symbols["_ovly_table_end"].address, 0))

    def patched(offset, layout, value):
        data = bytearray(image.data)
        struct.pack_into(f">{layout}", data, offset, value)
        return data

    return {"not an ELF image": b"#!/bin/sh\n" * 9,
            "it reaches past the end": image.data[:60],
            "tables lies past the end": patched(28, "I", 0xfffffff0),
            "more than 256 segments": patched(44, "H", 0xffff),
            "a segment or an overlay reaches past": patched(table + 8, "I", 0xfffffffc),
            "more than 32 bits": patched(table, "I", 0xfffffffc),
            "buffer number": patched(table + 12, "I", 65),
            "section headers are damaged": patched(46, "H", 1),
            "overlay table has an impossible size": image.data[:symbol].replace(
                image.data[symbol:symbol + 8], bytes(8)) + bytes(8) + image.data[symbol + 8:]}


class Driven:
    """Brings the driver, two images in one host file, and what to play."""

    @classmethod
    def extra_files(cls, kernel):
        folder = new_folder()
        build.module(kernel, host.SOURCE / "module", "oprofile")
        (folder / "optest_units.ko").write_bytes(build.module(
            kernel, HERE / "units", "optest_units",
            [f"OPROFILE_SOURCE={host.SOURCE / 'module'}",
             f"KBUILD_EXTRA_SYMBOLS={build.module_folder(kernel, 'oprofile')}/Module.symvers"]))
        cls.offsets = embed(programs(cls.target) / "three_to_one", folder / "host")

        cls.play = play = Play(cls.offsets)
        for slot in range(12):
            play.create(slot, list(KINDS)[slot % 2])
        for unit in range(UNITS):
            play.place(unit, unit)
        (folder / "before.play").write_text(play.take())
        chance = random.Random(1)
        for _ in range(100):
            _wander(play, chance)
        for unit in range(UNITS):
            play.run(unit, "filter", 1)
        (folder / "during.play").write_text(play.take())

        codec = unit_image("codec.spu")
        (folder / "codec.spu").write_bytes(codec.data)
        (folder / "stripped.spu").write_bytes(codec.data.replace(b"_ovly_", b"_gone_"))
        for number, data in enumerate(_damaged_images().values()):
            (folder / f"damaged.{number}").write_bytes(data)
        (folder / "addresses.sh").write_text("".join(
            f"{name.upper()}={codec.mark(name).address}\n" for name in ("filter", "encode")))
        return [*super().extra_files(kernel), *folder.iterdir()]


class Interface(Driven):
    def unit_counts(self, recording):
        names = {offset: name for name, offset in self.offsets.items()}
        counts = Counter()
        for sample in recording.unit_samples:
            image = unit_image(names[sample.context.offset])
            functions = {image.mark(name).offset: name for name in ("filter", *OVERLAYS)}
            functions[OUTSIDE + STRAY_PC] = OUTSIDE_NAME
            counts[image.name, functions[sample.offset], sample.unit] += 1
        return counts

    def calls(self):
        return " ".join(re.findall(r"called (\S+)", self.text("dmesg")))

    @in_guest("""
        load_units backend=$BACKEND
        play_file before.play
        record run -- sh -ec '. functions.sh; play_file during.play; three_to_one_for 100
            fails rmmod optest_units'
        rmmod optest_units
        cat $FS/stats/coprocessor/maps_built $FS/stats/coprocessor/maps_freed
    """)
    def test_units_are_exact_beside_the_cpus_and_each_map_is_built_once(self):
        recording = self.recording()
        self.assertEqual(self.unit_counts(recording), self.play.counts)
        self.assertEqual(recording.losses["overlay-changed"], self.play.losses["overlay-changed"])
        self.assertGreater(recording.count("heavy"), 0)
        self.assertEqual({(context.tgid, context.application.path, context.image.path)
                          for context in recording.unit_contexts},
                         {(7000, "/work/three_to_one", "/work/host")})
        self.assertEqual({context.tid for context in recording.unit_contexts},
                         set(range(7001, 7013)))
        self.assertEqual((recording.stat("maps_built"), recording.stat("maps_freed")), (12, 0))
        self.assertEqual(self.text("stdout"), "12\n12\n")
        self.assertEqual(self.calls(), "sync_start start:100000 stop sync_stop")

    @in_guest("""
        load_units backend=$BACKEND
        put buffer_size 2048
        put buffer_watershed 512
        put cpu_buffer_size 128
        put coprocessor/alone 1
        play_file before.play
        record run -s -- sh -ec '. functions.sh; play_file during.play'
    """)
    def test_units_with_tiny_buffers_and_a_stalled_reader(self):
        recording = self.recording()
        self.assertFalse(recording.samples)
        self.assertGreater(len(recording.unit_samples), 0)
        self.assertLessEqual(self.unit_counts(recording), self.play.counts)
        self.assertEqual(recording.stat("sample_received"),
                         self.play.counts.total() + self.play.losses.total())
        for cause in ("cpu-buffer-full", "event-buffer-full"):
            self.assertGreater(recording.losses[cause], 0, cause)

    @in_guest("""
        load_units backend=$BACKEND
        record run -- sh -ec '. functions.sh; . addresses.sh
            try() { play create 0 1 $1 /work/host $2; play place 0 0; play run 0 $FILTER 10; }
            for image in /work/damaged.*; do try 0 $image; done
            try 18446744073709551615 /work/host
            try 0 /dev/zero
            try 0 /work/stripped.spu; play run 0 $ENCODE 2
            try 0 /work/codec.spu; play run 0 $ENCODE 3
            play run 1 $FILTER 4
            play run 8 $FILTER 7; fails play batch 8; fails play place 8 0'
    """)
    def test_bad_images_offsets_and_units_are_counted(self):
        recording = self.recording()
        flaws = [*_damaged_images(), "the file ends before it"]
        self.assertRegex(self.text("dmesg"), "(?s)" + ".*".join(flaws))
        self.assertIn("optest has registered no unit 8", self.text("dmesg"))
        self.assertEqual(len(recording.unit_samples), 20)
        for cause, samples in (("bad-image", 10 * (len(flaws) + 1)), ("overlay-unknown", 5),
                               ("empty-unit", 4), ("bad-unit", 7)):
            self.assertEqual(recording.losses[cause], samples, cause)
            self.assertEqual(recording.stat(f"sample_lost_{cause.replace('-', '_')}"), samples)

    @in_guest("""
        load_units backend=$BACKEND
        answers=/sys/module/optest_units/parameters
        exec 3<$FS/buffer
        echo -5 >$answers/start_answer; fails put enable 1
        echo 1 >$answers/start_answer; echo -121 >$answers/stop_answer
        put enable 1; fails put enable 0
        cat $FS/enable
        echo 0 >$answers/stop_answer
        exec 3<&-
        put coprocessor/count 5; fails reader /dev/null true
        put coprocessor/count 5000; echo 0 >$answers/start_answer
        record run -- three_to_one 0.1
    """)
    def test_the_sync_hooks_answers(self):
        self.assertRegex(self.text("stderr"), "(?s)Input/output.*Remote I/O.*out of range")
        self.assertEqual(self.text("stdout"), "0\n")
        self.assertEqual(self.calls(), "sync_start sync_start start:100000 stop sync_stop "
                         "sync_start start:5 sync_stop sync_start start:5000 stop sync_stop")
        self.assertEqual(self.recording().stat("sample_received"), 0)

    @in_guest("""
        load_units backend=$BACKEND
        fails play add -1 1024 0
        record run -- sh -ec '. functions.sh; . addresses.sh
            for words in 5 "-1 2" "-1 1024 2 5" "-1 1024 0 -1" "-1 7 1" "-1 1 1 0" "-1 11 8" \\
                "-1 15" "-1 32 2 0 0"; do fails play add $words; done
            play add -1 1024 2 5 6 -1 2000 0
            play create 0 1 0 /work/host /work/codec.spu; play place 0 0; play run 0 $FILTER 9
            play unplug; rmmod optest_units; three_to_one_for 100'
        fails reader /dev/null true
    """)
    def test_whole_records_only_and_a_device_that_goes_during_a_run(self):
        recording = self.recording()
        self.assertEqual(self.text("stderr").count("Invalid argument"), 9)
        self.assertEqual(self.text("stderr").count("No such device"), 2)
        self.assertEqual(recording.driver_records, [(1024, [5, 6]), (2000, [])])
        self.assertEqual(len(recording.unit_samples), 9)
        self.assertEqual((recording.stat("maps_built"), recording.stat("maps_freed")), (1, 1))
        self.assertGreater(recording.count("heavy"), 0)


class WithCommands(Driven):
    def unit_counts(self, text):
        report = json.loads(text)
        return Counter({(row["image"].removeprefix("/work/host/"), row["symbol"], column["cpu"]):
                        count["samples"] for row in report["rows"]
                        for column, count in zip(report["columns"], row["counts"])
                        if column["event"] == "UNIT_CYCLES"})

    @in_guest("""
        modprobe oprofile
        insmod optest_units.ko
        play_file before.play
        opcontrol --start --capture=$OUT/capture
        play_file during.play
        three_to_one_for 100
        opcontrol --dump
        opreport -l --json >$OUT/report
        fails rmmod optest_units
        opcontrol --shutdown
        cp -r /var/lib/oprofile $OUT/session

        opcontrol --start --session-dir=/tmp/alone --config=/tmp/rc --event=UNIT_CYCLES:5000
        play_file during.play
        opcontrol --shutdown --config=/tmp/rc
        opreport --session-dir=/tmp/alone --json >$OUT/alone
        rmmod optest_units
        cat $FS/stats/coprocessor/maps_built $FS/stats/coprocessor/maps_freed >$OUT/maps
    """)
    def test_a_coprocessor_beside_the_cpus_live_and_replayed(self):
        report = json.loads(self.text("report"))
        self.assertEqual(self.unit_counts(self.text("report")), self.play.counts)
        self.assertEqual({loss["cause"]: loss["samples"] for loss in report["sessions"][0]["losses"]
                          if loss.get("event") == "UNIT_CYCLES"}, self.play.losses)
        self.assertIn("heavy", [row["symbol"] for row in report["rows"]])
        self.assertEqual(self.text("maps"), "12\n12\n")
        self.assertEqual({(column["event"], column["count"])
                          for column in json.loads(self.text("alone"))["columns"]},
                         {("UNIT_CYCLES", 5000)})

        self.run_command("oprofiled", f"--replay={self.out}/capture", "--session-dir=again")
        again = self.run_command("opreport", "--session-dir=again", "-l", "--json").stdout
        self.assertEqual(self.unit_counts(again), self.play.counts)

        source = self.run_command("opannotate", f"--session-dir={self.out}/session", "--source",
                                  "--merge=cpu", "image:codec.spu").stdout
        for function in ("encode", "decode"):
            samples = sum(self.play.counts["codec.spu", function, unit] for unit in range(UNITS))
            self.assertRegex(source, rf"(?m)^ *{samples} .*/\* in {function} \*/")
