"""The words that people put in their own tables."""

import re

from kernlab.gemm.readers.sheet import is_blank, snake

# In a column's name: worked out from the measurements, or known beforehand.
DERIVED = re.compile(
    r"(?:^|_)(?:std|stddev|stdev|variance|mad|iqr|err|error|diff|speedup|ratio|pct|percent|efficiency|peak|roof"
    r"|theoretical|unnamed)(?:_|$)"
)
_YES, _NO = "true|yes|y|1", "false|no|n|0"
_STATUSES = {
    "ok": rf"^(?:{_YES}|ok|pass|passed|success|successful|succeeded|valid|correct|verified|match|done"
    r"|completed?|not_verified|no_errors?)$|^[✓✔✅]",
    "incorrect": r"incorrect|wrong|mismatch",
    "unsupported": r"unsupported|not_supported|skip|^(?:invalid|not_run)",
    "failed": rf"fail|error|time_?out|crash|out_?of_?(?:memory|resources)|^(?:{_NO}|oom|err)$|^[✗✘❌]",
}


def status_of(word: str) -> str | None:
    if is_blank(word):
        return "unsupported"
    return next((name for name, words in _STATUSES.items() if re.search(words, snake(word) or word)), None)


def transpose_letter(flag: str) -> str:
    """`CUBLAS_OP_T`, `NoTrans` or `true` as BLAS's letter. Another word stays whole."""
    word = re.sub(r"^(?:\w+_op|\w+_operation|cblas)_?", "", snake(flag))
    letters = {"T": rf"{_YES}|t|trans\w*", "N": rf"{_NO}|no\w*", "C": r"c|conj\w*"}
    return next((letter for letter, words in letters.items() if re.fullmatch(words, word)), flag)


def layout_letter(order: str) -> str:
    return {"r": "T", "t": "T", "c": "N", "n": "N"}.get(order[0].lower(), "I")
