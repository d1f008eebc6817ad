"""`kl.emulated_gpu`: a block in which Triton launches run on the CPU."""

import contextlib
import sys
from collections.abc import Iterator

from kernlab.core.errors import InputError
from kernlab.ptx.emulator.analysis.tables import Analysis
from kernlab.ptx.emulator.launch.record import Record
from kernlab.ptx.emulator.launch.start import TIME_LIMIT_S, checked_time_limit
from kernlab.ptx.emulator.launch.target import target_of
from kernlab.ptx.emulator.result import Emulation
from kernlab.ptx.emulator.triton_driver import Driver, installed


class EmulatedGpu:
    """What `emulated_gpu` gives to its block."""

    def __init__(self) -> None:
        self._launches: list[Analysis] = []

    def result(self) -> Emulation:
        """Every launch so far, in order."""
        return Emulation(tuple(self._launches))

    def _add(self, record: Record) -> None:
        sys.stdout.write(record.printed)
        self._launches.append(launch := Analysis(len(self._launches), record))
        if not launch.passed:
            raise AssertionError(repr(Emulation((launch,))))


@contextlib.contextmanager
def emulated_gpu(
    gpu: str = "A100", *, config: int = 0, sample: bool = False, time_limit_s: float = TIME_LIMIT_S
) -> Iterator[EmulatedGpu]:
    """Run Triton kernels on CPU tensors, from the PTX that Triton compiles for a real GPU.

    Every check of `emulate` is on, and a launch with an error finding raises `AssertionError` with its
    report. Leaving the block puts Triton back as it was.

    Parameters
    ----------
    gpu : str
        A GPU's name, or an architecture.
    config : int
        Nothing can be timed here, so an autotuned kernel takes the first of its configurations that fits
        the GPU, counting from this one.
    sample : bool
        Run only a few blocks of each launch, scale their counts to the grid, and write nothing.
    time_limit_s : float, default 120
        The CPU time for which the blocks that are running may go on, in case a loop never ends.

    Yields
    ------
    EmulatedGpu
        Its `result()` is an `Emulation` with a row for each launch.

    Raises
    ------
    AssertionError
        From a launch that has an error finding. Its message is the report.

    Examples
    --------
    >>> import kernlab as kl
    >>> import pytest
    >>> torch, triton = pytest.importorskip("torch"), pytest.importorskip("triton")
    >>> import triton.language as tl
    >>> @triton.jit
    ... def double(x, y, n, BLOCK: tl.constexpr):
    ...     i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    ...     tl.store(y + i, 2 * tl.load(x + i, mask=i < n), mask=i < n)
    >>> x, y = torch.arange(1000.0), torch.zeros(1000)
    >>> with kl.emulated_gpu("H100") as device:
    ...     compiled = double[(4,)](x, y, 1000, BLOCK=256)
    >>> torch.equal(y, 2 * x), device.result().passed
    (True, True)

    Told that there are more elements than there are, it fails.

    >>> with kl.emulated_gpu("H100"):
    ...     double[(4,)](x, y, 1001, BLOCK=256)
    Traceback (most recent call last):
    AssertionError: FAULT: double goes out of bounds at ...
    <BLANKLINE>
    - RUN001 ...: thread 116 of block 3 reads `x[1000]`, which has 1,000 elements
    ...
    """
    if not isinstance(config, int) or config < 0:
        raise InputError(f"config must be a whole number from 0, not {config!r}")
    device = EmulatedGpu()
    with installed(Driver(target_of(gpu), sample, checked_time_limit(time_limit_s), device._add), config):
        yield device
