# SPDX-License-Identifier: GPL-2.0-or-later
"""A broken file costs an error, never a crash or a stall."""
import random

from support.harness import needs, slow
from support.images import ARM, ImageTest, section, sections, symbol


class Damage(ImageTest):
    def overwrite(self, program, name, start, replacement):
        content = bytearray(program.read_bytes())
        start += section(program, name).offset
        content[start:start + len(replacement)] = replacement
        program.write_bytes(content)

    def test_not_an_elf_file(self):
        for content, words in (("", "is empty"), ("#!/bin/sh\n", "is not an ELF file")):
            for flags in ([], ["-r"]):
                [refusal] = self.ask(self.write("file", content), flags=flags, status=1)
                self.assertIn(words, refusal["error"])

    def test_broken_dwarf_costs_one_warning_and_no_names(self):
        for name in (".debug_line", ".debug_info", ".debug_abbrev"):
            with self.subTest(name):
                program = self.build()
                mark = ("frames", symbol(program, "mark").offset)
                self.overwrite(program, name, 0, b"\xee" * 32)
                _, warning, _, again, found = self.ask(program, mark, ("warning",), mark,
                                                       ("warning",), ("symbol", mark[1]))
                self.assertIn(f"DWARF of {program}", warning["error"])
                self.assertEqual((again, found["name"]), (None, "work"))

    def test_one_broken_unit_leaves_the_others(self):
        program = self.build()
        self.overwrite(program, ".debug_line", 4, b"\xee\xee")
        [frames] = self.ask(program, ("frames", symbol(program, "other").offset))
        self.assertEqual((frames[0]["function"], frames[0]["line"]), ("other", 3))

    def test_a_cut_file_says_so(self):
        program = self.build()
        offset = symbol(program, "mark").offset
        program.write_bytes(program.read_bytes()[:-100])
        _, warning = self.ask(program, ("symbol", offset), ("warning",), flags=["-r"])
        self.assertIn(str(program), warning["error"])

    def test_any_bytes_disassemble(self):
        (self.folder / "noise").write_bytes(random.Random(1).randbytes(300000))
        for mode in ("-m64", "-m32"):
            library = self.compile(self.write("a.s", '.incbin "noise"\n'), mode, "-shared",
                                   "-nostdlib")
            text = section(library, ".text")
            [code] = self.ask(library, ("code", text.offset, text.size))
            self.assertGreater(code["lines"][-1][0], text.address + text.size - 16)

    def mutate(self, program, rounds, flags=(), disassemble=True):
        """Changes a few bytes of one section, or of the headers, at a time."""
        original = program.read_bytes()
        work = symbol(program, "work")
        start = 0 if flags else work.offset
        requests = [("identity",), *((verb, start + i) for i in range(0, 96, 3)
                                     for verb in ("symbol", "frames", "matches")),
                    *[("code", start, 200)] * disassemble]
        parts = [(offset, size) for _, _, offset, size in sections(program).values()
                 if 0 < size <= len(original) - offset]
        parts += [(0, 64), (64, 700), (len(original) - 2000, 2000)] * 4
        generator = random.Random(rounds)
        for number in range(rounds):
            content = bytearray(original)
            offset, size = generator.choice(parts)
            for _ in range(generator.choice((1, 2, 8))):
                content[offset + generator.randrange(size)] = generator.choice(
                    (0, 1, 0x7f, 0x80, 0xff, generator.randrange(256)))
            program.write_bytes(content)
            with self.subTest(number):
                answers = self.ask(program, *requests, flags=flags, status=None, timeout=60)
                self.assertTrue(len(answers) == len(requests) or "error" in answers[0])

    def test_mutations(self):
        self.mutate(self.build(), 100)

    @slow
    @needs("clang", f"{ARM}-gcc")
    def test_many_mutations(self):
        self.mutate(self.build("-gdwarf-4"), 1500)
        self.mutate(self.build("-gdwarf-5", "-Wl,--compress-debug-sections=zlib"), 500)
        self.mutate(self.build("-gdwarf-5", "-ffunction-sections", compiler="clang"), 1501)
        self.mutate(self.build("-r", "-nostdlib"), 1000, flags=["-m"])
        self.mutate(self.build("-funwind-tables", compiler=f"{ARM}-gcc"), 1000, disassemble=False)
