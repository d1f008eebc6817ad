"""A driver that hands each of Triton's launches to the emulator. Triton compiles as for the real GPU."""

import contextlib
import gc
import linecache
import math
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn
from unittest import mock

import numpy as np

from kernlab.core.errors import InputError
from kernlab.hardware.architectures import MAX_BLOCK_SIZE, REGISTERS_PER_SM, WARP_SIZE
from kernlab.numerics.formats import get_format
from kernlab.ptx.emulator.launch.arguments import Value, pointer_to
from kernlab.ptx.emulator.launch.arrays import HostArray, host_array, is_array
from kernlab.ptx.emulator.launch.plan import Shape
from kernlab.ptx.emulator.launch.record import Record
from kernlab.ptx.emulator.launch.start import find_program, start
from kernlab.ptx.emulator.launch.target import Target, dim3
from kernlab.ptx.sources import Unit

_FLOATS = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "f32": "float32", "fp64": "float64"}
_LOWEST_POINTER = 1 << 20


class DeviceIndex(int):
    """Device 0 to whoever asks. As a key it equals no real device, so Triton keeps its kernels apart."""

    arch: int

    def __hash__(self) -> int:
        return hash((DeviceIndex, self.arch))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DeviceIndex) and other.arch == self.arch


class Driver:
    """What Triton asks of `triton.runtime.driver.active`. `utils` is this object too."""

    def __init__(
        self, target: Target, sample: bool, time_limit_s: float, on_launch: Callable[[Record], None]
    ) -> None:
        self.target, self.sample, self.on_launch, self.utils = target, sample, on_launch, self
        self.time_limit_s = time_limit_s
        self.is_trying = False  # Then a launch only shows that the kernel compiles and fits.
        self._device = DeviceIndex()
        self._device.arch = target.arch.cc

    def get_current_target(self) -> object:
        from triton.backends.compiler import GPUTarget

        return GPUTarget("cuda", self.target.arch.cc, WARP_SIZE)

    def get_current_device(self) -> int:
        return self._device

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return divmod(self.target.arch.cc, 10)

    def get_active_torch_device(self) -> object:
        import torch

        return torch.device("cpu")

    def get_device_properties(self, device: object = None) -> dict[str, int]:
        return {
            "max_shared_mem": self.target.arch.shared_per_block,
            "max_num_regs": REGISTERS_PER_SM,
            "multiprocessor_count": self.target.sms,
            "warpSize": WARP_SIZE,
        }

    def load_binary(
        self, name: str, binary: bytes, shared: int, device: object
    ) -> tuple[None, str, int, int, int]:
        """No module is returned, so Triton never hands one to the real driver to unload."""
        return None, name, 32, 0, MAX_BLOCK_SIZE

    def get_device_interface(self) -> NoReturn:
        raise InputError("nothing can be timed on an emulated GPU; `device.result()` has estimates")

    get_benchmarker = get_empty_cache_for_benchmark = get_device_interface

    def launcher_cls(self, source: Any, metadata: Any) -> Callable[..., None]:
        return _Launcher(source, metadata)


@contextlib.contextmanager
def installed(active: Driver, config: int) -> Iterator[None]:
    """Make Triton use `active`. Its autotuners take the first configuration that fits, from `config` on."""
    try:
        from triton import knobs
        from triton.runtime import Autotuner, driver
    except ImportError as error:
        raise ImportError(
            f"kl.emulated_gpu needs Triton 3.4 or later ({error}): pip install triton"
        ) from error
    if knobs.runtime.interpret:
        raise InputError(
            "TRITON_INTERPRET is set, so Triton compiles nothing; unset it before defining kernels"
        )
    real_run, choices = Autotuner.run, dict[Autotuner, dict[object, object]]()

    def run(tuner: Autotuner, *args: object, **kwargs: object) -> object:
        # What is chosen here must not be remembered for a real GPU, in memory or on disk.
        bench = partial(_try_config, active, iter(range(len(tuner.configs))), config % len(tuner.configs), [])
        with _attributes(tuner, cache=choices.setdefault(tuner, {}), cache_results=False, do_bench=bench):
            return real_run(tuner, *args, **kwargs)

    with (
        _attributes(driver, _active=active),
        mock.patch.object(Autotuner, "run", run),
        _torch_answers(active.target),
    ):
        yield


def _torch_answers(target: Target) -> contextlib.AbstractContextManager[object]:
    """Libraries that find Triton's target to be CUDA ask PyTorch about the GPU, to choose their tiles."""
    import torch

    if torch.cuda.is_available():
        return contextlib.nullcontext()
    major, minor = divmod(target.arch.cc, 10)
    properties = SimpleNamespace(
        name=f"NVIDIA {target.gpu.name}",
        major=major,
        minor=minor,
        multi_processor_count=target.sms,
        max_threads_per_multi_processor=target.arch.max_warps * WARP_SIZE,
        shared_memory_per_multiprocessor=target.arch.shared_per_sm,
        shared_memory_per_block_optin=target.arch.shared_per_block,
        regs_per_multiprocessor=REGISTERS_PER_SM,
        warp_size=WARP_SIZE,
    )
    return _attributes(
        torch.cuda,
        get_device_properties=lambda device=None: properties,
        get_device_capability=lambda device=None: (major, minor),
        get_device_name=lambda device=None: properties.name,
        device=lambda device: contextlib.nullcontext(),
        synchronize=lambda device=None: None,
    )


@contextlib.contextmanager
def _attributes(owner: object, **values: object) -> Iterator[None]:
    """Unlike `mock.patch.object`, it does not evaluate a cached property that it hides."""
    own = vars(owner)
    before = {name: own[name] for name in values if name in own}
    own.update(values)
    try:
        yield
    finally:
        for name in values:
            del own[name]
        own.update(before)


def _try_config(
    active: Driver,
    numbers: Iterator[int],
    wanted: int,
    fitted: list[int],
    call: Callable[[], None],
    **_: object,
) -> list[float]:
    """Stands in for a benchmark. Configurations that are passed over are not even compiled."""
    if (number := next(numbers)) < wanted or fitted:
        return [math.inf] * 3
    with _attributes(active, is_trying=True):
        call()
    fitted.append(number)
    return [0.0] * 3


class _Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        from triton.runtime.cache import get_cache_manager

        self._metadata, self._signature = metadata, source.signature
        group = get_cache_manager(metadata.hash).get_group(f"{metadata.name[:150]}.json")
        text = next(Path(path).read_bytes() for name, path in group.items() if name.endswith(".ptx"))
        self._unit = Unit(f"{metadata.name}.ptx", text, sources=_sources(text))

    def __call__(self, x: int, y: int, z: int, *rest: Any) -> None:
        """After the grid come a stream, a function, two kinds of metadata, two hooks, and the arguments."""
        from triton.runtime import driver

        active, metadata = driver.active, self._metadata
        if not isinstance(active, Driver):
            raise RuntimeError("this kernel was compiled inside `kl.emulated_gpu`, and runs only there")
        if active.is_trying or not x * y * z:
            return
        if getattr(metadata, "tensordesc_meta", None):
            raise InputError(f'{metadata.name} uses TMA, which is not implemented; on "A100" it needs none')
        unit, program = find_program([self._unit], None)
        given = zip(self._signature.items(), rest[6:], strict=True)
        values = [value for (name, kind), argument in given for value in _values(name, kind, argument)]
        # The parameters that are left are pointers to scratch memory.
        scratch = np.zeros(x * y * z * getattr(metadata, "global_scratch_size", 0), np.uint8)
        values += [pointer_to(host_array("scratch memory", scratch))] * (
            len(program.parameters) - len(values)
        )
        shape = Shape(dim3("grid", (x, y, z)), dim3("block", WARP_SIZE * metadata.num_warps), metadata.shared)
        pointed_to = _pointed_to([array for value in values for _, array in value.pointers])
        how = active.sample, active.time_limit_s
        active.on_launch(start(unit, program, active.target, shape, values, None, pointed_to, *how))


def _values(name: str, kind: str | tuple[Any, ...], argument: Any) -> Iterator[Value]:
    if isinstance(kind, tuple):
        for at, each in enumerate(zip(kind, argument, strict=True)):
            yield from _values(f"{name}[{at}]", *each)
    elif kind.startswith("tensordesc"):
        # Before Hopper there is no TMA, and a descriptor is passed as a pointer and numbers.
        from triton.backends.driver import decompose_descriptor, expand_signature

        for part in zip(expand_signature([kind], None, ""), decompose_descriptor(argument), strict=True):
            yield from _values(name, *part)
    elif kind.startswith("*"):
        tensor = getattr(argument, "base", argument) if not is_array(argument) else argument  # Reinterpreted.
        yield Value(bytes(8)) if argument is None else pointer_to(host_array(name, tensor))
    elif kind in _FLOATS:
        with np.errstate(over="ignore"):
            yield Value(np.array(float(argument)).astype(get_format(_FLOATS[kind]).dtype).tobytes())
    elif kind != "constexpr":
        size = max(int(kind[1:]) // 8, 1)
        yield Value((int(argument) % 256**size).to_bytes(size, "little"))


def _pointed_to(arrays: Sequence[HostArray]) -> list[HostArray]:
    """The live tensors whose `data_ptr()` an argument holds, as in a grouped product."""
    tables = [np.asarray(each.owner).ravel() for each in arrays if each.dtype in ("int64", "uint64")]
    likely = [table for table in tables if len(table) and table.min() >= _LOWEST_POINTER]
    if not likely:
        return []
    wanted = set(np.concatenate(likely).tolist())
    torch = sys.modules["torch"]
    tensors = (each for each in gc.get_objects() if type(each) in (torch.Tensor, torch.nn.Parameter))
    dense = (each for each in tensors if each.is_cpu and each.layout == torch.strided)
    found = (each for each in dense if each.data_ptr() in wanted)
    return [host_array(f"the tensor at {each.data_ptr():#x}", each) for each in found]


def _sources(text: bytes) -> dict[str, str]:
    """The Python that the kernel came from. `linecache` has a notebook's cells too."""
    names = re.findall(r'^\s*\.file\s+\d+\s+"([^"\n]+)"', text.decode(), re.MULTILINE)
    return {name: "".join(lines) for name in names if (lines := linecache.getlines(name))}
