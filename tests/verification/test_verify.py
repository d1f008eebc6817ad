"""`kl.verify` on plain Python objects and NumPy functions."""

import dataclasses
import itertools
import sys
import types
from collections import namedtuple
from unittest import mock

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kernlab as kl
from data.verification import make_runs as toy
from kernlab.verification.runner import speed

X = np.random.default_rng(0).standard_normal((40, 64), np.float32)
RIGHT = kl.from_kernel_fn(toy.split_k)


def verify(*args, **options):
    return kl.verify(*args, **{"timing": False, **options})


def row(*args, **options):
    return verify(*args, **options).frame.iloc[0]


def test_the_one_bad_kernel_among_three_is_named():
    runs = verify(toy.ResidualMlp(), toy.inputs, replace=toy.RUNS["one_bad_kernel"])
    assert runs.kernels[["kernel", "calls", "verdict"]].to_numpy().tolist() == [
        ["Linear", 12, "FAIL"],
        ["LayerNorm", 6, "PASS"],
        ["Gelu", 6, "PASS"],
    ]
    assert runs.frame.first_bad_layer[0] == "blocks.0.down"
    assert runs.layers.layer[:4].tolist() == [f"blocks.0.{name}" for name in ("norm", "up", "act", "down")]
    assert not runs and not runs.comparison("Linear") and runs.comparison("Gelu")


def test_the_errors_are_those_of_the_outputs():
    def candidate(x):
        return {"a": x + np.float32(0.5), "b": [x[:10]]}

    found = row(lambda x: {"a": x, "b": (x[:10],)}, X, candidate=candidate)
    assert (found.max_abs_error, found.mean_abs_error) == pytest.approx((0.5, 0.4), rel=1e-5)


@pytest.mark.parametrize(
    ("replace", "words"),
    [
        ({}, "empty"),
        ({"blocks.*.dwon": RIGHT}, "matches no part"),
        ({dict: RIGHT}, "matches no part"),
        ({toy.Linear: lambda part: part}, "unchanged"),
        ({"spare": RIGHT}, "never ran"),
        ({"blocks.0.up": RIGHT, "blocks.[0].up": RIGHT}, "taken by"),
    ],
)
def test_a_kernel_that_was_not_tested_is_inconclusive(replace, words):
    model = toy.ResidualMlp()
    model.spare = toy.Block(np.random.default_rng(0)).up
    found = row(model, X, replace=replace)
    assert found.verdict == "INCONCLUSIVE" and words in found.reason


def test_a_second_kernel_for_the_same_layers_never_passes_unseen():
    zeros = kl.from_kernel_fn(lambda a, b: 0 * (a @ b))
    for order in itertools.permutations([(toy.Linear, RIGHT), ("*.up", zeros)]):
        assert row(toy.ResidualMlp(), X, replace=dict(order)).verdict == "FAIL"


def test_a_wrong_shape_fails_although_the_model_then_raises():
    replace = {**toy.RUNS["right"], "*.2.up": lambda part: lambda x: part(x)[:, :-1]}
    runs = verify(toy.ResidualMlp(), X, replace=replace)
    assert runs.frame.verdict[0] == "FAIL" and "shape" in runs.frame.reason[0]
    assert runs.kernels.verdict.tolist() == ["PASS", "PASS", "PASS", "FAIL"]


def test_nan_from_one_kernel_is_not_blamed_on_the_next():
    replace = {**toy.RUNS["right"], toy.Gelu: lambda part: lambda x: np.where(x > 2, np.nan, part(x))}
    runs = verify(toy.ResidualMlp(), X, replace=replace)
    assert runs.kernels.verdict.tolist() == ["PASS", "PASS", "FAIL"]
    assert runs.frame.has_nan[0] and pd.isna(runs.frame.max_abs_error[0])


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


def test_each_side_has_its_own_inputs():
    x = X.copy()
    found = row(lambda x: x * 2, x, candidate=lambda x: np.multiply(x, 2, out=x), timing=0.01)
    assert (found.verdict, found.changes_inputs) == ("FAIL", True) and (x == X).all()
    assert row(lambda x: np.multiply(x, 2, out=x), x, candidate=lambda x: x * 2).verdict == "PASS"


def test_a_result_written_to_an_argument_is_compared():
    def into(function):
        return lambda x, out: out.__setitem__(..., function(x))

    inputs = X, np.zeros_like(X)
    assert row(into(np.tanh), inputs, candidate=into(lambda x: np.sinh(x) / np.cosh(x))).verdict == "PASS"
    assert row(into(np.tanh), inputs, candidate=into(np.sin)).verdict == "FAIL"
    assert row(into(np.tanh), inputs, candidate=lambda x, out: None).verdict == "FAIL"


@pytest.mark.parametrize("view", [X[::-2, 3::5], X.T, np.broadcast_to(X[0], (9, 64))])
def test_copies_keep_their_strides(view):
    def strided(x):
        assert x.strides == view.strides and (x == view).all()
        return x + 1

    assert row(strided, view, candidate=strided).verdict == "PASS"


@pytest.mark.parametrize(("size", "verdict"), [(2e-7, "PASS"), (1e-3, "FAIL")])
def test_a_kernel_that_is_not_deterministic_is_pointed_out(size, verdict):
    def jittery(part):
        return lambda x: part(x) * np.random.normal(1, size, x.shape).astype(np.float32)

    runs = verify(toy.ResidualMlp(), X, replace={toy.Linear: RIGHT, toy.Gelu: jittery})
    assert runs.frame.verdict[0] == verdict and "Gelu is not deterministic" in runs.frame.notes[0]
    assert runs.kernels.deterministic.tolist() == [True, False]


def test_a_reused_output_buffer_is_caught_at_the_model_s_output():
    buffer = np.empty_like(X)
    ops = types.SimpleNamespace(act=np.tanh)
    replace = {"ops.act": lambda part: lambda x: part(x, out=buffer)}
    found = row(lambda x: ops.act(x) + ops.act(2 * x), X, replace=replace)
    assert found.verdict == "FAIL" and "each call is right" in found.reason


@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
@pytest.mark.parametrize("at", [0, 5, 14, 40])
def test_the_model_is_restored_whatever_happens(error, at):
    model, calls = toy.ResidualMlp(), itertools.count()
    model.blocks = blocks = tuple(model.blocks)
    before = [(dict(vars(block)), block.up.weight.copy()) for block in blocks]

    def build(part):
        def kernel(x):
            if next(calls) == at:
                model.blocks[0].up.weight[:], model.extra = 0, 1
                raise error("stop")
            return part(x)

        return kernel

    try:
        assert row(model, X, replace={toy.Linear: build, "blocks.5": build}, timing=0.01).verdict == "ERROR"
    except KeyboardInterrupt:
        assert error is KeyboardInterrupt
    assert vars(model) == {"blocks": blocks} and model.blocks is blocks
    for block, (attributes, weight) in zip(blocks, before, strict=True):
        assert vars(block) == attributes and (block.up.weight == weight).all()


def activation(x):
    return np.tanh(x)


class Methods:
    __slots__ = ("__dict__", "first")

    def __init__(self):
        self.first, self.table = np.tanh, {"last": [np.sin]}

    def middle(self, x):
        return x * x

    def run(self, x):
        return self.table["last"][0](self.middle(self.first(x)))


@pytest.mark.parametrize("path", ["first", "middle", "table.last.0", "activation", "np.cos"])
def test_paths_reach_slots_methods_items_and_globals(path):
    model = Methods()
    reference = model.run if path in ("first", "middle", "table.last.0") else lambda x: activation(np.cos(x))
    assert row(reference, X, replace={path: lambda part: lambda x: part(x) * 1}).verdict == "PASS"
    assert row(reference, X, replace={path: lambda part: lambda x: part(x) * 1.001}).verdict == "FAIL"
    assert list(vars(model)) == ["table"] and type(activation) is types.FunctionType


def test_a_model_with_its_own_generator_and_counter():
    class Noisy:
        def __init__(self):
            self.rng, self.steps, self.act = np.random.default_rng(1), 0, np.tanh

        def __call__(self, x):
            self.steps += 1
            return self.act(x * self.steps + self.rng.random(x.shape, np.float32))

    model = Noisy()
    replace = {"act": lambda part: lambda x: 2 / (1 + np.exp(-2 * x)) - 1}
    assert row(model, X, replace=replace, timing=0.01).verdict == "PASS"
    assert row(model, X, candidate=Noisy()).verdict == "PASS"
    assert (model.steps, model.rng.random()) == (0, np.random.default_rng(1).random())


def test_tolerances_and_precision():
    model, rough = toy.ResidualMlp(), {toy.Gelu: lambda part: lambda x: part(x).astype("f2").astype("f4")}
    assert "precision=" in verify(model, X, replace=rough).kernels.reason[0]
    assert row(model, X, replace=rough, precision="fp16").verdict == "PASS"
    assert row(model, X, replace=rough, rtol=1e-2, atol=1e-2).verdict == "PASS"
    assert row(model, X, replace={toy.Linear: RIGHT}, rtol=0, atol=0).verdict == "FAIL"


def test_masks_and_outliers_hide_nothing():
    def masked(scale):
        return lambda x: np.where(np.tri(*x.shape, dtype=bool), x * scale, np.float32(-1e30))

    assert row(masked(1), X, candidate=masked(np.float32(1.001))).verdict == "FAIL"
    x = X * np.logspace(-6, 6, len(X), dtype=np.float32)[:, None]
    assert row(lambda x: x, x, candidate=lambda x: np.vstack([x[:1] * 1.01, x[1:]])).verdict == "FAIL"


@settings(max_examples=60)
@given(
    st.sampled_from([np.float64, np.float32, np.float16, ml_dtypes.bfloat16]),
    st.tuples(st.integers(1, 70), st.integers(8, 600), st.integers(1, 70)),
    st.sampled_from([1e-2, 1, 30]),
    st.booleans(),
    st.integers(0, 1000),
)
def test_any_product_passes_reordered_and_fails_with_a_third_left_out(dtype, shape, scale, positive, seed):
    rng, (m, k, n) = np.random.default_rng(seed), shape
    a, b = ((scale * rng.uniform(positive - 1, 1, size)).astype(dtype) for size in ((m, k), (k, n)))
    b, wide = (b / np.float32(scale)).astype(dtype), np.promote_types(dtype, np.float32)

    def product(a, b):
        return (a.astype(wide) @ b.astype(wide)).astype(dtype)

    def split(a, b, parts=(0, 1, 2)):
        return sum(product(a[:, at::3], b[at::3]) for at in parts).astype(dtype)

    assert row(product, (a, b), candidate=split).verdict == "PASS"
    if m * n >= 4:
        assert row(product, (a, b), candidate=lambda a, b: split(a, b, (0, 1))).verdict == "FAIL"


def test_long_sums_complex_numbers_and_integers():
    x = np.random.default_rng(0).random(1_000_000, np.float32)
    assert row(np.sum, x, candidate=lambda x: np.cumsum(x)[-1]).verdict == "PASS"
    assert row(np.sum, x, candidate=lambda x: x[:-1000].sum()).verdict == "FAIL"
    assert row(np.fft.fft, X, candidate=lambda x: np.fft.ifft(x).conj() * 64).verdict == "PASS"
    assert row(np.fft.fft, X, candidate=lambda x: np.fft.ifft(x) * 64).verdict == "FAIL"
    big = np.arange(100) + 2**62
    assert row(lambda x: x, big, candidate=lambda x: x + (x == x[5])).verdict == "FAIL"


def test_timing_follows_amdahl_and_checks_nothing():
    now, ops = [0.0], types.SimpleNamespace()

    def taking(ms):
        return lambda x: (now.__setitem__(0, now[0] + ms), x + 1)[1]

    def clock(run, calls):
        start = now[0]
        for _ in range(calls):
            run()
        return now[0] - start

    ops.a, ops.b, ops.rest = taking(6), taking(2), taking(2)
    replace = {"a": lambda part: taking(2), "b": lambda part: taking(4)}
    with mock.patch("kernlab.verification.runner.check.device_of", lambda _: speed.Device("CPU", clock)):
        runs = kl.verify(lambda x: ops.rest(ops.b(ops.a(x))), X, replace=replace, timing=0.01)
    times = ["reference_ms", "optimized_ms", "speedup", "speedup_low", "speedup_high", "amdahl_speedup"]
    assert runs.frame.loc[0, times].tolist() == pytest.approx([10, 8, 1.25, 1.25, 1.25, 1.25])
    each = runs.kernels[["time_share", "speedup", "amdahl_speedup", "measured_speedup"]].to_numpy()
    assert each == pytest.approx(np.array([[0.6, 3, 10 / 6, 10 / 6], [0.2, 0.5, 10 / 12, 10 / 12]]))


def test_gpu_arrays_choose_an_event_clock(monkeypatch):
    array = mock.Mock(device=mock.Mock(type="cuda", id=0))
    monkeypatch.setitem(sys.modules, "torch", mock.Mock())
    monkeypatch.setitem(sys.modules, "cupy", mock.MagicMock())
    for library, clock in (
        ("torch", speed.torch_clock),
        ("cupy", speed.cupy_clock),
        ("numpy", speed.wall_clock),
    ):
        monkeypatch.setattr(speed, "library_of", lambda _, library=library: library)
        assert speed.device_of([array]).clock is clock


@pytest.mark.gpu
def test_cupy_work_is_timed_with_events():
    import cupy

    a = cupy.random.rand(4096, 4096, dtype=cupy.float32)
    found = kl.verify(lambda a: a @ a, a, candidate=lambda a: (a @ a, a @ a)[1]).frame.iloc[0]
    assert found.verdict == "PASS" and found.device != "CPU" and 0.35 < found.speedup < 0.65
    assert row(lambda a: a @ a, a, candidate=lambda a: a @ a * 1.01).verdict == "FAIL"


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


def test_a_replacement_that_cannot_be_built_is_an_error():
    found = row(toy.ResidualMlp(), X, replace={toy.Gelu: RIGHT})
    assert found.verdict == "ERROR" and "pass kind=" in found.reason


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


@pytest.mark.parametrize(("later", "verdict"), [(lambda y: y + 1, "FAIL"), (lambda y: y.missing, "ERROR")])
def test_a_kernel_that_goes_wrong_once_it_is_warm_is_named(later, verdict):
    calls = itertools.count()

    def warming(part):
        return lambda x: later(part(x)) if next(calls) > 4 else part(x)

    runs = kl.verify(toy.ResidualMlp(), X, replace={"blocks.0.up": RIGHT, "blocks.1.up": warming})
    assert runs.frame.verdict[0] == verdict and runs.kernels.verdict.tolist() == ["PASS", verdict]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda part: setattr(part, "weight", part.weight * 2),
        lambda part: part.weight.resize(part.weight.size),
    ],
)
def test_a_kernel_that_swaps_or_reshapes_a_weight_fails_and_is_undone(spoil):
    model = toy.ResidualMlp()
    want = model(X)
    found = row(model, X, replace={"blocks.0.up": lambda part: lambda x: (part(x), spoil(part))[0]})
    assert found.verdict == "FAIL" and "blocks.0.up.weight" in found.reason
    assert (model(X) == want).all()


@pytest.mark.parametrize("in_place", [True, False])
def test_a_buffer_that_already_holds_the_answer_is_no_weight(in_place):
    class Keeping(toy.ResidualMlp):
        def __call__(self, x):
            self.last = np.positive(super().__call__(x), out=self.last if in_place else None)
            return self.last

    model = Keeping()
    model.last = None
    want = model(X).copy()
    assert verify(model, X, replace={toy.Linear: RIGHT})
    assert (model.last == want).all()


def test_layers_that_have_only_forward():
    class Scale:
        def __init__(self, factor):
            self.factor = factor

        def forward(self, x):
            return x * self.factor

    layers = [Scale(2), Scale(3)]

    def model(x):
        return layers[1].forward(layers[0].forward(x))

    assert verify(model, X, replace={Scale: lambda part: part.forward})
    assert row(model, X, replace={"layers.*": lambda part: Scale(2)}).first_bad_layer == "layers.1"


def test_a_narrower_candidate_is_told_how_to_say_so():
    options = {"candidate": lambda x: np.tanh(x.astype(np.float32))}
    assert "precision=" in row(np.tanh, X.astype(float), **options).notes
    assert verify(np.tanh, X.astype(float), precision="float32", **options)


def test_an_input_that_only_the_reference_overwrites_is_pointed_out():
    found = row(lambda x: np.add(x, 1, out=x) * 2, X, candidate=lambda x: (x + 1) * 2)
    assert found.verdict == "PASS" and "input.0 is overwritten by the reference only" in found.notes
