"""Telling NumPy, torch and CuPy arrays apart, and viewing one as another without a copy."""

import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from types import ModuleType
from typing import Any, Literal, TypeAlias

import numpy as np

from kernlab.core.errors import InputError
from kernlab.numerics.formats import Format, get_format

# NumPy, CuPy and torch share no array type, and the last two need not be installed.
Array: TypeAlias = Any
ArrayLike: TypeAlias = Any  # Also a number, or lists of numbers.
Namespace: TypeAlias = ModuleType  # The functions of the array API standard, for one library.

EXACT_INTEGERS = 2**53  # float64 holds all up to here.
_GOLDEN = (5**0.5 - 1) / 2  # Its multiples, modulo 1, are as evenly spread as any and never repeat.
_WORDS = {1: "uint8", 2: "int16", 4: "int32"}  # What torch can view any narrow type as.


def library_of(value: object) -> Literal["numpy", "torch", "cupy"] | None:
    """Whose array `value` is; None if it is no array. Imports neither torch nor CuPy."""
    if isinstance(value, (np.ndarray, np.generic)):
        return "numpy"
    if isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ())):
        return "torch"
    if isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ())):
        return "cupy"
    return None


def on_gpu(value: ArrayLike) -> bool:
    """Whether `value` is a CuPy array or a CUDA tensor."""
    library = library_of(value)
    return library == "cupy" or (library == "torch" and value.is_cuda)


def namespace_of(array: Array) -> Namespace:
    if isinstance(array, np.ndarray):
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)


def on_its_device(array: Array) -> AbstractContextManager[object]:
    """CuPy works on the current device, whichever one holds the array."""
    return array.device if library_of(array) == "cupy" else nullcontext()


def is_packed(value: ArrayLike) -> bool:
    """Whether `value` is one of torch's fp4 tensors, which hold two numbers in each element."""
    return library_of(value) == "torch" and str(value.dtype) == "torch.float4_e2m1fn_x2"


_format_of_dtype = lru_cache(maxsize=None, typed=True)(get_format)  # Libraries' dtypes must not be compared.


def format_of(array: Array) -> Format:
    return _format_of_dtype(array.dtype)


def plain_tensor(tensor: Array) -> Array:
    """A dense torch tensor whose memory holds just the values that it shows, with no gradient."""
    if tensor.is_meta or tensor.is_nested:
        raise InputError(f"a {'meta' if tensor.is_meta else 'nested'} tensor has no block of values to read")
    tensor = tensor.detach()
    if tensor.is_quantized:
        return tensor.dequantize()
    return tensor.to_dense().resolve_conj().resolve_neg()


def to_numpy(value: ArrayLike) -> np.ndarray:
    """`value` as a NumPy array of the same format: a view if it is in host memory, else a copy.

    torch's bf16 and fp8 become ml_dtypes' types. Lists and Python numbers are converted by NumPy.
    """
    library = library_of(value)
    if library == "cupy":
        return value.get()
    if library == "torch":
        tensor = plain_tensor(value).cpu()
        if is_packed(tensor):
            pairs = np.atleast_1d(tensor.view(sys.modules["torch"].uint8).numpy())
            unpacked = np.stack([pairs & 15, pairs >> 4], -1).reshape(*pairs.shape[:-1], 2 * pairs.shape[-1])
            return unpacked.view(get_format("fp4").dtype)
        dtype = format_of(tensor).dtype
        if dtype.isbuiltin == 1:
            return tensor.numpy()
        return tensor.view(getattr(sys.modules["torch"], _WORDS[dtype.itemsize])).numpy().view(dtype)
    if library == "numpy" and hasattr(value, "mask") and value.mask.any():
        raise InputError("a masked array cannot be compared; select the elements that count")
    if isinstance(value, list | tuple) and value and library_of(value[0]) in ("torch", "cupy"):
        value = [to_numpy(each) for each in value]
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"a {type(value).__name__} is not an array of numbers ({error})") from error
    if isinstance(value, list | tuple) and array.dtype == np.float64:
        is_large = np.abs(array) >= EXACT_INTEGERS
        if is_large.any() and np.asarray(value, object)[is_large].tolist() != array[is_large].tolist():
            raise InputError(
                "a list holds integers that lose digits as float64; pass arrays of one type each"
            )
    return array


def widen(array: np.ndarray) -> np.ndarray:
    """A NumPy array of any format as float64, or as complex128 if it is complex."""
    if array.dtype.names:
        return array["real"] + 1j * array["imag"].astype(np.float64)
    with np.errstate(invalid="ignore"):  # A signalling NaN is a value like any other here.
        return array.astype(np.complex128 if format_of(array).kind == "complex" else np.float64, copy=False)


def addressable(array: np.ndarray) -> np.ndarray:
    """`array`, or a copy if its elements are not in this machine's byte order at whole strides."""
    size = format_of(array).dtype.itemsize
    if array.dtype.isnative and array.flags.aligned and not any(step % size for step in array.strides):
        return array
    return array.astype(array.dtype.newbyteorder("="), order="C")


def strides_of(array: Array) -> tuple[int, ...]:
    """In bytes or in elements, as its library counts them."""
    return array.stride() if library_of(array) == "torch" else array.strides


def beside(value: ArrayLike, other: Array) -> Array:
    """`value` as an array of the library of `other`, in the same memory."""
    library = library_of(other)
    if library == "numpy":
        return addressable(to_numpy(value))
    if library_of(value) != library and not on_gpu(value):
        value = to_numpy(value)
        value = value if value.dtype.isbuiltin == 1 else widen(value)  # Only NumPy takes ml_dtypes' types.
    value = plain_tensor(value) if library_of(value) == "torch" else value
    with on_its_device(other):
        if library == "torch":
            return sys.modules["torch"].as_tensor(value, device=other.device)
        return sys.modules["cupy"].asarray(value)


def together(first: ArrayLike, second: ArrayLike) -> tuple[Array, Array]:
    """Both on the GPU of the first, if one library has both on GPUs; else both as NumPy arrays."""
    if library_of(first) == library_of(second) and all(
        on_gpu(each) and not is_packed(each) for each in (first, second)
    ):
        return beside(first, first), beside(second, first)
    return addressable(to_numpy(first)), addressable(to_numpy(second))


def take(array: Array, index: Iterable[ArrayLike]) -> np.ndarray:
    """A copy of `array[index]` in host memory. `index` has an array of integers for each axis."""
    if library_of(array) != "torch" or format_of(array).dtype.isbuiltin == 1:
        return np.array(to_numpy(array[tuple(index)]))
    dtype = format_of(array).dtype  # torch cannot index every narrow type.
    return take(array.view(getattr(sys.modules["torch"], _WORDS[dtype.itemsize])), index).view(dtype)


def spaced(count: int, length: int) -> np.ndarray:
    """Up to `count` rising indices below `length`, at uneven steps that follow no period of the data."""
    if count >= length:
        return np.arange(length)
    edges = np.arange(count + 1) * length // count
    return edges[:-1] + (np.arange(count) * _GOLDEN % 1 * np.diff(edges)).astype(np.int64)
