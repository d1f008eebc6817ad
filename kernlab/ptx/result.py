"""`kl.PtxReport`."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import pandas as pd

from kernlab.core.errors import InputError
from kernlab.core.result import Result, matching
from kernlab.display.blocks import Report
from kernlab.display.code_listing import CodeListing
from kernlab.display.listing import window
from kernlab.ptx import summary
from kernlab.ptx.analysis.access import accesses_table, probe_all, probe_changed, probing_notes
from kernlab.ptx.analysis.code import Code, instructions_frame, require_code
from kernlab.ptx.analysis.findings import findings_table, worst_first
from kernlab.ptx.analysis.settings import Settings
from kernlab.ptx.analysis.subject import Subject
from kernlab.ptx.analysis.tables import analyse
from kernlab.ptx.caps.builds import try_caps
from kernlab.ptx.caps.result import RegisterCaps
from kernlab.ptx.diff.compare import Build, differences
from kernlab.ptx.diff.result import PtxDiff
from kernlab.ptx.launches import find_kernel
from kernlab.ptx.names import Row
from kernlab.ptx.sources import Unit, find_units

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from kernlab.display.live import Explorer

Which: TypeAlias = str | int | None
Folder: TypeAlias = str | os.PathLike[str] | None
_KINDS = ("occupancy", "pressure", "mix")


@dataclass(frozen=True, repr=False, eq=False)
class PtxReport(Result):
    """What limits each kernel. `read_ptx`, `compile_cuda` and `compile_triton` make it.

    Attributes
    ----------
    frame : pandas.DataFrame
        A row per kernel: `file`, `name`, `demangled`, `line`, `arch`, `regs_per_thread`, `reg_source`
        (`ptxas`, `binary` or `estimate`), `shared_bytes`, `dynamic_shared_bytes`, `local_bytes`,
        `spill_store_bytes`, `spill_load_bytes`, `block_size`, `occupancy` (0 to 1), `blocks_per_sm`,
        `limiter`, `arithmetic_per_load`, `instructions`, the instruction mix, and the others of
        docs/reference/ptx.md.
    notes : pandas.DataFrame
        What there is to say of a `file`, in `message`. Its `severity` is `error` if it was left out.

    Examples
    --------
    >>> import kernlab as kl
    >>> report = kl.read_ptx(kl.example("ptx/before"), ptxas=False)
    >>> report.findings.query("severity == 'error'")[["name", "code", "source_line"]]
          name    code  source_line
    0   forces  PTX003           22
    1  moments  PTX001           ...
    """

    frame: pd.DataFrame
    notes: pd.DataFrame
    _subjects: list[Subject]  # By the label of their row in `frame`.
    _units: dict[str, Unit]
    _settings: Settings

    @cached_property
    def findings(self) -> pd.DataFrame:
        """A row per finding: errors and warnings by likely cost, then notes.

        Columns: `file`, `name`, `code`, `severity`, `line`, `message`, `help`, `demangled`, `kernel_line`,
        `lines`, `loop_depth`, `source_file`, `source_line`, `cost` (a guess at the slowdown, which only
        ranks them) and `kernel_row` (the kernel's label in `frame`).
        """
        return findings_table(self._probed, self._settings.thresholds)

    @cached_property
    def accesses(self) -> pd.DataFrame:
        """A row per memory instruction, from emulating one block of each kernel with assumed arguments.

        Columns: `file`, `name`, `line`, `source_file`, `source_line`, `opcode`, `space`, `kind`,
        `bytes_per_lane`, `requests`, `sectors_per_request`, `wavefronts_per_request`, the `ideal_` of both,
        and `kernel_row`. The figures are missing if the address depends on loaded data, or was not reached.
        """
        return accesses_table(self._probed)

    @cached_property
    def instructions(self) -> pd.DataFrame:
        """A row per instruction of each kernel and of what it calls.

        Columns: `file`, `name` (the kernel), `function`, `line`, `opcode`, `text`, `kind`, `space`,
        `loop_depth`, `live_regs` (32-bit slots, after it), `source_file`, `source_line`.
        """
        subjects = (self._subjects[label] for label in self.frame.index)
        return instructions_frame(Code(subject).columns() for subject in subjects if subject.facts.has_code)

    def query(self, expr: str) -> "PtxReport":
        """Keep the kernels for which a condition holds, with their findings.

        Parameters
        ----------
        expr : str
            A condition on the columns of `frame`, as `pandas.DataFrame.query` takes it.

        Returns
        -------
        PtxReport
        """
        frame = matching(self.frame, expr)
        return self._keep(frame, frame["file"].unique())

    def diff(self, baseline: object) -> PtxDiff:
        """Say what changed since an earlier build, and whether that costs time.

        Parameters
        ----------
        baseline : PtxReport, or what `read_ptx` takes
            A source is read as this report's was, but without its saved logs.

        Returns
        -------
        PtxDiff
        """
        if not isinstance(baseline, PtxReport):
            settings = self._settings
            settings = replace(settings, logs=None, runs_ptxas=settings.runs_ptxas or bool(settings.logs))
            baseline = PtxReport(*analyse(find_units(baseline, settings.arch, settings.options), settings))
        return PtxDiff(*differences(baseline._build(self), self._build(baseline)))

    def listing(
        self, kernel: Which = None, *, line: int | None = None, size: int = 24, source_root: Folder = None
    ) -> CodeListing:
        """Show a part of a kernel's code, with its source lines, findings and live registers.

        Parameters
        ----------
        kernel : str or int, optional
            A name, a part of one, or a position in `frame`. By default, the worst.
        line : int, optional
            The line of the PTX to show. By default, where most registers are live.
        size : int, default 24
            How many instructions.
        source_root : path, optional
            Source text is quoted from files below this, the PTX's folder or the current one.

        Returns
        -------
        CodeListing
        """
        at = self._position(kernel)
        code = self._code(at, source_root)
        centre = code.peak if line is None else code.position_of(line)
        shown = window(len(code), centre, size)
        listing = code.listing(centre, size, self._findings_of(at).to_dict("records"))
        return CodeListing(
            instructions_frame([code.columns(slice(shown.start, shown.stop))]),
            summary.listing_report(self._row(at), listing),
            partial(self.plot, "pressure", at),
            partial(self.explore, at, source_root=source_root),
        )

    def register_caps(self, kernel: Which = None, caps: Iterable[int] | None = None) -> RegisterCaps:
        """Run ptxas on one kernel under several register caps.

        Parameters
        ----------
        kernel : str or int, optional
            A name, a part of one, or a position in `frame`. By default, the worst.
        caps : list of int, optional
            By default, one for each step of occupancy.

        Returns
        -------
        RegisterCaps
        """
        at = self._position(kernel)
        return RegisterCaps(try_caps(require_code(self._subject(at)), caps), self._row(at))

    def plot(self, kind: str | None = None, kernel: Which = None, *, ax: "Axes | None" = None) -> "Axes":
        """Draw all kernels' occupancy, or one kernel's live registers or instruction mix.

        Parameters
        ----------
        kind : {"occupancy", "pressure", "mix"}, optional
            By default `pressure` for one kernel, and `occupancy` for several.
        kernel : str or int, optional
            A name, a part of one, or a position in `frame`. By default, the worst.
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from kernlab.ptx import plots

        if kind is None:
            is_single = len(self.frame) == 1 and self._subject(0).facts.has_code
            kind = "pressure" if kernel is not None or is_single else "occupancy"
        if kind not in _KINDS:
            raise InputError(f"kind must be 'occupancy', 'pressure' or 'mix', not {kind!r}")
        if kind == "occupancy" or self.frame.empty:
            return plots.plot_occupancy(self.frame, ax)
        at = self._position(kernel)
        if kind == "mix":
            return plots.plot_mix(require_code(self._subject(at)).facts, ax)
        return plots.plot_pressure(self._code(at), self._findings_of(at).to_dict("records"), ax)

    def explore(self, kernel: Which = None, *, source_root: Folder = None) -> "Explorer":
        """Pick a kernel, and see its findings, live registers, instruction mix, listing and occupancy.

        Parameters
        ----------
        kernel : str or int, optional
            The kernel to open on: a name, a part of one, or a position in `frame`. By default, the worst.
        source_root : path, optional
            Source text is quoted from files below this, the PTX's folder or the current one.

        Returns
        -------
        ipywidgets.Widget
        """
        from kernlab.display.live import nothing_to_explore
        from kernlab.ptx.widget import KernelExplorer

        if self.frame.empty:
            return nothing_to_explore()

        def code_of(at: int) -> Code | None:
            return self._code(at, source_root) if self._subject(at).facts.has_code else None

        def notes_of(at: int) -> list[str]:
            return probing_notes([self._subject(at)])

        return KernelExplorer(self.frame, self.findings, self._position(kernel), code_of, notes_of)

    @cached_property
    def _probed(self) -> dict[int, Subject]:
        """This report's kernels by the label of their row. `frame` alone does not wait for their probe."""
        subjects = {label: self._subjects[label] for label in self.frame.index}
        probe_all(subjects.values())
        return subjects

    def _build(self, other: "PtxReport") -> Build:
        """This side of a diff. It may probe kernels that `findings` went without."""
        probe_changed(self._probed.values(), other._probed.values())
        return Build(self._probed, findings_table(self._probed, self._settings.thresholds), self._units)

    def _without_files(self, names: set[str]) -> "PtxReport":
        files = [file for file in self._units if file not in names]
        return self._keep(self.frame[self.frame["file"].isin(files)], files)

    def _keep(self, frame: pd.DataFrame, files: Sequence[str]) -> "PtxReport":
        units = {file: self._units[file] for file in files}
        return replace(self, frame=frame, notes=self.notes[self.notes["file"].isin(files)], _units=units)

    def _position(self, kernel: Which) -> int:
        if kernel is None and len(self.frame) > 1:
            return worst_first(self.frame, self.findings)[0]
        rows = self.frame[["name", "demangled", "file", "arch"]].to_dict("records")
        return find_kernel(rows, 0 if kernel is None else kernel)

    def _row(self, at: int) -> Row:
        return self.frame.iloc[[at]].to_dict("records")[0]

    def _subject(self, at: int) -> Subject:
        return self._subjects[self.frame.index[at]]

    def _findings_of(self, at: int) -> pd.DataFrame:
        return self._keep(self.frame.iloc[[at]], []).findings  # No other kernel need be probed.

    def _code(self, at: int, source_root: Folder = None) -> Code:
        return Code(self._subject(at), Path(source_root).expanduser().resolve() if source_root else None)

    def _report(self, full: bool = False) -> Report:
        return self._summary(summary.ROWS_ON_A_PAGE if full else summary.ROWS_IN_A_CELL)

    def _summary(self, rows: int) -> Report:
        is_configured = "worth_timing" in self.frame and not self.frame.empty
        report = summary.configurations_report if is_configured else summary.kernels_report
        return report(self.frame, self.findings, self.notes, probing_notes(self._probed.values()), rows)

    def _page_plots(self) -> Sequence[str | None]:
        if self.frame.empty or not self._subject(self._position(None)).facts.has_code:
            return ["occupancy"]
        return ["pressure"] if len(self.frame) == 1 else ["occupancy", "pressure"]
