import io
import random
import re

import pytest

import kernlab as kl
from kernlab.ir import parse
from tests.ir.kernels import ALL, DUMPS, essence, read, text

CURRENT = [path for path in ALL if not path.name.startswith("v0155")]
C_SOURCE = "#include <math.h>\nvoid k(float* p0) {\n  for (;;) {\n    r0 = idx0 * 4l;\n  }\n}\n"
AS_SAVED = {
    "no indentation": lambda dump: re.sub(r"(?m)^ +", "", dump),
    "single spaces": lambda dump: re.sub(" +", " ", dump),
    "tabs": lambda dump: dump.replace("  ", "\t"),
    "no-break spaces": lambda dump: dump.replace(" ", "\xa0"),
    "trailing spaces": lambda dump: dump.replace("\n", "  \n"),
    "no empty lines": lambda dump: re.sub("\n+", "\n", dump),
    "double spacing": lambda dump: dump.replace("\n", "\n\n"),
    "no ending": str.rstrip,
    "no comments": lambda dump: re.sub(r"    //.*", "", dump),
    "fenced": lambda dump: f"My kernel:\n```\n{dump.strip()}\n```\nWhat is wrong with r5?\n",
    "quoted": lambda dump: re.sub("(?m)^", "> ", dump),
    "time stamps": lambda dump: re.sub("(?m)^", "2026-09-30T08:15:02.1234567Z ", dump),
    "ranks": lambda dump: re.sub("(?m)^", "[rank0]: ", dump),
    "generated source": lambda dump: dump.replace("\n\n\n", f"\n\n\n{C_SOURCE}"),
    "source, no empty lines": lambda dump: dump.replace("\n\n\n", f"\n{C_SOURCE}", 1),
    "log lines inside": lambda dump: dump.replace("store\n", "store\n[host] allocate 44 -> free 25 B\n"),
    "an empty line inside": lambda dump: dump.replace("load\n", "load\n\n").replace("{\n", "{\n\n"),
    "PowerShell": lambda dump: io.BytesIO(dump.replace("\n", "\r\n").encode("utf-16")),
}


@pytest.mark.parametrize("path", CURRENT, ids=lambda path: path.stem)
def test_every_op_of_the_dialect_is_known_and_text_reads_back(path):
    report = kl.read_ir(path)
    dump = re.sub(r"\x1b\[[\d;]*m", "", path.read_text())
    assert len(report.frame) == len(re.findall(r"(?m)^ *(r\d|for |if |}|barrier)", dump))
    assert len(report.kernels) == dump.count("\n\n\n")
    assert "opaque" not in set(report.frame.op)
    again = kl.read_ir(report.to_text())
    assert essence(again)[:3] == essence(report)[:3]
    assert list(again.findings.code) == [code for code in report.findings.code if code != "IR008"]


@pytest.mark.parametrize("form", AS_SAVED)
@pytest.mark.parametrize("name", ["v017_gather", "v017_gpu_matmul", "hand_rare_ops"])
def test_a_dump_as_people_save_it(name, form):
    dump = (DUMPS / f"{name}.txt").read_text()
    assert essence(kl.read_ir(AS_SAVED[form](dump))) == essence(kl.read_ir(dump))


def test_colour_changes_nothing():
    plain, coloured = (kl.read_ir(DUMPS / f"v017_softmax{end}.txt") for end in ("", "_color"))
    assert essence(plain) == essence(coloured)


def test_an_older_dialect_is_partial_and_raises_no_alarm():
    report = kl.read_ir(DUMPS / "v0155_matmul.txt")
    assert list(report.kernels.line) == [6, 19]
    assert set(report.findings.code) == {"IR012"}
    assert set(report.accesses.verdict) == {"unknown"}
    assert "partial" in repr(report)


@pytest.mark.parametrize(
    "line", ["r5: i64 = clz(r2)", "r5: i4 = 3", "fence", "store r0 = r1", "r5: i64 = r2 <= r2"]
)
def test_an_unknown_line_stays_as_an_opaque_op(line):
    report = read(f"{line}; r0[r2 @ Scalar] = r1", 32)
    assert list(report.frame.query("op == 'opaque'").code) == [line]
    assert repr(report).startswith("PARTIAL")
    assert report.kernels.flops.isna().all()


@pytest.mark.parametrize("name", ["v017_softmax", "v017_gather", "v017_gpu_matmul", "v017_custom_vec"])
def test_a_cut_dump_is_never_taken_as_whole(name):
    dump = (DUMPS / f"{name}.txt").read_text()
    after_lines = [match.end() for match in re.finditer(r"\n(?= )", dump)]
    for end in [*after_lines, *random.Random(0).sample(range(after_lines[0], len(dump)), 60)]:
        kernel = dump[:end].rpartition("\n\n\n")[2]
        whole = dump[end - len(kernel) :].partition("\n\n\n")[0]
        if not kernel.strip() or kernel.count("\n") >= whole.count("\n"):
            continue  # Between kernels, or in the last line.
        with pytest.raises(kl.InputError, match=r"line \d+: is cut off"):
            kl.read_ir(io.StringIO(dump[:end]))
    with pytest.raises(kl.InputError, match="is cut off"):
        kl.read_ir(dump[: dump.rindex("\n r") + 8])


def test_an_ending_that_may_be_a_cut_is_pointed_out():
    dump = text("r0[r2 @ Scalar] = r1")
    assert "closing empty lines" in repr(kl.read_ir(dump.rstrip() + "\n"))
    assert "closing empty lines" not in repr(kl.read_ir(dump))


def test_a_kernel_cut_in_the_middle_of_a_log_is_a_finding():
    lines = (DUMPS / "v017_matmul.txt").read_text().splitlines(keepends=True)
    assert set(kl.read_ir("".join(lines[:80] + lines[104:])).findings.code) == {"IR005"}
    assert "IR002" in set(kl.read_ir("".join(lines[30:])).findings.code)


def test_files_of_other_kinds(tmp_path):
    (tmp_path / "notes.txt").write_text("let r1: f32 = 0.5;\n")
    with pytest.raises(kl.InputError, match=r"notes\.txt: is not a zyx IR dump"):
        kl.read_ir(tmp_path / "notes.txt")
    with pytest.raises(kl.InputError, match="read_ptx"):
        kl.read_ir(".version 8.0\n.target sm_80\n.address_size 64\n")
    (tmp_path / "dump.log").write_text(text("r0[r2 @ Scalar] = r1"))
    assert "hold no IR: notes.txt" in repr(kl.read_ir(tmp_path))


def test_limits(monkeypatch):
    def nested(depth):
        return "r3: bool = true; " + "if r3 {; " * depth + "r0[r2 @ Scalar] = r1" + "; }" * depth

    assert list(read(nested(parse.MAX_DEPTH), 32).accesses.verdict) == ["safe"]
    with pytest.raises(kl.InputError, match="deeper than the limit"):
        read(nested(parse.MAX_DEPTH + 1))
    monkeypatch.setattr(parse, "MAX_OPS", 20)
    for body in ("r0[r2 @ Scalar] = r1; " * 30, "barrier; " * 30):
        with pytest.raises(kl.InputError, match="more ops than the limit"):
            read(body)


def mutate(dump, rng):
    lines = dump.split("\n")
    odd = ["0", "-1", "9" * 19, "9" * 5000, "4294967295", "u64", "bool", '"', "٣"]
    words = [*re.findall(r"\w+|\S", dump), *odd]
    for _ in range(rng.randint(1, 6)):
        at, choice = rng.randrange(len(lines)), rng.random()
        if choice < 0.1:
            lines[at] = ""
        elif choice < 0.25:
            lines.insert(at, rng.choice(lines))
        elif spans := [
            match.span() for match in re.finditer(r"r\d+" if choice < 0.6 else r"\w+|\S", lines[at])
        ]:
            start, end = rng.choice(spans)
            word = rng.choice(re.findall(r"\br\d+", dump) if choice < 0.6 else words)
            lines[at] = lines[at][:start] + word + lines[at][end:]
    return "\n".join(lines)


SMALL = [path.read_text() for path in ALL if path.stat().st_size < 4500]


@pytest.mark.parametrize("seed", range(4))
def test_any_text_gives_a_result_or_an_input_error(seed):
    rng, results = random.Random(seed), 0
    for _ in range(60):
        try:
            report = kl.read_ir(mutate(rng.choice(SMALL), rng))
        except kl.InputError:
            continue
        results += bool(report._repr_html_() and report.to_text())
    assert results > 40
