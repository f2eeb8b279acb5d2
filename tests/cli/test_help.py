# SPDX-License-Identifier: GPL-2.0-or-later
"""Every command's --help."""
import re

from support.harness import CommandTest, prefix


class Help(CommandTest):
    def test_it_fits_80_columns_and_leaves_the_descriptions_room(self):
        for command in sorted((prefix() / "bin").iterdir()):
            with self.subTest(command.name):
                done = self.run_command(command, "--help")
                lines = (done.stdout or done.stderr).splitlines()
                self.assertRegex(lines[0], f"^Usage: {command.name} ")
                self.assertLess(max(map(len, lines)), 80)
                self.assertEqual([line for line in lines if re.match(" {29}", line)], [])
                self.assertTrue(any("--version" in line for line in lines))
