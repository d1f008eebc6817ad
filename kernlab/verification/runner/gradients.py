"""The backward pass of one call: its inputs' and parameters' gradients, for a random output gradient."""

import sys
import zlib
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from kernlab.verification.runner.arguments import Arguments, named_parts
from kernlab.verification.runner.arrays import clone, is_dense, is_tensor, overlaps, strided

if TYPE_CHECKING:
    import torch

_PERIOD = 65521  # Output gradients repeat after this many elements. A prime, so that it lines up with no row.


def gradient_name(of: str) -> str:
    return f"the gradient of {of}"


def is_gradient(name: str) -> bool:
    return name.startswith(gradient_name("")) or name.endswith(".grad")


def requires_grad(value: object) -> "TypeGuard[torch.Tensor]":
    return is_tensor(value) and value.requires_grad


def grad_enabled() -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and torch.is_grad_enabled()


def _holds_labels(tensor: "torch.Tensor") -> bool:
    """Zeros and ones, as targets and masks are. No kernel need give their gradient."""
    zeros, ones = tensor == 0, tensor == 1
    return bool((zeros | ones).all() and zeros.any() and ones.any())


@cache
def _normal_values() -> np.ndarray:
    return np.random.default_rng(0).standard_normal(_PERIOD)


@dataclass(frozen=True)
class Backward:
    """What to differentiate, and how."""

    # For each of the reference's parameters, the tensors whose gradients add up to its gradient.
    parameters: Mapping[str, Sequence["torch.Tensor"]]
    all_inputs: bool = False  # Every float input but labels, and not only those that require a gradient.
    writable: bool = False  # The call may write to its inputs, as a layer may to an activation.
    strided: bool = False  # The output gradients are not contiguous.
    only: frozenset[tuple[Hashable, ...]] | None = None  # The keys of the outputs that count, if not all do.
    _made: dict[Hashable, "torch.Tensor"] = field(default_factory=dict)
    _given: dict[Hashable, "torch.Tensor"] = field(default_factory=dict)  # The last pass's copies of those.

    def track(self, arguments: Arguments) -> tuple[Arguments, dict[str, "torch.Tensor"]]:
        """The arguments to call with, and the tensors among them whose gradients are wanted."""
        inputs, passed = {}, arguments.arrays()
        for at, (name, array) in enumerate(passed.items()):
            if not (
                is_tensor(array) and is_dense(array) and (array.is_floating_point() or array.is_complex())
            ):
                continue
            if array.requires_grad and not self.writable:
                inputs[name] = array
            elif array.requires_grad or (self.all_inputs and not (at and _holds_labels(array))):
                inputs[name] = array.detach().requires_grad_()
                # Autograd lets nothing write to a leaf.
                copy: torch.Tensor = clone(array.detach())
                passed[name] = inputs[name] if overlaps(array) else copy.copy_(inputs[name])
        return arguments.copy(passed), inputs

    def gradients(
        self, result: object, inputs: Mapping[str, "torch.Tensor"]
    ) -> dict[str, "torch.Tensor | None"]:
        """By name. None where nothing in `result` depends on that tensor."""
        wanted = {**{name: [tensor] for name, tensor in inputs.items()}, **self.parameters}
        tensors = {id(each): each for group in wanted.values() for each in group if each.requires_grad}
        outputs = [
            (path.keys, part)
            for path, part in named_parts(result, "output")
            if requires_grad(part) and (self.only is None or path.keys in self.only)
        ]
        found = {}
        self._given.clear()
        if outputs and tensors:
            upstream = [self._output_gradient(keys, output) for keys, output in outputs]
            gradients = sys.modules["torch"].autograd.grad(
                [output for _, output in outputs], list(tensors.values()), upstream, allow_unused=True
            )
            found = {key: each for key, each in zip(tensors, gradients, strict=True) if each is not None}
        terms = {name: [found[id(t)] for t in group if id(t) in found] for name, group in wanted.items()}
        return {gradient_name(name): sum(each[1:], each[0]) if each else None for name, each in terms.items()}

    def _output_gradient(self, keys: tuple[Hashable, ...], output: "torch.Tensor") -> "torch.Tensor":
        """Normal values that depend only on the output's place and shape, so that both sides get the same."""
        key = keys, tuple(output.shape), output.dtype, output.device
        if key not in self._made:
            values = np.roll(_normal_values(), zlib.crc32(repr(keys).encode()) % _PERIOD)
            if output.is_complex():
                values = values + 1j * values[::-1]
            made = sys.modules["torch"].from_numpy(values[: output.numel()]).to(output.dtype)
            made = made.to(output.device).repeat(-(-output.numel() // _PERIOD))
            self._made[key] = made[: output.numel()].reshape(output.shape)
        self._given[key] = strided(self._made[key]) if self.strided else self._made[key].clone()
        return self._given[key]

    def has_changed_output_gradient(self) -> bool:
        """Whether the last backward pass has worked in a gradient that it was given."""
        return not all(given.equal(self._made[key]) for key, given in self._given.items())
