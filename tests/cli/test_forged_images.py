# SPDX-License-Identifier: GPL-2.0-or-later
"""A user's file that has another program's build id changes neither its names nor its code."""
import os
import re
import shutil
import sys

from support.harness import needs_root
from support.recording import RecordingTest, spinner

VICTIM, FORGER = 61234, 61235
BUILD_ID = "-Wl,--build-id=0x0123456789abcdef"


@needs_root
class ForgedBuildIds(RecordingTest):
    def place(self, name, owner, content):
        path = self.folder / name
        path.write_bytes(content)
        path.chmod(0o755)
        os.chown(path, owner, owner)
        return path

    def run_both(self, first, second, *words):
        self.record(*words, "sh", "-c", '"$0" 100; "$1" 100', first, second)

    def test_a_twin_with_other_symbols_lends_none_of_them(self):
        content = spinner("alpha", BUILD_ID).read_bytes()
        names = content.index(b"\0alpha\0", content.rindex(b"crtstuff.c")) + 1
        symbols, strings = (self.section_offset(name) for name in (".symtab", ".strtab"))
        # The size and the string table stay. Only the symbol's name starts a letter later.
        entry = next(at for at in range(symbols, strings, 8)
                     if content[at:at + 4] == (names - strings).to_bytes(4, sys.byteorder))
        forged = (content[:entry] + (names - strings + 1).to_bytes(4, sys.byteorder) +
                  content[entry + 4:])
        self.run_both(self.place("forged", FORGER, forged), self.place("true", 0, content))
        self.assertEqual({key for key in self.samples_by("image", "symbol") if "lpha" in key[1]},
                         {("forged", "lpha"), ("true", "alpha")})

    def section_offset(self, name):
        sections = self.run_command("readelf", "-WS", spinner("alpha", BUILD_ID)).stdout
        return int(re.search(rf"{re.escape(name)} +\w+ +\w+ (\w+)", sections)[1], 16)

    def test_a_larger_file_does_not_stand_in_for_the_copy(self):
        for owner in 0, VICTIM:
            true = self.place("true", owner, spinner("alpha", BUILD_ID).read_bytes())
            forged = self.place("forged", FORGER,
                                spinner("omega", BUILD_ID).read_bytes() + bytes(4096))
            self.run_both(forged, true, "--capture=capture")
            true.unlink()
            forged.unlink()
            listing = self.run_command("opannotate", "-a", "-i", "alpha", "true").stdout
            self.assertRegex(listing, r"<alpha\+0x")
            self.assert_replay_is_the_same()
            for folder in self.data, self.folder / "capture":
                shutil.rmtree(folder)
