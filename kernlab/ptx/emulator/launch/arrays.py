"""The caller's arrays as allocations of the emulated GPU."""

import ctypes
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from kernlab.core.errors import InputError
from kernlab.numerics.arrays import library_of
from kernlab.ptx.emulator.machine.spaces import ALLOCATION_ALIGNMENT, GLOBAL_SPACING, Buffer, View

_Memory = ctypes.c_uint8 * GLOBAL_SPACING


class HostArray(NamedTuple):
    """A NumPy array or a CPU tensor. A kernel may read from its lowest byte to its highest."""

    name: str
    pointer: int  # To its first element.
    low: int
    high: int
    base: int  # Where the allocation starts that it is a view of.
    dtype: str
    item_size: int
    is_writable: bool
    owner: object  # Keeps the memory alive.
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # In bytes.

    @property
    def has_gaps(self) -> bool:
        lengths = (length for length, stride in zip(self.shape, self.strides, strict=True) if stride)
        return math.prod(lengths) * self.item_size < self.high - self.low

    def view_from(self, low: int) -> View:
        return View(self.pointer - low, (*self.shape, self.item_size), (*self.strides, 1))


def is_array(value: object) -> bool:
    return library_of(value) is not None and not isinstance(value, np.generic)


def host_array(name: str, array: Any) -> HostArray:
    library = library_of(array)
    if library == "numpy":
        if array.dtype.hasobject or not array.dtype.isnative:
            raise InputError(f"{name} has the type {array.dtype}, which a GPU cannot hold")
        root = array
        while isinstance(root.base, np.ndarray):
            root = root.base
        pointer = array.ctypes.data
        low, high = byte_bounds(array) if array.size else (pointer, pointer)
        traits = array.dtype.name, array.itemsize, array.flags.writeable
        return HostArray(
            name, pointer, low, high, byte_bounds(root)[0], *traits, array, array.shape, array.strides
        )
    if library != "torch" or array.device.type != "cpu" or str(array.layout) != "torch.strided":
        raise InputError(f"{name} must be a NumPy array or a dense tensor on the CPU")
    pointer, size = array.data_ptr(), array.element_size()
    span = 1 + sum((length - 1) * step for length, step in zip(array.shape, array.stride(), strict=True))
    high = pointer + (span * size if array.numel() else 0)
    base, dtype = array.untyped_storage().data_ptr(), str(array.dtype).removeprefix("torch.")
    layout = tuple(array.shape), tuple(step * size for step in array.stride())
    return HostArray(name, pointer, pointer, high, base, dtype, size, True, array, *layout)


class Allocations:
    """Arrays that overlap share an allocation, so that each sees what is written through the other.

    Those `in_place` keep their host addresses, as the kernel reads pointers to them from memory.
    """

    def __init__(
        self, arrays: Sequence[HostArray], first_address: int, in_place: Sequence[HostArray] = ()
    ) -> None:
        self.buffers: list[Buffer] = []
        self._members: list[list[HostArray]] = []
        self._addresses: dict[int, int] = {}
        fixed = {id(array) for array in in_place}
        for at, members in enumerate(_overlapping([*arrays, *in_place])):
            first, size = members[0], max(each.high for each in members) - members[0].low
            if size > GLOBAL_SPACING // 2:
                raise InputError(f"{first.name} is larger than the limit of {GLOBAL_SPACING >> 31} GiB")
            # A whole allocation is aligned as on a GPU, and a view is as far from that as it is here.
            address = first_address + at * GLOBAL_SPACING + (first.low - first.base) % ALLOCATION_ALIGNMENT
            if any(id(each) in fixed for each in members):
                address = first.low
            content = _bytes_at(first.low, size)
            has_gaps = any(each.has_gaps for each in members)
            views = [each.view_from(first.low) for each in members if has_gaps and each.high > each.low]
            self.buffers.append(
                Buffer(first.name, address, size, first.item_size, content, is_array=True, views=views)
            )
            self._members.append(members)
            self._addresses |= {id(each): address + each.pointer - first.low for each in members}

    def add(self, array: HostArray, variable: Buffer) -> None:
        """Let `array` stand for the start of a variable of the module."""
        given = _bytes_at(array.low, array.high - array.low)
        content = np.zeros(variable.size, np.uint8) if variable.content is None else variable.content.copy()
        content[: len(given)] = given
        self.buffers.append(
            replace(variable, name=array.name, item_size=array.item_size, content=content, is_array=True)
        )
        self._members.append([array])

    def address_of(self, array: HostArray) -> int:
        return self._addresses[id(array)]

    def write_back(self, results: dict[int, np.ndarray]) -> None:
        """`results` has the new bytes, by position in `buffers`. All are written, or none."""
        for at in results:
            if not any(each.is_writable for each in self._members[at]):
                raise InputError(f"the kernel writes to {self.buffers[at].name}, which is read-only")
        for at, data in results.items():
            low, high = self._members[at][0].low, max(each.high for each in self._members[at])
            _bytes_at(low, high - low)[:] = data[: high - low]


def _overlapping(arrays: Sequence[HostArray]) -> list[list[HostArray]]:
    """In the order of the arguments, so that a run does not depend on where the host put them."""
    groups: list[list[int]] = []
    for at in sorted(range(len(arrays)), key=lambda at: arrays[at].low):
        if groups and arrays[at].low < max(arrays[other].high for other in groups[-1]):
            groups[-1].append(at)
        else:
            groups.append([at])
    return [[arrays[at] for at in group] for group in sorted(groups, key=min)]


def _bytes_at(address: int, size: int) -> np.ndarray:
    if not size:
        return np.zeros(0, np.uint8)
    # A type for each size would never be freed, so the type is one that is larger than any array.
    return np.frombuffer(memoryview(_Memory.from_address(address)), np.uint8, size)
