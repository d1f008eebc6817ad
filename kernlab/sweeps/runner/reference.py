"""Judging one call of a user's kernel against their reference."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from kernlab.core.errors import InputError
from kernlab.numerics.arrays import Array, library_of
from kernlab.numerics.formats import Format, find_format
from kernlab.numerics.result import Comparison, compare
from kernlab.sweeps.runner import copies
from kernlab.sweeps.runner.candidates import Row, incorrect, verdict


def call(function: Callable[..., Any], arguments: Any) -> Any:
    return function(**arguments) if isinstance(arguments, Mapping) else function(*arguments)


def _format(array: Array) -> Format | None:
    return find_format(array.dtype)


def is_float(array: Array) -> bool:
    known = _format(array)
    return known is not None and known.kind in ("float", "complex")


def is_integer(array: Array) -> bool:
    known = _format(array)
    return known is not None and known.kind == "int"


@dataclass(frozen=True)
class Outcome:
    """What a call returned, and its arguments as it left them."""

    returned: Any
    arguments: Any

    def results(self, updated: list[str]) -> dict[str, Any]:
        """What was returned and the arguments at `updated`, by the names that a message gives them."""
        returned = {
            f"its result{path}": leaf for path, leaf in copies.leaves(self.returned) if leaf is not None
        }
        for name, leaf in returned.items():
            if isinstance(leaf, int | float | complex | np.generic):
                returned[name] = np.asarray(leaf)
        arguments = copies.arrays_in(self.arguments)
        return returned | {f"its argument {path}": arguments[path] for path in updated}


@dataclass(frozen=True)
class Reference:
    """What a kernel must agree with, and how closely."""

    function: Callable[..., Any]
    rtol: float | None
    atol: float | None

    def run(self, arguments: Any) -> Outcome:
        own = copies.copied(arguments)
        return Outcome(call(self.function, own), own)

    def judge(self, outcome: Outcome, arguments: Any, updated: list[str]) -> Row:
        """The verdict on a call with `arguments`, of which the reference writes to those at `updated`."""
        right = self.run(arguments)
        updated = list(dict.fromkeys([*updated, *copies.changed(arguments, right.arguments)]))
        if stray := [path for path in copies.changed(arguments, outcome.arguments) if path not in updated]:
            return incorrect(f"it changes its argument {stray[0]}, and the reference does not")
        results, expected = outcome.results(updated), right.results(updated)
        largest = 0.0
        for name, ref in expected.items():
            if not library_of(ref):
                raise InputError(
                    f"the reference must give arrays or numbers, and {name} is a {type(ref).__name__}"
                )
            if flaw := _flaw(results.get(name), ref, arguments):
                return incorrect(f"{name} {flaw}")
            if 0 in ref.shape:
                continue
            comparison = self._compare(name, results[name], ref, arguments, updated)
            if not comparison.passed:
                return verdict(comparison, f"{name}: " if len(expected) > 1 else "")
            largest = max(largest, comparison.max_abs_error)
        return {"status": "ok", "max_abs_error": largest}

    def _compare(self, name: str, out: Array, ref: Array, arguments: Any, updated: list[str]) -> Comparison:
        start = Outcome(None, arguments).results(updated).get(name)
        judge = partial(compare, out, ref, rtol=self.rtol, atol=self.atol, equal_nan=True, start=start)
        comparison = judge()
        if comparison.passed or not (self.rtol is None and self.atol is None and is_float(ref)):
            return comparison
        # The reference's own rounding shows how much is fair, as in a sum that cancels or has many steps.
        try:
            precise = self.run(copies.mapped(_as_float64, arguments)).results(updated)[name]
        except Exception:  # It need not take float64.
            return comparison
        return judge(baseline=precise) if _flaw(precise, ref, arguments) is None else comparison


def _as_float64(array: Array) -> Array:
    known = _format(array)
    if known is None or known.kind != "float":
        return array
    return array.double() if library_of(array) == "torch" else array.astype(np.float64)


def _flaw(out: Array, ref: Array, arguments: Any) -> str | None:
    """Why `out` cannot be compared with `ref`, if it cannot."""
    if not library_of(out):
        return "is missing" if out is None else f"is a {type(out).__name__}, not an array"
    if tuple(out.shape) != tuple(ref.shape):
        return f"has the shape {tuple(out.shape)}, not {tuple(ref.shape)}"
    got, wanted = _format(out), _format(ref)
    if got is None or wanted is None or not is_float(ref):
        return None if got else f"is {out.dtype}, which is no type of number"
    # The tolerance follows the type, so a narrower one than the problem has would loosen it.
    allowed = [wanted, *map(_format, copies.arrays_in(arguments).values())]
    if got.kind != wanted.kind or (got.bits <= wanted.bits and got not in allowed):
        return f"is {got.name}, not {wanted.name}"
    return None
