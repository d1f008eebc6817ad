"""What probably went wrong. A guess is stated only if it accounts for the error in a sample."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from kernlab.display.text import show
from kernlab.numerics.arrays import spaced
from kernlab.numerics.diagnosis import regions
from kernlab.numerics.diagnosis.evidence import Evidence, Finding, Sample, replaced, rms, volume
from kernlab.numerics.formats import FORMATS
from kernlab.numerics.histograms import joint_bins, map_axes
from kernlab.numerics.tolerances import automatic

_LONGEST_SHIFT = 128
_LINES = 8  # Rows and columns of a sample. A constant fitted to fewer would explain anything.
_GARBAGE = 8  # Mismatches for each NaN or infinity. Random float16 bits give 32, and an overflow few.
# A label, a type, and the range of RMS errors, in its unit roundoffs, that computing in it leaves.
_NOISE_LEVELS = (
    ("tf32 or float16", FORMATS["float16"], 0.02, 2.5),
    ("bfloat16", FORMATS["bfloat16"], 0.3, 2.5),
    ("float32", FORMATS["float32"], 0.02, 64),
)


def diagnose(evidence: Evidence) -> tuple[Finding, ...]:
    found = evidence.found
    with np.errstate(all="ignore"):
        if found.pattern:
            return tuple(_from_values(evidence)) if found.shape else ()
        # Stale memory holds a few NaNs and infinities by chance, among many other wrong values.
        is_garbage = 0 < _GARBAGE * joint_bins(found).unmatched < found.mismatches
        if is_garbage and (stale := tuple(regions.confined(evidence))):
            return (*stale, *regions.nans(evidence))
        if overflow := tuple(regions.overflow(evidence)):
            return overflow
        blanks = regions.unwritten(evidence) if found.shape else []
        elsewhere = found.mismatches - sum(volume(region) for region, _ in blanks)
        unwritten = [finding for _, finding in blanks]
        nans = [*regions.nans(evidence)]
        if blanks and elsewhere <= 0:
            return (*unwritten, *nans)
        # A shift leaves a blank edge too, so a guess that explains everything comes first.
        guesses = _from_values(evidence) if found.shape else []
        if unwritten and not guesses:
            others = Finding("unwritten", f"At least {elsewhere:,} of the mismatches lie elsewhere.")
            unwritten.append(next(regions.confined(evidence), others))
        return tuple([*(guesses or unwritten), *nans] or regions.confined(evidence))


def _from_values(evidence: Evidence) -> list[Finding]:
    """Try each guess on the whole output, then on the box of mismatches if that is much smaller."""
    small = 4 * volume(evidence.box) <= 3 * evidence.found.size and volume(evidence.box) >= 8
    for region in [evidence.everything, *[evidence.box] * small]:
        sample = Sample(evidence, region)
        if sample.finite.sum() < 4 or not sample.error > 1.2 * sample.noise:
            continue
        for guess in _GUESSES:
            if finding := guess(sample):
                if region is not evidence.everything and finding.cause != "swapped":
                    return [
                        finding._replace(
                            sentence=f"In {regions.describe(evidence, region)}: {finding.sentence}"
                        )
                    ]
                return [finding]
    return []


def _transposed(sample: Sample) -> Finding | None:
    evidence, axes = sample.evidence, map_axes(sample.evidence.found)
    if len(axes) < 2:
        return None
    (down, across), index = axes[-2:], list(sample.index)
    top, left = sample.region[down].start, sample.region[across].start
    height, width = len(sample.region[down]), len(sample.region[across])
    row, column = index[down] - top, index[across] - left
    # A matrix that is not square can only be stored, or read, in the other order.
    for rows, columns in (divmod(row * width + column, height)[::-1], divmod(column * height + row, width)):
        index[down], index[across] = rows + top, columns + left
        if sample.explained_by(evidence.read(evidence.ref, index)):
            how = "is the transpose of the reference" if height == width else "holds the reference transposed"
            return Finding("transposed", f"The output {how}: row-major and column-major are mixed up.")
    return None


def _swapped(sample: Sample) -> Finding | None:
    """The first and the last slice of the box of mismatches."""
    evidence, box, rank = sample.evidence, sample.evidence.box, len(sample.region)
    for axis, span in enumerate(box):
        if (
            len(span) < 2
            or evidence.found.mismatches * len(span) > 2 * volume(box)
            or volume(box) < 4 * len(span)
        ):
            continue
        ends = [Sample(evidence, replaced(box, axis, end), 16) for end in (span[:1], span[-1:])]
        if len(span) > 2 and Sample(evidence, replaced(box, axis, span[1:-1])).wrong.any():
            continue
        if ends[0].explained_by(ends[1].ref) and ends[1].explained_by(ends[0].ref):
            lines = {rank - 1: "Columns", rank - 2: "Rows"}.get(axis, f"Along axis {axis}, slices")
            return Finding("swapped", f"{lines} {span[0]} and {span[-1]} are swapped.")
    return None


def _shifted(sample: Sample) -> Finding | None:
    """Along one axis, or through memory, so that each row runs into the next."""
    evidence, shape = sample.evidence, sample.evidence.found.shape
    if sample.error < 10 * sample.noise:
        return None
    picks = np.unravel_index(spaced(16, sample.out.size), sample.out.shape)
    index = np.broadcast_arrays(*sample.index)
    probes = [each[picks][:, None] for each in index]

    def moved(index: Sequence[np.ndarray], axis: int | None, by: np.ndarray) -> np.ndarray:
        if axis is None:
            flat = (np.ravel_multi_index(index, shape) - by) % math.prod(shape)
            return evidence.read(evidence.ref, np.unravel_index(flat, shape))
        return evidence.read(evidence.ref, replaced(index, axis, (index[axis] - by) % shape[axis]))

    axes = map_axes(evidence.found)
    for axis in [*reversed(axes), *[None] * (len(axes) > 1)]:
        length = math.prod(shape) if axis is None else shape[axis]
        steps = np.arange(1, min(_LONGEST_SHIFT, length // 2) + 1)
        steps = np.stack([steps, -steps], 1).ravel()
        misfit = (
            np.abs(moved(probes, axis, steps) - sample.out[picks][:, None]) / sample.scale[picks][:, None]
        )
        misfit = np.sort(misfit, 0)[: len(misfit) * 3 // 4].mean(0)
        by = steps[np.argmin(np.nan_to_num(misfit, nan=np.inf))]
        if not np.nanmin(misfit, initial=np.inf) < 0.2 * sample.error:
            continue
        # What enters at the edge may be anything.
        source = (np.ravel_multi_index(index, shape) if axis is None else index[axis]) - by
        inside = (source >= 0) & (source < length)
        if (inside & sample.wrong).sum() >= 4 and sample.explained_by(moved(index, axis, by), inside):
            way = "through memory" if axis is None else f"along axis {axis}"
            example = f"element i holds the reference's i {'−' if by > 0 else '+'} {abs(by)}"
            return Finding("shifted", f"The output is shifted by {abs(by)} {way}: {example}.")
    return None


def _truncated(sample: Sample) -> Finding | None:
    hints = sample.evidence.hints
    if hints.out.kind == "complex" or hints.ref.kind == "complex" or hints.ref.exact:
        return None
    steps = (np.abs(sample.out) - np.abs(sample.ref)) / hints.out.ulp(sample.ref)
    steps = steps[(np.abs(sample.ref) > sample.scale / 2) & (sample.out * sample.ref >= 0)]
    if len(steps) < 32 or not -0.62 < steps.mean() < -0.38 or (np.abs(steps + 0.5) < 0.6).mean() < 0.95:
        return None
    # With more bits, an accumulator's own errors are as large. Rounding never cuts off over half an ulp.
    if hints.out.fraction_bits > 10 or (steps < -0.5).mean() < 0.25:
        return None
    return Finding(
        "truncated",
        f"The output is truncated to {hints.out}, not rounded to nearest: it is hardly ever larger in size "
        f"than the reference, and {-steps.mean():.2f} ulp smaller on average.",
    )


def _missing_terms(sample: Sample) -> Finding | None:
    """Find the run of k whose products, taken away or added again, best match the error."""
    evidence, operands = sample.evidence, sample.evidence.operands
    if operands is None or operands.shape != operands.matrices or operands.length < 2:
        return None
    batch = evidence.worst[:-2]
    region = (*(range(at, at + 1) for at in batch), *sample.region[-2:])
    side = min(64, max(8, (1 << 20) // operands.length))
    if side < 64 or region != sample.region:
        sample = Sample(evidence, region, side)
    if min(sample.out.shape) < 4 or sum(sample.out.shape) * operands.length > 1 << 22:
        return None
    a, b = operands.factors(batch, sample.index[-2].ravel(), sample.index[-1].ravel())
    a, b = a / sample.row_scales, b / sample.column_scales.T
    # Without their means, the products of different k are nearly orthogonal.
    centred_a, centred_b = a - a.mean(0), b - b.mean(0)
    norms = (np.abs(centred_a) ** 2).sum(0) * (np.abs(centred_b) ** 2).sum(0)
    matches = ((sample.errors.conj().T @ centred_a) * centred_b).sum(0).real
    for sign, verb in ((-1, "missing from"), (1, "added twice to")):
        gains = np.concatenate([[0], np.cumsum(2 * sign * matches - norms)])
        stop = int(np.argmax(gains - np.minimum.accumulate(gains)))
        start = int(np.argmin(gains[: stop + 1]))
        # Other k disturb the ends of a long run, and kernels' tiles are aligned.
        rounded = [(round(start / n) * n, min(round(stop / n) * n, operands.length)) for n in (8, 32, 128)]
        runs = {(start, stop), *rounded, *((first, operands.length) for first, _ in [(start, 0), *rounded])}
        guesses = {
            run: sign * a[:, slice(*run)] @ b[:, slice(*run)].T for run in sorted(runs) if run[0] < run[1]
        }
        best = min(guesses, key=lambda run: rms(sample.errors - guesses[run]), default=None)
        if best and sample.explained_by(predicted := sample.ref + guesses[best] * sample.scale):
            # With positive inputs, any long run is nearly a fixed share of the whole.
            if sample.residue(predicted) > sample.residue(sample.factor * sample.ref):
                continue
            return Finding("missing_k", _describe_terms(range(*best), operands.length, verb))
    return None


def _describe_terms(run: range, length: int, verb: str) -> str:
    end = "last " if run.stop == length else ""
    if len(run) == 1:
        return f"The {end}product, k = {run[0]}, is {verb} each sum of {length:,}."
    return f"The {end}{len(run):,} products, k = {run[0]} to {run[-1]}, are {verb} each sum of {length:,}."


def _scaled(sample: Sample) -> Finding | None:
    hints = sample.evidence.hints
    # A long sum in an accumulator that truncates is a little too small, too.
    natural = automatic(replace(hints, accumulations=hints.accumulations or 1 << 14))
    allowed = natural.relative + natural.rounding / 2
    factor, weights = sample.factor, sample.finite / sample.scale
    offset = np.vdot(weights, sample.errors) / np.vdot(weights, weights)
    guesses, scaled, added = [], factor * sample.ref, sample.ref + offset
    is_residue = rms(sample.ref) < allowed * sample.evidence.found.typical  # Of sums that cancel.
    is_factor = abs(factor - 1) > allowed and abs(factor) > 1e-30 and not is_residue
    # A factor that leaves more than it predicts only says that the output is small.
    if is_factor and sample.residue(scaled) < sample.residue(0) / 2:
        digits = max(3, 2 - math.floor(math.log10(abs(factor - 1))))
        text = f"The output is the reference times {factor:.{digits}g}"
        if abs(sample.residue(added) - sample.residue(scaled)) <= sample.noise / 2:
            text, added = (
                f"{text}, or plus {offset:.3g}: the reference varies too little to tell which.",
                None,
            )
        else:
            text += ": a scale factor is wrong or missing."
        guesses.append((scaled, Finding("scaled", text)))
    if added is not None and abs(offset) > allowed * np.abs(sample.ref).mean():
        text = f"The output is the reference plus {offset:.3g}: a constant is wrong or missing."
        guesses.append((added, Finding("offset", text)))
    if np.iscomplexobj(sample.ref):
        guesses.append((sample.ref.conj(), Finding("conjugated", "The output is the reference's conjugate.")))
    predicted, finding = min(guesses, key=lambda guess: sample.residue(guess[0]), default=(None, None))
    # A sum that has stalled is nearly constant, and only by chance a multiple of a flat reference.
    if predicted is None or sample.residue(sample.out.mean()) + 1e-12 < 0.8 * sample.residue(predicted):
        return None
    return finding if sample.explained_by(predicted) else None


def _line_constants(sample: Sample) -> Finding | None:
    """Each column, or each row, is off by a constant of its own."""
    if (
        min(sample.out.shape) < _LINES
        or len(map_axes(sample.evidence.found)) < 2
        or sample.wrong.mean() < 0.25
    ):
        return None
    for axis, line, example in ((0, "column", "a bias is missing"), (1, "row", "a mean is wrong")):
        offsets = np.median((sample.out - sample.ref).real, axis, keepdims=True)
        # An output that is level along the line differs from a nearly level reference in the same way.
        follows = (
            sample.residue(sample.ref + offsets) < sample.residue(sample.out.mean(axis, keepdims=True)) / 2
        )
        if follows and sample.explained_by(sample.ref + offsets):
            return Finding("bias", f"Each {line} is off by a constant of its own, as when {example}.")
    return None


def _narrower(sample: Sample) -> Finding | None:
    evidence, hints, out = sample.evidence, sample.evidence.hints, sample.evidence.found.format
    everywhere = sample.region is evidence.everything and not any(regions.confined(evidence))
    if evidence.found.pattern and evidence.found.pattern.name != "noise":
        return None
    if out.exact or not everywhere or min(map(np.count_nonzero, (sample.out, sample.ref))) < 32:
        return None
    promised = max(hints.coarsest, hints.narrowed or out, hints.acc or out, key=lambda each: each.unit)
    for name in ("float8_e4m3fn", "bfloat16", "float16", "float32"):
        format = FORMATS[name]
        fits = [(format.round(each.real) == each.real).all() for each in (sample.out, sample.ref)]
        near = sample.error < min(16 * format.unit, 0.125)
        if fits == [True, False] and promised.unit < format.unit and near and np.ptp(sample.out.real):
            return Finding("narrow", f"Every value fits in {format}: the result passed through that type.")
    if not _is_noise(sample):
        return None
    for words, narrow, least, most in _NOISE_LEVELS:
        if narrow.unit > 4 * promised.unit and least < sample.error / narrow.unit <= most:
            level = f"The errors look like rounding noise of {show(sample.error)} times the typical value"
            return Finding("narrow", f"{level}: that is the accuracy of {words}, not of {promised}.")
    # Without the length of the sums, a few roundings are allowed for, and the range is a guess.
    least, length = (1.3, hints.accumulations) if hints.accumulations else (3, 1024)
    plausible = least * sample.noise < sample.error < out.unit * math.sqrt(length)
    if plausible and promised is out and out.bits == 16 and not hints.acc:
        return Finding(
            "narrow",
            f"The errors look like rounding noise, {sample.error / sample.noise:.1f} times that of one "
            f"rounding: partial results are probably kept in {out}. If that is meant, give kl.compare "
            "acc_dtype= or roundings=.",
        )
    return None


def _is_noise(sample: Sample) -> bool:
    """Whether the errors are everywhere, and follow neither the value nor the row and column."""
    errors, sizes = sample.errors, np.abs(sample.errors)
    if np.quantile(sizes, 0.75) < 0.4 * sample.error:
        return False
    if np.quantile(sizes, 0.25) > 0.6 * sample.error:  # Noise has many small errors, and a fixed step none.
        return False
    ordered = errors.ravel()[np.argsort(sample.ref.real, axis=None)]
    if abs(np.vdot(ordered[1:], ordered[:-1])) > 0.3 * np.vdot(ordered, ordered).real:
        return False
    # A few missing products would leave an error of low rank.
    strengths = np.linalg.svd(errors, compute_uv=False) ** 2
    return len(strengths) < 8 or strengths[len(strengths) // 2 :].sum() > 0.02 * strengths.sum()


_GUESSES: tuple[Callable[[Sample], Finding | None], ...] = (
    _truncated,
    _missing_terms,
    _scaled,
    _swapped,
    _transposed,
    _shifted,
    _line_constants,
    _narrower,
)
