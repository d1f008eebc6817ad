"""Print the sample dumps. Needs `pip install zyx-py==0.17.0 numpy` and a C compiler, and no GPU."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import zyx

GLOBAL, GLOBAL_MUT, SCALAR = 0, 1, 0
# The dummy device has a GPU's limits. It prints its first kernel and then panics, as it cannot run one.
DEVICES = {"c": {"c": {"enabled": True}}, "dummy": {"c": {"enabled": False}, "dummy": {"enabled": True}}}


def ones(*shape):
    return zyx.Tensor(np.ones(shape, np.float32))


def difference(limit):
    """out[i] = x[i + 1] - x[i] for 1024 elements. x[i + 1] is masked to 0 unless i < limit."""
    k = zyx.PyKernel()
    x, out = k.param(zyx.DType.F32, GLOBAL), k.param(zyx.DType.F32, GLOBAL_MUT)
    i = k.mad(k.group_index(0, k.const_idx(8)), k.const_idx(128), k.local_index(0, 128))
    mask = k.cmplt(i, k.const_idx(limit))
    index = k.mul(k.cast(mask, zyx.DType.I64), k.add(i, k.const_idx(1)))
    right = k.mul(k.cast(mask, zyx.DType.F32), k.load(x, index, SCALAR))
    k.store(out, k.sub(right, k.load(x, i, SCALAR)), i, SCALAR)
    k.compile()


def attention():
    q, k, v = (ones(2, 4, 32, 16) for _ in range(3))
    (q.matmul(k.transpose(2, 3)) * 0.25).softmax([3]).matmul(v).numpy()


PROGRAMS = {
    "difference": ("dummy", lambda: difference(1024)),
    "difference_fixed": ("dummy", lambda: difference(1023)),
    "matmul_4096": ("dummy", lambda: ones(4096, 4096).matmul(ones(4096, 4096)).numpy()),
    "attention": ("c", attention),
    "conv_strided": (
        "dummy",
        lambda: ones(1, 3, 17, 17).conv(ones(8, 3, 3, 3), None, 1, (2, 2), (1, 1), (1, 1)).numpy(),
    ),
}

if len(sys.argv) > 1:
    PROGRAMS[sys.argv[1]][1]()
else:
    for name, (device, _) in PROGRAMS.items():
        with tempfile.TemporaryDirectory() as home, Path(__file__).with_name(f"{name}.txt").open("w") as dump:
            Path(home, "zyx").mkdir()
            Path(home, "zyx", "config.json").write_text(json.dumps(DEVICES[device]))
            settings = os.environ | {"XDG_CONFIG_HOME": home, "ZYX_DEBUG": "12", "AGENT": "1"}
            subprocess.run([sys.executable, __file__, name], env=settings, stdout=dump, check=device == "c")
