"""The arguments of `kl.emulate`, checked and turned into a launch."""

import re
import shlex
from collections.abc import Mapping, Sequence
from functools import lru_cache
from numbers import Integral

from kernlab.core.errors import InputError
from kernlab.ptx.analysis.source_text import source_text
from kernlab.ptx.emulator.code.program import Program
from kernlab.ptx.emulator.launch.arguments import as_numba_passes, bind
from kernlab.ptx.emulator.launch.arrays import host_array, is_array
from kernlab.ptx.emulator.launch.plan import Shape
from kernlab.ptx.emulator.launch.record import Record
from kernlab.ptx.emulator.launch.signature import Parameter, parameters_of
from kernlab.ptx.emulator.launch.source import units_of
from kernlab.ptx.emulator.launch.start import checked_time_limit, find_program, start
from kernlab.ptx.emulator.launch.target import dim3, target_for, target_of
from kernlab.ptx.names import demangle, short_name
from kernlab.ptx.sources import DEFAULT_ARCH, Unit

_NUMBA_ARRAY = re.compile(r"B2v\d.*5ArrayI")  # In a mangled name: Numba's tag, and then its type of array.


def launch(
    source: object,
    kernel: str | int | None,
    grid: object,
    block: object,
    args: object,
    gpu: str | None,
    dynamic_shared_bytes: int,
    sample: bool,
    options: Sequence[str],
    variables: Mapping[str, object],
    time_limit_s: float,
) -> Record:
    if not isinstance(args, tuple | list):
        given = "an array" if is_array(args) else repr(args)
        raise InputError(f"args must be a tuple such as (x,), not {given}")
    if not isinstance(dynamic_shared_bytes, Integral) or dynamic_shared_bytes < 0:
        raise InputError(f"dynamic_shared_bytes must be a whole number from 0, not {dynamic_shared_bytes!r}")
    grid, block, stated = dim3("grid", grid), dim3("block", block), target_of(gpu) if gpu else None
    options = shlex.split(options) if isinstance(options, str) else list(options)
    units, kernel = units_of(source, kernel, stated.compiler_arch if stated else DEFAULT_ARCH, options)
    unit, program = find_program(units, kernel, stated)
    parameters = _parameters(program, *_source_texts(unit, program))
    if _NUMBA_ARRAY.search(program.kernel.name) and len(args) != len(parameters):
        args = as_numba_passes(args)
    values = bind(short_name(demangle(program.kernel.name)), parameters, args)
    shape = Shape(grid, block, int(dynamic_shared_bytes) or unit.dynamic_shared_bytes or 0)
    arrays = {name: host_array(name, array) for name, array in variables.items()}
    target, limit = target_for(program.module.target, stated), checked_time_limit(time_limit_s)
    return start(unit, program, target, shape, values, arrays, sample=sample, time_limit_s=limit)


def _source_texts(unit: Unit, program: Program) -> list[str]:
    """What was compiled; or, for PTX, the source files that it names and that can be found."""
    files = unit.sources or dict.fromkeys(origin[0] for origin in program.origins if origin)
    return [source_text(unit, file, None) or "" for file in files]


@lru_cache(maxsize=128)
def _parameters(program: Program, *sources: str) -> list[Parameter]:
    return parameters_of(program, sources)
