"""Patterns by which formats are recognised."""

SIGNATURES: dict[str, str] = {"PTX": r"^[ \t]*\.version[ \t]+\d+\.\d"}
# Not PTX, but goes with it: what ptxas, `nvcc --resource-usage` or nvlink printed.
PTXAS_LOG = r"(?:ptxas|nvlink) +info +: "
