"""The `kernlab` command."""

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import kernlab
from kernlab.core.errors import InputError

_CANNOT_RUN = 2  # The exit code that argparse also gives.


def _shape(text: str) -> tuple[int, ...]:
    try:
        m, n, k = map(int, text.lower().replace("x", ",").split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected three sizes, as in 4096x4096x512, not {text!r}") from None
    return m, n, k


def _lengths(text: str) -> list[int] | dict[str | tuple[int, str], int]:
    """`lengths` of `read_ir`."""
    if re.fullmatch(r"\s*\d+(\s*,\s*\d+)*\s*", text):
        return [int(length) for length in text.split(",")]
    named: dict[str | tuple[int, str], int] = {}
    for item in text.split(","):
        if not (match := re.fullmatch(r"\s*(?:(\d+):)?(\w+)\s*=\s*(\d+)\s*", item)):
            raise argparse.ArgumentTypeError(
                f"expected r0=1024,r1=512 or 3:r0=1024 or 1024,512, not {text!r}"
            )
        kernel, buffer, length = match.groups()
        named[(int(kernel), buffer) if kernel else buffer] = int(length)
    return named


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="kernlab", description=kernlab.__doc__)
    parser.add_argument("--version", action="version", version=f"kernlab {kernlab.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    lab = commands.add_parser(
        "lab",
        help="open the tutorials in JupyterLab",
        description="Open the tutorials. Missing ones are copied to FOLDER; none is ever overwritten.",
        usage="kernlab lab [FOLDER] [JUPYTER OPTION ...]",
    )
    lab.add_argument("folder", nargs="?", type=Path, metavar="FOLDER", help="default: ./kernlab-tutorials")

    commands.add_parser("ptx", help="check PTX files, or compare two builds, in CI")

    about = "write one self-contained page from any mix of supported files"
    report = commands.add_parser("report", help=about, description=f"{about.capitalize()}.")
    report.add_argument("files", nargs="+", metavar="FILE", help="a file, a folder or a glob")
    report.add_argument("-o", "--output", type=Path, required=True, metavar="PAGE.html")
    report.add_argument("--no-ptxas", action="store_true", help="never run ptxas")
    report.add_argument("--unit", help="the unit of a table that does not state one: ms, us, tflops")
    report.add_argument("--shape", type=_shape, metavar="MxNxK", help="for a GEMM file that lacks it")
    report.add_argument(
        "--lengths",
        type=_lengths,
        metavar="r0=N,r1=N",
        help="buffers' lengths in elements, for an IR dump that lacks them; 3:r0=N is for kernel 3 alone",
    )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code. Each command imports only what it needs, to start quickly."""
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == ["ptx"]:
        from kernlab.cli.ptx import main as ptx_main

        return ptx_main(words[1:])
    words, jupyter_options = _split_off_jupyter_options(words)
    options = _parser().parse_args(words)
    try:
        if options.command == "lab":
            _lab(options, jupyter_options)
        else:
            _report(options)
    except (InputError, ImportError, OSError) as error:
        print(f"kernlab: {error}", file=sys.stderr)
        return _CANNOT_RUN
    return 0


def _split_off_jupyter_options(words: list[str]) -> tuple[list[str], list[str]]:
    """After `lab`, all from the first option on is Jupyter's, values such as `--port 9000` included."""
    if words[:1] != ["lab"] or "-h" in words or "--help" in words:
        return words, []
    first = next((at for at, word in enumerate(words) if word.startswith("-")), len(words))
    return words[:first], words[first:]


def _lab(options: argparse.Namespace, jupyter_options: list[str]) -> None:
    from kernlab.cli.lab import DEFAULT_FOLDER, open_lab

    open_lab(options.folder or DEFAULT_FOLDER, jupyter_options)


def _report(options: argparse.Namespace) -> None:
    from kernlab.views.page import write_report

    write_report(
        options.files,
        options.output,
        run_ptxas=not options.no_ptxas,
        unit=options.unit,
        shape=options.shape,
        lengths=options.lengths,
    )
    print(f"wrote {options.output}")
