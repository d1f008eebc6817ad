"""The report on a diff: first what blocks."""

from collections.abc import Mapping

import pandas as pd

from kernlab.display.blocks import Block, Column, Note, Notes, Report, Table
from kernlab.display.text import count, is_missing, join, short_paths, show
from kernlab.display.theme import Tone
from kernlab.ptx.diff.compare import METRICS, OCCUPANCY, REGISTERS, TRAFFIC, VERDICTS, Differences, Metric
from kernlab.ptx.names import Row, short_name, short_names
from kernlab.ptx.summary import FILE_WIDTH, advised

_TONES: dict[str, Tone] = {
    "regressed": "warn",
    "removed": "bad",
    "changed": "warn",
    "added": "info",
    "improved": "good",
}
_BY_LABEL = {metric.label: metric for metric in METRICS}


def diff_ranks(frame: pd.DataFrame) -> pd.Series:
    """Lowest for the kernels that matter most."""
    ranks = frame["verdict"].map(VERDICTS.index).astype(int)
    return ranks.where(frame["blocking"], ranks + len(VERDICTS))


def diff_report(diff: Differences, limit: int, with_unchanged: bool = False) -> Report:
    frame, findings = diff.frame, diff.findings
    listed = frame if with_unchanged else frame[frame["verdict"] != "unchanged"]
    shown = listed.loc[diff_ranks(listed).sort_values(kind="stable").index[:limit]]
    files = short_paths(new or old or "" for old, new in diff.files)
    cells = {at: _cells(row, files) for at, row in shown.to_dict("index").items()}
    for change in diff.changes[diff.changes["row"].isin(shown.index)].to_dict("records"):
        cells[change["row"]] |= _change_cells(change, frame.at[change["row"], "reg_source"])
    theirs = findings[findings["row"].isin(shown.index)]
    for at, change, code in theirs[["row", "change", "code"]].to_numpy():
        cells[at][change] = f"{cells[at].get(change, '')} {code}".strip()
    table = pd.DataFrame(list(cells.values())).assign(kernel=short_names(shown.to_dict("records")))

    columns = [Column("kernel")]
    if len(files) > 1:
        columns.append(Column("file", width=FILE_WIDTH))
    if frame["arch"].nunique() > 1:
        columns.append(Column("arch"))
    columns += [
        Column("verdict", tone=lambda row: "bad" if row["blocking"] else _TONES.get(row["verdict"])),
        *map(_change_column, METRICS),
        Column("new", "new findings", wraps=True),
        Column("fixed", tone=lambda _: "good", wraps=True),
    ]
    blocks: list[Block] = [
        Table(table, [column for column in columns if column.name in table], limit, total=len(listed)),
        advised(findings[findings["change"] == "new"], limit // 2, files, len(frame) > 1),
        Notes(_notes(diff, files)),
    ]
    return Report(*_badge(frame), _headline(frame, shown), blocks)


def _badge(frame: pd.DataFrame) -> tuple[str, Tone]:
    if frame["blocking"].any():
        return "blocking", "bad"
    worst = min(frame["verdict"], key=VERDICTS.index, default="unchanged")
    return worst, _TONES.get(worst, "good")


def _headline(frame: pd.DataFrame, worst_first: pd.DataFrame) -> str:
    if frame.empty:
        return "There are no kernels"
    if len(frame) == 1:
        kernel = frame.iloc[0]
        verb = kernel["verdict"]
        if verb in ("added", "removed", "unchanged"):
            verb = f"is {verb}"
        sentence = f"{short_name(kernel['demangled'])} {verb}"
        return f"{sentence}: {kernel['reason']}" if kernel["blocking"] else sentence
    counts, blocking = frame["verdict"].value_counts(), int(frame["blocking"].sum())
    verdicts = join(
        (f"{counts[verdict]:,} {verdict}" for verdict in VERDICTS if verdict in counts), len(VERDICTS)
    )
    sentence = f"Of {count(len(frame), 'kernel')}, {verdicts}"
    if not blocking:
        return sentence
    worst = worst_first.iloc[0]
    cause = f"{short_name(worst['demangled'])}: {worst['reason']}"
    return f"{sentence}; {blocking:,} {'blocks' if blocking == 1 else 'block'} a merge ({cause})"


def _cells(kernel: Row, files: Mapping[str, str]) -> dict[str, object]:
    return {
        "file": files[kernel["baseline_file" if is_missing(kernel["file"]) else "file"]],
        "arch": kernel["arch"],
        "verdict": f"{kernel['verdict']}, blocks" if kernel["blocking"] else kernel["verdict"],
        "blocking": kernel["blocking"],
    }


def _change_cells(change: Row, reg_source: str) -> dict[str, str]:
    metric = _BY_LABEL[change["metric"]]
    is_estimate = reg_source in ("estimate", "mixed") and metric in (REGISTERS, OCCUPANCY)
    text = f"{show(change['before'])} → {show(change['after'])}{metric.unit}"
    tone = "warn" if change["regression"] else "good"
    return {
        metric.label: f"≈{text}" if is_estimate else text,
        f"{metric.label} tone": "bad" if change["blocking"] else tone,
    }


def _change_column(metric: Metric) -> Column:
    key = f"{metric.label} tone"
    return Column(
        metric.label, metric.heading, tone=lambda row: None if is_missing(row[key]) else row[key], right=True
    )


def _notes(diff: Differences, files: Mapping[str, str]) -> list[Note | str]:
    notes: list[Note | str] = []
    if gone := [files[old] for old, new in diff.files if old and not new]:
        notes.append(Note("in the baseline, but missing from this build.", "bad", place=join(gone)))
    if added := [files[new] for old, new in diff.files if new and not old]:
        notes.append(Note("not in the baseline.", "info", place=join(added)))
    sources = diff.frame["reg_source"]
    if mixed := int((sources == "mixed").sum()):
        cause = f"Only one side has ptxas's figures for {count(mixed, 'kernel')}"
        notes.append(Note(f"{cause}, so spills are not compared, and registers by estimate.", "warn"))
    if (sources == "estimate").any():
        notes.append("Registers and occupancy (≈) are estimates, which never block; spills need ptxas.")
    if (diff.changes["metric"] == TRAFFIC.label).any():
        notes.append("Traffic is that of one emulated block with assumed arguments; 100% wastes nothing.")
    return notes
