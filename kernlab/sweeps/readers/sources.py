"""Sending each file or table to its reader, joining what they give, and saving it."""

import inspect
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from kernlab.core.errors import InputError
from kernlab.core.formats import DOMAINS, SAVED, Domain, recognised
from kernlab.core.inputs import Input
from kernlab.core.storage import load_tables, save_tables
from kernlab.display.text import count, join, short_paths
from kernlab.sweeps.columns import as_text, constant, derive_number, derive_text, optional
from kernlab.sweeps.readers import accuracy, table
from kernlab.sweeps.readers.reading import Contents, Reading
from kernlab.sweeps.readers.sheet import Sheet, snake
from kernlab.sweeps.readers.tidy import tidy
from kernlab.sweeps.schema import Schema

FORMAT_VERSION = 1


def save(contents: Contents, path: str | os.PathLike[str]) -> Path:
    frame, schema, notes, roles = contents
    extra = {"notes": list(notes), "roles": dict(roles), "problem": list(schema.problem)}
    return save_tables(path, schema.kind, FORMAT_VERSION, {"frame": frame}, **extra)


class SweepReader:
    """Reads sweeps of any kernel. A kind of sweep with fixed columns overrides the first four methods."""

    kind = Schema.kind

    @property
    def domain(self) -> Domain:
        return DOMAINS[self.kind]

    def from_sheet(self, sheet: Sheet, reading: Reading) -> Iterable[pd.DataFrame]:
        """The measurements in a user's table."""
        return table.from_sheet(sheet, reading)

    def from_sweep(self, contents: Contents, reading: Reading) -> pd.DataFrame:
        reading.problem += [name for name in contents.schema.problem if name != "device"]
        return contents.frame

    def complete(self, frame: pd.DataFrame, reading: Reading) -> pd.DataFrame:
        """One reader's frame, with what the caller supplied where it states nothing."""
        for name, value in reading.supplied.items():
            frame[name] = derive_text(lambda stated, value=value: stated or value, optional(frame, name))
        return frame

    def finish(self, frame: pd.DataFrame, reading: Reading) -> tuple[pd.DataFrame, Schema]:
        """The sweep's table, from all the frames joined."""
        if reading.work:
            problems, schema = tidy(frame, reading.problem)
            for name, function in reading.work.items():
                frame[name] = _work(name, function, problems[list(schema.problem)])
        return tidy(frame, reading.problem)

    def read(self, parts: Sequence[Any], reading: Reading) -> Contents:
        """Every measurement in sweeps' contents, DataFrames and sources of files."""
        files = [part for part in parts if not isinstance(part, pd.DataFrame | Contents)]
        source = files[0] if len(files) == 1 else files
        frames = list(
            self._from_memory([part for part in parts if isinstance(part, pd.DataFrame | Contents)], reading)
        )
        if files or not parts:
            frames += self._from_files(source, reading)
        if not frames:
            name = None if isinstance(source, list) or "\n" in str(source) else str(source)
            raise InputError(f"holds no results. {' '.join(reading.notes)}", name)
        contents = self.from_frames(frames, reading)
        contents = contents._replace(frame=accuracy.judged(contents.frame, reading.tolerance))
        if reading.has_new_rows:
            contents = contents._replace(notes=(*accuracy.doubts(contents, reading), *contents.notes))
        return contents

    def from_frames(self, frames: Sequence[pd.DataFrame], reading: Reading) -> Contents:
        """The sweep of frames whose columns already have kernlab's names."""
        frames = [self.complete(frame.copy(deep=False), reading) for frame in frames]
        frame, schema = self.finish(frames[0] if len(frames) == 1 else joined(frames), reading)
        if "estimated" in frame and frame["estimated"].isin([True]).any():
            schema = replace(schema, estimated=True)
        return Contents(frame, schema, tuple(dict.fromkeys(reading.notes)), reading.roles)

    def _from_memory(self, parts: list[pd.DataFrame | Contents], reading: Reading) -> Iterator[pd.DataFrame]:
        # Tables with the same columns are read as one, so that a setting which differs between them shows.
        for columns, alike in groupby(parts, lambda part: None if isinstance(part, Contents) else list(part)):
            if columns is None:
                yield from (self._adopt(contents, reading) for contents in alike)
                continue
            frames = [_in_native_byte_order(_with_index_as_columns(frame)) for frame in alike]
            whole = frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)
            problem = table.exported_problem(list(whole))
            if problem is None or reading.given:
                reading.has_new_rows = True
                yield from self.from_sheet(Sheet.from_frame(whole), reading)
            else:
                reading.problem += problem
                yield whole

    def _adopt(self, contents: Contents, reading: Reading) -> pd.DataFrame:
        reading.notes += contents.notes
        reading.roles |= contents.roles
        return self.from_sweep(contents, reading)

    def _from_files(self, source: Any, reading: Reading) -> Iterator[pd.DataFrame]:
        skipped: list[str] = []
        found = self._with_other_tools(recognised(source, self.kind, skipped))
        for tool, group in groupby(found, lambda pair: pair[1]):
            files = (file for file, _ in group)
            if tool == SAVED:
                yield from (self._adopt(_load(file), reading) for file in files)
                continue
            for frame in self.domain.readers[tool].read(files, reading):
                reading.has_new_rows |= table.exported_problem(list(frame)) is None
                yield frame if "tool" in frame else frame.assign(tool=constant(tool, len(frame)))
        if skipped:
            names = join(short_paths(skipped).values())
            reading.notes.append(f"Skipped {count(len(skipped), 'file')} of another kind: {names}.")

    def _with_other_tools(self, found: Iterable[tuple[Input, str]]) -> Iterator[tuple[Input, str]]:
        """Each file with its format, and again for every other tool whose output it holds.

        A reader whose tool may share a log has a `MARK`: plain text, which is quick to search for.
        """
        for file, tool in found:
            yield file, tool
            if tool == SAVED or not hasattr(self.domain.readers[tool], "MARK"):
                continue
            text = vars(file).get("text") or file.head  # A file that was streamed had regular rows only.
            done = {self.domain.readers[tool]}
            for other, reader in self.domain.readers.items():
                is_marked = reader not in done and hasattr(reader, "MARK") and reader.MARK in text
                if is_marked and re.search(self.domain.signatures[other], text, re.M):
                    done.add(reader)
                    yield file, other


def _with_index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    return frame.reset_index(levels) if levels else frame


def _in_native_byte_order(frame: pd.DataFrame) -> pd.DataFrame:
    """pandas holds a big-endian column, as an HDF5 file may give, but can neither group nor take from it."""
    swapped = {
        name: dtype.newbyteorder()
        for name, dtype in frame.dtypes.items()
        if isinstance(dtype, np.dtype) and not dtype.isnative
    }
    return frame.astype(swapped) if swapped else frame


def _load(file: Input) -> Contents:
    saved, extra = load_tables(file, FORMAT_VERSION)
    if "frame" not in saved or not {"tool", "algorithm", "status", "time_ms"} <= set(saved["frame"]):
        raise file.error("is a saved kernlab result, but its table of measurements is missing")
    schema = Schema(tuple(extra.get("problem", ())))
    return Contents(saved["frame"], schema, tuple(extra.get("notes", ())), extra.get("roles", {}))


def joined(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """As `pd.concat`, which would turn categoricals that differ into an object for each cell."""
    columns = {}
    for name in dict.fromkeys(name for frame in frames for name in frame):
        parts = [optional(frame, name) for frame in frames]
        known = [part for part in parts if part.notna().any()]
        if all(part.dtype == "category" for part in known):
            columns[name] = union_categoricals([as_text(part) for part in parts], sort_categories=True)
        elif all(part.dtype.kind in "iuf" for part in known):
            dtype = "Int64" if all(part.dtype.kind == "i" for part in known) else "float64"
            columns[name] = pd.concat([part.astype(dtype) for part in parts]).array
        else:
            columns[name] = np.concatenate([part.to_numpy(object) for part in parts])
    return pd.DataFrame(columns, copy=False)


def arguments_for(function: Callable[..., object], names: Iterable[str], what: str) -> dict[str, str]:
    """For each parameter of a user's `function`, the column among `names` that it asks for."""
    names = list(names)
    parameters = inspect.signature(function).parameters.values()
    spelt = {snake(name): name for name in names} | {name: name for name in names}
    named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    if absent := [p.name for p in named if p.name not in spelt and p.default is p.empty]:
        raise InputError(f"{what}= asks for {join(absent)}, and the problem's columns are {names}")
    wanted = {p.name: spelt[p.name] for p in named if p.name in spelt}
    if any(p.kind == p.VAR_KEYWORD for p in parameters):
        wanted |= {name: name for name in names if name not in wanted.values()}
    return wanted


def _work(what: str, function: Callable[..., float], problems: pd.DataFrame) -> np.ndarray:
    wanted = arguments_for(function, problems, what)

    def amount(_: object, *values: object) -> float | None:
        return None if None in values else float(function(**dict(zip(wanted, values, strict=True))))

    return derive_number(amount, np.zeros(len(problems), int), *(problems[name] for name in wanted.values()))
