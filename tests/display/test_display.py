import io
from html.parser import HTMLParser

import ipywidgets as widgets
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from kernlab.display import text
from kernlab.display.axes import label, plain
from kernlab.display.blocks import Details, Facts, Note, Notes, Report, Table
from kernlab.display.canvas import drawn, encode_png, picture
from kernlab.display.listing import Lexicon, Line, Listing, window
from kernlab.display.live import Explorer, LiveFigure
from kernlab.display.page import Section, page

NASTY = '<script>"x"</script> $\\bad{$ | *a* @team'


def tags(html):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda name, attributes: found.append(name)
    parser.handle_endtag = lambda name: found.append(f"/{name}")
    parser.feed(html)
    return found


def test_a_users_text_stays_text():
    listing = Listing([Line(1, NASTY, above=NASTY, notes=[("bad", NASTY)])], Lexicon({"script": "#000000"}))
    table = Table(pd.DataFrame({NASTY: [NASTY * 3]}), [NASTY])
    blocks = [Facts({NASTY: NASTY}), Notes([NASTY, Note(NASTY, "bad", NASTY, NASTY, NASTY)]), table]
    report = Report(NASTY, "bad", NASTY, [Details(NASTY, [*blocks, listing], open=True)])
    assert "script" not in tags(report.html())
    assert NASTY in report.text()
    assert "<script" not in Report("x", "bad", NASTY, blocks).markdown().replace("\\<", "")
    assert picture(lambda ax: label(ax, plain(NASTY))).startswith(b"\x89PNG")


def test_backticks_become_code_and_what_is_between_them_stays_text():
    html = Note("pass `<b>=1`, not ` alone").html()
    assert "&lt;b&gt;=1</span>, not ` alone" in html and html.count("`") == 1


def test_a_huge_table_stays_small():
    html = Table(pd.DataFrame({"n": range(10**6), "none": None}), ["n", "none"]).html()
    assert len(html) < 4500 and "999,988 more" in html and "none<" not in html


def test_folds_balance_in_any_window():
    lines = [Line(n, "x", opens=n % 3 == 0, closes=n % 5 == 1) for n in range(400)]
    found = tags(Listing([lines[at] for at in window(400, 390, 100)], Lexicon({"x": "#000000"})).html())
    assert found.count("details") == found.count("/details") > 0


def test_the_png_holds_the_pixels():
    canvas = drawn(lambda ax: ax.plot([1, 3, 2]), (2, 1))
    np.testing.assert_array_equal(Image.open(io.BytesIO(encode_png(canvas))), canvas.buffer_rgba())


@pytest.mark.parametrize(("columns", "fits"), [(3, True), (12, False)])
def test_a_phone_gets_a_narrow_chart_only_if_it_is_legible(columns, fits):
    def draw(ax):
        ax.set_xticks(range(columns), [f"size {at}" for at in range(columns)])

    html = page([Section("Chart", "", [draw])]).decode()
    assert ("<picture>" in html, "Scroll sideways" in html) == (fits, not fits)


@pytest.mark.parametrize("words", ["Ågy, 1,024×…", r"\$a_b", "two\nlines"])
def test_a_remembered_label_looks_like_a_fresh_one(words):
    def write(ax):
        ax.set_axis_off()
        ax.text(0.1, 0.3, words, color="#3b82d6", size=9)

    live = LiveFigure((3, 1))
    live.show(None, lambda figure: write(figure.add_subplot()))
    ours, fresh = (Image.open(io.BytesIO(png)) for png in (live.value, picture(write, (3, 1))))
    inks = [np.asarray(each, int)[..., 3] for each in (ours, fresh)]
    assert inks[0].sum() == pytest.approx(inks[1].sum(), rel=0.02)
    assert np.argwhere(inks[0] > 127).mean(0) == pytest.approx(np.argwhere(inks[1] > 127).mean(0), abs=1)
    assert np.asarray(ours)[inks[0] > 250][:, :3].mean(0) == pytest.approx([0x3B, 0x82, 0xD6], abs=2)


def test_a_repaint_equals_a_first_paint():
    def painted(heights):
        live = LiveFigure((3, 2))
        for height in heights:
            live.show(
                "scene",
                lambda figure: figure.add_subplot(ylim=(0, 9)).axhline(0),
                lambda line, y=height: [line.set_ydata([y, y]) or line],
            )
        return live.value

    assert painted([1, 7, 4]) == painted([4]) != painted([7])


def test_an_error_in_a_step_shows_in_the_widget():
    slider = widgets.IntSlider(1)
    explorer = Explorer("Test", {"n": slider}, [], lambda: 1 / slider.value)
    slider.value = 0
    assert "ZeroDivisionError" in explorer.error.value
    slider.value = 2
    assert not explorer.error.value


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (text.show(1.2345e-7), "1.23e-7"),
        (text.show(123456.7), "123,457"),
        (text.show(pd.NA), text.MISSING),
        (text.percent(0.99999), ">99.9%"),
        (text.percent(1e-6), "0.0001%"),
        (text.size(48 * 1024), "48 KiB"),
        (text.join("abcd", limit=2), "a, b and 2 more"),
        (text.join(["a, split", "b", "c"]), "a, split; b and c"),
        (text.join(["f<1, 2>", "b", "c"]), "f<1, 2>, b and c"),
        (
            list(text.short_paths(["x/a/k.ptx", "x/b/k.ptx", "x/j.ptx"]).values()),
            ["a/k.ptx", "b/k.ptx", "j.ptx"],
        ),
    ],
)
def test_wording(shown, expected):
    assert shown == expected
