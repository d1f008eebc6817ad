"""What the analyses, reports and plots ask about a sweep's problems. `GemmSchema` answers for GEMMs."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from kernlab.display.text import show
from kernlab.hardware.gpus import Gpu, find_gpu
from kernlab.numerics.formats import find_format
from kernlab.sweeps.columns import (
    Values,
    as_text,
    derive_number,
    floats,
    is_numeric,
    optional,
    ranks,
    spell,
)
from kernlab.sweeps.names import short_names

STATUSES = ("ok", "incorrect", "failed", "unsupported")
# The columns that measure speed, with their units. A `rate` is any other figure of which more is better.
MEASURES = {"time_ms": "ms", "tflops": "TFLOP/s", "gb_s": "GB/s", "rate": "rate"}
NEW_VALUES = "new values"  # The `stage` of a kernel that was timed on values that it had not seen.
CLOCK_ALLOWANCE = 1.1  # Peaks assume the stated boost clock, and a card can run somewhat faster.
_MOST_SHOWN_COLUMNS = 5  # Of a problem in a report's table. With more, one label stands for them.


class XAxis(NamedTuple):
    """Where each problem lies along a plot's x axis."""

    title: str
    values: Values  # Numbers, or else text.
    series: np.ndarray | None  # Problems with one number differ only along x, and a line joins them.
    others: tuple[str, ...] = ()  # The columns in which the series differ.


def gpu_of(device: str | None) -> Gpu | None:
    return find_gpu(device) if device else None


def gpu_figure(rows: pd.DataFrame, figure: str) -> np.ndarray:
    """An attribute of each row's `Gpu`; NaN where it is not known."""
    return derive_number(lambda device: getattr(gpu_of(device), figure, None), rows["device"])


@dataclass(frozen=True)
class Schema:
    """`problem` names the columns that tell problems apart."""

    problem: tuple[str, ...]
    estimated: bool = False  # Whether any time is an estimate, and was not measured.

    kind: ClassVar[str] = "sweep"  # In a saved file, and in the registry of formats.
    rates: ClassVar[tuple[str, ...]] = ("tflops", "gb_s", "rate")
    intensity_title: ClassVar[str] = "FLOP per byte"
    roofline_needs: ClassVar[str] = "FLOPs and bytes: pass flops= and bytes="

    def unit(self, measure: str) -> str:
        """Of one of `MEASURES`, for a heading or an axis."""
        return f"estimated {MEASURES[measure]}" if self.estimated else MEASURES[measure]

    def qualified(self, headline: str) -> str:
        """A conclusion that says so if it rests on estimates."""
        return f"{headline}, by estimated times" if self.estimated else headline

    def sort_keys(self, problems: pd.DataFrame) -> list[np.ndarray]:
        """What orders a table of problems, the most significant first."""
        return [ranks(problems[name]) for name in self.problem]

    def plot_order(self, problems: pd.DataFrame) -> np.ndarray:
        """Positions of `problems` from the left of a plot to the right."""
        return np.arange(len(problems))

    def varied(self, problems: pd.DataFrame) -> list[str]:
        return [name for name in self.problem if problems[name].nunique(dropna=False) > 1]

    def _telling(self, problems: pd.DataFrame) -> list[str]:
        return self.varied(problems) or [name for name in self.problem if name != "device"]

    def labels(self, problems: pd.DataFrame, limit: int | None = None) -> list[str]:
        """A few words for each of the first `limit` problems, which tell it from all the others."""
        names = self._telling(problems)
        head = problems.iloc[:limit]
        if not names:
            return ["the problem"] * len(head)
        rows = zip(*(map(spell, head[name]) for name in names), strict=True)
        return [" ".join(f"{k}={v}" for k, v in zip(names, row, strict=True) if v) or "–" for row in rows]

    def brief_labels(self, problems: pd.DataFrame, width: int) -> tuple[list[str], str]:
        """`labels`, if they fit in `width`. Or else the values alone, and a key that names their columns."""
        labels, columns = self.labels(problems), self.table_columns(problems, len(problems))
        if len(columns) < 2 or max(map(len, labels), default=0) <= width:
            return labels, ""
        texts = [[spell(value) or "–" for value in values] for values in columns.values()]
        widths = [max(map(len, each)) for each in texts]
        longest = widths.index(max(widths))  # It gives way to the others, as a device's name can.
        room = width - (sum(widths) - widths[longest] + len(widths) - 1)
        texts[longest] = short_names(texts[longest], max(room, width // 3))
        return [" ".join(words) for words in zip(*texts, strict=True)], ", ".join(columns)

    def table_columns(self, problems: pd.DataFrame, limit: int) -> dict[str, Values | list[str]]:
        """The first `limit` problems as a report's table shows them, by heading."""
        names = self._telling(problems)
        if len(names) > _MOST_SHOWN_COLUMNS:
            return {"problem": self.labels(problems, limit)}
        return {name: problems[name].array[:limit] for name in names}

    def filters(self, problems: pd.DataFrame) -> dict[str, Values]:
        """The columns that a widget can filter by."""
        return {name: problems[name] for name in self.problem}

    def default_x(self, problems: pd.DataFrame) -> "str | XAxis":
        """The column with the most values, by preference one of numbers."""
        if not self.problem:
            return XAxis("", as_text(np.array(self.labels(problems), object)), None)
        names = self.varied(problems) or list(self.problem)
        return max(names, key=lambda name: (is_numeric(problems[name]), problems[name].nunique()))

    def shape_columns(self) -> list[str]:
        """The columns that a tuple stands for, in `plot(problem=(...))`."""
        return [name for name in self.problem if name != "device"]

    def comparable(self, problems: pd.DataFrame) -> pd.DataFrame:
        """`problems` in the form in which `diff` matches them."""
        return problems

    def always_matched(self) -> tuple[str, ...]:
        """The columns that must agree in `diff`, even if one sweep never states them."""
        return ()

    def peaks(self, rows: pd.DataFrame) -> np.ndarray:
        """Each row's peak TFLOP/s: that of its type if a column gives one, and else its GPU's highest."""

        def peak(device: str | None, dtype: str | None) -> float | None:
            gpu, known = gpu_of(device), find_format(dtype)
            if gpu is None or not gpu.peak_tflops:
                return None
            # A kernel on float32 data may well multiply it in tf32.
            names = {"float32": ("float32", "tf32")}.get(known.name, (known.name,)) if known else ()
            of_type = [gpu.peak_tflops[name] for name in names if name in gpu.peak_tflops]
            return max(of_type or gpu.peak_tflops.values())

        return derive_number(peak, rows["device"], self._types(rows))

    def _types(self, rows: pd.DataFrame) -> Values:
        texts = (as_text(rows[name]) for name in self.problem if not is_numeric(rows[name]))
        typed = (text for text in texts if len(text.categories) and all(map(find_format, text.categories)))
        return next(typed, optional(rows, ""))

    def roofs(self, rows: pd.DataFrame) -> pd.DataFrame:
        """For measurements: `intensity` in FLOP per byte, `peak_tflops`, `bandwidth_gb_s` and `types`."""
        roofs = {
            "intensity": floats(optional(rows, "tflops")) / floats(optional(rows, "gb_s")) * 1e3,
            "peak_tflops": self.peaks(rows),
            "bandwidth_gb_s": gpu_figure(rows, "bandwidth_gb_s"),
            "types": self._types(rows),
        }
        return pd.DataFrame(roofs, rows.index)

    def too_good(self, rows: pd.DataFrame) -> np.ndarray:
        if "tflops" not in rows:
            return np.zeros(len(rows), bool)
        return floats(rows["tflops"]) > self.peaks(rows) * CLOCK_ALLOWANCE

    def warnings(self, rows: pd.DataFrame) -> list[str | None]:
        """Why each of these rows is too good, in words."""
        pairs = zip(rows["tflops"], self.peaks(rows), strict=True)
        return [f"{show(tflops)} TFLOP/s is above the peak of {peak:g}" for tflops, peak in pairs]
