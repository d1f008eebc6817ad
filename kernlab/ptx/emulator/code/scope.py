"""What the names in a function's body stand for: registers, variables and labels."""

from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from kernlab.core.errors import InputError
from kernlab.ptx.emulator.code.instruction import Instruction, Label
from kernlab.ptx.emulator.code.syntax import Declaration
from kernlab.ptx.emulator.instructions.table import DTYPES
from kernlab.ptx.parse.module import round_up

_PARAM_ALIGNMENT = 16  # That of the widest access.
_MOST_DIGITS = 19  # In a register's number.
_COMPONENTS = ("xyzw", "rgba")


class Register(NamedTuple):
    number: int
    dtype: np.dtype  # Boolean, or unsigned of its width.


class Vector(NamedTuple):
    """A register such as `.v2 .u32 pair`, which stands for the list `{pair.x, pair.y}`."""

    components: list[str]


class InFrame(NamedTuple):
    """A variable in local memory, which is where the arguments of calls are too."""

    offset: int
    is_param: bool


class _Numbered(NamedTuple):
    """`%r<12>`, whose registers are made as they are named."""

    limit: int
    dtype: np.dtype
    made: dict[int, Register]


Named: TypeAlias = Register | Vector | InFrame | Declaration | Label


@dataclass(eq=False)
class Body:
    """A decoded function. A `.param` of its own is a register that holds the address of the caller's."""

    name: str
    code: list[Instruction | Label] = field(default_factory=list)
    results: list[int] = field(default_factory=list)
    parameters: list[int] = field(default_factory=list)
    dtypes: list[np.dtype] = field(default_factory=list)  # Of each register.
    param_bytes: int = 0  # The arguments of calls come first in a frame, so that an array ends where it does.
    local_bytes: int = 0
    local_alignment: int = 1

    @property
    def instructions(self) -> list[Instruction]:
        return [each for each in self.code if isinstance(each, Instruction)]

    @property
    def callees(self) -> list[str]:
        """The functions that it calls by name."""
        called = (each.call.callee for each in self.instructions if each.call)
        return [name for name in called if isinstance(name, str)]

    @property
    def locals_start(self) -> int:
        return round_up(self.param_bytes, self.local_alignment)

    @property
    def frame_bytes(self) -> int:
        return self.locals_start + self.local_bytes


@dataclass(eq=False)
class _Braces:
    param_bytes: int  # Taken by the arguments that are declared in these and in the ones around them.
    names: dict[str, Named] = field(default_factory=dict)
    numbered: dict[str, _Numbered] = field(default_factory=dict)  # By stem.


class Scope:
    """The names that are known at one point of `body`. Declaring one makes room for it there."""

    def __init__(self, body: Body) -> None:
        self.body = body
        self._open = [_Braces(0)]
        self.carry = self._new_register(DTYPES["pred"])  # The flag of `add.cc`, which PTX does not name.
        self.label_lists: dict[Label, list[str]] = {}  # By the label of each `.branchtargets`.

    def open_braces(self) -> None:
        self._open.append(_Braces(self._open[-1].param_bytes))

    def close_braces(self) -> None:
        self._open.pop()

    def bind(self, name: str, meaning: Named) -> None:
        self._open[-1].names[name] = meaning

    def add_register(self, name: str, dtype: np.dtype) -> Register:
        register = self._new_register(dtype)
        self.bind(name, register)
        return register

    def declare(self, variable: Declaration) -> None:
        braces, body = self._open[-1], self.body
        if variable.space == "reg":
            self._declare_register(variable)
        elif variable.space == "param":
            self.bind(variable.name, InFrame(braces.param_bytes, is_param=True))
            braces.param_bytes += round_up(variable.size, _PARAM_ALIGNMENT)
            body.param_bytes = max(body.param_bytes, braces.param_bytes)
        elif variable.space == "local":
            offset = round_up(body.local_bytes, variable.alignment)
            self.bind(variable.name, InFrame(offset, is_param=False))
            body.local_bytes = offset + variable.size
            body.local_alignment = max(body.local_alignment, variable.alignment)
        else:
            self.bind(variable.name, variable)

    def find(self, name: str) -> Named | None:
        for braces in reversed(self._open):
            if name in braces.names:
                return braces.names[name]
            stem = name.rstrip("0123456789")
            if stem != name and (numbered := braces.numbered.get(stem)):
                number = int(name[len(stem) :][:_MOST_DIGITS])
                if number < numbered.limit:
                    if number not in numbered.made:
                        numbered.made[number] = self._new_register(numbered.dtype)
                    braces.names[name] = numbered.made[number]
                    return numbered.made[number]
        return None

    def label(self, name: str) -> Label:
        found = self.find(name)
        if not isinstance(found, Label):
            raise InputError(f"there is no label {name[:60]}")
        return found

    def _declare_register(self, variable: Declaration) -> None:
        name, dtype = variable.name, DTYPES[variable.type]
        if not variable.is_array and variable.range is None:
            self.add_register(name, dtype)
        elif not variable.is_array and variable.range is not None:
            self._open[-1].numbered[name] = _Numbered(variable.range, dtype, {})
        elif variable.length in (2, 4) and variable.range is None:
            position, colour = ([f"{name}.{letter}" for letter in each] for each in _COMPONENTS)
            for at in range(variable.length):
                self.bind(colour[at], self.add_register(position[at], dtype))
            self.bind(name, Vector(position[: variable.length]))

    def _new_register(self, dtype: np.dtype) -> Register:
        plain = dtype if dtype.kind == "b" else DTYPES[f"b{8 * dtype.itemsize}"]
        self.body.dtypes.append(plain)
        return Register(len(self.body.dtypes) - 1, plain)
