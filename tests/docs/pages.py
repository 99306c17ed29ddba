"""Reads the code blocks of the manual, so that tests can follow a page as its reader would.

- A block with `title="PATH"` is a file that the reader saves. In a `diff` block it is a change to that file, in which
  `@@` separates the places that change.
- An `sh` block holds commands, one on each line. They must succeed, unless a comment says "exits with code N".
- A `text` block holds lines that the command before it prints.
- A `python` block without a title is run, and shares its variables with the later ones on its page.
"""

import re
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).parents[2]
DOCS = CHECKOUT / "docs"
PAGES = [CHECKOUT / "README.md", CHECKOUT / "CONTRIBUTING.md", *sorted(DOCS.rglob("*.md"))]
FENCE = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    language: str
    title: str
    code: str

    def save(self, folder):
        path = folder / self.title
        path.write_text(self._patched(path.read_text()) if self.language == "diff" else self.code)

    def _patched(self, text):
        for change in self.code.split("@@\n"):
            lines = change.splitlines()
            before, after = ("\n".join(line[1:] for line in lines if line[0] != left_out) for left_out in "+-")
            assert text.count(before) == 1, f"{self.title} should have this once: {before}"
            text = text.replace(before, after)
        return text


def blocks_of(page):
    return [Block(*groups) for groups in FENCE.findall(page.read_text())]


def prose_of(page):
    return FENCE.sub("", page.read_text())
