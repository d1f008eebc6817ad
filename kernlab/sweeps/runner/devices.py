"""The device that a sweep runs on: its name, its cache, and having it to oneself."""

import os
import platform
import re
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock

from kernlab.core.timing import Timer, timer_for
from kernlab.numerics.arrays import library_of, on_gpu

_CPU_CACHE_BYTES = 4 << 20  # A generous L2.
_NAP_S, _MOST_NAPS = 0.01, 30  # OpenBLAS's threads spin for about 0.1 s.


@dataclass(frozen=True)
class Device:
    timer: Timer
    identity: str  # The same for one piece of hardware, however each process numbers it.
    cache_bytes: int

    @property
    def name(self) -> str:
        return self.timer.device

    @property
    def is_cpu(self) -> bool:
        return self.identity == "cpu"

    def sole_use(self) -> AbstractContextManager[object]:
        """Wait until no other thread or process of this user is measuring on the device."""
        user = os.getuid() if hasattr(os, "getuid") else ""  # On Windows the folder is the user's own.
        name = re.sub(r"\W", "-", f"kernlab-lock-{user}-{self.identity}".lower())
        return FileLock(Path(tempfile.gettempdir(), name))

    def settle(self) -> None:
        """Wait for idle threads to sleep. BLAS and OpenMP spin for a while, and would slow a rival."""
        for _ in range(_MOST_NAPS if self.is_cpu else 0):
            before = time.process_time()
            time.sleep(_NAP_S)
            if time.process_time() - before < _NAP_S / 10:
                return


@cache
def cpu() -> Device:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    name = model[1] if model else platform.processor() or platform.machine()
    return Device(Timer(f"{name} (CPU)"), "cpu", _CPU_CACHE_BYTES)


def device_of(arrays: Sequence[Any]) -> Device:
    """The first accelerator that holds one of `arrays`, or else the CPU."""
    timer = timer_for(arrays)
    array = next(filter(on_gpu, arrays), None)
    if array is None:
        return cpu() if timer.device == "CPU" else replace(cpu(), timer=timer, identity=timer.device)
    if library_of(array) == "cupy":
        return Device(timer, array.device.pci_bus_id, array.device.attributes["L2CacheSize"])
    facts = sys.modules["torch"].cuda.get_device_properties(array.device)
    if not hasattr(facts, "pci_bus_id"):  # Older releases of PyTorch.
        return Device(timer, str(facts.uuid), facts.L2_cache_size)
    address = f"{facts.pci_domain_id:04x}:{facts.pci_bus_id:02x}:{facts.pci_device_id:02x}.0"
    return Device(timer, address, facts.L2_cache_size)


def torch_switches() -> list[str]:
    """Those of PyTorch's global switches that choose other kernels, where they are not as it starts."""
    if (torch := sys.modules.get("torch")) is None:
        return []
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    # From 2.9 on, reading `allow_tf32` may raise once `fp32_precision` has been set.
    is_tf32 = (
        matmul.fp32_precision == "tf32" if hasattr(torch.backends, "fp32_precision") else matmul.allow_tf32
    )
    switches = {
        "tf32 products": is_tf32,
        "full-precision reductions": not matmul.allow_fp16_reduced_precision_reduction,
        "cudnn.benchmark": cudnn.benchmark,
        "deterministic": cudnn.deterministic or torch.are_deterministic_algorithms_enabled(),
    }
    return [name for name, is_set in switches.items() if is_set]
