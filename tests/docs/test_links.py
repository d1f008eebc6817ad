"""Every relative link and anchor resolves, and every page and picture can be reached."""

import json

import pytest

from tests.docs.pages import PAGES, ROOT, anchors, relative_links

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def markdown_of(path):
    text = path.read_text(encoding="utf-8")
    if path.suffix != ".ipynb":
        return text
    cells = json.loads(text)["cells"]
    return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")


def links_of(page):
    """The file and the anchor of each link."""
    for link in relative_links(markdown_of(page)):
        name, _, anchor = link.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


@pytest.mark.parametrize(
    "page", [*PAGES, *NOTEBOOKS, ROOT / "CHANGELOG.md"], ids=lambda page: page.relative_to(ROOT).as_posix()
)
def test_links_resolve(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links_of(page)
        if not file.exists() or (anchor and anchor not in anchors(markdown_of(file)))
    ]
    assert not broken


def test_every_page_and_picture_is_linked():
    linked = {file for page in PAGES for file, _ in links_of(page) if file != page}
    files = {path for path in (ROOT / "docs").rglob("*") if path.suffix in (".md", ".png")}
    assert not files - linked
