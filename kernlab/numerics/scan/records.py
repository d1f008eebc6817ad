"""What the compiled loops are handed as NumPy records: their buffers, and the rule.

A record is passed as one address. A tuple is taken apart at every call, which slows both calls and compiling.
"""

import threading
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from kernlab.numerics.rule.limits import Rule
from kernlab.numerics.rule.tally import RATIOS
from kernlab.numerics.rule.tiles import TILE_HEIGHT, TILE_WIDTH

Record: TypeAlias = Any  # Numba reads a record's fields as attributes, which NumPy's types do not show.

TASK = 1 << 17  # Elements that a thread takes at once: several times what it costs to wake one.
COPIES = 8  # Neighbours count in different copies of a bin, so that one need not wait for the other.
_CACHE_LINE = 64  # A vector load that straddles two takes twice as long.
_RULE = np.dtype(list(Rule.__annotations__.items()), align=True)
_own = threading.local()


@lru_cache(maxsize=1024)
def rule_record(rule: Rule) -> Record:
    return np.array(tuple(rule), _RULE)[()]


def scratch(real: type) -> Record:
    """The calling thread's buffers for judging tiles in the type `real`. A tile lies row after row."""
    if real.__name__ not in vars(_own):  # Fresh memory would cost more than a small comparison.
        tile, row = (real, TILE_HEIGHT * TILE_WIDTH), (real, TILE_WIDTH)
        # For each row, or each column. `level` holds the sum of the sizes until it is known.
        lines = [("level", *row), ("counts", *row), ("positives", *row), ("largest", *row)]
        fields = [
            ("refs", *tile),  # In the end, as shares of their scale.
            ("errors", *tile),  # In the end, in units of the allowed RMS error.
            ("noises", *tile),
            ("spare", *tile),
            ("tolerances", real, TASK),  # At first the scales. For a tally, those of all tiles of a task.
            ("wide_refs", np.float64, TILE_WIDTH),
            ("rows", lines),
            ("columns", lines),
        ]
        setattr(_own, real.__name__, _zeros(np.dtype(fields)))
    return getattr(_own, real.__name__)


_ROW = np.dtype(
    [
        *((name, np.float64, TILE_WIDTH) for name in ("outs", "refs", "errors", "tolerances", "ratios")),
        # For each column, over the rows that share their cells of the map.
        ("peaks", np.float64, TILE_WIDTH),
        ("failures", np.int64, TILE_WIDTH),
        *((name, np.uint32, TILE_WIDTH) for name in ("joint_bins", "ratio_bins")),
        ("ratio_counts", np.int64, RATIOS * COPIES),
    ]
)


def new_row() -> Record:
    """Buffers for tallying one row of a tile."""
    return _zeros(_ROW)


def _zeros(dtype: np.dtype) -> Record:
    raw = np.zeros(dtype.itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray((), np.dtype(dtype.descr, align=True), raw, -raw.ctypes.data % _CACHE_LINE)[()]
