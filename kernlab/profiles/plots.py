"""Time by kernel, the roofline, throughputs, and the changes of a diff."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from kernlab.display.axes import FONT_SIZE, bar_rows, label, legend, plain, prepare, say_empty
from kernlab.display.scales import log_axis
from kernlab.display.text import count, percent, shorten, show
from kernlab.display.theme import BLUE, GREEN, INK, ORANGE, PURPLE, SERIES, TONES
from kernlab.hardware.gpus import Gpu, find_gpu
from kernlab.profiles.summary import CHANGE_TONES, duration, signed_duration
from kernlab.profiles.tables import LABEL_WIDTH

BARS = 12
_BOUND_COLOURS = {"memory": ORANGE, "compute": GREEN, "latency": PURPLE, "not known": BLUE}
_KIND_OF_BOUND = {
    **dict.fromkeys(["dram", "l2", "l1", "memory"], "memory"),
    **dict.fromkeys(["tensor", "fp64", "compute"], "compute"),
    "latency": "latency",
}
_ROOM_FOR_TEXT = 0.3  # Beyond the longest bar, as a share of it.
_FEWEST_SLOTS = 5  # So that a lone bar is not as tall as the chart.


def bars(
    ax: Axes | None,
    names: Sequence[str],
    values: Sequence[float],
    texts: Sequence[str],
    colours: Sequence[str],
) -> Axes:
    """Horizontal bars, the first on top, each with its figure beside it."""
    ax = bar_rows(ax, [shorten(name, LABEL_WIDTH) for name in names])
    rows, lengths = np.arange(len(names)), np.asarray(values, float)
    ax.barh(rows, lengths, color=colours, height=0.7)
    for row, length, text in zip(rows, lengths, texts, strict=True):
        ax.annotate(
            text,
            (max(length, 0), row),
            (4, 0),
            textcoords="offset points",
            va="center",
            color=INK,
            size=FONT_SIZE - 0.5,
        )
    low, high = min(lengths.min(), 0), max(lengths.max(), 0)
    ax.set_xlim(low * 1.02, high + _ROOM_FOR_TEXT * ((high - low) or 1))
    return ax


def plot_time(kernels: pd.DataFrame, ax: Axes | None) -> Axes:
    timed = kernels.dropna(subset="total_ms")
    if timed.empty:
        return say_empty(prepare(ax), "No kernel has a time")
    shown, rest = timed.head(BARS), timed.iloc[BARS:]
    kinds = [_KIND_OF_BOUND.get(bound, "not known") for bound in shown["bound"]]
    names, totals, shares = (list(shown[column]) for column in ("label", "total_ms", "time_share"))
    colours = [_BOUND_COLOURS[kind] for kind in kinds]
    if len(rest):
        names, colours = [*names, count(len(rest), "other")], [*colours, INK]
        totals, shares = [*totals, rest["total_ms"].sum()], [*shares, rest["time_share"].sum()]
    ax = bars(
        ax,
        names,
        totals,
        [f"{duration(ms)}, {percent(share)}" for ms, share in zip(totals, shares, strict=True)],
        colours,
    )
    if set(kinds) != {"not known"}:
        present = [kind for kind in _BOUND_COLOURS if kind in kinds]
        legend(
            ax,
            [Patch(color=_BOUND_COLOURS[kind]) for kind in present],
            [f"bound: {kind}" for kind in present],
            loc="upper left",
            bbox_to_anchor=(1, 1),
        )
    label(ax, "Time by kernel", "total, ms")
    return ax


def plot_throughput(kernels: pd.DataFrame, ax: Axes | None) -> Axes:
    ax = prepare(ax)
    shown = kernels.dropna(subset=["memory_share", "compute_share"], how="all").head(BARS)
    if shown.empty:
        return say_empty(ax, "Throughputs need Nsight Compute's SpeedOfLight section")
    rows = np.arange(len(shown))
    handles = [
        ax.barh(rows + offset, 100 * shown[f"{kind}_share"], 0.36, color=_BOUND_COLOURS[kind])
        for kind, offset in (("memory", -0.19), ("compute", 0.19))
    ]
    ax.set_yticks(rows, [plain(name, LABEL_WIDTH) for name in shown["label"]])
    ax.set(xlim=(0, 100), ylim=(max(len(shown), _FEWEST_SLOTS) - 0.4, -0.6))
    ax.grid(False, axis="y")
    legend(
        ax, handles, ["memory", "compute"], loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0
    )
    label(ax, "Throughput", "% of peak")
    return ax


def on_roofline(kernels: pd.DataFrame) -> pd.DataFrame:
    return kernels[(kernels["tflops"] > 0) & (kernels["dram_gb_s"] > 0)]


def plot_roofline(kernels: pd.DataFrame, ax: Axes | None) -> Axes:
    ax = prepare(ax)
    shown = on_roofline(kernels).head(len(SERIES))
    if shown.empty:
        return say_empty(
            ax,
            "A roofline needs Nsight Compute's counts of operations and DRAM bytes:\n"
            "use --set roofline, and read the report or its raw page",
        )
    intensity = (1000 * shown["tflops"] / shown["dram_gb_s"]).to_numpy()
    roofs = _roofs(shown)
    ridges = 1000 * roofs["tflops"] / roofs["gb_s"]
    across = log_axis(ax.xaxis, intensity, include=[*ridges / 4, *ridges * 4])
    up = log_axis(
        ax.yaxis,
        shown["tflops"],
        include=[*roofs["tflops"] * 2, *roofs["tflops"] / 4, *shown["tflops"] / 1.5],
    )
    left, right = ax.get_xlim()
    for roof, ridge in zip(roofs.itertuples(), ridges, strict=True):
        ax.plot(
            [left, ridge, right],
            [left * roof.gb_s / 1000, roof.tflops, roof.tflops],
            color=INK,
            linewidth=1.2,
        )
        words = f"{roof.precision}: {show(roof.tflops)} TFLOP/s, {show(roof.gb_s)} GB/s{roof.source}"
        ax.annotate(
            words,
            (right, roof.tflops),
            (0, 3),
            textcoords="offset points",
            ha="right",
            color=INK,
            size=FONT_SIZE - 0.5,
        )
    points = [
        ax.scatter(x, y, color=colour, zorder=3) for x, y, colour in zip(across, up, SERIES, strict=False)
    ]
    names = [plain(name, LABEL_WIDTH // 2) for name in shown["label"]]
    legend(ax, points, names, loc="upper left", bbox_to_anchor=(1, 1))
    title = "Roofline" if len(roofs) else "Roofline (the GPU's peaks are not known)"
    label(ax, title, "FLOP per byte of DRAM", "TFLOP/s, without tensor cores")
    return ax


def _roofs(kernels: pd.DataFrame) -> pd.DataFrame:
    """One for each GPU and precision: at the run's clocks if it has those counters, or as published."""
    roofs = []
    for kernel in kernels.drop_duplicates(["device", "precision"]).itertuples():
        gpu = (find_gpu(kernel.device) if isinstance(kernel.device, str) else None) or Gpu("", "")
        if kernel.peak_tflops > 0 and kernel.peak_dram_gb_s > 0:
            roofs.append((kernel.precision, kernel.peak_tflops, kernel.peak_dram_gb_s, ""))
        elif kernel.precision == "float32" and gpu.bandwidth_gb_s and "float32" in gpu.peak_tflops:
            # The published rates of the other types are those of tensor cores.
            roofs.append(("float32", gpu.peak_tflops["float32"], gpu.bandwidth_gb_s, " (published)"))
    return pd.DataFrame(roofs, columns=["precision", "tflops", "gb_s", "source"])


def plot_changes(changes: pd.DataFrame, ax: Axes | None) -> Axes:
    shown = changes.dropna(subset="change_ms").head(BARS)
    if shown.empty:
        return say_empty(prepare(ax), "No kernel's change is known")
    texts = [f"{signed_duration(row.change_ms)}, {row.change}" for row in shown.itertuples()]
    colours = [TONES[CHANGE_TONES.get(change, "muted")] for change in shown["change"]]
    ax = bars(ax, list(shown["label"]), list(shown["change_ms"]), texts, colours)
    ax.axvline(0, color=INK, linewidth=0.6)
    label(ax, "Change in time", "ms")
    return ax
