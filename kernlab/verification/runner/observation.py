"""Making one call, and copying all that it returns and writes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from kernlab.numerics.arrays import format_of
from kernlab.verification.runner.arguments import Arguments, LeafPath, leaves, named_parts
from kernlab.verification.runner.arrays import Array, Span, is_numeric, on_host, real, same, span_of
from kernlab.verification.runner.counterparts import Counterparts
from kernlab.verification.runner.gradients import Backward, gradient_name, is_gradient
from kernlab.verification.runner.graph import ABSENT, is_array
from kernlab.verification.runner.rng import RngState
from kernlab.verification.runner.state import SavedArray, SavedGradient

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Inputs:
    """What a call starts from. Only copies of `arguments` are ever passed, so that they stay as they are."""

    arguments: Arguments
    rng: RngState

    @cached_property
    def leaves(self) -> dict[str, object]:
        return self.arguments.leaves()


class NotFinite(NamedTuple):
    name: str
    kind: str  # NaN or Inf.


@dataclass(eq=False)
class Observation:
    """Host copies of what a call did, each by its name."""

    outputs: dict[LeafPath, object]
    inputs: dict[str, object]  # Those that it changed.
    rng: RngState  # Where it left the generators.
    in_place: bool  # It overwrote one input, and returned that.
    arrays: list[Array]  # The outputs themselves. While they live, no kernel is given their memory.
    spans: dict[LeafPath, Span]  # Where the outputs lie, but for the views.
    views: dict[LeafPath, str]  # The outputs that lie in an input's memory, and that input.
    gradients: dict[str, np.ndarray | None] = field(default_factory=dict)
    state: dict[str, np.ndarray | None] = field(default_factory=dict)  # Buffers, weights and `.grad` written.
    saved: dict[str, SavedArray | SavedGradient] = field(default_factory=dict)  # What those held before.
    unpaired: list[str] = field(default_factory=list)  # What the optimised side may keep in another form.
    backward_inputs: dict[str, object] = field(default_factory=dict)  # Those that the backward pass changed.
    changes_output_gradient: bool = False

    @property
    def values(self) -> dict[str, object]:
        return {**dict(self.outputs.items()), **self.inputs, **self.state, **self.gradients}

    @property
    def results(self) -> dict[str, np.ndarray]:
        """The arrays of the forward pass."""
        return {
            name: each for name, each in self.values.items() if is_numeric(each) and not is_gradient(name)
        }

    @property
    def has_gradients(self) -> bool:
        if any(each is not None for each in self.gradients.values()):
            return True
        return any(name.endswith(".grad") and is_numeric(each) for name, each in self.values.items())

    def differences(self, other: "Observation") -> list[str]:
        """The names of what is not the same in both, bit for bit."""
        mine, theirs = self.values, other.values
        return [
            name for name in {**mine, **theirs} if not same(mine.get(name, ABSENT), theirs.get(name, ABSENT))
        ]

    def not_finite(self) -> set[NotFinite]:
        """Which arrays hold a NaN, and which an infinity."""
        found = set()
        for name, values in self.values.items():
            if (
                is_numeric(values)
                and not format_of(values).exact
                and not np.isfinite(wide := real(values)).all()
            ):
                tests = {"NaN": np.isnan, "Inf": np.isinf}
                found |= {NotFinite(name, kind) for kind, test in tests.items() if test(wide).any()}
        return found

    def overwrites(self, earlier: "Observation") -> list[LeafPath]:
        """The outputs of an earlier call whose memory this call has returned with other values."""
        return [
            name
            for name, span in earlier.spans.items()
            if name in self.spans
            and span.meets(self.spans[name])
            and not same(earlier.outputs[name], self.outputs[name])
        ]

    def add_state(self, written: Iterable[SavedArray | SavedGradient], owner: str) -> None:
        for saved in written:
            name = f"{owner} {saved.path}"
            self.state[name], self.saved[name] = _copy(saved.now()), saved

    def add_own_state(self, want: "Observation", counterparts: Counterparts) -> None:
        """Where the optimised side left the reference's arrays alone, look for its own in their place."""
        for name, saved in want.saved.items():
            if name in self.state:
                continue
            twin = counterparts.twin(saved)
            self.state[name] = _copy(twin.now()) if twin else saved.values
            if twin is None and counterparts.wrote_unpaired():
                self.unpaired.append(name)
        if counterparts.has_unpaired_parameters():
            self.unpaired += [
                name
                for name, gradient in self.gradients.items()
                if gradient is None
                and want.gradients.get(name) is not None
                and not name.startswith(gradient_name("input."))
            ]


class Call:
    """One call. Its steps are apart so that the copying can be left out of the time."""

    def __init__(self, inputs: Inputs, arguments: Arguments, backward: Backward | None = None) -> None:
        self._inputs, self._backward = inputs, backward
        self.arguments, self._tracked = backward.track(arguments) if backward else (arguments, {})
        self.arrays = self.arguments.arrays()  # As they are passed: the call may replace those in a cache.
        self.result: object = None
        self._gradients: Mapping[str, Array | None] = {}

    def forward(self, function: Callable[[Arguments], object]) -> None:
        self.result = function(self.arguments)

    def backward(self) -> None:
        if self._backward:
            self._gradients = self._backward.gradients(self.result, self._tracked)

    def gradients(self) -> dict[str, np.ndarray | None]:
        return {
            name: None if each is None else on_host(each).copy() for name, each in self._gradients.items()
        }

    def _changed_inputs(self) -> dict[str, object]:
        before, after = self._inputs.leaves, self.arguments.leaves()
        now = {name: after.get(name, ABSENT) for name in {**before, **after}}
        return {name: _copy(each) for name, each in now.items() if not same(each, before.get(name, ABSENT))}

    def observation(self) -> Observation:
        outputs = {name: _copy(value) for name, value in leaves(self.result, "output").items()}
        changed = self._changed_inputs()
        in_place = len(changed) == 1 and is_array(self.result) and same(*outputs.values(), *changed.values())
        arrays = {name: part for name, part in named_parts(self.result, "output") if is_array(part)}
        spans = {name: span_of(array) for name, array in arrays.items()}
        passed = {name: span_of(array) for name, array in self.arrays.items()}
        views = {
            name: given
            for given, taken in passed.items()
            for name, span in spans.items()
            if span.meets(taken)
        }
        spans = {name: span for name, span in spans.items() if name not in views}
        rng = self._inputs.rng.now()
        return Observation(
            outputs, changed, rng, in_place, [*arrays.values()], spans, views, self.gradients()
        )

    def observe(self, function: Callable[[Arguments], object], later: Arguments | None = None) -> Observation:
        """Both passes. Outputs are copied between them, as a backward kernel may reuse their memory.

        The function is also called on `later` in between, and that result is dropped.
        """
        self.forward(function)
        seen = self.observation()
        if later:
            Call(self._inputs, later.copy(), self._backward).forward(function)
        self.backward()
        seen.gradients = self.gradients()
        if seen.gradients and self._backward:
            seen.changes_output_gradient = self._backward.has_changed_output_gradient()
            changed = self._changed_inputs().items()
            seen.backward_inputs = {name: each for name, each in changed if name not in seen.inputs}
        return seen


def _copy(value: Value) -> Value:
    return value.copy() if isinstance(value, np.ndarray) else value  # type: ignore[return-value]
