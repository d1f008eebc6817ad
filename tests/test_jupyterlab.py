"""Widgets in real JupyterLab, started as a user starts it. The tests share a page, and run in order."""

import html
import re
import shutil
import urllib.error
import urllib.request

import nbformat
import pytest

import kernlab as kl
from kernlab.cli.lab import TOUR
from kernlab.core.examples import NOTEBOOKS
from tests import jupyterlab

pytestmark = pytest.mark.skipif(not jupyterlab.CHROMIUM, reason="no Chromium or Chrome is on PATH")
playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
pytest.importorskip("jupyterlab", reason="needs the lab extra")
expect = playwright.expect
expect.set_options(timeout=60_000)

ARRAYS = "ref = np.sin(np.arange(4096.0)).reshape(64, 64); out = ref.astype('f2')"
CELLS = {
    "what-if": "import numpy as np, kernlab as kl\nkl.explore_occupancy()",
    "errors": f"{ARRAYS}\nkl.compare(out, ref, rtol=3e-4).explore()",
    "ir": "kl.read_ir([kl.example('ir/difference.txt'), kl.example('ir/matmul_4096.txt')]).explore()",
    "profile": "kl.read_profile(kl.example('profiles/constructed_before.json')).explore()",
    "broken": """
import ipywidgets
from kernlab.display.live import Explorer
box = ipywidgets.Checkbox(True, description="divisor")
Explorer("Broken", {"box": box}, [], lambda: 1 / box.value)
""",
}
PROGRESS = """
import os, pathlib, time
from kernlab.core.notices import progress, status
os.environ["KERNLAB_QUIET"] = "0"
def wait_for(file):
    while not pathlib.Path(file).exists():
        yield time.sleep(0.05)
with status("compiling"):
    list(wait_for("compiled"))
steps = list(progress(wait_for("counted"), "counting", unit="step"))
"""
LAST_VERDICT = "Cannot launch: a thread cannot have that many registers"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tutorials")
    jupyterlab.write_notebook(folder / TOUR, [*CELLS.values(), PROGRESS])
    return folder


@pytest.fixture(scope="module")
def address(folder, tmp_path_factory):
    with jupyterlab.serve(folder, tmp_path_factory.mktemp("home")) as address:
        yield address


@pytest.fixture(scope="module")
def page(address):
    with jupyterlab.browse(address, height=3000) as page:
        jupyterlab.start_all(page)
        expect(page.locator(".kernlab-live:visible")).to_have_count(len(CELLS))
        yield page


def output(page, name):
    return page.locator(".jp-Cell-outputArea").nth(list(CELLS).index(name))


def live(page, name):
    return output(page, name).locator(".kernlab-live")


def type_into(widget, label, text, then="Tab"):
    box = widget.get_by_label(label, exact=True)
    box.fill(text)
    if then == "click":
        widget.locator("img").first.click()
    else:
        box.press(then)
    return box


def test_the_server_wants_its_token(address):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError, match="403"):
        direct.open(address.split("/lab")[0] + "/api/contents")


def test_progress_shows_while_it_lasts(page, folder):
    outputs = page.locator(".jp-Cell-outputArea").nth(len(CELLS))
    for words, file in [("kernlab: compiling", "compiled"), ("counting", "counted")]:
        try:
            expect(outputs).to_contain_text(words)
        finally:
            (folder / file).touch()
    expect(outputs).to_have_text("")


def test_a_live_widget_shows_once_and_nothing_is_red(page):
    expect(page.locator(".kernlab-still")).to_have_count(len(CELLS))
    expect(page.locator(".kernlab-still:visible")).to_have_count(0)
    expect(page.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)


def test_what_is_typed_is_used(page):
    what_if = live(page, "what-if")
    threads = type_into(what_if, "threads", "100")
    shared = type_into(what_if, "shared bytes", "100,000", then="click")
    expect(what_if).to_contain_text("Limited by shared memory: 2 blocks per SM, 8 of 64 warps")
    room = 100_000 + int(re.search(r"([\d,]+) more bytes", what_if.inner_text())[1].replace(",", ""))
    fit = kl.occupancy("H100", block_size=100, regs_per_thread=64, shared_bytes=[room, room + 1])
    assert fit["blocks_per_sm"].tolist() == [2, 1]

    type_into(what_if, "threads", "many", then="Enter")
    expect(what_if).to_contain_text("“many” is not a number, so threads stays at 100.")
    what_if.get_by_label("GPU").select_option(label=what_if.locator("option", has_text="sm_75").inner_text())
    expect(what_if).to_contain_text("Cannot launch: one block needs more shared memory")
    expect(threads).to_have_value("100")
    expect(shared).to_have_value("100,000")


def test_a_slider_moves_its_number_and_the_picture(page):
    what_if = live(page, "what-if")
    type_into(what_if, "shared bytes", "0")
    expect(what_if).not_to_contain_text("Cannot launch")
    picture = what_if.locator("img")
    source = picture.get_attribute("src")
    what_if.locator(".kernlab-number", has_text="registers").locator(".noUi-handle").press("ArrowRight")
    expect(what_if.get_by_label("registers")).to_have_value("65")
    expect(picture).not_to_have_attribute("src", source)
    type_into(what_if, "registers", "300")
    expect(what_if).to_contain_text(LAST_VERDICT)


def test_the_error_widget_agrees_with_compare(page):
    errors, names = live(page, "errors"), {}
    exec(f"import numpy as np, kernlab as kl; {ARRAYS}", names)
    expect(errors.get_by_label("rtol")).to_have_value("3e-4")
    type_into(errors, "atol", "1.2345e-5")
    count = kl.compare(names["out"], names["ref"], rtol=3e-4, atol=1.2345e-5).mismatches
    expect(errors).to_contain_text(f"With rtol = 3e-4 and atol = 1.2345e-5, {count:,} of 4,096 elements")
    offers = errors.get_by_text("kl.compare(").all_inner_texts()
    assert len(offers) == 3 and all(eval(code, names) for code in offers)


def test_another_kernel_opens_on_its_own_finding(page):
    explorer = live(page, "ir")
    kernel, line = explorer.get_by_label("kernel"), explorer.get_by_label("line", exact=True)
    first, finding = kernel.evaluate("menu => menu.selectedIndex"), line.input_value()
    kernel.select_option(index=1 - first)
    expect(line).not_to_have_value(finding)
    explorer.locator(".noUi-handle").press("End")
    kernel.select_option(index=first)
    expect(line).to_have_value(finding)
    explorer.get_by_label("related lines only").check()  # Its answer comes after any stray slider's.
    expect(output(page, "ir").locator(".kernlab-still")).to_contain_text("related lines only yes")
    expect(line).to_have_value(finding)


def test_a_profiles_kernel_is_found_and_opens_the_what_if(page):
    profile = live(page, "profile")
    type_into(profile, "registers", "200")
    expect(profile).to_contain_text("Limited by registers")
    profile.get_by_placeholder("search 3 kernels").fill("SUMS")
    expect(profile).to_contain_text("column_sums: 3.1 ms in 10 launches")
    expect(profile.get_by_label("registers")).to_have_value("32")
    expect(profile.get_by_label("kernel").locator("option")).to_have_count(1)


def test_an_exception_shows_inside_the_widget(page):
    live(page, "broken").get_by_label("divisor").uncheck()
    expect(live(page, "broken")).to_contain_text("ZeroDivisionError")


def expect_stills(page):
    expect(page.locator(".kernlab-still:visible")).to_have_count(len(CELLS))
    what_if = output(page, "what-if")
    expect(what_if).to_contain_text(LAST_VERDICT, use_inner_text=True)
    expect(what_if).to_contain_text("registers 300", use_inner_text=True)
    expect(what_if.locator("img:visible")).to_have_js_property("naturalHeight", 518)
    expect(output(page, "errors").locator("img:visible")).to_have_count(2)
    expect(page.locator(".jp-OutputArea input:visible")).to_have_count(0)
    expect(page.get_by_text(re.compile("Loading widget|model not found")).filter(visible=True)).to_have_count(
        0
    )


def open_without_a_kernel(page, path):
    jupyterlab.close_notebook(page)
    jupyterlab.command(page, "docmanager:open", path=path, kernelPreference={"shouldStart": False})


def test_a_saved_notebook_keeps_the_last_picture(page, folder):
    expect(output(page, "what-if").locator(".kernlab-still")).to_contain_text(LAST_VERDICT)
    jupyterlab.command(page, "docmanager:save")
    jupyterlab.session(page, "restartKernel()")
    expect_stills(page)
    jupyterlab.reload(page)
    page.get_by_text("model not found").first.wait_for(state="attached")
    expect_stills(page)
    jupyterlab.session(page, "shutdown()")
    open_without_a_kernel(page, TOUR)
    page.get_by_text("Loading widget").first.wait_for(state="attached")
    expect_stills(page)


def test_an_untrusted_copy_keeps_it_too(page, folder):
    notebook = nbformat.read(folder / TOUR, as_version=4)
    notebook.cells[0].source += "  # Someone else's copy."
    nbformat.write(notebook, folder / "copy.ipynb")
    open_without_a_kernel(page, "copy.ipynb")
    expect_stills(page)
    assert not page.locator(".jp-OutputArea style").count()


def test_a_static_viewer_shows_it(page, folder):
    exporter = pytest.importorskip("nbconvert").HTMLExporter(template_name="basic")
    exported, _ = exporter.from_filename(str(folder / TOUR))
    assert LAST_VERDICT in html.unescape(exported) and exported.count("data:image/png") == 5
    assert "kernlab: compiling" not in exported and "counting:" not in exported


def test_the_tour_runs_fits_its_window_and_outlives_its_kernel(page, folder):
    pytest.importorskip("cuda.bindings", reason="the tour needs the cuda extra")
    shutil.copy(NOTEBOOKS / TOUR, folder / "tour.ipynb")
    page.set_viewport_size({"width": 1024, "height": 12_000})  # JupyterLab leaves out what is off screen.
    jupyterlab.close_notebook(page)
    jupyterlab.command(page, "docmanager:open", path="tour.ipynb")
    widgets = (NOTEBOOKS / TOUR).read_text("utf-8").count("as last shown")
    expect(page.locator(".kernlab-still:visible")).to_have_count(widgets)  # Before anything has run.
    jupyterlab.run_all(page)
    expect(page.locator(".kernlab-live:visible")).to_have_count(widgets)
    expect(page.locator(".kernlab-still:visible")).to_have_count(0)
    expect(page.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)
    too_wide = (
        "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.innerText)"
    )
    assert widgets >= 3 and not page.locator(".kernlab-live, .jp-OutputArea-output").evaluate_all(too_wide)

    jupyterlab.session(page, "changeKernel({name: 'python3'})")
    expect(page.locator(".kernlab-still:visible")).to_have_count(widgets)
    expect(page.locator(".jp-OutputArea input:visible")).to_have_count(0)
