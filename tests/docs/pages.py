"""The manual's pages, as the code blocks, links and headings that they hold."""

import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
_OPERATORS = {"&&", "||", "|", "&", ";", ">", ">>"}


@dataclass(frozen=True)
class Block:
    """A fenced block. Readers do not see a `not-run` after its language."""

    where: str
    language: str
    runs: bool
    text: str

    @property
    def file(self):
        """The file that the block is, if its first line is a comment with the file's path."""
        named = re.match(r"# ([\w/]+\.(?:py|yaml))\n", self.text)
        return named and Path(named[1])

    def session(self):
        """Each `$ ` line of a console block, with the output that is shown under it."""
        return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", self._joined, re.MULTILINE)

    def lines(self):
        """What a user would type into a shell."""
        if self.language == "console":
            return [line for line, _ in self.session()]
        return self._joined.splitlines() if self.language == "sh" else []

    @property
    def _joined(self):
        return self.text.replace("\\\n", "")


@dataclass(frozen=True)
class Page:
    path: Path

    def __str__(self):
        return self.path.relative_to(ROOT).as_posix()

    def blocks(self, *languages):
        """In order: those in these languages, or else all."""
        fences = ((token, *token.info.partition(" ")[::2]) for token in self._of("fence"))
        return [
            Block(f"{self}:{token.map[0] + 1}", language, mark != "not-run", token.content)
            for token, language, mark in fences
            if not languages or language in languages
        ]

    def code_spans(self):
        return [token.content for token in self._of("code_inline")]

    def links(self):
        return [token.attrs["href"] for token in self._of("link_open")] + [
            token.attrs["src"] for token in self._of("image")
        ]

    def anchors(self):
        """As GitHub makes them."""
        titles = (b.content for a, b in pairwise(self._tokens) if a.type == "heading_open")
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    def _of(self, kind):
        nested = (each for token in self._tokens for each in (token, *(token.children or ())))
        return [token for token in nested if token.type == kind]

    @cached_property
    def _tokens(self):
        return MarkdownIt().enable("table").parse(self.path.read_text())


def commands(line):
    """The words of each command in a shell line."""
    groups = groupby(shlex.split(line, comments=True), _OPERATORS.__contains__)
    return [list(words) for is_operator, words in groups if not is_operator]


PAGES = [Page(path) for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])]
