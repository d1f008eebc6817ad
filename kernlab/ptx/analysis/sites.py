"""The instructions that findings point to, told apart by who put them there."""

import re
from typing import NamedTuple

import numpy as np

from kernlab.ptx.analysis.calls import ASSERT, PRINTF, Reach
from kernlab.ptx.parse.module import NO_CONSTANT, Module
from kernlab.ptx.parse.opcodes import Trait
from kernlab.ptx.parse.origins import Origins

SAMPLES = 3  # Lines that a finding names.
# The code seldom says how often a loop runs. Any figure from 8 to 100 ranks findings much the same.
_ASSUMED_TRIPS = 16.0
_DEEPEST_WEIGHED = 6  # Loops. It keeps the weights of generated code finite.
# NVIDIA's maths library, where it is not inlined. Under -rdc, `__nv_static_` marks the user's own code.
LIBRARY_NAME = re.compile(r"__internal_|__nv_(?!static_)|__cuda")

# sinf reduces a huge argument in a local array, and ends by multiplying by pi / 2**65 as a double.
_TRIG_SCALE = "0d3BF921FB54442D19"
# Before its first access come a test for 105615, and a table.
_TRIG_OPENINGS = ("0f47CE4780", "__cudart_i2opi_f")
_TRIG_TABLE = "__cudart_sin_cos_coeffs"  # The doubles that `sin` and `cos` load.
_TRIG_PATH = 90  # Instructions on that path before the multiplication, at most.
_TRIG_ACCESSES = 10  # Local ones among them, with its loop unrolled.
_TO_DOUBLE = re.compile(r"cvt\..*f64\.(?!f64)\w+")
_FROM_DOUBLE = re.compile(r"cvt\..*(?<!f64)\.f64")


def weight_at(loop_depths: np.ndarray) -> np.ndarray:
    """Roughly how often an instruction runs."""
    return _ASSUMED_TRIPS ** np.minimum(loop_depths, _DEEPEST_WEIGHED)


class Sites(NamedTuple):
    """Like instructions in a kernel and what it calls. The samples come from the deepest loops."""

    total: int = 0
    weight: float = 0
    loop_depth: int = 0
    lines: tuple[int, ...] = ()
    source: tuple[str, int] | None = None


class KernelSites(NamedTuple):
    start: Sites = Sites()  # The kernel's `.entry`.
    peak: Sites = Sites()  # Where most values are live.
    local: Sites = Sites()  # Accesses of the user's own.
    trig_local: Sites = Sites()
    printf_arguments: Sites = Sites()
    fp64: Sites = Sites()  # Instructions of the user's own.
    widening: Sites = Sites()
    trig_fp64: Sites = Sites()
    library_fp64: Sites = Sites()
    global_moves: Sites = Sites()  # Loads and stores.
    narrow_moves: Sites = Sites()
    calls: Sites = Sites()  # But for those that report a failed `assert`.
    divisions: Sites = Sites()
    constant_divisions: Sites = Sites()
    matrix_products: Sites = Sites()


class SiteFinder:
    def __init__(self, module: Module) -> None:
        self._module, self._origins = module, Origins(module)

        def having(wanted: Trait) -> np.ndarray:
            return module.traits & wanted != 0

        library = [not f.is_kernel and bool(LIBRARY_NAME.match(f.name)) for f in module.functions]
        in_library = np.array(library, bool)[module.function]
        local, fp64 = having(Trait.LOCAL), having(Trait.FP64)
        trig, printing = self._trig_paths(local, fp64), self._printf_arguments()
        ours = ~(in_library | trig | printing)
        moves = having(Trait.GLOBAL) & having(Trait.LOAD | Trait.STORE)
        divides, by_constant, calls = having(Trait.DIVIDES), np.zeros(len(ours), bool), having(Trait.CALL)
        by_constant[divides] = module.constants(np.flatnonzero(divides), operand=2) != NO_CONSTANT
        calls[module.naming(module.tokens.find(ASSERT))[0]] = False
        masks = {  # By field of `KernelSites`.
            "local": local & ours,
            "trig_local": local & (trig | in_library),
            "printf_arguments": printing & ~fp64,
            "fp64": fp64 & ours,
            "widening": ours & having(Trait.WIDENS),
            "trig_fp64": fp64 & trig & ~in_library,
            "library_fp64": fp64 & in_library,
            "global_moves": moves,
            "narrow_moves": moves & having(Trait.NARROW),
            "calls": calls,
            "divisions": divides & ~by_constant,
            "constant_divisions": by_constant,
            "matrix_products": having(Trait.MATRIX_PRODUCT),
        }
        kinds = {kind: np.flatnonzero(mask) for kind, mask in masks.items()}
        self._kinds = {kind: (at, at.searchsorted(module.starts).tolist()) for kind, at in kinds.items()}
        self._with_double_data = self._functions_with_double_data(ours)

    def within(self, reach: Reach, live: np.ndarray) -> KernelSites:
        """`live` has the live registers along the kernel's own body."""
        module, kernel = self._module, next(iter(reach.functions))
        header, first = (module.functions[kernel].line,), module.starts[[kernel]]
        found = dict.fromkeys(["start", "peak"], Sites(lines=header))
        if len(live):
            busiest = first + live.argmax()
            found["start"] = Sites(lines=header, source=self._origins.of(first)[0])
            found["peak"] = self.sample(busiest, module.flow.loop_depth[busiest])
        for kind, (at, starts) in self._kinds.items():
            parts = [
                (at[starts[function] : starts[function + 1]], depth)
                for function, depth in reach.functions.items()
                if starts[function] < starts[function + 1]
            ]
            if parts:
                instructions = np.concatenate([part for part, _ in parts])
                depths = np.concatenate([module.flow.loop_depth[part] + more for part, more in parts])
                found[kind] = self.sample(instructions, depths)
        return KernelSites(**found)

    def sample(self, instructions: np.ndarray, depths: np.ndarray) -> Sites:
        deepest = instructions[np.argsort(-depths, kind="stable")[:SAMPLES]]
        lines = tuple(dict.fromkeys(self._module.lines[deepest].tolist()))
        source = next(filter(None, self._origins.of(deepest)), None)
        return Sites(len(instructions), float(weight_at(depths).sum()), int(depths.max()), lines, source)

    def has_double_data(self, reach: Reach) -> bool:
        return not self._with_double_data.isdisjoint(reach.functions)

    def _functions_with_double_data(self, ours: np.ndarray) -> set[int]:
        """Those that keep doubles in global memory, or that widen no float and are given a double or
        carry one round a loop. A stray literal such as 0.5 does none of that.

        Newer compilers load a double as `.b64`, so it is known by the instructions that use it.
        """
        module, mentions = self._module, self._module.flow.mentions
        traits = module.traits
        if not (traits & Trait.FP64).any():
            return set()
        uses = traits[mentions.instruction]
        # A conversion has a double on one side only.
        converts_to = module.by_opcode(lambda opcode: bool(_TO_DOUBLE.fullmatch(opcode)))
        converts_from = module.by_opcode(lambda opcode: bool(_FROM_DOUBLE.fullmatch(opcode)))
        is_other_side = np.where(
            mentions.writes, converts_from[mentions.instruction], converts_to[mentions.instruction]
        )
        doubles = mentions.register[(uses & Trait.FP64 != 0) & (is_other_side == 0)]
        moves_double = module.by_opcode(lambda opcode: opcode.endswith(".f64")) != 0
        moves_double[mentions.instruction[np.isin(mentions.register, doubles)]] = True

        def functions_that(action: Trait, space: Trait) -> set[int]:
            moves = ours & moves_double & (traits & action != 0) & (traits & space != 0)
            return set(module.function[moves].tolist())

        memory = Trait.GLOBAL if module.is_debug else Trait.GLOBAL | Trait.GENERIC  # -G spills generically.
        loading = functions_that(Trait.LOAD, memory)
        with_table = set(module.function[module.naming(module.tokens.find(_TRIG_TABLE))[0]].tolist())
        widening = set(module.function[ours & (traits & Trait.WIDENS != 0)].tolist())
        given = {at for at in functions_that(Trait.LOAD, Trait.PARAM) if module.functions[at].is_kernel}
        storing = functions_that(Trait.STORE | Trait.ATOMIC, memory)
        writes = mentions.writes & np.isin(mentions.register, doubles) & ours[mentions.instruction]
        carrying = self._carrying(mentions.instruction[writes], mentions.register[writes])
        return storing | (loading - with_table) | ((loading | given | carrying) - widening)

    def _carrying(self, instructions: np.ndarray, registers: np.ndarray) -> set[int]:
        """Of writes to registers, the functions that set one before a loop and again inside it."""
        depths = self._module.flow.loop_depth[instructions]
        outermost = np.full(registers.max(initial=0) + 1, depths.max(initial=0))
        np.minimum.at(outermost, registers, depths)
        return set(self._module.function[instructions[depths > outermost[registers]]].tolist())

    def _trig_paths(self, local: np.ndarray, fp64: np.ndarray) -> np.ndarray:
        module, marked = self._module, np.zeros(len(local), bool)
        ends = module.naming(module.tokens.find(_TRIG_SCALE))[0]
        if not len(ends):
            return marked
        openings = module.naming(module.tokens.find(*_TRIG_OPENINGS))[0]
        latest = np.append(0, openings)[openings.searchsorted(ends)]
        for at, opening in zip(ends.tolist(), latest.tolist(), strict=True):
            start = max(opening, at - _TRIG_PATH, module.starts[module.function[at]])
            marked[start + np.flatnonzero(local[start:at])[-_TRIG_ACCESSES:]] = True
            marked[start + np.flatnonzero(fp64[start:at])[-1:]] = True  # The conversions on either side.
            marked[at + np.flatnonzero(fp64[at : at + _TRIG_PATH])[:2]] = True
        return marked

    def _printf_arguments(self) -> np.ndarray:
        """printf takes its arguments in a local buffer, and floats as doubles."""
        module = self._module
        calls = module.naming(module.tokens.find(PRINTF))[0]
        if not len(calls):
            return np.zeros(len(module.traits), bool)
        following = calls[np.minimum(calls.searchsorted(np.arange(len(module.traits))), len(calls) - 1)]
        leads_to_call = module.flow.block[following] == module.flow.block
        stores = (module.traits & Trait.STORE != 0) & (module.traits & (Trait.LOCAL | Trait.GENERIC) != 0)
        # The compiler may widen a float long before it is printed; then nothing else is a double.
        computes = (module.traits & Trait.FP64 != 0) & (module.traits & Trait.WIDENS == 0)
        only_prints = np.array(module.peak(computes)) == 0
        only_prints &= np.isin(np.arange(len(module.functions)), module.function[calls])
        widens = module.traits & Trait.WIDENS != 0
        return (leads_to_call & (stores | widens)) | (widens & only_prints[module.function])
