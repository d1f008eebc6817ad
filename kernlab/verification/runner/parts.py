"""Finding the parts that `replace` names, and building their replacements."""

import copy
import dataclasses
import difflib
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from types import FunctionType, MethodType, ModuleType
from typing import Any, TypeAlias

from kernlab.core.errors import InputError
from kernlab.display.text import join
from kernlab.verification.runner.graph import (
    ALIASES,
    Node,
    Slot,
    global_names,
    has_attributes,
    is_module,
    nodes,
    user_functions,
    walk,
)
from kernlab.verification.runner.state import Snapshot
from kernlab.verification.runner.swap import Site, describe, entry, without_hooks

Replace: TypeAlias = Mapping[Any, Callable[[Any], object]]  # A key, and a part, can be anything.


@dataclass(eq=False)
class Substitution:
    """One entry of `replace`. If it has no site, `problem` says why; `raised` if that was an exception."""

    name: str
    sites: list[Site] = field(default_factory=list)
    problem: str | None = None
    raised: bool = False


def substitutions(root: Slot, replace: Replace) -> list[Substitution]:
    """One for each entry. Where two name one part, the one that names fewer parts takes it."""
    if not isinstance(replace, Mapping) or not all(map(callable, replace.values())):
        raise InputError(
            "`replace` must map classes, functions or paths to functions from a part to its replacement"
        )
    everything = list(walk(root, ALIASES))
    matches = {key: _matches(key, everything) for key in replace}
    widest_first = sorted(matches, key=lambda key: -len(matches[key]))
    owners = {place: key for key in widest_first for place in matches[key]}
    kernels: list[Substitution] = []
    for key, build in replace.items():
        name = _name(key)
        kernel = Substitution(
            f"{name} ({len(kernels) + 1})" if any(k.name == name for k in kernels) else name
        )
        if parts := [node for place, node in matches[key].items() if owners[place] is key]:
            _build(kernel, parts, build)
        elif takers := dict.fromkeys(_name(owners[place]) for place in matches[key]):
            kernel.problem = f"every part that it matches is taken by {join(takers)}"
        else:
            kernel.problem = "it matches no part of the model" + _hint(name, everything)
        kernels.append(kernel)
    _follow_inner_parts([site for kernel in kernels for site in kernel.sites], everything)
    return kernels


def path_kind(path: str) -> str:
    """`blocks.3.mlp` is one of `blocks.*.mlp`."""
    return re.sub(r"(?<![^.])\d+(?![^.])", "*", path)


def _hint(glob: str, everything: list[Node]) -> str:
    paths = {node.path for node in everything if _is_part(node.value)}
    near = difflib.get_close_matches(glob, set(map(path_kind, paths)) if "*" in glob else paths, 1)
    return f"; did you mean {near[0]}?" if near else ""


def _name(key: object) -> str:
    if isinstance(key, tuple):
        return "/".join(map(_name, key))
    return key if isinstance(key, str) else getattr(key, "__name__", type(key).__name__)


def _is_part(value: object) -> bool:
    """Whether the model can call `value`. A torch container such as ModuleList only looks as if it could."""
    if is_module(value):
        return getattr(value.forward, "__name__", "") != "_forward_unimplemented"
    return (callable(value) or callable(getattr(type(value), "forward", None))) and not isinstance(
        value, type
    )


def _matches(key: Any, everything: list[Node]) -> dict[tuple[int, object], Node]:
    """The outermost parts that a key names, by their place. The model itself comes last."""
    if isinstance(key, str):
        found = [node for node in everything if node.path and _fits(node, key) and _is_part(node.value)]
        found += _methods(key, everything)
        if not found and _is_part(function := _imported(key)):
            found = _places_of(function, key.rpartition(".")[2], everything)
    elif all(isinstance(each, type) for each in (key if isinstance(key, tuple) else [key])):
        found = [node for node in everything if isinstance(node.value, key) and _is_part(node.value)]
        found = [node for node in found if node.path] or [node for node in found if not node.parent]
    elif _is_part(key):
        found = _places_of(key, _name(key), everything)
    else:
        raise InputError(f"a key of `replace` must be a function, a class or a glob over paths, not {key!r}")
    chosen = set(map(id, found))
    places: dict[tuple[int, object], Node] = {}
    for node in found:
        if not any(id(outer) in chosen for outer in node.ancestors()):
            places.setdefault((id(node.slot.holder), node.slot.key), node)
    return places


def _imported(path: str) -> object:
    """What a dotted path such as `torch.nn.functional.gelu` names, in a module that is loaded."""
    module, _, name = path.rpartition(".")
    return getattr(sys.modules.get(module), name, None)


def _places_of(part: object, name: str, everything: list[Node]) -> list[Node]:
    """Wherever the model holds `part`, and every module that has it as `name`, having imported it."""
    if isinstance(part, MethodType):
        owners = (
            node for node in everything if node.value is part.__self__ and hasattr(node.value, "__dict__")
        )
        return [Node(f"{o.path}.{name}".lstrip("."), part, Slot(vars(o.value), name), o) for o in owners]
    found = [node for node in everything if node.value is part and node.parent]
    modules = [each for title, each in list(sys.modules.items()) if not title.startswith("kernlab.")]
    slots = [Slot(vars(each), name) for each in modules if isinstance(each, ModuleType)]
    for function in user_functions(node.value for node in everything):  # These may know it by another name.
        slots += (Slot(function.__globals__, each) for each in global_names(function.__code__))
    path = found[0].path if found else name
    return found + [Node(path, part, slot, None) for slot in slots if slot.get() is part]


def _fits(node: Node, glob: str) -> bool:
    """Under a function such as `lambda x: model(x)`, a path may leave out the variable's name."""
    if fnmatchcase(node.path, glob):
        return True
    shorter = glob and node.parent and fnmatchcase(node.path.partition(".")[2], glob)
    return bool(shorter) and type([*node.ancestors()][-1].value) is FunctionType


def _methods(glob: str, everything: list[Node]) -> Iterator[Node]:
    """A method, or a function of a Python module, is a part if the glob ends in its very name."""
    owner, _, name = glob.rpartition(".")
    for node in everything if name.isidentifier() else ():
        holder = node.value
        has_it = isinstance(holder, ModuleType) or (has_attributes(holder) and hasattr(type(holder), name))
        if has_it and hasattr(holder, "__dict__") and _fits(node, owner):
            method = getattr(holder, name, None)
            if _is_part(method):
                yield Node(f"{node.path}.{name}".lstrip("."), method, Slot(vars(holder), name), node)


def _build(kernel: Substitution, parts: list[Node], build: Callable[[Any], object]) -> None:
    built: dict[int, object] = {}  # A shared part gets one replacement.
    for node in parts:
        part, path = node.value, node.path or "the model"
        try:
            if id(part) not in built:
                built[id(part)] = _replacement(part, build)
        except Exception as error:
            kernel.problem = f"making the replacement for {path} raised {describe(error)}"
            kernel.sites, kernel.raised = [], True
            return
        if known := next((s for s in reversed(kernel.sites) if s.original is part and s.path == path), None):
            known.slots.append(node.slot)
        elif built[id(part)] is not part:
            kernel.sites.append(Site(kernel.name, path, part, built[id(part)], [node.slot]))
    if not kernel.sites:
        kernel.problem = "its function returned every part unchanged, so nothing was replaced"


def _replacement(part: object, build: Callable[[Any], object]) -> object:
    with without_hooks(part):
        before = Snapshot({"": part})
        try:
            replacement = build(part)
        finally:
            edited = bool(before.written(thorough=True)) or before.changed()
            before.restore()
        if edited:  # It edits the part that it is given, which would leave nothing to compare with.
            replacement = build(copy.deepcopy(part))
    if not callable(entry(replacement)):
        raise TypeError(f"it must return something to call in the part's place, not {replacement!r:.60}")
    return replacement


def _follow_inner_parts(sites: list[Site], everything: list[Node]) -> None:
    """A block's replacement may keep the block's layers, which another kernel replaces."""
    by_original = {id(site.original): site for site in sites}
    inner = (node for node in everything if id(node.value) in by_original)
    for outer in filter(
        None, {by_original.get(id(each.value)) for node in inner for each in node.ancestors()}
    ):
        outer.encloses = True
        for node in nodes(outer.replacement, enter=lambda node: id(node.value) not in by_original):
            site = by_original.get(id(node.value))
            if site and node.parent and site.path.startswith(f"{outer.path}."):
                site.slots.append(node.slot)


def twin_sites(reference: object, candidate: object) -> dict[Site, Site]:
    """Layers with one path in both models: each as a site in the candidate, and as one in the reference."""
    ours, theirs = (
        {node.path: node for node in nodes(model) if node.path and _is_part(node.value)}
        for model in (reference, candidate)
    )
    shared = [path for path in theirs if path in ours and ours[path].value is not theirs[path].value]
    if isinstance(reference, FunctionType):  # Two wrappers share the name of what they wrap, such as `f`.
        shared = [path for path in shared if "." in path or not isinstance(ours[path].value, FunctionType)]
    sites = (Site("", path, ours[path].value, theirs[path].value, [theirs[path].slot]) for path in shared)
    return {site: dataclasses.replace(site, slots=[ours[site.path].slot]) for site in sites}
