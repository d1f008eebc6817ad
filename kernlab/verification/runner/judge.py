"""The verdict on one call, of a part or of the whole model, against the same call of the reference."""

import dataclasses
import math
from dataclasses import dataclass, field

import numpy as np

from kernlab.display.text import join, percent, show
from kernlab.numerics.arrays import format_of
from kernlab.verification.runner.arguments import ITERATOR
from kernlab.verification.runner.arrays import difference, is_numeric, mean_size, real, same, sample
from kernlab.verification.runner.gradients import is_gradient
from kernlab.verification.runner.graph import ABSENT
from kernlab.verification.runner.observation import Observation
from kernlab.verification.runner.oracle import CANCELLED, WEAK, Oracle
from kernlab.verification.runner.pairs import Pair, measure_pairs
from kernlab.verification.runner.rng import RngState
from kernlab.verification.runner.second_opinion import (
    is_beyond_rounding,
    is_exact,
)
from kernlab.verification.runner.settings import Settings
from kernlab.verification.tables import FAIL, INCONCLUSIVE, PASS

ALL_ZEROS = "the reference's output is all zeros, NaN or infinite, which proves nothing"
_SETTLE = "verify it in a wider type, or give rtol and atol if the reference's rounding is intended"
_SUSPECT_ERROR = 300  # Steps' errors. Rounding rarely adds up to more, so the reference may be unsteady.
_LIKE_OTHER_DRAWS = (0.4, 4)  # The candidate is about as far off as the reference with other random numbers.
_NEGLIGIBLE_GRADIENT = 0.02  # Of the largest gradient of a call.


@dataclass
class Judgement:
    verdict: str
    reason: str | None = None
    pairs: list[Pair] = field(default_factory=list)
    overwritten: list[str] = field(default_factory=list)  # Inputs that only the candidate changed.
    notes: list[str] = field(default_factory=list)
    comparable: bool = True  # False if it is inconclusive whatever other calls show.
    has_gradients: bool = False

    @property
    def worst(self) -> Pair | None:
        return max(self.pairs, key=lambda pair: pair.gravity, default=None)


def judge(got: Observation, oracle: Oracle, settings: Settings, *, whole: bool, patient: bool) -> Judgement:
    """`whole` for the model's own output. Without `patient`, a mismatch gets fewer chances to be noise."""
    judgement = Judgement(PASS, has_gradients=oracle.want.has_gradients)
    arrays = _line_up(got, oracle, whole, judgement)
    if judgement.verdict == PASS:
        judgement.pairs = measure_pairs(arrays, oracle, settings, whole=whole, patient=patient)
        _conclude(got, oracle, settings, whole, judgement)
    before = oracle.inputs.leaves
    judgement.overwritten = [name for name in got.inputs if name in before and name not in oracle.want.inputs]
    # A layer may work in place: if the model needs that input again, its output shows it.
    if judgement.overwritten and judgement.verdict != FAIL and (whole or not got.in_place):
        judgement.verdict = FAIL
        judgement.reason = f"it changes its input ({join(judgement.overwritten)}), and the reference does not"
        name = judgement.overwritten[0]
        judgement.pairs += unchanged_pairs(name, got.inputs[name], before[name])
    want = oracle.want
    spoilt = [name for name in got.backward_inputs if name not in want.inputs | want.backward_inputs]
    if whole and spoilt and judgement.verdict != FAIL:
        judgement.verdict, judgement.overwritten = FAIL, spoilt
        judgement.reason = (
            f"its backward pass changes its input ({join(spoilt)}), and the reference's does not"
        )
        judgement.pairs += unchanged_pairs(spoilt[0], got.backward_inputs[spoilt[0]], before.get(spoilt[0]))
    return judgement


def unchanged_pairs(name: str, now: object, before: object) -> list[Pair]:
    """An array that should have stayed as it was, beside what it was."""
    if is_numeric(now) and is_numeric(before) and now.shape == before.shape and now.size:
        return [Pair.exactly(name, now, before)]
    return []


def _line_up(
    got: Observation, oracle: Oracle, whole: bool, judgement: Judgement
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The arrays to compare, by name. A difference in structure fails `judgement`."""
    want = oracle.want
    names = {name.keys: name for name in want.outputs if name not in got.outputs}
    outputs = {names.get(name.keys, name): out for name, out in got.outputs.items()}
    mine = {**oracle.inputs.leaves, **dataclasses.replace(got, outputs=outputs).values}
    arrays, faults = {}, []
    for name, ref in want.values.items():
        out = mine.get(name, ABSENT)
        if name in got.unpaired or (not whole and _is_optional(name, out, ref, got, want)):
            continue
        if is_gradient(name):
            out, ref = _zeros_for_none(out, ref), _zeros_for_none(ref, out, always=True)
        if not (is_numeric(ref) and is_numeric(out)):
            if not same(None if out is ABSENT and ref is None else out, ref):
                faults.append(_mismatch(name, out, ref))
        elif out.shape != ref.shape:
            faults.append(f"{name} has shape {out.shape}, not {ref.shape}")
        elif ref.size:
            arrays[name] = out, ref
            if out.dtype != ref.dtype and ref.ndim:
                judgement.notes.append(f"{name} is {format_of(out)}, and the reference's is {format_of(ref)}")
    extra = [name for name, out in outputs.items() if name not in want.outputs and is_numeric(out)]
    if extra and whole:
        faults.append(f"the reference has no {join(extra, 3)}")
    if faults:
        judgement.verdict, judgement.reason = FAIL, "; ".join(faults[:3])
    return arrays


def _is_optional(name: str, out: object, ref: object, got: Observation, want: Observation) -> bool:
    """What a layer may leave out. If the model needs it, the model's output shows that."""
    if name in want.inputs:  # An in-place layer's result need not be in its input too.
        return want.in_place and name not in got.inputs
    return name.startswith("output.") and (out is None or ref is None)  # Such as attention weights.


def _zeros_for_none(gradient: object, other: object, always: bool = False) -> object:
    """No gradient is a gradient of zero. If the reference's is not zero, "missing" says it better."""
    if (gradient is None or gradient is ABSENT) and is_numeric(other) and (always or not real(other).any()):
        return np.zeros_like(other)
    return gradient


def _mismatch(name: str, out: object, ref: object) -> str:
    if is_gradient(name) and (out is None or out is ABSENT):
        return f"{name} is missing"
    return f"{name} is {_sketch(out)}, not {_sketch(ref)}"


def _sketch(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape}" if value.ndim else repr(value.item())
    return "missing" if value is ABSENT else f"{value!r:.40}"


def _conclude(
    got: Observation, oracle: Oracle, settings: Settings, whole: bool, judgement: Judgement
) -> None:
    worst, wrong = judgement.worst, [pair for pair in judgement.pairs if pair.wrong]
    if worst and wrong and all(_is_more_exact(pair, oracle) for pair in wrong):
        judgement.verdict = INCONCLUSIVE
        judgement.reason = (
            f"{worst.name} differs by {percent(worst.relative_error)}, but agrees with the reference's run "
            "in float64; if the reference's rounding is not intended, give one that works in a wider type"
        )
        return
    if worst and worst.wrong and not _drew_otherwise(got, oracle, worst):
        judgement.verdict, judgement.reason = FAIL, _fault(worst, got, oracle)
        return
    doubt = _incomparable(got, oracle, settings, whole, judgement)
    judgement.comparable = doubt is None
    if worst is None:
        doubt = doubt or "the reference returns no array or number to compare"
    elif not any(_has_content(pair.ref, zeros_count=oracle.width == 1) for pair in judgement.pairs):
        doubt = doubt or ALL_ZEROS
    else:
        doubt = doubt or next(
            filter(None, (_too_noisy(each, judgement, oracle) for each in judgement.pairs)), None
        )
    if not doubt and (doubt := _beyond_rounding(judgement, oracle)):
        # A layer's other calls may hide the same fault. A model's layers can still vouch for it.
        judgement.comparable = whole
    if doubt:
        judgement.verdict, judgement.reason = INCONCLUSIVE, doubt


def _is_more_exact(pair: Pair, oracle: Oracle) -> bool:
    """A smaller error of the reference's would have counted as noise."""
    return WEAK / 2 < pair.relative_error < math.inf and is_exact(pair, oracle)


def _fault(worst: Pair, got: Observation, oracle: Oracle) -> str:
    want, name = oracle.want, worst.name
    untouched_input = name in want.inputs and name not in got.inputs
    if untouched_input or (name in want.saved and same(worst.out, want.saved[name].values)):
        return f"the reference writes to {name}, and this does not"
    return worst.fault()


def _incomparable(
    got: Observation, oracle: Oracle, settings: Settings, whole: bool, judgement: Judgement
) -> str | None:
    """Why no other call could make this one a PASS."""
    pairs = judgement.pairs
    if any(pair.wrong for pair in pairs):
        return "it draws other random numbers than the reference, so the outputs cannot be compared"
    if whole and not settings.equal_nan and (nans := [p.name for p in pairs if (p.ref != p.ref).any()]):
        return f"both sides have NaN in {join(nans, 3)}; if that is expected, pass equal_nan=True"
    if lazy := [name for name, ref in oracle.want.outputs.items() if ref is ITERATOR]:
        return f"{lazy[0]} is an iterator, which cannot be compared; return a list"
    if got.unpaired:
        doubt = f"{join(got.unpaired, 3)} cannot be compared, as the optimised side has no array of that form"
        if settings.backward or any(name in got.state for name in got.unpaired):
            return doubt
        judgement.notes.append(doubt)
    if whole and settings.backward and not judgement.has_gradients:
        return (
            "the reference gives no gradient to compare; if it refuses one for some inputs, "
            "set `requires_grad` on the others and leave out `backward`"
        )
    return None


def _has_content(ref: np.ndarray, zeros_count: bool) -> bool:
    if format_of(ref).exact:
        return True
    for pick in (sample, real):  # A sample nearly always settles it.
        values = pick(ref)
        if (np.isfinite(values) & ((values != 0) | (zeros_count or ref.size == 1))).any():
            return True
    return False


def _drew_otherwise(got: Observation, oracle: Oracle, worst: Pair) -> bool:
    """Whether the mismatch is about what other random numbers would cause."""
    after = oracle.want.rng
    if after.equals(oracle.inputs.rng) or after.equals(got.rng):
        return False
    low, high = _LIKE_OTHER_DRAWS
    return low < _distance_of_rerun(worst, oracle, after) < high


def _too_noisy(pair: Pair, judgement: Judgement, oracle: Oracle) -> str | None:
    if not pair.noise_share or _is_negligible(pair, judgement, oracle):
        return None
    suspect = pair.relative_error > min(WEAK, _SUSPECT_ERROR * pair.unit or WEAK)
    if suspect and _distance_of_rerun(pair, oracle, oracle.inputs.rng) > WEAK:
        return f"the reference's own {pair.name} changes from run to run, by as much as the two sides differ"
    if (pair.noise_share > WEAK or pair.relative_error > WEAK) and not is_exact(pair, oracle):
        differs = f"{pair.name} differs by {percent(pair.relative_error)}"
        return f"{differs}, but rounding alone moves the reference's as far; {_SETTLE}"
    return None


def _beyond_rounding(judgement: Judgement, oracle: Oracle) -> str | None:
    for pair in judgement.pairs:
        if is_beyond_rounding(pair, oracle) and not _is_negligible(pair, judgement, oracle):
            return (
                f"{pair.name} is off by up to {show(pair.max_error)}, far more than the reference loses in "
                f"{pair.format}, though inputs that were off by a rounding could explain it; {_SETTLE}"
            )
    return None


def _is_negligible(pair: Pair, judgement: Judgement, oracle: Oracle) -> bool:
    """Whether an array is zero but for rounding on both sides, as the gradient of attention's key bias is."""
    if is_gradient(pair.name):
        largest = max(mean_size(sample(each.ref)) for each in judgement.pairs if is_gradient(each.name))
        if max(pair.size, pair.mean_error) < _NEGLIGIBLE_GRADIENT * largest or oracle.width == 2:
            return True
    # In 16 bits such small values are ordinary, unless a norm of one element has left them.
    is_fine = pair.size == 0 or pair.unit < CANCELLED / 4 or oracle.width == 1
    return is_fine and max(pair.size, pair.mean_error) < CANCELLED * oracle.input_size


def _distance_of_rerun(pair: Pair, oracle: Oracle, rng: RngState) -> float:
    """How far another run of the reference lies from its first, if the candidate lies at 1."""
    again = oracle.run_again(dataclasses.replace(oracle.inputs, rng=rng)).values.get(pair.name)
    if not is_numeric(again) or (again.shape, again.dtype) != (pair.ref.shape, pair.ref.dtype):
        return 1.0
    with np.errstate(all="ignore"):
        own, theirs = (np.nansum(np.square(difference(each, pair.ref))) for each in (again, pair.out))
        return float(np.sqrt(own / theirs))
