"""Starting a launch, and giving the caller's arrays their results."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real

import numpy as np

from kernlab.core.errors import InputError
from kernlab.core.notices import progress
from kernlab.display.text import join, shorten
from kernlab.ptx.emulator.code.program import Program, kernels_in, program_of
from kernlab.ptx.emulator.engine.replay import execute
from kernlab.ptx.emulator.launch.arguments import Value
from kernlab.ptx.emulator.launch.arrays import Allocations, HostArray
from kernlab.ptx.emulator.launch.plan import Shape, plan_launch
from kernlab.ptx.emulator.launch.record import Record, record_of
from kernlab.ptx.emulator.launch.target import Target
from kernlab.ptx.emulator.machine.spaces import Buffer
from kernlab.ptx.launches import find_kernel
from kernlab.ptx.names import Row, demangle, source_place
from kernlab.ptx.sources import Unit

TIME_LIMIT_S = 120.0  # Blocks run some thousands of threads at a time, and those mostly end within a second.


def checked_time_limit(seconds: object) -> float:
    if not (isinstance(seconds, Real) and float(seconds) > 0):
        raise InputError(f"time_limit_s must be a number above 0, not {seconds!r}")
    return float(seconds)


def find_program(
    units: Sequence[Unit], kernel: str | int | None, target: Target | None = None
) -> tuple[Unit, Program]:
    """Of one kernel that a binary holds for several GPUs, the newest that `target` can run."""
    by_name: dict[tuple[Unit, str], list[tuple[int, int, Row]]] = {}
    for unit in units:
        try:
            found = kernels_in(unit.text) if unit.text else []
        except InputError as error:
            raise InputError(error.cause, unit.name, error.line) from None
        for at, (module, function) in enumerate(found):
            version = int("".join(filter(str.isdigit, module.target or "")) or 0)
            rank = version if target is None or version <= target.arch.cc else -version
            row = {
                "name": function.name,
                "demangled": demangle(function.name),
                "file": unit.name,
                "line": function.line,
            }
            by_name.setdefault((unit, function.name), []).append((rank, at, row | {"arch": module.target}))
    chosen = [(unit, *max(versions, key=lambda each: each[0])[1:]) for (unit, _), versions in by_name.items()]
    rows = [row for _, _, row in chosen]
    if not rows:
        raise InputError(
            ". ".join(["there is no kernel with PTX to run", *units[0].notes[-1:]]), units[0].name
        )
    if kernel is None and len(rows) > 1:
        raise InputError(
            f"name the kernel to run; there are: {join(shorten(row['demangled'], 60) for row in rows)}"
        )
    unit, at, _ = chosen[find_kernel(rows, kernel or 0)]
    try:
        return unit, program_of(unit.text, at)
    except InputError as error:
        raise InputError(error.cause, unit.name, error.line) from None


def start(
    unit: Unit,
    program: Program,
    target: Target,
    shape: Shape,
    arguments: Sequence[Value],
    variables: Mapping[str, HostArray] | None = None,
    pointed_to: Sequence[HostArray] = (),
    sample: bool = False,
    time_limit_s: float = TIME_LIMIT_S,
) -> Record:
    """Arrays are written only at the very end, so a launch that stops leaves them as they were.

    `variables` stand for the module's own. `pointed_to` are arrays whose host addresses the arguments hold.
    """
    arrays = [array for value in arguments for _, array in value.pointers]
    allocations = Allocations(arrays, program.symbols.first_free_global, pointed_to)
    parameters = {
        address: value.resolved(allocations)
        for address, value in zip(program.parameter_addresses, arguments, strict=True)
    }
    own = [
        replace(each, content=parameters.get(each.address, each.content)) for each in program.symbols.buffers
    ]
    for name, array in (variables or {}).items():
        if (at := _variable(program, own, name, array)) is not None:
            allocations.add(array, own.pop(at))
    plan = plan_launch(program, target, shape, [*allocations.buffers, *own], sample)
    plan = replace(plan, time_limit_s=time_limit_s)
    with progress(
        None, shorten(demangle(program.kernel.name), 40), unit="block", total=len(plan.block_numbers)
    ) as bar:
        try:
            outcome = execute(program, plan, lambda ended: bar.update(ended - bar.n))
        except InputError as error:
            raise _placed(error, unit, program) from None
        except MemoryError as error:
            cause = "checking its arrays takes several times their size, which is more memory than is free"
            raise InputError(f"{cause}; launch it on smaller ones", unit.name) from error
    memory = outcome.run.memory
    if outcome.is_complete and not sample:
        written = np.flatnonzero(memory.regions["was_written"][: len(allocations.buffers)]).tolist()
        allocations.write_back({at: memory.bytes_of(at) for at in written})
    return record_of(unit, program, target, outcome)


def _placed(error: InputError, unit: Unit, program: Program) -> InputError:
    """The error's line is one of the PTX. If that was compiled here, the user knows only the source."""
    origins = (program.origins[each.index] for each in program.instructions if each.line == error.line)
    if (origin := next(origins, None)) is None:
        return InputError(error.cause, unit.name, error.line)
    if unit.sources:
        return InputError(f"{error.cause} (PTX line {error.line})", *origin)
    return InputError(f"{error.cause} ({source_place(*origin)})", unit.name, error.line)


def _variable(program: Program, used: Sequence[Buffer], name: str, array: HostArray) -> int | None:
    """Its position among those that the kernel uses, if it is one of them."""
    declared = {each.name: each for each in program.symbols.variables.values() if each.space != "shared"}
    variable = next((each for known, each in declared.items() if name in (known, demangle(known))), None)
    if variable is None:
        raise InputError(f"there is no variable {name}; there are: {join(map(demangle, declared)) or 'none'}")
    if array.high - array.low > variable.size:
        raise InputError(f"{name} has {variable.size:,} bytes, but got {array.high - array.low:,}")
    return next((at for at, each in enumerate(used) if each.name == variable.name), None)
