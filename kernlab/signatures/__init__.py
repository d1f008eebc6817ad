"""How formats are recognised: by content, never by file name. A file can match several."""

import re
from collections.abc import Iterator, Mapping

from kernlab.errors import InputError
from kernlab.inputs import Input, Source, find_inputs
from kernlab.signatures import gemm, ir, ptx, verification
from kernlab.storage import saved_kind

SAVED = "kernlab"  # The format that `.save()` writes.

# Domain -> (what its reader reads, {format: pattern}). The most specific format comes first.
SIGNATURES: dict[str, tuple[str, dict[str, str]]] = {
    "ptx": ("PTX", ptx.SIGNATURES),
    "gemm": ("a GEMM sweep", gemm.SIGNATURES),
    "verification": ("a verification report", verification.SIGNATURES),
    "ir": ("a zyx IR dump", ir.SIGNATURES),
}


def format_of(file: Input, domain: str) -> str | None:
    """The first of a domain's formats that `file` matches."""
    if kind := saved_kind(file):
        return SAVED if kind == domain else None
    return first_match(file, SIGNATURES[domain][1])


def first_match(file: Input, patterns: Mapping[str, str]) -> str | None:
    def match(text: str) -> str | None:
        return next((name for name, pattern in patterns.items() if re.search(pattern, text, re.M)), None)

    try:
        # The head settles nearly every file, and spares a large one from being searched once per format.
        return match(file.head) or (match(file.text) if file.text is not file.head else None)
    except InputError:
        if file.in_folder:  # A folder may hold empty, binary and huge files that are nothing to do with us.
            return None
        raise


def domains_of(file: Input) -> list[str]:
    return [domain for domain in SIGNATURES if format_of(file, domain)]


def wrong_kind(file: Input, domain: str, hint: str = "") -> InputError:
    """The error for a file that `domain` cannot read. It names the reader that can, if one does."""
    expected, formats = SIGNATURES[domain]
    for other in SIGNATURES:
        if other != domain and (name := format_of(file, other)):
            return file.error(f"is {SIGNATURES[other][0]} ({name}), not {expected}; use kl.read_{other}")
    known = f" in a known format ({', '.join(formats)})" if len(formats) > 1 else ""
    return file.error(f"is not {expected}{known}{hint and '; '}{hint}")


def recognised(
    source: Source, domain: str, skipped: list[str], hint: str = ""
) -> Iterator[tuple[Input, str]]:
    """Each file of `source` with its format, one in memory at a time.

    A file of another kind is an error. If it merely lay in a folder, its name joins `skipped`.
    """
    files = find_inputs(source)
    passed_over = 0
    for file in files:
        if name := format_of(file, domain):
            yield file, name
        elif file.in_folder:
            skipped.append(file.name)
            passed_over += 1
        else:
            raise wrong_kind(file, domain, hint)
        file.release()
    if passed_over == len(files):
        raise InputError(f"no file in the folder is {SIGNATURES[domain][0]}", str(source))
