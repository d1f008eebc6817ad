"""`verify`, `read_verification` and their result."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from kernlab.core.inputs import Source
from kernlab.core.result import Result, matching
from kernlab.display.blocks import Report
from kernlab.verification import reading, saving, selection, summary
from kernlab.verification.tables import PASS, Run, Tables, runs_of, tables_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from kernlab.numerics.result import Comparison
    from kernlab.verification.widget import RunsView


@dataclass(frozen=True, repr=False, eq=False)
class VerificationRuns(Result):
    """Checks of kernels and whole models, from `verify` or `read_verification`. True if all passed.

    Times are in ms, and shares run from 0 to 1. docs/reference/verification.md describes every column.

    Attributes
    ----------
    frame : pandas.DataFrame
        A row per run: `run`, `model`, `device`, `dtype`, `shape`, `edge`, `verdict`, `reason`, `gradients`,
        `max_abs_error`, `error_over_tolerance`, `first_bad_layer`, `reference_ms`, `optimized_ms`, `speedup`
        and more.
    kernels : pandas.DataFrame
        A row per replaced kernel: `run`, `kernel`, `calls`, `verdict`, `reason`, `max_abs_error`, `speedup`,
        `time_share`, `amdahl_speedup`, `measured_speedup` and more.
    layers : pandas.DataFrame
        A row per replaced part that ran: `run`, `kernel`, `layer`, `calls`, `verdict`, `max_abs_error`,
        `error_over_tolerance` and `reason`.

    Examples
    --------
    >>> import kernlab as kl
    >>> runs = kl.read_verification(kl.example("verification"))
    >>> runs.frame["verdict"].tolist()
    ['FAIL', 'PASS', 'PASS']
    >>> runs.kernels.query("verdict == 'FAIL'")["first_bad_layer"].tolist()
    ['blocks.0.down']
    """

    frame: pd.DataFrame
    kernels: pd.DataFrame
    layers: pd.DataFrame
    comparisons: Mapping[tuple[int, str], "Comparison"] = field(default_factory=dict)
    skipped: tuple[str, ...] = ()

    _page_title = "Verification"

    @property
    def passed(self) -> bool:
        """Whether there are runs, and every one is a PASS. Also the result's truth value."""
        return len(self.frame) > 0 and bool((self.frame["verdict"] == PASS).all())

    def __bool__(self) -> bool:
        return self.passed

    def __add__(self, other: "VerificationRuns") -> "VerificationRuns":
        """The runs of both, numbered afresh."""
        if not isinstance(other, VerificationRuns):
            return NotImplemented
        return _result([*runs_of(self._tables), *runs_of(other._tables)], [*self.skipped, *other.skipped])

    def query(self, expr: str) -> "VerificationRuns":
        """Keep some of the runs, with their numbers, kernels and layers.

        Parameters
        ----------
        expr : str
            A condition on the columns of `frame`, as for `pandas.DataFrame.query`.

        Returns
        -------
        VerificationRuns
        """
        return VerificationRuns(*selection.only(self._tables, matching(self.frame, expr)), self.skipped)

    def comparison(self, kernel: str | None = None, *, run: int | None = None) -> "Comparison":
        """The comparison of arrays that a verdict rests on.

        Parameters
        ----------
        kernel : str, optional
            A kernel's name, for its first wrong or least accurate call; or ``"model output"``. By default,
            the comparison that decided the run, which passes exactly if the run does.
        run : int, optional
            The run's number, if there are several. In a grid, the default is the smallest case that fails.

        Returns
        -------
        Comparison

        Raises
        ------
        InputError
            If no comparison shows the verdict, as when a kernel raised.
        """
        return selection.comparison(self._tables, kernel, run)

    def fast_p(self, p: float = 1.0) -> float:
        """KernelBench's score.

        Parameters
        ----------
        p : float, default 1.0
            The speed-up to beat.

        Returns
        -------
        float
            The share of all runs that are right and more than `p` times as fast.
        """
        return selection.checked_fast_p(self.frame, p)

    def plot(self, kind: str | None = None, *, run: int | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw the runs.

        Parameters
        ----------
        kind : {"grid", "overview", "fast_p", "layers", "speed"}, optional
            The first three show many runs: pass or fail by shape and type, speed-up against error, and
            KernelBench's curve. The last two show one. By default, the kind that fits the runs.
        run : int, optional
            The run's number, for `layers` and `speed`.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from kernlab.verification import plots

        return plots.plot(self._tables, kind, run, ax)

    def explore(self) -> "RunsView":
        """A widget: pick a run to see its card, and its output or a kernel to see the errors.

        Returns
        -------
        ipywidgets.Widget
        """
        from kernlab.verification.widget import RunsView

        return RunsView(self._tables)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write everything, histograms included, for `read_verification`.

        Parameters
        ----------
        path : str or path-like
            The usual suffix is ``.kernlab``.

        Returns
        -------
        pathlib.Path
        """
        return saving.save(self._tables, path)

    @property
    def _tables(self) -> Tables:
        return Tables(self.frame, self.kernels, self.layers, self.comparisons)

    def _report(self, full: bool = False) -> Report:
        return summary.report(self._tables, self.skipped, full)

    def _page_plots(self) -> Sequence[str | None]:
        return selection.page_plots(self._tables)


def _result(
    runs: Sequence[Run], skipped: Iterable[str] = (), numbers: Sequence[int] | None = None
) -> VerificationRuns:
    return VerificationRuns(*tables_of(runs, numbers), tuple(skipped))


def read_verification(
    source: Source, *, baseline: "Source | None" = None, level: int | None = None
) -> VerificationRuns:
    """Read saved runs, AutoKernel's reports, KernelBench's results and Composable Kernel's `check_err` logs.

    Parameters
    ----------
    source : path, folder, glob, open file, pasted text, or a list of them
        The format is told from the content.
    baseline : path, open file or text, optional
        KernelBench's file of PyTorch times, which gives its results speed-ups.
    level : int, optional
        The KernelBench level of the results, if neither their path nor the baseline settles it.

    Returns
    -------
    VerificationRuns
        The runs of one saved file keep their numbers. All others are numbered from 0.

    Examples
    --------
    >>> import kernlab as kl
    >>> run = kl.read_verification(kl.example("verification/one_bad_kernel.kernlab"))
    >>> run.frame["reason"][0]
    'Linear is wrong, first in blocks.0.down'
    """
    return _result(*reading.read(source, baseline, level))


def verify(
    reference: Callable[..., object],
    inputs: object,
    *,
    candidate: Callable[..., object] | None = None,
    replace: Mapping[Any, Callable[[Any], object]] | None = None,
    kwargs: Mapping[str, object] | None = None,
    seeds: int | Iterable[int] = 3,
    backward: bool | None = None,
    shapes: Iterable[tuple[int, ...] | int] | None = None,
    dtypes: Iterable[object] | None = None,
    edges: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    precision: object = None,
    equal_nan: bool = False,
    timing: bool | float = True,
    name: str | None = None,
) -> VerificationRuns:
    """Check a kernel, or a model with kernels swapped in, against a reference, and time both.

    All that the reference returns or writes is compared: outputs, arguments, buffers, weights and gradients.
    The inputs are varied, so that a kernel cannot be right by luck. The model is left exactly as it was.

    Parameters
    ----------
    reference : callable
        A function or a model on NumPy, CuPy or torch arrays.
    inputs : tuple, dict, array or callable
        The arguments, the keywords, or a function from a seed to either. With `shapes` or `dtypes`, a
        function ``(shape, dtype) -> arguments``.
    candidate : callable, optional
        What stands for the whole reference. Give this or `replace`.
    replace : dict, optional
        Maps a class, a function, or a glob over attribute paths such as ``blocks.*.mlp``, to a function that
        is given the original part and returns its replacement. See also `from_kernel_fn`.
    kwargs : dict, optional
        Further keywords for every call.
    seeds : int or iterable of int, default 3
        How many seeds, or which, if `inputs` is a function.
    backward : bool, optional
        True compares the gradients of the parameters and of all float inputs, and False none. By default,
        gradients are compared if an input requires one.
    shapes : iterable of tuple, optional
        A run is made for each of these shapes, in each of `dtypes`.
    dtypes : iterable, optional
        The types that are passed to `inputs`.
    edges : bool, default True
        Also try both signs, other scalars and constants, repeated indices, padded masks and very large
        values; in a grid also the neighbouring shapes, strides and very small values. False keeps to the
        given shapes and range of values.
    rtol, atol : float, optional
        A fixed tolerance for the model's output, in place of its own rounding noise.
    precision : str or dtype, optional
        The narrowest float type that the kernels may work in, such as ``"tf32"`` in a float32 model.
    equal_nan : bool, default False
        Let NaNs in the same places of the model's output match.
    timing : bool or float, default True
        False to skip it, or a number of seconds to spend on it for a narrower interval.
    name : str, optional
        The model's name in the report.

    Returns
    -------
    VerificationRuns
        One run, or one for each case of a grid. It is true only if every verdict is PASS.

    Raises
    ------
    InputError
        If an option is wrong, or the reference raises on the given inputs.

    Examples
    --------
    >>> import kernlab as kl
    >>> import numpy as np
    >>> def row_sums(x):
    ...     return x.sum(-1)
    >>> def whole_tiles(x):
    ...     return x[:, : x.shape[1] // 32 * 32].sum(-1)
    >>> def make(shape, dtype):
    ...     return np.random.randn(*shape).astype(dtype)
    >>> kl.verify(row_sums, make((8, 64), "float32"), candidate=whole_tiles, timing=False).passed
    True

    A grid adds the shapes around the given ones, and finds the tail that this kernel leaves out.

    >>> runs = kl.verify(row_sums, make, candidate=whole_tiles, shapes=[(8, 64)], dtypes=["float32"])
    >>> runs.query("verdict == 'FAIL' and edge == 'one off a tile'").frame["shape"].tolist()
    [(8, 63), (7, 63), (8, 65), (9, 65)]
    """
    from kernlab.verification.runner.runs import make_runs  # Late, since reading a report needs none of it.
    from kernlab.verification.runner.session import Subject
    from kernlab.verification.runner.settings import checked_settings

    settings = checked_settings(
        seeds=seeds,
        rtol=rtol,
        atol=atol,
        precision=precision,
        equal_nan=equal_nan,
        backward=backward,
        edges=edges,
        timing=timing,
    )
    subject = Subject(reference, candidate, replace)
    return _result(
        make_runs(subject, inputs, kwargs or {}, settings, shapes=shapes, dtypes=dtypes, name=name)
    )
