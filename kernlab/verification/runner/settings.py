"""The options of `kl.verify`, checked."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real

from kernlab.core.errors import InputError
from kernlab.numerics.formats import Format, get_format
from kernlab.numerics.tolerances import limit

SEED_LIMIT = 2**32  # That of NumPy's global generator.
_LONGEST_TIMING_S = 24 * 60 * 60


@dataclass(frozen=True)
class Settings:
    seeds: tuple[int, ...]
    rtol: float | None
    atol: float | None
    precision: Format | None
    equal_nan: bool
    backward: bool | None
    edges: bool
    timing: bool | float

    @property
    def has_tolerance(self) -> bool:
        return self.rtol is not None or self.atol is not None


def checked_settings(
    *,
    seeds: int | Iterable[int],
    rtol: float | None,
    atol: float | None,
    precision: object,
    equal_nan: bool,
    backward: bool | None,
    edges: bool,
    timing: bool | float,
) -> Settings:
    if not isinstance(timing, Real) or not 0 <= float(timing) < _LONGEST_TIMING_S:
        raise InputError(f"timing must be True, False or a number of seconds, not {timing!r}")
    if backward not in (None, True, False):
        raise InputError(f"backward must be None, True or False, not {backward!r}")
    return Settings(
        seeds=_seeds(seeds),
        rtol=None if rtol is None else limit("rtol", rtol),
        atol=None if atol is None else limit("atol", atol),
        precision=None if precision is None else _precision(precision),
        equal_nan=bool(equal_nan),
        backward=None if backward is None else bool(backward),
        edges=bool(edges),
        timing=timing,
    )


def _precision(spec: object) -> Format:
    format = get_format(spec)
    if format.exact:
        raise InputError(
            f"precision must be a float type, and {format} is not: the error of a quantised kernel depends "
            "on its scales. Use a reference that quantises in the same way, or give `rtol` and `atol`"
        )
    return format


def _seeds(seeds: int | Iterable[int]) -> tuple[int, ...]:
    chosen: tuple[int, ...] = ()
    if isinstance(seeds, Integral):
        chosen = tuple(range(seeds))
    elif isinstance(seeds, Iterable):
        chosen = tuple(seeds)
    if not chosen or not all(isinstance(seed, Integral) and 0 <= int(seed) < SEED_LIMIT for seed in chosen):
        raise InputError(
            f"seeds must be a count of at least 1, or whole numbers from 0 to 2**32 - 1, not {seeds!r}"
        )
    return tuple(map(int, chosen))
