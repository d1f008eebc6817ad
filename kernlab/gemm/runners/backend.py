"""What the shared loop asks of a device."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, Literal, Protocol

from kernlab.gemm.runners.problems import Problem


class Unsupported(Exception):
    """A candidate does not handle this problem, which is no failure."""


@dataclass(frozen=True)
class Options:
    """What a sweep was asked for, besides its problems."""

    device: str
    candidates: int | Literal["default", "all"]
    workspace_bytes: int
    kernels: Mapping[str, Callable[..., Any]]
    kernels_take_torch: bool
    budget_s: float


@dataclass(frozen=True)
class Candidate:
    """One way to run a product. `run(a, b, out)` fills `out`, or returns the result in its place."""

    name: str
    run: Callable[[Any, Any, Any], Any]
    settings: Mapping[str, Any] = field(default_factory=dict)  # Columns of its row.
    around: Callable[[], AbstractContextManager[object]] = nullcontext  # Entered outside the timing.
    takes_torch: bool = False
    narrow_sums: int = 1  # Partial sums that it rounds to the output type, by design.
    always_final: bool = False
    own_threads: bool = False  # On a CPU, it brings threads other than those of NumPy's BLAS.


def unsupported(name: str, reason: str, **settings: Any) -> Candidate:
    def refuse(*_: Any) -> None:
        raise Unsupported(reason)

    return Candidate(name, refuse, settings)


class Backend(Protocol):
    xp: ModuleType  # NumPy or CuPy.
    name: str
    identity: str  # Two backends with one identity must not time at once.
    versions: str
    cache_bytes: int

    def candidates(
        self, problem: Problem, options: Options
    ) -> AbstractContextManager[Iterable[Candidate]]: ...
    def clock(self, run: Callable[[], object], calls: int) -> float: ...
    def synchronize(self) -> None: ...
    def settle(self) -> None: ...
