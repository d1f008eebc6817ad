"""All that a call returns or writes to its arguments counts."""

import dataclasses
import types
from collections import namedtuple

import ml_dtypes
import numpy as np
import pytest

from tests.verification.checking import X, row, verdict, verify


def test_the_errors_are_those_of_the_outputs():
    def candidate(x):
        return {"a": x + np.float32(0.5), "b": [x[:10]]}

    found = row(lambda x: {"a": x, "b": (x[:10],)}, X, candidate=candidate)
    assert (found.max_abs_error, found.mean_abs_error) == pytest.approx((0.5, 0.4), rel=1e-5)


@pytest.mark.parametrize(
    ("function", "options", "verdict"),
    [
        (lambda x: x * np.nan, {}, "INCONCLUSIVE"),
        (lambda x: x * np.nan, {"equal_nan": True}, "INCONCLUSIVE"),
        (lambda x: np.where(x > 1, np.nan, x), {}, "INCONCLUSIVE"),
        (lambda x: np.where(x > 1, np.nan, x), {"equal_nan": True}, "PASS"),
        (lambda x: np.where(x > 1, -np.inf, x), {}, "PASS"),
        (lambda x: x * 0, {}, "INCONCLUSIVE"),
        (lambda x: x[:0], {}, "INCONCLUSIVE"),
        (lambda x: None, {}, "INCONCLUSIVE"),
        (lambda x: x + np.random.default_rng().normal(0, 0.01, x.shape), {}, "INCONCLUSIVE"),
    ],
)
def test_agreement_that_proves_nothing(function, options, verdict):
    assert row(function, X, candidate=lambda x: function(x), **options).verdict == verdict


@dataclasses.dataclass(slots=True)
class Output:
    hidden: object
    extras: object


Extras = namedtuple("Extras", "loss counts label")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"loss": 1.001}, "output.extras.loss"),
        ({"counts": {"rows": np.arange(1, 5)}}, "output.extras.counts.rows"),
        ({"counts": {}}, "missing"),
        ({"counts": {"rows": np.arange(4), "more": X}}, "the reference has no"),
        ({"label": "b"}, "'b', not 'a'"),
    ],
)
def test_every_leaf_of_a_nested_output_counts(change, words):
    extras = Extras(1.0, {"rows": np.arange(4)}, "a")
    found = row(lambda x: Output([x], extras), X, candidate=lambda x: Output((x,), extras._replace(**change)))
    assert found.verdict == "FAIL" and words in found.reason


def test_each_side_has_its_own_inputs():
    x = X.copy()
    found = row(lambda x: x * 2, x, candidate=lambda x: np.multiply(x, 2, out=x), timing=0.01)
    assert (found.verdict, found.changes_inputs) == ("FAIL", True) and (x == X).all()
    found = row(lambda x: np.multiply(x, 2, out=x), x, candidate=lambda x: x * 2)
    assert (found.verdict, found.reason) == ("FAIL", "the reference writes to input.0, and this does not")


def test_a_result_written_to_an_argument_is_compared():
    def into(function):
        return lambda x, out: out.__setitem__(..., function(x))

    inputs = X, np.zeros_like(X)
    assert row(into(np.tanh), inputs, candidate=into(lambda x: np.sinh(x) / np.cosh(x))).verdict == "PASS"
    assert row(into(np.tanh), inputs, candidate=into(np.sin)).verdict == "FAIL"
    assert row(into(np.tanh), inputs, candidate=lambda x, out: None).verdict == "FAIL"


def ragged(*arrays):
    held = np.empty(len(arrays), object)
    held[:] = arrays
    return held


@pytest.mark.parametrize(
    "pack",
    [
        lambda x, y: (x, {"y": y}.values()),
        lambda x, y: (x, {"y": y}.items()),
        lambda x, y: (x, set(np.flatnonzero(y > 0).tolist())),
        lambda x, y: ragged(x, y[:2]),
        lambda x, y: {1: y, "1": x},
        lambda x, y: {"a.b": y, "a": {"b": x}},
    ],
)
def test_no_container_hides_a_wrong_array(pack):
    assert verify(lambda x: pack(x, x), X, candidate=lambda x: pack(x, x.copy()))
    assert row(lambda x: pack(x, x), X, candidate=lambda x: pack(x, x + 1)).verdict == "FAIL"


def test_an_iterator_in_the_output_is_not_taken_on_trust():
    found = row(lambda x: (x, iter(x)), X, candidate=lambda x: (x, iter(x + 1)))
    assert found.verdict == "INCONCLUSIVE" and "output.1 is an iterator" in found.reason


def test_a_plain_tuple_stands_for_a_named_one():
    assert verify(np.linalg.qr, X, candidate=lambda x: tuple(np.linalg.qr(x)))
    assert not verify(np.linalg.qr, X[:, :40], candidate=lambda x: tuple(np.linalg.qr(x))[::-1])


def test_the_first_argument_is_an_output_like_any_other():
    def into_first(out, x):
        np.tanh(x, out=out)
        return x.sum()

    assert verdict(into_first, (np.zeros_like(X), X), candidate=lambda out, x: x.sum()) == "FAIL"


@pytest.mark.parametrize("rows", [1, 40, 4000])
@pytest.mark.parametrize("function", [np.tanh, np.triu], ids=["nothing", "zeros"])
@pytest.mark.parametrize("way", ["candidate", "replace"])
def test_memory_that_a_kernel_leaves_unwritten_is_never_right_by_luck(rows, function, way):
    def careless(x):
        out = np.empty_like(x)
        if function is np.triu:
            np.copyto(out, x, where=np.triu(np.ones(x.shape, bool), -(rows == 1)) & (function(x) != 0))
        return out

    ops = types.SimpleNamespace(op=lambda x: function(x).copy())
    given = careless if way == "candidate" else {"op": lambda part: careless}
    x = np.resize(X, (rows + 1, 64))
    assert verdict(lambda x: ops.op(x), x, **{way: given}) == "FAIL"


def test_an_output_buffer_that_holds_the_answer_or_zeros_proves_nothing():
    def relu(x, out):
        np.maximum(x, 0, out=out)

    assert verdict(relu, (X, np.maximum(X, 0)), candidate=lambda x, out: None) == "FAIL"
    assert verdict(relu, (X, 0 * X), candidate=lambda x, out: np.copyto(out, x, where=x > 0)) == "FAIL"
    assert (
        verdict(relu, (X, np.empty_like(X)), candidate=lambda x, out: np.copyto(out, x * (x > 0))) == "PASS"
    )


@pytest.mark.parametrize(
    ("dtype", "rate"), [(np.float16, 1e-3), (np.float32, 1e-6), (ml_dtypes.bfloat16, 1e-2)]
)
@pytest.mark.parametrize("in_place", [True, False])
def test_a_small_update_is_judged_by_its_own_size(dtype, rate, in_place):
    def step(factor, wide=False):
        def run(w, g):
            new = (
                w.astype(float) - factor * rate * np.sign(g)
                if wide
                else w - dtype(factor * rate) * np.sign(g)
            )
            return np.copyto(w, new.astype(dtype)) if in_place else new.astype(dtype)

        return run

    inputs = X.astype(dtype), X[::-1].astype(dtype)
    assert verdict(step(1), inputs, candidate=step(1, wide=True)) == "PASS"
    for factor in (0, -1, 2):
        assert verdict(step(1), inputs, candidate=step(factor)) == "FAIL"


def test_a_mask_s_filler_hides_no_live_value():
    options = {"candidate": lambda x: np.where(x > 1, np.float32(-1.0000001e9), np.float32(0))}
    assert verdict(lambda x: np.where(x > 1, np.float32(-1e9), x), X, **options) == "FAIL"


def test_an_output_must_not_be_a_view_where_the_reference_returns_a_copy():
    found = row(lambda x: x.T.copy(), X, candidate=lambda x: x.T)
    assert found.verdict == "FAIL" and "output shares memory with input.0" in found.reason
    assert verify(lambda x: x.T, X, candidate=np.transpose) and verify(
        np.transpose, X, candidate=lambda x: x.T.copy()
    )


def test_a_later_call_must_not_overwrite_an_output():
    def into(buffer):
        return lambda x: np.tanh(x, out=buffer)

    found = row(np.tanh, X, candidate=into(np.empty_like(X)))
    assert found.verdict == "FAIL" and "a later call overwrites it" in found.reason
    assert verify(into(np.empty_like(X)), X, candidate=into(np.empty_like(X)))
    assert verify(lambda x: (x + 1, np.eye(3)), X, candidate=lambda x, kept=np.eye(3): (x + 1, kept))  # noqa: B008


def test_a_layer_may_reuse_its_memory_unless_the_model_returns_it():
    ops, buffer = types.SimpleNamespace(first=np.sin, last=np.tanh), np.empty_like(X)

    def swapped(reusing):
        names = {"first": None, "last": None} | {reusing: buffer}
        replace = {f"ops.{name}": lambda f, out=out: lambda x: f(x, out=out) for name, out in names.items()}
        return verify(lambda x: ops.last(ops.first(x)), X, replace=replace)

    assert swapped("first") and swapped("last").kernels.verdict.tolist() == ["PASS", "FAIL"]


def test_a_norm_of_width_1_is_rightly_zero():
    def norm(x, weight, bias):
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * weight + bias

    inputs = X[:, :1], np.ones(1, np.float32), np.zeros(1, np.float32)
    assert verdict(norm, inputs, candidate=lambda x, weight, bias: 0 * x + bias) == "PASS"
    assert verdict(norm, inputs, candidate=lambda x, weight, bias: 0 * x) == "FAIL"


def test_a_norm_is_no_update_of_an_input_that_it_happens_to_lie_near():
    def norm(x, error=0.0):
        wide = x.astype(np.float32)
        return (wide / np.sqrt(np.square(wide).mean(-1, keepdims=True)) * (1 + error)).astype(x.dtype)

    x, errors = (norm(X) * 1.02).astype(ml_dtypes.bfloat16), np.zeros((40, 1))
    errors[7] = 0.007  # Three roundings of the row's factor.
    assert verify(norm, x, candidate=lambda x: norm(x, errors))
