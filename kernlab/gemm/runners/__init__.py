"""Measuring GEMM sweeps. One loop serves the CPU and the GPU; a backend supplies candidates and a clock."""
