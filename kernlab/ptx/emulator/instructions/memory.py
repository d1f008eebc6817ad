"""Loads, stores, atomics and fences. Hints to the caches change nothing."""

from functools import cache

import numpy as np

from kernlab.ptx.emulator.instructions.control import nothing
from kernlab.ptx.emulator.instructions.table import (
    BITS,
    DTYPES,
    SPACES,
    Meaning,
    Opcode,
    Role,
    define,
    pack,
    unpack,
)
from kernlab.ptx.emulator.machine import access
from kernlab.ptx.emulator.machine.access import Manner
from kernlab.ptx.emulator.machine.atomics import Update
from kernlab.ptx.emulator.machine.state import Site

PREFETCH_HINTS = "L2::cache_hint L2::64B|L2::128B|L2::256B"
_L1_EVICTIONS, _L2_EVICTIONS = (
    "|".join(f"{level}::evict_{how}" for how in ("normal", "unchanged", "first", "last"))
    for level in ("L1", "L2")
)
_HINTS = f"{PREFETCH_HINTS} L1::no_allocate|{_L1_EVICTIONS} {_L2_EVICTIONS}"
_SCOPES = "cta|cluster|gpu|sys"


@cache
def manner_of(op: Opcode) -> Manner:
    space = op.choice(SPACES)
    # A load that passes by L1 sees other blocks' writes, so kernels poll with it as with a volatile one.
    is_coherent = op.name == "ld" and bool(op.choice("cv|cg")) and "nc" not in op
    is_ordered = bool(op.choice("volatile|relaxed|acquire|release"))
    is_strong = op.name in ("atom", "red", "mbarrier") or is_ordered or is_coherent
    releases = bool(op.choice("release|acq_rel")) or (op.name == "mbarrier" and "relaxed" not in op)
    is_counted = space not in ("param", "const")
    return Manner(space, is_strong, releases, is_counted=is_counted, is_block_scoped=op.is_block_scoped)


def _load(op: Opcode, site: Site, address: np.ndarray, *hint: np.ndarray) -> list[np.ndarray]:
    if op.type == "b128":
        return [pack(list(access.load(site, manner_of(op), address, 8, 2)))]
    return list(access.load(site, manner_of(op), address, op.dtype.itemsize, op.vector_length).view(op.dtype))


def _store(op: Opcode, site: Site, address: np.ndarray, words: list[np.ndarray], *hint: np.ndarray) -> None:
    access.store(site, manner_of(op), address, unpack(words[0], "u8") if op.type == "b128" else words)


@cache
def _update_of(op: Opcode) -> Update:
    name = op.choice("add|min|max|and|or|xor|inc|dec|exch|cas") or ""
    if name in ("min", "max"):
        return Update[f"{name}_{'signed' if op.type[0] == 's' else 'unsigned'}".upper()]
    if name == "add" and "f" in op.type:
        return {"f32": Update.ADD_F32, "f64": Update.ADD_F64}.get(op.type, Update.ADD_HALF)
    return Update[name.upper()]


def _atomic(
    op: Opcode, site: Site, address: np.ndarray, words: list[np.ndarray], *hint: np.ndarray
) -> list[np.ndarray]:
    if not op.type.endswith("x2"):
        return access.update(site, manner_of(op), address, _update_of(op), words)
    halves = [half for word in words for half in unpack(word, DTYPES[op.type[:-2]])]
    olds = access.update(site, manner_of(op), address, _update_of(op), halves)
    return [pack(olds[at : at + 2]) for at in range(0, len(olds), 2)]


def _compare_and_swap(
    op: Opcode, site: Site, address: np.ndarray, expected: np.ndarray, new: np.ndarray
) -> np.ndarray:
    return access.update(site, manner_of(op), address, Update.CAS, [expected], new)[0]


def _fence(op: Opcode, site: Site) -> None:
    batch, now = site.batch, site.batch.run.tick(site.instruction)
    fencing = batch.spread(site.mask)
    for kind in ["fence_time"] if op.is_block_scoped else ["fence_time", "wide_fence_time"]:
        batch.clocks.threads[kind][fencing.ravel()] = now
        batch.clocks.blocks[kind][fencing.any(axis=1)] = now


def _policy(op: Opcode, *operands: np.ndarray) -> np.ndarray:
    return np.zeros((1, 1), np.uint64)


def define_access(pattern: str, types: str, signature: str, meaning: Meaning, optional: str = "") -> None:
    define(pattern, types, signature, meaning, optional, Role.EFFECT, pipe="memory")


_LOAD = f"{SPACES} weak|volatile|relaxed|acquire mmio {_SCOPES} ca|cg|cs|lu|cv nc {_HINTS}"
_STORE = f"global|shared|local|param weak|volatile|relaxed|release mmio {_SCOPES} wb|cg|cs|wt {_HINTS}"
for _types, _vectors in [
    ("b8|s8|u8|b16|s16|u16|b32|s32|u32|f32", "v2|v4|v8"),
    ("b64|s64|u64|f64", "v2|v4"),
    ("b128", ""),
]:
    define_access("ld|ldu", _types, "{T} = [], b64?", _load, f"{_LOAD} {_vectors}")
    define_access("st", _types, "[], {T}, b64?", _store, f"{_STORE} {_vectors}")

_ATOMIC = f"global|shared relaxed|acquire|release|acq_rel {_SCOPES} L2::cache_hint"
for _operations, _types, _vectors in [
    ("add", "u32|s32|u64|f64", ""),
    ("add", "f32", "v2|v4"),
    ("add.noftz", "f16|bf16", "v2|v4|v8"),
    ("add.noftz", "f16x2|bf16x2", "v2|v4"),
    ("min|max", "u32|s32|u64|s64", ""),
    ("and|or|xor|exch", "b32|b64", ""),
    ("inc|dec", "u32", ""),
]:
    define_access(f"atom.{_operations}", _types, "{T} = [], {T}, b64?", _atomic, f"{_ATOMIC} {_vectors}")
    define_access(f"red.{_operations}", _types, "[], {T}, b64?", _atomic, f"{_ATOMIC} {_vectors}")
define_access("atom.cas", BITS, "T = [], T, T", _compare_and_swap, _ATOMIC)

define_access("membar.cta|gl|sys", "", "", _fence)
define_access(f"fence.{_SCOPES}", "", "", _fence, "sc|acq_rel|acquire|release")
define_access("fence.mbarrier_init.release.cluster", "", "", _fence)
define_access("fence|membar.proxy.alias|async", "", "", nothing, "global|shared")

define_access("prefetch|prefetchu", "", "[]", nothing, f"global|local L1|L2|{_L2_EVICTIONS}")
define_access("applypriority.L2::evict_normal", "", "[], constant", nothing, "global")
define("createpolicy.fractional", "b64", "T = f32?", _policy, f"{_L2_EVICTIONS} {_L2_EVICTIONS}")
define("createpolicy.range", "b64", "T = [], u32, u32", _policy, f"global {_L2_EVICTIONS} {_L2_EVICTIONS}")
define("createpolicy.cvt.L2", "b64", "T = T", _policy)
