"""Patterns by which GEMM result files are recognised. They allow for a trip through a spreadsheet."""

_NEXT = r'[ "]{0,4}[,;\t][ "]{0,4}'  # From one cell to the next.

# The names that a user's own table may give its columns, in lower case with `_` between words.
ALGORITHM = r"algorithm|algo|kernel|config|configuration|provider|impl|implementation|solution|backend|method"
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
_ROW = r"^(?=[^\n,;\t]{0,200}[,;\t])"

SIGNATURES: dict[str, str] = {
    "cutlass": rf"(?i)provider{_NEXT}operationkind{_NEXT}operation\b",
    "cugemmprof": rf"(?i)op\(a\){_NEXT}op\(b\){_NEXT}|cublas_op_[ntc]{_NEXT}cublas_op_[ntc]{_NEXT}"
    rf"(?:\d{{1,12}}{_NEXT}){{3,4}}(?:cuda|cublas)_",
    "hipblaslt-bench": rf"(?i)hipblaslt-gflops{_NEXT}|^hipblaslt version: ",
    "rocblas-bench": rf"(?i)rocblas-gflops{_NEXT}",
    "ckprofiler": r"^(?:Best )?Perf\b[^\n]{0,400} ms, [^\n ]{1,30} TFlops, |^a_(?:g_)?m_k: dim \d",
    "tunableop": rf'(?i)^ ?"?(?:validator{_NEXT}pt_version|'
    rf"\w{{0,30}}tunableop_[\w:<>]{{1,99}}{_NEXT}[nt]{{2}}_\d)",
    "kernel-tuner": r'"tune_params_keys"\s{0,9}:',
    "table": rf"(?i){_ROW}(?:{_NAMED}{_has(ALGORITHM)}{_ONE_MEASURE}"
    rf"|{_SHAPE}(?:{_NAMED}{_MEASURE}|{_ONE_MEASURE}))",
    "triton": rf'(?i)^(?:{_NEXT})?[ "]{{0,9}}(?:{SIZE}|{ROWS}|b|batch){_NEXT} {{0,40}}[^\W\d][^\n]{{0,4000}}'
    r'\n{1,9}[ "]{0,40}\d',
}
