"""Problems and algorithms in few characters."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

import pandas as pd

from kernlab.display.text import is_missing, shorten
from kernlab.gemm.columns import DTYPES, derive_text, optional
from kernlab.numerics.formats import find_format

_WORD = re.compile(r"[^\s_,<>]+[\s_,<>]*")


def _short(dtype: str | None) -> str | None:
    known = find_format(dtype)
    return known.short if known else dtype


def _types(*dtypes: str | None) -> str | None:
    a, b, c, compute = map(_short, dtypes)
    if a is None:
        return None
    text = a + (f"·{b}" if b not in (a, None) else "") + (f"→{c}" if c not in (a, None) else "")
    return text + (f" ({compute} math)" if compute not in (c or a, None) else "")


def type_labels(problems: pd.DataFrame) -> pd.Categorical:
    """Such as `fp16→fp32`, or `bf16 (fp32 math)`."""
    return derive_text(_types, *(problems[name] for name in DTYPES))


def problem_labels(problems: pd.DataFrame, limit: int | None = None) -> list[str]:
    """m×n×k for the first `limit` problems, then whatever else differs between all of them."""
    kinds = [
        type_labels(problems),
        *(optional(problems, name).array for name in ("layout", "qualifier", "device")),
    ]
    varied = [kind[:limit] for kind in kinds if len(kind.unique()) > 1]
    head = problems.iloc[:limit]
    labels = []
    for m, n, k, batch, *kind in zip(head["m"], head["n"], head["k"], head["batch"], *varied, strict=True):
        sizes = ["?" if is_missing(size) else str(size) for size in (m, n, k)]
        words = ["unstated shape" if sizes == ["?"] * 3 else "×".join(sizes)]
        words += [] if is_missing(batch) or batch == 1 else [f"batch {batch}"]
        labels.append(" ".join([*words, *(word for word in kind if not is_missing(word))]))
    return labels


def _without(words: list[str], shared: set[str], width: int) -> str:
    """Leave out runs of `shared` words, the longest first, until the name fits."""
    runs = [(common, "".join(run)) for common, run in groupby(words, lambda word: _bare(word) in shared)]
    texts, length = [text for _, text in runs], sum(map(len, words))
    for at in sorted((at for at, (common, _) in enumerate(runs) if common), key=lambda at: -len(texts[at])):
        if length > width:
            length, texts[at] = length - len(texts[at]), "…"
    return re.sub("[ _,]…", "…", "".join(texts))


def _bare(word: str) -> str:
    return word.rstrip(" _,<>")


def short_names(names: Sequence[str], width: int) -> list[str]:
    """Names of at most `width` characters. Words that all long names share give way to those that differ."""
    long = {name: _WORD.findall(name[:4000]) for name in names if len(name) > width}
    shared = (
        set.intersection(*(set(map(_bare, words)) for words in long.values())) if len(long) > 1 else set()
    )
    short = [
        shorten(_without(long[name], shared, width) if shared and name in long else name, width)
        for name in names
    ]
    short = [re.sub("…+", "…", text) for text in short]
    # Names that differ only in the part that was cut get a number.
    owners = Counter(text for text, _ in dict.fromkeys(zip(short, names, strict=True)))
    number = {name: at for at, name in enumerate(dict.fromkeys(names), 1)}
    return [
        text if owners[text] == 1 else f"{shorten(text, width - 5)} [{number[name]}]"
        for text, name in zip(short, names, strict=True)
    ]
