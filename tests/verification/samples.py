"""Reports in other tools' layouts, with made-up figures."""

import json


def autokernel(verdict="PASS", kernels=("matmul", "layernorm"), error=2e-7, shape="[4, 10]", **checked):
    listed = [
        {"type": kind, "rank": rank, "speedup": 1.5 * (rank == 1), "path": f"w/kernel_{kind}_{rank}.py"}
        for rank, kind in enumerate(kernels, 1)
    ]
    errors = {"max_abs_error": error, "mean_abs_error": error / 4, "has_nan": False, "has_inf": False}
    report = {
        "model": "Tiny",
        "input_shape": "4,32",
        "dtype": "half",
        "gpu": "Some GPU",
        "reference": {"output_shape": "[4, 10]", "latency_ms": 2.0},
        "optimized": {"output_shape": shape, "latency_ms": 2.5, "kernels_replaced": listed},
        "verification": {"correctness": verdict, **errors, **checked},
        "summary": {"end_to_end_speedup": 0.8, "kernels_replaced": len(listed)},
    }
    return json.dumps(report, indent=2)


PROGRESS = """\
  AutoKernel End-to-End Verifier
  Model loaded: Tiny
  Output shape: [9, 9]
  correctness: FAIL
  reason: Values exceed tolerance
"""
REPORT = """\
=== AutoKernel End-to-End Verification ===

Model: Tiny
Input: [4,32], dtype=bf16
GPU: Some GPU

--- Reference Run ---
Output shape: [4, 10]
Latency: 0.0 ms (50 runs, median)

--- Optimized Run ---
Kernels replaced:
  matmul (rank 1): 1.5x -> C:\\my work\\kernel_matmul_1_optimized.py
  layernorm (rank 4): 0.0x -> w/kernel_layernorm_4_optimized.py
  rmsnorm (rank 7): 2.0x -> w/kernel_rmsnorm_7_optimized.py
Output shape: [4, 10]
Latency: 0.1 ms (50 runs, median)

--- Verification ---
correctness: FAIL
max_abs_error: 3.00e-01
mean_abs_error: 2.00e-02

--- Summary ---
original_latency_ms: 0.0
optimized_latency_ms: 0.1
end_to_end_speedup: 0.40x
kernels_replaced: 3

--- Diagnosis (per-kernel) ---
  matmul (rank 1): FAIL | Values exceed tolerance. max_abs_error=3.0e-01, mean_abs_error=2.0e-02
  layernorm (rank 4): ERROR | out of memory
try | a smaller tile
  rmsnorm (rank 7): PASS | max_err=1.00e-03

Results saved to: w/result.json
"""


def _sample(correct, runtime=-1.0, compiled=True, **metadata):
    record = {"sample_id": 0, "compiled": compiled, "correctness": correct, "runtime": runtime}
    return record | {"metadata": {"hardware": "GPU A", **metadata}, "runtime_stats": {}}


SAMPLES = {
    "1": _sample(True, 1.0),
    "2": _sample(True, 8.0, excessive_speedup=True),
    "3": _sample(
        False, max_difference=["0.5", "2.0"], avg_difference=["0.1", "0.3"], correctness_issue="Mismatch"
    ),
    "4": _sample(False, compiled=False, compilation_error="expected ';'"),
    "5": _sample(False, runtime_error="illegal address"),
}
KERNELBENCH = json.dumps({problem: [sample] for problem, sample in SAMPLES.items()}, indent=1)
BASELINE = json.dumps(
    {
        f"level{level}": {f"{n}_Op_{n}.py": {"mean": 4.0 * level, "hardware": "GPU B"} for n in (1, 2, 3)}
        | {"4_Broken.py": None}
        for level in (1, 2)
    },
    indent=1,
)
CHECK_ERR = """\
[ RUN      ] Gemm.Odd
Error: Incorrect results!        out[7] != ref[7]: 3 != 1.5
max err: 1.5, number of errors: 8, 12.5% wrong values
my message        out[0] != ref[0]: -nan != 2
   max err: 2.225074e-308
Error: Incorrect results!        out[2] != ref[2]: 448 != 16
max err: 432 number of errors: 1
Error: Incorrect results! out.size() != ref.size(), :6 != 8
"""
ALL = {"json": autokernel(), "text": PROGRESS + REPORT, "kernelbench": KERNELBENCH, "ck": CHECK_ERR}
