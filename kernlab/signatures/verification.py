"""Patterns by which verification reports are recognised."""

SIGNATURES: dict[str, str] = {
    "AutoKernel text": r"AutoKernel\sEnd-to-End\sVerifi",
    "AutoKernel JSON": r'"(?:end_to_end_speedup|kernels_replaced)"\s*:|"verification"\s*:\s*\{',
    "KernelBench": r'"(?:compiled|correctness)"\s*:\s*(?:true|false)',
    "CK check_err": (
        r"out\[\d+\]\s!=\sref\[\d+\]:|out\.size\(\) != ref\.size\(\)|max err: \S{1,40} number of errors"
    ),
}
