"""`kernlab ptx`: the gate for CI. Its flags, exit codes and JSON keys are ptxlint's."""

import argparse
import io
import json
import os
import re
import sys
from functools import partial
from typing import TYPE_CHECKING

from kernlab.core.errors import InputError
from kernlab.display.text import count, printable

if TYPE_CHECKING:  # Imported late, so that --help needs neither pandas nor Numba.
    from kernlab.display.blocks import Report
    from kernlab.ptx.diff.result import PtxDiff
    from kernlab.ptx.result import PtxReport

_COLOURS = {"error": 31, "warning": 33, "info": 34}  # ANSI's red, yellow and blue.
_LEVELS = {"error": ["error"], "warning": ["error", "warning"], "info": [*_COLOURS], "all": [*_COLOURS]}
_PULL_REQUEST_ROWS = 40  # A comment on GitHub holds 65,536 characters.
_DENIED, _BAD_INPUT = 1, 2  # Exit statuses.


def _block(text: str) -> tuple[str, tuple[int, ...]]:
    kernel, _, shape = text.rpartition("=")
    if not re.fullmatch(r"-?\d+([x,]\d+)*", shape.lower()):
        raise argparse.ArgumentTypeError(f"{text!r} is not like 256, 32x8 or transpose=32x8")
    return kernel, tuple(map(int, re.split("[x,]", shape.lower())))


def _byte_count(text: str) -> tuple[str, int]:
    kernel, _, size = text.rpartition("=")
    if not re.fullmatch(r"-?\d+", size):
        raise argparse.ArgumentTypeError(f"{text!r} is not like 49152 or gemm=49152")
    return kernel, int(size)


def add_launch_arguments(parser: argparse.ArgumentParser) -> None:
    """Each gives a list of pairs: a part of a kernel's name, which may be empty, and a value."""
    add = partial(parser.add_argument, action="append", default=[])
    add(
        "--block-size",
        type=_block,
        metavar="[KERNEL=]N",
        help="threads, or a shape such as 32x8, in place of the launch bounds or the assumed 256; repeatable",
    )
    add(
        "--dynamic-shared",
        type=_byte_count,
        metavar="[KERNEL=]BYTES",
        help="what a launch asks for; repeatable",
    )


def _threshold(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    return name, float(value)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kernlab ptx",
        description="Say what limits each kernel, or what changed since a baseline.",
        epilog="Exit status: 0; 1 if something is denied; 2 for bad arguments or unreadable input.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help="PTX, a .cu file or a binary; a folder; or - for stdin")
    add("--arch", metavar="sm_XX", help="a target or a GPU's name, in place of .target")
    add_launch_arguments(parser)
    for_compiler = partial(add, action="append", dest="compiler_options", default=[])
    for_compiler("-I", type="-I{}".format, metavar="DIR", help="a folder of headers, for .cu files")
    for_compiler("-D", type="-D{}".format, metavar="NAME[=VALUE]", help="a macro, for .cu files")
    for_compiler(
        "--option", metavar="FLAG", help="any other for the compiler, as in --option=--use_fast_math"
    )
    running = parser.add_mutually_exclusive_group().add_argument
    running("--ptxas", action="store_true", help="run ptxas even if a log is given; warn if it is missing")
    running("--no-ptxas", action="store_true", help="never run ptxas")
    add("--ptxas-report", action="append", metavar="LOG", help="a saved log, folder or glob; repeatable")
    add("--time-limit", type=float, default=300, metavar="SECONDS", help="for each run of a tool (300)")
    add("--baseline", metavar="FILE|DIR", help="compare with an earlier build")
    add("--baseline-ptxas-report", action="append", metavar="LOG", help="the baseline's own saved log")
    add("--all", action="store_true", help="also list the kernels that did not change")
    add(
        "--deny",
        action="append",
        default=[],
        metavar="WHAT",
        help="exit 1 on: error, warning (and above), info, all, a code, or regression; repeatable",
    )
    add(
        "--threshold",
        action="append",
        default=[],
        type=_threshold,
        metavar="NAME=VALUE",
        help="see --list-lints",
    )
    form = parser.add_mutually_exclusive_group().add_argument
    form("--json", action="store_true", help="print JSON")
    form("--markdown", action="store_true", help="print Markdown for a pull request")
    add("--no-color", action="store_true", help="no colours, even on a terminal")
    add("--list-lints", action="store_true", help="list the findings and their thresholds")
    return parser


def main(argv: list[str]) -> int:
    parser = _parser()
    try:
        # The intermixed parser loses `--`, after which every word is a path.
        split = argv.index("--") if "--" in argv else len(argv)
        options = parser.parse_intermixed_args(argv[:split])
        options.paths += argv[split + 1 :]
        if options.list_lints:
            return _list_lints()
        _check_usage(options, parser)
    except SystemExit as leaving:
        return int(leaving.code or 0)
    try:
        return _run(options)
    except InputError as error:
        _complain(error)
        return _BAD_INPUT


def _list_lints() -> int:
    from kernlab.ptx.analysis.rules import RULES
    from kernlab.ptx.analysis.settings import Thresholds

    _write("\n".join(f"{rule.code}  {rule.title}" for rule in RULES))
    _write("\nThresholds: " + ", ".join(f"{name}={value}" for name, value in vars(Thresholds()).items()))
    return 0


def _check_usage(options: argparse.Namespace, parser: argparse.ArgumentParser) -> None:
    from kernlab.ptx.analysis.rules import RULES

    options.deny = [word.lower() for word in options.deny]
    known = [*_LEVELS, "regression", *(rule.code for rule in RULES)]
    if unknown := set(options.deny) - {word.lower() for word in known}:
        parser.error(f"--deny {min(unknown)} is none of: {', '.join(known)}")
    if not options.paths:
        parser.error("no input files")
    if options.baseline is None and ("regression" in options.deny or options.baseline_ptxas_report):
        parser.error("--deny regression and --baseline-ptxas-report need --baseline")


def _complain(message: object) -> None:
    print(f"kernlab ptx: {printable(str(message))}", file=sys.stderr)


def _write(text: str) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # On Windows, a redirect would have no "→".
    try:
        print(text, flush=True)
    except BrokenPipeError:  # Such as `| head`. The verdict still stands.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _run(options: argparse.Namespace) -> int:
    from kernlab.cli.ptx_gate import Gate

    gate = Gate(options)
    try:
        result = gate.run()
    finally:
        for remark in dict.fromkeys(gate.remarks):
            _complain(remark)
    if not gate.errors or len(result.frame) or options.json or options.markdown:
        _write(_render(result, options, gate.errors))
    for error in gate.errors:
        _complain(error)
    if gate.errors:
        return _BAD_INPUT
    return _DENIED if _is_denied(result, set(options.deny)) else 0


def _is_denied(result: "PtxReport | PtxDiff", denied: set[str]) -> bool:
    from kernlab.ptx.diff.result import PtxDiff

    findings = result.findings
    if isinstance(result, PtxDiff):
        # As in ptxlint, `all` denies what blocks; and a kernel's old findings never fail a diff.
        if result.blocking and denied & {"regression", "all"}:
            return True
        findings, denied = findings[findings["change"] == "new"], denied - {"all"}
    levels = [level for word in denied for level in _LEVELS.get(word, ())]
    return bool((findings["severity"].isin(levels) | findings["code"].isin(map(str.upper, denied))).any())


def _render(result: "PtxReport | PtxDiff", options: argparse.Namespace, errors: list[InputError]) -> str:
    from kernlab.cli.ptx_json import diff_json, report_json
    from kernlab.ptx.diff.result import PtxDiff

    if options.json:
        return json.dumps(diff_json(result) if isinstance(result, PtxDiff) else report_json(result), indent=2)
    rows = _PULL_REQUEST_ROWS if options.markdown else sys.maxsize
    shown = result._summary(rows, options.all) if isinstance(result, PtxDiff) else result._summary(rows)
    if options.markdown:
        return _led_by(errors, shown).markdown().rstrip()
    if options.no_color or os.environ.get("NO_COLOR") or not sys.stdout.isatty():
        return shown.text()
    return re.sub(rf"(?<=^- PTX\d{{3}} )({'|'.join(_COLOURS)})", _coloured, shown.text(), flags=re.MULTILINE)


def _led_by(errors: list[InputError], report: "Report") -> "Report":
    """A comment is read without the log, and must not say "unchanged" of a build that does not compile."""
    from kernlab.display.blocks import Note, Notes, Report

    if not errors:
        return report
    notes = [Note(str(error).partition("\n")[0], "bad") for error in errors[:_PULL_REQUEST_ROWS]]
    headline = f"The check is incomplete, with {count(len(errors), 'error')}. {report.headline}"
    return Report("error", "bad", headline, [Notes(notes, len(errors) - len(notes)), *report.blocks])


def _coloured(severity: re.Match[str]) -> str:
    return f"\x1b[1;{_COLOURS[severity[0]]}m{severity[0]}\x1b[0m"
