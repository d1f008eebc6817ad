"""Putting something else in the place of a model's parts, for a while."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from kernlab.verification.runner.arguments import Arguments
from kernlab.verification.runner.graph import Slot, is_module

if TYPE_CHECKING:
    import torch

_HOOKS = ("_forward_pre_hooks", "_forward_hooks")


@dataclass(eq=False)
class Site:
    """One place in the model, with the part that was there and its replacement."""

    kernel: str
    path: str
    original: object
    replacement: object
    slots: list[Slot]
    encloses: bool = False  # Another site lies inside this one's part.


# Called in place of a part, with its site and the arguments.
Handler: TypeAlias = Callable[[Site, Arguments], object]


def entry(part: object) -> Any:
    """What to call. A plain layer may have `forward` and no `__call__`."""
    return part if callable(part) else getattr(part, "forward", None)


def call_replacement(site: Site, arguments: Arguments) -> object:
    return entry(site.replacement)(*arguments.args, **arguments.kwargs)


def call_original(site: Site, arguments: Arguments) -> object:
    return entry(site.original)(*arguments.args, **arguments.kwargs)


@contextmanager
def unfused(wanted: bool) -> Iterator[None]:
    """If `wanted`, keep torch's transformer layers off the fused path, which calls none of their parts."""
    if not wanted:
        yield
        return
    attention = sys.modules["torch"].backends.mha
    before = attention.get_fastpath_enabled()
    attention.set_fastpath_enabled(False)
    try:
        yield
    finally:
        attention.set_fastpath_enabled(before)


def has_fused_path(part: object) -> bool:
    layer = getattr(sys.modules.get("torch.nn"), "TransformerEncoderLayer", ())
    return is_module(part) and isinstance(part, layer) and not part.training


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def installed(sites: Iterable[Site], handler: Handler) -> AbstractContextManager[None]:
    """A context in which `handler` is called in the place of each site's part."""
    stand_ins = [(site, _StandIn(site, handler)) for site in sites]
    return _holding([(slot, stand_in) for site, stand_in in stand_ins for slot in site.slots])


@contextmanager
def _holding(changes: Iterable[tuple[Slot, object]]) -> Iterator[None]:
    with ExitStack() as undo:
        for slot, value in changes:
            undo.callback(slot.put, slot.get())
            slot.put(value)
        yield


def _has_hooks(part: object) -> bool:
    return is_module(part) and any(vars(part).get(name) for name in _HOOKS)


def without_hooks(part: object) -> AbstractContextManager[None]:
    names = _HOOKS if _has_hooks(part) else ()
    return _holding((Slot(vars(part), name), type(vars(part)[name])()) for name in names)


def _hooks_stay(site: Site) -> bool:
    return _has_hooks(site.original) and not _has_hooks(site.replacement)


def inside_hooks(site: Site) -> AbstractContextManager[None]:
    """For calls of a site's parts outside the model, which are to be like those that its handler makes."""
    return without_hooks(site.original) if _hooks_stay(site) else nullcontext()


def _under_hooks(module: "torch.nn.Module", call: Callable[..., object]) -> Callable[..., object]:
    """Hooks belong to the model, so they stay, and run once around whatever takes the module's place."""
    forward = Slot(vars(module), "forward")
    own = forward.get()

    def inside(*args: object, **kwargs: object) -> object:
        with _holding([(forward, own)]), without_hooks(module):
            return call(*args, **kwargs)

    def outside(*args: object, **kwargs: object) -> object:
        with _holding([(forward, inside)]):
            return module(*args, **kwargs)

    return outside


class _StandIn:
    """Takes a part's place. It passes for that part, since models read `.weight` and use `isinstance`."""

    def __init__(self, site: Site, handler: Handler) -> None:
        busy = False

        def forward(*args: object, **kwargs: object) -> object:
            nonlocal busy
            if busy:  # The replacement calls the function that it replaces, by its name.
                return entry(site.original)(*args, **kwargs)
            busy = True
            try:
                return handler(site, Arguments(args, kwargs))
            finally:
                busy = False

        call = _under_hooks(site.original, forward) if _hooks_stay(site) else forward
        vars(self).update(_original=site.original, _replacement=site.replacement, _call=call, forward=forward)

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        return vars(self)["_call"](*args, **kwargs)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._original)

    def __getattr__(self, name: str) -> object:
        return getattr(self._replacement if hasattr(self._replacement, name) else self._original, name)

    def __setattr__(self, name: str, value: object) -> None:
        """As when a model tells a layer its mask or its position before calling it."""
        setattr(self._original, name, value)
        if hasattr(self._replacement, name):
            setattr(self._replacement, name, value)

    def __getitem__(self, key: object) -> object:
        return vars(self)["_original"][key]
