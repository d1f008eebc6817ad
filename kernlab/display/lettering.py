"""A canvas that remembers the pixels of its labels.

Setting glyphs is most of the cost of a widget's step, and most labels come back from step to step.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.backend_bases import GraphicsContextBase
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.font_manager import FontProperties

_KEPT_LABELS = 500  # About 20 MB.


@lru_cache(_KEPT_LABELS)
def _label_pixels(text: str, font: FontProperties, colour: tuple[float, ...], dpi: float) -> np.ndarray:
    """The text's baseline runs across the middle, and starts half the height from the left."""
    margin = math.ceil(1.2 * font.get_size_in_points() * dpi / 72)  # Above the tallest accent.
    width, _, _ = RendererAgg(1, 1, dpi).get_text_width_height_descent(text, font, ismath=False)
    renderer = RendererAgg(math.ceil(width) + 2 * margin, 2 * margin, dpi)
    pen = renderer.new_gc()
    pen.set_foreground(colour, isRGBA=True)  # type: ignore[arg-type]
    renderer.draw_text(pen, margin, margin, text, font, 0)
    return np.array(renderer.buffer_rgba())[::-1].copy()  # Agg takes an image from the bottom up.


class _Renderer(RendererAgg):
    def draw_text(
        self,
        gc: GraphicsContextBase,
        x: float,
        y: float,
        s: str,
        prop: FontProperties,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        if angle or ismath or gc.get_alpha() < 1:
            super().draw_text(gc, x, y, s, prop, angle, ismath, mtext)
            return
        pixels = _label_pixels(s, prop.copy(), tuple(gc.get_rgb()), self.dpi)
        margin = len(pixels) // 2
        self.draw_image(gc, round(x) - margin, self.height - round(y) - margin, pixels)


class LetteringCanvas(FigureCanvasAgg):
    """For a figure whose size never changes."""

    def get_renderer(self) -> RendererAgg:
        if not hasattr(self, "renderer"):
            self.renderer = _Renderer(*self.get_width_height(physical=True), self.figure.dpi)
        return self.renderer
