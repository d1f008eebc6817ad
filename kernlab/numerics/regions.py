"""Diagnoses from where the mismatches lie: parts left unwritten, NaNs and overflow."""

import itertools
from collections.abc import Iterator

import numpy as np

from kernlab.display.text import count, show
from kernlab.numerics.evidence import Evidence, Finding, Region, Sample, volume
from kernlab.numerics.histograms import joint_bins, map_axes

_REACH = 1 << 16  # How far a run of equal values is followed, where the box does not settle it.


def describe(evidence: Evidence, region: Region) -> str:
    """A region in words and as an index, such as "the last 3 rows (out[125:128, :])"."""
    shape, axes = evidence.found.shape, map_axes(evidence.found)
    partial = [axis for axis in axes if len(region[axis]) < shape[axis]]
    if not partial:
        return "the whole output"
    nouns = {len(shape) - 2: "row", len(shape) - 1: "column"} if len(axes) > 1 else {axes[0]: "element"}
    inner = [axis for axis in partial if axis in nouns]
    if len(inner) == 1:
        span, noun = region[inner[0]], nouns[inner[0]]
        end = "last" if span.stop == shape[inner[0]] else "first" if span.start == 0 else ""
        words = f"the {end} {noun}" if end and len(span) == 1 else count(len(span), noun)
        return f"{f'the {end} ' if end and len(span) > 1 else ''}{words} ({evidence.name(region)})"
    if len(inner) == 2 and volume(region) > 1:
        height, width = (len(region[axis]) for axis in inner)
        corner = f"row {region[inner[0]].start}, column {region[inner[1]].start}"
        return f"a {height}×{width} tile at {corner} ({evidence.name(region)})"
    return evidence.name(region)


def _same(values: np.ndarray, fill: np.ndarray) -> np.ndarray:
    return (values == fill) | (np.isnan(values) & np.isnan(fill))


def _is_blank(evidence: Evidence, region: Region, fill: np.ndarray) -> bool:
    """Whether a region holds nothing but `fill`, where the reference has something else."""
    if volume(region) < (2 if fill == 0 else 4):
        return False
    sample = Sample(evidence, region, 32)
    if not _same(sample.raw_out, fill).all():
        return False
    # A sum that stalls, or a type that saturates, also gives one value everywhere.
    if fill != 0 and (np.isinf(fill) or (np.abs(sample.raw_ref) >= np.abs(fill)).mean() > 0.95):
        return False
    return bool((~_same(sample.raw_ref, fill)).mean() > 0.2)


def _grow(evidence: Evidence, seed: tuple[int, ...], fill: np.ndarray) -> Region:
    """The run of `fill` through `seed` along each axis, inside the box of mismatches."""
    spans = []
    for axis, (at, span) in enumerate(zip(seed, evidence.box, strict=True)):
        line = np.arange(max(span.start, at - _REACH), min(span.stop, at + _REACH))
        others = line[~_same(evidence.read(evidence.out, (*seed[:axis], line, *seed[axis + 1 :])), fill)]
        start, stop = (
            others[others < at].max(initial=line[0] - 1),
            others[others > at].min(initial=line[-1] + 1),
        )
        spans.append(range(start + 1, stop))
    return tuple(spans)


def _widened(evidence: Evidence, region: Region, fill: np.ndarray) -> Region:
    """Take in nearly all of an axis: elements at the edge may have been right by chance."""
    for axis, whole in enumerate(evidence.everything):
        wider = (*region[:axis], whole, *region[axis + 1 :])
        if len(whole) * 0.75 <= len(region[axis]) < len(whole) and _is_blank(evidence, wider, fill):
            region = wider
    return region


def unwritten(evidence: Evidence) -> Iterator[Finding]:
    """Regions that still hold one value, such as the zeros or NaNs that the buffer began with."""
    box, regions = evidence.box, list[Region]()
    # Ragged edges in both directions make an L, whose two arms end in corners of the box.
    corners = itertools.product(*((span[0], span[-1]) for span in box[-2:]))
    for seed in [*((*evidence.worst[:-2], *corner) for corner in list(corners)[1:3]), evidence.worst]:
        if any(all(at in span for at, span in zip(seed, known, strict=True)) for known in regions):
            continue
        fill = evidence.read(evidence.out, seed)
        if _is_blank(evidence, box, fill):
            region = box
        else:
            region = _grow(evidence, seed, fill)
            if volume(region) < 16 or not _is_blank(evidence, region, fill):
                continue
        regions.append(region := _widened(evidence, region, fill))
        place, value = describe(evidence, region), "NaN" if np.isnan(fill) else show(fill.real.item())
        yield Finding(
            "unwritten", f"{place[0].upper()}{place[1:]} was probably never written: it is all {value}."
        )
    if regions and (rest := evidence.found.mismatches - sum(map(volume, regions))) > 0:
        yield Finding(
            "unwritten", f"At least {count(rest, 'more mismatch', 'more mismatches')} lie elsewhere."
        )


def confined(evidence: Evidence) -> Iterator[Finding]:
    """Mismatches that fill a small region."""
    found, box = evidence.found, evidence.box
    if volume(box) >= 4 and 0.4 * volume(box) <= found.mismatches and volume(box) <= found.size / 2:
        yield Finding(
            "region",
            f"Every mismatch lies in {describe(evidence, box)}. It may hold stale values that were never "
            "overwritten, or have been computed from the wrong addresses.",
        )


def overflow(evidence: Evidence) -> Iterator[Finding]:
    found, format = evidence.found, evidence.found.format
    failed = found.worst_judged[2] > 1
    outs, refs = found.worst_out[failed], found.worst_ref[failed]
    if outs.dtype.kind == "c" or refs.dtype.kind == "c" or format.kind == "bool":
        return
    beyond = np.isfinite(refs) & ((refs > format.highest) | (refs < format.lowest))
    clamped = (outs == format.highest) | (outs == format.lowest)
    gaps = np.abs(outs.astype(float) - refs)
    if beyond[0] and (format.exact or clamped[0] or not np.isfinite(outs[0])):
        effect = "saturates" if clamped[0] else "wraps" if format.exact else f"is {outs[0]}"
        span = f"{format} ends at {show(format.lowest if refs[0] < 0 else format.highest)}"
        yield Finding(
            "overflow", f"Overflow: the reference reaches {show(refs[0])}, {span}, and the output {effect}."
        )
    elif np.isinf(outs[0]) and np.isfinite(refs[0]):
        infinite = count(max(found.inf_count - found.ref_inf_count, 1), "element")
        yield Finding(
            "overflow",
            f"The output is infinite in {infinite} where the reference fits in {format}: an intermediate "
            "value overflowed, or was divided by zero.",
        )
    elif format.exact and len(gaps) > 2:
        for bits in (32, 16, 8):
            if bits < format.bits and (gaps % 2.0**bits == 0).all() and (np.abs(outs) < 2.0**bits).all():
                yield Finding("overflow", f"Overflow: the output wraps around, as if summed in {bits} bits.")
                return


def nans(evidence: Evidence) -> Iterator[Finding]:
    found = evidence.found
    unmatched = joint_bins(found).unmatched
    if unmatched and found.nan_count > found.ref_nan_count:
        listed = found.worst_places[np.isnan(found.worst_out)]
        if unmatched == found.mismatches and volume(evidence.box) < found.size:
            where = f", {'at' if unmatched == 1 else 'all in'} {describe(evidence, evidence.box)}"
        else:
            where = f", the first at {list(found.index_of(listed[0]))}" if len(listed) else ""
        yield Finding("nan", f"The output has {count(found.nan_count, 'NaN')}{where}.")
    if unmatched and found.ref_nan_count:
        advice = (
            "which tests nothing"
            if found.ref_nan_count == found.size
            else "which only equal_nan=True accepts"
        )
        yield Finding("nan", f"The reference itself has {count(found.ref_nan_count, 'NaN')}, {advice}.")
