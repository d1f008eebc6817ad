"""The reference on one set of inputs: what it does, and how far rounding alone moves that."""

import math
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from kernlab.numerics.arrays import format_of
from kernlab.numerics.formats import FORMATS, Format
from kernlab.verification.runner import residues
from kernlab.verification.runner.arguments import Arguments
from kernlab.verification.runner.arrays import (
    Array,
    difference,
    is_dense,
    is_numeric,
    is_tensor,
    mean_size,
    on_host,
    quietly,
    real,
    same,
    sample,
    with_values,
)
from kernlab.verification.runner.gradients import is_gradient
from kernlab.verification.runner.observation import Inputs, NotFinite, Observation
from kernlab.verification.runner.perturbation import Perturbation, can_perturb, working_unit
from kernlab.verification.runner.rows import jumped
from kernlab.verification.runner.state import SavedArray
from kernlab.verification.runner.torch_modes import approximating, computing_in

WEAK = 0.2  # Outputs that rounding moves by this share of their size prove nothing.
_FLOAT32, _FLOAT64 = FORMATS["float32"], FORMATS["float64"]
_NARROW_FLOATS = (FORMATS["bfloat16"], FORMATS["float16"], _FLOAT32)
_SMALL_UPDATE = 0.25  # An output this near to an input, as a share of its size, is an update of that input.
_LEAST_UPDATE_IN_16_BITS, _LEAST_UPDATE_IN_32_BITS = 0.75, 8  # In unit roundoffs of the value.
_TINY_UPDATE = 16  # In steps' errors.
_TIE_GAINS = (4, 8, 1)  # How many times as hard the runs that look for near ties push.
_FIRST_TIE_DRAW = 99  # After those of the gentle runs.
_GRADIENT_GAIN = 4  # Only in 32 and 64 bits, where it is still far below any fault.
_FIRST_WEIGHTS_DRAW = 3
_APPROXIMATED_RUNS = 2
_FEW = 16
_SOURCE_SHARE = 1 / 8  # Of an input's rounding error, that reaches a tiny result worked out from it.
_WORST_RETYPED_ERROR = 1024  # Unit roundoffs. A run in another type that is further off has broken down.
CANCELLED = 2.0**-10  # Of the inputs' size: what float32 may leave of terms that cancel, after a division.
_RESIDUE = 2.0**-16  # Of the inputs' size: one rounding in float32, divided by the root of a usual epsilon.
# The reference rounds to a type if the even part of its response to that type's errors exceeds this share
# of the odd part. A smooth function's own curvature gives less.
_CURVATURES = {"bfloat16": 0.3, "float16": 0.3, "float32": 1e-3}


class Reference(Protocol):
    """A model or one of its parts, in the state that a check starts from."""

    @property
    def weights(self) -> Sequence[SavedArray]: ...

    def observe(
        self, arguments: Arguments, perturbation: Perturbation | None, around: AbstractContextManager[object]
    ) -> Observation:
        """Put the first state back, and call it within `around`."""


class Oracle:
    """Runs the reference once, and again with other rounding errors only when a mismatch needs explaining.

    Those runs are as right as the first, and `baselines` holds their arrays by name.
    """

    def __init__(self, reference: Reference, inputs: Inputs, precision: Format | None) -> None:
        self._reference, self.inputs, self.precision = reference, inputs, precision
        self.baselines: dict[str, list[np.ndarray]] = {}
        self.own_errors: dict[str, list[np.ndarray]] = {}  # Of those, the runs on unmoved inputs.
        self._done: set[tuple[str, str]] = set()  # Which kind of run has been made for which name.
        self._before_ties: dict[str, list[np.ndarray]] = {}  # The baselines in which no row was pushed.
        self._following: dict[tuple[str, str], bool] = {}  # By the names of a result and of an input.
        self._unwidened: dict[str, dict[str, np.ndarray]] = {}  # By the names of a format and of an array.
        self.want = self.run_again()

    def run_again(self, inputs: Inputs | None = None) -> Observation:
        inputs = inputs or self.inputs
        inputs.rng.restore()
        return self._reference.observe(inputs.arguments.copy(), None, nullcontext())

    @cached_property
    def not_finite(self) -> set[NotFinite]:
        return self.want.not_finite()

    @cached_property
    def _dense_inputs(self) -> dict[str, np.ndarray]:
        arrays = self.inputs.arguments.arrays()
        return {name: on_host(array) for name, array in arrays.items() if is_dense(array)}

    @cached_property
    def _rounded_inputs(self) -> dict[str, np.ndarray]:
        """Those that carry rounding errors."""
        inputs = enumerate(self._dense_inputs.items())
        return {name: values for at, (name, values) in inputs if can_perturb(values, even_whole=at == 0)}

    @cached_property
    def input_size(self) -> float:
        """The typical size of the float inputs, and at most 1."""
        return min(1.0, max((mean_size(sample(each)) for each in self._rounded_inputs.values()), default=0.0))

    @property
    def width(self) -> float:
        """The length of the first float input's rows. A norm is 0 at width 1, and its gradient at width 2."""
        first = next(iter(self._rounded_inputs.values()), None)
        return math.inf if first is None or first.ndim == 0 else first.shape[-1]

    def working_format(self, out: np.ndarray, ref: np.ndarray) -> Format:
        """The coarsest type that is fair. By default, a result need be no finer than the first input."""
        given = [format_of(values).part for values in self._rounded_inputs.values()]
        fair = [format_of(ref).part, *([self.precision] if self.precision else given[:1])]
        if format_of(out).part in given:
            fair.append(format_of(out).part)
        return max(fair, key=lambda each: each.unit)

    def is_wide_sum(self, out: np.ndarray, ref: np.ndarray) -> bool:
        """Whether both sides reduce a narrower first input to a wide result, as a loss or a norm does."""
        if self.precision or not self._is_reduction(ref):
            return False
        narrow = format_of(next(iter(self._rounded_inputs.values()))).unit
        return all(0 < format_of(each).unit < narrow for each in (out, ref))

    def _is_reduction(self, ref: np.ndarray) -> bool:
        first = next(iter(self._rounded_inputs.values()), None)
        return first is not None and ref.size * _FEW <= first.size

    def longest_sum(self, ref: np.ndarray) -> int:
        """How many terms an element of `ref` may be the sum of."""
        lengths = (max(each.size // ref.size, *each.shape[-1:], 1) for each in self._dense_inputs.values())
        return max(lengths, default=1)

    def start_of(self, name: str, ref: np.ndarray) -> np.ndarray | None:
        """The values that `ref` is a small update of, in place or not."""
        if name in self.want.saved:
            start = self.want.saved[name].values
            return start if start is not None and _update_share(ref, start) < _SMALL_UPDATE else None
        return self._rounded_inputs.get(self._updated_input(name, ref))

    def _updated_input(self, name: str, ref: np.ndarray) -> str:
        if is_gradient(name) or name in self.want.saved:
            return ""
        # A result that is within rounding of an input, as a second norm's is, need be no update of it.
        roundings = _LEAST_UPDATE_IN_32_BITS if format_of(ref).bits >= 32 else _LEAST_UPDATE_IN_16_BITS
        least = 0.0 if name in self.want.inputs else roundings * format_of(ref).unit
        shares = {each: _update_share(ref, start) for each, start in self._rounded_inputs.items()}
        near = (each for each, share in shares.items() if least < share < _SMALL_UPDATE)
        return next((each for each in near if self._follows(name, each)), "")

    def _follows(self, name: str, input_name: str) -> bool:
        """Whether a result stays near an input that is doubled. A norm is near its input only by chance."""
        if (name, input_name) not in self._following:
            arguments = self.inputs.arguments
            with quietly():
                array = with_values(
                    arguments.arrays()[input_name], 2 * real(self._rounded_inputs[input_name])
                )
                run = partial(
                    self._reference.observe, arguments.copy({input_name: array}), None, nullcontext()
                )
                result = self._arrays([name], run).get(name)
            share = math.inf if result is None else _update_share(result, on_host(array))
            # If the reference refuses that input or overflows, nothing speaks against an update.
            self._following[name, input_name] = not 2 * _SMALL_UPDATE < share < math.inf
        return self._following[name, input_name]

    def _arrays(self, names: Collection[str], run: Callable[[], Observation]) -> dict[str, np.ndarray]:
        """The arrays of another run that can be set beside those of the first."""
        self.inputs.rng.restore()
        try:
            seen, wanted = run().values, self.want.values
        except Exception:  # The reference may insist on exact inputs, such as rows that sum to 1.
            return {}
        found = {name: seen.get(name) for name in names}
        return {
            n: each
            for n, each in found.items()
            if is_numeric(each) and each.shape == np.asarray(wanted[n]).shape
        }

    def _moved_inputs(self, perturbation: Perturbation) -> Arguments:
        arrays = self.inputs.arguments.arrays()
        moved = {
            name: perturbation.of_array(arrays[name], at) for at, name in enumerate(self._rounded_inputs)
        }
        return self.inputs.arguments.copy(moved)

    def perturbed(self, perturbation: Perturbation, weights: bool = False) -> Observation:
        around = perturbation.of_weights(self._reference.weights) if weights else nullcontext()
        return self._reference.observe(self._moved_inputs(perturbation), perturbation, around)

    def _response(self, name: str, perturbation: Perturbation) -> np.ndarray:
        """How far an array moves with the inputs alone. Moving the parts' outputs too would be rounding."""
        ref, moved = np.asarray(self.want.values[name]), self._moved_inputs(perturbation)
        run = self._arrays([name], lambda: self._reference.observe(moved, None, nullcontext()))
        return difference(run.get(name, ref), ref)

    def _perturbed_arrays(self, names: Collection[str], perturbation: Perturbation) -> dict[str, np.ndarray]:
        has_ids = len(self._rounded_inputs) < max(1, len(self._dense_inputs))
        # Later runs move the weights in any case, as a kernel that folds or packs them rounds them anew.
        wanted = perturbation.draw >= (1 if has_ids else _FIRST_WEIGHTS_DRAW)
        weights = wanted and not self._writes_weights
        return self._arrays(names, lambda: self.perturbed(perturbation, weights))

    def _from_the_same_start(self, name: str, values: np.ndarray, perturbation: Perturbation) -> np.ndarray:
        """Take out of a tiny update's run how far its start was moved, which would drown the update."""
        ref = np.asarray(self.want.values[name])
        updated = self._updated_input(name, ref)
        start = self._rounded_inputs.get(updated)
        if start is None or _update_share(ref, start) > _TINY_UPDATE * working_unit(format_of(ref)):
            return values
        moved = perturbation.of_values(start, list(self._rounded_inputs).index(updated))
        return real(values) - difference(moved, start)

    @cached_property
    def _writes_weights(self) -> bool:
        return any(isinstance(each, SavedArray) and each.array.ndim > 1 for each in self.want.saved.values())

    def _not_yet(self, kind: str, names: Collection[str]) -> list[str]:
        new = [name for name in names if (kind, name) not in self._done]
        self._done.update((kind, name) for name in new)
        return new

    def add_perturbed_runs(self, names: Collection[str], runs: int) -> None:
        """Bring the number of runs with inputs that are off by a rounding error up to `runs`."""
        for draw in range(runs):
            if new := self._not_yet(f"draw {draw}", names):
                perturbation = Perturbation(draw, self._gain_for(new), self.precision)
                for name, values in self._perturbed_arrays(new, perturbation).items():
                    known = self.baselines.setdefault(name, [])
                    # Early in the list, since the rule takes the patterns that it allows from there.
                    at = 1 if draw == _FIRST_WEIGHTS_DRAW else len(known)
                    known.insert(at, self._from_the_same_start(name, values, perturbation))

    def _gain_for(self, names: Collection[str]) -> int:
        """A weight's gradient is a sum of few, very unequal products, so its errors have a long tail."""
        values = self.want.values
        refs = [np.asarray(values[name]) for name in names]
        is_fine = all(self.working_format(ref, ref).unit <= _FLOAT32.unit for ref in refs)
        return _GRADIENT_GAIN if is_fine and all(map(is_gradient, names)) else 1

    def add_input_errors(self, names: Collection[str]) -> None:
        """In `x * (1 + erf(x))`, a tiny result carries the rounding error of `x`. No run shows that."""
        source = next(iter(self._rounded_inputs.values()), None)
        for name in self._not_yet("input errors", names):
            ref = self.want.values[name]
            if source is None or not is_numeric(ref) or ref.shape != source.shape:
                continue
            if format_of(ref).kind == format_of(source).kind == "float" and self.start_of(name, ref) is None:
                scale = np.fmin(_SOURCE_SHARE * np.abs(real(source)), mean_size(ref))
                unit = working_unit(self.working_format(ref, ref))
                self.baselines[name] = [
                    real(each) + Perturbation(draw).signs(source, 0, 1) * unit * scale
                    for draw, each in enumerate([*self.baselines.get(name, []), ref])
                ]

    def add_residues(self, names: Collection[str]) -> None:
        inputs = list(self._rounded_inputs.values())
        gradients = [each for each in self.want.gradients.values() if each is not None]
        for name in self._not_yet("residues", names):
            ref = np.asarray(self.want.values[name])
            if self.width == 1 and not real(ref).any():
                self.allow_residue(name, _RESIDUE * self.input_size)
            elif is_gradient(name):
                self.allow_residue(name, residues.of_gradient(ref, gradients, inputs))
            elif self._is_reduction(ref):
                self.allow_residue(name, residues.of_reduction(ref, inputs[0]))

    def allow_residue(self, name: str, size: float | np.ndarray) -> None:
        """Let the elements of an array have errors of about this size."""
        ref = np.asarray(self.want.values[name])
        if format_of(ref).kind == "float" and np.any(size):
            signs = np.random.default_rng(0).choice([-1.0, 1.0], ref.shape)
            # First, since the rule takes the patterns that it allows from the first baselines.
            self.baselines.setdefault(name, []).insert(0, np.asarray(real(ref) + signs * size))

    def add_retyped_runs(self, names: Collection[str]) -> None:
        """Run in float64, which shows the reference's own error, and with float64 as narrow as is fair.

        Where terms cancel, as in a norm of one element, moving the inputs shows nothing of that error.
        """
        floats = {
            name: self._floats[name] for name in self._not_yet("retyped", names) if name in self._floats
        }
        if not floats:
            return
        narrow = max(
            (self.working_format(each, each) for each in floats.values()), key=lambda each: each.unit
        )
        if narrow is _FLOAT64:
            return
        for run in (self.in_float64, self._retyped(narrow, instead_of=[_FLOAT64])):
            for name in filter(run.__contains__, floats):
                if self._is_sound(name, run[name], floats[name], narrow):
                    self.baselines.setdefault(name, []).insert(0, run[name])
                    self.own_errors.setdefault(name, [run[name]])

    @cached_property
    def in_float64(self) -> dict[str, np.ndarray]:
        """The float arrays of a run with no rounding to speak of. Empty if there can be no such run."""
        return self._retyped(_FLOAT64, instead_of=_NARROW_FLOATS)

    def with_every_step_in(self, format: Format) -> dict[str, np.ndarray]:
        """Those of a run that widens nothing."""
        if format.name not in self._unwidened:
            wider = [each for each in (_FLOAT32, _FLOAT64) if each.unit < format.unit]
            self._unwidened[format.name] = self._retyped(format, instead_of=wider)
        return self._unwidened[format.name]

    @cached_property
    def _floats(self) -> dict[str, np.ndarray]:
        arrays = {name: each for name, each in self.want.values.items() if is_numeric(each)}
        return {name: each for name, each in arrays.items() if format_of(each).kind == "float"}

    def add_approximated_runs(self, names: Collection[str]) -> None:
        """A position times a frequency magnifies the frequency's last bit, which no input has moved."""
        names = self._not_yet("approximated", names)
        for draw in range(_APPROXIMATED_RUNS if names and self._uses_torch else 0):
            run = partial(self._reference.observe, self.inputs.arguments.copy(), None, approximating(draw))
            found = self._arrays(names, run)
            moved = {name: each for name, each in found.items() if not same(each, self.want.values[name])}
            if not moved:
                return
            for name, values in moved.items():
                self.baselines.setdefault(name, []).append(values)
                self.own_errors.setdefault(name, []).append(values)

    @property
    def _uses_torch(self) -> bool:
        return any(map(is_tensor, [*self.inputs.arguments.arrays().values(), *self.want.arrays]))

    def _is_sound(self, name: str, retyped: np.ndarray, ref: np.ndarray, narrow: Format) -> bool:
        """Whether a run in another type shows rounding errors, and no overflow or unstable formula."""
        size, error = mean_size(ref), mean_size(difference(retyped, ref))
        if is_gradient(name) or size < CANCELLED * self.input_size:  # Noise that drowns it is judged later.
            return 0 < error < math.inf and (is_gradient(name) or error < WEAK * self.input_size)
        return 0 < error <= min(WEAK, _WORST_RETYPED_ERROR * narrow.unit) * size

    def _retyped(self, target: Format, instead_of: Sequence[Format]) -> dict[str, np.ndarray]:
        want = self.want
        if not all(map(is_gradient, [*want.inputs, *want.state])) or not want.rng.equals(self.inputs.rng):
            return {}  # Writes would go to converted copies, and random numbers may depend on the type.
        return self._arrays(self._floats, partial(self._observe_retyped, target, instead_of))

    def _observe_retyped(self, target: Format, instead_of: Sequence[Format]) -> Observation:
        arguments = self.inputs.arguments
        if self._uses_torch:
            around = computing_in(target, instead_of)
            # Each use of a narrow input would round its own gradient, and what they leave would be lost.
            widens = target is _FLOAT64 and self.want.has_gradients
            return self._reference.observe(
                arguments.copy(self._wide_tensors() if widens else {}), None, around
            )
        if target is not _FLOAT64:
            return self.want
        wide = {
            name: arguments.arrays()[name] for name, v in self._rounded_inputs.items() if v.dtype.kind != "c"
        }
        wide = {name: array.astype(np.float64) for name, array in wide.items()}
        return self._reference.observe(arguments.copy(wide), None, nullcontext())

    def _wide_tensors(self) -> dict[str, Array]:
        arrays = self.inputs.arguments.arrays()
        return {
            name: array.detach().double().requires_grad_(array.requires_grad)
            for name in self._rounded_inputs
            if is_tensor(array := arrays[name]) and array.is_floating_point()
        }

    def add_near_ties(self, names: Collection[str], runs: int) -> bool:
        """Push harder, and keep only rows that jump, as at a near tie in a top-k. True if any has jumped."""
        for draw in range(runs):
            new = self._not_yet(f"tie {draw}", [name for name in names if name in self.baselines])
            if not new:
                continue
            gain = _TIE_GAINS[draw % len(_TIE_GAINS)]
            push = Perturbation(_FIRST_TIE_DRAW + draw, gain, self.precision, splits_ties=True)
            for name, moved in self._perturbed_arrays(new, push).items():
                ref, values = np.asarray(self.want.values[name]), self._from_the_same_start(name, moved, push)
                gentle = self._before_ties.setdefault(name, list(self.baselines[name]))
                has_jumped = jumped(ref, values, gentle, push.gain)
                if has_jumped.any():
                    self._done.add(("jumped", name))
                    self.baselines[name].append(np.where(has_jumped, values, ref.astype(values.dtype)))
        return any(("jumped", name) in self._done for name in names)

    def has_near_ties(self, name: str) -> bool:
        """It searches on a copy, since further baselines would change what has passed by these."""
        # A flip that reaches a gradient shows more plainly in the output.
        names = [name, *(filter(self._floats.__contains__, self.want.outputs) if is_gradient(name) else ())]
        if any(("jumped", each) in self._done for each in names):
            return True
        scratch = Oracle(self._reference, self.inputs, self.precision)
        scratch.add_perturbed_runs(names, runs=8)
        return scratch.add_near_ties(names, runs=8)

    def find_narrower_type(self, name: str) -> bool:
        """Whether the reference rounds to a narrower type inside, as under autocast or with TF32.

        If it does, moving its inputs up and down by that type's rounding error does not move its output
        by opposite amounts, as it would a smooth function's. That type then becomes the precision.
        """
        ref = np.asarray(self.want.values[name])
        formats = [format_of(each) for each in (ref, *self._rounded_inputs.values())]
        if self.precision or len(formats) == 1 or any(each.exact or each.part.bits < 32 for each in formats):
            return False
        for format, curvature in _CURVATURES.items() if self._not_yet("narrower", [""]) else ():
            narrower = FORMATS[format]
            if narrower.unit <= max(each.unit for each in formats):
                break
            up, down = (self._response(name, Perturbation(0, sign, narrower)) for sign in (1, -1))
            with np.errstate(all="ignore"):
                moved = np.isfinite(up + down) & ((up != 0) | (down != 0))
                if moved.sum() < _FEW / 2:
                    continue
                even, odd, size = (
                    np.quantile(abs(v[moved]), 0.75) for v in (up + down, up - down, real(ref))
                )
            if curvature * odd < even and odd < _FEW * working_unit(narrower) * size:
                self.precision, self.baselines, self.own_errors, self._done = narrower, {}, {}, set()
                self._before_ties = {}
                return True
        return False


def _update_share(ref: np.ndarray, start: np.ndarray) -> float:
    """The size of `ref - start` as a share of that of `ref`; infinite if they are not floats of one shape."""
    if start.shape != ref.shape or not format_of(start).kind == format_of(ref).kind == "float":
        return math.inf
    with np.errstate(all="ignore"):
        share = float(np.abs(sample(ref) - sample(start)).sum() / np.abs(sample(ref)).sum())
    return share if share >= 0 else math.inf
