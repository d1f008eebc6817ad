"""The inputs that `kl.verify` is given, and those that it makes."""

import numpy as np
import pytest

import kernlab as kl
from data.verification import make_runs as toy
from tests.verification.checking import X, row, verdict, verify


def test_seeds():
    def inputs(seed):
        return np.random.rand(100).astype(np.float32) + (seed == 2)

    state = np.random.get_state()[1].copy()
    found = row(np.sqrt, inputs, candidate=lambda x: np.sqrt(np.minimum(x, 1)))
    assert (found.verdict, found.seeds) == ("FAIL", 3) and "seed 2" in found.reason
    assert row(np.sqrt, inputs, candidate=lambda x: np.sqrt(np.minimum(x, 1)), seeds=[0, 7]).verdict == "PASS"
    assert (np.random.get_state()[1] == state).all()


def test_a_candidate_that_remembers_its_first_answer_fails():
    class Lazy:
        def __call__(self, x):
            return vars(self).setdefault("answer", np.tanh(x))

    assert row(np.tanh, toy.inputs, candidate=Lazy()).verdict == "FAIL"


@pytest.mark.parametrize("view", [X[::-2, 3::5], X.T, np.broadcast_to(X[0], (9, 64))])
def test_copies_keep_their_strides(view):
    def strided(x):
        assert x.strides == view.strides and (x == view).all()
        return x + 1

    assert row(strided, view, candidate=strided).verdict == "PASS"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "either"),
        ({"candidate": abs, "replace": {}}, "either"),
        ({"candidate": 3}, "callable"),
        ({"replace": {3: abs}}, "class or a glob"),
        ({"replace": [abs]}, "must map"),
        ({"candidate": abs, "seeds": 0}, "seeds"),
        ({"candidate": abs, "rtol": -1}, "rtol"),
        ({"candidate": abs, "precision": "fp7"}, "fp7"),
        ({"candidate": abs, "timing": "yes"}, "timing"),
        ({"candidate": abs, "kwargs": {"nope": 1}}, "the reference itself raised TypeError"),
    ],
)
def test_bad_arguments(options, words):
    with pytest.raises(kl.InputError, match=words):
        kl.verify(abs, X, **options)


POSITIVE = np.random.default_rng(1).random((40, 64), np.float32)


def kept(function, key):
    answers = {}
    return lambda *args: answers.setdefault(key(*args), function(*args))


def standardised(x):
    return (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)


@pytest.mark.parametrize("key", [np.shape, id, lambda x: x.ctypes.data], ids=["shape", "object", "address"])
@pytest.mark.parametrize(
    ("function", "x"),
    [
        (np.tanh, X),
        (np.sum, X),
        (lambda x: np.sort(x, None), X),
        (lambda x: x.argmax(-1), X),
        (standardised, np.linspace(1, 9, 640, dtype=np.float32).reshape(10, 64)),
        (lambda ids: X[ids], np.arange(40)),
        (np.log, POSITIVE / POSITIVE.sum(-1, keepdims=True)),
    ],
)
def test_a_kept_answer_fails_on_fixed_inputs_and_on_a_function_that_ignores_its_seed(function, x, key):
    for inputs in (x, lambda seed: x):
        assert verdict(function, inputs, candidate=kept(function, key)) == "FAIL"


def test_a_kernel_that_holds_on_to_its_first_buffer_fails():
    captured = []
    assert verdict(np.tanh, X, candidate=lambda x: (captured.append(x), np.tanh(captured[0]))[1]) == "FAIL"


def test_both_signs_are_tried_unless_edges_are_off():
    def relu(x):
        return np.maximum(x, 0)

    found = row(relu, POSITIVE, candidate=np.copy)
    assert found.verdict == "FAIL" and "both signs" in found.reason and "edges=False" in found.notes
    assert verdict(relu, POSITIVE, candidate=np.copy, edges=False) == "PASS"


@pytest.mark.filterwarnings("error")
def test_inputs_outside_the_domain_are_dropped_one_by_one():
    def reference(x, variance):
        return np.abs(x) / np.sqrt(variance)

    def guarded(x, variance):
        assert (variance >= 0).all()
        return np.abs(x) * variance**-0.5

    inputs = POSITIVE, POSITIVE[::-1].copy()
    assert verdict(reference, inputs, candidate=guarded) == "PASS"
    assert "input.0" in row(reference, inputs, candidate=lambda x, variance: x * variance**-0.5).reason


ANGLES = np.tile(np.arange(40)[:, None] * 0.9 ** np.arange(32), 2).astype(np.float32)
SQUARE = X[:, :40]


@pytest.mark.parametrize(
    ("reference", "candidate", "inputs"),
    [
        (lambda p: p / p.sum(-1, keepdims=True), np.copy, POSITIVE / POSITIVE.sum(-1, keepdims=True)),
        (np.exp, lambda a: np.exp(a.T), SQUARE + SQUARE.T),
        (lambda a, b: a @ b, lambda a, b: np.tril(a) @ b, (np.tril(SQUARE), X)),
        (np.max, lambda x: x[-1], np.sort(POSITIVE[0])),
        (np.multiply, lambda x, cos: x * np.tile(cos[:, :32], 2), (X, np.cos(ANGLES))),
        (lambda x, mask: x * mask, lambda x, mask: np.where(mask, x, 0), (X, np.ones(64, np.float32))),
        (
            lambda x, keep: x * keep,
            lambda x, keep: np.where(keep, x, 0),
            (X, np.tri(40, 64, dtype=np.float32)),
        ),
        (
            np.add.reduceat,
            lambda x, at: np.array([s.sum(0) for s in np.split(x, at[1:])]),
            (X, np.arange(4) * 9),
        ),
    ],
    ids=["normalised", "symmetric", "triangular", "sorted", "rotary", "full mask", "causal mask", "offsets"],
)
def test_a_kernel_may_count_on_the_structure_of_its_inputs(reference, candidate, inputs):
    runs = verify(reference, inputs, candidate=candidate, timing=0.002)
    assert runs, runs


def test_constant_inputs_hide_nothing():
    def affine(x, weight, bias):
        return x * weight + bias

    inputs = X, np.ones(64, np.float32), np.zeros(64, np.float32)
    assert verdict(affine, inputs, candidate=lambda x, weight, bias: bias + weight * x) == "PASS"
    for wrong in (lambda x, w, b: x + b, lambda x, w, b: x * w, lambda x, w, b: x * w[::-1] + b):
        assert verdict(affine, inputs, candidate=wrong) == "FAIL"


def test_inputs_are_called_as_they_are_written():
    class Data:
        def make(self):
            return X

    seen = []

    def with_default(n=16, *, seed=None):
        seen.append((n, seed))
        return X[:n]

    assert verdict(np.tanh, Data().make, candidate=np.tanh) == "PASS"
    assert row(np.tanh, lambda n=7: X[:n], candidate=np.tanh).input == "7×64"
    assert verify(np.tanh, with_default, candidate=np.tanh) and seen == [(16, 0), (16, 1), (16, 2)]
    with pytest.raises(kl.InputError, match="give `shapes`"):
        verify(np.tanh, lambda shape, dtype: X, candidate=np.tanh)


def test_a_candidate_is_called_only_a_few_times():
    calls = []
    assert verify(np.tanh, X, candidate=lambda x: (calls.append(1), np.tanh(x))[1])
    assert len(calls) == 5


def test_an_integer_precision_is_refused():
    with pytest.raises(kl.InputError, match="quantises"):
        verify(np.tanh, X, candidate=np.tanh, precision="int8")


def test_an_answer_that_is_kept_by_the_first_input_alone_fails():
    kept = {}
    found = row(np.matmul, (X, X.T.copy()), candidate=lambda a, b: kept.setdefault(a.tobytes(), a @ b))
    assert found.verdict == "FAIL" and "other values in later inputs" in found.reason


@pytest.mark.parametrize("mask", [X > 0, (X > 1).astype(np.float32), np.where(X > 0, 0, -np.inf)])
def test_a_random_mask_that_is_kept_fails(mask):
    def masked(x, mask):
        return np.where(mask, x, 0)

    kept = {}
    assert (
        verdict(masked, (X, mask), candidate=lambda x, m: masked(x, kept.setdefault(0, m.copy()))) == "FAIL"
    )
    assert verdict(masked, (X, mask), candidate=lambda x, m: x * (m != 0)) == "PASS"


@pytest.mark.parametrize(
    ("reference", "wrong", "sign"),
    [
        (lambda x: x.max(-1), lambda x: x.max(-1, initial=0), "negative"),
        (lambda x: x.min(0), lambda x: x.min(0, initial=0), "positive"),
        (lambda x: x.argmax(-1), lambda x: np.pad(x, ((0, 0), (0, 3))).argmax(-1), "negative"),
    ],
)
def test_an_extreme_that_starts_from_zero_fails(reference, wrong, sign):
    found = row(reference, X, candidate=wrong)
    assert found.verdict == "FAIL" and f"only {sign} values in input.0" in found.reason
    assert verdict(reference, X, candidate=wrong, edges=False) == "PASS"
    assert verdict(reference, X, candidate=lambda x: reference(x.copy())) == "PASS"
