"""The scan on the CPU: one pass over memory, a tile at a time, in loops that vectorise."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from kernlab.jit import jit
from kernlab.numerics import rule as element
from kernlab.numerics import tiling as t
from kernlab.numerics.arrays import format_of, to_numpy
from kernlab.numerics.machine import bits, from_bits, inlined, inner, load, load_float, prefetch, summing
from kernlab.numerics.places import cell_of_row, locate, tile_bounds
from kernlab.numerics.scale import FACTOR, SCRATCH_ROWS, local_scale
from kernlab.numerics.tiling import Code, Memory, Rule, Tally, Tiling

_MOST_THREADS = 8  # Memory is the limit by then, and each thread holds 4 MB.
_ELEMENTS_PER_TASK = 1 << 19
# The rows of the buffer for one run of elements, which stays in the first-level cache.
_OUT, _OUT2, _REF, _REF2, _ERROR, _SCALE, _RATIO, _PEAK, _FAILED = range(9)


@inlined
def _fill(into: Any, count: int, address: int, step: int, code: int) -> None:
    for at in range(count):
        into[at] = load_float(address, at * step, code)


@inner
def _read(
    sources: Any, source: int, axes: Any, row: int, rows: int, column: int, width: int, count: int, into: Any
) -> None:
    """Decode `count` elements, which are `width` from each of `rows` rows, to float64."""
    code, step = sources[source, t.CODE], sources[source, t.STRIDES + len(axes) - 1]
    if sources[source, t.FLAT] and width == axes[-1, 0]:
        rows, width = 1, count
    for line in range(rows):
        address, part = locate(sources, source, axes, row + line, column), into[line * width :]
        if code == Code.FLOAT64:
            _fill(part, width, address, step, Code.FLOAT64)
        elif code == Code.FLOAT32:
            _fill(part, width, address, step, Code.FLOAT32)
        elif code == Code.FLOAT16:
            _fill(part, width, address, step, Code.FLOAT16)
        elif code == Code.BFLOAT16:
            _fill(part, width, address, step, Code.BFLOAT16)
        else:
            for at in range(width):
                part[at] = load(address, at * step, code, sources[source, t.TABLE])


@inner
def _fetch_ahead(sources: Any, axes: Any, row: int, column: int, count: int) -> None:
    """A tile's rows are too short for the processor to see a stream in them."""
    for source in range(t.REF + 1):
        if sources[source, t.STRIDES + len(axes) - 1] == 1:
            address = locate(sources, source, axes, row, column)
            for offset in range(0, count * sources[source, t.ITEMSIZE], 64):
                prefetch(address + offset)


@inner
def _subtract(run: Any, refs: Any, count: int, rule: Any, totals: Any) -> None:
    unusual = varied = False
    if rule.paired:
        for at in range(count):
            out, out2 = run[_OUT, at], run[_OUT2, at]
            run[_ERROR, at] = element.paired_difference(out, run[_REF, at], out2, run[_REF2, at], rule)
            run[_OUT, at] = element.whole(out, out2, rule)
    for at in range(0 if rule.paired else count):
        run[_ERROR, at] = abs(run[_OUT, at] - refs[at])
        unusual |= not run[_ERROR, at] < math.inf
    for at in range(count if unusual else 0):
        run[_ERROR, at] = element.difference(run[_OUT, at], refs[at], rule)
    if unusual or rule.paired:
        out_nans = out_infs = ref_nans = ref_infs = 0
        for at in range(count):
            out_nans += math.isnan(run[_OUT, at])
            out_infs += math.isinf(run[_OUT, at])
            ref_nans += math.isnan(refs[at])
            ref_infs += math.isinf(refs[at])
        totals[t.OUT_NANS] += out_nans
        totals[t.OUT_INFS] += out_infs
        totals[t.REF_NANS] += ref_nans
        totals[t.REF_INFS] += ref_infs
    for at in range(0 if totals[t.VARIED] else count):
        varied |= refs[at] != rule.first
    totals[t.VARIED] += varied


@summing
def _judge(run: Any, refs: Any, count: int, rule: Any, keys: Any, tally: Any) -> float:
    """Fill in each element's error over tolerance and its bins; return the largest of the former."""
    absolute = relative = ulps = used = peak = 0
    total = 0.0
    for at in range(count):
        error, size = run[_ERROR, at], element.magnitude(refs[at])
        slack, rounding = element.allowance(size, run[_SCALE, at], rule)
        ratio = run[_RATIO, at] = element.ratio(error, slack + rounding)
        keys[0, at], keys[1, at] = element.joint_bin(error, size), element.ratio_bin(ratio)
        total += error
        absolute, peak = max(absolute, bits(error)), max(peak, bits(ratio))
        relative = max(relative, bits(element.relative(error, size)))
        ulps = max(ulps, bits(element.ulps(error, size, rule)))
        used = max(used, bits(element.relative(error - rounding, slack)))
    tally.totals[t.ERROR_SUM] += total
    for kind, largest in enumerate((absolute, relative, ulps, used)):
        tally.maxima[kind] = max(tally.maxima[kind], from_bits(largest))
    return from_bits(peak)


@inner
def _count(keys: Any, count: int, joint: Any, ratios: Any) -> None:
    for at in range(count):
        joint[keys[0, at]] += 1
        ratios[keys[1, at]] += 1


@inlined
def _outranks(ratio: float, place: int, worst: Any, slot: int) -> bool:
    return ratio > worst[t.RATIO, slot] or (ratio == worst[t.RATIO, slot] and place < worst[t.PLACE, slot])


@inner
def _rank(run: Any, refs: Any, count: int, start: int, rule: Any, tally: Any) -> None:
    """Keep the worst elements in order; of equals, the first. Backwards, so that a rising error is cheap."""
    worst = tally.worst
    for at in range(count - 1, -1, -1):
        ratio, place, slot = run[_RATIO, at], start + at, t.WORST
        while slot and _outranks(ratio, place, worst, slot - 1):
            slot -= 1
        if slot < t.WORST:
            for moved in range(t.WORST - 1, slot, -1):
                for field in range(t.RATIO + 1):
                    worst[field, moved] = worst[field, moved - 1]
            slack, rounding = element.allowance(element.magnitude(refs[at]), run[_SCALE, at], rule)
            worst[t.PLACE, slot], worst[t.ERROR, slot] = place, run[_ERROR, at]
            worst[t.TOLERANCE, slot], worst[t.RATIO, slot] = slack + rounding, ratio


@inlined
def _stretch(box: Any, axis: int, low: int, high: int) -> None:
    box[axis, 0], box[axis, 1] = min(box[axis, 0], low), max(box[axis, 1], high)


@inner
def _mark_failures(run: Any, count: int, axes: Any, row: int, left: int, width: int, box: Any) -> None:
    for line in range((count + width - 1) // width):
        ratios, first, last = run[_RATIO, line * width :], width, -1
        for at in range(min(width, count - line * width)):
            failed = ratios[at] > 1
            run[_FAILED, at] += failed
            first, last = min(first, at if failed else width), max(last, at if failed else -1)
        if last >= 0:
            rest = row + line
            _stretch(box, len(axes), rest * axes[-1, 0] + left + first, rest * axes[-1, 0] + left + last)
            _stretch(box, len(axes) - 1, left + first, left + last)
            for axis in range(len(axes) - 2, -1, -1):
                _stretch(box, axis, rest % axes[axis, 0], rest % axes[axis, 0])
                rest //= axes[axis, 0]


@inner
def _flush(run: Any, count: int, cell: int, shift: int, left: int, width: int, tally: Any) -> None:
    """Move what a band of rows gathered, column by column, into the cells of the map."""
    for start in range(width, count, width):
        others = run[_PEAK, start:]
        for at in range(min(width, count - start)):
            run[_PEAK, at] = max(run[_PEAK, at], others[at])
    start = 0
    while start < min(width, count):
        stop = min(width, ((((left + start) >> shift) + 1) << shift) - left)
        peaks, counts, peak, failed = run[_PEAK, start:], run[_FAILED, start:], 0, 0
        for at in range(stop - start):
            peak, failed = max(peak, bits(peaks[at])), failed + int(counts[at])
        place, start = cell + ((left + start) >> shift), stop
        tally.cell_peaks[place] = max(tally.cell_peaks[place], from_bits(peak))
        tally.cell_failures[place] += failed
    for at in range(count):
        run[_PEAK, at] = run[_FAILED, at] = 0.0


@inner
def _read_reference(sources: Any, axes: Any, bounds: Any, count: int, rule: Any, run: Any, tile: Any) -> None:
    top, height, left, width = bounds
    _read(sources, np.int64(t.REF), axes, top, height, left, width, count, tile)
    for line in range(height if rule.paired else 0):
        some = min(width, count - line * width)
        _read(sources, np.int64(t.REF2), axes, top + line, np.int64(1), left, width, some, run[_REF2])
        for at in range(some):
            tile[line * width + at] = element.whole(tile[line * width + at], run[_REF2, at], rule)
    for at in range(count, height * width):  # The last row of a folded vector may be short.
        tile[at] = 0.0


@jit(_nrt=False, no_cfunc_wrapper=True)
def _scan_tiles(
    first: int, stop: int, sources: Any, axes: Any, size: int, rule: Any, tally: Any, scratch: Any
) -> None:
    tile, run, keys, rows, columns = scratch
    length, local = axes[-1, 0], rule.scaled > 0 and not rule.spread
    for number in range(first, stop):
        top, height, left, width = bounds = tile_bounds(axes, size, number)
        ahead, _, ahead_left, _ = tile_bounds(axes, size, number + 1)
        present = min(height * width, size - top * length)
        _read_reference(sources, axes, bounds, present, rule, run, tile)
        if local:
            local_scale((tile, width), height, width, rule, rows, columns)
        line = band_end = cell = filled = 0
        while line < height:
            if line == band_end:
                cell, same = cell_of_row(axes, top + line)
                band_end, filled = min(line + same, height), 0
            row, lines = top + line, min(max(t.TILE_WIDTH // width, 1), band_end - line)
            refs, count = tile[line * width :], min(lines * width, present - line * width)
            _fetch_ahead(sources, axes, ahead + line, ahead_left, count)
            for source in range(t.REF2 + 1 if rule.paired else 1):
                buffer = run[(_OUT, _REF, _OUT2, _REF2)[source]]
                _read(sources, source, axes, row, lines, left, width, count, buffer)
            if rule.spread:
                _read(sources, np.int64(t.SPREAD), axes, row, lines, left, width, count, run[_SCALE])
            for each in range(lines if local else 0):
                scales, factor = run[_SCALE, each * width :], rows[FACTOR, line + each]
                for at in range(width):
                    scales[at] = factor * columns[FACTOR, at]
            _subtract(run, refs, count, rule, tally.totals)
            peak = _judge(run, refs, count, rule, keys, tally)
            _count(keys, count, tally.joint, tally.ratios)
            start = row * length + left
            if _outranks(peak, start, tally.worst, t.WORST - 1):
                _rank(run, refs, count, start, rule, tally)
            if peak > 1:
                _mark_failures(run, count, axes, row, left, width, tally.box)
            for at in range(count):
                run[_PEAK, at] = max(run[_PEAK, at], run[_RATIO, at])
            line, filled = line + lines, max(filled, count)
            if line == band_end:
                _flush(run, filled, cell, axes[-1, 1], left, width, tally)


def memory_of(array: Any) -> Memory:
    array = to_numpy(array)
    if not (array.dtype.isnative and array.flags.aligned) or any(
        step % array.itemsize for step in array.strides
    ):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    strides = tuple(stride // array.itemsize for stride in array.strides)
    return Memory(array.ctypes.data, strides, format_of(array), array)


def scan(tiling: Tiling, out: Any, ref: Any, spread: Any, rule: Rule) -> list[Tally]:
    """Judge every element. Each thread returns a tally of its own."""
    memories = [memory_of(each) for each in (out, ref, spread) if each is not None]
    sources = tiling.sources(memories, lambda format: t.byte_values(format.name).ctypes.data)
    tiles = tiling.tiles
    step = max(1, _ELEMENTS_PER_TASK * tiles // tiling.size)
    starts = iter(range(0, tiles, step))

    def work() -> Tally:
        tally = tiling.tally()
        scratch = (
            np.empty(t.TILE_HEIGHT * t.WIDEST_TILE),
            np.zeros((_FAILED + 1, t.WIDEST_TILE)),
            np.empty((2, t.WIDEST_TILE), np.uint32),
            np.empty((SCRATCH_ROWS, t.TILE_HEIGHT)),
            np.empty((SCRATCH_ROWS, t.WIDEST_TILE)),
        )
        for start in starts:
            _scan_tiles(
                start, min(start + step, tiles), sources, tiling.axes, tiling.size, rule, tally, scratch
            )
        return tally

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    helpers = min(cores, _MOST_THREADS, -(-tiles // step)) - 1
    if not helpers:
        return [work()]
    with ThreadPoolExecutor(helpers) as pool:
        others = [pool.submit(work) for _ in range(helpers)]
        try:
            return [work(), *(other.result() for other in others)]
        finally:
            list(starts)  # After an interrupt, the helpers find nothing left to do.
