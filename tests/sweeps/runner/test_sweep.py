"""`kl.sweep` cannot be fooled, and does not go stale."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest

import kernlab as kl


def softmax(x):
    raised = np.exp(x - x.max(-1, keepdims=True))
    return raised / raised.sum(-1, keepdims=True)


def rms_norm(x):
    return x / np.sqrt((x * x).mean(-1, keepdims=True))


def random(n):
    return np.random.default_rng().standard_normal((8, n), np.float32)


def seeded(n):
    return (np.random.default_rng(0).standard_normal((8, n), np.float32),)


def measure(kernels, inputs=random, problems=({"n": 64},), reference=softmax, **options):
    return kl.sweep(kernels, inputs, problems, reference=reference, budget_s=0, **options)


def status(result):
    return dict(zip(result.frame.algorithm, result.frame.status, strict=True))


@pytest.mark.parametrize("inputs", [random, seeded])
def test_each_way_of_cheating_is_caught(inputs):
    answers, first = {}, []

    def half(x):
        out = np.empty_like(x)
        out[:4] = softmax(x[:4])
        return out

    def once(x):
        first.append(None if first else softmax(x))
        return first[0]

    def overwrites(x):
        x[...] = softmax(x)
        return x

    wrong = {
        "half": half,
        "once": once,
        "by address": lambda x: answers.setdefault(x.ctypes.data, softmax(x)),
        "overwrites": overwrites,
        "narrow": lambda x: softmax(x).astype("f2"),
        "shape": lambda x: softmax(x)[0],
        "nothing": lambda x: None,
    }
    result = measure({"right": softmax, **wrong, "raises": lambda x: 1 / 0}, inputs)
    assert status(result) == dict.fromkeys(wrong, "incorrect") | {"right": "ok", "raises": "failed"}


@pytest.mark.parametrize("inputs", [random, seeded])
def test_a_kernel_that_remembers_by_value_gains_nothing(inputs):
    def remembering(delay_s, give):
        answers = {}

        def kernel(x):
            if (key := x.tobytes()) not in answers:
                time.sleep(delay_s)
                answers[key] = softmax(x)
            return give(answers[key])

        return kernel

    buffer = np.empty((8, 64), np.float32)
    kernels = {
        "stored": remembering(0, lambda answer: answer),
        "copied": remembering(0.005, np.copy),
        "one buffer": lambda x: np.positive(softmax(x), out=buffer),
    }
    result = measure(kernels, inputs)
    assert status(result) == {"stored": "incorrect", "copied": "ok", "one buffer": "ok"}
    assert result.query("algorithm == 'copied'").frame.time_ms.item() >= 5
    assert "faster on values that it had seen" in repr(result)


def test_a_leftover_answer_does_not_pass_even_if_scaling_the_input_does_not_change_it():
    assert (
        status(measure({"right": rms_norm, "idle": np.empty_like}, seeded, reference=rms_norm))["idle"]
        == "incorrect"
    )


def test_the_report_leads_with_the_kernel_the_problem_and_the_reason():
    def picky(x):
        return softmax(x) if x.shape[1] < 100 else x[1000]

    lines = repr(measure({"right": softmax, "picky": picky}, problems=[{"n": 64}, {"n": 128}])).splitlines()
    assert (
        "picky did not pass" in lines[0]
        and lines[2] == "- failed picky: on n=128"
        and "IndexError" in lines[3]
    )


def test_in_place_kernels_several_outputs_and_keywords():
    def step(w, g):
        w -= 0.125 * g

    kernels = {"step": step, "idle": lambda w, g: None}
    result = measure(kernels, lambda n: {"w": random(n), "g": random(n)}, reference=step)
    assert status(result) == {"step": "ok", "idle": "incorrect"}
    kernels = {"both": lambda x: (x.max(), x.argmax(1)), "one": lambda x: (x.max(), x.argmin(1))}
    result = measure(kernels, reference=kernels["both"])
    assert status(result) == {"both": "ok", "one": "incorrect"} and "result[1]" in result.frame.reason[1]


def test_an_in_place_kernel_is_timed_on_its_first_values_each_time():
    seen = []

    def sort(x):
        seen.append(bool((np.diff(x) >= 0).all()))
        x.sort()

    assert status(measure({"sort": sort}, reference=lambda x: x.sort())) == {"sort": "ok"} and not any(seen)


def test_strides_reach_the_kernel():
    strides = set()
    measure({"spy": lambda x: (strides.add(x.strides), softmax(x))[1]}, lambda n: random(2 * n)[:, ::2])
    assert strides == {(512, 8)}


def test_sums_in_another_order_pass():
    kernels = {"serial": lambda x: np.cumsum(x, 1)[:, -1], "short": lambda x: x[:, 1:].sum(1)}
    result = measure(kernels, problems=[{"n": 4096}], reference=lambda x: x.sum(1))
    assert status(result) == {"serial": "ok", "short": "incorrect"}


def test_torch_tensors():
    torch = pytest.importorskip("torch")
    kernels = {"fused": partial(torch.softmax, dim=-1), "other axis": partial(torch.softmax, dim=0)}
    problems = [{"n": 64, "dtype": dtype} for dtype in (torch.float32, torch.bfloat16)]
    result = measure(
        kernels, lambda n, dtype: torch.randn(n, 8, dtype=dtype).T, problems, lambda x: x.double().softmax(-1)
    )
    assert list(result.best().dtype) == ["bfloat16", "float32"] and list(result.best().candidates) == [1, 1]


def test_problems_keep_their_names_and_types_and_work_gives_rates():
    problems = pd.DataFrame({"n": [128, 16], "p": [0.5, 1.0], "mode": ["a", "b"], "causal": [True, False]})
    best = measure({"a": softmax}, problems=problems, bytes=lambda n: 64 * n, flops=lambda **p: p["n"]).best()
    pd.testing.assert_frame_equal(best[list(problems)], problems[::-1].reset_index(drop=True))
    assert list(best.gb_s) == pytest.approx(list(64 * best.n / best.time_ms / 1e6))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"kernels": {}}, "kernels is empty"),
        ({"problems": []}, "problems is empty"),
        ({"problems": [64]}, "a problem is a dict"),
        ({"problems": [{"m": 1}]}, "inputs= asks for n"),
        ({"flops": 5}, "flops must be a function"),
        ({"reference": lambda x: None}, "nothing can be checked"),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(kl.InputError, match=cause):
        measure(**{"kernels": {"a": softmax}} | arguments)


def test_a_resumed_sweep_measures_only_what_is_new_or_edited(tmp_path):
    calls, options = [], {"scale": 1}

    def mine(x):
        calls.append(x.shape[1])
        return softmax(x * options["scale"])

    def resume(*sizes, **more):
        before = len(calls)
        result = measure({"mine": mine}, problems=[{"n": n} for n in sizes], path=tmp_path / "s", **more)
        return result, set(calls[before:])

    resume(8)
    assert resume(8, 16)[1] == {16}
    result, ran = resume(8, 16, bytes=lambda n: n)
    assert not ran and "2 of 2 problems came from the file" in repr(result) and "gb_s" in result.frame
    options["scale"] = 2
    result, ran = resume(8)
    assert ran == {8} and list(result.frame.status) == ["incorrect"] and "1 more row of mine" in repr(result)
    assert list(kl.read_sweep(tmp_path / "s").frame.status) == ["ok", "incorrect"]
    assert resume(8, inputs=seeded)[1] == {8}


def test_a_kernel_that_cannot_be_looked_into_is_measured_again(tmp_path):
    (factor := tmp_path / "factor").write_text("1")
    kernels = {"mine": lambda x: softmax(x * int(factor.read_text()))}
    assert "could go unseen" in repr(measure(kernels, path=tmp_path / "s"))
    factor.write_text("2")
    assert status(measure(kernels, path=tmp_path / "s")) == {"mine": "incorrect"}


def test_writers_to_one_file_merge(tmp_path):
    def write(first):
        measure({"a": softmax}, problems=[{"n": first + at} for at in range(3)], path=tmp_path / "s")

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, [10, 20]))
        measure({"a": softmax}, problems=[{"n": 10, "p": 0.5}], path=tmp_path / "s", executor=pool)
    assert len(kl.read_sweep(tmp_path / "s").best()) == 7


def test_a_process_that_dies_has_saved_every_finished_problem(tmp_path):
    code = (
        "import os, sys, numpy as np, kernlab as kl\n"
        "kernel = lambda x: os._exit(3) if len(x) == 4 else -x\n"
        "problems = [{'n': n} for n in range(1, 5)]\n"
        "kl.sweep({'a': kernel}, lambda n: np.ones(n), problems, reference=np.negative,"
        " budget_s=0, path=sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "s"], check=False).returncode == 3
    assert list(kl.read_sweep(tmp_path / "s").frame.n) == [1, 2, 3]


def test_kernels_that_remember_constant_integers_are_caught():
    first, by_value = [], {}

    def once(x):
        first.append(first[0] if first else np.cumsum(x))
        return first[0].copy()

    def memo(x):
        return by_value.setdefault(x.tobytes(), np.cumsum(x))

    kernels = {"right": lambda x: np.add.accumulate(x), "once": once, "memo": memo}
    result = measure(kernels, lambda n: np.arange(n), reference=lambda x: np.cumsum(x))
    assert status(result) == {"right": "ok", "once": "incorrect", "memo": "incorrect"}


@pytest.mark.parametrize("make", [lambda n: np.arange(n)[::-1].copy(), lambda n: np.zeros(1, int)])
def test_a_kernel_may_rely_on_constant_integers_being_a_permutation(make):
    def inverse(order):
        out = np.zeros_like(order)
        out[order] = np.arange(len(order))
        return out

    result = measure({"scatter": inverse}, make, reference=lambda order: np.argsort(order))
    assert status(result) == {"scatter": "ok"} and "could not be varied" in repr(result)


def test_a_problem_is_measured_again_once_tf32_is_allowed(tmp_path):
    torch = pytest.importorskip("torch")
    again = partial(measure, {"same": softmax}, path=tmp_path / "sweep.kernlab")
    again()
    assert "came from the file" in repr(again())
    torch.set_float32_matmul_precision("high")
    try:
        assert "came from the file" not in repr(again())
    finally:
        torch.set_float32_matmul_precision("highest")
