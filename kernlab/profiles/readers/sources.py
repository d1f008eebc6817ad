"""From whatever `read_profile` was given to a capture for each file."""

import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

from kernlab.core.formats import DOMAINS, format_of, wrong_kind
from kernlab.core.inputs import Input, find_inputs
from kernlab.profiles.capture import SAME_TOTAL, Capture, NoKernelsError
from kernlab.profiles.readers.kineto import exported

_DOMAIN = "profile"
_NSYS_REP = b"NVIDIA Tegra Profiler Report"
# Files that people take for profiles, and what to do about each.
_NEAR_MISSES = {
    "is a Git LFS pointer, not the file itself; fetch it with `git lfs pull`": r"\Aversion https://git-lfs",
    "is Nsight Compute's source page, which has no times; export `--page raw` or `--page details`": (
        r'^"?Address"?,"?Source'
    ),
    "holds no kernel: Nsight Compute had no permission to read the GPU's counters": "ERR_NVGPUCTRPERM",
    "has Nsight Compute's tables, but not the line above them that names the kernel and its stream": (
        r"^\s*Section: .*\n\s*-{5}"
    ),
    "is a report of Nsight Systems, but not cuda_gpu_trace or cuda_gpu_kern_sum": r"Time ?\(%\) +Total Time",
    "looks like a table of Nsight's, but the names of its columns were changed; export it again": (
        r"(?i)^(?=.*\bkernel.name\b).*(?:metric.name|gpu__time)|^(?=.*\bname\b).*\b(?:grdx|instances)\b"
    ),
    "is a log of Nsight Compute that holds no kernel; if it wrote a report with `-o`, read that": "^==PROF==",
}


class Loaded(NamedTuple):
    file: str
    format: str
    capture: Capture


class Captures(NamedTuple):
    loaded: list[Loaded]
    skipped: list[str]
    notes: list[str]


def load(source: object) -> Captures:
    found = Captures([], [], [])
    for file in find_inputs(_with_exports(source)):  # type: ignore[arg-type]
        try:
            found.loaded.append(_read(file))
        except NoKernelsError:
            if not file.in_folder:
                raise
            found.skipped.append(file.name)
        file.release()
    if not found.loaded:
        raise NoKernelsError(
            "no file in the folder is a profile with a kernel in it",
            str(source) if isinstance(source, str | PurePath) else None,
        )
    for repeat, original in list(_repeats(found.loaded)):
        found.loaded.remove(repeat)
        names = PurePath(repeat.file).name, PurePath(original.file).name
        found.notes.append("{} has the launches of {} in another format, so they count once.".format(*names))
    for each in found.loaded:
        if each.capture.omission:
            found.notes.append(f"{PurePath(each.file).name} {each.capture.omission}.")
    return found


def _with_exports(source: object) -> object:
    if isinstance(source, list | tuple):
        return [_with_exports(item) for item in source]
    return exported(source) if hasattr(source, "export_chrome_trace") else source


def _read(file: Input) -> Loaded:
    if not file.in_folder and file.start.startswith(_NSYS_REP):
        raise file.error("is a report of Nsight Systems; export it with `nsys export --type sqlite`")
    if (name := format_of(file, _DOMAIN)) in DOMAINS[_DOMAIN].readers:
        return Loaded(file.name, name, DOMAINS[_DOMAIN].readers[name].read(file))
    if file.in_folder:
        raise NoKernelsError("is not a profile", file.name)
    cause = next(
        (cause for cause, pattern in _NEAR_MISSES.items() if re.search(pattern, file.head, re.M)), None
    )
    raise file.error(cause) if cause else wrong_kind(file, _DOMAIN)


def _repeats(loaded: list[Loaded]) -> Iterator[tuple[Loaded, Loaded]]:
    """Each file that is another export of a run, with the export that says more."""

    def has_grids(each: Loaded) -> bool:
        return any(description.grid for description in each.capture.descriptions)

    def detail(each: Loaded) -> tuple[bool, int, bool, bool]:
        capture = each.capture
        return not capture.is_summary, len(capture.metrics), each.format == "nsys-sqlite", has_grids(each)

    def layout(each: Loaded) -> tuple[object, ...]:
        return (
            each.format,
            each.capture.is_summary,
            has_grids(each),
            any(metric.section for metric in each.capture.metrics[:1]),
        )

    kept: list[Loaded] = []
    for each in sorted(loaded, key=detail, reverse=True):
        others = (other for other in kept if layout(other) != layout(each))
        originals = (other for other in others if each.capture.is_same_run(other.capture, SAME_TOTAL))
        if original := next(originals, None):
            yield each, original
        else:
            kept.append(each)
