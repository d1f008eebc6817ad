"""GEMM sweeps: read what tuners write, and say which algorithms to ship."""
