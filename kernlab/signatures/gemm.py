"""Patterns by which GEMM result files are recognised. They allow for a trip through a spreadsheet."""

_NEXT = r'[ "]{0,4}[,;\t][ "]{0,4}'  # From one cell to the next.

# The names that a user's own table may give its columns, in lower case with `_` between words.
ALGORITHM = (
    r"algorithm|algo|kernel|config|configuration|provider|impl|implementation|solution|backend|method|variant"
)
TIME = r"time|runtime|latency|duration|elapsed|median|mean|avg"
UNIT = r"[mnuµμ]?s|[mnu]?secs?|(?:milli|micro|nano)?seconds|[gt](?:fl)?op(?:s|s?[/_]s|s?_per_s)"
SIZE = r"m|n|k|mnk|(?:square_)?(?:matrix_)?size|dim"
ROWS = r"batch_size|(?:num_)?tokens|seq_?len"  # What benchmarks of models call m.


def _has(cell: str) -> str:
    """Looks ahead for a cell on this line."""
    return rf'(?=(?:[^\n]{{0,4000}}[,;\t])?[ "]{{0,40}}(?:{cell})[ "]{{0,40}}(?:[,;\t]|$))'


_MEASURE = _has(rf"(?:[\w ]{{0,30}}[_ (\[])?(?:{TIME}|{UNIT})[)\]]?|samples_ms")
_SHAPE = _has("m") + _has("n") + _has("k")
_NAMED = _has(rf"(?:{ALGORITHM})(?:[_ ](?:name|id))?|name|library")
_ONE_MEASURE = _has(rf"(?:{TIME})(?:[_ (\[]{{1,2}}(?:{UNIT})[)\]]?)?|{UNIT}")
_CODE = r"[^\n]{0,4000}(?: = |[{}]|\w\([^()\n]{0,80},)"  # As in `report(name, m, n, k, time)`.
_ROW = rf"^(?=[^\n,;\t]{{0,200}}[,;\t])(?!{_CODE})"
_TOP = r"\A(?:[^\n]{0,4000}\n){0,100}?"  # Loose patterns are tried only here, to spare large files.
_CUTLASS = rf"provider{_NEXT}operationkind{_NEXT}operation\b"

# The lines that head a table.
HEADERS = {
    "cutlass": rf"{_ROW}{_has('operation[ _]?kind')}{_has('runtime')}|{_CUTLASS}",
    "table": rf"{_ROW}(?:{_has(ALGORITHM)}{_ONE_MEASURE}|{_SHAPE}(?:{_NAMED}{_MEASURE}|{_ONE_MEASURE}))",
    "triton": rf'{_ROW}(?:{_SHAPE}|(?:{_NEXT})?[ "]{{0,9}}(?:{SIZE}|{ROWS}|shape|b|batch){_NEXT}[^\W\d])'
    r"[^\n]{0,4000}\n(?:[^\n\d]{0,400}\n){0,3}"
    rf'(?:[ "]{{0,40}}-?\d|[^\n,;\t]{{0,80}}(?:{_NEXT}[^\n,;\t]{{1,40}})?(?:{_NEXT}\d[\d.]{{0,20}}){{4}})',
}

# Text by which a tool's output is quickly found in a log of several tools.
MARKS = {
    "cutlass": "OperationKind,",
    "cugemmprof": ", CUBLAS_OP_",
    "hipblaslt-bench": "hipblaslt-Gflops",
    "rocblas-bench": "rocblas-Gflops",
    "ckprofiler": " TFlops, ",
    "tunableop": "TunableOp_",
    "kernel-tuner": '"tune_params_keys"',
}

SIGNATURES: dict[str, str] = {
    "cutlass": rf"(?i){_CUTLASS}|{_TOP}(?:{HEADERS['cutlass']})",
    "cugemmprof": rf"(?i)op\(a\){_NEXT}op\(b\){_NEXT}|cublas_op_[ntc]{_NEXT}cublas_op_[ntc]{_NEXT}"
    rf"(?:\d{{1,12}}{_NEXT}){{3,4}}(?:cuda|cublas)_",
    "hipblaslt-bench": rf"(?i)hipblaslt-gflops{_NEXT}|^hipblaslt version: ",
    "rocblas-bench": rf"(?i)rocblas-gflops{_NEXT}",
    "ckprofiler": r"^(?:Best )?Perf\b[^\n]{0,400}\sms,\s\S{1,30}\sTFlops,|> does not support this problem$",
    "tunableop": rf'(?i)^ ?"?(?:validator{_NEXT}pt_version|'
    rf"\w{{0,30}}tunableop_[\w:<>]{{1,99}}{_NEXT}[nt]{{2}}_\d)",
    "kernel-tuner": r'"tune_params_keys"\s{0,9}:',
    "table": rf"(?i){_TOP}{HEADERS['table']}",
    "triton": rf"(?i){_TOP}{HEADERS['triton']}",
}
