import json
import random
import re

import pandas as pd
import pytest

import kernlab as kl
from tests.verification import samples
from tests.verification.samples import autokernel


def read(text, **options):
    return kl.read_verification(text + "\n", **options)


def values(series):
    return [None if pd.isna(value) else value for value in series]


def test_autokernel_json():
    runs = read(autokernel())
    row = runs.frame.iloc[0]
    assert (row.verdict, row.model, row["dtype"], row.input, row.device) == (
        "PASS",
        "Tiny",
        "float16",
        "4×32",
        "Some GPU",
    )
    assert (row.reference_ms, row.optimized_ms, row.speedup, row.max_abs_error) == (2.0, 2.5, 0.8, 2e-7)
    assert values(runs.kernels.speedup) == [1.5, None] and runs.kernels.calls.isna().all()


@pytest.mark.parametrize(
    ("options", "verdict", "words"),
    [
        ({"kernels": ()}, "INCONCLUSIVE", "no kernel"),
        ({"kernels": ["softmax"]}, "INCONCLUSIVE", "no kernel"),
        ({"has_nan": True}, "INCONCLUSIVE", "NaN"),
        ({"verdict": "FAIL", "has_inf": True}, "FAIL", "Inf"),
        ({"verdict": "FAIL", "shape": "[3, 10]"}, "FAIL", "3×10"),
    ],
)
def test_what_autokernel_did_not_measure(options, verdict, words):
    row = read(autokernel(error=0.0, **options)).frame.iloc[0]
    assert (row.verdict, row.reported_verdict) == (verdict, options.get("verdict", "PASS"))
    assert words in row.reason and pd.isna(row.max_abs_error) and pd.isna(row.mean_abs_error)


def test_kernels_that_autokernel_lists_but_does_not_run_are_pointed_out():
    notes = read(autokernel(kernels=["matmul", "matmul", "gemm"])).frame.notes[0]
    assert "first of the 2 matmul" in notes and "cannot install gemm" in notes


def test_autokernel_text():
    runs = read(samples.PROGRESS + samples.REPORT)
    row = runs.frame.iloc[0]
    assert (row.output, row["dtype"], row.reason, row.line) == (
        "4×10",
        "bfloat16",
        "Values exceed tolerance",
        6,
    )
    assert pd.isna(row.reference_ms) and (row.optimized_ms, row.speedup) == (0.1, 0.4)
    assert values(runs.kernels.verdict) == ["FAIL", "ERROR", "PASS"]
    assert values(runs.kernels.max_abs_error) == [0.3, None, 0.001]
    assert runs.kernels.reason[1] == "out of memory\ntry | a smaller tile"


def test_a_log_of_several_runs_with_a_crash():
    log = samples.REPORT + samples.PROGRESS + "ERROR: Optimized run failed: boom\n" + samples.ALL["text"]
    assert values(read(log).frame.verdict) == ["FAIL", "ERROR", "FAIL"]


@pytest.mark.parametrize("text", [samples.KERNELBENCH, json.dumps(samples.SAMPLES)])
def test_both_kernelbench_layouts(text):
    runs = read(text)
    assert values(runs.frame.verdict) == ["PASS", "PASS", "FAIL", "ERROR", "ERROR"]
    assert values(runs.frame.optimized_ms) == [1.0, 8.0, None, None, None]
    assert values(runs.frame.max_abs_error) == [None, None, 2.0, None, None]
    assert runs.fast_p(0) == 0.4
    with pytest.raises(kl.InputError, match="baseline="):
        runs.fast_p(1)


def test_a_baseline_gives_speedups_and_fast_p(tmp_path):
    runs = read(samples.KERNELBENCH, baseline=samples.BASELINE, level=1)
    assert values(runs.frame.speedup) == [4.0, 0.5, None, None, None]
    assert [runs.fast_p(p) for p in (0.4, 1, 4)] == [0.4, 0.2, 0.0]
    assert runs.frame.model[0] == "1 Op 1" and "two GPUs" in runs.frame.notes[0]
    (path := tmp_path / "run_l2" / "eval_results.json").parent.mkdir()
    path.write_text(samples.KERNELBENCH)
    assert kl.read_verification(path, baseline=samples.BASELINE).frame.speedup[0] == 8.0


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (samples.KERNELBENCH, {"baseline": samples.BASELINE}, "pass `level=`"),
        (samples.KERNELBENCH, {"baseline": samples.BASELINE, "level": 3}, "no level 3"),
        (samples.KERNELBENCH, {"baseline": samples.KERNELBENCH}, "not a KernelBench baseline"),
        (autokernel(), {"baseline": samples.BASELINE}, "is for KernelBench"),
        (samples.BASELINE, {}, "baseline="),
        (autokernel()[:-40], {}, "cut off"),
        (samples.KERNELBENCH[:300], {}, "cut off"),
        (samples.PROGRESS, {}, "line 1: is cut off"),
        (samples.REPORT[:600], {}, "cut off"),
        (samples.CHECK_ERR[:90], {}, "line 2: is cut off"),
        (".version 8.0\n.target sm_80\n.address_size 64", {}, "use kl.read_ptx"),
        (" ", {}, "empty"),
    ],
    ids=lambda value: value[-12:] if isinstance(value, str) else None,
)
def test_errors_name_the_cause(text, options, words):
    with pytest.raises(kl.InputError, match=words):
        read(text, **options)


def test_check_err():
    frame = read(samples.CHECK_ERR).frame
    assert values(frame.max_abs_error) == [1.5, None, 432, None]
    assert values(frame.mismatches) == [8, None, 1, None] and frame.mismatch_share[0] == 0.125
    assert values(frame.has_nan) == [None, True, None, None] and values(frame.line) == [2, 4, 6, 8]
    assert set(frame.verdict) == {"FAIL"} and frame.model[0] == "Gemm.Odd"


@pytest.mark.parametrize("name", samples.ALL)
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: f"$ cat result\n\n{text}\n$ ".encode("utf-8-sig"),
        lambda text: re.sub("(?m)^.+$", "\x1b[32m\\g<0>\x1b[0m  ", text).encode(),
    ],
)
def test_files_as_people_save_them(tmp_path, name, saved):
    (path := tmp_path / "report").write_bytes(saved(samples.ALL[name]))
    got, want = kl.read_verification(path).frame, read(samples.ALL[name]).frame
    pd.testing.assert_frame_equal(*(frame.drop(columns=["file", "line"]) for frame in (got, want)))


def test_a_folder_of_mixed_files(tmp_path):
    for name, text in {**samples.ALL, "notes": "hello"}.items():
        (tmp_path / name).write_text(text)
    runs = kl.read_verification(tmp_path)
    assert len(runs.frame) == 11 and "Skipped 1 other file: notes" in repr(runs)
    failed = runs.query("tool == 'AutoKernel' and verdict == 'FAIL'")
    assert len(failed.kernels) == 3 and set(failed.kernels.run) == set(failed.frame.run)


@pytest.mark.parametrize("name", samples.ALL)
def test_any_damage_gives_a_result_or_an_input_error(name):
    rng, outcomes = random.Random(name), set()
    junk = ["null", "[]", "{}", "NaN", "-1e999", "9" * 400, "true", '"<b>"', '"\\ud800"', "", "\n", "x"]
    tokens = re.findall(r'"[^"]*"|[\w.+-]+|.|\n', samples.ALL[name])
    words = [at for at, token in enumerate(tokens) if token.strip(" \n{}[]:,")]
    for _ in range(120):
        damaged = tokens.copy()
        for at in rng.sample(words, rng.randint(1, 3)):
            damaged[at] = rng.choice(junk)
        text = "".join(damaged)
        try:
            runs = read(text[: rng.randrange(len(text))] if rng.random() < 0.2 else text)
            outcomes.add(bool(runs._repr_html_()))
        except kl.InputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}
