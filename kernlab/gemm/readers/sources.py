"""From what any GEMM reader gives to the one table."""

from collections.abc import Iterable, Mapping
from numbers import Integral

import numpy as np
import pandas as pd

from kernlab.core.errors import InputError
from kernlab.gemm.dtypes import DTYPES, type_name
from kernlab.gemm.peaks import lowered_math
from kernlab.gemm.readers import own_table
from kernlab.gemm.schema import CORE, PROBLEM, SIZES, GemmSchema, flops
from kernlab.sweeps.columns import Values, as_text, derive_text, distinct, group_ids, labels, optional
from kernlab.sweeps.names import with_settings
from kernlab.sweeps.readers.reading import Contents, Reading
from kernlab.sweeps.readers.sheet import MAX_SIZE, Sheet
from kernlab.sweeps.readers.sources import SweepReader
from kernlab.sweeps.readers.tidy import arranged, common_columns
from kernlab.sweeps.readers.words import is_condition
from kernlab.sweeps.schema import Schema

_LEADING = (
    "reported_tflops",
    "too_good",
    "reason",
    "qualifier",
    "kernel",
    "is_default",
    "math",
    "tile",
    "split_k",
)


def check_shape(shape: object) -> tuple[int | str | None, ...]:
    def is_valid(size: object) -> bool:
        return (
            size is None
            or isinstance(size, str)
            or (isinstance(size, Integral) and 0 < int(size) <= MAX_SIZE)
        )

    if shape is None:
        return None, None, None
    sizes = tuple(shape) if isinstance(shape, Iterable) and not isinstance(shape, str) else ()
    if len(sizes) != 3 or not all(map(is_valid, sizes)):
        raise InputError(
            f"shape={shape!r} is not (m, n, k), each a positive whole number, a column's name or None"
        )
    return sizes


class GemmReader(SweepReader):
    kind = GemmSchema.kind

    def from_sheet(self, sheet: Sheet, reading: Reading) -> Iterable[pd.DataFrame]:
        return own_table.from_sheet(sheet, reading)

    def from_sweep(self, contents: Contents, reading: Reading) -> pd.DataFrame:
        if not {"m", "n", "k"} <= set(contents.frame):
            raise InputError(f"a sweep over {list(contents.schema.problem)} is not one of GEMMs")
        return contents.frame

    def complete(self, frame: pd.DataFrame, reading: Reading) -> pd.DataFrame:
        for name, size in zip("mnk", reading.shape, strict=True):
            if isinstance(size, Integral):
                frame[name] = np.nan_to_num(Sheet.from_frame(frame).number(name), nan=int(size))
        frame = super().complete(frame, reading)
        if "time_ms" not in frame and "reported_tflops" in frame:
            frame["time_ms"] = _time_from_rate(frame)
        return frame

    def finish(self, frame: pd.DataFrame, reading: Reading) -> tuple[pd.DataFrame, Schema]:
        sheet = Sheet.from_frame(frame)
        columns = common_columns(sheet, sheet.number("time_ms"))
        columns |= {name: sheet.text(name) for name in ("qualifier", "kernel", "tile")}
        columns |= {name: sheet.size(name) for name in SIZES}
        columns |= {name: sheet.text(name, type_name) for name in DTYPES}
        columns["layout"] = sheet.text("layout", lambda text: text.upper() if len(text) < 4 else text)
        hints = (columns[name] for name in ("tool", "algorithm", "dtype_a", "dtype_compute"))
        columns["math"] = derive_text(lowered_math, sheet.text("math", type_name), *hints)
        columns["reported_tflops"] = sheet.number("reported_tflops")
        if reading.has_new_rows:
            columns["qualifier"] = _with_conditions(columns, sheet)
        schema = GemmSchema((*PROBLEM, "qualifier") if pd.notna(columns["qualifier"]).any() else PROBLEM)
        table = pd.DataFrame(columns, copy=False)
        table["tflops"] = flops(table) / columns["time_ms"] / 1e9
        table["too_good"] = schema.too_good(table)
        return arranged(table, sheet, CORE, _LEADING), schema


def _with_conditions(columns: Mapping[str, Values], sheet: Sheet) -> Values:
    """The qualifier, with each condition, such as beta, in which one algorithm's rows of a problem differ."""
    qualifier = columns["qualifier"]
    for name in filter(is_condition, sheet.left()):
        codes, values = distinct(sheet.typed(name))
        if len(values) < 2:
            continue
        problems, _ = group_ids([qualifier, *(columns[each] for each in PROBLEM)], sheet.rows)
        stated = pd.Series(codes).where(codes >= 0)
        counts = stated.groupby([problems, distinct(columns["algorithm"])[0]]).transform("nunique")
        is_split = np.isin(problems, problems[counts > 1])
        spelt = labels(
            [with_settings(None, [(name, value)]) for value in values], np.where(is_split, codes, -1)
        )
        qualifier = derive_text(lambda *parts: " ".join(filter(None, parts)) or None, qualifier, spelt)
    return qualifier


def _time_from_rate(frame: pd.DataFrame) -> np.ndarray:
    """For a table that has only rates. It waits until the caller's shape and type are filled in."""
    sizes = {name: frame.get(name, np.nan) for name in SIZES}
    dtype = as_text(optional(frame, "dtype_a"), type_name)
    work = flops(pd.DataFrame({**sizes, "dtype_a": dtype}, frame.index))
    if np.isnan(work).all():
        cause = "gives rates, and no time can be had from them without m, n and k; pass shape=(m, n, k)"
        raise InputError(f"{cause}, or use kl.read_sweep", next(iter(optional(frame, "file").dropna()), None))
    with np.errstate(all="ignore"):
        return work / frame["reported_tflops"].to_numpy() / 1e9
