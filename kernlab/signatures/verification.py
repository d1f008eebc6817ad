"""Patterns by which formats are recognised."""

SIGNATURES: dict[str, str] = {}
