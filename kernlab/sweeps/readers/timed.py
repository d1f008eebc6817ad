"""Which columns of a table hold times or rates, and whose."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from kernlab.display.text import join
from kernlab.sweeps.columns import Values, derive_number, distinct, has_fractions, is_numeric, labels
from kernlab.sweeps.readers.reading import Reading
from kernlab.sweeps.readers.sheet import Sheet, snake, to_number
from kernlab.sweeps.readers.units import CHOICES, Unit, heading, unit_of
from kernlab.sweeps.readers.words import BACKWARD, FORWARD, REPEAT, TIME, status_of

# Words that say how a time was summed up, and not whose it is. The earlier is preferred.
_CENTRES = ("median", "p50", "", "mean", "avg", "average", "best", "min")
_NEUTRAL = re.compile(
    rf"{TIME}|median|p50|mean|avg|average|achieved|measured|effective|reported"
    r"|throughput|perf|performance|bandwidth|bw"
)
_STATISTIC = re.compile(
    r"std|stddev|stdev|var|variance|mad|iqr|err|error|diff|delta|min|max|best|[pq]\d+|ci|low|high"
)
_REPEATED = re.compile(rf"(?:{REPEAT})_?\d+")  # As in `run1_ms,run2_ms`.
_DEVICE_CLOCK = {"kernel", "gemm", "gpu", "cuda", "device", "exec", "execution", "self"}
_HOST_CLOCK = {"wall", "clock", "wallclock", "host", "total", "e2e", "real"}
_OVERHEAD = {
    "compile", "compilation", "build", "tuning", "autotune", "warmup", "setup", "h2d", "d2h", "timeout",
    "budget",
}  # fmt: skip
_LIMIT = {"peak", "roof", "roofline", "theoretical", "ideal"}
_HARDWARE = re.compile(r"gpu|hw|device|mem|memory|dram|hbm|compute|tensor|max|(?:fp|bf|tf|int)\d+")
_RIVAL = re.compile(
    r"ref|reference|base|baseline|vendor|(?:py)?torch|eager|numpy|(?:cu|roc|hip)(?:blas|dnn)\w*"
)


@dataclass(frozen=True)
class Timed:
    """A column of times or rates."""

    column: str
    label: str
    unit: Unit | None
    owner: tuple[str, ...]  # The words that say whose time it is; none for a plain `time_ms`.

    @property
    def measure(self) -> str:
        return self.unit.measure if self.unit else "time_ms"

    @property
    def preference(self) -> tuple[bool, bool, int]:
        words = snake(self.label).split("_")
        centre = next((word for word in _CENTRES if word in words), "")
        return snake(self.column) != "time_ms", self.unit is None, _CENTRES.index(centre)


@dataclass
class Series:
    """The columns that measure one thing. With no `name`, the table's column of names says what."""

    name: str | None
    columns: list[Timed] = field(default_factory=list)  # At most one for each measure.

    def add(self, timed: Timed) -> None:
        if all(timed.measure != other.measure for other in self.columns):
            self.columns.append(timed)

    @property
    def time(self) -> Timed | None:
        return next((timed for timed in self.columns if timed.measure == "time_ms"), None)


def describe(column: str, reading: Reading) -> Timed:
    label, unit, remark = heading(column)
    if unit is None and remark is not None and (not remark or re.search(f"(?i){TIME}|speed", remark)):
        label = label[: label.rindex("(" if label.endswith(")") else "[")].strip()
    owner = tuple(word for word in snake(label).split("_") if word and not _NEUTRAL.fullmatch(word))
    if owner:
        label = re.sub(rf"(?i)^(?:(?:{_NEUTRAL.pattern})[ _])+|(?:[ _](?:{_NEUTRAL.pattern}))+$", "", label)
    return Timed(column, label if owner else column, unit or reading.unit, owner)


def is_timed(column: str, sheet: Sheet) -> bool:
    """Whether a column's name says that it holds times or rates."""
    if heading(column).unit:
        return True
    words = snake(column)
    if re.fullmatch(rf"(?:\w+_)?(?:{TIME})|median|mean|avg", words):
        return holds_numbers(sheet.columns[column])
    return bool(re.match(rf"(?:{TIME})_", words)) and has_fractions(sheet.typed(column))


def holds_numbers(column: Values) -> bool:
    if is_numeric(column):
        return True
    return not np.isnan(np.array(list(map(to_number, distinct(column)[1])), float)).all()


def group(columns: Sequence[Timed]) -> dict[tuple[str, ...], Series]:
    """A series for each owner, with the best column of each measure."""
    series = {timed.owner: Series(timed.label if timed.owner else None) for timed in columns}
    for timed in sorted(columns, key=lambda timed: timed.preference):
        series[timed.owner].add(timed)
    return series


def choose(columns: Sequence[Timed], sheet: Sheet, reading: Reading, has_names: bool) -> list[Series]:
    """The series among `columns`. One is set aside only if it cannot be an algorithm's, or cannot win."""
    if any(heading(timed.column).unit for timed in columns):  # Then a bare `time` may be a time of day.
        columns = [timed for timed in columns if timed.unit]
    series = group(columns)
    for owner in [owner for owner in series if _is_statistic(owner, series) or _is_limit(owner)]:
        del series[owner]
    if has_names and len(series) > 1 and all(_REPEATED.fullmatch("_".join(owner)) for owner in series):
        return [Series(None, each.columns) for each in series.values()]
    host = _HOST_CLOCK | {"cpu"} if has_names else _HOST_CLOCK

    def kind(owner: tuple[str, ...]) -> str:
        kinds = {"plain": set(), "device": _DEVICE_CLOCK, "host": host | {"self"}, "overhead": _OVERHEAD}
        if all(map(_STATISTIC.fullmatch, owner)) and owner:
            return "statistic"
        if set(owner) & _LIMIT:  # `ideal_tile_ms` may be a kernel's time, or a bound.
            return "overhead"
        return next((name for name, words in kinds.items() if set(owner) <= words), "named")

    kinds = {owner: kind(owner) for owner in series}
    with_times = [owner for owner in series if series[owner].time and kinds[owner] != "overhead"]
    if not (has_names and all(map(_is_rival, with_times))) and with_times:
        _attach_lone_rates(series, kinds, with_times)

    def of_kind(*wanted: str) -> list[Series]:
        return [each for owner, each in series.items() if kinds[owner] in wanted]

    named = of_kind("named")
    rivals = [each for owner, each in series.items() if kinds[owner] == "named" and _is_rival(owner)]
    has_own_time = of_kind("plain") or (has_names and of_kind("device", "host") and named == rivals)
    if named and not has_own_time:
        # A wide table. Here `cuda_ms` is an algorithm's time, and `compile_ms` might be.
        chosen = of_kind("named", "device")
        doubtful = [] if has_names and len(chosen) == 1 else of_kind("host", "overhead", "statistic")
        _refuse_if_faster(doubtful, chosen, sheet, reading)
        _refuse_both_passes(series, sheet)
        return [Series(None, chosen[0].columns)] if has_names and len(chosen) == 1 else chosen

    centres = [each for owner, each in series.items() if set(owner) <= {"min", "best"}]
    own = of_kind("device") or of_kind("plain") or of_kind("host") or centres
    if len(own) > 1:
        raise ambiguity(own, sheet)
    if not own:
        return []
    if own == of_kind("device"):  # It is the kernel's own only if the other clocks take at least as long.
        _refuse_if_faster(of_kind("plain"), own, sheet, reading)
        if own[0].time and (others := [each.time.column for each in of_kind("plain", "host") if each.time]):
            reading.notes.append(
                f"{own[0].time.column!r} is taken for the kernel's time, not {join(others)}."
            )
    _refuse_if_faster([each for each in named if each not in rivals], own, sheet, reading)
    return [Series(None, own[0].columns), *rivals]


def _is_statistic(owner: tuple[str, ...], owners: dict[tuple[str, ...], Series]) -> bool:
    """`cuda_std_ms` is one beside `cuda_ms`. `mad_kernel_ms` on its own is a kernel's name."""
    rest = tuple(word for word in owner if not _STATISTIC.fullmatch(word))
    if rest == owner or rest not in owners:
        return False
    return bool(owners[rest].time) or not owners[owner].time


def _is_limit(owner: tuple[str, ...]) -> bool:
    return bool(set(owner) & _LIMIT) and all(word in _LIMIT or _HARDWARE.fullmatch(word) for word in owner)


def _is_rival(owner: tuple[str, ...]) -> bool:
    return any(map(_RIVAL.fullmatch, owner))


def is_baseline(name: str) -> bool:
    """Whether an algorithm is named as a library or a reference is."""
    return _is_rival(tuple(snake(name).split("_")))


def _attach_lone_rates(
    series: dict[tuple[str, ...], Series],
    kinds: dict[tuple[str, ...], str],
    with_times: list[tuple[str, ...]],
) -> None:
    """Beside times, a rate with no time of its own is worked out from one, unless it counts FLOPs by name."""
    for owner in [owner for owner, each in series.items() if not each.time]:
        if kinds[owner] == "named" and series[owner].columns[0].measure == "tflops" and () not in with_times:
            continue
        lone = series.pop(owner)
        if kinds[owner] == "plain" and len(with_times) == 1:
            for timed in lone.columns:
                series[with_times[0]].add(timed)


def _refuse_both_passes(series: dict[tuple[str, ...], Series], sheet: Sheet) -> None:
    """A forward pass would beat every backward pass, and they are no rivals."""
    forward, backward = (
        [each.columns[0].column for owner, each in series.items() if words & set(owner)]
        for words in (FORWARD, BACKWARD)
    )
    forward = [name for name in forward if name not in backward]
    if forward and backward:
        one = forward if len(forward) > 1 else forward[0]
        raise sheet.error(f"times both a forward and a backward pass; pass time={one!r} for one of them")


def _refuse_if_faster(doubtful: list[Series], chosen: list[Series], sheet: Sheet, reading: Reading) -> None:
    """Whether a column is an algorithm's time matters only if it would win somewhere."""
    for series in doubtful:
        first = series.columns[0]
        alike = [timed for each in chosen for timed in each.columns if timed.measure == first.measure]
        sign = 1 if first.measure == "time_ms" else -1
        values = [sign * measured(timed, sheet)[timed.measure] for timed in [first, *alike]]
        if not alike or np.any(values[0] < np.fmin.reduce(values[1:])):
            raise ambiguity([*chosen, series], sheet)
        reading.notes.append(
            f"{first.column!r} never wins, and is not taken for an algorithm; time=[...] can."
        )


def ambiguity(series: Sequence[Series], sheet: Sheet) -> Exception:
    names = [each.columns[0].column for each in series]
    return sheet.error(
        f"has several columns of times or rates ({join(names, 8)}), and the winner depends on which count; "
        f"pass time={names[0]!r} for one, or time={names[:8]} if each is an algorithm's"
    )


def unit_column(sheet: Sheet) -> str | None:
    """The column in which each row states its own unit of time."""
    name = sheet.find("time_unit|metric_unit|unit|units")
    if name is None or is_numeric(sheet.typed(name)):
        return None
    return name if any(map(_ms_in, distinct(sheet.columns[name])[1])) else None


def _ms_in(text: object) -> float | None:
    unit = unit_of(text)
    return unit.factor if unit and unit.measure == "time_ms" else None


def _factor(timed: Timed, sheet: Sheet) -> float | np.ndarray:
    """What brings a column's values to a sweep's unit."""
    if not heading(timed.column).unit and timed.measure == "time_ms" and (units := unit_column(sheet)):
        factors = derive_number(_ms_in, sheet.columns[units])
        has_time = ~np.isnan(sheet.number(timed.column, words=True))
        sheet.refuse(units, np.isnan(factors) & has_time, "a unit of time; keep only the rows that are times")
        return factors
    if timed.unit is None:
        raise sheet.error(
            f"does not state the unit of column {timed.column!r}; pass unit= as one of {CHOICES}"
        )
    return timed.unit.factor


def measured(timed: Timed, sheet: Sheet) -> dict[str, Values]:
    """A column of times or rates under its name in a sweep. A word in it, such as `OOM`, gives a `status`."""
    name = timed.column
    columns: dict[str, Values] = {timed.measure: sheet.number(name, words=True) * _factor(timed, sheet)}
    if not is_numeric(sheet.columns[name]):
        codes, cells = distinct(sheet.columns[name])
        words = [None if to_number(cell) is not None else status_of(str(cell)) or "ok" for cell in cells]
        columns["status"] = labels(words, codes)
        sheet.refuse(name, np.asarray(columns["status"] == "ok"), "a number")
    return columns
