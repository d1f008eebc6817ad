"""The overview's report and its chart."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import pandas as pd

from kernlab.display.blocks import Block, Column, Facts, Note, Notes, Report, Table
from kernlab.display.findings import SEVERITY_TONES, findings_block
from kernlab.display.text import count, is_missing, join, percent
from kernlab.display.theme import BLUE, TONES, Tone
from kernlab.profiles.summary import NAME_COLUMN, PAGE_ROWS, ROWS, advice_for, bound_in_words, duration
from kernlab.ptx.names import source_place
from kernlab.views.evidence import Row
from kernlab.views.overview_tables import ESTIMATE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_VERDICT_TONES: dict[str, Tone] = {"PASS": "good", "FAIL": "bad", "ERROR": "bad", "INCONCLUSIVE": "warn"}
_WRONG = ("FAIL", "ERROR")
_FINDINGS_IN_A_CELL = 2
_WORTH_TUNING = 0.01  # A share of the time. Tuning a smaller kernel gains less than a run's noise.
_MOST_NOTES = 4  # Of each kind.


def report(frame: pd.DataFrame, findings: pd.DataFrame, notes: Sequence[str], full: bool) -> Report:
    if frame.empty:
        return Report("OVERVIEW", "muted", "There is no kernel")
    limit = PAGE_ROWS if full else ROWS
    rows = [_shown(row, findings) for row in _records(frame.head(limit))]
    columns: list[Column | str] = [
        NAME_COLUMN,
        Column(
            "time_share",
            "share, est." if (frame["time_source"] == ESTIMATE).any() else "share",
            percent,
            gauge=True,
        ),
        Column("mean_ms", "measured", duration),
        Column("estimated", right=True),
        "bound",
        Column("registers", right=True),
        Column("occupancy", right=True),
        Column("findings", tone=lambda row: SEVERITY_TONES.get(row["severity"])),
        Column("verdict", tone=lambda row: _VERDICT_TONES.get(row["verdict"])),
        Column("seen_in", "only in"),
    ]
    pressing = findings[findings["severity"] != "info"]
    labels = frame["label"].reindex(pressing["kernel_row"])
    places = (
        f"{label}, {place}" if (place := _place(row)) else label
        for label, row in zip(labels, _records(pressing), strict=True)
    )
    blocks: list[Block | None] = [
        Table(pd.DataFrame(rows), columns, limit, total=len(frame)),
        Notes([*(Note(each, "warn") for each in notes), *_wrong_kernels(frame)]),
        findings_block(pressing, places, limit // 2),
        Notes([*_doubts(frame), *_legend(rows)]),
    ]
    return Report(*_lead(frame, pressing), blocks)


def _records(frame: pd.DataFrame) -> list[Row]:
    return [{**row, "row": label} for label, row in zip(frame.index, frame.to_dict("records"), strict=True)]


def _lead(frame: pd.DataFrame, pressing: pd.DataFrame) -> tuple[str, Tone, str]:
    """The finding on the kernel that takes most time. A wrong kernel is named too, however short it is."""
    is_wrong = frame["verdict"].isin(_WRONG)
    has_error = frame.index.isin(pressing.loc[pressing["severity"] == "error", "kernel_row"])
    has_warning = frame.index.isin(pressing["kernel_row"])
    candidates = frame[is_wrong | has_error | (has_warning & ~_is_negligible(frame))]
    top = _records(frame.head(1))[0]
    if candidates.empty:
        which = f"measured at {percent(_WORTH_TUNING)} of the time or more " if has_warning.any() else ""
        return "OVERVIEW", "info", f"No kernel {which}has a warning. {_largest(top)}".strip()
    first = _records(candidates.head(1))[0]
    own = _records(pressing[pressing["kernel_row"] == first["row"]].head(1))
    if own and (own[0]["severity"] == "error" or first["verdict"] not in _WRONG):
        place = _place(own[0])
        problem = f"{own[0]['code']}{f' at {place}' if place else ''}, {_uncapitalised(own[0]['message'])}"
    else:
        problem = f"its verdict is {first['verdict']}"
    share = "" if is_missing(first["time_share"]) else f" ({_share(first)})"
    start = f"with {first['label']}{share}: {problem.rstrip('.')}."
    others = list(frame.loc[is_wrong & (frame.index != first["row"]), "label"])
    if not others:
        sentences = [f"Start {start}"]
    elif first["verdict"] in _WRONG:
        sentences = [f"Start {start}", f"Also failing: {join(others, 3)}."]
    else:  # The name after a FAIL badge must be that of a kernel that fails.
        sentences = [f"{join(others, 3)} did not pass.", f"For speed, start {start}"]
    if first["row"] != top["row"]:
        sentences.append(_largest(top))
    if is_wrong.any():
        return "FAIL", "bad", " ".join(sentences).strip()
    return "TUNE", SEVERITY_TONES[own[0]["severity"]], " ".join(sentences).strip()


def _is_negligible(frame: pd.DataFrame) -> pd.Series:
    """Kernels that a profile shows to take next to no time, or does not have at all."""
    if frame.loc[frame["time_source"] != ESTIMATE, "time_share"].isna().all():
        return pd.Series(False, frame.index)
    is_absent = frame["time_source"].isna() & (frame["match"] != "ambiguous")
    return is_absent | (frame["time_share"] < _WORTH_TUNING)


def _largest(kernel: Row) -> str:
    if is_missing(kernel["time_share"]):
        return ""
    bound = f", and is {bound_in_words(kernel['bound'])}" if kernel["bound_source"] == "profile" else ""
    return f"{kernel['label']} takes most, {_share(kernel)}{bound}."


def _share(kernel: Row) -> str:
    whole = "the estimated time" if kernel["time_source"] == ESTIMATE else "the time"
    return f"{percent(kernel['time_share'])} of {whole}"


def _uncapitalised(sentence: str) -> str:
    return sentence if sentence[1:2].isupper() else sentence[:1].lower() + sentence[1:]


def _place(finding: Row) -> str:
    if not is_missing(finding["source_line"]) and not is_missing(finding["source_file"]):
        return source_place(finding["source_file"], finding["source_line"])
    return "" if is_missing(finding["line"]) else f"PTX line {finding['line']}"


def _shown(kernel: Row, findings: pd.DataFrame) -> Row:
    """The row with its cells in words. `~` marks what is estimated or assumed."""

    def marked(text: object, is_estimate: object) -> str | None:
        return None if is_missing(text) else f"~{text}" if is_estimate is True else str(text)

    own = _records(findings[findings["kernel_row"] == kernel["row"]])
    cells = [f"{each['code']} {_place(each)}".strip() for each in own[:_FINDINGS_IN_A_CELL]]
    more = f" +{len(own) - len(cells)}" if len(own) > len(cells) else ""
    occupancy = None if is_missing(kernel["occupancy"]) else percent(kernel["occupancy"])
    doubt = " (ambiguous)" if kernel["match"] == "ambiguous" else ""
    grid = " (other grid)" if kernel["same_launch"] is False else ""
    is_alone = kernel["match"] in ("unmatched", "ambiguous")
    return {
        **kernel,
        "estimated": None if is_missing(kernel["estimated_ms"]) else duration(kernel["estimated_ms"]) + grid,
        "bound": marked(kernel["bound"], kernel["bound_source"] == ESTIMATE),
        "registers": marked(kernel["regs_per_thread"], kernel["reg_source"] == ESTIMATE),
        "occupancy": marked(
            occupancy, kernel["occupancy_assumed"] is True or kernel["reg_source"] == ESTIMATE
        ),
        "findings": "; ".join(cells) + more or None,
        "severity": own[0]["severity"] if own else None,
        "seen_in": join(kernel["sources"]) + doubt if is_alone else None,
    }


def _wrong_kernels(frame: pd.DataFrame) -> Iterator[Note]:
    """A fault that the emulator found is among the findings."""
    wrong = frame[frame["verdict"].isin(_WRONG) & frame["emulation_passed"].fillna(True)]
    for kernel in wrong.dropna(subset="reason").head(_MOST_NOTES).itertuples():
        yield Note(kernel.reason, "bad", kernel.verdict, kernel.label)


def _doubts(frame: pd.DataFrame) -> Iterator[Note]:
    said: set[str] = set()
    for kernel in frame[frame["match"] == "ambiguous"].head(_MOST_NOTES).itertuples():
        if kernel.label not in said:
            said.update(kernel.may_be)
            yield Note(_ambiguity(kernel.may_be), "warn", place=kernel.label)
    for kernel in frame.dropna(subset="notes").head(_MOST_NOTES).itertuples():
        yield Note(kernel.notes, place=kernel.label)


def _ambiguity(may_be: Sequence[str]) -> str:
    return f"Its name also fits {join(may_be, 3)}, and does not settle which, so they are not joined."


def _legend(rows: Sequence[Row]) -> Iterator[str]:
    if any(
        str(row[column]).startswith("~") for row in rows for column in ("bound", "registers", "occupancy")
    ):
        yield "~ marks an estimate, or a figure that rests on an assumed launch."
    timers = {row["time_source"] for row in rows if not is_missing(row["time_source"])} - {ESTIMATE}
    if len(timers) > 1:
        yield f"Shares are those of {rows[0]['time_source']}."


def kernel_report(frame: pd.DataFrame, findings: pd.DataFrame, position: int) -> Report:
    kernel = _records(frame.iloc[[position]])[0]
    shown, own = _shown(kernel, findings), findings[findings["kernel_row"] == kernel["row"]]
    facts = {
        "measured": duration(kernel["mean_ms"]),
        "estimated": shown["estimated"],
        "launches": kernel["launches"],
        "bound": shown["bound"],
        "top stall": kernel["top_stall"],
        "registers": shown["registers"],
        "occupancy": shown["occupancy"],
        "from": join(kernel["sources"]),
    }
    notes = [
        kernel["reason"],
        advice_for(kernel["bound"]),
        kernel["notes"],
        kernel["may_be"] and _ambiguity(kernel["may_be"]),
    ]
    blocks: list[Block | None] = [
        Facts(facts),
        findings_block(own, map(_place, _records(own))),
        Notes([*(note for note in notes if note and not is_missing(note)), *_legend([shown])]),
    ]
    headline = kernel["label"] + ("" if is_missing(kernel["time_share"]) else f": {_share(kernel)}")
    label = count(len(own), "finding") if is_missing(kernel["verdict"]) else kernel["verdict"]
    return Report(label, _tone(shown) or "info", headline, blocks)


def _tone(shown: Row) -> Tone | None:
    if shown["verdict"] in _WRONG:
        return "bad"
    if shown["severity"] in ("error", "warning"):
        return SEVERITY_TONES[shown["severity"]]
    return _VERDICT_TONES.get(shown["verdict"])


def plot(frame: pd.DataFrame, findings: pd.DataFrame, ax: "Axes | None") -> "Axes":
    from kernlab.display.axes import label, prepare, say_empty
    from kernlab.profiles.plots import BARS, bars

    kernels = _records(frame.dropna(subset="time_share").head(BARS))
    if not kernels:
        return say_empty(prepare(ax), "Shares of time need a profile or an emulation")
    tones = [_tone(_shown(kernel, findings)) for kernel in kernels]
    remarks = [[percent(each["time_share"]), *each["findings"][:1], each["verdict"]] for each in kernels]
    ax = bars(
        ax,
        [each["label"] for each in kernels],
        [100 * each["time_share"] for each in kernels],
        [", ".join(word for word in words if not is_missing(word)) for words in remarks],
        [TONES[tone] if tone else BLUE for tone in tones],
    )
    label(ax, "Estimated share of time" if kernels[0]["time_source"] == ESTIMATE else "Share of time", "%")
    return ax
