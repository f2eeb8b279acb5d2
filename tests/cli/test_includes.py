# SPDX-License-Identifier: GPL-2.0-or-later
"""scripts/check-includes, on made-up trees."""
from support.harness import SOURCE, CommandTest


class Includes(CommandTest):
    def check(self, file, header, status):
        for top in ("libop", "cli", "daemon", "pp"):
            (self.folder / top).mkdir(exist_ok=True)
        path = self.folder / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#include <stdio.h>\n#include {header}\n")
        try:
            return self.run_command(SOURCE / "scripts/check-includes", f"--top={self.folder}",
                                    status=status).stdout
        finally:
            path.unlink()

    def test_the_right_way_passes(self):
        for file, header in (("libop/store/a.c", '"libop/base/b.h"'),
                             ("libop/store/a.c", "<sqlite3.h>"),
                             ("daemon/source/file/a.c", '"daemon/source/perf/b.h"'),
                             ("daemon/broker/a.c", '"libop/store/layout.h"'),
                             ("daemon/broker/a.c", '"module/oprofile_abi.h"'),
                             ("pp/view/html/a.c", '"cli/b.h"'),
                             ("pp/cmd/a.c", '"pp/fleet/b.h"'),
                             ("tests/unit/a.c", '"pp/cmd/b.h"')):
            with self.subTest(file=file, header=header):
                self.assertEqual(self.check(file, header, 0), "")

    def test_the_wrong_way_fails(self):
        for file, header, reason in (
                ("libop/base/a.h", '"libop/store/b.h"', "libop/store comes after libop/base"),
                ("libop/base/a.c", "<libop/store/b.h>", "libop/store comes after libop/base"),
                ("libop/base/a.c", '"libop/base/../store/b.h"', "plain path"),
                ("libop/base/a.c", '"b.h"', "in no room"),
                ("libop/symbolizer/a.c", '"cli/b.h"', "libop never includes cli"),
                ("cli/a.c", '"daemon/system/b.h"', "cli never includes daemon"),
                ("pp/cmd/a.c", '"daemon/broker/b.h"', "pp never includes daemon"),
                ("daemon/cmd/a.c", '"pp/model/b.h"', "daemon never includes pp"),
                ("pp/export/a.c", '"pp/fleet/b.h"', "pp/fleet comes after pp/export"),
                ("daemon/broker/a.c", '"cli/message.h"', "runs as root"),
                ("daemon/broker/a.c", '"libop/store/store.h"', "runs as root"),
                ("daemon/commit/a.c", "<sqlite3.h>", "SQLite is kept inside libop/store"),
                ("libop/symbolizer/a.c", "<seccomp.h>", "kept inside libop/sandbox")):
            with self.subTest(file=file, header=header):
                self.assertRegex(self.check(file, header, 1),
                                 f"^{file}:2: includes {header[1:-1]}: .*{reason}")

    def test_a_file_outside_the_rooms_fails(self):
        for file in ("pp/a.c", "daemon/attic/a.h"):
            self.assertEqual(self.check(file, "<errno.h>", 1), f"{file}: is in no room\n")
