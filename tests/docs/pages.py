"""The pages of the manual, and the examples and links in them. docs/contributing.md has the conventions."""

import doctest
import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

_FENCE = re.compile(r"^(?P<fence>`{3,})(?P<info>[^`\n]*)\n(?P<text>.*?)^(?P=fence)$", re.M | re.S)
_LINK = re.compile(r"\]\(([^)\s]+)\)|\b(?:src|href)=\"([^\"]+)\"")


@dataclass(frozen=True)
class Block:
    """A fenced block. After its language may come `run`, `file=NAME` and `needs=MODULE,MODULE`."""

    line: int  # That of the opening fence.
    language: str
    options: dict[str, str]
    text: str

    @property
    def needs(self):
        return [name for name in self.options.get("needs", "").split(",") if name]

    @property
    def is_doctest(self):
        return self.language in ("python", "pycon") and self.text.startswith(">>> ")

    def examples(self):
        """Its Python statements, with the output that the page shows for them."""
        if not self.is_doctest:
            return []
        # Reports hold blank lines, and doctest's marker for one should not show on a page.
        marked = re.sub(r"^\n(?!\n*(?:>>> |\Z))", "<BLANKLINE>\n", self.text, flags=re.M)
        return doctest.DocTestParser().get_examples(marked)

    def commands(self):
        """Its shell commands, each with the output that the page shows."""
        if self.language != "console":
            return []
        return re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", self.text, flags=re.M)


def blocks(text):
    for fence in _FENCE.finditer(text):
        language, *words = fence["info"].split() or [""]
        options = {key: value for key, _, value in (word.partition("=") for word in words)}
        yield Block(text.count("\n", 0, fence.start()) + 1, language, options, fence["text"])


def anchors(text):
    """The anchors that GitHub gives to a page's headings."""
    found = []
    for heading in re.findall(r"^#+ (.*)", _FENCE.sub("", text), flags=re.M):
        words = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", heading).lower()
        found.append(re.sub(r"[^\w\- ]", "", words).replace(" ", "-"))
    return found


def relative_links(text):
    prose = re.sub(r"`[^`\n]*`", "", _FENCE.sub("", text))
    targets = (markdown or html for markdown, html in _LINK.findall(prose))
    return [target for target in targets if not re.match(r"\w+:", target)]
