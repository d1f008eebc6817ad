"""`read_gemm` and its results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from kernlab.display.blocks import Report
from kernlab.gemm import limits, summary
from kernlab.gemm.dtypes import DTYPES
from kernlab.gemm.readers.sources import GemmReader, check_shape
from kernlab.gemm.widget import limit_filters
from kernlab.numerics.formats import get_format
from kernlab.sweeps.answers import Answer
from kernlab.sweeps.columns import Values
from kernlab.sweeps.readers.reading import Names, Reading
from kernlab.sweeps.result import Sweep, SweepSource
from kernlab.sweeps.summary import summary as sweep_summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class Explanation(Answer):
    """What limits each problem of a GEMM sweep, as `GemmSweep.explain` returns it.

    Attributes
    ----------
    frame : pandas.DataFrame
        The problem, `algorithm`, `time_ms`, `tflops`, and in words `why`. The roofline: `peak_tflops`,
        `bandwidth_gb_s`, `intensity` (FLOP per byte), `roof_tflops`, `bound`, `share_of_peak` and
        `share_of_roof`. Quantisation: `tile_m`, `tile_n`, `tile_efficiency`, `blocks`, `waves`,
        `waves_estimated` and `wave_efficiency`. Alignment: `aligned`, `padded_m`, `padded_n`, `padded_k`, and
        by cuGemmProf's rule `aligned_legacy`, `legacy_m` and `legacy_k`.

    Examples
    --------
    >>> import kernlab as kl
    >>> sweep = kl.read_gemm("m,n,k,algorithm,time_ms\\n8,8192,8192,mine,0.1\\n", device="T4", dtype="fp16")
    >>> sweep.explain().frame.loc[0, "bound"]
    'memory'
    """

    _page_title = "What limits each GEMM"
    _csv_marks = ("roof_tflops", "why")

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each problem's share of its roof or, with many, the lowest.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure.
        """
        from kernlab.gemm.plots import draw_explanation

        return draw_explanation(self.frame, self._schema, ax)

    def _filters(self) -> Mapping[str, Values]:
        return {**super()._filters(), **limit_filters(self.frame)}

    def _report(self, full: bool = False) -> Report:
        return summary.explanation(self.frame, self._schema, full)


@dataclass(frozen=True, repr=False, eq=False, init=False)
class GemmSweep(Sweep):
    """A `Sweep` of matrix products, which knows their work and their peaks, and can `explain` them.

    The problem's columns are `device`, `m`, `n`, `k`, `batch`, `layout`, `dtype_a`, `dtype_b`, `dtype_c`,
    `dtype_compute` and, where needed, `qualifier`. `tflops` comes from the shape and the time.

    Parameters
    ----------
    frame : pandas.DataFrame
        A table as `read_gemm` takes it, or another GEMM sweep's `.frame`. It is left as it is.
    notes : sequence of str, optional
        Remarks for the report.

    Examples
    --------
    >>> import kernlab as kl
    >>> import pandas as pd
    >>> table = pd.DataFrame({"m": 1000, "n": 1000, "k": 1000, "algorithm": ["a", "b"], "time_ms": [2, 1]})
    >>> kl.GemmSweep(table).best()[["m", "algorithm", "tflops"]]
          m algorithm  tflops
    0  1000         b     2.0
    """

    _reader = GemmReader()

    def explain(self, algorithm: str | None = None) -> Explanation:
        """What limits each problem: the roofline, tile and wave quantisation, and alignment.

        Parameters
        ----------
        algorithm : str, optional
            By default, each problem's winner.

        Returns
        -------
        Explanation
            Its column `why` says it in words.
        """
        cells = self._grid.winner if algorithm is None else self._grid.choice(str(algorithm))
        return Explanation(limits.explain(self._grid, cells), self._grid.schema)

    def _report(self, full: bool = False) -> Report:
        return sweep_summary(self._grid, summary.particulars(self._grid, self.notes, self.roles), full)


def read_gemm(
    source: SweepSource,
    *,
    unit: str | None = None,
    shape: Sequence[int | str | None] | None = None,
    device: str | None = None,
    dtype: object = None,
    problem: Names = None,
    algorithm: Names = None,
    time: Names = None,
    settings: Names = None,
    check: Names = None,
    other: Names = None,
    tolerance: Mapping[str, float] | None = None,
) -> GemmSweep:
    """Read the results of a GEMM tuner, or your own.

    The format is told by content: cuGemmProf, the CUTLASS profiler, hipblaslt-bench, rocblas-bench,
    ckProfiler, TunableOp, Inductor's autotune log, Triton's `perf_report`, a Kernel Tuner cache, your own
    table, or a saved sweep. `unit`, `shape`, `device` and `dtype` supply what a file does not state, and
    never replace what it does.

    Parameters
    ----------
    source : path, folder, glob, open file, text, DataFrame or sweep, or a list of them
    unit : {"s", "ms", "us", "ns", "tflops", "gflops"}, optional
    shape : tuple, optional
        (m, n, k). Each is a size, the name of the column that holds it, or None.
    device : str, optional
    dtype : str or dtype, optional
        Of A, B and C.
    problem : str or list of str, optional
        Further columns of your own table that tell problems apart. They make up `qualifier`.
    algorithm, time, settings, check, other : str or list of str, optional
        The columns of your own table that have each role, as for `read_sweep`.
    tolerance : dict of str to float, optional
        For a column of errors such as `max_err`, the most that a right result may have.

    Returns
    -------
    GemmSweep

    Examples
    --------
    >>> import kernlab as kl
    >>> sweep = kl.read_gemm(kl.example("gemm/cpu_sweep.kernlab"))
    >>> len(sweep.best()), len(sweep.cover(2).algorithms)
    (60, 2)
    """
    given = {"problem": problem, "algorithm": algorithm, "time": time, "settings": settings, "check": check}
    types = dict.fromkeys(DTYPES[:3], None if dtype is None else get_format(dtype).name)
    reading = Reading.of(given | {"other": other}, unit, {"device": device, **types}, tolerance=tolerance)
    return GemmSweep._read(source, replace(reading, shape=check_shape(shape)))
