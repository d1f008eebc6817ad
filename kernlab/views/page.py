"""`kernlab report`: one page from any mix of files."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import kernlab as kl
from kernlab.core.errors import InputError
from kernlab.core.formats import DOMAINS, domains_of, first_match, format_of
from kernlab.core.inputs import Input, find_inputs
from kernlab.core.notices import notify
from kernlab.core.pages import check_page_path, write_page
from kernlab.core.result import Result
from kernlab.display.page import Section, page
from kernlab.display.text import join, short_paths
from kernlab.ir.lengths import Lengths
from kernlab.profiles.capture import NoKernelsError
from kernlab.ptx.toolchain.logs import PTXAS_LOG

_FILES_IN_A_TITLE = 3
_IN_THE_OVERVIEW = ("ptx", "profile", "verification")


class _Sorted(NamedTuple):
    by_domain: dict[str, list[Input]]
    ptxas_logs: list[Input]
    others: list[Input]  # They lay in a folder, and are of no kind that kernlab reads.


def write_report(
    sources: Sequence[str],
    output: Path,
    *,
    run_ptxas: bool = True,
    unit: str | None = None,
    shape: tuple[int, ...] | None = None,
    lengths: Lengths = None,
) -> None:
    """The overview, then a section for each kind of file. A file of two kinds is in both."""
    check_page_path(output)
    files = find_inputs(sources)
    by_domain, logs, skipped = _sort([file for file in files if not _is_at(file, output)], shape is not None)
    if not by_domain:
        raise InputError("a ptxas log needs its PTX" if logs else "no file is of a kind that kernlab reads")
    if lengths and "ir" not in by_domain:
        raise InputError("--lengths is for an IR dump, and no file is one")
    if "ptx" not in by_domain:
        skipped += logs
    without_logs = None if run_ptxas else False
    options: dict[str, dict[str, object]] = {
        "ptx": {"ptxas": logs or without_logs},
        "gemm": {"unit": unit, "shape": shape},
        "sweep": {"unit": unit},
        "ir": {"lengths": lengths},
    }
    names = short_paths(file.name for file in files)
    sections, results = [], {}
    for key, domain in DOMAINS.items():
        if found := by_domain.get(key):
            title = f"{domain.title}: {join((names[file.name] for file in found), _FILES_IN_A_TITLE)}"
            read = getattr(kl, domain.function)
            try:
                results[key] = read(found, **options.get(key, {}))
            except NoKernelsError:
                # A folder may well hold a trace of the CPU alone, or some other database.
                if len(by_domain) == 1 or not all(file.in_folder for file in found):
                    raise
                skipped += found
            else:
                sections.append(_section(title, results[key]))
    joinable = [results[key] for key in _IN_THE_OVERVIEW if key in results]
    if len(joinable) > 1 or "profile" in results:
        sections.insert(0, Section("Overview", kl.overview(joinable)._report(full=True).html(), []))
    write_page(output, page(sections))
    if skipped:
        notify(f"skipped {join(names[file.name] for file in skipped)}")


def _section(title: str, result: Result) -> Section:
    return Section(title, result._report(full=True).html(), result._page_drawings(), result._page_plot_size)


def _is_at(file: Input, path: Path) -> bool:
    """An earlier page may well lie in the folder that is being read."""
    return file.path is not None and file.path.resolve() == path.expanduser().resolve()


def _begins_as_profile(file: Input) -> bool:
    try:
        return any(re.search(pattern, file.head, re.M) for pattern in DOMAINS["profile"].signatures.values())
    except InputError:
        return False  # `domains_of` says whether that matters.


def _sort(files: Iterable[Input], has_shape: bool) -> _Sorted:
    found = _Sorted(defaultdict(list), [], [])
    for file in files:
        # A profile may be binary or huge, so it is not searched for what every other format looks like.
        domains = ["profile"] if _begins_as_profile(file) else domains_of(file)
        if has_shape and domains == ["sweep"] and format_of(file, "gemm"):
            domains = ["gemm"]  # A table with no m, n and k, which the user has supplied.
        if domains:
            for domain in domains:
                found.by_domain[domain].append(file)
        elif first_match(file, {"log": PTXAS_LOG}):
            found.ptxas_logs.append(file)
        elif file.in_folder:
            found.others.append(file)
        else:
            raise file.error(f"is not {' or '.join(domain.description for domain in DOMAINS.values())}")
        file.release()
    return found
