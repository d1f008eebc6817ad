"""Judging one call, of a part or of the whole model, against the same call of the reference."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kernlab.display.text import join, percent, show, times
from kernlab.numerics.arrays import format_of
from kernlab.numerics.comparison import Comparison, compare
from kernlab.numerics.formats import FORMATS, Format, find_format
from kernlab.verification.runner import noise
from kernlab.verification.runner.copies import (
    Arguments,
    Pristine,
    assign,
    clone,
    is_numeric,
    leaves,
    like,
    on_host,
    same,
)
from kernlab.verification.runner.graph import ABSENT, is_array
from kernlab.verification.runner.noise import Excess, Scatter
from kernlab.verification.runner.state import Draws, Snapshot
from kernlab.verification.tables import FAIL, INCONCLUSIVE, PASS

_DRAWS = (0, 1, 3, 8)  # Nudged runs after which a mismatch is judged again.
_WEAK = 0.2  # Outputs this far apart prove nothing, however much of it the noise explains.
_PATTERNS = {
    "element": "single elements are",
    "row": "whole rows are",
    "column": "whole columns are",
    "column offset": "each column is off by its own constant, as when a bias is missing; that is",
    "row offset": "each row is off by its own constant; that is",
    "scale": "it is scaled; that is",
    "rms": "that is",
}


class Settings(NamedTuple):
    rtol: float | None = None
    atol: float | None = None
    precision: Format | None = None
    equal_nan: bool = False

    @property
    def explicit(self) -> bool:
        return self.rtol is not None or self.atol is not None


@dataclass(frozen=True, eq=False)
class Observation:
    """What a call returned, the inputs that it changed, and where it left the generators. All are copies."""

    outputs: dict[str, Any]
    inputs: dict[str, Any]
    draws: Draws
    in_place: bool  # It returned its first input, overwritten.

    @classmethod
    def of(cls, result: Any, arguments: Arguments, before: dict[str, Any], draws: Draws) -> "Observation":
        outputs, after = leaves(result, "output"), arguments.leaves()
        now = {name: after.get(name, ABSENT) for name in {**before, **after}}
        changed = {name: value for name, value in now.items() if not same(value, before.get(name, ABSENT))}
        first = [*arguments.args, *arguments.kwargs.values()][:1]
        in_place = (
            len(changed) == 1
            and is_array(result)
            and same(outputs["output"], *changed.values())
            and any(map(is_array, first))
        )
        return cls(_kept(outputs), _kept(changed), draws.now(), in_place)

    def repeats(self, other: "Observation") -> bool:
        mine, theirs = {**self.outputs, **self.inputs}, {**other.outputs, **other.inputs}
        return mine.keys() == theirs.keys() and all(same(mine[name], theirs[name]) for name in mine)


def _kept(values: dict[str, Any]) -> dict[str, Any]:
    return {
        name: np.array(value, order="C") if isinstance(value, np.ndarray) else value
        for name, value in values.items()
    }


class Pair(NamedTuple):
    """One array of the output beside the reference's."""

    name: str
    out: np.ndarray
    ref: np.ndarray
    excess: Excess
    unit: float

    def comparison(self, settings: Settings) -> Comparison:
        """The statistics, histograms and diagnosis, with the nearest tolerance that `compare` can state."""
        found = self.excess
        if found.test == "given":
            return compare(self.out, self.ref, rtol=settings.rtol, atol=settings.atol, equal_nan=True)
        if found.test in ("exact", "finite") or not found.sigma:
            return compare(self.out, self.ref, equal_nan=True)
        spread_out = found.ratio > 1 and found.test not in ("element", "row", "column")
        limit = noise.RMS_LIMIT if spread_out else noise.ELEMENT_LIMIT
        atol = max(limit * found.sigma, found.max_error * (found.ratio <= 1))
        made = compare(self.out, self.ref, rtol=limit * self.unit / 2, atol=atol, equal_nan=True)
        tolerance = dataclasses.replace(made.tolerance, source="about what the rounding noise explains")
        return dataclasses.replace(made, tolerance=tolerance)


@dataclass
class Judgement:
    verdict: str
    reason: str | None = None
    pairs: list[Pair] = field(default_factory=list)
    overwritten: list[str] = field(default_factory=list)  # Inputs that only the candidate changed.
    notes: list[str] = field(default_factory=list)
    comparable: bool = True  # False if it is inconclusive whatever other calls show.

    @property
    def worst(self) -> Pair | None:
        return max(self.pairs, key=lambda pair: pair.excess.ratio, default=None)


class Oracle:
    """The reference on one set of arguments. It runs again, nudged, only when a mismatch needs explaining.

    `run` calls the reference, `reset` puts it in its first state, and `shake` gives a context for a nudged run.
    """

    def __init__(
        self,
        run: Callable[[Arguments], Any],
        model: Any,
        pristine: Pristine,
        draws: Draws,
        settings: Settings,
        reset: Callable[[], object],
        shake: Callable[[int], AbstractContextManager[object]] = lambda draw: nullcontext(),
    ) -> None:
        self._run, self._model, self._pristine, self._draws = run, model, pristine, draws
        self._settings, self._reset, self._shake = settings, reset, shake
        self._precision = settings.precision
        self._scatters: dict[str, Scatter] = {}
        self._drawn, self._probed = 0, False
        reset()
        self.want = self._observe(pristine.arguments.copy(), pristine.leaves)

    def _observe(
        self, arguments: Arguments, before: dict[str, Any], draws: Draws | None = None
    ) -> Observation:
        (draws or self._draws).restore()
        return Observation.of(self._run(arguments), arguments, before, self._draws)

    def judge(self, got: Observation, whole: bool, patient: bool = True) -> Judgement:
        """`whole` if this is the model's own output, all of which counts. Without `patient`, fewer runs."""
        judgement = Judgement(PASS)
        arrays = self._line_up(got, whole, judgement)
        if judgement.verdict == PASS:
            judgement.pairs = self._measure(arrays, whole, patient)
            self._conclude(got, judgement, whole)
        if judgement.overwritten and judgement.verdict != FAIL and (whole or not got.in_place):
            judgement.verdict = FAIL
            judgement.reason = f"it changes {join(judgement.overwritten)}, which the reference leaves alone"
        return judgement

    def _line_up(self, got: Observation, whole: bool, judgement: Judgement) -> dict[str, tuple[Any, Any]]:
        """The arrays to compare. A difference in structure fails `judgement`."""
        want, before, arrays = self.want, self._pristine.leaves, {}
        judgement.overwritten = [name for name in got.inputs if name in before and name not in want.inputs]
        mine = {**before, **got.inputs, **got.outputs}
        faults = [
            f"{name} is not in the reference's output"
            for name in got.outputs
            if whole and name not in want.outputs and is_numeric(got.outputs[name])
        ]
        for name, ref in {**want.outputs, **want.inputs}.items():
            out = mine.get(name, ABSENT)
            if name in want.inputs and name not in got.inputs and self._is_scratch(name):
                continue
            if not whole and name != "output" and (out is None or ref is None):
                continue  # Such as attention weights that nobody asked for. If they matter, the model's output shows it.
            if is_numeric(ref) and is_numeric(out):
                if out.shape != ref.shape:
                    faults.append(f"{name} has shape {out.shape}, not {ref.shape}")
                elif ref.size:
                    arrays[name] = out, ref
                    if out.dtype != ref.dtype and ref.ndim:
                        judgement.notes.append(
                            f"{name} is {format_of(out)}, and the reference's is {format_of(ref)}"
                        )
            elif not same(out, ref) and not (out is ABSENT and ref is None):
                faults.append(f"{name} is {_sketch(out)}, not {_sketch(ref)}")
        if faults:
            judgement.verdict, judgement.reason = FAIL, "; ".join(faults[:3])
        return arrays

    def _is_scratch(self, name: str) -> bool:
        """An in-place layer overwrites its input, and need not; a cache is written in part, and must be."""
        before, after = self._pristine.leaves.get(name), self.want.inputs[name]
        if name != next(iter(self._pristine.leaves), None) or name.count(".") > 1 or not is_numeric(before):
            return False
        returns = any(map(is_numeric, self.want.outputs.values()))
        return self.want.in_place or (
            returns and np.shape(before) == np.shape(after) and np.mean(before != after) > 0.25
        )

    def _measure(self, arrays: dict[str, tuple[Any, Any]], whole: bool, patient: bool) -> list[Pair]:
        pairs: dict[str, Pair] = {}
        for name, (out, ref) in arrays.items() if self._settings.explicit else ():
            made = compare(out, ref, rtol=self._settings.rtol, atol=self._settings.atol, equal_nan=True)
            ratio = 0.0 if same(out, ref) else made.max_error_over_tolerance
            if whole or ratio <= 1:
                pairs[name] = Pair(name, out, ref, Excess(ratio, "given", made.max_abs_error), 0.0)
        unsettled = [name for name in arrays if name not in pairs]
        for draws in _DRAWS if patient else _DRAWS[:-1]:
            if unsettled and draws >= min(self._drawn, _DRAWS[-2]):
                self._draw_until(draws)
                pairs |= {name: self._pair(name, *arrays[name]) for name in unsettled}
                unsettled = [
                    name
                    for name in unsettled
                    if pairs[name].excess.ratio > 1 and pairs[name].excess.test != "finite"
                ]
        if unsettled and self._find_narrower_type(unsettled[0]):
            return self._measure(arrays, whole, patient)
        return [pairs[name] for name in arrays]

    def _pair(self, name: str, out: np.ndarray, ref: np.ndarray) -> Pair:
        if same(out, ref):
            return Pair(name, out, ref, Excess(0.0, "rms", 0.0, 0.0), 0.0)
        if (format_of(out).kind == "complex") != (format_of(ref).kind == "complex"):
            out, ref = out.astype(complex), ref.astype(complex)
        if format_of(ref).exact:
            return Pair(name, out, ref, noise.exact_excess(out, ref, self._scatters.get(name)), 0.0)
        # The reference may be more precise than its inputs, and a result need not be.
        known = [format_of(ref), *(format_of(each) for each in self._nudgeable.values())][:2]
        known += [format_of(out)] * any(
            format_of(each) is format_of(out) for each in self._nudgeable.values()
        )
        format = max([known[0], self._precision] if self._precision else known, key=lambda each: each.unit)
        unit = noise.working_unit(format, self._terms(ref.size))
        return Pair(name, out, ref, noise.excess(out, ref, unit, self._scatters.get(name)), unit)

    def _terms(self, outputs: int) -> int:
        """A guess at the length of the longest sum."""
        return max(
            (max(each.size // outputs, *each.shape[-1:], 1) for each in self._inputs.values()), default=1
        )

    @cached_property
    def _inputs(self) -> dict[int, np.ndarray]:
        arrays = self._pristine.arguments.arrays()
        return {id(each): on_host(each) for each in arrays if find_format(each.dtype) and _is_dense(each)}

    @cached_property
    def _nudgeable(self) -> dict[int, np.ndarray]:
        inputs = enumerate(self._inputs.items())
        return {key: values for at, (key, values) in inputs if noise.can_nudge(values, even_whole=at == 0)}

    def _nudged_run(self, draw: int, precision: Format | None, sign: int = 1) -> dict[str, Any]:
        order = {key: at for at, key in enumerate(self._nudgeable)}

        def nudge(array: Any) -> Any:
            if (values := self._nudgeable.get(id(array))) is None:
                return clone(array)
            unit = noise.working_unit(precision or format_of(values), 1)
            return like(array, noise.nudged(values, sign * unit, draw, order[id(array)]))

        try:
            seen = self._observe(self._pristine.arguments.copy(nudge), {})
        except Exception:  # The reference may insist on exact inputs, such as rows that sum to 1.
            return {}
        moved, want = {**seen.outputs, **seen.inputs}, {**self.want.outputs, **self.want.inputs}
        return {
            name: moved[name]
            for name, ref in want.items()
            if is_numeric(ref) and ref.size and is_numeric(moved.get(name)) and moved[name].shape == ref.shape
        }

    def _draw_until(self, draws: int) -> None:
        want = {**self.want.outputs, **self.want.inputs}
        for draw in range(self._drawn, draws):
            # Token ids cannot be nudged, so the weights are.
            by_weights = draw > 0 and len(self._nudgeable) < max(1, len(self._inputs))
            self._reset()
            with _nudged_weights(self._model, draw) if by_weights else nullcontext(), self._shake(draw):
                moved = self._nudged_run(draw, self._precision)
            for name, values in moved.items():
                if name not in self._scatters:
                    self._scatters[name] = Scatter(want[name])
                self._scatters[name].add(values)
            self._drawn = draw + 1

    def _find_narrower_type(self, name: str) -> bool:
        """Whether the reference rounds to a narrower type inside, as under autocast or with TF32.

        If so, moving the inputs up and down by that type's rounding error does not move the output by
        opposite amounts, as it would any smooth function's.
        """
        ref = {**self.want.outputs, **self.want.inputs}[name]
        wide = all(format_of(each).part.bits >= 32 for each in [ref, *self._nudgeable.values()])
        if self._probed or self._precision or format_of(ref).exact or not (wide and self._nudgeable):
            return False
        self._probed, middle = True, noise.real(ref)
        for format in (FORMATS[each] for each in ("bfloat16", "float16", "float32")):
            if format.unit <= format_of(ref).unit:
                break
            up, down = (
                (self._reset(), self._nudged_run(0, format, sign).get(name, ref))[1] for sign in (1, -1)
            )
            with np.errstate(all="ignore"):
                up, down = noise.real(up) - middle, noise.real(down) - middle
                moved = np.isfinite(up + down) & ((up != 0) | (down != 0))
                if moved.sum() < 8:
                    continue
                bent, straight, size = (
                    np.quantile(np.abs(each[moved]), 0.75) for each in (up + down, up - down, middle)
                )
            if (
                bent > (0.02 if format.bits == 32 else 0.3) * straight
                and straight < 16 * noise.working_unit(format, 1) * size
            ):
                self._precision, self._scatters, self._drawn = format, {}, 0
                return True
        return False

    def _conclude(self, got: Observation, judgement: Judgement, whole: bool) -> None:
        worst, pairs = judgement.worst, judgement.pairs
        doubt = None
        if worst and worst.excess.ratio > 1:
            if not self._drew_otherwise(got, worst):
                judgement.verdict, judgement.reason = FAIL, _fault(worst)
                return
            doubt, judgement.comparable = (
                "it draws other random numbers than the reference; switch dropout off",
                False,
            )
        elif not pairs:
            doubt = "the reference returns no array or number to compare"
        elif not any(_has_content(pair.ref) for pair in pairs):
            doubt = "the reference's output is all zeros, NaN or infinite, which proves nothing"
        elif (
            whole
            and not self._settings.equal_nan
            and (nans := [p.name for p in pairs if (p.ref != p.ref).any()])
        ):
            doubt, judgement.comparable = (
                f"both sides have NaN in {join(nans)}; if that is expected, pass equal_nan=True",
                False,
            )
        else:
            doubt = self._too_noisy(pairs)
        if doubt:
            judgement.verdict, judgement.reason = INCONCLUSIVE, doubt

    def _drew_otherwise(self, got: Observation, worst: Pair) -> bool:
        """Whether the mismatch is what other random numbers would cause."""
        if self.want.draws.equals(self._draws) or self.want.draws.equals(got.draws):
            return False
        return 0.4 < self._moves_by_itself(worst, self.want.draws) < 4

    def _moves_by_itself(self, pair: Pair, draws: Draws) -> float:
        """How far another run of the reference is from the first, relative to how far the candidate is."""
        self._reset()
        seen = self._observe(self._pristine.arguments.copy(), {}, draws)
        again = {**seen.outputs, **seen.inputs}.get(pair.name)
        if not is_numeric(again) or np.shape(again) != pair.ref.shape:
            return 1.0
        with np.errstate(all="ignore"):
            own, theirs = (
                np.nansum((noise.real(each) - noise.real(pair.ref)) ** 2.0) for each in (again, pair.out)
            )
            return float(np.sqrt(own / theirs))

    def _too_noisy(self, pairs: list[Pair]) -> str | None:
        for pair in pairs:
            error = pair.excess.relative_error
            if (
                error > min(_WEAK, 300 * pair.unit or _WEAK)
                and self._moves_by_itself(pair, self._draws) > 0.2
            ):
                return f"the reference's own {pair.name} changes from run to run, as much as the candidate differs"
            if error > _WEAK:
                return f"{pair.name} differs by {percent(error)}, but rounding alone moves the reference's as far"
        return None


def _is_dense(array: Any) -> bool:
    return not getattr(array, "is_nested", False) and "sparse" not in str(getattr(array, "layout", ""))


def _has_content(ref: np.ndarray) -> bool:
    values = noise.real(ref).reshape(-1)
    if values.size == 1:
        return bool(np.isfinite(values[0]))
    return (
        any((np.isfinite(part) & (part != 0)).any() for part in (values[:4096], values))
        or format_of(ref).exact
    )


@contextmanager
def _nudged_weights(model: Any, draw: int) -> Iterator[None]:
    weights = [
        each for each in Snapshot(model).arrays if each.values.ndim > 1 and noise.can_nudge(each.values)
    ]
    try:
        for at, each in enumerate(weights):
            unit = noise.working_unit(format_of(each.values), 1)
            assign(each.array, noise.nudged(each.values, unit, draw, at, one_in=12))
        yield
    finally:
        for each in weights:
            each.restore()


def _sketch(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape}" if value.ndim else repr(value.item())
    return "missing" if value is ABSENT else f"{value!r:.40}"


def _fault(pair: Pair) -> str:
    name, found = pair.name, pair.excess
    if found.test == "finite" or not math.isfinite(found.max_error):
        kind = "NaN" if ((pair.out != pair.out) != (pair.ref != pair.ref)).any() else "Inf"
        return f"{name} and the reference differ in where they have {kind}"
    if found.test == "exact":
        return f"{percent(found.relative_error)} of the integers in {name} differ"
    if found.test == "given":
        return f"{name} is off by up to {show(found.max_error)}, which is outside the given tolerance"
    size = f"up to {show(found.max_error)}" + f" ({percent(found.relative_error)} RMS)" * (
        found.relative_error < 100
    )
    return f"{name} is off by {size}; {_PATTERNS[found.test]} {times(found.ratio)} what rounding explains"
