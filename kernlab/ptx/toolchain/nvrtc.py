"""CUDA C++ to PTX with NVRTC, which needs no GPU."""

import re
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from types import ModuleType

from kernlab.core.errors import InputError, install_hint, require
from kernlab.ptx.toolchain.diagnostics import compile_error, line_option

_INTEGERS = [f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64, "ptr")]
# NVRTC has no host headers. Without stand-ins, a kernel that was written for nvcc would need editing.
_STAND_INS = {
    "cuda.h cuda_runtime.h device_launch_parameters.h stdio.h cstdio stdlib.h cstdlib assert.h cassert": "",
    "float.h cfloat": "#include <cuda/std/cfloat>",
    "limits.h climits": "#include <cuda/std/climits>",
    "stdint.h cstdint": "#include <cuda/std/cstdint>\n"
    + "".join(f"using cuda::std::{t};" for t in _INTEGERS),
    "math.h cmath": "#ifndef INFINITY\n#define INFINITY __int_as_float(0x7f800000)\n#endif\n"
    "#ifndef NAN\n#define NAN __int_as_float(0x7fffffff)\n#endif\n"
    "#ifndef M_PI\n#define M_PI 3.14159265358979323846\n#endif",
}
# C++ computes `pow(x, 1.5)` on a float, or `sqrt(n)` on an integer, in double. Under nvcc the host's
# <cmath> has those overloads, and without them NVRTC finds the call ambiguous.
_UNARY = "sqrt cbrt exp exp2 log log2 log10 sin cos tan tanh atan floor ceil round trunc fabs erf"
_BINARY = "pow fmax fmin fmod atan2 hypot copysign"
_PROMOTIONS_HEADER = "__kernlab_promotions.h"
_PROMOTIONS = [
    "template <class T> struct __kernlab_integer {};",
    "template <class T> struct __kernlab_number : __kernlab_integer<T> {};",
    "template <> struct __kernlab_number<float> { typedef double type; };",
    "template <> struct __kernlab_number<double> { typedef double type; };",
    *(
        f"template <> struct __kernlab_integer<{sign} {size}> {{ typedef double type; }};"
        for sign in ("signed", "unsigned")
        for size in ("char", "short", "int", "long", "long long")
    ),
    *(
        f"template <class T> __device__ typename __kernlab_integer<T>::type {name}(T x)"
        f" {{ return {name}(double(x)); }}"
        for name in _UNARY.split()
    ),
    *(
        "template <class A, class B> __device__ decltype(typename __kernlab_number<A>::type()"
        f" + typename __kernlab_number<B>::type()) {name}(A a, B b)"
        f" {{ return {name}(double(a), double(b)); }}"
        for name in _BINARY.split()
    ),
]
_STAND_INS[_PROMOTIONS_HEADER] = "\n".join(_PROMOTIONS)
_HEADERS = {name.encode(): text.encode() for names, text in _STAND_INS.items() for name in names.split()}
_OWN_FILES = re.compile(r"#\s*include\s*(?:[^<\s]|<[/.])|(?<!\S)--?(?:I|include|pre-include)")
_NVCC_ONLY = re.compile(r"--?(expt-relaxed-constexpr|expt-extended-lambda|extended-lambda)|-O\d")


@cache
def _library() -> ModuleType:
    nvrtc = require("cuda.bindings.nvrtc", extra="cuda", purpose="Compiling CUDA")
    try:
        nvrtc.nvrtcVersion()
    except (RuntimeError, OSError) as error:
        raise ImportError(
            f"Compiling CUDA needs NVRTC, which was not found. {install_hint('cuda')}"
        ) from error
    return nvrtc


def version() -> str:
    _, major, minor = _library().nvrtcVersion()
    return f"NVRTC {major}.{minor}"


@cache
def _include_options() -> list[str]:
    from cuda.pathfinder import find_nvidia_header_directory

    return [f"-I{folder}" for name in ("cudart", "cccl") if (folder := find_nvidia_header_directory(name))]


def compile_source(
    text: str, name: str, arch: str, options: Sequence[str] = (), instances: Sequence[str] = ()
) -> tuple[str, str]:
    """The PTX, with line information, and the compiler's warnings.

    `instances` are templates to instantiate, such as `scale<float>`.
    """
    # A header of the user's may have been edited since.
    reads_own_files = _OWN_FILES.search(" ".join([text, *options]))
    compile_it = _compile.__wrapped__ if reads_own_files else _compile
    return compile_it(text, name, arch, tuple(options), tuple(instances))


@lru_cache(maxsize=32)  # A test launches one kernel many times.
def _compile(
    text: str, name: str, arch: str, options: Sequence[str], instances: Sequence[str]
) -> tuple[str, str]:
    nvrtc = _library()
    _check_architecture(arch, name)
    options = [option for option in options if not _NVCC_ONLY.fullmatch(option)]
    source = text.replace("\0", " ").encode(errors="replace")  # NVRTC would stop at a NUL, and say nothing.
    _, program = nvrtc.nvrtcCreateProgram(
        source, name.encode(), len(_HEADERS), [*_HEADERS.values()], [*_HEADERS]
    )
    try:
        for instance in instances:
            nvrtc.nvrtcAddNameExpression(program, instance.encode())
        flags = [f"-arch={arch.replace('sm_', 'compute_')}", *line_option(options)]
        flags += [f"--pre-include={_PROMOTIONS_HEADER}", *options, *_include_options()]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [flag.encode() for flag in flags])
        log = _fetch(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).strip()
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise compile_error(log or status.name, name)
        ptx = _fetch(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
        # NVRTC puts the current folder before the name, as if the source were a file there.
        return re.sub(rf'(\.file\s+\d+\s+")[^"\n]*[/\\](?={re.escape(name)}")', r"\1", ptx), log
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _fetch(program: object, get_size: Callable[..., tuple[object, int]], get: Callable[..., object]) -> str:
    _, size = get_size(program)
    buffer = bytearray(size)
    get(program, buffer)
    return buffer.decode(errors="replace").rstrip("\0")


def _check_architecture(arch: str, name: str) -> None:
    _, supported = _library().nvrtcGetSupportedArchs()
    if (number := re.search(r"\d+", arch)) and int(number[0]) not in supported:
        known = ", ".join(f"sm_{each}" for each in supported)
        cause = f"cannot be compiled for {arch}: {version()} knows only {known}"
        if int(number[0]) < min(supported):
            cause += ". An older GPU needs an older CUDA release; version 12 is the last for sm_50 to sm_72"
        raise InputError(cause, name)
