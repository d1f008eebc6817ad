"""Reading, writing and copying NumPy arrays, CuPy arrays and torch tensors alike."""

import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypeGuard

import numpy as np

from kernlab.numerics.arrays import format_of, library_of, to_numpy, widen
from kernlab.numerics.formats import find_format

if TYPE_CHECKING:
    import cupy
    import torch

Array: TypeAlias = "np.ndarray | torch.Tensor | cupy.ndarray"

_SAMPLE = 1021  # Elements that stand for a whole array. A prime, so that they line up with no row.
_BYTES_COMPARED_AT_ONCE = 1 << 16  # Above this, a copy into `bytes` costs more than NumPy's call does.


def is_tensor(value: object) -> "TypeGuard[torch.Tensor]":
    return library_of(value) == "torch"


def is_cupy(value: object) -> "TypeGuard[cupy.ndarray]":
    return library_of(value) == "cupy"


def is_parameter(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch.nn"), "Parameter", ()))


def is_numeric(value: object) -> TypeGuard[np.ndarray]:
    """Whether `value` is an array of numbers in host memory."""
    return isinstance(value, np.ndarray) and find_format(value.dtype) is not None


def is_dense(array: Array) -> bool:
    """Whether an array is a plain block of numbers, and so can be rebuilt from its values."""
    if is_tensor(array):
        unusual = array.is_meta or array.is_nested or array.is_quantized
        if unusual or array.layout != sys.modules["torch"].strided:
            return False
    return find_format(array.dtype) is not None


def strides_of(array: Array) -> tuple[int, ...]:
    return tuple(array.stride() if is_tensor(array) else array.strides)


def overlaps(array: Array) -> bool:
    """Whether elements share memory, as after `expand` or `broadcast_to`."""
    return any(step == 0 and length > 1 for length, step in zip(array.shape, strides_of(array), strict=True))


class Span(NamedTuple):
    """The addresses between an array's first and last byte. Host and device share one address space."""

    start: int
    stop: int

    def meets(self, other: "Span") -> bool:
        return max(self.start, other.start) < min(self.stop, other.stop)


def span_of(array: Array) -> Span:
    """Empty for an array that has no plain memory of its own to point to."""
    if not is_dense(array) or 0 in array.shape:
        return Span(0, 0)
    if is_tensor(array):
        if type(array) not in (sys.modules["torch"].Tensor, sys.modules["torch.nn"].Parameter):
            return Span(0, 0)
        address, strides = array.data_ptr(), [step * array.itemsize for step in array.stride()]
    else:
        address, strides = array.data.ptr if is_cupy(array) else array.ctypes.data, list(array.strides)
    below, above = _reach(array.shape, strides)
    return Span(address - below, address + above + array.itemsize)


def _reach(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, int]:
    """How far before and after an array's first element its others lie, in the unit of `strides`."""
    steps = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    return -sum(min(each, 0) for each in steps), sum(max(each, 0) for each in steps)


def is_writable(array: Array) -> bool:
    if isinstance(array, np.ndarray) and (isinstance(array, np.memmap) or not array.flags.writeable):
        return False
    return is_dense(array) and not overlaps(array)


def computed(array: Array) -> Array:
    """A tensor subclass, which may put its work off until it is read, as a plain tensor."""
    if not is_tensor(array) or is_parameter(array):
        return array
    torch = sys.modules["torch"]
    if type(array) is torch.Tensor or array.is_nested:
        return array
    with torch.no_grad():
        plain = torch.empty(array.shape, dtype=array.dtype, device=array.device)
        plain.copy_(array)
    return plain


def on_host(array: Array) -> np.ndarray:
    """As `to_numpy`: a view where it can be."""
    if is_tensor(array) and array.is_nested:
        return np.concatenate([to_numpy(piece).ravel() for piece in array.unbind()])
    return to_numpy(array.filled(0) if isinstance(array, np.ma.MaskedArray) else computed(array))


def real(values: np.ndarray) -> np.ndarray:
    """Any host array as float32 or float64. A complex number's parts go side by side."""
    format = format_of(values)
    if format.kind == "complex":
        return np.ascontiguousarray(widen(values)).view(np.float64)
    return values.astype(np.float64 if format.exact or format.bits > 32 else np.float32, copy=False)


def sample(values: np.ndarray) -> np.ndarray:
    """About a thousand of the values, as real numbers. Arrays of one shape give the same places."""
    if values.size <= _SAMPLE:
        return real(values.ravel())
    return real(values.flat[np.arange(_SAMPLE) * (values.size - 1) // (_SAMPLE - 1)])


def mean_size(values: np.ndarray) -> float:
    """The mean of the finite absolute values; 0 if there are none."""
    sizes = np.abs(real(values))
    finite = np.isfinite(sizes)
    return float(sizes.mean(where=finite, dtype=np.float64)) if finite.any() else 0.0


def difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return real(first) - real(second)


@contextmanager
def quietly() -> Iterator[None]:
    """Inputs that the user did not choose may overflow, and that is no news to them."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield


def same(first: object, second: object) -> bool:
    """Whether two host arrays or scalars are the same, bit for bit."""
    if not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)):
        return type(first) is type(second) and first == second
    if (first.shape, first.dtype) != (second.shape, second.dtype):
        return False
    if first.dtype.hasobject:  # Strings, or a table of mixed types.
        return repr(first.tolist()) == repr(second.tolist())
    if first.nbytes < _BYTES_COMPARED_AT_ONCE or first.itemsize not in (1, 2, 4, 8):
        return first.tobytes() == second.tobytes()
    return bool(np.array_equal(first.view(f"u{first.itemsize}"), second.view(f"u{first.itemsize}")))


def _beside(array: Array, values: np.ndarray) -> Array:
    """Host `values` of `array`'s type, as an array of its library on its device."""
    if is_tensor(array):
        raw = sys.modules["torch"].from_numpy(np.ascontiguousarray(values).reshape(-1).view(np.uint8))
        return raw.view(array.dtype).reshape(values.shape).to(array.device)
    if is_cupy(array):
        with array.device:
            return sys.modules["cupy"].asarray(values)
    return values


def assign(array: Array, values: np.ndarray) -> None:
    """Write in place. A tensor's version rises, so that a cache that watches it is told."""
    if is_tensor(array):
        with sys.modules["torch"].inference_mode():  # The one mode in which any tensor can be written.
            array.copy_(_beside(array, values))
    else:
        array[...] = _beside(array, values)


def unversioned(array: Array) -> Array:
    """A view to write through between a forward and a backward pass, which autograd would refuse."""
    return array.data if is_tensor(array) else array


def with_values(array: Array, values: np.ndarray) -> Array:
    """A new array of `array`'s type, device and strides."""
    if overlaps(array):
        return _beside(array, values.astype(format_of(array).dtype))
    twin = clone(array)
    assign(twin, values.astype(format_of(array).dtype, copy=False))
    return twin


def clone(array: Array) -> Array:
    """A copy with the same strides, so that a kernel that mistakes them is caught."""
    if is_tensor(array):
        return _clone_tensor(array)
    if is_cupy(array):
        with array.device:
            return _clone_strided(array)
    if type(array) is not np.ndarray or array.dtype.hasobject:
        return array.copy(order="K")
    return _clone_strided(array)


def _clone_tensor(tensor: "torch.Tensor") -> "torch.Tensor":
    twin = tensor.detach()
    if not is_dense(twin) or twin.is_contiguous():
        twin = twin.clone()
    else:
        span = 1 + sum(_reach(twin.shape, twin.stride()))
        twin = twin.as_strided((span,), (1,)).clone().as_strided(twin.shape, twin.stride())
    if tensor.is_leaf and tensor.grad is not None:
        twin.grad = tensor.grad.detach().clone()
    return twin.requires_grad_(tensor.requires_grad)


def _clone_strided(array: Array) -> Array:
    if array.flags.c_contiguous or array.flags.f_contiguous:
        return array.copy(order="K")
    below, above = _reach(array.shape, array.strides)
    n_bytes, start = below + above + array.itemsize, below
    if is_cupy(array):
        cupy = sys.modules["cupy"]
        twin = cupy.ndarray(
            array.shape, array.dtype, cupy.zeros(n_bytes, np.uint8).data + start, array.strides
        )
    else:
        twin = np.ndarray(array.shape, array.dtype, np.zeros(n_bytes, np.uint8), start, array.strides)
    twin[...] = array
    return twin


def strided(array: Array) -> Array:
    """The same values in every second element of a longer buffer, so that no axis is contiguous."""
    library = sys.modules[str(library_of(array))]
    if not is_tensor(array):
        return library.stack([array, library.zeros_like(array)], -1)[..., 0]
    plain = array.detach()
    return library.stack([plain, library.zeros_like(plain)], -1)[..., 0].requires_grad_(array.requires_grad)
