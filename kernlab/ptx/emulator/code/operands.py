"""An instruction's operands, as functions that read them for a group of threads.

`instructions/table.py` explains the kinds of operand that a signature can name.
"""

import re

import numpy as np

from kernlab.core.errors import InputError
from kernlab.ptx.emulator.code import syntax
from kernlab.ptx.emulator.code.instruction import Address, Call, Instruction, Operand, Target
from kernlab.ptx.emulator.code.scope import InFrame, Register, Scope, Vector
from kernlab.ptx.emulator.code.specials import SPECIALS, read_special
from kernlab.ptx.emulator.code.symbols import Symbols
from kernlab.ptx.emulator.code.syntax import Declaration
from kernlab.ptx.emulator.instructions.table import DTYPES, SPACES, Entry, Role
from kernlab.ptx.emulator.machine.spaces import SHARED_START
from kernlab.ptx.emulator.machine.state import Group, Reader

_ADDRESS = np.dtype(np.int64)
_STARTS_WITH_NAME = re.compile(r"(?!WARP_SZ\b)[%A-Za-z_$]")


class Operands:
    """Fills in one instruction. Raises `InputError` for an operand that does not fit it."""

    def __init__(self, instruction: Instruction, scope: Scope, symbols: Symbols) -> None:
        self._instruction, self._op = instruction, instruction.opcode
        self._scope, self._symbols = scope, symbols
        self._waiting: list[str] = []  # The texts not yet decoded.

    def decode(self, entry: Entry, texts: list[str]) -> None:
        self._waiting = list(texts)
        if entry.role is Role.CALL:
            self._instruction.call = self._call()
            return
        for kind in entry.results:
            self._instruction.targets += self._targets(kind)
        spare = len(self._waiting) - entry.fewest_operands
        for kind in entry.operands:
            if kind == "label":
                self._labels()
            elif kind == "results":
                self._instruction.operands.append(self._list_reader(texts[0], entry.results[0]))
            elif not kind.endswith("?"):
                self._instruction.operands.append(self._operand(kind))
            elif spare > 0:
                spare -= 1
                self._instruction.operands.append(self._operand(kind.removesuffix("?")))
        if self._waiting:
            raise InputError("it has too many operands")
        if entry.check:
            entry.check(self._op, [[self._width(part) for part in self._items(text)] for text in texts])

    def reader(self, text: str, dtype: np.dtype | None) -> Reader:
        """With no `dtype`, a register is read at its own width."""
        if text.startswith("!") and text.count("!") == 1 and dtype == DTYPES["pred"]:
            read = self.reader(text[1:].strip(), dtype)
            return lambda group: ~read(group)
        if isinstance(register := self._scope.find(text), Register):
            return self._register_reader(register, register.dtype if dtype is None else dtype)
        wanted = DTYPES["u32"] if dtype is None else dtype
        if text in SPECIALS:
            return lambda group: read_special(group.batch, text, wanted)
        if _STARTS_WITH_NAME.match(text):
            address = self._address_of(*syntax.named_offset(text))
            return lambda group: address(group).astype(wanted)
        value = syntax.constant(text, wanted)
        return lambda group: value

    def _take(self) -> str:
        if not self._waiting:
            raise InputError("it has too few operands")
        return self._waiting.pop(0)

    def _dtype(self, kind: str, parts: int = 1) -> np.dtype | None:
        """None for whatever width the register has."""
        op = self._op
        if kind == "raw":
            return None
        if kind == "part" and parts != 1:
            if parts not in (2, 4) or not op.type.startswith("b") or op.bits < 8 * parts:
                raise InputError(f"a .{op.type} cannot be cut into {parts} parts")
            return DTYPES[f"b{op.bits // parts}"]
        if kind in ("T", "part"):
            return op.dtype
        if kind == "D":
            return DTYPES[op.types[0]]
        return DTYPES[f"{op.type[0]}{2 * op.bits}" if kind == "wide" else kind]

    def _items(self, text: str) -> list[str]:
        found = self._scope.find(text)
        return found.components if isinstance(found, Vector) else syntax.items(text)

    def _width(self, text: str) -> int | None:
        found = self._scope.find(text)
        return found.dtype.itemsize if isinstance(found, Register) else None

    def _list(self, text: str, kind: str) -> list[tuple[str, np.dtype | None]]:
        """The text and the type of each item."""
        parts = self._items(text)
        if not parts:
            raise InputError("it has an empty list")
        if kind == "{T}" and len(parts) != self._op.vector_length:
            raise InputError(f"it needs a list of {self._op.vector_length}, not of {len(parts)}")
        dtype = self._dtype(kind.strip("{}"), len(parts))
        return [(part, dtype) for part in parts]

    def _targets(self, kind: str) -> list[Target | None]:
        if kind == "carry":
            return [self._register_target(self._scope.carry, DTYPES["pred"])]
        if kind.startswith("{"):
            return [self._target(*item) for item in self._list(self._take(), kind)]
        text = self._take().strip("{} ")
        if "|" not in text and "|" not in kind:
            return [self._target(text, self._dtype(kind))]
        names, kinds = text.split("|"), kind.split("|")
        if len(names) > len(kinds):
            raise InputError("it has too many results")
        return [self._target(name.strip(), self._dtype(kinds[at])) for at, name in enumerate(names)]

    def _target(self, text: str, dtype: np.dtype | None) -> Target | None:
        if text == "_":
            return None
        if not isinstance(register := self._scope.find(text), Register):
            raise InputError(f"`{text[:60]}` is not a register")
        return self._register_target(register, register.dtype if dtype is None else dtype)

    def _register_target(self, register: Register, dtype: np.dtype) -> Target:
        _check_fits(register, dtype)
        self._instruction.defines.add(register.number)
        width = register.dtype.itemsize
        return Target(register.number, widen_to=width if width > dtype.itemsize else 0)

    def _labels(self) -> None:
        label = self._scope.label(self._take())
        listed = self._scope.label_lists.get(label)
        if bool(listed) != (self._op.name == "brx"):
            raise InputError(f"{label.name[:60]} is the wrong kind of label")
        self._instruction.labels = [self._scope.label(name) for name in listed] if listed else [label]

    def _operand(self, kind: str) -> Operand:
        if kind == "carry":
            return self._register_reader(self._scope.carry, DTYPES["pred"])
        if kind == "count":
            count = len(self._instruction.targets)
            return lambda group: count
        text = self._take()
        if kind == "constant":
            value = syntax.integer(text)
            return lambda group: value
        if kind == "members":
            self._instruction.members = self.reader(text, DTYPES["u32"])
            return self._instruction.members
        if kind == "[]":
            return self._address(text)
        if kind.startswith("{"):
            return self._list_reader(text, kind)
        return self.reader(text.strip("{} "), self._dtype(kind))

    def _list_reader(self, text: str, kind: str) -> Operand:
        readers = [self.reader(*item) for item in self._list(text, kind)]
        return lambda group: [read(group) for read in readers]

    def _register_reader(self, register: Register, dtype: np.dtype) -> Reader:
        _check_fits(register, dtype)
        number, width = register
        self._instruction.uses.add(number)
        if width.itemsize > dtype.itemsize:
            return lambda group: group.registers[number].view(width).astype(f"u{dtype.itemsize}").view(dtype)

        def read(group: Group) -> np.ndarray:
            value = group.registers[number]
            return value if value.dtype is dtype else value.view(dtype)

        return read

    def _address(self, text: str) -> Reader:
        if not (text.startswith("[") and text.endswith("]")):
            raise InputError(f"`{text[:60]}` is not an address")
        name, offset = syntax.named_offset(text[1:-1])
        found = self._scope.find(name or "") or self._symbols.variables.get(name or "")
        base = found.number if isinstance(found, Register) else name
        self._instruction.addresses.append(Address(base, offset))
        if isinstance(found, Declaration) and found.space == "shared" and not self._op.choice(SPACES):
            offset += SHARED_START  # The access is generic.
        return self._address_of(name, offset)

    def _address_of(self, name: str | None, offset: int) -> Reader:
        step = syntax.constant(str(offset), _ADDRESS)
        if name is None:
            return lambda group: step
        found, body = self._scope.find(name), self._scope.body
        if isinstance(found, Register):
            is_wide = found.dtype.itemsize == _ADDRESS.itemsize
            read = self._register_reader(found, _ADDRESS if is_wide else DTYPES["u32"])
            return read if is_wide and not offset else lambda group: read(group) + step
        if isinstance(found, InFrame):
            start = found.offset
            if found.is_param:
                return lambda group: step + (group.frame.start + start)
            return lambda group: step + (group.frame.start + body.locals_start + start)
        if isinstance(found, Declaration):
            base = self._symbols.place(found, (body.name, name))
        else:
            base = self._symbols.address_of(name)
        return lambda group: base + step

    def _call(self) -> Call:
        """`call (results), callee, (arguments), prototype`, of which only the callee is required."""

        def in_parentheses() -> list[str]:
            is_there = self._waiting and self._waiting[0].startswith("(")
            return syntax.split(self._take()[1:-1]) if is_there else []

        def is_in_frame(text: str) -> bool:
            return isinstance(self._scope.find(text), InFrame)

        def argument(text: str) -> Reader:
            return self._address_of(text, 0) if is_in_frame(text) else self.reader(text, None)

        def result(text: str) -> Reader | Target:
            target = None if is_in_frame(text) else self._target(text, None)
            return target or self._address_of(text, 0)

        results, name, arguments = in_parentheses(), self._take(), in_parentheses()
        callee = self.reader(name, _ADDRESS) if isinstance(self._scope.find(name), Register) else name
        return Call(callee, [*map(result, results)], [*map(argument, arguments)])


def _check_fits(register: Register, dtype: np.dtype) -> None:
    """A register may be wider than the type, but for one of 128 bits."""
    width, is_predicate = register.dtype.itemsize, register.dtype.kind == "b"
    is_too_wide = width > dtype.itemsize and register.dtype == DTYPES["b128"]
    if width < dtype.itemsize or is_too_wide or is_predicate != (dtype.kind == "b"):
        raise InputError("a register is not of the type that the instruction needs")
