"""Off-screen figures, and their pixels as PNG."""

import struct
from collections.abc import Callable

import numpy as np
from isal import isal_zlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from kernlab.display.axes import PLOT_SIZE

CSS_DPI = 96
SCALE = 2  # Sharp on dense screens.


def new_canvas(size: tuple[float, float]) -> FigureCanvasAgg:
    """A transparent figure that pyplot does not know of, so that it never shows by itself."""
    return FigureCanvasAgg(Figure(size, dpi=CSS_DPI * SCALE, facecolor="none", layout="constrained"))


def encode_png(canvas: FigureCanvasAgg) -> bytes:
    """Pillow filters every row, which costs more than drawing a widget's step; this does not."""
    pixels = np.asarray(canvas.buffer_rgba())
    height, width, _ = pixels.shape
    rows = np.zeros((height, 1 + 4 * width), np.uint8)  # Each row starts with filter type 0.
    rows[:, 1:] = pixels.reshape(height, -1)
    header = struct.pack(">IIBBBBB", width, height, 8, 6, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + isal_zlib.compress(rows.data, 1), b"IEND"]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", isal_zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def picture(draw: Callable[[Axes], object], size: tuple[float, float] = PLOT_SIZE) -> bytes:
    """The PNG of whatever `draw` puts on new axes."""
    canvas = new_canvas(size)
    draw(canvas.figure.add_subplot())
    canvas.draw()
    return encode_png(canvas)
