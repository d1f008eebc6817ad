"""What `Profile.diff` returns."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pandas as pd

from kernlab.core.result import Result, matching
from kernlab.display.blocks import Report
from kernlab.profiles import summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from kernlab.display.live import Explorer


@dataclass(frozen=True, repr=False, eq=False)
class ProfileDiff(Result):
    """Which kernels got slower or faster, appeared or went. `Profile.diff` makes it.

    Attributes
    ----------
    frame : pandas.DataFrame
        A row per kernel, largest change first: `name`, `label`, `change` (`slower`, `faster`, `new`, `gone`,
        `same`, `more launches`, `fewer launches`, `ambiguous`, `not listed` or `no time`), `baseline_ms`,
        `total_ms`, `change_ms`, `change_share` (of the baseline's whole time), `baseline_launches`,
        `launches`, `baseline_mean_ms`, `mean_ms`, `ratio` (of the means) and `reconfigured` (how its launch
        changed).

    Examples
    --------
    >>> import kernlab as kl
    >>> after = kl.read_profile(kl.example("profiles/constructed_after.json"))
    >>> diff = after.diff(kl.example("profiles/constructed_before.json"))
    >>> diff.frame[["label", "change"]].head(1)
           label  change
    0  transpose  faster
    """

    frame: pd.DataFrame
    _threshold: float
    _notes: tuple[str, ...]
    _is_partial: bool

    def query(self, expr: str) -> "ProfileDiff":
        """Keep the kernels for which a condition holds.

        Parameters
        ----------
        expr : str
            A condition on the columns of `frame`, such as `"change == 'slower'"`.

        Returns
        -------
        ProfileDiff
        """
        return replace(self, frame=matching(self.frame, expr))

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the largest changes in total time.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from kernlab.profiles.plots import plot_changes

        return plot_changes(self.frame, ax)

    def explore(self) -> "Explorer":
        """Pick a kernel, and see its times and its launch in both profiles.

        Returns
        -------
        ipywidgets.Widget
            Its `controls` are named `kernel` and `search`.
        """
        from kernlab.display.live import nothing_to_explore
        from kernlab.profiles.widget import KernelPicker

        if not (rows := self.frame.to_dict("records")):
            return nothing_to_explore()
        labels = [f"{row['label']} ({row['change']})" for row in rows]
        return KernelPicker(
            "Profile diff", labels, lambda at: summary.change_report(rows[at]), lambda ax: self.plot(ax=ax)
        )

    def _report(self, full: bool = False) -> Report:
        return summary.diff_report(self.frame, self._threshold, self._notes, self._is_partial, full)
