"""The explorer of an emulation: the code with its counts, and where the lanes of one access land."""

from collections.abc import Sequence
from pathlib import Path

import ipywidgets as widgets
from matplotlib.figure import Figure

from kernlab.display.axes import prepare, say_empty
from kernlab.display.blocks import Notes, Report, fragment
from kernlab.display.controls import fitting, place_handle, set_visible, width
from kernlab.display.live import Explorer, LiveFigure
from kernlab.display.text import count, show
from kernlab.ptx.emulator import summary
from kernlab.ptx.emulator.analysis.ranking import distinct_findings, ranked_accesses
from kernlab.ptx.emulator.analysis.tables import Analysis
from kernlab.ptx.emulator.launch.record import Access
from kernlab.ptx.emulator.listing import Annotated, Code, access_in_words
from kernlab.ptx.emulator.plots import LANES_SIZE, Lanes

_LISTED = 21  # Lines in view. The slider moves them, so the page stays light for any kernel.
_MOST_FINDINGS = 3
_MOST_OPTIONS = 500  # A longer menu is slow to send and to scroll.
_KEY = "The picture is the most wasteful request of the access. In the counts, (4×) is four times the ideal."


class EmulationExplorer(Explorer):
    """Pick a launch and one of its accesses."""

    def __init__(self, launches: Sequence[Analysis], chosen: Analysis, root: Path | None) -> None:
        self._launches, self._root = {each.number: each for each in launches}, root
        offered = sorted({*launches[:_MOST_OPTIONS], chosen}, key=lambda each: each.number)
        options = [(_launch_option(each), each.number) for each in offered]
        self._launch = widgets.Dropdown(
            options=options, value=chosen.number, description="launch", layout=fitting()
        )
        set_visible(self._launch, len(launches) > 1)
        self._access = widgets.Dropdown(description="access", layout=fitting())
        self._wants_ptx = widgets.Checkbox(description="PTX", indent=False, layout=width(60))
        self._position = widgets.IntSlider(description="scroll", readout=False, layout=width(860))
        self.summary, self.listing = widgets.HTML(), widgets.HTML(layout={"max_width": "1000px"})
        self.figure = LiveFigure(LANES_SIZE)
        self._opened: int | None = None
        self._shown: object = None
        rows = [
            {"launch": self._launch, "access": self._access, "ptx": self._wants_ptx},
            {"scroll": self._position},
        ]
        super().__init__("Emulation explorer", rows, [self.summary, self.figure, self.listing], self._update)
        # The slider belongs just above the listing that it moves.
        menus, slider = self.rows
        self.children = [self.summary, menus, self.error, self.figure, slider, self.listing]

    def _open(self, launch: Analysis) -> None:
        self._code, self._accesses = Code(launch, self._root), ranked_accesses(launch)[:_MOST_OPTIONS]
        found = distinct_findings([launch])
        blocks = [*summary.finding_blocks(found, _MOST_FINDINGS, False), Notes(summary.caveats([launch]))]
        self.summary.value = Report(
            *summary.verdict([launch], found), summary.headline([launch], found), blocks
        ).html()
        self._access.options = [(_access_option(launch, each), at) for at, each in enumerate(self._accesses)]
        self._blamed = found[0].finding.instruction if found else launch.work[0].instruction.index
        first = _nearest(launch, self._accesses, self._blamed) if found else 0
        self._access.value = first if self._accesses else None

    def _update(self) -> None:
        launch = self._launches[self._launch.value]
        if self._opened != launch.number:
            self._open(launch)
            self._opened = launch.number
        state = launch.number, self._access.value, self._wants_ptx.value
        if state != self._shown:
            access = None if self._access.value is None else self._accesses[self._access.value]
            self._draw(launch, access)
            chosen = access.instruction.index if access else self._blamed
            self._annotated = Annotated(self._code, chosen, self._wants_ptx.value)
            place_handle(self._position, self._annotated.position, len(self._annotated) - 1)
            set_visible(self._position, len(self._annotated) > _LISTED)
            self._shown = state
        self.listing.value = fragment(self._annotated.listing(self._position.value, _LISTED), Notes([_KEY]))

    def _draw(self, launch: Analysis, access: Access | None) -> None:
        if access is None:
            self.figure.show(
                None, lambda figure: say_empty(figure.add_subplot(), "The launch touched no memory")
            )
            return
        is_shared = access.space == "shared"

        def build(figure: Figure) -> Lanes:
            figure.set_layout_engine(None)  # Fixed margins, as the title is not there yet to be laid out.
            figure.subplots_adjust(left=0.005, right=0.995, top=0.89, bottom=0.09)
            return Lanes(prepare(figure.add_subplot()), is_shared)

        self.figure.show(is_shared, build, lambda chart: chart.show(launch, access))


def _nearest(launch: Analysis, offered: Sequence[Access], blamed: int) -> int:
    """Which access is the blamed instruction; or else a copy that unrolling made; or else on its line."""
    origins = launch.record.program.origins
    own = {(each.space, each.writes) for each in launch.record.accesses if each.instruction.index == blamed}

    def closeness(at: int) -> tuple[bool, bool, bool]:
        access, index = offered[at], offered[at].instruction.index
        is_on_line = bool(origins[index]) and origins[index] == origins[blamed]
        return index == blamed, is_on_line, is_on_line and (access.space, access.writes) in own

    return max(range(len(offered)), key=closeness, default=0)


def _launch_option(launch: Analysis) -> str:
    remark = "" if launch.passed else ", with a fault"
    return f"{launch.number}: {launch.name} [{summary.shape_in_words(launch.record.plan.grid)}]{remark}"


def _access_option(launch: Analysis, access: Access) -> str:
    unit, each = "wavefront" if access.space == "shared" else "sector", access.transactions / access.requests
    cost = count(1, unit) if each == 1 else f"{show(each)} {unit}s"
    ideal = f", ideally {show(access.ideal / access.requests)}" if access.transactions > access.ideal else ""
    return f"{access_in_words(launch, access)}: {cost}{ideal}"
