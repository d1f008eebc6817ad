"""Contexts that come between a reference and each torch function that it calls."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, TypeAlias

from kernlab.numerics.formats import Format
from kernlab.verification.runner.arrays import is_dense, is_tensor, on_host
from kernlab.verification.runner.perturbation import Perturbation

if TYPE_CHECKING:
    from torch import Tensor

_Function: TypeAlias = Callable[..., object]
_Interceptor: TypeAlias = Callable[[_Function, Sequence[object], Mapping[str, object]], object]

_ABOUT_THE_TENSOR_ITSELF = ("__get__", "__set__", "backward", "grad")
_APPROXIMATED = ("exp", "exp2", "log", "log2", "pow", "__pow__", "__rpow__", "rsqrt")
_APPROXIMATION_ERROR = 2.0**-22  # Two ulps of float32, as CUDA allows for `expf`.
# On a GPU these meet a value outside their domain with an assertion, after which the device is lost.
_ASSERTING = (
    *("bernoulli", "binary_cross_entropy", "multinomial", "poisson"),
    *("cross_entropy", "embedding", "gather", "index_add", "index_select", "nll_loss", "one_hot"),
    *("scatter", "scatter_add", "take", "__getitem__"),
)


def _intercepting(intercept: _Interceptor) -> AbstractContextManager[object]:
    class Mode(sys.modules["torch"].overrides.TorchFunctionMode):  # type: ignore[misc,name-defined]
        def __torch_function__(
            self,
            function: _Function,
            types: object,
            args: Sequence[object] = (),
            kwargs: Mapping[str, object] | None = None,
        ) -> object:
            return intercept(function, args, kwargs or {})

    return Mode()


def _converted(value: object, convert: "Callable[[Tensor], Tensor]") -> object:
    if type(value) is tuple or type(value) is list:
        return type(value)(_converted(each, convert) for each in value)
    return convert(value) if is_tensor(value) else value


def _call_converted(
    function: _Function,
    args: Sequence[object],
    kwargs: Mapping[str, object],
    convert: "Callable[[Tensor], Tensor]",
) -> object:
    keywords = {name: _converted(value, convert) for name, value in kwargs.items()}
    return function(*(_converted(each, convert) for each in args), **keywords)


def computing_in(target: Format, instead_of: Sequence[Format]) -> AbstractContextManager[object]:
    """torch works in `target` wherever it would in one of the other formats."""
    torch = sys.modules["torch"]
    dtype, replaced = getattr(torch, target.name), {getattr(torch, each.name) for each in instead_of}

    def cast(tensor: "Tensor") -> "Tensor":
        return tensor.to(dtype) if tensor.dtype in replaced else tensor

    def intercept(function: _Function, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
        if getattr(function, "__name__", "") in _ABOUT_THE_TENSOR_ITSELF:
            return function(*args, **kwargs)
        return _converted(_call_converted(function, args, kwargs, cast), cast)

    return _intercepting(intercept)


def approximating(draw: int) -> AbstractContextManager[object]:
    """Powers and logarithms in float32 have other last bits, as those of another math library would."""

    def moved(tensor: "Tensor") -> "Tensor":
        if tensor.dtype is not sys.modules["torch"].float32 or not is_dense(tensor):
            return tensor
        signs = Perturbation(draw).signs(on_host(tensor), 0, one_in=1)
        return tensor * tensor.new_tensor(1 + _APPROXIMATION_ERROR * signs)

    def intercept(function: _Function, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
        result = function(*args, **kwargs)
        return _converted(result, moved) if getattr(function, "__name__", "") in _APPROXIMATED else result

    return _intercepting(intercept)


def checking_on_host() -> AbstractContextManager[object]:
    """A function that checks its values runs on the CPU first, where a bad one is an ordinary exception."""

    def intercept(function: _Function, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
        if getattr(function, "__name__", "") in _ASSERTING:
            _call_converted(function, args, kwargs, lambda tensor: tensor.detach().cpu())
        return function(*args, **kwargs)

    return _intercepting(intercept)


@contextmanager
def writing_in_order() -> Iterator[None]:
    """Where two writes of a scatter meet, the last one wins. Otherwise that is left to a race of threads."""
    torch = sys.modules.get("torch")
    if torch is None or torch.are_deterministic_algorithms_enabled():
        yield
        return
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)
