"""`kl.overview`: one row per kernel, from results of any kind."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from kernlab.core.errors import InputError
from kernlab.core.result import Result, matching
from kernlab.display.blocks import Report
from kernlab.views import evidence, overview_summary
from kernlab.views.joining import join_by_name
from kernlab.views.overview_tables import tabulate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from kernlab.display.live import Explorer

# By name, since importing the PTX classes would load Numba for those who have only a profile.
KINDS = ("PtxReport", "Emulation", "Profile", "VerificationRuns")

_PARTIAL = "A profile holds only a part of its run, so kernels are missing here; its own report says more."


@dataclass(frozen=True, repr=False, eq=False)
class Overview(Result):
    """Each kernel's time beside its code, its findings and its verdict. `overview` makes it.

    Attributes
    ----------
    frame : pandas.DataFrame
        A row per kernel, by time: `name`, `label`, `time_share` (0 to 1), `total_ms`, `mean_ms`,
        `estimated_ms` (of one launch), `bound`, `regs_per_thread`, `occupancy`, `findings` (a tuple of
        codes), `verdict`, `sources`, `match` (`joined`, `unmatched` or `ambiguous`), and the others of
        docs/reference/profiles.md.
    findings : pandas.DataFrame
        A row per finding, in the order of the kernels: `name`, `code`, `severity`, `message`, `help`,
        `source_file`, `source_line`, `line` (of the PTX), `found_by` and `kernel_row`.

    Examples
    --------
    >>> import kernlab as kl
    >>> table = kl.overview(kl.read_ptx(kl.example("ptx/before"), ptxas=False))
    >>> "PTX003" in table.query("label == 'forces'").frame["findings"].item()
    True
    """

    frame: pd.DataFrame
    findings: pd.DataFrame
    _notes: tuple[str, ...] = ()

    _page_plot_size = (9.5, 3.6)

    def query(self, expr: str) -> "Overview":
        """Keep the kernels for which a condition holds, with their findings.

        Parameters
        ----------
        expr : str
            A condition on the columns of `frame`, such as `"match == 'joined'"`.

        Returns
        -------
        Overview
        """
        frame = matching(self.frame, expr)
        return Overview(frame, self.findings[self.findings["kernel_row"].isin(frame.index)], self._notes)

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw each kernel's share of time, coloured by its verdict or its worst finding.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return overview_summary.plot(self.frame, self.findings, ax)

    def explore(self) -> "Explorer":
        """Pick a kernel, and see all that the results say of it.

        Returns
        -------
        ipywidgets.Widget
            Its `controls` are named `kernel` and `search`.
        """
        from kernlab.display.live import nothing_to_explore
        from kernlab.profiles.widget import KernelPicker

        if self.frame.empty:
            return nothing_to_explore()
        report = partial(overview_summary.kernel_report, self.frame, self.findings)
        return KernelPicker("Overview", list(self.frame["label"]), report, lambda ax: self.plot(ax=ax))

    def _page_plots(self) -> list[None]:
        return [None] if self.frame["time_share"].notna().any() else []

    def _report(self, full: bool = False) -> Report:
        return overview_summary.report(self.frame, self.findings, self._notes, full)


def overview(*results: Result | Iterable[Result]) -> Overview:
    """Join results by kernel, and say what to work on first.

    Names are matched however each tool spells them. A name that fits several kernels is joined to none,
    and is shown as ambiguous.

    Parameters
    ----------
    *results : PtxReport, Emulation, Profile or VerificationRuns
        Any number of each, or lists of them.

    Returns
    -------
    Overview

    Examples
    --------
    >>> import kernlab as kl
    >>> code = kl.read_ptx(kl.example("profiles/kernels.ptx"), ptxas=False)
    >>> profile = kl.read_profile(kl.example("profiles/constructed_before.json"))
    >>> kl.overview(code, profile).frame[["label", "sources"]].head(1)
           label                sources
    0  transpose  (PTX, torch.profiler)
    """
    by_kind: dict[str, list[Any]] = defaultdict(list)
    for result in dict.fromkeys(_each(results)):
        by_kind[type(result).__name__].append(result)
    if not by_kind:
        raise InputError("give at least one PTX report, emulation, profile or verification run")
    profiled = evidence.from_profiles(by_kind["Profile"])
    sources = [
        list(evidence.from_ptx(by_kind["PtxReport"])),
        list(evidence.from_emulations(by_kind["Emulation"])),
        *profiled,
        list(evidence.from_verification(by_kind["VerificationRuns"])),
    ]
    frame, findings = tabulate(join_by_name(sources), timer=profiled[0][0].source if profiled else None)
    is_partial = any(each._tables.is_partial for each in by_kind["Profile"])
    return Overview(frame, findings, (_PARTIAL,) if is_partial else ())


def _each(results: Iterable[object]) -> Iterator[Result]:
    for result in results:
        if isinstance(result, list | tuple):
            yield from _each(result)
        elif isinstance(result, Result) and type(result).__name__ in KINDS:
            yield result
        else:
            advice = "read a file first, as with kl.read_profile or kl.read_ptx"
            raise InputError(f"expected one of {', '.join(KINDS)}, not {type(result).__name__}; {advice}")
