"""Inputs that depend on each other, which `verify` must not tear apart."""

import numpy as np
import pytest

from tests.verification.checking import row, verdict, verify


def with_statistics(shape=(40, 64), dtype="float32"):
    x = np.random.randn(*shape).astype(dtype)
    return x, np.log(np.exp(x).sum(-1, keepdims=True))


def softmax(x, log_sum):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def from_statistics(x, log_sum):
    return np.exp(x - log_sum)


@pytest.mark.parametrize("options", [{}, {"seeds": 1}, {"timing": True}, {"edges": False}])
def test_a_kernel_may_read_statistics_that_the_reference_works_out(options):
    found = row(softmax, with_statistics, candidate=from_statistics, **options)
    assert found.verdict == "PASS" and "counts on input.1" in found.notes and found.seeds > 1


def test_a_grid_keeps_such_inputs_together():
    runs = verify(softmax, with_statistics, candidate=from_statistics, shapes=[(8, 16)], dtypes=["float32"])
    assert runs and {"strided", "odd"} <= set(runs.frame.edge.dropna()), runs


def test_fixed_inputs_that_depend_on_each_other_prove_too_little():
    found = row(softmax, with_statistics(), candidate=from_statistics)
    assert found.verdict == "INCONCLUSIVE" and "as a function" in found.reason


def test_only_without_edges_may_a_kernel_count_on_inputs_that_both_sides_read():
    def with_mean():
        x = np.random.randn(40, 64)
        return x, x.mean(-1, keepdims=True)

    def variance(x, mean):
        return np.square(x - mean).mean(-1)

    def from_squares(x, mean):
        return (x * x).mean(-1) - mean[:, 0] ** 2

    found = row(variance, with_mean, candidate=from_squares)
    assert found.verdict == "FAIL" and "`edges=False`" in found.notes
    assert verify(variance, with_mean, candidate=from_squares, edges=False)
    assert verdict(variance, with_mean, candidate=lambda x, mean: (x * x).mean(-1), edges=False) == "FAIL"


@pytest.mark.parametrize("grid", [{}, {"shapes": [(40, 64)], "dtypes": ["float32"]}])
def test_a_branch_that_only_mixed_inputs_reach_is_not_excused(grid):
    def near_each_other(shape=(40, 64), dtype="float32"):
        old = np.random.randn(*shape).astype(dtype)
        return old + np.random.normal(0, 0.02, shape).astype(dtype), old

    def clipped(new, old):
        return np.exp(new - old).clip(0.8, 1.2)

    runs = verify(clipped, near_each_other, candidate=lambda new, old: np.exp(new - old), **grid)
    assert runs.frame.verdict[0] == "FAIL"


@pytest.mark.parametrize("key", range(3))
@pytest.mark.parametrize("only_the_last", [False, True])
def test_an_answer_that_is_kept_by_one_input_is_no_dependence(key, only_the_last):
    kept = {}

    def keeping(*inputs):
        if inputs[key].tobytes() not in kept:
            if only_the_last:
                kept.clear()
            kept[inputs[key].tobytes()] = sum(inputs)
        return kept[inputs[key].tobytes()].copy()

    found = row(
        lambda *inputs: sum(inputs), lambda: tuple(np.random.rand(3, 40, 64)), candidate=keeping, seeds=1
    )
    assert found.verdict == "FAIL", found.notes


@pytest.mark.parametrize("seed", range(0, 60, 3))
def test_a_fault_that_comes_and_goes_is_no_dependence(seed):
    def sometimes(x, y):
        return x + y + (x[0, 0] * y[0, 0] > 0.5)

    found = row(np.add, lambda: tuple(np.random.randn(2, 4, 16)), candidate=sometimes, seeds=[seed])
    assert "counts on input" not in str(found.notes)


def test_inputs_need_not_exist_for_other_seeds():
    batches = [tuple(np.random.default_rng(seed).random((2, 8, 16))) for seed in range(3)]
    found = row(np.maximum, lambda seed: batches[seed], candidate=lambda x, y: np.maximum(abs(x), y))
    assert found.verdict == "FAIL" and "both signs" in found.reason


def test_the_values_of_a_row_stay_together():
    def areas(boxes, sign=np.abs):
        return sign(boxes[:, 2:] - boxes[:, :2]).prod(-1)

    rng = np.random.default_rng(0)
    corners = rng.uniform(-50, 50, (40, 2))
    boxes = np.hstack([corners, corners + rng.uniform(1, 9, (40, 2))])
    assert verify(areas, boxes, candidate=lambda boxes: areas(boxes, np.positive))


def test_logarithms_of_a_distribution_stay_such():
    x, log_sum = with_statistics()
    assert verify(lambda logs: softmax(logs, None), x - log_sum, candidate=np.exp)
