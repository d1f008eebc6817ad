"""Whatever holds a kernel, as PTX text with what else is known of it.

That may be PTX, CUDA source or a binary; a file or a string; or a kernel of Triton, CuPy or Numba.
"""

import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeAlias

from kernlab.core.errors import InputError
from kernlab.core.formats import format_of, wrong_kind
from kernlab.core.inputs import Input, Source, find_inputs
from kernlab.ptx.parse.quoting import unescape
from kernlab.ptx.toolchain import cuobjdump, nvcc, nvrtc
from kernlab.ptx.toolchain.diagnostics import warnings_in
from kernlab.ptx.toolchain.logs import PTXAS_LOG
from kernlab.ptx.toolchain.programs import TIME_LIMIT_S, ProgramFailed

SIGNATURES = {"PTX": r"^[ \t]*\.version[ \t]+\d+\.\d"}
DEFAULT_ARCH = "sm_80"  # For source code, if none is given.
# A folder gives the first of these kinds that it has, since each is most likely built from another.
_FOLDER_KINDS = ((".ptx",), (".cu",), (".cubin", ".fatbin"))
_CUDA_KERNEL = re.compile(r"\b__global__\b")
_FILE_DIRECTIVE = re.compile(r'^\s*\.file\s+\d+\s+"((?:[^"\\\n]|\\.)*+)"', re.MULTILINE)
_REGISTER_CAP = re.compile(r"-maxrregcount[= ](\d{1,9})")
_FOR_PTXAS = re.compile(r"(?:-Xptxas|--ptxas-options)[= ](\S+)")


@dataclass(frozen=True, eq=False)
class Unit:
    """The PTX of one file. A report keeps it, so that a rebuild cannot change what the report shows."""

    name: str
    text: bytes = field(repr=False)  # Empty for a binary that holds no PTX.
    folder: Path | None = None
    dynamic_shared_bytes: int | None = None  # What Triton launches its kernel with.
    sources: Mapping[str, str] = field(default_factory=dict, repr=False)  # Text, by its name in `.file`.
    max_registers: int | None = None  # The cap of `-maxrregcount`, which PTX does not record.
    ptxas_flags: Sequence[str] = ()
    ptxas: str | None = None  # The program that its compiler uses, if that has its own.
    built: Sequence[cuobjdump.BuiltKernel] = field(default=(), repr=False)  # A binary's machine code.
    configuration: Mapping[str, object] = field(default_factory=dict)  # Of Triton's, as columns.
    notes: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Unread:
    """A file, and how to compile it if it turns out to be source code."""

    file: Input
    arch: str | None = None
    options: Sequence[str] = ()
    is_one_of_many: bool = False  # A folder or a glob gave it, so the rest are worth a report without it.

    @property
    def name(self) -> str:
        return self.file.name


Loadable: TypeAlias = Unit | Unread


def find_files(source: Source) -> list[Input]:
    """The files that a path, folder, glob or list of them names."""
    found = find_inputs(source, tuple(suffix for kind in _FOLDER_KINDS for suffix in kind))
    searched = [file for file in found if file.in_folder]
    kind = next((kind for kind in _FOLDER_KINDS if any(_is_named(file, kind) for file in searched)), ())
    return [file for file in found if not file.in_folder or _is_named(file, kind)]


def _is_named(file: Input, suffixes: tuple[str, ...]) -> bool:
    return file.name.lower().endswith(suffixes)


def find_units(source: object, arch: str | None, options: Sequence[str] = ()) -> list[Loadable]:
    """What `load` takes. Files are left unread. `arch` and `options` are for compiling source code."""
    found: dict[object, Loadable] = {}
    for each in _resolve(source, arch, options):
        if isinstance(each, Input):
            unread = Unread(each, arch, options, each.in_folder or isinstance(source, str | Path))
            found.setdefault(each.path.resolve() if each.path else each, unread)
        else:
            found[each] = each
    if not found:
        raise InputError("no input was given")
    return list(found.values())


def _resolve(source: Any, arch: str | None, options: Sequence[str]) -> Iterator[Unit | Input]:
    """Other libraries' kernels are known by their attributes, so that none of them need be imported."""
    if isinstance(source, Unit | Input):
        yield source
    elif isinstance(source, bytes):
        yield Input("<text>", content=source)
    elif isinstance(source, str) and re.search(SIGNATURES["PTX"], source, re.MULTILINE):
        yield Input.from_text(source)
    elif isinstance(source, str) and "{" in source and _CUDA_KERNEL.search(source):
        yield compiled(source, "kernel.cu", arch, [*options, *_cupy_headers(source)])
    elif isinstance(getattr(source, "code", None), str):  # CuPy's RawKernel or RawModule.
        instances = getattr(source, "name_expressions", None) or ()
        options = [*getattr(source, "options", ()), *options, *_cupy_headers(source.code)]
        yield compiled(source.code, f"{getattr(source, 'name', 'module')}.cu", arch, options, instances)
    elif isinstance(getattr(source, "asm", None), Mapping):  # Triton's CompiledKernel.
        if "ptx" not in source.asm:
            raise InputError("this Triton kernel has no PTX; it was not compiled for an NVIDIA GPU")
        about = source.metadata
        yield Unit(f"{about.name}.ptx", source.asm["ptx"].encode(), dynamic_shared_bytes=about.shared)
    elif type(source).__module__.startswith("triton"):
        raise InputError("this Triton kernel is not compiled; pass it and its arguments to kl.compile_triton")
    elif isinstance(source, Mapping):  # Numba's `inspect_asm()`.
        yield from _resolve(list(source.values()), arch, options)
    elif isinstance(source, tuple) and len(source) == 2 and type(source[1]).__module__.startswith("numba"):
        yield from _resolve(source[0], arch, options)  # Numba's `compile_ptx()` also returns a type.
    elif isinstance(source, list | tuple):
        for each in source:
            yield from _resolve(each, arch, options)
    else:
        yield from find_files(source)


def _cupy_headers(code: str) -> list[str]:
    package = find_spec("cupy") if "cupy/" in code else None
    return [f"-I{Path(package.origin).parent / '_core' / 'include'}"] if package and package.origin else []


def load(item: Loadable, time_limit_s: float = TIME_LIMIT_S) -> Unit:
    """Read PTX, compile CUDA source, or unpack a binary."""
    if isinstance(item, Unit):
        return item
    file = replace(item.file, in_folder=False)  # Its name says what it is, so whatever is wrong counts.
    if cuobjdump.is_binary(file.start):
        return _unpacked(file, time_limit_s)
    is_named_as_source = _is_named(file, (".cu", ".cuh"))
    if not is_named_as_source and format_of(file, "ptx"):
        text = file.text.encode()
        if file.path is None:
            return Unit(file.name, text)
        shared = _triton_shared(file.path.with_suffix(".json"))
        return Unit(file.name, text, file.path.resolve().parent, shared)
    if is_named_as_source or _CUDA_KERNEL.search(file.head):
        if file.path is None or not file.path.is_file():
            return compiled(file.text, file.name, item.arch, item.options)
        return _compiled_file(file, file.path.resolve(), item.arch, item.options, time_limit_s)
    if re.search(PTXAS_LOG, file.head):
        raise wrong_kind(file, "ptx", "it is a ptxas log, for ptxas= or --ptxas-report")
    raise wrong_kind(file, "ptx", "it has no `.version`, and is neither CUDA source nor a binary")


def compiled(
    text: str, name: str, arch: str | None, options: Sequence[str] = (), instances: Sequence[str] = ()
) -> Unit:
    """CUDA source as text, through NVRTC."""
    ptx, log = nvrtc.compile_source(text, name, arch or DEFAULT_ARCH, options, instances)
    hint = 'instances=["scale<float>"], or --instance in %%cuda'
    return _from_compiler(name, ptx, log, {name: text}, arch, options, hint)


def _compiled_file(
    file: Input, path: Path, arch: str | None, options: Sequence[str], time_limit_s: float
) -> Unit:
    ptx, log, files = nvcc.compile_file(file, path, arch or DEFAULT_ARCH, options, time_limit_s)
    paths = {name: Path(name).resolve() for name in map(unescape, _FILE_DIRECTIVE.findall(ptx))}
    sources = {name: Input(name, content=files[path]).text for name, path in paths.items() if path in files}
    hint = "launch it in the file, or write `template __global__ void scale<float>(float *);`"
    return replace(_from_compiler(file.name, ptx, log, sources, arch, options, hint), folder=path.parent)


def _from_compiler(
    name: str,
    ptx: str,
    log: str,
    sources: Mapping[str, str],
    arch: str | None,
    options: Sequence[str],
    how_to_instantiate: str,
) -> Unit:
    notes = warnings_in(log, name)
    if arch is None:
        notes.append(f"Compiled for {DEFAULT_ARCH}, as no architecture was given")
    if ".entry" not in ptx:
        notes.append(f"If its kernels are templates, each needs an instance: {how_to_instantiate}")
    line = " ".join(options)
    caps = [None, *map(int, _REGISTER_CAP.findall(line))]
    flags = [flag for listed in _FOR_PTXAS.findall(line) for flag in listed.split(",")]
    flags = [flag for flag in flags if not _REGISTER_CAP.search(flag) and flag not in ("-v", "--verbose")]
    return Unit(name, ptx.encode(), sources=sources, max_registers=caps[-1], ptxas_flags=flags, notes=notes)


def _unpacked(file: Input, time_limit_s: float) -> Unit:
    with tempfile.TemporaryDirectory(prefix="kernlab-") as folder:
        if file.path and file.path.is_file():
            path = file.path.resolve()
        else:
            path = Path(folder, "binary")
            path.write_bytes(file.data)
        try:
            ptx, built = cuobjdump.unpack(path, time_limit_s)
        except ProgramFailed as failure:
            raise InputError(str(failure), file.name) from None
    return Unit(file.name, ptx, path.parent if file.path else None, built=built)


def _triton_shared(path: Path) -> int | None:
    """Triton saves NAME.json beside NAME.ptx. Any other tool's file of that name is no concern of ours."""
    if not path.is_file():
        return None
    file = Input(str(path), path)
    try:
        about = file.json()
    except InputError:
        if b"num_warps" in file.start:
            raise
        return None
    shared = about.get("shared") if isinstance(about, dict) else None
    return shared if type(shared) is int and 0 <= shared < 2**32 else None  # CUDA takes it as 32 bits.
