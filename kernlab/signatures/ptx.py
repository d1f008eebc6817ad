"""Patterns by which formats are recognised."""

SIGNATURES: dict[str, str] = {"PTX": r"\.version\s+\d+\.\d+"}
