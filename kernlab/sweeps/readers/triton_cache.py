"""Triton's `NAME.autotune.json`: one tuning key, and the time of each configuration."""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import PurePath
from typing import Any

import pandas as pd

from kernlab.core.inputs import Input
from kernlab.sweeps.names import with_settings
from kernlab.sweeps.readers.reading import Reading
from kernlab.sweeps.readers.records import document, layout_errors
from kernlab.sweeps.readers.sheet import typed
from kernlab.sweeps.readers.tidy import free_name

SIGNATURES = {"triton-autotune": r'"configs_timings"\s{0,9}:'}

_SUFFIX = ".autotune.json"
_UNSAID = {"num_ctas": 1}  # Values that go without saying.


def read(files: Iterable[Input], reading: Reading) -> Iterator[pd.DataFrame]:
    rows: list[dict[str, object]] = []
    problem: dict[str, None] = {}
    for file in files:
        with layout_errors(file, "Triton autotune cache"):
            cache = document(file)
            key = _key(list(cache["key"]), file, reading)
            found = [{"file": file.name, **key, **_row(*pair)} for pair in cache["configs_timings"]]
        if not found:
            raise file.error("holds no results")
        rows += found
        problem |= dict.fromkeys(key)
    frame = pd.DataFrame(rows, dtype=object)
    reading.problem += problem
    yield pd.DataFrame({name: typed(column.array) for name, column in frame.items()})


def _key(key: list[object], file: Input, reading: Reading) -> dict[str, object]:
    """The values of the arguments that the kernel is tuned for, and then the type of each tensor."""
    is_type = [isinstance(value, str) and value.startswith("torch.") for value in key]
    values = [value for value, typed_ in zip(key, is_type, strict=True) if not typed_]
    types = [str(value).removeprefix("torch.") for value, typed_ in zip(key, is_type, strict=True) if typed_]
    names = reading.given.get("problem") or [f"key{at}" for at in range(len(values))]
    if len(names) != len(values):
        raise file.error(f"has the key {values}, and problem= must give a name to each of its values")
    name = PurePath(file.name).name
    return {
        "function": name.removesuffix(_SUFFIX) if name.endswith(_SUFFIX) else None,
        **dict(zip(map(free_name, names), values, strict=True)),
        "dtype": "/".join(name for name, _ in groupby(types)) or None,
    }


def _row(config: dict[str, Any], timing: float | list[float]) -> dict[str, object]:
    options = {k: v for k, v in sorted(config.items()) if k != "kwargs" and v != _UNSAID.get(k)}
    settings = {
        name: value
        for name, value in [*sorted(config["kwargs"].items()), *options.items()]
        if value is not None
    }
    # The autotuner asks for the quantiles 0.5, 0.2 and 0.8, and writes infinity for what it could not run.
    median, *quantiles = map(float, timing if isinstance(timing, list) else [timing])
    row = {
        "algorithm": with_settings(None, settings.items()),
        **{free_name(k): v for k, v in settings.items()},
    }
    if math.isinf(median):
        return row | {"status": "unsupported", "reason": "out of resources, or it did not compile"}
    return row | {"time_ms": median, **dict(zip(("p20_ms", "p80_ms"), quantiles, strict=False))}
