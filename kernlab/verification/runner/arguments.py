"""The arguments of a call, and the named values inside them or inside what a call returns."""

import copy
import inspect
import math
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np

from kernlab.verification.runner.arrays import (
    Array,
    assign,
    clone,
    computed,
    is_dense,
    is_tensor,
    is_writable,
    on_host,
    strides_of,
    with_values,
)
from kernlab.verification.runner.graph import ALIASES, SCALARS, Node, is_array, is_module, is_optimizer, nodes

ITERATOR = "an iterator"  # Stands for an output whose values are not worked out until it is read.


class LeafPath(str):
    """A leaf's name, such as `output.logits`. Its `keys` are the same in a named tuple and in a plain one."""

    keys: tuple[Hashable, ...]


def _is_data(node: Node) -> bool:
    """A function, an optimizer or a module with weights that is passed along is never copied."""
    value = node.value
    if is_module(value):
        return next(value.parameters(), None) is None
    return not callable(value) and not is_optimizer(value)


def named_parts(value: object, name: str) -> Iterator[tuple[LeafPath, object]]:
    """Everything in a nested value, containers too, by its path."""
    return ((path, node.value) for path, node in _named_nodes(value, name))


def _named_nodes(value: object, name: str) -> Iterator[tuple[LeafPath, Node]]:
    taken = set()
    for node in nodes(value, visits=ALIASES, enter=_is_data):
        text = f"{name}.{node.path}" if node.path else name
        while text in taken:  # The keys 1 and "1" are spelt alike.
            text += "'"
        taken.add(text)
        path = LeafPath(text)
        path.keys = tuple(each.slot.key for each in (node, *node.ancestors()))
        yield path, node


def leaves(value: object, name: str) -> dict[LeafPath, object]:
    """Every array (on the host), number, string, set and None in a nested value, by its path."""
    found: dict[LeafPath, object] = {}
    for path, part in named_parts(value, name):
        if is_array(part):
            found[path] = on_host(part)
        elif isinstance(part, int | float | complex | np.number):
            found[path] = _number(part)
        elif isinstance(part, SCALARS):
            found[path] = part
        elif isinstance(part, set | frozenset):
            found[path] = frozenset(each for each in part if isinstance(each, SCALARS))
        elif isinstance(part, Iterator) and name == "output":
            found[path] = ITERATOR
        elif is_array_like(part):
            found[path] = np.asarray(part)
    return found


def finished(result: object) -> object:
    """`result`, once any work that it has put off until it is read has been done."""
    if type(result) in _plain_types():  # This runs while the clock does, so the usual results take no walk.
        return result
    if type(result) is tuple and all(type(each) in _plain_types() for each in result):
        return result
    for node in nodes(result, enter=_is_data):
        if is_array(node.value):
            computed(node.value)
        elif is_array_like(node.value):
            np.asarray(node.value)
    return result


def _plain_types() -> tuple[object, ...]:
    return np.ndarray, type(None), getattr(sys.modules.get("torch"), "Tensor", None)


def is_array_like(value: object) -> bool:
    """Whether `value` is no array, but can be turned into one."""
    return hasattr(type(value), "__array__") and not (is_array(value) or isinstance(value, np.ndarray))


def _number(value: complex | np.number) -> np.ndarray:
    with np.errstate(over="ignore"):  # `.item()` hides that a float was worked out in float32.
        narrow = type(value) is float and float(np.float32(value)) == value
    return np.asarray(value, np.float32 if narrow else None)


class Arguments(NamedTuple):
    args: tuple[object, ...]
    kwargs: dict[str, object]

    @classmethod
    def of(cls, given: object, kwargs: Mapping[str, object]) -> "Arguments":
        """A tuple or list is the positional arguments, a mapping the keywords, and all else one argument."""
        if isinstance(given, Mapping):
            return cls((), {**given, **kwargs})
        return cls(tuple(given) if isinstance(given, tuple | list) else (given,), dict(kwargs))

    def _by_key(self) -> dict[int | str, object]:
        return dict([*enumerate(self.args), *self.kwargs.items()])

    def leaves(self) -> dict[str, object]:
        """The values by name, such as `input.0`. A tensor's `.grad` is one of them."""
        found: dict[str, object] = dict(leaves(self._by_key(), "input").items())
        for name, array in self.arrays().items():
            if is_tensor(array) and array.is_leaf and array.grad is not None:
                found[f"{name}.grad"] = on_host(array.grad)
        return found

    def arrays(self) -> dict[str, Array]:
        """Each array once, under its first name."""
        found: dict[int, tuple[str, Array]] = {}
        for name, part in named_parts(self._by_key(), "input"):
            if is_array(part):
                found.setdefault(id(part), (name, part))
        return dict(found.values())

    def models(self) -> dict[str, object]:
        """The modules and optimizers, which both sides share."""
        parts = named_parts(self._by_key(), "input")
        return {name: part for name, part in parts if is_module(part) or is_optimizer(part)}

    def numbers(self) -> dict[str, object]:
        """The numbers, and the arrays that hold only one."""
        return {
            name: part
            for name, part in named_parts(self._by_key(), "input")
            if isinstance(part, Real) or (is_array(part) and is_dense(part) and math.prod(part.shape) == 1)
        }

    def named_like(self, words: Sequence[str], function: Callable[..., object]) -> set[str]:
        """The arrays that have one of `words` in their path, or in the name of the function's parameter."""
        parameters = parameters_of(function.forward if is_module(function) else function) or []
        called = {f"input.{at}": each.name for at, each in enumerate(parameters)}
        return {
            name for name in self.arrays() if any(word in called.get(name, name).lower() for word in words)
        }

    def with_number(self, name: str, number: float) -> "Arguments":
        """A copy with another value for one of `numbers`, in the same type."""
        old = self.numbers()[name]
        if is_array(old):
            return self.copy({name: with_values(old, np.full(tuple(old.shape), number))})
        by_key = self.copy()._by_key()
        node = next(node for path, node in _named_nodes(by_key, "input") if path == name)
        node.slot.put(type(node.value)(number) if isinstance(old, np.floating) else number)
        return Arguments(
            tuple(by_key[at] for at in range(len(self.args))), {k: by_key[k] for k in self.kwargs}
        )

    def copy(self, changed: Mapping[str, Array] | None = None) -> "Arguments":
        """A deep copy, with `changed` in place of the arrays so named. An array given twice stays one."""
        changed = changed or {}
        memo: dict[int, object] = {
            id(array): changed[name] if name in changed else clone(array)
            for name, array in self.arrays().items()
        }
        memo |= {id(node.value): node.value for node in nodes(self, enter=_is_data) if not _is_data(node)}
        return copy.deepcopy(self, memo)

    def copy_into(self, buffers: Mapping[str, Array]) -> "Arguments":
        """A copy that lies in `buffers`, the arrays of an earlier call, wherever they fit."""
        refilled = {}
        for name, array in self.arrays().items():
            if name in buffers and _fits(array, buffers[name]):
                refilled[name] = buffers[name]
                assign(buffers[name], on_host(array))
        return self.copy(refilled)


def _fits(array: Array, buffer: Array) -> bool:
    if not (type(array) is type(buffer) and is_writable(array) and is_writable(buffer)):
        return False
    if (
        is_tensor(array)
        and is_tensor(buffer)
        and (not buffer.is_leaf or buffer.grad is not None or array.grad is not None)
    ):
        return False
    first, second = ((each.shape, each.dtype, strides_of(each)) for each in (array, buffer))
    return first == second and all(
        getattr(array, name, None) == getattr(buffer, name, None) for name in ("device", "requires_grad")
    )


def parameters_of(function: Callable[..., object]) -> list[inspect.Parameter] | None:
    """None for a built-in function that does not tell."""
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return None
