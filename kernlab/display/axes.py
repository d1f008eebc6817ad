"""The look of every chart: a transparent figure with mid-grey text. No rcParams are changed."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from kernlab.display.text import printable, shorten
from kernlab.display.theme import INK

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.legend import Legend

FONT_SIZE = 9
PLOT_SIZE = (8.0, 3.6)  # In inches.
INCHES_PER_BAR = 0.27
_LIGHTER_INK = "#7d828a"  # Just above mid-grey, where `INK` is just below it.


def prepare(ax: "Axes | None", size: tuple[float, float] = PLOT_SIZE) -> "Axes":
    """`ax` in kernlab's style; with none, the axes of a new pyplot figure."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.figure(figsize=size, facecolor="none", layout="constrained").add_subplot()
    ax.set_facecolor("none")
    for side, spine in ax.spines.items():
        spine.set(visible=side in ("left", "bottom"), color=INK, linewidth=0.6)
    # Jupyter paints black or white behind a figure whose tick labels are all on one side of mid-grey.
    for axis, ink in ((ax.xaxis, INK), (ax.yaxis, _LIGHTER_INK)):
        look: dict[str, Any] = {"color": INK, "labelcolor": ink, "labelsize": FONT_SIZE - 0.5, "width": 0.6}
        axis.set_tick_params("major", length=3, **look)
        axis.set_tick_params("minor", **look)
    ax.grid(axis="y", color=INK, alpha=0.18, linewidth=0.6)
    ax.set_axisbelow(True)
    return ax


def bar_rows(ax: "Axes | None", names: Sequence[str], margin_inches: float = 1.1) -> "Axes":
    """Axes with a labelled row for each name, the first on top."""
    ax = prepare(ax, (PLOT_SIZE[0], margin_inches + INCHES_PER_BAR * max(len(names), 2)))
    ax.set_yticks(range(len(names)), [plain(name) for name in names])
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="y", visible=False)
    ax.grid(axis="x", color=INK, alpha=0.18, linewidth=0.6)
    return ax


def plain(text: object, width: int = 60) -> str:
    """A user's text as a label: shortened, on one line, and never read as maths."""
    return shorten(" ".join(printable(str(text)).split()), width).replace("$", r"\$")


def label(ax: "Axes", title: str = "", x: str = "", y: str = "") -> None:
    ax.set_title(title, loc="left", color=INK, fontsize=FONT_SIZE + 1, fontweight="bold")
    ax.set_xlabel(x, color=INK, fontsize=FONT_SIZE)
    ax.set_ylabel(y, color=INK, fontsize=FONT_SIZE)


def pin_labels(ax: "Axes", below: float = 0.085) -> "Axes":
    """Fix the places of the title and the axes' labels, so that a draw need not measure every tick's label.

    `below` is the x label's distance from the axes, as a share of their height.
    """
    ax.set_title("", y=1)
    ax.xaxis.set_label_coords(0.5, -below)
    ax.yaxis.set_label_coords(0.022, 0.525, ax.figure.transFigure)
    return ax


def legend(
    ax: "Axes", handles: "Iterable[Artist | tuple[Artist, ...]]", labels: list[str], **placing: Any
) -> "Legend":
    """A frameless legend. Labels are given outright, and may begin with `_` as mangled names do."""
    shown = [f"\u200b{text}" if text.startswith("_") else text for text in labels]
    return ax.legend(handles, shown, frameon=False, labelcolor=INK, fontsize=FONT_SIZE - 0.5, **placing)


def say_empty(ax: "Axes", message: str) -> "Axes":
    """Put a sentence where a chart has nothing to show."""
    ax.set_axis_off()
    ax.text(
        0.5, 0.5, message, transform=ax.transAxes, ha="center", va="center", color=INK, size=FONT_SIZE + 1
    )
    return ax
