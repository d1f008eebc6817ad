"""Files as people save them, damaged ones, and the limits."""

import contextlib
import os
import random
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import kernlab as kl
from kernlab.core.jit import Deferred
from kernlab.ptx.analysis import access, calls
from tests.ptx.samples import CORPUS, kernel, module, needs_nvrtc, read

TEXT = (CORPUS / "nvcc_basics_lineinfo_sm86.ptx").read_text()
LOG = (CORPUS / "nvcc_basics_lineinfo_sm86.ptxas.txt").read_text()
SAVINGS = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "colours": lambda text: re.sub(r"\b(ld|info|Used)\b", "\x1b[1;32m\\1\x1b[0m", text).encode(),
    "title": lambda text: f"./build.sh (don't edit): café\n\n{text}".encode("cp1252"),
    "no last newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_file_as_it_was_saved(saving, tmp_path):
    (tmp_path / "k.ptx").write_bytes(SAVINGS[saving](TEXT))
    (tmp_path / "k.log").write_bytes(SAVINGS[saving](LOG))
    got, clean = kl.read_ptx(tmp_path, ptxas=tmp_path), kl.read_ptx(TEXT, ptxas=LOG)
    pd.testing.assert_frame_equal(
        *(each.frame.drop(columns=["file", "line", "peak_line"]) for each in (got, clean))
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (LOG, "ptxas log"),
        ("int main() {}", "neither CUDA source nor a binary"),
        (module(kernel())[:-3], "line 9: is cut off inside kernel k, which starts on line 4"),
        (module(kernel())[:70], "cut off inside a statement"),
        (module("/* ", kernel()), "cut off inside a statement or comment"),
        (module("{}"), "line 4: has a `{`"),
        (module(kernel("{" * 300 + "}" * 300)), "limit of 256"),
    ],
)
def test_errors_name_the_file_and_the_cause(content, cause, tmp_path):
    (tmp_path / "bad.ptx").write_text(content)
    with pytest.raises(kl.InputError, match=rf"bad\.ptx.*{re.escape(cause)}"):
        kl.read_ptx(tmp_path, ptxas=False)


@pytest.mark.parametrize("pattern", ["", "*.ptx"])
def test_a_bad_file_in_a_folder_is_named_and_hides_no_other(tmp_path, pattern):
    for name, text in {"good": module(kernel()), "empty": "", "cut": module(kernel())[:-3]}.items():
        (tmp_path / f"{name}.ptx").write_text(text)
    report = kl.read_ptx(tmp_path / pattern, ptxas=False)
    assert (len(report.frame), report.notes["severity"].tolist()) == (1, ["error", "error"])
    assert repr(report).startswith("2 unreadable files")
    assert "empty.ptx: Left out, as it is empty" in repr(report)
    with pytest.raises(kl.InputError, match="is empty"):
        kl.read_ptx([tmp_path / "good.ptx", tmp_path / "empty.ptx"], ptxas=False)


@pytest.mark.parametrize("comment", [b"\x81", "行列の積".encode("shift_jis")])
def test_a_comment_in_any_encoding(tmp_path, comment):
    (tmp_path / "k.ptx").write_bytes(b"// " + comment + b"\n" + module(kernel()).encode())
    assert kl.read_ptx(tmp_path, ptxas=False).frame["name"].tolist() == ["k"]


def test_every_cut_inside_a_kernel_is_refused():
    text = module(kernel("{ @%p1 add.u32 %r1, %r1, 1; /* } */ }"))
    for end in range(text.index(".entry"), text.rindex("}")):
        with pytest.raises(kl.InputError, match="cut off"):
            kl.read_ptx(text[:end], ptxas=False)


def test_tangled_control_flow_is_refused():
    size = 9000  # Each of these loops holds all the later ones.
    body = "".join(f"L{n}: @%p1 exit;" for n in range(size)) + "".join(f"@%p1 bra L{n};" for n in range(size))
    with pytest.raises(kl.InputError, match="steps an instruction"):
        read(body)


def test_a_long_chain_of_calls_and_its_limit(monkeypatch):
    chain = [f".func f{n}() {{ .local .b8 d[4]; call f{n + 1}, (); ret; }}\n" for n in range(3000)]
    text = module(*chain, kernel("call f0, ();"))
    assert kl.read_ptx(text, ptxas=False).frame["local_bytes"].tolist() == [12_000]
    monkeypatch.setattr(calls, "MAX_CALLS_FOLLOWED", 1000)
    with pytest.raises(kl.InputError, match="over 1,000 calls"):
        kl.read_ptx(text, ptxas=False)


PIECES = [*'{}[]();:,@"\\=<>|!#\n\0', "/*", "*/", "//", "::", " 0x", "9" * 30, " 0 ", "é", "%r1", "%r<"]
DIRECTIVES = "reg loc file section entry func shared local align version target maxntid maxnreg branchtargets"
PIECES += [f" .{word} " for word in DIRECTIVES.split()] + [" bra ", " brx.idx ", " call ", "L:"]


def damaged(text, rng):
    for _ in range(rng.choice([1, 2, 4, 30])):
        at, other = rng.randrange(len(text) + 1), rng.randrange(len(text) + 1)
        piece = rng.choice([rng.choice(PIECES), rng.choice(PIECES), "", text[other : other + 60]])
        text = text[:at] + piece + text[at + rng.choice([0, 0, 1, 8, 80]) :]
    return text


def fuzz(cases, seed=0):
    """Any text gives InputError, or a result that shows."""
    access._has_accesses = lambda subject: False  # This is about the scanner, and runs in its own process.
    rng, results = random.Random(seed), 0
    files = [path for path in sorted(CORPUS.glob("*.ptx")) if path.stat().st_size < 12_000]
    for case in range(cases):
        path = rng.choice(files)
        text, log = path.read_text(), path.with_suffix(".ptxas.txt").read_text()
        if case % 3 == 0:
            text = module(kernel("".join(rng.choices([*PIECES, ";", ";"], k=rng.randrange(30)))))
        try:
            report = kl.read_ptx(damaged(text, rng) + "\n", ptxas=case % 4 == 1 and damaged(log, rng) + "\n")
        except kl.InputError:
            continue
        results += 1
        assert report._repr_html_()
        assert len(report.instructions) == report.frame["instructions"].sum()
        assert report.frame.empty or repr(report.listing())
    assert results > cases // 5


def test_fuzz_with_bounds_checks(tmp_path):
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", "from tests.ptx.test_damage import fuzz; fuzz(300)"]
    root = Path(__file__).parents[2]
    done = subprocess.run(
        command, cwd=root, env=os.environ | checked, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("seed", range(4))
def test_the_parser_gives_the_same_whether_or_not_it_is_compiled(seed, monkeypatch):
    rng = random.Random(seed)
    text = "".join(
        line for line in TEXT.splitlines(True) if not (seed and ";" in line and rng.random() < 0.1)
    )
    frames = []
    for is_compiled in (False, True):
        monkeypatch.setattr(Deferred, "_is_ready", lambda _, answer=is_compiled: answer)
        monkeypatch.setattr(Deferred, "_turns_left", 10**9)
        frames.append(kl.read_ptx(text, ptxas=False).instructions)
    pd.testing.assert_frame_equal(*frames)


@needs_nvrtc
def test_damaged_cuda_gives_a_result_or_an_input_error():
    build = partial(kl.compile_cuda, arch="sm_80", ptxas=False)
    source, rng = kl.example("profiles/kernels.cu").read_text(), random.Random(0)
    whole = build(source).frame["name"]
    assert build(source.replace("\n", "\0\n", 1)).frame["name"].equals(whole)
    for _ in range(10):
        at = rng.randrange(len(source))
        with contextlib.suppress(kl.InputError):
            assert repr(build(source[:at] + rng.choice('"{}#\\²') + source[at + 3 :]))
