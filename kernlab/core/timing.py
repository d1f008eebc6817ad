"""The one timer: warm-up, interleaved samples, a median and its uncertainty."""

import gc
import math
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    import cupy
    import torch

# Runs a function some number of times and returns the milliseconds that all the calls took.
Clock: TypeAlias = Callable[[Callable[[], object], int], float]

_SHORTEST_SAMPLE_MS = 0.2  # Below this, the clock's own cost and resolution show.
# For each call, in turn until one is enough: about 50 µs, which covers a plain launch from Python, to 3 ms.
_HEAD_START_CYCLES = (100_000, 800_000, 6_400_000)
SPIN_KERNEL = """extern "C" __global__ void spin(long long cycles) {
    long long start = clock64();
    while (clock64() - start < cycles) {}
}"""


def wall_clock(run: Callable[[], object], calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        run()
    return (time.perf_counter() - start) * 1e3


def torch_clock(run: Callable[[], object], calls: int) -> float:
    """CUDA events on PyTorch's current device and stream."""
    return _between_events(_TorchEvents(), run, calls)


class _CupyEvents:
    def __init__(self, device: int | None = None) -> None:
        import cupy

        self._cuda, self._device = cupy.cuda, device
        self._spin = cupy.RawKernel(SPIN_KERNEL, "spin")  # Compiled when it is first launched.

    def selected(self) -> AbstractContextManager[object]:
        return nullcontext() if self._device is None else self._cuda.Device(self._device)

    def synchronize(self) -> None:
        with self.selected():
            self._cuda.runtime.deviceSynchronize()

    def spin(self, cycles: int) -> None:
        self._spin((1,), (1,), (np.int64(cycles),))

    def new(self) -> "cupy.cuda.Event":
        return self._cuda.Event()

    def has_passed(self, event: "cupy.cuda.Event") -> bool:
        return bool(event.done)

    def elapsed_ms(self, start: "cupy.cuda.Event", end: "cupy.cuda.Event") -> float:
        return float(self._cuda.get_elapsed_time(start, end))


class _TorchEvents:
    def __init__(self, device: int | None = None) -> None:
        import torch

        self._cuda, self._device = torch.cuda, device

    def selected(self) -> AbstractContextManager[object]:
        return nullcontext() if self._device is None else self._cuda.device(self._device)

    def synchronize(self) -> None:
        self._cuda.synchronize(self._device)

    def spin(self, cycles: int) -> None:
        self._cuda._sleep(cycles)

    def new(self) -> "torch.cuda.Event":
        return self._cuda.Event(enable_timing=True)

    def has_passed(self, event: "torch.cuda.Event") -> bool:
        return bool(event.query())

    def elapsed_ms(self, start: "torch.cuda.Event", end: "torch.cuda.Event") -> float:
        return float(start.elapsed_time(end))


_Events: TypeAlias = _CupyEvents | _TorchEvents


def _between_events(events: _Events, run: Callable[[], object], calls: int) -> float:
    return _after_head_start(events, run, calls, 0)[0]


def _after_head_start(
    events: _Events, run: Callable[[], object], calls: int, cycles: int
) -> tuple[float, bool]:
    """The milliseconds, and whether every call was queued before the device had spun for `cycles`."""
    with events.selected():
        start, end = events.new(), events.new()
        events.synchronize()
        if cycles:
            events.spin(cycles)
        start.record()
        for _ in range(calls):
            run()
        end.record()
        queued_in_time = not events.has_passed(start)
        end.synchronize()
        return events.elapsed_ms(start, end), queued_in_time


def _without_launch_cost(events: _Events, run: Callable[[], object], calls: int) -> float:
    for cycles_per_call in _HEAD_START_CYCLES:
        time_ms, queued_in_time = _after_head_start(events, run, calls, (calls + 1) * cycles_per_call)
        if queued_in_time:
            break
    return time_ms  # A function that waits for the device is never queued in time, and its wait counts.


@dataclass(frozen=True)
class Timer:
    """How work on one device is timed."""

    device: str  # Its name, as the driver gives it.
    clock: Clock = wall_clock  # What a caller waits for.
    # The device's own time: it idles until the calls are queued. A sample may be taken several times over.
    kernel_clock: Clock = wall_clock
    synchronize: Callable[[], object] = lambda: None


def cupy_timer(device: int) -> Timer:
    import cupy

    return _cuda_timer(cupy.cuda.runtime.getDeviceProperties(device)["name"].decode(), _CupyEvents(device))


def _cuda_timer(name: str, events: _Events) -> Timer:
    clocks = partial(_between_events, events), partial(_without_launch_cost, events)
    return Timer(name, *clocks, events.synchronize)


def timer_for(arrays: Iterable[Any]) -> Timer:
    """The timer of the first accelerator that holds one of `arrays`, or else the CPU's."""
    cupy: Any = sys.modules.get("cupy")  # Neither is imported here: an array of theirs has done that.
    torch: Any = sys.modules.get("torch")
    for array in arrays:
        if cupy and isinstance(array, cupy.ndarray):
            return cupy_timer(array.device.id)
        if torch and isinstance(array, torch.Tensor) and array.device.type not in ("cpu", "meta"):
            if array.is_cuda:
                return _cuda_timer(torch.cuda.get_device_name(array.device), _TorchEvents(array.device.index))
            synchronize = getattr(torch, array.device.type).synchronize
            clock = partial(_synchronized_clock, synchronize)
            return Timer(array.device.type, clock, clock, synchronize)
    return Timer("CPU")


def _synchronized_clock(synchronize: Callable[[], object], run: Callable[[], object], calls: int) -> float:
    synchronize()
    return wall_clock(run, calls) + wall_clock(synchronize, 1)


@dataclass(frozen=True)
class Job:
    """Something to time. `around` is entered for each sample, outside the timed region."""

    run: Callable[[], object]
    around: Callable[[], AbstractContextManager[object]] = nullcontext
    repeatable: bool = True  # False if each call needs `around` afresh.


@dataclass(frozen=True, eq=False)
class Timing:
    samples_ms: np.ndarray

    @property
    def median_ms(self) -> float:
        return float(np.median(self.samples_ms))

    @property
    def spread(self) -> float:
        """The interquartile range as a share of the median."""
        low, middle, high = np.percentile(self.samples_ms, [25, 50, 75])
        return float((high - low) / middle) if middle else math.nan


def measure(
    jobs: Sequence[Job | Callable[[], object]],
    *,
    clock: Clock = wall_clock,
    budget_s: float = 0.1,
    warmup_s: float = 0.02,
    min_samples: int = 7,
    max_samples: int = 100,
) -> list[Timing]:
    """Time `jobs` in turns, so that a drifting clock rate or load falls on all alike.

    `budget_s` and `warmup_s` are for each job. Short calls are timed in batches.
    """
    ready = [job if isinstance(job, Job) else Job(job) for job in jobs]
    batches = [_warm_up(job, clock, warmup_s) for job in ready]
    samples: list[list[float]] = [[] for _ in ready]
    deadline = time.perf_counter() + budget_s * len(ready)
    collecting = gc.isenabled()
    gc.disable()
    try:
        for turn in range(max(min_samples, max_samples)):
            if turn >= min_samples and time.perf_counter() > deadline:
                break
            for step in range(len(ready)):
                at = (turn + step) % len(ready)  # No job is always first.
                samples[at].append(sample(ready[at], clock, batches[at]))
                if collecting:
                    gc.collect(0)
    finally:
        if collecting:
            gc.enable()
    return [Timing(np.array(times)) for times in samples]


def sample(job: Job, clock: Clock, calls: int = 1) -> float:
    """The milliseconds of one call, as the mean of `calls`."""
    with job.around():
        return clock(job.run, calls) / calls


def _warm_up(job: Job, clock: Clock, warmup_s: float) -> int:
    """Run the job for a while, and return how many calls make one sample."""
    fastest = sample(job, clock)  # This call may compile or load, so it is outside the allowance.
    deadline = time.perf_counter() + warmup_s
    while fastest < warmup_s * 1e3 * 100 and time.perf_counter() < deadline:
        fastest = min(fastest, sample(job, clock))
    return math.ceil(_SHORTEST_SAMPLE_MS / max(fastest, 1e-4)) if job.repeatable else 1


def median_interval(samples: ArrayLike) -> tuple[float, float]:
    """About a 95% interval for the median, from order statistics. With under 9 samples, their range."""
    ordered = np.sort(np.asarray(samples, float))
    rank = max(0, int((len(ordered) - 1) / 2 - 0.98 * math.sqrt(len(ordered))))
    return float(ordered[rank]), float(ordered[-1 - rank])


def speedup(baseline_ms: ArrayLike, candidate_ms: ArrayLike) -> tuple[float, float, float]:
    """The ratio of two medians, then the low and high ends of a cautious interval for it."""
    baseline, candidate = np.asarray(baseline_ms, float), np.asarray(candidate_ms, float)
    (low, high), (fast, slow) = np.array([median_interval(baseline), median_interval(candidate)])
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.median(baseline) / np.median(candidate)), float(low / slow), float(high / fast)
