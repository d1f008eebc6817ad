"""The registry of file formats. They are recognised by content, never by file name.

A format is one module and one line in `DOMAINS`. The module has `SIGNATURES`, from each format's name to a
regular expression that its files match, and whatever its domain asks of a reader, usually `read`.
Modules are named rather than imported, so that a domain is loaded only when a file may be its own.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from types import ModuleType

from kernlab.core.errors import InputError
from kernlab.core.inputs import Input, Source, find_inputs
from kernlab.core.storage import saved_kind

SAVED = "kernlab"  # The format that `.save()` writes.
ANY_TABLE = "table"  # A user's own table. Any tool's CSV looks like one, so it is the last resort.
_TABLES = (ANY_TABLE, "gemm-table")  # Either reader of sweeps may be given these.
_TOP_OF_A_TABLE = 1 << 15  # Characters. A tool whose file starts like a table shows itself within these.


@dataclass(frozen=True)
class Domain:
    """The files that one public reader takes."""

    title: str  # Of its section on a page.
    description: str  # Completes "this file is ...".
    function: str  # The public reader's name.
    modules: tuple[str, ...]  # The most specific format comes first.

    @cached_property
    def readers(self) -> dict[str, ModuleType]:
        """The module that reads each format."""
        modules = (import_module(f"kernlab.{name}") for name in self.modules)
        return {name: module for module in modules for name in module.SIGNATURES}

    @cached_property
    def signatures(self) -> dict[str, str]:
        return {name: module.SIGNATURES[name] for name, module in self.readers.items()}


DOMAINS = {
    "ptx": Domain("PTX", "PTX", "read_ptx", ("ptx.sources",)),
    "gemm": Domain(
        "GEMM sweep",
        "a GEMM sweep",
        "read_gemm",
        (
            "gemm.readers.cutlass",
            "gemm.readers.cugemmprof",
            "gemm.readers.rocm",
            "gemm.readers.ckprofiler",
            "gemm.readers.tunableop",
            "gemm.readers.kernel_tuner",
            "gemm.readers.inductor",
            "gemm.readers.own_table",
        ),
    ),
    "sweep": Domain(
        "Sweep",
        "a sweep",
        "read_sweep",
        (
            "sweeps.readers.nvbench",
            "sweeps.readers.google_benchmark",
            "sweeps.readers.triton_cache",
            "sweeps.readers.autokernel",
            "sweeps.readers.table",
        ),
    ),
    "verification": Domain(
        "Verification",
        "a verification report",
        "read_verification",
        (
            "verification.readers.autokernel",
            "verification.readers.kernelbench",
            "verification.readers.check_err",
        ),
    ),
    "profile": Domain(
        "Profile",
        "a profile",
        "read_profile",
        (
            "profiles.readers.ncu_rep",
            "profiles.readers.nsys_sqlite",
            "profiles.readers.kineto",
            "profiles.readers.ncu_csv",
            "profiles.readers.nsys_stats",
            "profiles.readers.ncu_text",
        ),
    ),
    "ir": Domain("Kernel IR", "a zyx IR dump", "read_ir", ("ir.parse",)),
}


def format_of(file: Input, domain: str) -> str | None:
    """The first of a domain's formats that `file` matches."""
    if kind := saved_kind(file):
        return SAVED if kind == domain else None
    return first_match(file, DOMAINS[domain].signatures)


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
    """The domains that know the file's format. A table that none does is a sweep of some kernel."""
    formats = {domain: format_of(file, domain) for domain in DOMAINS}
    known = [domain for domain, name in formats.items() if name not in (None, ANY_TABLE)]
    return known or (["sweep"] if formats["sweep"] else [])


def wrong_kind(file: Input, domain: str, hint: str = "") -> InputError:
    """The error for a file that `domain` cannot read. It names the reader that can, if one does."""
    expected, formats = DOMAINS[domain].description, DOMAINS[domain].signatures
    for other in (other for other in domains_of(file) if other != domain):
        theirs, name = DOMAINS[other], format_of(file, other)
        advice = f"use kl.{theirs.function}"
        if (other, domain) == ("gemm", "sweep"):
            return file.error(f"is {theirs.description} ({name}); {advice}, whose result is a Sweep too")
        return file.error(f"is {theirs.description} ({name}), not {expected}; {advice}")
    known = f" in a known format ({', '.join(formats)})" if len(formats) > 1 else ""
    return file.error(f"is not {expected}{known}{hint and '; '}{hint}")


def _format_or_table(file: Input, domain: str) -> str | None:
    """As `format_of`, but a reader of users' tables is offered any named file that is no one else's."""
    name = format_of(file, domain)
    if name not in (None, *_TABLES) or ANY_TABLE not in DOMAINS[domain].signatures:
        return name
    if name is None and (file.in_folder or saved_kind(file)):
        return None
    # Only a reader of sweeps can have a claim to what looks like a table of times.
    text = file.head if name is None else file.head[:_TOP_OF_A_TABLE]
    for other in DOMAINS if name is None else ("gemm", "sweep"):
        theirs = [pattern for key, pattern in DOMAINS[other].signatures.items() if key not in _TABLES]
        if other != domain and any(re.search(pattern, text, re.M) for pattern in theirs):
            return None
    return name or ANY_TABLE


def recognised(
    source: Source, domain: str, skipped: list[str], hint: str = ""
) -> Iterator[tuple[Input, str]]:
    """Each file of `source` with its format, one in memory at a time.

    A file of another kind is an error. If it merely lay in a folder, its name joins `skipped`.
    """
    files = find_inputs(source)
    passed_over = 0
    for file in files:
        if name := _format_or_table(file, domain):
            yield file, name
        elif file.in_folder:
            skipped.append(file.name)
            passed_over += 1
        else:
            raise wrong_kind(file, domain, hint)
        file.release()
    if passed_over == len(files):
        raise InputError(f"no file in the folder is {DOMAINS[domain].description}", str(source))
