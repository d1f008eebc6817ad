"""Faults that the user's own values hide: in scalars, indices, masks and magnitudes."""

import types

import ml_dtypes
import numpy as np
import pytest

from tests.verification.checking import X, row, verdict, verify

Y = X[::-1].copy()
DISTINCT = np.random.default_rng(0).permutation(50)[:40]


def blamed(reference, inputs, candidate, words):
    found = row(reference, inputs, candidate=candidate)
    assert found.verdict == "FAIL" and words in found.reason and "edges=False" in found.notes, found.reason
    assert verdict(reference, inputs, candidate=candidate, edges=False) == "PASS"


@pytest.mark.parametrize(
    "number", [float, int, np.float32, lambda v: np.array(v, "f4"), lambda v: np.full(1, v, "f4")]
)
def test_a_scalar_of_1_or_0_hides_nothing(number):
    def axpby(x, y, alpha, beta):
        return alpha * x + beta * y

    inputs = X, Y, number(1), number(0)
    assert verify(axpby, inputs, candidate=lambda x, y, alpha, beta: y * beta + x * alpha)
    blamed(axpby, inputs, lambda x, y, alpha, beta: x + beta * y, "with input.2 = ")
    blamed(axpby, inputs, lambda x, y, alpha, beta: alpha * x, "with input.3 = ")
    blamed(axpby, inputs, lambda x, y, alpha, beta: x / alpha + beta * y, "with input.2 = ")


def test_keywords_and_nested_scalars_are_varied():
    def mixed(x, betas, *, scale):
        return (betas[0] * x + betas[1]) * scale

    inputs = {"x": X, "betas": (0.5, 0.25), "scale": 0.125}
    blamed(mixed, inputs, lambda x, betas, scale: (betas[0] * x + betas[1]) / 8, "input.scale")
    blamed(mixed, inputs, lambda x, betas, scale: (betas[0] * x + 0.25) * scale, "input.betas.1")


@pytest.mark.parametrize(("x", "factor"), [(X[:1], 1), (X, 3)])
def test_an_integer_factor_must_not_be_ignored(x, factor):
    blamed(np.multiply, (x, factor), lambda x, _: x * factor, "with input.1 = ")


def test_a_scalar_that_barely_shows_must_not_be_ignored():
    def scaled(x, eps):
        return x / np.sqrt(np.square(x).mean(-1, keepdims=True) + np.float32(eps))

    def capped(x, cap):
        return np.clip(x, -cap, cap)

    def outside_the_root(x, eps):
        return x / (np.sqrt(np.square(x).mean(-1, keepdims=True)) + np.float32(eps))

    blamed(scaled, (X, 1e-9), lambda x, eps: scaled(x, 0), "with input.1 = 0.25")
    blamed(scaled, (X, 1e-9), outside_the_root, "with input.1 = 0.25")
    blamed(capped, (X, 50.0), lambda x, cap: x.copy(), "with input.1 = 0.25")


def test_an_epsilon_may_stand_elsewhere_if_the_reference_never_feels_it():
    def unit(x, eps):
        return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), np.float32(eps))

    assert verify(unit, (X, 1e-6), candidate=lambda x, eps: x / np.sqrt((x * x).sum(-1, keepdims=True) + eps))


def test_logarithms_of_decays_stay_negative():
    def decayed(x, step, rate, most=np.inf):
        return x * np.exp(np.minimum(step * rate, most))

    assert verify(decayed, (X, np.abs(Y), -np.abs(X[0])), candidate=lambda *given: decayed(*given, most=0))
    blamed(
        decayed, (X, np.abs(Y), np.abs(X[0])), lambda x, step, rate: decayed(x, abs(step), rate), "both signs"
    )


def test_a_window_must_not_be_ignored_but_may_be_whole_tiles():
    def windowed(x, window):
        return x[:, -window:].sum(-1)

    blamed(windowed, (X, 16), lambda x, window: windowed(x, 16), "with input.1 = 15")
    assert verify(windowed, (X, 16), candidate=lambda x, window: windowed(x, window // 8 * 8))


def test_a_0_hides_no_fault_in_another_scalar():
    def axpby(x, y, alpha, beta):
        return alpha * x + beta * y

    blamed(axpby, (X, Y, 1.0, 0.0), lambda x, y, alpha, beta: alpha * (x + beta * y), "and input.3 = ")


def test_a_buffer_that_the_reference_fills_is_no_scalar_and_no_mask():
    def total(x, out):
        out[:] = x.sum()

    def add_counts(x, out):
        out += (x > 0).sum(0)

    assert verify(total, (X, np.zeros(1, "f4")), candidate=lambda x, out: total(np.append(x, out), out))
    assert verify(add_counts, (X, np.zeros(64, int)), candidate=lambda x, out: np.copyto(out, (x > 0).sum(0)))


def refusing(x, scale):
    assert scale == 1
    return x.copy()


@pytest.mark.parametrize(
    ("reference", "candidate", "scalar"),
    [
        (np.sum, lambda x, axis: x.sum(1), 1),
        (lambda x, flag: np.tril(x) if flag else x + 1, lambda x, flag: x + 1, 0),
        (lambda x, flag: np.tril(x) if flag else x + 1, lambda x, flag: x + 1, False),
        (lambda x, n: x.sum(-1) / n, lambda x, n: x.mean(-1), 64),
        (lambda x, step: x * 0.9**step, lambda x, step: x * 0.9 ** int(step), 1.0),
        (np.multiply, refusing, 1.0),
    ],
    ids=["axis", "flag", "bool", "size", "count", "refusal"],
)
def test_a_kernel_may_count_on_what_a_scalar_is(reference, candidate, scalar):
    runs = verify(reference, (X, scalar), candidate=candidate)
    assert runs, runs


def scattered(combine, backwards=False):
    def scatter(x, at):
        out, step = np.zeros((50, 64), np.float32), -1 if backwards else 1
        for place, values in zip(at[::step], x[::step], strict=True):
            out[place] = combine(out[place], values)
        return out

    return scatter


@pytest.mark.parametrize(
    "at", [DISTINCT, np.sort(DISTINCT), np.arange(40)], ids=["random", "sorted", "range"]
)
@pytest.mark.parametrize("combine", [np.add, np.maximum])
def test_a_scatter_must_combine_repeated_indices(combine, at):
    assert verify(scattered(combine), (X, at), candidate=scattered(combine, backwards=True))
    blamed(
        scattered(combine),
        (X, at),
        scattered(lambda old, new: combine(0, new)),
        "repeated indices in input.1",
    )


@pytest.mark.parametrize("at", [np.arange(40), np.arange(40).reshape(4, 10)], ids=["positions", "table"])
def test_indices_that_count_up_must_not_be_ignored(at):
    def gathered(x, at):
        return x[at.ravel()] + Y

    assert verify(gathered, (X, at), candidate=lambda x, at: Y + x.take(at.ravel(), 0))
    blamed(gathered, (X, at), lambda x, at: x + Y, "with input.1 reversed")


def test_equal_lengths_must_not_be_ignored():
    def summed(x, lengths):
        return np.array([line[:length].sum() for line, length in zip(x, lengths, strict=True)])

    inputs = X, np.full(40, 64)
    assert verify(summed, inputs, candidate=lambda x, n: x.sum(-1, where=np.arange(64) < n[:, None]))
    blamed(summed, inputs, lambda x, lengths: x.sum(-1), "with padding in input.1")


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_equal_values_may_rank_either_way(dtype):
    def top(x, k=8, order=1):
        places = np.arange(x.shape[1])[::order]
        return places[np.argsort(-x[:, places].astype(np.float32), kind="stable")[:, :k]]

    x = np.random.default_rng(1).standard_normal((64, 2048)).astype(dtype)
    assert (top(x) != top(x, order=-1)).any() and verify(top, x, candidate=lambda x: top(x, order=-1))
    assert verdict(top, x, candidate=lambda x: top(x, k=9)[:, [0, 1, 2, 3, 4, 5, 6, 8]]) == "FAIL"


def by_inverse(x, at):
    out = np.empty_like(x)
    out[np.argsort(at)] = x
    return out


def test_a_kernel_may_count_on_indices_that_cannot_repeat():
    def last(old, new):
        return new

    def in_groups(x, sizes):
        return np.array(
            [x[stop - size : stop].sum(0) for size, stop in zip(sizes, sizes.cumsum(), strict=True)]
        )

    def last_takes_the_rest(x, sizes):
        return np.add.reduceat(x, sizes.cumsum() - sizes)

    assert verify(scattered(last), (X, DISTINCT), candidate=scattered(last, backwards=True))
    assert verify(lambda x, perm: x[perm], (X, np.argsort(DISTINCT)), candidate=by_inverse)
    assert verify(lambda x, at: x[at], (X, np.argsort(DISTINCT)), candidate=by_inverse)
    assert verify(np.argsort, DISTINCT, candidate=lambda keys: np.argsort(-keys, kind="stable")[::-1])
    assert verify(in_groups, (X, np.array([20, 5, 15])), candidate=last_takes_the_rest)


@pytest.mark.parametrize(
    ("mask", "masked"),
    [
        (np.ones(X.shape, bool), np.multiply),
        (np.ones(X.shape, np.int64), lambda x, mask: np.where(mask, x, 0)),
        (np.zeros(64, bool), lambda x, mask: np.where(mask, 0, x)),
        (np.zeros(X.shape, np.float32), np.add),
    ],
)
def test_a_mask_that_hides_nothing_must_not_be_ignored(mask, masked):
    def reference(x, mask):
        return np.exp(masked(x, mask))

    blamed(reference, (X, mask), lambda x, mask: np.exp(x), "with padding in input.1")
    # Its result at padded places differs, as that of an attention that drops the padding does.
    assert verify(reference, (X, mask), candidate=lambda x, mask: np.exp(x) + (masked(x, mask) != x))


@pytest.mark.parametrize("dtype", [bool, np.int32, np.float32])
def test_a_result_with_no_padded_places_has_to_be_right_with_padding(dtype):
    def mean(x, keep):
        return (x * keep).sum(-1) / keep.sum(-1, np.float32)

    inputs = X, np.ones(X.shape, dtype)
    assert verify(mean, inputs, candidate=lambda x, keep: x.mean(-1, where=keep != 0))
    blamed(mean, inputs, lambda x, keep: (x * keep).mean(-1), "padding")


def softmax(x, shift=True, base=np.e):
    wide = x.astype(np.promote_types(x.dtype, np.float32))
    powers = base ** (wide - wide.max(-1, keepdims=True) if shift else wide)
    return (powers / powers.sum(-1, keepdims=True)).astype(x.dtype)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
@pytest.mark.parametrize(
    "x", [X, np.abs(X) / 4, np.where(np.tri(40, 64), X, -np.inf)], ids=["any", "positive", "masked"]
)
def test_an_exponential_that_overflows_fails_without_a_grid(dtype, x):
    assert verify(softmax, x.astype(dtype), candidate=lambda x: softmax(x[:, ::-1])[:, ::-1])
    blamed(softmax, x.astype(dtype), lambda x: softmax(x, shift=False), "very large values in input.0")


@pytest.mark.parametrize("scores", [Y, np.abs(Y) + 5], ids=["any", "positive"])
def test_a_later_input_must_not_overflow_either(scores):
    def weighted(shift):
        return lambda x, scores: (x * softmax(scores, shift)).sum(-1)

    blamed(weighted(True), (X, scores), weighted(False), "very large values in input.1")


def test_a_later_input_may_be_a_share():
    def by_logarithms(x, kept):
        return x * np.exp(np.log1p(-kept))

    assert verify(lambda x, kept: x * (1 - kept), (X, np.abs(Y) / 8), candidate=by_logarithms)


def test_a_kernel_in_float16_is_not_blamed_for_its_range():
    def length(x):
        return np.sqrt(np.square(x.astype(np.float32)).sum(-1)).astype(x.dtype)

    assert verify(length, X.astype(np.float16), candidate=lambda x: np.sqrt(np.square(x).sum(-1)))
    with_outlier = np.where(X > 3, 100, X / 4).astype(np.float16)
    assert verify(length, with_outlier, candidate=lambda x: np.sqrt(np.square(x).sum(-1)))


@pytest.mark.parametrize(
    ("dtype", "options", "words"),
    [
        (np.float32, {"shift": False}, "very large values"),
        (ml_dtypes.bfloat16, {"base": 2**1.4}, "larger values"),
    ],
)
def test_a_layer_gets_larger_values_than_its_model_gives_it(dtype, options, words):
    ops, table = types.SimpleNamespace(softmax=softmax), (X / 8).astype(dtype)
    inputs = np.arange(12) % 7

    def model(ids):
        return ops.softmax(table[ids])

    wrong = {"ops.softmax": lambda original: lambda x: softmax(x, **options)}
    runs = verify(model, inputs, replace=wrong)
    assert (
        words in runs.frame.reason[0] and runs.kernels.verdict[0] == "FAIL" and not runs.comparison().passed
    )
    assert verify(model, inputs, replace=wrong, edges=False)
    assert verify(
        model,
        inputs,
        replace={"ops.softmax": lambda original: lambda x: softmax(x, base=2**1.4427)},
        precision="bf16",
    )
    found = row(softmax, table, candidate=lambda x: softmax(x, **options))
    assert found.verdict == "FAIL" and words in found.reason


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float32, np.float64])
def test_small_values_hide_no_missing_clamp(dtype):
    blamed(lambda x: np.clip(x, 0, 6), X.astype(dtype), lambda x: np.clip(x, 0, None), "larger values")


def test_an_elementwise_kernel_is_held_to_the_range_of_activations():
    def gelu(tanh):
        return lambda x: x / 2 * (1 + tanh(0.79788456 * (x + 0.044715 * x**3)))

    def by_exponentials(x):
        return (np.exp(2 * x) - 1) / (np.exp(2 * x) + 1)

    assert verify(np.tanh, X, candidate=by_exponentials)
    blamed(gelu(np.tanh), X, gelu(by_exponentials), "larger values")  # It gives NaN from 10.1 on.
