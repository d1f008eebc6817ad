"""The model's state is compared, and put back."""

import itertools
import sys
from unittest import mock

import numpy as np
import pytest

import kernlab as kl
from data.verification import make_runs as toy
from kernlab.core.timing import Timer
from tests.verification.checking import RIGHT, X, row, verdict, verify


@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
@pytest.mark.parametrize("at", [0, 5, 14, 60])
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


class Average:
    """A running mean, which it updates in place or by making a new array."""

    def __init__(self, momentum=0.1, in_place=True):
        self.mean, self.momentum, self.in_place = np.zeros(64, np.float32), momentum, in_place

    def __call__(self, x):
        new = self.mean + self.momentum * (x.mean(0) - self.mean)
        self.mean = np.positive(new, out=self.mean if self.in_place else None)
        return x * 2


@pytest.mark.parametrize("in_place", [True, False])
@pytest.mark.parametrize("way", ["candidate", "replace"])
def test_a_buffer_is_an_output(in_place, way):
    model = Average(in_place=in_place)

    def judged(kernel):
        return row(model, X, **{way: kernel if way == "candidate" else {Average: lambda part: kernel}})

    assert judged(Average(in_place=not in_place)).verdict == "PASS"
    assert "mean" in judged(Average(0.11)).reason
    assert "writes to" in judged(lambda x: x * 2).reason
    assert not model.mean.any()


def test_a_counter_is_checked_by_a_second_call():
    class Stepping:
        def __init__(self, stride):
            self.steps, self.stride = 1, stride

        def __call__(self, x):
            self.steps += self.stride
            return x / (self.steps - self.stride)

    assert verdict(Stepping(1), X, candidate=Stepping(1)) == "PASS"
    assert "second of two calls" in row(Stepping(1), X, candidate=Stepping(0)).reason


def helper(x):
    return np.tanh(x)


@pytest.mark.parametrize("name", ["np.tanh", "helper", "method"])
def test_the_reference_cannot_be_changed(name):
    class Model:
        def __call__(self, x):
            return helper(x)

    holder, key = {"np.tanh": (np, "tanh"), "helper": (sys.modules[__name__], "helper")}.get(
        name, (Model, "__call__")
    )
    before = getattr(holder, key)

    def patching(x):
        setattr(holder, key, lambda *args: args[-1] * 2)
        return np.sinh(x) / np.cosh(x)

    found = row(Model(), X, candidate=patching)
    assert found.verdict == "FAIL" and key in found.reason and getattr(holder, key) is before


def test_other_weights_are_named_as_the_cause():
    twin = toy.ResidualMlp()
    twin.blocks[2].up.bias += 1
    found = row(toy.ResidualMlp(), X, candidate=twin)
    assert (
        found.verdict == "FAIL"
        and "parameters differ from the reference's (blocks.2.up.bias)" in found.reason
    )
    assert "bias is missing" not in found.notes


def test_a_lost_device_is_the_candidate_s_fault():
    lost = []

    def synchronize():
        if lost:
            raise RuntimeError("an illegal memory access was encountered")

    with mock.patch(
        "kernlab.verification.runner.session.timer_for", lambda _: Timer("GPU", synchronize=synchronize)
    ):
        replace = {toy.Linear: RIGHT, toy.Gelu: lambda part: lambda x: (lost.append(1), part(x))[1]}
        runs = kl.verify(toy.ResidualMlp(), X, replace=replace)
        assert runs.kernels.verdict.tolist() == ["PASS", "ERROR"] and "illegal" in runs.frame.reason[0]
        lost.clear()
        found = row(np.tanh, X, candidate=lambda x: (lost.append(1), np.tanh(x))[1])
        assert found.verdict == "ERROR" and found.reason.startswith("the candidate raised RuntimeError")
