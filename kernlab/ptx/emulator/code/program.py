"""A kernel and all that it can call, ready to run."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from kernlab.core.errors import InputError
from kernlab.ptx.emulator.code import idioms, syntax
from kernlab.ptx.emulator.code.decode import Decoder
from kernlab.ptx.emulator.code.instruction import Instruction
from kernlab.ptx.emulator.code.layout import BasicBlock, lay_out
from kernlab.ptx.emulator.code.scope import Body
from kernlab.ptx.emulator.code.symbols import Symbols
from kernlab.ptx.emulator.machine.state import Fusion, Registers
from kernlab.ptx.parse.module import Function, Module, parse
from kernlab.ptx.parse.origins import Origins

_WIDEST_WRITE = 16


@dataclass(frozen=True, eq=False)
class Routine:
    """A function, laid out."""

    body: Body
    entry: BasicBlock

    def fresh_registers(self) -> Registers:
        """Zeros for those that may be read before they are written."""
        return {number: np.zeros((1, 1), self.body.dtypes[number]) for number in self.entry.live}


class Program:
    def __init__(self, module: Module, kernel: Function) -> None:
        self.module, self.kernel = module, kernel
        self.instructions: list[Instruction] = []
        self.blocks: list[BasicBlock] = []
        self.routines: dict[str, Routine] = {}
        self.routine_at: list[Routine] = []  # For each block.
        self.fusions: dict[int, Fusion] = {}
        defined = {function.name: function for function in module.functions}
        variables = [each for directive in module.directives for each in syntax.declarations(directive.text)]
        self.symbols = Symbols(variables, list(module.declared.values()), b"wgmma" in module.tokens.text)
        self.parameters = syntax.parameters(module.header(kernel).text, kernel.name)[1]
        self.parameter_addresses = [
            int(self.symbols.place(each, (kernel.name, each.name))[0, 0]) for each in self.parameters
        ]
        waiting = [kernel.name]
        while waiting:
            name = waiting.pop()
            if name == "malloc" and name not in defined:
                self.symbols.add_heap()
            elif name in defined and name not in self.routines:
                body = self._add(defined[name])
                waiting += [*self.symbols.functions, *body.callees]
        self.guesses = set(idioms.first_guesses([each.body for each in self.routines.values()]))

    def _add(self, function: Function) -> Body:
        decoder = Decoder(function.name, self.symbols, self.instructions)
        try:
            if function is self.kernel:
                decoder.declare_kernel(self.parameters)
            else:
                decoder.declare_function(*syntax.parameters(self.module.header(function).text, function.name))
            body = decoder.decode(self.module.body(function))
        except InputError as error:
            raise InputError(error.cause, line=error.line or function.line) from None
        blocks = lay_out(body)
        for block in blocks:
            block.position = len(self.blocks)
            self.blocks.append(block)
        self.routines[function.name] = Routine(body, blocks[0])
        self.routine_at += [self.routines[function.name]] * len(blocks)
        self.fusions.update(idioms.fusions(blocks))
        return body

    @cached_property
    def origins(self) -> list[tuple[str, int] | None]:
        """The source file and line of each instruction."""
        return Origins(self.module).of(np.array([each.position for each in self.instructions], np.int64))

    @cached_property
    def narrowest_writes(self) -> dict[str, int]:
        """In bytes, by space. Shadow memory need be no finer."""
        sizes = dict.fromkeys(("global", "shared", "local"), _WIDEST_WRITE)
        for each in self.instructions:
            if each.writes_memory and not each.refusal:
                op = each.opcode
                size = 4  # The least that a copy writes.
                if op.name in ("st", "atom", "red", "mbarrier"):
                    size = op.dtype.itemsize * op.vector_length
                space = "local" if "param" in op else op.choice("shared|global|local")
                for name in [space] if space else sizes:
                    sizes[name] = min(sizes[name], size)
        return sizes

    @cached_property
    def publishes(self) -> bool:
        """Whether anything but a whole barrier can order one thread's accesses before another's."""
        opcodes = {each.opcode for each in self.instructions}
        return any(
            op.name in ("fence", "membar", "mbarrier") or op.choice("release|acq_rel") for op in opcodes
        )

    @cached_property
    def waits(self) -> bool:
        """Whether it has a loop that tries an atomic again and again, as a lock does."""
        in_loops = (each for block in self.blocks if block.loops for each in block.instructions)
        return any(each.opcode.choice("cas|exch") for each in in_loops)

    @cached_property
    def most_live(self) -> int:
        """About how many registers hold a value at once."""
        return max(len(block.live) for block in self.blocks)


@lru_cache(maxsize=8)
def kernels_in(text: bytes) -> list[tuple[Module, Function]]:
    return [(module, each) for module in parse(text) for each in module.functions if each.is_kernel]


@lru_cache(maxsize=128)
def program_of(text: bytes, kernel: int) -> Program:
    """`kernel` is a position in `kernels_in(text)`."""
    return Program(*kernels_in(text)[kernel])
