"""Finding the files that a reader was given, and reading them."""

import glob
import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any, TypeAlias, cast

from bs4.dammit import UnicodeDammit

from kernlab.core.errors import InputError

Source: TypeAlias = "str | os.PathLike[str] | IO[Any] | Input | Iterable[Source]"

MAX_FILE_BYTES = 1 << 30
HEAD_BYTES = 1 << 18  # Enough to recognise a format, even below a long preamble.
# For a file with no byte-order mark, in order. Latin-1 takes any byte, so that no comment can stop a read.
_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]
# A text may hold a stray NUL, as a compiler's buffer ends in one. Even random bytes have 32 in this span.
_BINARY_SPAN, _MOST_NULS = 8192, 8
_GZIP_MAGIC = b"\x1f\x8b"
_NOT_SEARCHED = (".git", ".ipynb_checkpoints")  # They hold stale copies.
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-9;?]*[A-Za-z]|\(B)")
_SURROGATE = re.compile(r"\\u[dD]")
_LINE_END = re.compile(r"\r\r?\n|\r")  # Converting line ends twice leaves two CRs.


@dataclass(eq=False)
class Input:
    """One file, open file or pasted text. A file is read on first use."""

    name: str
    path: Path | None = None
    content: bytes | None = None
    in_folder: bool = False  # Found by searching a folder, so it may be about something else.

    @classmethod
    def from_text(cls, text: str, name: str = "<text>") -> "Input":
        return cls(name, content=text.encode(errors="replace"))

    def open(self, whole: bool = True) -> IO[bytes]:
        """The bytes as a stream, unpacked if they are gzip. Unless `whole`, it may end after the head."""
        with ExitStack() as closing:
            stream = closing.enter_context(self._open_as_saved(whole))
            is_gzip = stream.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
            stream.seek(0)
            if is_gzip:
                return io.BytesIO(self._unpack(stream, MAX_FILE_BYTES + 1 if whole else HEAD_BYTES))
            closing.pop_all()  # The caller closes it.
            return stream

    @cached_property
    def data(self) -> bytes:
        """All the bytes."""
        with self.open() as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(0)
            return file.read(size)  # With no size, a stream that has been read from makes a copy.

    @cached_property
    def start(self) -> bytes:
        """The first of the bytes."""
        with self.open(whole=False) as file:
            return file.read(HEAD_BYTES)

    @cached_property
    def text(self) -> str:
        """The text, with `\\n` line ends and no terminal colours. Line numbers are the file's."""
        if self.head.rstrip("\0").count("\0", 0, _BINARY_SPAN) > _MOST_NULS:
            raise self.error("is not a text file, or is UTF-16 with no byte-order mark")
        text = _clean_text(self.data) if len(self.data) > HEAD_BYTES else self.head
        if not text or text.isspace():
            raise self.error("is empty")
        return text

    @cached_property
    def head(self) -> str:
        """The first of the text, for recognising a large file without reading it."""
        return _clean_text(self.start)

    def json(self, text: str | None = None) -> Any:
        """Parse the file, or `text` in its place, as JSON."""
        text = self.text if text is None else text
        try:
            document = json.loads(text)
            if _SURROGATE.search(text):  # JSON can spell half a character, which pandas' strings refuse.
                document = json.loads(json.dumps(document, ensure_ascii=False).encode(errors="replace"))
            return document
        except json.JSONDecodeError as error:
            cut = not text[error.pos :].strip() or error.msg.startswith("Unterminated")
            cause = "is cut off inside a JSON record" if cut else f"is not valid JSON ({error.msg})"
            raise self.error(cause, error.lineno) from error
        except (RecursionError, ValueError) as error:
            raise self.error("holds JSON that is nested too deeply, or a number too long") from error

    def line_at(self, offset: int) -> int:
        """The line that holds a position in `text`. Linear, so not for use in a loop."""
        return self.text.count("\n", 0, offset) + 1

    def error(self, cause: str, line: int | None = None) -> InputError:
        return InputError(cause, self.name, line)

    def release(self) -> None:
        """Drop what was read, so that a tree of files never sits in memory at once."""
        for cached in ("data", "start", "text", "head"):
            self.__dict__.pop(cached, None)

    def _unpack(self, stream: IO[bytes], most: int) -> bytes:
        try:
            data = gzip.GzipFile(fileobj=stream).read(most)
        except (OSError, EOFError, zlib.error) as error:
            raise self.error(f"is a gzip file, but cut off or damaged ({error})") from error
        self._check_size(len(data))
        return data

    def _open_as_saved(self, whole: bool) -> IO[bytes]:
        try:
            if self.content is None and self.path and self.path.is_file():
                self._check_size(self.path.stat().st_size if whole else 0)
                return self.path.open("rb")
            if self.content is None and self.path:  # A pipe can be read only once.
                with self.path.open("rb") as pipe:
                    self.content = pipe.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            raise self.error(f"cannot be read ({error.strerror})") from error
        self._check_size(len(self.content or b""))
        return io.BytesIO(self.content or b"")

    def _check_size(self, size: int) -> None:
        if size > MAX_FILE_BYTES:
            raise self.error(f"is larger than the limit of {MAX_FILE_BYTES >> 30} GiB for one file")


def _clean_text(data: bytes) -> str:
    if not data:
        return ""
    text = UnicodeDammit(data, user_encodings=_ENCODINGS).unicode_markup or ""
    # Looking for one character is far faster than running a pattern over a file that has no match.
    if "\r" in text:
        text = _LINE_END.sub("\n", text)
    return _TERMINAL_CODE.sub("", text) if "\x1b" in text else text


def find_inputs(source: Source, suffixes: tuple[str, ...] = ("",)) -> list[Input]:
    """Resolve a path, folder, glob, open file, pasted text, or a list of them.

    A folder gives every file below it that ends in one of `suffixes`. A file named twice counts once.
    """
    unique: dict[object, Input] = {}
    for found in _resolve(source, suffixes):
        unique.setdefault(found.path.resolve() if found.path else found, found)
    if not unique:
        raise InputError("no input was given")
    return list(unique.values())


def _resolve(source: object, suffixes: tuple[str, ...]) -> Iterator[Input]:
    if isinstance(source, Input):
        yield source
    elif isinstance(source, str) and "\n" in source:
        yield Input.from_text(source)
    elif isinstance(source, str | os.PathLike):
        yield from _resolve_path(os.fspath(source), suffixes)
    elif hasattr(source, "read"):
        yield _read_open_file(cast("IO[Any]", source))
    elif isinstance(source, Iterable) and not isinstance(source, bytes) and not hasattr(source, "shape"):
        for item in source:
            yield from _resolve(item, suffixes)
    else:
        raise InputError(f"expected a path, folder, glob or open file, not {type(source).__name__}")


def _resolve_path(name: str, suffixes: tuple[str, ...]) -> Iterator[Input]:
    expanded = os.path.expanduser(name)
    if os.path.isdir(expanded):
        files = sorted(_files_below(expanded, suffixes))
        if not files:
            kinds = " or ".join(f"*{suffix}" for suffix in suffixes if suffix)
            raise InputError(
                f"the folder holds no {kinds} file" if kinds else "the folder holds no file", name
            )
        yield from (Input(str(path), path, in_folder=True) for path in files)
    elif os.path.exists(expanded):
        yield Input(name, Path(expanded))
    elif re.search(r"[*?[]", name):
        matches = sorted(glob.glob(expanded, recursive=True))
        files = [Path(match) for match in matches if not os.path.isdir(match)]
        if not matches:
            raise InputError("no file matches this pattern", name)
        yield from (Input(str(path), path) for path in files)
        if not files:  # The pattern names folders.
            yield from _resolve(matches, suffixes)
    else:
        raise InputError("no such file or folder", name or "''")


def _files_below(folder: str, suffixes: tuple[str, ...]) -> Iterator[Path]:
    """Links to folders are followed, but no folder is searched twice, nor one that holds the link."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot be searched ({error.strerror})", error.filename) from error

    root = Path(folder).resolve()
    seen = {root, *root.parents}
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(parent).resolve()
        # Real folders come first, so that a file keeps its own name where a link also leads to it.
        candidates = sorted(folders, key=lambda name: (Path(parent, name).is_symlink(), name))
        folders.clear()
        for name in candidates:
            real = Path(parent, name).resolve()
            if name not in _NOT_SEARCHED and real not in seen and real not in here.parents:
                seen.add(real)
                folders.append(name)
        for name in names:
            path = Path(parent, name)
            if name.lower().endswith(suffixes) and not name.startswith("."):
                # A broken link with a wanted suffix is kept, to be reported when it is read.
                is_broken_link = any(suffixes) and not path.exists()
                if path.is_file() or is_broken_link:
                    yield path


def _read_open_file(file: IO[Any]) -> Input:
    name = str(getattr(file, "name", "<stream>"))
    try:
        content = file.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot be read ({error}); pass its path instead", name) from error
    found = Input.from_text(content, name) if isinstance(content, str) else Input(name, content=content)
    if os.path.isfile(name):
        found.path = Path(name)
    return found
