"""Diagnoses from where the mismatches lie: parts left unwritten, NaNs and overflow."""

import itertools
from collections.abc import Iterator

import numpy as np

from kernlab.display.text import count, join, show
from kernlab.numerics.diagnosis.evidence import Evidence, Finding, Region, lattice, replaced, volume
from kernlab.numerics.histograms import joint_bins, map_axes, nearest_fixed

_REACH = 1 << 16  # How far a run of equal values is followed, where the box does not settle it.
_FILLED, _FEWEST = 0.4, 4  # The share and the number of mismatches in a region that is wrong as a whole.
_MOST_REGIONS = 4  # More do not fit in a sentence.
_LARGEST_READ = 1 << 20  # A larger cluster is named by its cells of the map.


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
    index = lattice(region, 32)
    if not _same(evidence.read(evidence.out, index), fill).all():
        return False
    refs = evidence.read(evidence.ref, index)
    # A sum that stalls, or a type that saturates, also gives one value everywhere.
    if fill != 0 and (np.isinf(fill) or (np.abs(refs) >= np.abs(fill)).mean() > 0.95):
        return False
    # So does any wrong formula, where the reference is level.
    if fill != 0 and not np.isnan(fill):
        low, high = np.quantile(refs.real, [0.05, 0.95], method="nearest")
        if high - low < evidence.found.format.ulp(high):
            return False
    underflows = (fill == 0) & (np.abs(refs) < evidence.found.format.smallest)
    return bool((~_same(refs, fill) & ~underflows).mean() > 0.2)


def _grow(evidence: Evidence, seed: tuple[int, ...], fill: np.ndarray) -> Region:
    """The run of `fill` through `seed` along each axis, inside the box of mismatches."""
    spans = []
    for axis, (at, span) in enumerate(zip(seed, evidence.box, strict=True)):
        line = np.arange(max(span.start, at - _REACH), min(span.stop, at + _REACH))
        others = line[~_same(evidence.read(evidence.out, replaced(seed, axis, line)), fill)]
        before, after = others[others < at], others[others > at]
        spans.append(range(before.max(initial=line[0] - 1) + 1, after.min(initial=line[-1] + 1)))
    region = tuple(spans)
    # A run goes on too far where its neighbours are zeros by chance, as after a ReLU.
    for share, axis, end in itertools.product((0.75, 0.99), range(len(region)), (0, -1)):
        for _ in range(min(len(region[axis]) - 1, 12)):
            edge = lattice(replaced(region, axis, range(region[axis][end], region[axis][end] + 1)), 8)
            if _same(evidence.read(evidence.out, edge), fill).mean() > share:
                break
            region = replaced(region, axis, region[axis][:-1] if end else region[axis][1:])
    return region


def _widened(evidence: Evidence, region: Region, fill: np.ndarray) -> Region:
    """Move edges out to those of the array, or to multiples of 8: the last few may be right by chance."""
    for axis, length in enumerate(evidence.found.shape):
        span = region[axis]
        stop = length if length - span.stop < 16 else -(-span.stop // 8) * 8
        for wider in (range(span.start, stop), range(span.start // 8 * 8, stop)):
            candidate = replaced(region, axis, wider)
            if wider != region[axis] and len(span) > 8:
                added = [range(wider.start, span.start), range(span.stop, wider.stop)]
                rims = (lattice(replaced(region, axis, rim), 16) for rim in added if rim)
                if all(_same(evidence.read(evidence.out, rim), fill).all() for rim in rims):
                    region = candidate
    return region


def unwritten(evidence: Evidence) -> list[tuple[Region, Finding]]:
    """Regions that still hold one value, such as the zeros or NaNs that the buffer began with."""
    found, box, blanks = evidence.found, evidence.box, list[tuple[Region, Finding]]()
    seeds = [found.index_of(place) for place in found.worst_places[found.worst_ratios > 1]]
    # Ragged edges in both directions make an L, whose two arms end in corners of the box.
    corners = list(itertools.product(*((span[0], span[-1]) for span in box[-2:])))[1:3]
    for seed in [*((*seeds[0][:-2], *corner) for corner in corners), *seeds[::3]]:
        if any(all(at in span for at, span in zip(seed, known, strict=True)) for known, _ in blanks):
            continue
        fill = evidence.read(evidence.out, seed)
        region = box
        if not _is_blank(evidence, box, fill):
            region = _grow(evidence, seed, fill)
            if volume(region) < 32 or not _is_blank(evidence, region, fill):
                continue
        region, value = _widened(evidence, region, fill), _value(fill)
        sentence = f"Probably unwritten: {describe(evidence, region)}, where every element is {value}."
        blanks.append((region, Finding("unwritten", sentence)))
    return blanks


def _value(value: np.ndarray) -> str:
    return "NaN" if np.isnan(value) else show(value.real.item())


def _clusters(failures: np.ndarray, cells: Region) -> Iterator[Region]:
    """Boxes of the map's cells around its separate groups of mismatches."""
    failed = failures[tuple(slice(span.start, span.stop) for span in cells)] > 0
    if not failed.any():
        return
    for axis, span in enumerate(cells):
        layers = np.moveaxis(failed, axis, 0).reshape(len(span), -1)
        is_used, touch = layers.any(1), (layers[1:] & layers[:-1]).any(1)
        if not touch.all():
            starts, stops = (
                np.flatnonzero(is_used & ~np.r_[False, touch]),
                np.flatnonzero(is_used & ~np.r_[touch, False]),
            )
            for start, stop in zip(starts, stops, strict=True):
                yield from _clusters(failures, replaced(cells, axis, span[start : stop + 1]))
            return
    yield cells


def _tightened(evidence: Evidence, cells: Region) -> Region | None:
    """The elements of a cluster that are wrong, if they fill a box."""
    found = evidence.found
    spans = zip(cells, found.cell_lengths, found.shape, strict=True)
    region = tuple(range(span.start * cell, min(span.stop * cell, length)) for span, cell, length in spans)
    if volume(region) <= _LARGEST_READ:
        out, ref = (evidence.read(each, np.ix_(*region)) for each in (evidence.out, evidence.ref))
        rtol, atol = nearest_fixed(found)
        wrong = np.nonzero(~(np.abs(out - ref) <= atol + rtol * np.abs(ref)) & ~_same(out, ref))
        if len(wrong[0]):
            region = tuple(span[at.min() : at.max() + 1] for span, at in zip(region, wrong, strict=True))
    mismatches = found.cell_failures[tuple(slice(span.start, span.stop) for span in cells)].sum()
    return region if _is_filled(region, mismatches) else None


def _is_filled(region: Region, mismatches: int) -> bool:
    return mismatches >= max(_FEWEST, _FILLED * volume(region))


def confined(evidence: Evidence) -> Iterator[Finding]:
    """Mismatches that fill a small region, or a few."""
    found = evidence.found
    whole_map = tuple(map(range, found.cell_failures.shape))
    clusters = list(itertools.islice(_clusters(found.cell_failures, whole_map), _MOST_REGIONS + 1))
    filled = [evidence.box] if _is_filled(evidence.box, found.mismatches) else []
    if 1 < len(clusters) <= _MOST_REGIONS:
        apart = [region for cells in clusters if (region := _tightened(evidence, cells))]
        filled = apart if len(apart) == len(clusters) else filled
    if filled and sum(map(volume, filled)) <= found.size / 2:
        yield Finding(
            "region",
            f"Every mismatch lies in {join(describe(evidence, region) for region in filled)}. "
            f"{'It' if len(filled) == 1 else 'They'} may hold stale values that were never overwritten, "
            "or have been computed from the wrong addresses.",
        )


def overflow(evidence: Evidence) -> Iterator[Finding]:
    found, format = evidence.found, evidence.found.format
    failed = found.worst_ratios > 1
    outs, refs = found.worst_out[failed], found.worst_ref[failed]
    if outs.dtype.kind == "c" or refs.dtype.kind == "c" or format.kind == "bool":
        return
    beyond = np.isfinite(refs) & ((refs > format.highest) | (refs < format.lowest))
    clamped = outs[0] == (format.lowest if refs[0] < 0 else format.highest)
    wrapped = format.exact and beyond[0] and (int(outs[0]) - round(refs[0].item())) % 2**format.bits == 0
    gaps = np.abs(outs.astype(float) - refs)
    if beyond[0] and (wrapped or clamped or not np.isfinite(outs[0])):
        effect = "saturates" if clamped else "wraps" if wrapped else f"is {outs[0]}"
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
    elif format.exact and len(gaps) > 2 and outs.any():
        for bits in (32, 16, 8):
            if bits < format.bits and (gaps % 2.0**bits == 0).all() and (np.abs(outs) < 2.0**bits).all():
                yield Finding("overflow", f"Overflow: the output wraps around, as if summed in {bits} bits.")
                return


def nans(evidence: Evidence) -> Iterator[Finding]:
    found = evidence.found
    unmatched = joint_bins(found).unmatched
    failed = found.worst_ratios > 1
    in_out, in_ref = (failed & np.isnan(each) for each in (found.worst_out, found.worst_ref))
    listed = found.worst_places[in_out & ~in_ref]
    if len(listed) or (unmatched and found.nan_count > found.ref_nan_count):
        if found.nan_count == found.mismatches == unmatched and volume(evidence.box) < found.size:
            where = f", {'at' if unmatched == 1 else 'all in'} {describe(evidence, evidence.box)}"
        else:
            where = f", the first at {list(found.index_of(listed[0]))}" if len(listed) else ""
        yield Finding("nan", f"The output has {count(found.nan_count, 'NaN')}{where}.")
    if in_ref.any():
        if found.ref_nan_count == found.size:
            advice = "which tests nothing"
        elif len(alone := found.worst_places[in_ref & ~in_out]):
            advice = f"and the output has none at {list(found.index_of(alone[0]))}"
        else:
            advice = "which only equal_nan=True accepts"
        yield Finding("nan", f"The reference itself has {count(found.ref_nan_count, 'NaN')}, {advice}.")
