"""What a caller tells a reader, and what comes of reading."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import NamedTuple, Self, TypeAlias

import pandas as pd

from kernlab.core.errors import InputError
from kernlab.sweeps.readers.units import Unit, check_unit
from kernlab.sweeps.schema import Schema

Names: TypeAlias = str | Sequence[str] | None


class Contents(NamedTuple):
    """All that a sweep holds."""

    frame: pd.DataFrame
    schema: Schema
    notes: tuple[str, ...]
    roles: Mapping[str, str]


@dataclass
class Reading:
    """The caller's arguments, and then what the readers find besides measurements."""

    given: Mapping[str, list[str]] = field(default_factory=dict)  # The columns that each argument names.
    unit: Unit | None = None
    supplied: Mapping[str, str] = field(default_factory=dict)  # Values for columns that a file leaves empty.
    work: Mapping[str, Callable[..., float]] = field(default_factory=dict)  # `flops` and `bytes`.
    shape: Sequence[int | str | None] = (None, None, None)  # Of a GEMM: sizes, or columns that hold them.
    tolerance: Mapping[str, float] = field(default_factory=dict)  # By column of errors.

    has_new_rows: bool = False  # Whether any came from elsewhere than a sweep, and so are yet to be reviewed.
    notes: list[str] = field(default_factory=list)
    roles: dict[str, str] = field(default_factory=dict)
    problem: list[str] = field(default_factory=list)  # The frames' columns that tell problems apart.

    @classmethod
    def of(
        cls,
        given: Mapping[str, Names],
        unit: str | None,
        supplied: Mapping[str, str | None],
        work: Mapping[str, Callable[..., float] | None] | None = None,
        tolerance: Mapping[str, float] | None = None,
    ) -> Self:
        """From a public reader's arguments, of which None means "not given"."""
        functions = {name: function for name, function in (work or {}).items() if function is not None}
        for name, function in functions.items():
            if not callable(function):
                raise InputError(f"{name}= is a function of the problem's columns, such as lambda n: 8 * n")
        limits = {} if tolerance is None else tolerance
        if not (isinstance(limits, Mapping) and all(isinstance(v, Real) and v >= 0 for v in limits.values())):
            raise InputError("tolerance= gives the most that a column may hold, as in {'max_err': 0.01}")
        return cls(
            {argument: _listed(names) for argument, names in given.items() if names is not None},
            check_unit(unit),
            {name: str(value) for name, value in supplied.items() if value is not None},
            functions,
            tolerance={str(name): float(limit) for name, limit in limits.items()},
        )


def _listed(names: object) -> list[str]:
    return (
        list(map(str, names)) if isinstance(names, Iterable) and not isinstance(names, str) else [str(names)]
    )
