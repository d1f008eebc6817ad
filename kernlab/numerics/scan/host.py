"""Running the compiled loops over all tiles, on several threads."""

import contextlib
import itertools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

import numpy as np

from kernlab.core.cores import usable_cores
from kernlab.numerics.formats import FORMATS
from kernlab.numerics.rule.elements import Job
from kernlab.numerics.rule.limits import Rule
from kernlab.numerics.rule.patterns import Patterns
from kernlab.numerics.rule.tally import Cells, Tally, keep_worst, new_tally
from kernlab.numerics.rule.tiles import Tiling
from kernlab.numerics.scan.judging import judge_tiles
from kernlab.numerics.scan.records import COPIES, TASK, new_row, rule_record, scratch
from kernlab.numerics.scan.shortcuts import first_in_doubt
from kernlab.numerics.scan.sources import Source, Sources, readable, source_of
from kernlab.numerics.scan.tallying import tally_tiles

T = TypeVar("T")

_MOST_THREADS = 8  # Memory is the limit by then.


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Threads are kept, as new ones start too slowly. A forked process has none, and gets its own pool."""
    return ThreadPoolExecutor(_MOST_THREADS - 1, "kernlab-compare")


def _share_out(tiling: Tiling, work: Callable[[Iterator[tuple[int, int]]], T]) -> list[T]:
    """Call `work` on each thread. All draw their ranges of tiles from one iterator."""
    tiles, step = tiling.down * tiling.across, max(1, TASK // (tiling.height * tiling.width))
    if tiles <= step:
        return [work(iter([(0, tiles)]))]
    ranges = [(first, min(first + step, tiles)) for first in range(0, tiles, step)]
    tasks = iter(ranges)
    helpers: list[Future[T]] = []
    with contextlib.suppress(RuntimeError):  # Once the main thread has ended, no other may be given work.
        for _ in range(min(usable_cores(), _MOST_THREADS, len(ranges)) - 1):
            helpers.append(_pool(os.getpid()).submit(work, tasks))
    try:
        own = work(tasks)
    finally:
        list(tasks)  # After an interrupt, the helpers find nothing more to do.
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)  # They read the arrays by address.
    return [own, *(helper.result() for helper in started)]


def screen(out: Source, ref: Source, tiling: Tiling, rule: Rule, real: type) -> bool:
    """Whether the output surely passes, worked out in the type `real`. False may be a near miss."""
    record = rule_record(rule)

    def passes(first: int, stop: int) -> bool:
        buffers = scratch(real)
        first = first_in_doubt(out, ref, tiling, first, stop, record, buffers)
        if first == stop or not rule.automatic:
            return first == stop
        ratios = np.empty((stop - first, len(Patterns._fields)))
        return judge_tiles(Sources(out, ref), tiling, first, stop, record, buffers, ratios)

    return all(_share_out(tiling, lambda tasks: all(itertools.starmap(passes, tasks))))


def scan(job: Job, cells: Cells, tally: Tally) -> None:
    """As `rule.tally.scan`, for NumPy arrays whose values are all float64s."""
    arrays = [None if each is None else readable(each) for each in (job.out, job.ref, job.terms, job.noise)]
    sources = Sources(*map(source_of, arrays))
    real = np.float64 if job.rule.automatic and job.rule.ceiling > FORMATS["float32"].highest else np.float32
    rule, caller = rule_record(job.rule), threading.get_ident()
    patterns = tally.patterns.reshape(-1, tally.patterns.shape[-1])

    def work(tasks: Iterator[tuple[int, int]]) -> Tally:
        own, buffers, row = tally, scratch(real), new_row()
        tolerances = buffers["tolerances"]
        if threading.get_ident() != caller:  # Threads share the tables in which no entry is read back.
            shared = {name: getattr(tally, name) for name in ("failed_rows", "failed_columns")}
            own = new_tally(job.tiling, len(tally.cell_peaks))._replace(**shared)
        for first, stop in tasks:
            if job.rule.automatic:
                judge_tiles(sources, job.tiling, first, stop, rule, buffers, patterns[first:])
            tally_tiles(sources.out, sources.ref, job.tiling, first, stop, rule, tolerances, row, cells, own)
        own.ratios[:] += row["ratio_counts"].reshape(-1, COPIES).sum(1)
        return own

    _, *others = _share_out(job.tiling, work)
    for other in others:
        for name in ("joint", "failed_joint", "ratios", "cell_failures"):
            getattr(tally, name)[:] += getattr(other, name)
        tally.sums.view(float)[:] += other.sums.view(float)
        np.maximum(tally.maxima.view(float), other.maxima.view(float), out=tally.maxima.view(float))
        np.maximum(tally.cell_peaks, other.cell_peaks, out=tally.cell_peaks)
        keep_worst(tally, other.worst)
