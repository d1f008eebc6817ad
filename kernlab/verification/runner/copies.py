"""Copying NumPy, CuPy and torch arrays, and the arguments of a call."""

import copy
import sys
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kernlab.numerics.arrays import library_of, to_numpy
from kernlab.numerics.formats import find_format
from kernlab.verification.runner.graph import ALIASES, SCALARS, Node, is_array, is_module, nodes

LAZY = "an iterator"  # Stands for an output whose values are not worked out until it is read.


def on_host(array: Any) -> np.ndarray:
    """As `to_numpy`: a view where it can be."""
    if library_of(array) == "torch" and array.is_nested:
        return np.concatenate([to_numpy(piece).ravel() for piece in array.unbind()])
    return to_numpy(array.filled(0) if isinstance(array, np.ma.MaskedArray) else array)


def is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray) and find_format(value.dtype) is not None


def is_dense(array: Any) -> bool:
    """Whether an array is a plain block of numbers, and so can be rebuilt from its values."""
    if library_of(array) == "torch":
        unusual = array.is_meta or array.is_nested or array.is_quantized
        if unusual or array.layout != sys.modules["torch"].strided:
            return False
    return find_format(array.dtype) is not None


def same(first: Any, second: Any) -> bool:
    """Whether two host arrays or scalars are the same, bit for bit."""
    if not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)):
        return type(first) is type(second) and first == second
    if (first.shape, first.dtype) != (second.shape, second.dtype):
        return False
    if first.dtype.hasobject:  # Strings, or a table of mixed types.
        return repr(first.tolist()) == repr(second.tolist())
    if first.nbytes < 1 << 16 or first.itemsize not in (1, 2, 4, 8):
        return first.tobytes() == second.tobytes()
    return bool(np.array_equal(first.view(f"u{first.itemsize}"), second.view(f"u{first.itemsize}")))


def like(array: Any, values: np.ndarray) -> Any:
    """Host `values` of `array`'s type, as an array of its library on its device."""
    library = library_of(array)
    if library == "torch":
        raw = sys.modules["torch"].from_numpy(np.ascontiguousarray(values).reshape(-1).view(np.uint8))
        tensor = raw.view(array.dtype).reshape(values.shape).to(array.device)
        return tensor.requires_grad_(array.requires_grad)
    return sys.modules["cupy"].asarray(values) if library == "cupy" else values


def assign(array: Any, values: np.ndarray) -> None:
    if library_of(array) == "torch":
        with sys.modules["torch"].inference_mode():  # The one mode in which any tensor can be written.
            array.data.copy_(like(array, values))
    else:
        array[...] = like(array, values)


def clone(array: Any) -> Any:
    """A copy with the same strides, so that a kernel that mistakes them is caught."""
    if library_of(array) == "torch":
        twin = array.detach()
        if not is_dense(twin) or twin.is_contiguous():
            twin = twin.clone()
        else:
            span = 1 + sum((n - 1) * step for n, step in zip(twin.shape, twin.stride(), strict=True))
            twin = twin.as_strided((span,), (1,)).clone().as_strided(twin.shape, twin.stride())
        return twin.requires_grad_().clone() if array.requires_grad else twin
    if type(array) is not np.ndarray or array.flags.forc or array.dtype.hasobject:
        return array.copy(order="K")
    reaches = [(n - 1) * step for n, step in zip(array.shape, array.strides, strict=True)]
    memory = np.zeros(sum(map(abs, reaches)) + array.itemsize, np.uint8)
    start = -sum(reach for reach in reaches if reach < 0)
    twin = np.ndarray(array.shape, array.dtype, memory, start, array.strides)
    twin[...] = array
    return twin


def _is_data(node: Node) -> bool:
    """A function or a module with weights that is passed along is not data, and is never copied."""
    value = node.value
    return not callable(value) or (is_module(value) and next(value.parameters(), None) is None)


class Path(str):
    """A leaf's name. Its `keys` are the same in a named tuple and in a plain one."""

    keys: tuple[Any, ...]


def leaves(value: Any, name: str) -> dict[str, Any]:
    """Every array (on the host), number, string, set and None in a nested value, by its path."""
    found: dict[str, Any] = {}
    for node in nodes(value, visits=ALIASES, enter=_is_data):
        path, leaf = ".".join(filter(None, [name, node.path])), node.value
        while path in found:  # The keys 1 and "1" are spelt alike.
            path += "'"
        path = Path(path)
        path.keys = tuple(each.slot.key for each in (node, *node.ancestors()))
        if is_array(leaf):
            found[path] = on_host(leaf)
        elif isinstance(leaf, SCALARS):
            found[path] = _number(leaf) if isinstance(leaf, int | float | complex | np.number) else leaf
        elif isinstance(leaf, set | frozenset):
            found[path] = frozenset(each for each in leaf if isinstance(each, SCALARS))
        elif isinstance(leaf, Iterator) and name == "output":
            found[path] = LAZY
        elif hasattr(type(leaf), "__array__") and not isinstance(leaf, np.ndarray):
            found[path] = np.asarray(leaf)
    return found


def _number(value: Any) -> np.ndarray:
    with np.errstate(over="ignore"):  # `.item()` hides that a float was worked out in float32.
        narrow = type(value) is float and float(np.float32(value)) == value
    return np.asarray(value, np.float32 if narrow else None)


class Arguments(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def leaves(self) -> dict[str, Any]:
        return leaves({**dict(enumerate(self.args)), **self.kwargs}, "input")

    def arrays(self) -> list[Any]:
        found = {id(node.value): node.value for node in nodes(self, enter=_is_data) if is_array(node.value)}
        return list(found.values())

    def copy(self, each: Callable[[Any], Any] = clone) -> "Arguments":
        """A deep copy in which `each` makes the arrays. One that is given twice stays one."""
        memo = {}
        for node in nodes(self, enter=_is_data):
            if id(node.value) not in memo and (is_array(node.value) or not _is_data(node)):
                memo[id(node.value)] = each(node.value) if is_array(node.value) else node.value
        return copy.deepcopy(self, memo)


class Pristine:
    """Arguments that nothing is ever called with, and so stay as they were."""

    def __init__(self, arguments: Arguments) -> None:
        self.arguments = arguments.copy()

    @cached_property
    def leaves(self) -> dict[str, Any]:
        return self.arguments.leaves()
