# SPDX-License-Identifier: GPL-2.0-or-later
"""The manual's links, and the paths by which the source names its pages."""
import re
import unittest

from support.harness import SOURCE

PAGES = [SOURCE / "README.md", SOURCE / "NEWS.md", *sorted(SOURCE.glob("docs/**/*.md"))]
FOLDERS = "cli daemon debian docs events libop module pp scripts tests".split()


def links(page):
    """Yields the file and the anchor, which may be empty, of each link within the tree."""
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        yield ((page.parent / path).resolve() if path else page), anchor


def anchors(page):
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)}


class Links(unittest.TestCase):
    def test_each_leads_to_a_file_and_a_heading(self):
        broken = [f"{page.name}: {file}#{anchor}" for page in PAGES for file, anchor in links(page)
                  if not file.exists() or (anchor and anchor not in anchors(file))]
        self.assertEqual(broken, [])

    def test_the_readme_lists_every_page(self):
        self.assertEqual(set(PAGES[1:]) - {file for file, _ in links(PAGES[0])}, set())

    def test_the_pages_that_the_source_names_exist(self):
        named = {path.decode() for folder in FOLDERS for file in (SOURCE / folder).rglob("*")
                 if file.is_file() and file.suffix != ".pyc"
                 for path in re.findall(rb"\bdocs/[\w/-]+\.md", file.read_bytes())}
        self.assertTrue(named)
        self.assertEqual([path for path in named if not (SOURCE / path).exists()], [])

    def test_the_source_has_the_messages_that_troubleshooting_quotes(self):
        source = "".join(file.read_text() for folder in FOLDERS if folder not in ("docs", "tests")
                         for file in (SOURCE / folder).rglob("*.c"))
        rows = re.findall(r"^\| (`.*?) \|", (SOURCE / "docs/troubleshooting.md").read_text(),
                          re.MULTILINE)
        messages = [text for row in rows for text in re.findall("`(.*?)`", row) if " " in text]
        self.assertTrue(messages)
        self.assertEqual([message for message in messages if message not in source], [])
