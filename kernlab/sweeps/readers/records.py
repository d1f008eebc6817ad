"""What the readers of benchmark libraries' JSON share: axes become the problem, or else settings."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import pandas as pd

from kernlab.core.errors import InputError
from kernlab.core.inputs import Input
from kernlab.display.text import join
from kernlab.sweeps.names import with_settings
from kernlab.sweeps.readers.cells import check_width
from kernlab.sweeps.readers.reading import Reading
from kernlab.sweeps.readers.sheet import snake, typed
from kernlab.sweeps.readers.tidy import free_name
from kernlab.sweeps.readers.words import NAMES, suggested_role


class Case(NamedTuple):
    """One measurement of a benchmark."""

    benchmark: str
    axes: Mapping[str, object]
    columns: Mapping[str, object]  # Under their names in a sweep.


@contextmanager
def layout_errors(file: Input, what: str) -> Iterator[None]:
    """Turn a field that is absent, or of the wrong type, into an error that names the file."""
    try:
        yield
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, IndexError, OverflowError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise file.error(f"is not a whole {what}: {cause}") from error


def document(file: Input) -> Any:
    """The JSON object in a file, without the lines that the program printed before and after."""
    before, brace, rest = file.text.partition("{")
    return file.json("\n" * before.count("\n") + brace + rest[: rest.rfind("}") + 1 or None])


def frame_of(cases: Iterable[Case], file: Input, reading: Reading) -> pd.DataFrame:
    """Benchmarks compete where their axes agree. An axis that is named like a setting joins the name."""
    cases = list(cases)
    if not cases:
        raise file.error("holds no results")
    axes = list(dict.fromkeys(axis for case in cases for axis in case.axes))
    check_width(len(axes), file)
    settings = _settings(axes, file, reading)
    apart = "benchmark" in reading.given.get("problem", ())
    problem = {axis: free_name(axis) for axis in axes if axis not in settings}

    rows = []
    for benchmark, values, columns in cases:
        chosen = [(axis, value) for axis, value in values.items() if axis in settings]
        row = {problem.get(axis) or free_name(axis): value for axis, value in values.items()}
        row |= {"algorithm": with_settings(benchmark, chosen), "kernel": benchmark if settings else None}
        rows.append({**columns, **row, "benchmark": benchmark} if apart else {**columns, **row})
    frame = pd.DataFrame(rows)
    own = [problem.get(axis) or free_name(axis) for axis in axes]
    frame = frame.assign(file=file.name, **{name: typed(frame[name].array) for name in own})
    reading.problem += ["benchmark", *problem.values()] if apart else problem.values()
    reading.roles |= {axis: "setting" if axis in settings else "problem" for axis in axes}
    return frame


def _settings(axes: list[str], file: Input, reading: Reading) -> list[str]:
    given = reading.given
    named = [name for key in ("problem", "settings", "algorithm") for name in given.get(key, ())]
    if absent := [name for name in named if name not in (*axes, "benchmark")]:
        raise file.error(f"has no axis {join(absent)}; it has {join(axes, 20) or 'none'}")
    if "problem" in given:
        return [axis for axis in axes if axis not in given["problem"]]
    if "settings" in given or "algorithm" in given:
        return named
    return [axis for axis in axes if suggested_role(axis) == "setting" or snake(axis) in NAMES]
