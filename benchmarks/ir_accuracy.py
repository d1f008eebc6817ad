"""Verdicts on dumps that zyx prints afresh: `python -m benchmarks.ir_accuracy PYTHON_WITH_ZYX [PROGRAMS]`.

The other interpreter needs `zyx-py==0.17.0` and NumPy. It runs this file for each program: a few large
layers, then random chains of views. zyx's kernels are taken to be right, so any finding is a false alarm.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np

DEVICES = {"c": {"c": {"enabled": True}}, "dummy": {"c": {"enabled": False}, "dummy": {"enabled": True}}}


def ones(*shape):
    import zyx

    return zyx.Tensor(np.ones(shape, np.float32))


def conv(image, filters, stride, padding):
    return ones(*image).conv(ones(*filters), None, 1, (stride,) * 2, (1, 1), (padding,) * 2)


LAYERS = [
    lambda: ones(4096, 4096).matmul(ones(4096, 4096)),
    lambda: ones(8, 512, 64).matmul(ones(8, 64, 512)).tril(0).softmax([2]).matmul(ones(8, 512, 64)),
    lambda: conv((1, 3, 224, 224), (64, 3, 7, 7), stride=2, padding=3),
    lambda: conv((8, 64, 56, 56), (64, 64, 3, 3), stride=1, padding=1),
    lambda: ones(16, 64, 112, 112).max_pool((3, 3), (2, 2), (1, 1, 1, 1)),
    lambda: ones(64, 2048).cumsum(1),
]


def random_step(x, rng):
    shape = list(x.resolve_shape())
    rank, size, axis = len(shape), int(np.prod(shape)), rng.randrange(len(shape))
    rows = rng.choice([n for n in range(1, 500) if size % n == 0])
    steps = [
        lambda: x.pad_zeros([rng.randint(0, 3) for _ in range(2 * rank)]),
        lambda: x.permute(*rng.sample(range(rank), rank)),
        lambda: x.reshape(rows, size // rows),
        lambda: x.flip([axis]),
        lambda: x.narrow(axis, shape[axis] // 3, max(1, shape[axis] // 2)),
        lambda: type(x).cat([x, ones(*shape[:axis], 3, *shape[axis + 1 :])], axis),
        lambda: x * ones(shape[-1]),
        lambda: x.sum([axis], True),
        lambda: x.tril(1),
    ]
    return rng.choice(steps)()


def program(number):
    if number < len(LAYERS):
        return LAYERS[number]()
    rng = random.Random(number)
    x = ones(*rng.choices([2, 3, 8, 17, 64, 100, 129], k=rng.randint(2, 3)))
    for _ in range(rng.randint(2, 7)):
        x = random_step(x, rng)
    return x


def dump(python, number, device):
    """What a program prints in ten seconds. A kernel is printed before it runs."""
    with tempfile.TemporaryDirectory() as home, Path(home, "dump.txt").open("w+") as output:
        Path(home, "zyx").mkdir()
        Path(home, "zyx", "config.json").write_text(json.dumps(DEVICES[device]))
        settings = os.environ | {"XDG_CONFIG_HOME": home, "ZYX_DEBUG": "12"}
        with suppress(subprocess.TimeoutExpired):
            command = [python, __file__, "--program", str(number)]
            subprocess.run(command, env=settings, stdout=output, stderr=subprocess.DEVNULL, timeout=10)
        output.seek(0)
        return output.read()


def measure(python, programs=60):
    import kernlab as kl

    dumps = [dump(python, number, device) for number in range(int(programs)) for device in DEVICES]
    report = kl.read_ir([text for text in dumps if text])
    print(f"{sum(map(bool, dumps))} dumps, {len(report.kernels)} kernels, {len(report.frame)} ops")
    print(f"{report.kernels.opaque_ops.sum()} opaque ops, {len(report.findings)} findings")
    print(dict(Counter(report.accesses.verdict)))
    used = report.accesses.query("scope == 'global'")
    short = {(row.kernel, row.buffer): row.length - 1 for row in used.itertuples()}
    shortened = kl.read_ir([text for text in dumps if text], lengths=short).accesses
    print("With every buffer argument one element shorter:", dict(Counter(shortened.verdict)))


if __name__ == "__main__":
    program(int(sys.argv[2])).numpy() if sys.argv[1] == "--program" else measure(*sys.argv[1:])
