"""The reference on one set of arguments: what it returns, and how far rounding alone moves that."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kernlab.numerics.arrays import format_of
from kernlab.numerics.formats import FORMATS, Format
from kernlab.verification.runner import noise
from kernlab.verification.runner.copies import (
    Arguments,
    Pristine,
    assign,
    clone,
    is_dense,
    is_numeric,
    leaves,
    like,
    on_host,
    same,
)
from kernlab.verification.runner.graph import ABSENT, is_array
from kernlab.verification.runner.noise import Scatter
from kernlab.verification.runner.state import Draws, Snapshot

GENTLE_RUNS = 8  # Later nudged runs push harder, and only look for near ties.


@dataclass(frozen=True, eq=False)
class Observation:
    """Copies of what a call returned and of the inputs that it changed, and where it left the generators."""

    outputs: dict[Any, Any]  # By `Path`.
    inputs: dict[str, Any]
    draws: Draws
    in_place: bool  # It overwrote one input, and returned that.

    @classmethod
    def of(cls, result: Any, arguments: Arguments, before: dict[str, Any], draws: Draws) -> "Observation":
        outputs, after = leaves(result, "output"), arguments.leaves()
        now = {name: after.get(name, ABSENT) for name in {**before, **after}}
        changed = {name: value for name, value in now.items() if not same(value, before.get(name, ABSENT))}
        in_place = len(changed) == 1 and is_array(result) and same(outputs["output"], *changed.values())
        return cls(_copies(outputs), _copies(changed), draws.now(), in_place)

    @property
    def values(self) -> dict[str, Any]:
        return {**self.outputs, **self.inputs}

    def repeats(self, other: "Observation") -> bool:
        mine, theirs = self.values, other.values
        return mine.keys() == theirs.keys() and all(same(mine[name], theirs[name]) for name in mine)


def _copies(values: dict[str, Any]) -> dict[str, Any]:
    return {name: each.copy() if isinstance(each, np.ndarray) else each for name, each in values.items()}


class Nudge(NamedTuple):
    draw: int
    gain: int = 1

    def __call__(
        self, values: np.ndarray, which: int, format: Format | None = None, **how: int
    ) -> np.ndarray:
        unit = noise.working_unit(format or format_of(values), 1)
        return noise.nudged(values, self.gain * unit, self.draw, which, **how)


class Oracle:
    """Runs the reference once, and again with nudged inputs only when a mismatch needs explaining.

    `run` calls it, and is told the nudge if there is one. `reset` puts `model` in its first state.
    """

    def __init__(
        self,
        run: Callable[[Arguments, Nudge | None], Any],
        reset: Callable[[], object],
        model: Any,
        pristine: Pristine,
        draws: Draws,
        precision: Format | None,
    ) -> None:
        self._run, self._reset, self._model = run, reset, model
        self.pristine, self.draws, self.precision = pristine, draws, precision
        self.scatters: dict[str, Scatter] = {}
        self.runs, self._probed = 0, False
        self.want = self.observe(draws, pristine.leaves)

    def observe(self, draws: Draws, before: dict[str, Any]) -> Observation:
        """A plain run, with the generators at `draws`. It keeps the inputs that differ from `before`."""
        self._reset()
        draws.restore()
        arguments = self.pristine.arguments.copy()
        return Observation.of(self._run(arguments, None), arguments, before, draws)

    @cached_property
    def _inputs(self) -> dict[int, np.ndarray]:
        return {id(each): on_host(each) for each in self.pristine.arguments.arrays() if is_dense(each)}

    @cached_property
    def _nudgeable(self) -> dict[int, np.ndarray]:
        inputs = enumerate(self._inputs.items())
        return {key: values for at, (key, values) in inputs if noise.can_nudge(values, even_whole=at == 0)}

    def unit(self, out: np.ndarray, ref: np.ndarray) -> float:
        """The rounding error of one step. A result need not be more precise than the first input."""
        given = [format_of(values) for values in self._nudgeable.values()]
        others = (
            [self.precision] if self.precision else given[:1] + [format_of(out)] * (format_of(out) in given)
        )
        longest = (max(each.size // ref.size, *each.shape[-1:], 1) for each in self._inputs.values())
        coarsest = max([format_of(ref), *others], key=lambda each: each.unit)
        return noise.working_unit(coarsest, terms=max(longest, default=1))

    def source_of(self, ref: np.ndarray) -> np.ndarray | None:
        """The first input, if `ref` may have been worked out from it element by element."""
        first = next(iter(self._nudgeable.values()), None)
        alike = first is not None and (first.shape, format_of(first).kind) == (ref.shape, format_of(ref).kind)
        return first if alike else None

    def nudged_run(self, nudge: Nudge, format: Format | None, weights: bool = False) -> dict[str, Any]:
        """The arrays of a nudged run that can be set beside those of the plain one."""

        def moved(array: Any) -> Any:
            if id(array) not in self._nudgeable:
                return clone(array)
            return like(
                array, nudge(self._nudgeable[id(array)], list(self._nudgeable).index(id(array)), format)
            )

        self._reset()
        self.draws.restore()
        arguments = self.pristine.arguments.copy(moved)
        with _nudged_weights(self._model, nudge) if weights else nullcontext():
            try:
                seen = Observation.of(self._run(arguments, nudge), arguments, {}, self.draws).values
            except Exception:  # The reference may insist on exact inputs, such as rows that sum to 1.
                return {}
        wanted = {name: ref for name, ref in self.want.values.items() if is_numeric(ref) and ref.size}
        return {
            n: seen[n] for n, ref in wanted.items() if is_numeric(seen.get(n)) and seen[n].shape == ref.shape
        }

    def measure_noise(self, runs: int) -> None:
        """Bring the number of nudged runs up to `runs`."""
        by_weights = len(self._nudgeable) < max(1, len(self._inputs))  # Token ids cannot be nudged.
        for draw in range(self.runs, runs):
            nudge = Nudge(draw, 1 if draw < GENTLE_RUNS else 4 + 4 * (draw % 2))
            for name, values in self.nudged_run(nudge, self.precision, by_weights and draw > 0).items():
                if name not in self.scatters:
                    self.scatters[name] = Scatter(self.want.values[name])
                if nudge.gain == 1:
                    self.scatters[name].add(values)
                else:
                    self.scatters[name].add_jumps(values, nudge.gain)
            self.runs = draw + 1

    def find_narrower_type(self, name: str) -> bool:
        """Whether the reference rounds to a narrower type inside, as under autocast or with TF32.

        If it does, nudging its inputs up and down by that type's rounding error does not move its output
        by opposite amounts, as it would a smooth function's. That type then becomes the precision.
        """
        ref = self.want.values[name]
        formats = [format_of(each) for each in (ref, *self._nudgeable.values())]
        if (
            self._probed
            or self.precision
            or len(formats) == 1
            or any(f.exact or f.part.bits < 32 for f in formats)
        ):
            return False
        self._probed, middle = True, noise.real(ref)
        for format, curved in (("bfloat16", 0.3), ("float16", 0.3), ("float32", 1e-3)):
            if (narrower := FORMATS[format]).unit <= max(each.unit for each in formats):
                break
            up, down = (self.nudged_run(Nudge(0, sign), narrower).get(name, ref) for sign in (1, -1))
            with np.errstate(all="ignore"):
                up, down = noise.real(up) - middle, noise.real(down) - middle
                moved = np.isfinite(up + down) & ((up != 0) | (down != 0))
                if moved.sum() < 8:
                    continue
                bend, slope, size = (np.quantile(abs(v[moved]), 0.75) for v in (up + down, up - down, middle))
            if curved * slope < bend and slope < 16 * noise.working_unit(narrower, 1) * size:
                self.precision, self.scatters, self.runs = narrower, {}, 0
                return True
        return False


@contextmanager
def _nudged_weights(model: Any, nudge: Nudge) -> Iterator[None]:
    matrices = (each for each in Snapshot(model).arrays if each.values.ndim > 1)
    # An expanded tensor, whose stride is 0, cannot be written.
    weights = [m for m in matrices if noise.can_nudge(m.values) and 0 not in on_host(m.array).strides]
    try:
        for at, each in enumerate(weights):
            assign(each.array, nudge(each.values, at, one_in=12))
        yield
    finally:
        for each in weights:
            each.restore()
