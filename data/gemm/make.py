"""Measure the bundled CPU sweep. Run it on an idle machine."""

from pathlib import Path

import kernlab as kl

WEIGHTS = [(2304, 768), (768, 768), (3072, 768), (768, 3072)]  # n and k in GPT-2's layers.
SHAPES = [
    *((tokens, n, k) for tokens in (1, 8, 64, 512) for n, k in WEIGHTS),
    *(32, 64, 128, 256, 512, 1024),
    *[(16, 16, 65536), (48, 48, 32768), (8192, 32, 32), (255, 129, 333), (1023, 1025, 511)],
    *[(128, 128, 64, 12), (128, 64, 128, 12), (8, 8, 8, 512)],
]

frame = kl.sweep_gemm(SHAPES, dtypes=["float32", "float64"], device="cpu", budget_s=0.15).frame
kl.GemmSweep(frame.drop(columns="worker")).save(Path(__file__).with_name("cpu_sweep.kernlab"))
