"""The examples in the README and the manual run, and print what the page shows."""

import ast
import doctest
import importlib.util
import inspect
import shlex
import subprocess
import sys
import types
from pathlib import Path

import pytest

import kernlab as kl
from tests.docs.pages import PAGES, ROOT, blocks

FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
# Shell functions, so that a page's commands are those of this Python whatever is on PATH.
PROGRAMS = "".join(
    f'{name}() {{ {shlex.quote(sys.executable)} -m {name} "$@"; }}\n' for name in ("kernlab", "pytest")
)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def is_installed(module):
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:  # Its parent package is missing.
        return False


def run_doctest(block, page, names):
    test = doctest.DocTest(block.examples(), {}, page.name, str(page), block.line, None)
    test.globs = names  # The constructor would copy them.
    report = []
    doctest.DocTestRunner(verbose=False, optionflags=FLAGS).run(test, out=report.append, clear_globs=False)
    return report


def run_commands(block, page):
    for command, shown in block.commands():
        done = subprocess.run(
            PROGRAMS + command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8"
        )
        if done.returncode or not doctest.OutputChecker().check_output(shown, done.stdout, FLAGS):
            yield f"{page}:{block.line}: `{command}` exited with {done.returncode}, after:\n{done.stdout}"


def run_page(page):
    """Run a page's blocks in order, in the current folder. Returns its failures and the missing modules."""
    names = sys.modules["page"].__dict__
    failures, missing = [], set()
    for block in blocks(page.read_text(encoding="utf-8")):
        assert set(block.options) <= {"run", "file", "needs"}, f"{page}:{block.line}: unknown option"
        if absent := {module for module in block.needs if not is_installed(module)}:
            missing |= absent
        elif "file" in block.options:
            Path(block.options["file"]).write_text(block.text, encoding="utf-8")
        elif block.is_doctest:
            failures += run_doctest(block, page, names)
        elif "run" in block.options:
            exec(compile("\n" * block.line + block.text, str(page), "exec"), names)
        else:
            failures += run_commands(block, page)
    return failures, missing


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """An empty folder but for the samples, and an empty module for a page's names."""
    (tmp_path / "data").symlink_to(ROOT / "data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "page", types.ModuleType("page"))
    return tmp_path


@each_page
def test_a_page_prints_what_it_shows(page, scratch):
    failures, missing = run_page(page)
    if failures:
        pytest.fail("".join(failures), pytrace=False)
    if missing:
        pytest.skip(f"some examples need {' and '.join(sorted(missing))}; the others passed")


@each_page
def test_a_snippet_that_is_not_run_calls_what_exists(page):
    for block in blocks(page.read_text(encoding="utf-8")):
        if block.language != "python" or block.is_doctest:
            continue
        for node in ast.walk(ast.parse("\n" * block.line + block.text, str(page))):
            match node:
                case ast.Call(func=ast.Attribute(value=ast.Name(id="kl"), attr=name), keywords=keywords):
                    given = {keyword.arg: None for keyword in keywords if keyword.arg}
                    inspect.signature(getattr(kl, name)).bind_partial(**given)


@pytest.mark.parametrize(
    ("block", "passes"),
    [
        ("```python\n>>> print('a\\n\\nb')\na\n\nb\n\n>>> x\n1\n```", True),
        ("```python\n>>> print('a\\n\\nb')\na\n\nc\n```", False),
        ("```console\n$ cat a.txt\nwritten\n```", True),
        ("```console\n$ cat a.txt\nother\n```", False),
        ("```console\n$ false\n```", False),
    ],
)
def test_a_wrong_example_fails(scratch, block, passes):
    page = scratch / "page.md"
    page.write_text(f"```python run\nx = 1\n```\n\n```text file=a.txt\nwritten\n```\n\n{block}\n")
    failures, _ = run_page(page)
    assert (not failures) == passes
