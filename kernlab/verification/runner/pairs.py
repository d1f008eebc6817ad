"""Setting each array beside the reference's, under the rule of `kl.compare`, fed with measured noise."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from kernlab.display.text import percent, show
from kernlab.numerics.arrays import format_of, widen
from kernlab.numerics.formats import FORMATS, Format
from kernlab.numerics.noise import Baselines
from kernlab.numerics.result import Comparison, compare
from kernlab.verification.runner.arrays import difference, mean_size, same
from kernlab.verification.runner.gradients import is_gradient
from kernlab.verification.runner.oracle import CANCELLED, WEAK, Oracle
from kernlab.verification.runner.perturbation import working_unit
from kernlab.verification.runner.rows import as_rows, row_errors
from kernlab.verification.runner.settings import Settings

_HOPELESS = 100  # Times its tolerance, an error is too large for another ordinary run to explain.
_LONG_SUM = 4096  # From this many terms on, a sum's error outgrows what a step is allowed in any case.
_LIKE_A_BASELINE = 4  # Times its offsets: as much as a kernel that rounds its weights anew may show.
_FEW_ROWS = 16
_FAR = 8  # Times the noise, a row's error is no rounding.


@dataclass(frozen=True, eq=False)
class Pair:
    """One array beside the reference's. `format` is the coarsest type that a kernel may have worked in."""

    name: str
    out: np.ndarray
    ref: np.ndarray
    judged: Comparison | None = None  # None if the two are the same, bit for bit.
    format: Format | None = None

    @classmethod
    def exactly(cls, name: str, out: np.ndarray, ref: np.ndarray) -> "Pair":
        return cls(name, out, ref, compare(out, ref, rtol=0, atol=0, equal_nan=True))

    @cached_property
    def comparison(self) -> Comparison:
        if self.judged is not None:
            return self.judged
        made = compare(self.out, self.ref, equal_nan=True)
        return made if made.passed else compare(self.out, self.ref, rtol=0, atol=0, equal_nan=True)

    @property
    def wrong(self) -> bool:
        return self.judged is not None and not self.judged.passed

    @property
    def ratio(self) -> float:
        """The error over the tolerance."""
        return 0.0 if self.judged is None else self.judged.max_error_over_tolerance

    @property
    def max_error(self) -> float:
        return 0.0 if self.judged is None else self.judged.max_abs_error

    @property
    def mean_error(self) -> float:
        return 0.0 if self.judged is None else self.judged.mean_abs_error

    @property
    def noise_share(self) -> float:
        return 0.0 if self.judged is None else self.judged.noise_share

    @property
    def unit(self) -> float:
        """The relative error that one step may have; 0 for integers and under a given tolerance."""
        return working_unit(self.format) if self.format else 0.0

    @cached_property
    def size(self) -> float:
        return mean_size(self.ref)

    @property
    def relative_error(self) -> float:
        return self.mean_error / self.size if self.size else math.inf

    @property
    def gravity(self) -> tuple[bool, bool, float]:
        """A wrong output explains wrong gradients, so it is told first."""
        return self.wrong, self.wrong and not is_gradient(self.name), self.ratio

    def wrong_everywhere(self, oracle: Oracle) -> bool:
        """Whether nearly every row is far out, so that no near tie can be to blame."""
        errors = row_errors(self.out, self.ref)
        if len(errors) < _FEW_ROWS or format_of(self.ref).exact:
            return False
        noise = [np.median(row_errors(each, self.ref)) for each in oracle.baselines.get(self.name, [])[:3]]
        return bool(np.quantile(errors, 0.05) > _FAR * max([self.unit * self.size / 2, *noise]))

    def fault(self) -> str:
        made = self.comparison
        if not math.isfinite(self.max_error):
            out, ref = widen(self.out), widen(self.ref)
            if (np.isfinite(ref) & ~np.isfinite(out)).any():
                kind = "NaN" if (np.isfinite(ref) & np.isnan(out)).any() else "Inf"
                return f"{self.name} has {kind} where the reference is finite"
            return f"{self.name} differs where the reference has NaN or Inf"
        if format_of(self.ref).exact:
            return f"{percent(float(np.mean(self.out != self.ref)))} of the integers in {self.name} differ"
        text = f"{self.name} is off by up to {show(self.max_error)}"
        if 0 < self.relative_error < _HOPELESS:
            text += f" ({percent(self.relative_error)} on average)"
        if made.mismatches == 0:
            return f"{text}, and {made.reason}"
        limit = "what rounding explains" if self.format else "the given tolerance"
        if self.ratio > 1e9:
            return f"{text}, far beyond {limit}"
        return f"{text}, which is {show(float(f'{self.ratio:.3g}'))}× {limit}"

    def diagnosis(self, without: str | None = None) -> list[str]:
        """Sentences on what probably went wrong, `without` those of one cause."""
        if not self.wrong:
            return []
        made = self.comparison
        found = [text for text, cause in zip(made.diagnosis, made.causes, strict=True) if cause != without]
        is_wide = 0 < self.unit < FORMATS["float16"].unit
        if is_wide and ("narrow" in made.causes or self._looks_narrower()):
            found.append("If a narrower type is intended, name it with `precision=`.")
        return found

    def _looks_narrower(self) -> bool:
        return self.unit < format_of(self.out).unit and self.relative_error < 10 * format_of(self.out).unit


def measure_pairs(
    arrays: Mapping[str, tuple[np.ndarray, np.ndarray]],
    oracle: Oracle,
    settings: Settings,
    *,
    whole: bool,
    patient: bool,
) -> list[Pair]:
    """A given tolerance decides for the `whole` model. A layer passes if that or its noise lets it.

    Unless `patient`, a mismatch gets fewer chances to be noise.
    """
    pairs: dict[str, Pair] = {}
    for name, (out, ref) in arrays.items():
        if same(out, ref):
            pairs[name] = Pair(name, out, ref)
        elif settings.has_tolerance:
            made = compare(out, ref, rtol=settings.rtol, atol=settings.atol, equal_nan=True)
            if whole or made.passed:
                pairs[name] = Pair(name, out, ref, made)
    unsettled = [name for name in arrays if name not in pairs]
    pairs |= _with_noise({name: arrays[name] for name in unsettled}, oracle, whole, patient)
    slightly_off = (name for name in unsettled if pairs[name].wrong and pairs[name].relative_error < WEAK)
    if (name := next(slightly_off, "")) and oracle.find_narrower_type(name):
        return measure_pairs(arrays, oracle, settings, whole=whole, patient=patient)
    return [pairs[name] for name in arrays]


def _with_noise(
    arrays: Mapping[str, tuple[np.ndarray, np.ndarray]], oracle: Oracle, whole: bool, patient: bool
) -> dict[str, Pair]:
    """Baselines only widen the tolerance, so they are added until every array passes or there are no more."""
    pairs = {name: _judged(name, *each, oracle) for name, each in arrays.items()}

    def wrong() -> list[str]:
        return [name for name, pair in pairs.items() if pair.wrong and math.isfinite(pair.max_error)]

    for add_baselines in _sources_of_noise(oracle, patient, lambda: [pairs[name] for name in wrong()]):
        known = {name: len(oracle.baselines.get(name, ())) for name in wrong()}
        if not known:
            break
        add_baselines(list(known))
        for name, count in known.items():
            baselines = oracle.baselines.get(name, [])
            if len(baselines) > count and (whole or _may_explain(baselines, pairs[name])):
                pairs[name] = _judged(name, *arrays[name], oracle)
    return pairs


def _may_explain(baselines: Sequence[np.ndarray], pair: Pair) -> bool:
    """Whether baselines bear on a layer's error. Only those with column offsets can excuse a lost bias.

    Later layers and gradients mix columns, so there any noise may turn into such offsets.
    """
    if is_gradient(pair.name) or pair.judged is None or pair.judged.pattern != "column_offset":
        return True

    def offset(values: np.ndarray) -> float:
        errors = np.nan_to_num(difference(values, pair.ref), posinf=0, neginf=0)
        return float(np.linalg.norm(errors.reshape(-1, errors.shape[-1]).mean(axis=0)))

    return offset(pair.out) <= _LIKE_A_BASELINE * max(map(offset, baselines))


def _sources_of_noise(
    oracle: Oracle, patient: bool, wrong: Callable[[], list[Pair]]
) -> Iterator[Callable[[list[str]], object]]:
    """From the cheapest to the dearest."""
    yield partial(oracle.add_perturbed_runs, runs=1)
    if not patient and all(_is_hopeless(pair, oracle) for pair in wrong()):
        return
    # Where a 16-bit activation saturates, its gradient is exactly 0 however its inputs are moved.
    if any(is_gradient(pair.name) and pair.unit >= FORMATS["float16"].unit for pair in wrong()):
        yield oracle.add_retyped_runs
    yield partial(oracle.add_perturbed_runs, runs=3)
    yield oracle.add_input_errors
    yield oracle.add_residues
    yield oracle.add_retyped_runs
    yield oracle.add_approximated_runs
    if not patient or any(pair.wrong_everywhere(oracle) for pair in wrong()):
        return
    yield partial(oracle.add_perturbed_runs, runs=8)
    yield partial(oracle.add_near_ties, runs=8)
    if oracle.add_near_ties([pair.name for pair in wrong()], runs=8):
        yield partial(oracle.add_near_ties, runs=48)


def _is_hopeless(pair: Pair, oracle: Oracle) -> bool:
    """Where terms cancel, the reference may be all rounding error, and only float64 shows that."""
    is_cancelled = max(pair.size, pair.mean_error) < CANCELLED * oracle.input_size
    return pair.ratio > _HOPELESS and pair.relative_error > pair.unit and not is_cancelled


def _judged(name: str, out: np.ndarray, ref: np.ndarray, oracle: Oracle) -> Pair:
    baselines = oracle.baselines.get(name, [])
    if format_of(ref).exact:
        return Pair(name, out, ref, compare(out, ref, baseline=_all_of(baselines), equal_nan=True))
    format, judged_out, judged_ref = oracle.working_format(out, ref), out, ref
    if (format_of(out).kind == "complex") != (format_of(ref).kind == "complex"):
        judged_out, judged_ref, baselines = widen(out).astype(complex), widen(ref).astype(complex), []
    elif format_of(out).exact or format_of(out).unit > format.unit:  # A narrower output earns no allowance.
        judged_out = out.astype(ref.dtype)
    start, compute = oracle.start_of(name, ref), format if format.unit > format_of(judged_out).unit else None
    if compute and oracle.is_wide_sum(out, ref):
        # Its terms' errors average out, as the baselines show. Only the sum may be rounded as they are.
        baselines, compute = [widen(ref) * (1 + compute.unit / 2), *baselines], None

    def judge(
        pick: Callable[[np.ndarray], np.ndarray] = np.asarray,
        accumulations: int | None = None,
        runs: Sequence[np.ndarray] = baselines,
    ) -> Comparison:
        return compare(
            pick(judged_out),
            pick(judged_ref),
            baseline=_all_of([pick(each) for each in runs]),
            start=None if start is None else pick(start),
            compute_dtype=compute,
            accumulations=accumulations,
            equal_nan=True,
        )

    made = judge()
    if not made.passed and format.bits >= 32 and (terms := oracle.longest_sum(ref)) > _LONG_SUM:
        made = judge(accumulations=terms) or made
    # Moved inputs show nothing of what comes from integers, as angles do, and only thin out those runs.
    if not made.passed and name in oracle.own_errors:
        made = judge(runs=oracle.own_errors[name]) or made
    # Equal rows, as of padding, have equal errors, which are one error and no pattern.
    if not made.passed and made.mismatches == 0 and (rows := _distinct_rows(out, ref)) is not None:
        made = judge(lambda values: as_rows(values)[rows]) or made
    return Pair(name, out, ref, made, format)


def _all_of(baselines: list[np.ndarray]) -> Baselines | None:
    return Baselines(baselines) if baselines else None


def _distinct_rows(out: np.ndarray, ref: np.ndarray) -> np.ndarray | None:
    """The first of each set of rows that are equal on both sides; None if few rows repeat."""
    ours, theirs = as_rows(out), as_rows(ref)
    if ours.shape[1] < _FEW_ROWS:  # Short rows are equal by chance.
        return None
    first: dict[int, int] = {}
    for at in range(len(ours)):
        first.setdefault(hash(ours[at].tobytes() + theirs[at].tobytes()), at)
    return np.array(list(first.values())) if len(first) < len(ours) - _FEW_ROWS / 4 else None
