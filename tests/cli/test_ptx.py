import io
import json
import shutil

import pytest

from kernlab.cli.ptx import main
from tests.ptx.samples import CORPUS, kernel, module

BASICS = CORPUS / "nvcc_basics_sm75.ptx"
GEMM, CAPPED = (CORPUS / f"nvcc_gemm{part}_sm80" for part in ("", "_maxrreg32"))


@pytest.fixture
def run(capsys):
    def run(*words):
        status = main(["--no-ptxas", *map(str, words)])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def builds(tmp_path):
    for side in ("old", "new"):
        (tmp_path / side).mkdir()
        for name in "abc":
            (tmp_path / side / f"{name}.ptx").write_text(module(kernel(name=name)))
    return tmp_path / "old", tmp_path / "new"


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ("", 0),
        ("--deny error", 1),
        ("--deny ptx004", 1),
        ("--deny PTX002", 0),
        ("--deny PTX002 --deny all", 1),
        ("--deny PTX004 --threshold divisions=9", 0),
        ("--deny eror", 2),
        ("--deny PTX099", 2),
        ("--block-size 32x8 --block-size histogram=64", 0),
        ("--block-size 32y8", 2),
        ("--deny regression", 2),
        ("--threshold nothing=1", 2),
        ("--block-size 0", 2),
        ("--block-size 1025", 2),
        ("--ptxas-report no-such-log", 2),
        ("--baseline no-such-file", 2),
        ("--arch sm_999", 0),
        ("--jsn", 2),
        ("--help", 0),
    ],
)
def test_exit_status(run, flags, status):
    assert run(BASICS, *flags.split())[0] == status


def test_nothing_to_read_is_an_error(run, tmp_path):
    assert run()[0] == 2
    status, _, errors = run(tmp_path)
    assert (status, "holds no *.ptx" in errors) == (2, True)


def test_an_unreadable_file_outranks_a_finding_and_hides_no_other(run, tmp_path):
    (tmp_path / "cut.ptx").write_text(module(kernel())[:-3])
    status, output, errors = run(tmp_path / "cut.ptx", BASICS, "no-such.ptx", "--deny", "error")
    assert status == 2
    assert "PTX001 error private_histogram" in output
    assert "cut off" in errors
    assert "no-such.ptx" in errors


def test_json_has_ptxlints_keys(run, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(BASICS.read_text()))
    result = json.loads(run("-", "--json")[1])
    (file,) = result["files"]
    assert (file["path"], file["target"]) == ("-", "sm_75")
    assert result["summary"] == {"error": 2, "warning": 1, "info": 1}
    last = file["kernels"][-1]
    keys = (
        "name line arch arch_known regs_per_thread reg_source shared_bytes local_bytes block_size occupancy"
    )
    assert list(last)[:14] == [*keys.split(), "blocks_per_sm", "limiter", "instructions", "fp64"]
    assert (last["reg_source"], last["local_bytes"], last["spill_store_bytes"]) == ("estimate", 128, None)
    assert list(last["findings"][0])[:5] == ["code", "severity", "line", "message", "help"]


def test_each_side_of_a_diff_has_its_own_log(run):
    words = [f"{CAPPED}.ptx", "--ptxas-report", f"{CAPPED}.ptxas.txt", "--baseline", f"{GEMM}.ptx"]
    words += ["--baseline-ptxas-report", f"{GEMM}.ptxas.txt"]
    assert [
        run(*words, *deny)[0] for deny in ([], ["--deny=regression"], ["--deny=error"], ["--deny=PTX004"])
    ] == [0, 1, 1, 0]
    result = json.loads(run(*words, "--json")[1])
    assert result["summary"] == {"regressed": 2, "improved": 0, "blocking": True}
    (diff,) = result["diffs"]
    assert (diff["baseline"], diff["current"]) == (f"{GEMM}.ptx", f"{CAPPED}.ptx")
    first = diff["kernels"][0]
    assert {"label": "spill (B)", "before": 0, "after": 216, "regression": True} in first["metrics"]
    assert first["new_findings"] == [{"code": "PTX002", "severity": "error"}]
    assert diff["kernels"][1]["fixed_findings"] == ["PTX005", "PTX009"]


def test_a_file_that_went_missing_blocks(run, builds):
    old, new = builds
    gate = ["--baseline", old, "--deny", "regression"]
    assert run(new, *gate)[0] == run(new / "a.ptx", new / "b.ptx", *gate)[0] == 0
    (new / "c.ptx").unlink()
    assert run(new, *gate)[0] == run(new / "a.ptx", new / "b.ptx", *gate)[0] == 1
    assert run(new / "a.ptx", *gate)[0] == 0
    assert json.loads(run(new, *gate, "--json")[1])["diffs"][-1]["current"] is None


def test_a_named_file_finds_its_own_baseline_among_namesakes(run, tmp_path):
    for path, body in {"old/x/k.ptx": "", "old/y/k.ptx": "exit; exit;", "new/y/k.ptx": "exit;"}.items():
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).write_text(module(kernel(body)))
    assert run(tmp_path / "new/y/k.ptx", "--baseline", tmp_path / "old")[1].startswith("improved: k improved")


def test_an_unreadable_file_shifts_no_pairing(run, builds):
    old, new = builds
    (new / "a.ptx").write_text("")
    status, output, _ = run(new, "--baseline", old, "--json")
    assert status == 2
    assert [k["verdict"] for diff in json.loads(output)["diffs"] for k in diff["kernels"]] == [
        "unchanged"
    ] * 2


def test_a_file_with_no_baseline(run, builds):
    old, new = builds
    shutil.copy(BASICS, new)
    for inputs in (new, new / BASICS.name):
        status, _, errors = run(inputs, "--baseline", old)
        assert (status, "has no baseline" in errors) == (2, True)
    assert run(new, "--baseline", old / "a.ptx")[0] == 2


def test_all_lists_unchanged_kernels(run, builds):
    old, new = builds
    assert [run(new, "--baseline", old, *flag)[1].count("unchanged") for flag in ([], ["--all"])] == [2, 5]


def test_markdown_keeps_names_as_text(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "-<b>|@me.ptx".replace("<b>|", "[b]")).write_text(module(kernel(name="$a$_b")))
    status, output, _ = run(BASICS, "--markdown", "--", "-[b]@me.ptx")
    assert status == 0
    assert "| \\$a\\$\\_b | -\\[b\\]@\u200bme.ptx |" in output


def test_colour_is_for_terminals(run, monkeypatch):
    assert "\x1b" not in run(BASICS)[1]
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert "\x1b[1;31merror" in run(BASICS)[1]
    assert "\x1b" not in run(BASICS, "--no-color")[1]


def test_list_lints(run):
    status, output, _ = run("--list-lints")
    assert (status, output.count("PTX0")) == (0, 15)


@pytest.fixture
def trees(tmp_path):
    for side in ("old", "new"):
        for name in ("x/a", "x/k", "y/k", "y/c"):
            path = tmp_path / side / f"{name}.ptx"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(module(kernel(name=name.replace("/", "_"))))
    return tmp_path / "old", tmp_path / "new"


def test_a_file_in_another_folder_is_missing_only_if_it_is_gone(run, trees):
    old, new = trees
    words = [new / "x/a.ptx", new / "x/k.ptx", "--baseline", old, "--deny", "regression"]
    assert run(*words)[0] == 0
    (new / "y/k.ptx").unlink()
    assert run(*words)[0] == 1


@pytest.mark.parametrize("sides", [[0], [1], [0, 1]])
def test_an_unreadable_file_hides_no_namesake(run, trees, sides):
    for side in sides:
        (trees[side] / "x/k.ptx").write_text("")
    status, output, _ = run(trees[1], "--baseline", trees[0], "--json")
    verdicts = {k["name"]: k["verdict"] for diff in json.loads(output)["diffs"] for k in diff["kernels"]}
    assert (status, verdicts) == (2, dict.fromkeys(["x_a", "y_c", "y_k"], "unchanged"))


def test_an_unreadable_log_hides_no_input(run):
    for diff in ([], ["--baseline", BASICS, "--all"]):
        status, output, errors = run(BASICS, "--ptxas-report", "no-such-log", *diff)
        assert (status, "private_histogram" in output, "no-such-log" in errors) == (2, True, True)


@pytest.mark.parametrize("broken", ["a", "abc"])
def test_a_comment_leads_with_the_files_that_were_not_checked(run, builds, broken):
    old, new = builds
    for name in broken:
        (new / f"{name}.ptx").write_text(module(kernel())[:-3])
    status, output, _ = run(new, "--baseline", old, "--markdown")
    assert status == 2 and output.startswith(f"**error:** The check is incomplete, with {len(broken)} error")
    assert all(f"{name}.ptx" in output for name in broken) and "cut off" in output
