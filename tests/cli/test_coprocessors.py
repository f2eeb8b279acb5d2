# SPDX-License-Identifier: GPL-2.0-or-later
"""Co-processor streams through oprofiled --replay, and the reports of their images."""
import itertools
import json
import re
import shutil
import struct
from collections import Counter

from support.harness import CommandTest, needs, workload
from support.images import AARCH64, ARM
from support.streams import (SPU_CTX_SWITCH, SPU_PROFILING, UNIT_FORM, UNIT_SAMPLES, XEN_ENTER,
                             StreamWriter)
from support.unit_images import OUTSIDE, SOURCES, embed, unit_image

HOST, ALONE = 1, 2
COUNTS = {"filter": 50, "encode": 30, "decode": 20, "pack": 7, "unpack": 4, "bare": 2}


def classic_stream():
    stream = StreamWriter(8, big_endian=True)
    for _ in range(8):
        stream.record(SPU_PROFILING, 8)
    return stream


def shared_stream(word_size=8, big_endian=False):
    stream = StreamWriter(word_size, big_endian)
    return stream.extended(UNIT_FORM, "II", 1, 0).record(SPU_PROFILING, 8)


def place(stream, unit, cookie, offset=0):
    return stream.record(SPU_CTX_SWITCH, unit, 101, 100, HOST, cookie, offset)


def batch(stream, unit, offsets):
    return stream.extended(UNIT_SAMPLES, f"II{len(offsets)}I", unit, len(offsets), *offsets)


def offsets_in(name):
    return [unit_image(name).mark(function).offset
            for function, count in COUNTS.items() for _ in range(count)]


@needs(f"{ARM}-gcc", f"{AARCH64}-gcc")
class Replay(CommandTest):
    def setUp(self):
        super().setUp()
        self.offsets = embed(workload("three_to_one"), self.folder / "host")
        shutil.copy(unit_image("codec.spu").path, self.folder)
        (self.folder / "cookies").write_text(f"{HOST} host\n{ALONE} codec.spu\n")

    def replay(self, stream, *events, status=0):
        (self.folder / "stream").write_bytes(stream.bytes)
        return self.run_command("oprofiled", "--replay=stream", "--cookies=cookies",
                                "--session-dir=session", *stream.options,
                                *(f"--event={event}" for event in events or ["SPU_CYCLES:60000"]),
                                status=status)

    def report(self, *words):
        return json.loads(self.run_command("opreport", "--session-dir=session", "--json",
                                           *words).stdout)

    def counts(self, *words):
        """By image, symbol and unit."""
        report = self.report("-l", *words)
        return {(row["image"].removeprefix(f"{self.folder}/"), row["symbol"], column["cpu"]):
                count["samples"] for row in report["rows"]
                for column, count in zip(report["columns"], row["counts"]) if count["samples"]}

    def losses(self):
        return {loss["cause"]: loss["samples"] for loss in self.report()["sessions"][0]["losses"]}

    def replay_both_embedded(self):
        stream = shared_stream()
        for unit, (name, offset) in enumerate(self.offsets.items()):
            batch(place(stream, unit, HOST, offset), unit, offsets_in(name))
        self.replay(stream, "CPU_CLOCK:1000", "SPU_CYCLES:60000")

    def test_classic_form_alone_and_embedded(self):
        # The host is no big-endian program, so the stream has to vouch for it.
        stream = classic_stream().define(HOST, self.folder / "host")
        stream = place(place(stream, 0, ALONE), 7, HOST, self.offsets["codec.spu"])
        for offset in [*offsets_in("codec.spu"), OUTSIDE + 0x3ff00, OUTSIDE + 0x3ff80]:
            stream.words(offset, 7 << 32 | offset)
        self.assertNotIn("warning", self.replay(stream).stderr)
        for file in ("host", "codec.spu"):
            (self.folder / file).unlink()
        shutil.rmtree(self.folder / "session/images")
        self.assertEqual(self.counts(), {
            (image, function, unit): count
            for function, count in {**COUNTS, "(outside the image)": 2}.items()
            for image, unit in (("codec.spu", 0), ("host/codec.spu", 7))})

    def test_units_and_cpus_share_a_run_in_every_form(self):
        encode, decode = (unit_image(name).mark(function).offset for name, function
                          in (("codec.spu", "encode"), ("mixer.dsp", "decode")))
        for form in itertools.product((4, 8), (False, True)):
            with self.subTest(form):
                shutil.rmtree(self.folder / "session", ignore_errors=True)
                stream = shared_stream(*form).task(100, 100, HOST).record(XEN_ENTER).samples(2, 64)
                batch(place(stream, 3, HOST, self.offsets["codec.spu"]), 3, [encode] * 5)
                batch(place(stream, 3, HOST, self.offsets["mixer.dsp"]), 3, [decode] * 4)
                self.replay(stream.samples(1, 64), "CPU_CLOCK:1000", "SPU_CYCLES:60000")
                self.assertEqual(self.counts(), {("[hypervisor]", "[hypervisor]", None): 3,
                                                 ("host/codec.spu", "encode", 3): 5,
                                                 ("host/mixer.dsp", "decode", 3): 4})

    def test_selection_by_name_host_and_unit(self):
        self.replay_both_embedded()
        for term, images in (("image:mixer.dsp", {"mixer.dsp"}), ("cpu:0", {"codec.spu"}),
                             ("image-exclude:*.dsp", {"codec.spu"}),
                             ("./host", {"codec.spu", "mixer.dsp"})):
            self.assertEqual({image for image, _, _ in self.counts(term)},
                             {f"host/{name}" for name in images}, term)
        self.assertRegex(self.run_command("opreport", "--session-dir=session", "-l").stdout,
                         r"\d +codec\.spu +encode")

    def test_overlays_keep_their_own_lines_even_when_the_host_is_gone(self):
        self.replay_both_embedded()
        self.run_command("oparchive", "--session-dir=session", "-o", "archive")
        (self.folder / "host").unlink()
        for name in self.offsets:
            self.assertEqual(len({unit_image(name).mark(function).address
                                  for function in COUNTS}), 3)
            files = {row["symbol"]: row.get("file", "").rpartition("/")[2]
                     for row in self.report("-l", "-g", f"image:{name}")["rows"]}
            self.assertEqual(files, {function: SOURCES[function] * (function != "bare")
                                     for function in COUNTS})
            for where in ("--session-dir=session", "archive:archive"):
                text = self.run_command("opannotate", where, "--source", f"image:{name}").stdout
                self.assertEqual(
                    {function: int(count) for count, function
                     in re.findall(r"^ *(\d+) .*/\* in (\w+) \*/", text, re.M)},
                    {function: count for function, count in COUNTS.items() if function != "bare"})

    def test_assembly_needs_a_disassembler_for_that_machine(self):
        self.replay_both_embedded()
        words = ("opannotate", "--session-dir=session", "--assembly", "image:codec.spu")
        if not shutil.which("spu-objdump"):
            self.assertIn("no objdump here can disassemble",
                          self.run_command(*words, status=1).stderr)

        # The code is really ARM's, so this stands in for the SPU's objdump.
        tool = self.folder / "spu-objdump"
        tool.write_text(f'#!/bin/sh\nexec {ARM}-objdump -b elf32-big -m arm -EB "$@"\n')
        tool.chmod(0o755)
        path = f"{self.folder}:{self.launch_options()['env']['PATH']}"
        text = self.run_command(*words, env={"PATH": path}).stdout
        self.assertEqual(Counter(map(int, re.findall(r"^ *(\d+) .*:\tnop", text, re.M))),
                         Counter(COUNTS.values()))

    def test_bad_units_and_contexts_are_counted_as_lost(self):
        offset = unit_image("codec.spu").mark("filter").offset
        stream = place(place(place(classic_stream(), 0, ALONE), 8, ALONE), 2, 0)
        self.replay(stream.words(offset, *[8 << 32 | offset] * 2, *[1 << 32 | offset] * 3,
                                 *[2 << 32 | offset] * 4))
        self.assertEqual(self.counts(), {("codec.spu", "filter", 0): 1})
        self.assertEqual(self.losses(), {"bad-unit": 2, "empty-unit": 3, "bad-image": 4})

    def test_a_bad_offset_is_named_and_its_samples_are_kept(self):
        stream = classic_stream()
        for offset in (0x99, 1 << 62):
            place(stream, 0, HOST, offset).words(0x200)
        done = self.replay(stream)
        for offset in (0x99, 1 << 62):
            self.assertIn(f"host has no ELF image at offset {offset:#x}", done.stderr)
        self.assertEqual({image: count for (image, _, _), count in self.counts().items()},
                         {"host+0x99": 1, f"host+{1 << 62:#x}": 1})

    def test_malformed_streams(self):
        cut = place(classic_stream(), 0, ALONE)
        cut.bytes += struct.pack(">I", 0)
        for stream, complaint in (
                (StreamWriter(4).record(SPU_PROFILING, 8), "needs 8-byte words"),
                (StreamWriter().record(SPU_PROFILING, 1 << 40), "1 to 1024 units"),
                (shared_stream().extended(UNIT_SAMPLES, "IIII", 0, 3, 1, 2), "too short"),
                (cut, "cut off")):
            self.assertRegex(self.replay(stream, status=1).stderr, f"at byte offset.*{complaint}")
