"""A run for each shape and type, for the edges around them, and for the smallest shape that fails."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import NamedTuple, TypeAlias

from kernlab.core.errors import InputError
from kernlab.numerics.formats import find_format
from kernlab.verification.runner import residues
from kernlab.verification.runner.arguments import Arguments, parameters_of
from kernlab.verification.runner.arrays import is_numeric, quietly
from kernlab.verification.runner.cases import oracle_in_domain
from kernlab.verification.runner.check import check
from kernlab.verification.runner.conclusion import conclude
from kernlab.verification.runner.judge import ALL_ZEROS
from kernlab.verification.runner.magnitudes import SMALL_SIZES, large_sizes
from kernlab.verification.runner.observation import Inputs
from kernlab.verification.runner.session import Case, Session
from kernlab.verification.runner.trial import Trial
from kernlab.verification.runner.variations import Variations
from kernlab.verification.tables import (
    ERROR,
    FAIL,
    INCONCLUSIVE,
    LARGE_VALUES,
    ODD,
    OFF_A_TILE,
    PASS,
    SIZE_1,
    SMALL_VALUES,
    SMALLEST,
    STRIDED,
    VALUE_EDGES,
    Run,
    shape_text,
)

Shape: TypeAlias = tuple[int, ...]

_SMALLEST_TILE = 8
_SHORT = 5  # Here a tile's padding outweighs the values, where in a long row rounding would hide it.
_MOST_CASES = 10_000
_SHRINKING_TRIES = 40


class _Cell(NamedTuple):
    shape: Shape | None
    dtype: object


class Grid:
    """`inputs` is the user's function from a shape and a type to the arguments."""

    def __init__(
        self,
        session: Session,
        inputs: object,
        kwargs: Mapping[str, object],
        shapes: Iterable[Shape | int] | None,
        dtypes: Iterable[object] | None,
    ) -> None:
        if not callable(inputs):
            raise InputError(
                "with `shapes` or `dtypes`, `inputs` must be a function (shape, dtype) -> arguments"
            )
        self._session, self._inputs, self._kwargs = session, inputs, kwargs
        given = _listed("shapes", shapes)
        self._bare_lengths = all(isinstance(each, Integral) for each in given)
        self._shapes = [None] if shapes is None else list(dict.fromkeys(map(_shape, given)))
        self._dtypes = _listed("dtypes", dtypes)
        if len(self._shapes) * len(self._dtypes) > _MOST_CASES:
            raise InputError(f"`shapes` and `dtypes` make more than the limit of {_MOST_CASES:,} cases")
        self._runs: list[Run] = []

    def _arguments(self, cell: _Cell, seed: int) -> Arguments:
        shape = cell.shape[0] if cell.shape and self._bare_lengths else cell.shape
        parameters = parameters_of(self._inputs) or []
        names = [each.name for each in parameters if each.name != "seed"]
        args = [shape, cell.dtype]
        if parameters and not any(each.kind is each.VAR_POSITIONAL for each in parameters):
            if len(names) == 1 and (cell.shape is None or cell.dtype is None):
                args = [cell.dtype if cell.shape is None else shape]
            elif len(names) < 2:
                raise InputError(
                    "with `shapes` and `dtypes`, `inputs` must take both: (shape, dtype) -> arguments"
                )
            elif cell.dtype is None and parameters[1].default is not parameters[1].empty:
                args = [shape]
        keywords = {"seed": seed} if len(names) < len(parameters) else {}
        return Arguments.of(self._inputs(*args, **keywords), self._kwargs)

    def run(self) -> list[Run]:
        for step in self._steps():
            if self._session.device_failed():
                break
            step()
        _pass_agreed_zeros(self._runs)
        return self._runs

    def _steps(self) -> Iterator[Callable[[], object]]:
        shapes = [shape for shape in self._shapes if shape is not None]
        for shape in self._shapes:
            for dtype in self._dtypes:
                yield partial(self._run_given, _Cell(shape, dtype))
        if not self._session.settings.edges:
            return
        for shape, edge in edge_shapes(shapes).items():
            for dtype in self._dtypes:
                yield partial(self._run_shape, _Cell(shape, dtype), edge)
        for dtype in self._dtypes:
            yield partial(self._run_values, _Cell(_smallest_full(shapes), dtype))
        yield self._shrink

    def _run_given(self, cell: _Cell) -> None:
        try:
            run = check(
                self._session, partial(self._arguments, cell), self._session.settings.seeds, in_grid=True
            )
        except InputError as error:
            raise InputError(f"for {_described(cell)}, {error}") from error
        self._add(run, cell, None)

    def _add(self, run: Run, cell: _Cell, edge: str | None) -> None:
        format = find_format(cell.dtype)
        run.row |= {"shape": cell.shape, "edge": edge, "cell": cell}
        if cell.dtype is not None:
            run.row["dtype"] = format.name if format else str(cell.dtype)
        self._runs.append(run)

    def _made(self, cell: _Cell) -> Inputs | None:
        """None if `inputs` refuses the shape."""
        seed = self._session.settings.seeds[0]
        try:
            return self._session.inputs(partial(self._arguments, cell, seed), seed)
        except Exception:
            return None

    def _once(
        self, inputs: Inputs | None, about: str, allowed: Mapping[str, float] | None = None
    ) -> Run | None:
        """One call of each side. None if the reference cannot take the inputs, or they prove nothing.

        `allowed` has the residues that arrays may have, by name.
        """
        if inputs is None:
            return None
        session, case = self._session, Case(inputs, about, edge=True)
        with quietly():
            oracle = oracle_in_domain(session.first_oracle, case, session.usual_not_finite)
            if oracle is None:
                return None
            for name, size in (allowed or {}).items():
                if is_numeric(oracle.want.values.get(name)):
                    oracle.allow_residue(name, size)
            trial = Trial(session, session.kernels)
            trial.run(case, oracle)
            run = conclude(trial)
        run.row["seeds"] = 1
        return None if run.row["verdict"] == INCONCLUSIVE and run.row["reason"] != ALL_ZEROS else run

    def _run_shape(self, cell: _Cell, edge: str) -> None:
        if run := self._once(self._made(cell), f"at an edge ({edge})"):
            self._add(run, cell, edge)

    def _run_values(self, cell: _Cell) -> None:
        inputs = self._made(cell)
        if inputs is None:
            return
        variations = Variations(inputs.arguments, self._session.subject.reference)
        edges: dict[str, Iterable[Arguments | None]] = {STRIDED: [variations.strided()]}
        if not self._session.dependent_input and (first := next(variations.scalables(), None)):
            scaled = partial(variations.scaled, first)
            edges |= {LARGE_VALUES: map(scaled, large_sizes(first)), SMALL_VALUES: map(scaled, SMALL_SIZES)}
        allowed = self._residues(inputs)
        for edge, choices in edges.items():  # Each takes the most extreme that the reference can.
            for arguments in filter(None, choices):
                run = self._once(Inputs(arguments, inputs.rng), f"at an edge ({edge})", allowed.get(edge))
                if run and run.row["verdict"] != INCONCLUSIVE:
                    self._add(run, cell, edge)
                    break

    def _residues(self, usual: Inputs) -> dict[str, dict[str, float]]:
        with quietly():
            seen = self._session.first_oracle(Case(usual)).want
        return {SMALL_VALUES: residues.on_small_values(seen), LARGE_VALUES: residues.on_large_values(seen)}

    def _shrink(self) -> None:
        """Shorten one axis at a time of the smallest shape that fails, for as long as it still fails."""
        by_shape = [run.row for run in self._runs if run.row["edge"] not in VALUE_EDGES and run.row["shape"]]
        failed = [row["cell"] for row in by_shape if row["verdict"] in (FAIL, ERROR)]
        if not failed:
            return
        cell = min(failed, key=lambda each: math.prod(each.shape))
        tried = {row["shape"] for row in by_shape if row["cell"].dtype is cell.dtype}
        found, tries = None, 0
        while tries < _SHRINKING_TRIES and not self._session.device_failed():
            shape = next((each for each in _shorter(cell.shape) if each not in tried), None)
            if shape is None:
                break
            tried.add(shape)
            tries += 1
            smaller = cell._replace(shape=shape)
            run = self._once(self._made(smaller), f"at an edge ({SMALLEST})")
            if run and run.row["verdict"] in (FAIL, ERROR):
                cell, found = smaller, run
        if found:
            self._add(found, cell, SMALLEST)


def _listed(name: str, values: Iterable[object] | None) -> list[object]:
    if values is None:
        return [None]
    if isinstance(values, str | type) or not isinstance(values, Iterable):
        return [values]
    if not (listed := list(itertools.islice(values, _MOST_CASES + 1))):
        raise InputError(f"`{name}` is empty, so there is nothing to verify")
    return listed


def _shape(given: object) -> Shape:
    lengths = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(each, Integral) and int(each) >= 0 for each in lengths):
        raise InputError(f"each of `shapes` must be a tuple of whole numbers, and {given!r} is not")
    return tuple(int(each) for each in lengths if isinstance(each, Integral))


def _described(cell: _Cell) -> str:
    shape = None if cell.shape is None else f"shape {shape_text(cell.shape)}"
    return " in ".join(str(each) for each in (shape, cell.dtype) if each is not None)


def _smallest_full(shapes: Sequence[Shape]) -> Shape | None:
    """The smallest shape with no axis of 1 or less, if there is one: strides and sums need some length."""
    return min(shapes, key=lambda shape: (min(shape, default=0) <= 1, math.prod(shape)), default=None)


def _with_length(shape: Shape, axis: int, length: int) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


def _tile_below(length: int) -> int:
    """`length` if it may be a whole number of tiles, or else the power of two below it."""
    return length if length % _SMALLEST_TILE == 0 else 2 ** (length.bit_length() - 1)


def edge_shapes(shapes: Sequence[Shape]) -> dict[Shape, str]:
    """The shapes near `shapes` that break kernels, each with the kind of edge that it is."""
    found: dict[Shape, str] = {}
    if smallest := _smallest_full(shapes):
        for axis in range(len(smallest)):
            found.setdefault(_with_length(smallest, axis, 1), SIZE_1)
        found.setdefault((1,) * len(smallest), SIZE_1)
    for shape in shapes:
        tiled = [axis for axis, length in enumerate(shape) if length >= _SMALLEST_TILE]
        for step in (-1, 1):
            for axis in tiled:
                found.setdefault(_with_length(shape, axis, _tile_below(shape[axis]) + step), OFF_A_TILE)
            # All at once too, since a reference may need two axes to be equal.
            every = tuple(_tile_below(n) + step if axis in tiled else n for axis, n in enumerate(shape))
            found.setdefault(every, OFF_A_TILE)
    if smallest:
        found.setdefault(tuple((length * 3 // 4) | 1 for length in smallest), ODD)
        found.setdefault(tuple(min(length, _SHORT) for length in smallest), ODD)
    return {shape: edge for shape, edge in found.items() if shape not in shapes}


def _shorter(shape: Shape) -> Iterator[Shape]:
    """Boldest first: each axis at 1 or 2, just above each power of two, then halved and one shorter."""
    for axis, length in enumerate(shape):
        above_tiles = [2**power + 1 for power in range(1, length.bit_length())]
        for shorter in dict.fromkeys([1, 2, *above_tiles, length // 2, length - 1]):
            if 0 < shorter < length:
                yield _with_length(shape, axis, shorter)


def _pass_agreed_zeros(runs: Sequence[Run]) -> None:
    """A norm of one element is zero on both sides. That proves nothing alone, but other cases do."""
    if any(run.row["verdict"] == PASS for run in runs):
        for run in runs:
            if run.row["verdict"] == INCONCLUSIVE and run.row["reason"] == ALL_ZEROS:
                run.row |= {"verdict": PASS, "reason": None}
