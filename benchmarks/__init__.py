"""Timings of kernlab beside its peers: `python -m benchmarks`."""
