"""Checking arguments against a kernel's parameters, and laying them out as bytes."""

import ctypes
import dataclasses
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from kernlab.core.errors import InputError
from kernlab.display.text import count, join
from kernlab.numerics.formats import get_format
from kernlab.ptx.emulator.launch.arrays import Allocations, HostArray, host_array, is_array
from kernlab.ptx.emulator.launch.signature import Parameter
from kernlab.ptx.parse.module import round_up

_POINTER_BYTES = 8
_NARROW_FLOATS = ("float16", "bfloat16", "float8")
# By the type that is pointed to, the others that an array may have: as pairs, or as bits.
_STAND_INS = {
    "float16": ("int16",),
    "bfloat16": ("int16",),
    "float32": ("complex64",),
    "float64": ("complex128",),
    "int16": _NARROW_FLOATS,
    "int32": _NARROW_FLOATS,
}


class Value(NamedTuple):
    """The bytes of an argument, with room at each offset in `pointers` for the address of an array."""

    data: bytes
    pointers: Sequence[tuple[int, HostArray]] = ()
    alignment: int = 1

    def resolved(self, allocations: Allocations) -> np.ndarray:
        data = bytearray(self.data)
        for offset, array in self.pointers:
            address = allocations.address_of(array)
            data[offset : offset + _POINTER_BYTES] = address.to_bytes(_POINTER_BYTES, "little")
        return np.frombuffer(data, np.uint8)


_NULL = Value(bytes(_POINTER_BYTES), (), _POINTER_BYTES)


def pointer_to(array: HostArray) -> Value:
    return Value(bytes(_POINTER_BYTES), [(0, array)], _POINTER_BYTES)


def bind(kernel: str, parameters: Sequence[Parameter], arguments: Sequence[object]) -> list[Value]:
    if len(arguments) != len(parameters):
        listed = join((f"{each.c_type} {each.name}".strip() for each in parameters if each.c_type), 12)
        wanted = count(len(parameters), "argument") + (f" ({listed})" if listed else "")
        raise InputError(f"{kernel} takes {wanted}, but got {len(arguments)}")
    return [_value(*pair) for pair in zip(parameters, arguments, strict=True)]


def _value(parameter: Parameter, argument: Any) -> Value:
    name = parameter.name
    if parameter.declared.is_array and not (parameter.element and _is_number(argument)):
        return _whole_struct(parameter, argument)
    if parameter.may_be_pointer:
        if is_array(argument) and (parameter.is_pointer or argument.ndim):
            return pointer_to(_checked_array(parameter, host_array(name, argument)))
        if argument is None or (isinstance(argument, Integral) and argument == 0):
            return _NULL
    if parameter.is_pointer:
        raise InputError(f"{name} is a pointer, so it needs an array or None, not {_describe(argument)}")
    number = argument.item() if is_array(argument) and argument.ndim == 0 else argument
    if not _is_number(number):
        raise InputError(f"{name} is a number, but got {_describe(argument)}")
    return _number(parameter, number)


def _is_number(value: object) -> bool:
    is_narrow_float = isinstance(value, np.generic) and value.dtype.name.startswith(_NARROW_FLOATS)
    return is_narrow_float or isinstance(value, Real | np.bool_)


def _checked_array(parameter: Parameter, array: HostArray) -> HostArray:
    """Bytes and records can stand for anything. Any other type must suit the one that is pointed to."""
    element = parameter.element
    if element is None or array.dtype.startswith(("uint8", "void")):
        return array
    suitable = (element, *_STAND_INS.get(element, ()))
    if parameter.is_vector:  # Kernels copy narrow elements of any type as `float4`.
        suitable += (*_NARROW_FLOATS, "int8")
    if not array.dtype.removeprefix("u").startswith(suitable):
        cure = f"convert it to {element}, or pass a view of that type if the bits are meant"
        raise InputError(f"{array.name} is a {parameter.c_type}, but got an array of {array.dtype}; {cure}")
    return array


def _number(parameter: Parameter, number: Any) -> Value:
    name, declared, element = parameter.name, parameter.declared, parameter.element
    size, is_whole = declared.size, isinstance(number, Integral | np.bool_)
    # Newer compilers declare floats as plain bits. With no C type, only the argument tells what is meant.
    is_float_as_bits = declared.type.startswith("b") and not (element or is_whole) and size in (2, 4, 8)
    if element and "float" in element:
        dtype = get_format(element).dtype
    elif isinstance(number, np.generic) and is_float_as_bits and number.itemsize == size:
        dtype = number.dtype
    elif declared.type.startswith("f") or is_float_as_bits:
        dtype = np.dtype(f"f{size}")
    elif not is_whole:
        raise InputError(f"{name} is an integer of {8 * size} bits, but got {_describe(number)}")
    elif not -(256**size) // 2 <= int(number) < 256**size:
        raise InputError(f"{name} is an integer of {8 * size} bits, which cannot hold {number}")
    else:
        return Value((int(number) % 256**size).to_bytes(size, "little"))
    if dtype.itemsize != size:
        raise InputError(f"{name} is a {parameter.c_type} of {size} bytes; give it as a tuple of its members")
    with np.errstate(over="ignore"):
        return Value(np.array(float(number)).astype(dtype).tobytes())


def _whole_struct(parameter: Parameter, argument: Any) -> Value:
    name, size = parameter.name, parameter.declared.size
    if isinstance(argument, np.ndarray) and argument.nbytes == size and not argument.dtype.hasobject:
        return Value(argument.tobytes())
    if parameter.is_vector and isinstance(argument, tuple | list) and all(map(_is_number, argument)):
        argument = list(np.array(argument).astype(get_format(str(parameter.element)).dtype))
    elif isinstance(argument, complex):
        argument = np.array(argument, np.complex64 if size == 8 else np.complex128)[()]
    value = _struct(name, argument)
    if round_up(len(value.data), parameter.declared.alignment) != size:
        hint = "; give each member as a NumPy scalar of its own type" if value.alignment > 1 else ""
        raise InputError(f"{name} is a struct of {size} bytes, but got {len(value.data)}{hint}")
    return value._replace(data=value.data.ljust(size, b"\0"))


def _struct(name: str, value: Any) -> Value:
    """Members are laid out as in C. A Python int is an `int`, a float a `float`, and an array a pointer."""
    if isinstance(value, bytes | ctypes.Structure | ctypes.Array):
        return Value(bytes(value))
    if isinstance(value, np.void):
        return Value(value.tobytes(), (), value.dtype.alignment)
    if is_array(value):
        return pointer_to(host_array(name, value))
    if value is None:
        return _NULL
    if isinstance(value, np.generic | bool | float) or (isinstance(value, int) and -(2**31) <= value < 2**31):
        scalar = np.array(value, {int: np.int32, float: np.float32}.get(type(value)))
        return Value(scalar.tobytes(), (), scalar.itemsize)
    data, alignment = b"", 1
    pointers: list[tuple[int, HostArray]] = []
    for key, member in _members(name, value).items():
        part = _struct(f"{name}.member{key}" if isinstance(key, int) else f"{name}.{key}", member)
        data += bytes(-len(data) % part.alignment)
        pointers += [(len(data) + offset, array) for offset, array in part.pointers]
        data, alignment = data + part.data, max(alignment, part.alignment)
    size = max(round_up(len(data), alignment), 1)  # An empty struct, such as a functor, takes a byte.
    return Value(data.ljust(size, b"\0"), pointers, alignment)


def _members(name: str, value: Any) -> Mapping[Any, object]:
    if dataclasses.is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    if isinstance(value, tuple | list):
        return value._asdict() if hasattr(value, "_asdict") else dict(enumerate(value))
    if isinstance(value, Mapping):
        return value
    raise InputError(f"{name} is part of a struct, and cannot be made from {_describe(value)}")


def _describe(value: object) -> str:
    if is_array(value):
        return "an array"
    return repr(value) if isinstance(value, Real | None) else f"a {type(value).__name__}"


def as_numba_passes(arguments: Sequence[Any]) -> list[object]:
    """Numba gives a kernel each array as two null pointers, its size, item size, data, shape and strides."""
    flat: list[object] = []
    for each in arguments:
        if isinstance(each, np.ndarray):
            flat += [None, None, each.size, each.itemsize, each, *each.shape, *each.strides]
        else:
            flat.append(each)
    return flat
