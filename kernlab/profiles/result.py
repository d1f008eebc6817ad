"""`kl.read_profile` and its result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING

import pandas as pd

from kernlab.core.errors import InputError
from kernlab.core.result import Result, matching
from kernlab.display.blocks import Report
from kernlab.display.text import join, short_paths
from kernlab.profiles import summary, tables
from kernlab.profiles.changes import changes, comparability
from kernlab.profiles.diff import ProfileDiff
from kernlab.profiles.findings import findings
from kernlab.profiles.readers.sources import load
from kernlab.profiles.tables import Tables
from kernlab.profiles.timeline import timeline

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from kernlab.display.live import Explorer

_KINDS = ("time", "roofline", "throughput")


@dataclass(frozen=True, repr=False, eq=False)
class Profile(Result):
    """What a profiler measured: where the time goes, and what bounds each kernel. `read_profile` makes it.

    Attributes
    ----------
    timeline : pandas.DataFrame
        A row for each GPU of each trace: `file`, `device_index`, and `span_ms` from its first activity to
        its last, which is `kernel_ms` plus `transfer_ms` (copies and fills outside kernels) plus `idle_ms`.
    skipped : tuple of str
        The files of a folder that are no profile, or hold no kernel.

    Examples
    --------
    >>> import kernlab as kl
    >>> profile = kl.read_profile(kl.example("profiles/constructed_before.json"))
    >>> launch = profile.query("time_share > 0.5").launches.iloc[0]
    >>> launch["operator"], launch["shapes"], launch["grid"]
    ('step::transpose', ((4096, 4096),), (128, 512, 1))
    """

    _tables: Tables
    timeline: pd.DataFrame
    skipped: tuple[str, ...] = ()
    _notes: tuple[str, ...] = ()

    _page_plot_size = (9.5, 3.6)

    @property
    def frame(self) -> pd.DataFrame:
        """A row per kernel, longest first.

        `name`, `tool`, `device`, `launches`, `total_ms`, `mean_ms`, `time_share`, `regs_per_thread`,
        `occupancy` (theoretical), `bound`, `label` (a short name), `top_stall`, `achieved_occupancy`, `grid`,
        `block`, `operator`, and the others of docs/reference/profiles.md. Shares run from 0 to 1. The
        figures of a launch are those of the configuration that took most time.
        """
        return self._tables.kernels

    @property
    def configurations(self) -> pd.DataFrame:
        """A row for each grid, block and resources with which a kernel ran, longest first.

        It has most columns of `frame`, and `std_ms` and `kernel_row` (the kernel's label in `frame`).
        """
        return self._tables.configurations

    @cached_property
    def launches(self) -> pd.DataFrame:
        """A row per launch, in the file's order. A summary has none.

        `name`, `time_ms` (missing if it `failed`), `start_ms`, `grid`, `block`, `regs_per_thread`,
        `shared_bytes`, `occupancy`, `achieved_occupancy`, `limiter`, `bound`, `top_stall`, `operator`,
        `shapes`, `dtypes`, `stream`, `device`, `device_index`, `file` and `kernel_row`.
        """
        return tables.launches(self._tables)

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """A row for each launch and each of Nsight Compute's numbers.

        `launch` (its label in `launches`), `name`, `section`, `metric`, `unit`, `value` and `kernel_row`.
        Units are base units: `ns`, `byte`, `hz`, `byte/s`, `%`, `cycle` and so on.
        """
        return tables.metrics(self._tables)

    @cached_property
    def findings(self) -> pd.DataFrame:
        """A row per finding, worst first: `name`, `code`, `severity`, `message`, `help` and `kernel_row`."""
        return findings(self._tables)

    def query(self, expr: str) -> "Profile":
        """Keep the kernels for which a condition holds, with their launches. Shares stay those of the whole.

        Parameters
        ----------
        expr : str
            A condition on the columns of `frame`, such as `"time_share > 0.05"`.

        Returns
        -------
        Profile
        """
        return replace(self, _tables=self._tables.with_kernels(matching(self.frame, expr)))

    def diff(self, baseline: object, *, threshold: float = 0.02) -> ProfileDiff:
        """Say which kernels got slower or faster, appeared or went, and by how much of the total.

        Parameters
        ----------
        baseline : Profile, or whatever `read_profile` takes
            The earlier run.
        threshold : float, default 0.02
            The least change in a kernel's mean time that counts, as a share. It must also exceed the noise.

        Returns
        -------
        ProfileDiff
        """
        if not isinstance(threshold, Real) or not 0 <= threshold < 1:
            raise InputError(f"threshold is a share from 0 to 1, such as 0.02, not {threshold!r}")
        before = baseline if isinstance(baseline, Profile) else read_profile(baseline)
        notes = comparability(before.frame, self.frame)
        is_partial = before._tables.is_partial or self._tables.is_partial
        return ProfileDiff(changes(before._tables, self._tables, threshold), threshold, notes, is_partial)

    def plot(self, kind: str = "time", *, ax: "Axes | None" = None) -> "Axes":
        """Draw the kernels that take most time.

        Parameters
        ----------
        kind : {"time", "roofline", "throughput"}
            Their total times; operations against DRAM bytes; or their shares of peak memory and compute
            throughput. The last two need Nsight Compute's counters.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from kernlab.profiles import plots

        draw = dict(zip(_KINDS, (plots.plot_time, plots.plot_roofline, plots.plot_throughput), strict=True))
        if kind not in draw:
            raise InputError(f"there is no plot {kind!r}; there are: {', '.join(_KINDS)}")
        return draw[kind](self.frame, ax)

    def explore(self, kernel: str | int | None = None) -> "Explorer":
        """Pick a kernel, and open the occupancy what-if on its real launch.

        Parameters
        ----------
        kernel : str or int, optional
            The one to open on: a part of its name, or its label in `frame`. By default, the longest.

        Returns
        -------
        ipywidgets.Widget
            Its `controls` are named `kernel`, `search`, `configuration`, `arch`, `block_size`,
            `regs_per_thread` and `shared_bytes`. Its `launch` is the configuration on show.
        """
        from kernlab.display.live import nothing_to_explore
        from kernlab.profiles.widget import ProfileExplorer

        if self.frame.empty:
            return nothing_to_explore()
        return ProfileExplorer(self._tables, self.findings, tables.find_kernel(self.frame, kernel))

    def _page_plots(self) -> Sequence[str | None]:
        from kernlab.profiles.plots import on_roofline

        has = {
            "time": True,
            "roofline": not on_roofline(self.frame).empty,
            "throughput": self.frame["compute_share"].notna().any(),
        }
        return [kind for kind in _KINDS if has[kind]]

    def _report(self, full: bool = False) -> Report:
        skipped = [f"Skipped {join(short_paths(self.skipped).values())}."] if self.skipped else []
        return summary.profile_report(
            self._tables, self.findings, self.timeline, [*self._notes, *skipped], full
        )


def read_profile(source: object) -> Profile:
    """Read what Nsight Compute, Nsight Systems or torch.profiler measured.

    Parameters
    ----------
    source : path, folder, glob, open file, text, `torch.profiler.profile`, or a list of these
        Nsight Compute's `.ncu-rep` (with the `ncu` extra), CSV or console text; Nsight Systems' SQLite
        export, GPU trace or kernel summary; or a Chrome trace of torch.profiler. Any may be gzipped. The
        launches of several files are pooled.

    Returns
    -------
    Profile

    Raises
    ------
    InputError
        If a file is no profile, is damaged, holds no kernel, or leaves a unit or a decimal mark in doubt.

    See Also
    --------
    overview : A profile beside the kernels' code, findings and verdicts.

    Examples
    --------
    >>> import kernlab as kl
    >>> profile = kl.read_profile(kl.example("profiles/constructed_before.json"))
    >>> profile.frame[["label", "launches", "occupancy"]].head(1)
           label  launches  occupancy
    0  transpose        20        1.0
    """
    found = load(source)
    return Profile(
        tables.tabulate(found.loaded), timeline(found.loaded), tuple(found.skipped), tuple(found.notes)
    )
