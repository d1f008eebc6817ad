"""Off-screen figures, and their pixels as PNG."""

import struct
import warnings
from collections.abc import Callable

import numpy as np
from isal import isal_zlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from kernlab.display.axes import FONT_SIZE, PLOT_SIZE
from kernlab.display.theme import INK

CSS_DPI = 96  # A browser's pixels to the inch.
SCALE = 2  # Sharp on dense screens.
_LEAST_AXES_SHARE = 0.35  # Of a narrow chart's width. With less, it is all labels.
_BELOW_THE_AXIS = 0.17  # Of the axes' height: room for the ticks and the label.

# From the PNG specification.
_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_BITS_PER_CHANNEL, _RGBA = 8, 6
_DEFLATE, _FILTER_BY_ROW, _NOT_INTERLACED = 0, 0, 0
_UNFILTERED = 0
_COMPRESSION_LEVEL = 1  # A chart is mostly runs of one colour, which a fast level shrinks well enough.


def new_figure(size: tuple[float, float]) -> Figure:
    """A transparent figure that pyplot does not know of, so that it never shows by itself."""
    return Figure(size, dpi=CSS_DPI * SCALE, facecolor="none", layout="constrained")


def drawn(draw: Callable[[Axes], object], size: tuple[float, float] = PLOT_SIZE) -> FigureCanvasAgg:
    """A canvas with whatever `draw` puts on new axes."""
    canvas = FigureCanvasAgg(new_figure(size))
    draw(canvas.figure.add_subplot())
    canvas.draw()
    return canvas


def picture(draw: Callable[[Axes], object], size: tuple[float, float] = PLOT_SIZE) -> bytes:
    return encode_png(drawn(draw, size))


def narrow(canvas: FigureCanvasAgg, inches: float) -> bool:
    """Lay a drawn chart out again at a smaller width. Say whether it is as legible as it was."""
    figure, ax = canvas.figure, canvas.figure.axes[0]
    collisions = _collisions(canvas)
    key = ax.get_legend()
    if key and key.get_window_extent().x0 >= ax.get_window_extent().x1:  # Beside the axes, it goes below.
        figure.set_figheight(figure.get_figheight() + key.get_window_extent().height / figure.dpi)
        key.set_bbox_to_anchor((0, -_BELOW_THE_AXIS))
    figure.set_figwidth(inches)
    if title := ax.get_title("left"):  # Over the rows' names too, it has room.
        ax.set_title("", loc="left")
        figure.suptitle(title, x=0.01, ha="left", color=INK, size=FONT_SIZE + 1, weight="bold", wrap=True)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # That the axes have collapsed.
        canvas.draw()
    whole = figure.get_tightbbox()
    is_inside = whole.x0 >= 0 and whole.x1 <= inches
    return is_inside and ax.get_position().width >= _LEAST_AXES_SHARE and _collisions(canvas) <= collisions


def _collisions(canvas: FigureCanvasAgg) -> int:
    """How many pairs of labels overlap."""
    ax, renderer = canvas.figure.axes[0], canvas.get_renderer()
    labels = *ax.get_xticklabels(), *ax.get_yticklabels(), *ax.texts
    boxes = [each.get_window_extent(renderer) for each in labels if each.get_text()]
    return sum(box.count_overlaps(boxes[:at]) for at, box in enumerate(boxes))


def encode_png(canvas: FigureCanvasAgg) -> bytes:
    """Pillow filters every row, which costs more than drawing a widget's step; this does not."""
    pixels = np.asarray(canvas.buffer_rgba())
    height, width, channels = pixels.shape
    rows = np.empty((height, 1 + width * channels), np.uint8)
    rows[:, 0] = _UNFILTERED  # Each row begins by naming its filter.
    rows[:, 1:] = pixels.reshape(height, -1)
    methods = _DEFLATE, _FILTER_BY_ROW, _NOT_INTERLACED
    header = struct.pack(">II5B", width, height, _BITS_PER_CHANNEL, _RGBA, *methods)
    data = isal_zlib.compress(rows.data, _COMPRESSION_LEVEL)
    return _SIGNATURE + _chunk(b"IHDR", header) + _chunk(b"IDAT", data) + _chunk(b"IEND", b"")


def _chunk(kind: bytes, data: bytes) -> bytes:
    checksum = isal_zlib.crc32(kind + data)
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", checksum)
