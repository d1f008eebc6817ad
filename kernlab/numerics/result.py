"""`compare`, `assert_close` and their result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from kernlab.core.errors import InputError
from kernlab.core.result import Result
from kernlab.display.blocks import Report
from kernlab.numerics import histograms, saving
from kernlab.numerics import summary as words
from kernlab.numerics.arrays import ArrayLike
from kernlab.numerics.formats import DType
from kernlab.numerics.histograms import Failures
from kernlab.numerics.nested import Leaf, MismatchError, leaves
from kernlab.numerics.noise import Baselines
from kernlab.numerics.outcomes import Outcome, is_settled, outcome_of
from kernlab.numerics.pairs import Options
from kernlab.numerics.passing import Demands, demands_of
from kernlab.numerics.products import Operands
from kernlab.numerics.tolerances import Thresholds, Tolerance, limit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from kernlab.numerics.widget import ErrorView

_COLUMNS = """passed mismatches size out_dtype ref_dtype max_abs_error mean_abs_error max_rel_error
max_ulp_error max_error_over_tolerance nan_count inf_count constant_reference sampled""".split()  # noqa: SIM905


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """The verdict on an output, with its statistics, histograms, map and diagnosis. True if it passed.

    For a nested output, all but `frame` and `leaves` describe the leaf that is furthest over its tolerance.

    Attributes
    ----------
    passed : bool
        Whether every error is small, and together they look like rounding.
    mismatches, size : int
        The elements outside their tolerance, and all elements.
    out_dtype, ref_dtype : str
    max_abs_error, mean_abs_error, max_rel_error, max_ulp_error : float
        Infinite if a NaN or an infinity is unmatched.
    max_error_over_tolerance : float
        Above 1 exactly if the output failed. If a pattern failed it, that test's figure over its limit.
    nan_count, inf_count : int
        In the output.
    constant_reference : bool
    sampled : bool
        Whether the histograms are estimates, as those of large arrays are in files of format 1.
    shape : tuple of int
    tolerance : Tolerance
        The terms of one element's tolerance.
    noise_share : float
        The baseline's mean error over the mean size of the reference; 0 without a baseline.
    leaves : dict of str to Comparison
        For a nested output, each array's comparison, by a name such as `out['logits']`.

    Examples
    --------
    >>> import numpy as np, kernlab as kl
    >>> ref = np.linspace(1, 2, 1000)
    >>> result = kl.compare((ref * 1.00002).astype("float32"), ref)
    >>> result.passed, result.mismatches, result.pattern
    (False, 0, 'factor')
    """

    passed: bool
    mismatches: int
    size: int
    out_dtype: str
    ref_dtype: str
    max_abs_error: float
    mean_abs_error: float
    max_rel_error: float
    max_ulp_error: float
    max_error_over_tolerance: float
    nan_count: int
    inf_count: int
    constant_reference: bool
    sampled: bool
    shape: tuple[int, ...]
    tolerance: Tolerance
    noise_share: float
    _outcome: Outcome
    leaves: dict[str, "Comparison"] = field(default_factory=dict)

    @classmethod
    def _of(cls, outcome: Outcome) -> "Comparison":
        names = (*_COLUMNS, "shape", "tolerance", "noise_share")
        return cls(**{name: getattr(outcome.found, name) for name in names}, _outcome=outcome)

    def __bool__(self) -> bool:
        return self.passed

    @property
    def pattern(self) -> str | None:
        """The test that the errors failed although each is small, such as `factor` or `zeros`."""
        found = self._outcome.found.pattern
        return found.name if found else None

    @property
    def reason(self) -> str | None:
        """Why the output failed, as a clause. None if it passed."""
        return None if self.passed else words.reason(self._outcome.found)

    @property
    def summary(self) -> str:
        """The report's headline."""
        return words.summary(self._outcome)

    @property
    def diagnosis(self) -> list[str]:
        """What probably went wrong, in sentences. Empty if the output passed, or nothing is clear."""
        return [finding.sentence for finding in self._outcome.findings]

    @property
    def causes(self) -> list[str]:
        """A code for each sentence of `diagnosis`, such as `unwritten` or `scaled`."""
        return [finding.cause for finding in self._outcome.findings]

    @property
    def worst(self) -> pd.DataFrame:
        """The ten elements furthest over, or nearest to, their tolerance; worst first.

        Columns: `index` (a tuple), `out`, `ref`, `abs_error`, `rel_error`, `ulp_error`, `tolerance`,
        `error_over_tolerance` and `passed`.
        """
        return self._outcome.found.worst

    @cached_property
    def frame(self) -> pd.DataFrame:
        """One row of statistics; for a nested output, a row for each leaf, indexed by its name.

        Columns: the attributes from `passed` to `sampled`, `mismatch_share` (0 to 1), `rule`, `tolerance`
        (in words) and `pattern`.
        """
        if self.leaves:
            return pd.concat([leaf.frame for leaf in self.leaves.values()]).set_axis(list(self.leaves))
        row = {name: getattr(self, name) for name in _COLUMNS} | {
            "mismatch_share": self.mismatches / self.size
        }
        rule = {"rule": self.tolerance.rule, "tolerance": self.tolerance.text, "pattern": self.pattern}
        return pd.DataFrame([row | rule])

    def histogram(self, kind: str = "absolute") -> pd.DataFrame:
        """Count the errors by octave.

        Parameters
        ----------
        kind : {"absolute", "relative", "ulp", "tolerance"}
            The last is error over tolerance.

        Returns
        -------
        pandas.DataFrame
            `count` errors lie above `lower` and up to `upper`. The first row counts errors of 0, and the
            last unmatched NaNs and infinities.
        """
        return histograms.histogram(self._outcome.found, kind)

    def error_map(self, x: int | None = None, y: int | None = None) -> pd.DataFrame:
        """Give the largest error over tolerance in each cell along two axes.

        Parameters
        ----------
        x, y : int, optional
            The axes across and down; by default the last two.

        Returns
        -------
        pandas.DataFrame
            Columns and rows are labelled with the index at which each cell starts.
        """
        return histograms.map_frame(self._outcome.found, x, y)

    def failures(self, rtol: float = 0.0, atol: float = 0.0) -> Failures:
        """Count the elements that would fail `|out - ref| <= atol + rtol * |ref|`.

        Parameters
        ----------
        rtol, atol : float

        Returns
        -------
        Failures
            `count`, and whether it is `exact`, as it is up to 262,144 elements. Beyond, or after saving,
            it may be an estimate; the true count lies from `.least` to `.most`.
        """
        return self._outcome.failing(rtol, atol).failures

    def smallest_tolerance(
        self, *, rtol: float | None = None, atol: float | None = None
    ) -> Thresholds | None:
        """Give the smallest fixed tolerance that every element passes, in every leaf.

        Parameters
        ----------
        rtol, atol : float, optional
            One of them, which is kept; the other is found, and rounded up to three digits. By default
            `rtol` is 0.

        Returns
        -------
        Thresholds or None
            `rtol` and `atol`; None if there is none, as for an unmatched NaN. Beyond 262,144 elements, or
            after saving, it still passes, but is sure to be the smallest only if the term that is kept is 0.

        Examples
        --------
        >>> import kernlab as kl
        >>> result = kl.compare([1.0, 102.0], [1.5, 100.0])
        >>> result.smallest_tolerance()
        Thresholds(rtol=0.0, atol=2.0)
        >>> result.smallest_tolerance(atol=0.5)
        Thresholds(rtol=0.0151, atol=0.5)
        """
        if atol is None:
            return self._demands.smallest_atol(limit("rtol", 0.0 if rtol is None else rtol))
        if rtol is not None:
            raise InputError("give rtol or atol, and the smallest value of the other is found")
        return self._demands.smallest_rtol(limit("atol", atol))

    @cached_property
    def _demands(self) -> Demands:
        return demands_of([leaf._outcome for leaf in self.leaves.values()] or [self._outcome])

    def plot(
        self, kind: str = "tolerance", *, x: int | None = None, y: int | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw a histogram of the errors, or the map of where they lie.

        Parameters
        ----------
        kind : {"tolerance", "absolute", "relative", "ulp", "map"}
        x, y : int, optional
            The map's axes across and down.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes
        """
        from kernlab.numerics import plots

        return plots.plot(self._outcome.found, kind, x, y, ax)

    def explore(self) -> "ErrorView":
        """Open a widget with the histograms under rtol and atol sliders, the map, and tolerances that pass.

        Returns
        -------
        ipywidgets.Widget
        """
        from kernlab.numerics.widget import ErrorView

        return ErrorView(self)

    def _report(self, full: bool = False) -> Report:
        return words.report(self._outcome, [leaf._outcome for leaf in self.leaves.values()], full)

    def _page_plots(self) -> Sequence[str | None]:
        return ["tolerance", "map"]


def compare(
    out: ArrayLike,
    ref: ArrayLike,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    rule: str = "auto",
    baseline: ArrayLike | Baselines | None = None,
    start: ArrayLike | None = None,
    accumulations: int | None = None,
    operands: tuple[ArrayLike, ArrayLike] | Operands | None = None,
    compute_dtype: DType | None = None,
    acc_dtype: DType | None = None,
    roundings: int = 1,
    equal_nan: bool = False,
) -> Comparison:
    """Judge a kernel's output: its errors must be small, and look like rounding.

    Parameters
    ----------
    out, ref : array, or tuple, list or dict of arrays
        NumPy or CuPy arrays or torch tensors of one shape. `ref` has the same type or a more precise one.
        Two arrays on a GPU are compared there.
    rtol, atol : float, optional
        Allow `atol + rtol * |ref|`, and test nothing else. If only one is given, the other is 0, or the
        default of `rule`.
    rule : {"auto", "ck", "torch"}
        `auto` derives the tolerance from the types and the reference. The others copy those checkers.
    baseline : like `ref`, optional
        A trusted implementation's output in the type of `out`. Its error says how much noise is fair.
    start : like `ref`, optional
        The values before an update in place. The change from them must be right, too.
    accumulations : int, optional
        Each output is a sum of this many terms, rounded once.
    operands : (array, array) or Operands, optional
        `(a, b)`, where `ref` is `a @ b`.
    compute_dtype : str or dtype, optional
        The type in which the kernel multiplies, such as `tf32`.
    acc_dtype : str or dtype, optional
        The type in which it sums; by default float32, and float64 for float64.
    roundings : int
        How often a result is rounded to the output type: n for split-K in it, 2 for a late bias.
    equal_nan : bool
        Let NaNs in the same places match, unless there is nothing else.

    Returns
    -------
    Comparison

    Raises
    ------
    InputError
        If the shapes or structures differ, or there is no element to compare.

    Examples
    --------
    >>> import numpy as np, kernlab as kl
    >>> ref = np.sin(np.arange(4096.0)).reshape(64, 64)
    >>> out = ref.astype("float16")
    >>> kl.compare(out, ref).summary
    'All 4,096 elements are correctly rounded'
    >>> out[-2:] = 0
    >>> kl.compare(out, ref).diagnosis
    ['Probably unwritten: the last 2 rows (out[62:64, :]), where every element is 0.']
    """
    options = Options(
        rtol, atol, rule, accumulations, operands, compute_dtype, acc_dtype, roundings, equal_nan
    )
    found = [
        leaf for leaf in leaves(Leaf("", out, ref, baseline, start)) if not (leaf.path and leaf.is_empty)
    ]
    if not found:
        raise InputError("the outputs hold only empty arrays, so there is nothing to compare")
    return _compare(found, options)


def _compare(found: Sequence[Leaf], options: Options) -> Comparison:
    each = {f"out{leaf.path}": Comparison._of(outcome_of(leaf, options)) for leaf in found}
    worst = max(each.values(), key=lambda result: result.max_error_over_tolerance)
    return replace(worst, leaves=each) if found[0].path else worst


def assert_close(
    out: ArrayLike,
    ref: ArrayLike,
    *,
    msg: str | Callable[[str], str] | None = None,
    check_dtype: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    rule: str = "auto",
    baseline: ArrayLike | Baselines | None = None,
    start: ArrayLike | None = None,
    accumulations: int | None = None,
    operands: tuple[ArrayLike, ArrayLike] | Operands | None = None,
    compute_dtype: DType | None = None,
    acc_dtype: DType | None = None,
    roundings: int = 1,
    equal_nan: bool = False,
) -> None:
    """Raise an error with the report, unless the output passes `compare`. Empty arrays of one shape pass.

    Parameters
    ----------
    out, ref : array, or tuple, list or dict of arrays
    msg : str or callable, optional
        Text to put before the report, or a function from the report to the whole message.
    check_dtype : bool
        Also require that each array has its reference's type.
    rtol, atol, rule, baseline, start, accumulations, operands, compute_dtype, acc_dtype, roundings, equal_nan
        As for `compare`.

    Raises
    ------
    AssertionError
        If the values, shapes or structures differ.

    Examples
    --------
    >>> import numpy as np, kernlab as kl
    >>> x = np.linspace(0, 1, 100)
    >>> kl.assert_close({"y": x.astype("float16"), "n": 3}, {"y": x, "n": 3})
    """
    __tracebackhide__ = True
    options = Options(
        rtol, atol, rule, accumulations, operands, compute_dtype, acc_dtype, roundings, equal_nan
    )
    try:
        found = list(leaves(Leaf("", out, ref, baseline, start)))
        if all([is_settled(leaf, options, check_dtype) for leaf in found]):  # noqa: C419 (each type is checked)
            return
        result = _compare([leaf for leaf in found if not leaf.is_empty], options)
    except MismatchError as error:
        raise MismatchError(_message(msg, str(error))) from None
    if not result:
        raise AssertionError(_message(msg, repr(result)))


def _message(msg: str | Callable[[str], str] | None, report: str) -> str:
    if msg is None:
        return report
    return msg(report) if callable(msg) else f"{msg}\n{report}"


def to_tables(comparisons: Mapping[str, Comparison]) -> dict[str, pd.DataFrame]:
    """Comparisons of single arrays as a table for `storage.save_tables`, with a row for each."""
    outcomes = {key: each._outcome for key, each in comparisons.items()}
    rows = [{"key": key} | saving.to_row(each.found, each.findings) for key, each in outcomes.items()]
    return {saving.TABLE: pd.DataFrame(rows)}


def from_tables(tables: Mapping[str, pd.DataFrame]) -> dict[str, Comparison]:
    """The comparisons that `to_tables` stored."""
    rows = tables[saving.TABLE].to_dict("records") if saving.TABLE in tables else []
    return {row["key"]: Comparison._of(Outcome(*saving.from_row(row))) for row in rows}
