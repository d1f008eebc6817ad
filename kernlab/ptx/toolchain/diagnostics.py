"""What nvcc and NVRTC say about a source."""

import re

from kernlab.core.errors import InputError

_LONGEST_LOG = 3000  # Characters. After the first few errors, the rest are their echoes.
# CUDA's front end writes `file(12): error: ...`, and the host's preprocessor `file:12:3: error: ...`.
_ERROR = re.compile(
    r"^.{1,500}?(?:\(\d+\)|:\d+(?::\d+)?): (?:catastrophic |fatal )?error(?: #[\w-]+)?: (.*)", re.MULTILINE
)
_WARNING = re.compile(r"\bwarning\b[^:]{0,20}:")
_FOLDER = re.compile(r"^(?:(?!: ).)*[/\\]")
_OPTIONS_FOR_LINES = {"-G", "--device-debug", "-lineinfo", "--generate-line-info"}


def line_option(options: list[str]) -> list[str]:
    """What to add to a compiler's options, so that its PTX has source lines."""
    return [] if _OPTIONS_FOR_LINES & set(options) else ["-lineinfo"]


def blames_source(log: str) -> bool:
    return bool(_ERROR.search(log))


def warnings_in(log: str, name: str) -> list[str]:
    """Without the folders of the files that they name, since a report may be shared, or the file `name`."""
    own = re.compile(rf"^{re.escape(_FOLDER.sub('', name))}[(:](\d+)(?:\)|:\d+)?")
    return [own.sub(r"line \1", _FOLDER.sub("", line)) for line in log.splitlines() if _WARNING.search(line)]


def compile_error(log: str, name: str, compiled_as: str | None = None) -> InputError:
    """The first error's message and line, then all that the compiler said of the file `compiled_as`."""
    log = log.replace(compiled_as, name) if compiled_as else log
    first = _ERROR.search(log)
    if first is None:
        return InputError(f"does not compile: {log[:_LONGEST_LOG].strip()}", name)
    # An error inside a header belongs to the line that included or instantiated it.
    file = re.escape(name)
    own = re.search(rf"^{file}[(:](\d+)|at line (\d+) of {file}", log[first.start() :], re.MULTILINE)
    line = int(own[1] or own[2]) if own else None
    return InputError(f"{first[1]}\n\n{log[:_LONGEST_LOG].strip()}", name, line)
