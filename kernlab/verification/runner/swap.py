"""Finding the parts that `replace` names, building their replacements, and putting them in place."""

import copy
import difflib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from types import FunctionType, ModuleType
from typing import Any

from kernlab.display.text import join
from kernlab.errors import InputError
from kernlab.verification.runner.copies import Arguments
from kernlab.verification.runner.graph import Node, Slot, has_attributes, is_module, nodes, walk
from kernlab.verification.runner.state import Snapshot

_HOOKS = ("_forward_pre_hooks", "_forward_hooks")
_ALIASES = 64  # Paths under which a shared part can be named.


@dataclass(eq=False)
class Site:
    """One place in the model, with the part that was there and its replacement."""

    kernel: str
    path: str
    original: Any
    replacement: Any
    slots: list[Slot]


@dataclass(eq=False)
class Kernel:
    """One entry of `replace`. If it has no site, `problem` says why; `raised` if that was an exception."""

    name: str
    sites: list[Site] = field(default_factory=list)
    problem: str | None = None
    raised: bool = False


# Called in place of a part, with its site and the arguments.
Handler = Callable[[Site, Arguments], Any]


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def build_kernels(root: Slot, replace: Mapping[Any, Callable[[Any], Any]]) -> list[Kernel]:
    """A kernel for each entry. Where two name one part, the one that names fewer parts takes it."""
    if not isinstance(replace, Mapping) or not all(map(callable, replace.values())):
        raise InputError(
            "`replace` must map classes or paths to functions that turn a part into its replacement"
        )
    everything = list(walk(root, _ALIASES))
    matches = {key: _matches(key, everything) for key in replace}
    owners = {
        place: key for key in sorted(matches, key=lambda key: -len(matches[key])) for place in matches[key]
    }
    kernels: list[Kernel] = []
    for key, build in replace.items():
        name = _name(key)
        kernel = Kernel(f"{name} ({len(kernels) + 1})" if any(k.name == name for k in kernels) else name)
        if parts := [node for place, node in matches[key].items() if owners[place] is key]:
            _build(kernel, parts, build)
        elif matches[key]:
            kernel.problem = (
                f"every part that it matches is taken by {join({_name(owners[p]): 0 for p in matches[key]})}"
            )
        else:
            paths = [node.path for node in everything if isinstance(key, str) and callable(node.value)]
            near = difflib.get_close_matches(str(key), paths)
            kernel.problem = "it matches no part of the model" + (
                f"; the nearest are {join(near)}" * bool(near)
            )
        kernels.append(kernel)
    _follow_inner_parts([site for kernel in kernels for site in kernel.sites], everything)
    return kernels


def _name(key: Any) -> str:
    return (
        key
        if isinstance(key, str)
        else "/".join(cls.__name__ for cls in (key if isinstance(key, tuple) else [key]))
    )


def is_part(value: Any) -> bool:
    """Whether the model can call `value`. A torch container such as ModuleList only looks as if it could."""
    if is_module(value):
        return getattr(value.forward, "__name__", "") != "_forward_unimplemented"
    return callable(value) and not isinstance(value, type)


def _matches(key: Any, everything: list[Node]) -> dict[tuple[int, Any], Node]:
    """The outermost parts that a class or a glob names, by their place. The model itself comes last."""
    if isinstance(key, str):
        found = [node for node in everything if node.path and _fits(node, key) and is_part(node.value)]
        found += _methods(key, everything)
    elif isinstance(key, type) or (isinstance(key, tuple) and all(isinstance(each, type) for each in key)):
        found = [node for node in everything if isinstance(node.value, key) and is_part(node.value)]
        found = [node for node in found if node.path] or [node for node in found if not node.parent]
    else:
        raise InputError(f"a key of `replace` must be a class or a glob over attribute paths, not {key!r}")
    chosen, places = set(map(id, found)), {}  # type: ignore[var-annotated]
    for node in found:
        if not any(id(outer) in chosen for outer in node.ancestors()):
            places.setdefault((id(node.slot.holder), node.slot.key), node)
    return places


def _fits(node: Node, glob: str) -> bool:
    """Under a function such as `lambda x: model(x)`, a path may leave out the variable's name."""
    if fnmatchcase(node.path, glob):
        return True
    if not fnmatchcase(node.path.partition(".")[2], glob) or not (glob and node.parent):
        return False
    return type([*node.ancestors()][-1].value) is FunctionType


def _methods(glob: str, everything: list[Node]) -> Iterator[Node]:
    """A method, or a function of a Python module, is a part if the glob ends in its very name."""
    owner, _, name = glob.rpartition(".")
    for node in everything if name.isidentifier() else ():
        holder = node.value
        if not isinstance(holder, ModuleType) and not (
            has_attributes(holder) and hasattr(type(holder), name)
        ):
            continue
        method = getattr(holder, name, None) if hasattr(holder, "__dict__") and _fits(node, owner) else None
        if is_part(method):
            yield Node(f"{node.path}.{name}".lstrip("."), method, Slot(vars(holder), name), node)


def _build(kernel: Kernel, parts: list[Node], build: Callable[[Any], Any]) -> None:
    built: dict[int, Any] = {}  # A shared part gets one replacement.
    for node in parts:
        try:
            if id(node.value) not in built:
                built[id(node.value)] = _replacement(node.value, build)
        except Exception as error:
            kernel.problem = f"making the replacement for {node.path or 'the model'} raised {describe(error)}"
            kernel.sites, kernel.raised = [], True
            return
        if built[id(node.value)] is not node.value:
            kernel.sites.append(
                Site(kernel.name, node.path or "model", node.value, built[id(node.value)], [node.slot])
            )
    if not kernel.sites:
        kernel.problem = "its function returned every part unchanged, so nothing was replaced"


def _replacement(part: Any, build: Callable[[Any], Any]) -> Any:
    with _without_hooks(part):
        before = Snapshot(part)
        try:
            replacement = build(part)
        finally:
            edited = before.restore()
        if edited:  # It edits the part that it is given, which would leave nothing to compare with.
            replacement = build(copy.deepcopy(part))
    if not callable(replacement):
        raise TypeError(
            f"the function must return something to call in the part's place, not {replacement!r:.60}"
        )
    return replacement


def _follow_inner_parts(sites: list[Site], everything: list[Node]) -> None:
    """A block's replacement may keep the block's layers, which another kernel replaces."""
    by_original = {id(site.original): site for site in sites}
    inner = (node for node in everything if id(node.value) in by_original)
    for outer in {by_original.get(id(above.value)) for node in inner for above in node.ancestors()}:
        for node in (
            nodes(outer.replacement, enter=lambda node: id(node.value) not in by_original) if outer else ()
        ):
            site = by_original.get(id(node.value))
            if outer and site and node.parent and site.path.startswith(f"{outer.path}."):
                site.slots.append(node.slot)


def _has_hooks(part: Any) -> bool:
    return is_module(part) and any(vars(part).get(name) for name in _HOOKS)


@contextmanager
def _holding(changes: Iterable[tuple[Slot, Any]]) -> Iterator[None]:
    with ExitStack() as undo:
        for slot, value in changes:
            undo.callback(slot.put, slot.get())
            slot.put(value)
        yield


def _without_hooks(part: Any) -> Any:
    return _holding((Slot(vars(part), name), type(vars(part)[name])()) for name in _HOOKS * _has_hooks(part))


def _under_hooks(module: Any, call: Callable[..., Any]) -> Callable[..., Any]:
    """Hooks belong to the model, so they stay, and run once around whatever takes the module's place."""
    forward = Slot(vars(module), "forward")
    own = forward.get()

    def inside(*args: Any, **kwargs: Any) -> Any:
        with _holding([(forward, own)]), _without_hooks(module):
            return call(*args, **kwargs)

    def outside(*args: Any, **kwargs: Any) -> Any:
        with _holding([(forward, inside)]):
            return module(*args, **kwargs)

    return outside


class _StandIn:
    """Takes a part's place. It passes for that part, since models read `.weight` and use `isinstance`."""

    def __init__(self, site: Site, handler: Handler) -> None:
        busy = False

        def call(*args: Any, **kwargs: Any) -> Any:
            nonlocal busy
            if busy:  # The replacement calls the function that it replaces, by its name.
                return site.original(*args, **kwargs)
            busy = True
            try:
                return handler(site, Arguments(args, kwargs))
            finally:
                busy = False

        hooked = _has_hooks(site.original) and not _has_hooks(site.replacement)
        called = _under_hooks(site.original, call) if hooked else call
        vars(self).update(_original=site.original, _replacement=site.replacement, _call=called)
        vars(self)["forward"] = call

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._original)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._replacement if hasattr(self._replacement, name) else self._original, name)

    def __setattr__(self, name: str, value: Any) -> None:
        for part in (self._original, self._replacement):
            if hasattr(part, name):
                setattr(part, name, value)

    def __getitem__(self, key: Any) -> Any:
        return self._original[key]


def installed(sites: Iterable[Site], handler: Handler) -> Any:
    """A context in which `handler` is called in the place of each site's part."""
    stand_ins = [(site, _StandIn(site, handler)) for site in sites]
    return _holding([(slot, stand_in) for site, stand_in in stand_ins for slot in site.slots])


def call_replacement(site: Site, arguments: Arguments) -> Any:
    return site.replacement(*arguments.args, **arguments.kwargs)


def call_original(site: Site, arguments: Arguments) -> Any:
    return site.original(*arguments.args, **arguments.kwargs)
