"""Giving each column of a user's table one role: problem, name, setting, time, check or other.

The caller's arguments come first, then what a column's name says, then what its values show. A column that
tells two rows apart becomes part of the problem or of the name, so such rows are never merged.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from kernlab.display.text import join
from kernlab.sweeps.columns import (
    Values,
    distinct,
    floats,
    group_ids,
    has_fractions,
    is_numeric,
    spell,
    varies_within,
)
from kernlab.sweeps.readers import timed
from kernlab.sweeps.readers.checks import is_check
from kernlab.sweeps.readers.reading import Reading
from kernlab.sweeps.readers.sheet import Sheet, snake, to_number
from kernlab.sweeps.readers.timed import Series
from kernlab.sweeps.readers.units import heading
from kernlab.sweeps.readers.words import (
    CALLS,
    NAMES,
    are_implementations,
    are_passes,
    has_two_meanings,
    is_counter,
    may_be_series,
    suggested_role,
    truth_of,
)

# A sweep's own columns, which a user's table may have too.
PASSED_THROUGH = ("samples_ms", "is_default", "reason", "flops")
# A fraction that someone chose, such as a sparsity, is a small multiple of an eighth or a twentieth.
_ROUND_STEP, _LARGEST_ROUND = 1 / 40, 2


@dataclass
class Roles:
    problem: list[str] = field(default_factory=list)
    name: str | None = None
    settings: list[str] = field(default_factory=list)
    series: list[Series] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)

    def by_column(self) -> dict[str, str]:
        """Each column's role, but for the `other` ones."""
        times = [each.column for series in self.series for each in series.columns]
        names = [self.name] if self.name else []
        columns = {"problem": self.problem, "name": names, "setting": self.settings, "time": times}
        return {
            column: role for role, listed in (columns | {"check": self.checks}).items() for column in listed
        }


def given_columns(sheet: Sheet, reading: Reading) -> dict[str, list[str]]:
    """The sheet's columns that each argument names. No reader will then take them for something else."""
    given = {key: [sheet.resolve(name, key) for name in names] for key, names in reading.given.items()}
    named = [name for names in given.values() for name in names]
    if twice := [name for name in dict.fromkeys(named) if named.count(name) > 1]:
        raise sheet.error(f"cannot have {join(twice)} in two roles")
    sheet.reserve(name for key, names in given.items() if key != "problem" for name in names)
    return given


def assign(
    sheet: Sheet, reading: Reading, given: dict[str, list[str]], known: Sequence[Values], has_shape: bool
) -> Roles:
    """The roles of the columns that are not yet taken.

    `known` is what has been read of the problem already, and `has_shape` whether that describes it whole.
    """
    named = {name for names in given.values() for name in names}
    free = [name for name in sheet.left() if name not in named and snake(name) not in PASSED_THROUGH]
    roles = Roles([name for name in given.get("problem", []) if name in sheet.left()])
    _Assignment(sheet, reading, given, known, has_shape, free, roles).run()
    order = list(sheet.columns).index
    roles.settings.sort(key=order)
    if "problem" not in given:
        roles.problem.sort(key=order)
    return roles


@dataclass
class _Assignment:
    sheet: Sheet
    reading: Reading
    given: dict[str, list[str]]
    known: Sequence[Values]
    has_shape: bool
    free: list[str]  # The columns that have no role yet.
    roles: Roles

    def run(self) -> None:
        roles, given = self.roles, self.given
        self._claim(filter(None, [timed.unit_column(self.sheet)]))
        if "problem" not in given:
            texts = (name for name in self.free if self.sheet.typed(name).dtype == "category")
            roles.problem += self._claim(n for n in texts if are_passes(distinct(self.sheet.typed(n))[1]))
        names = given["algorithm"] if "algorithm" in given else self._claim(self._likeliest_name())
        found_checks = (name for name in self.free if is_check(name, self.sheet))
        roles.checks = given["check"] if "check" in given else self._claim(found_checks)
        roles.name, roles.settings = next(iter(names), None), names[1:] + given.get("settings", [])
        roles.series = self._given_series() if "time" in given else self._found_series()
        if self._is_wide and roles.name:
            self._demote_name()
        elif not (self._is_wide or roles.name or "algorithm" in given):
            roles.name = next(iter(self._claim(self._unlabelled_names())), None)
        if "problem" not in given:
            roles.problem += self._claim(filter(self._is_named_problem, self.free))
        if "settings" not in given:
            roles.settings += self._claim(filter(self._is_named_setting, self.free))
        for name in self.free:
            self._place_by_values(name)
        if not (roles.name or roles.settings or self._is_wide or "problem" in given):
            self.reading.notes += [
                f"{name!r} is read as part of the problem. If it names rivals, pass algorithm={name!r}."
                for name in self._models()
                if name in roles.problem and self._count(name) > 1
            ]
        if self._has_rivals and roles.series:
            self._refuse_totals()
            self._refuse_unread_checks()

    def _claim(self, names: Iterable[str]) -> list[str]:
        claimed = list(names)
        self.free = [name for name in self.free if name not in claimed]
        return claimed

    # What the values show.

    def _codes(self, name: str) -> np.ndarray:
        return distinct(self.sheet.typed(name))[0]

    def _count(self, name: str) -> int:
        return len(distinct(self.sheet.typed(name))[1])

    def _groups(self, *names: str | None) -> tuple[np.ndarray, np.ndarray]:
        """Rows that agree in the problem so far, and in the columns `names`."""
        columns = map(self.sheet.typed, filter(None, [*self.roles.problem, *names]))
        return group_ids([*self.known, *columns], self.sheet.rows)

    def _varies(self, name: str, *within: str | None) -> bool:
        """Whether a column differs between rows of one problem that agree in the columns `within`."""
        return varies_within(self.sheet.typed(name), self._groups(*within))

    def _tells_rows_apart(self, name: str, *besides: str) -> bool:
        if self.roles.name:  # Most such columns follow from the name alone, which is cheap to see.
            by_name = group_ids([self.sheet.typed(self.roles.name)], self.sheet.rows)
            if not varies_within(self.sheet.typed(name), by_name):
                return False
        return self._varies(name, self.roles.name, *besides)

    @property
    def _has_rivals(self) -> bool:
        return self.roles.name is not None and self._count(self.roles.name) > 1

    def _is_shared(self, name: str) -> bool:
        """Whether most values of a column were tried with several algorithms, if there are several."""
        return not self._has_rivals or self._is_crossed(name, str(self.roles.name))

    def _is_crossed(self, name: str, other: str) -> bool:
        """Whether most values of one column occur with several of the other's."""
        (ids, first), names = group_ids([self.sheet.typed(name)], self.sheet.rows), self._codes(other)
        has_several = np.zeros(len(first), bool)
        has_several[ids[names != names[first][ids]]] = True
        return bool(2 * np.count_nonzero(has_several) >= len(first) > 0)

    def _looks_measured(self, name: str) -> bool:
        """A measured value is seldom the same twice. A chosen one recurs, or is a round number."""
        column = self.sheet.typed(name)
        if not is_numeric(column):
            return column.dtype.kind == "M"
        values = floats(column)[~np.isnan(floats(column))]
        if self._count(name) * 2 <= len(values):
            return False
        if has_fractions(column):
            steps = values / _ROUND_STEP
            return not (np.all(np.abs(values) <= _LARGEST_ROUND) and np.allclose(steps, np.round(steps)))
        repeats = [each for each in self.free if is_counter(each) and self._count(each) * 2 <= len(column)]
        return bool(repeats) and not self._tells_rows_apart(name, *self.roles.settings, *repeats)

    # Times.

    @property
    def _is_wide(self) -> bool:
        return bool(self.roles.series) and all(series.name for series in self.roles.series)

    def _given_series(self) -> list[Series]:
        columns = [timed.describe(name, self.reading) for name in self.given["time"]]
        series = list(timed.group(columns).values())
        if sum(len(each.columns) for each in series) < len(columns):  # Such as `mean_ms` and `median_ms`.
            return [Series(each.column, [each]) for each in columns]
        return [Series(None, series[0].columns)] if len(series) == 1 else series

    def _found_series(self) -> list[Series]:
        sheet, reading = self.sheet, self.reading
        names = self._claim(name for name in self.free if timed.is_timed(name, sheet))
        all_have_owners = all(timed.describe(name, reading).owner for name in names)
        if not self.roles.name and (not names or (reading.unit and all_have_owners)):
            names = sorted([*names, *self._claim(self._bare_series())], key=list(sheet.columns).index)
        columns = [timed.describe(name, reading) for name in names]
        return timed.choose(columns, sheet, reading, has_names=self.roles.name is not None)

    def _bare_series(self) -> list[str]:
        """As `perf_report` writes them with no unit: after the sizes, a column of numbers for each line."""
        names = [name for name in self.free if may_be_series(name) or heading(name).remark is not None]
        names = names if self.has_shape or self.roles.problem else names[1:]
        names = [name for name in names if timed.holds_numbers(self.sheet.columns[name])]
        first = next(filter(self._starts_series, names), None)
        if first is None and self.reading.unit:  # They are all whole numbers.
            unexplained = [name for name in names if suggested_role(name) is None]
            first = next(iter(unexplained or (names[-1:] if self.has_shape else [])), None)
        return names[names.index(first) :] if first else []

    def _starts_series(self, name: str) -> bool:
        if heading(name).remark is not None or "problem" in self.given:
            return True
        numbers = np.array(list(map(to_number, distinct(self.sheet.columns[name])[1])), float)
        if has_fractions(numbers):
            return suggested_role(name) != "problem" or len(name) == 1
        # Beside a full shape, whole numbers are an argument only if they recur and make rows unique.
        is_argument = len(self._groups()[1]) < self.sheet.rows == len(self._groups(name)[1]) > len(numbers)
        return self.has_shape and suggested_role(name) is None and not is_argument

    # Names.

    def _name_columns(self) -> list[str]:
        """The columns that are called as algorithms' names are, the likeliest first."""
        spellings = [f"{word}{ending}" for word in NAMES for ending in ("", "_name", "_id")]
        spellings += [*(f"kernel_{word}" for word in NAMES), "name"]
        found = {snake(name): name for name in self.free if not has_fractions(self.sheet.typed(name))}
        models = (
            name
            for name in self._models()
            if name in self.free and are_implementations(distinct(self.sheet.typed(name))[1])
        )
        return [*(found[spelling] for spelling in spellings if spelling in found), *models]

    def _models(self) -> list[str]:
        """A `model` is mostly the workload, but may be a version of one. Only its values can tell."""
        return [name for name in self.sheet.left() if snake(name) in ("model", "model_name")]

    def _likeliest_name(self) -> list[str]:
        """A `kernel` that several backends or the like have run is the operation, and they are the rivals."""
        first, *others = self._name_columns() or [""]
        if self.has_shape or not snake(first).startswith("kernel") or "problem" in self.given:
            return [first] if first else []
        for other in others:
            is_text = self.sheet.typed(other).dtype == "category"
            if is_text and not snake(other).startswith(("config", "name")) and self._is_crossed(first, other):
                if snake(other).startswith("variant") and self._count(first) > 1:
                    raise self.sheet.error(
                        f"may compare its values of {first!r}, or of {other!r} for each of them; "
                        f"pass algorithm={[first, other]} or algorithm={other!r}"
                    )
                return [other]
        return [first]

    def _named_like_problem(self) -> list[str]:
        names = [] if "problem" in self.given else self.free
        return [name for name in names if suggested_role(name) == "problem"]

    def _unlabelled_names(self) -> list[str]:
        """With no column called so, the names are in the text that differs within a problem, if any does."""
        problem = [name for name in self._named_like_problem() if not self._looks_measured(name)]
        texts = (name for name in self.free if self.sheet.typed(name).dtype == "category")
        found = [name for name in texts if suggested_role(name) is None and self._varies(name, *problem)]
        several = len(found) > 1 and self._varies(found[1], *problem, found[0])
        if several and not self.has_shape and "problem" not in self.given:
            raise self.sheet.error(
                f"may have its algorithms' names in {' or '.join(found[:5])}; "
                f"pass algorithm={found[-1]!r}, or whichever it is"
            )
        return found[:1]

    def _demote_name(self) -> None:
        """The columns of times name the algorithms, so the column of names at most qualifies them."""
        name, self.roles.name = str(self.roles.name), None
        if "algorithm" not in self.given and not self._varies(name, *self._named_like_problem()):
            return
        if "algorithm" in self.given or "time" in self.given:
            self.roles.settings.append(name)
        elif snake(name) in self._unclear_names:
            self.roles.problem.append(name)
        else:  # `impl,fwd_ms,bwd_ms` compares implementations, and not a forward with a backward pass.
            raise timed.ambiguity(self.roles.series, self.sheet)

    @property
    def _unclear_names(self) -> tuple[str, ...]:
        """Beside other names of algorithms, a `name` may be the problem's, and a `kernel` the operation."""
        return ("name",) if self.has_shape else ("name", "kernel", "kernel_name")

    # Problems and settings.

    def _is_named_problem(self, name: str) -> bool:
        if has_two_meanings(name) and not self.has_shape and self._is_given_to_rivals(name):
            return True
        if suggested_role(name) != "problem":
            return False
        if self.has_shape and not (self._is_wide or self._tells_rows_apart(name)):
            return False
        # `code_size` is a result: no two algorithms share it, and so it would leave nothing to compare.
        others = [other for other in self._named_like_problem() if other != name]
        splits_contests = (others or self.has_shape) and self._varies(name, *others)
        return not splits_contests or self._is_shared(name)

    def _is_given_to_rivals(self, name: str) -> bool:
        is_filled = not pd.isna(self.sheet.typed(name)).any()
        return self._has_rivals and is_filled and self._count(name) > 1 and self._is_shared(name)

    def _is_named_setting(self, name: str) -> bool:
        is_second_name = name in self._name_columns() and snake(name) not in self._unclear_names
        return (suggested_role(name) == "setting" or is_second_name) and self._tells_rows_apart(name)

    def _place_by_values(self, name: str) -> None:
        roles, suggested = self.roles, suggested_role(name)
        lacks_problem = not (self.has_shape or roles.problem or "problem" in self.given)
        if suggested == "other" or (
            self._looks_measured(name) and not (lacks_problem and name == self.free[0])
        ):
            return
        may_be_problem = (
            "problem" not in self.given and suggested != "setting" and not self._follows_settings(name)
        )
        if not self._tells_rows_apart(name, *roles.settings):
            if may_be_problem and not self.has_shape and self._describes_problem(name):
                roles.problem.append(name)
        elif may_be_problem and self._is_shared(name) and (self._is_wide or not self.has_shape):
            roles.problem.append(name)
        elif "settings" not in self.given:
            if may_be_problem and self._has_rivals and self._is_shared(name):
                self._refuse_if_winner_depends_on(name)
            roles.settings.append(name)

    def _position(self, name: str) -> int:
        return list(self.sheet.columns).index(name)

    def _follows_times(self, name: str) -> bool:
        times = [self._position(each.column) for series in self.roles.series for each in series.columns]
        return self._position(name) > min(times, default=0)

    def _follows_settings(self, name: str) -> bool:
        """A tuner's table has no rivals to go by. It lists the problem, and then the settings."""
        roles = self.roles
        if self._has_rivals or self._is_wide or not (roles.problem and roles.settings):
            return False
        if not is_numeric(self.sheet.typed(name)):
            return False
        first_setting = min(map(self._position, roles.settings))
        return max(map(self._position, roles.problem)) < first_setting < self._position(name)

    def _describes_problem(self, name: str) -> bool:
        """A column that follows from the problem adds nothing here, but may tell these rows from others."""
        if self._follows_times(name):
            return False
        is_only_size = self._is_wide and not self.roles.problem
        return is_only_size or (self._count(name) > 1 and not self._varies(name))

    # Where the winner would depend on a guess.

    def _winning_rows(self, *within: str) -> np.ndarray:
        """The fastest row of each problem, or of each part of one that agrees in the columns `within`."""
        first = self.roles.series[0].columns[0]
        values = timed.measured(first, self.sheet)[first.measure]
        costs = pd.Series(values if first.measure == "time_ms" else -values).dropna()
        return costs.groupby(self._groups(*within)[0][costs.index]).idxmin().to_numpy(int)

    def _refuse_if_winner_depends_on(self, name: str) -> None:
        """Several algorithms were tried with each value of a column. Is it a setting, or a problem's?"""
        roles, sheet = self.roles, self.sheet
        if not roles.series:
            return
        rows = self._winning_rows(name)
        winners = pd.Series(self._codes(str(roles.name))[rows])
        if (winners.groupby(self._groups()[0][rows]).nunique() > 1).any():
            raise sheet.error(
                f"has a column {name!r} on which the winner depends; pass problem={name!r} if it is part of "
                f"the problem, or settings={[*roles.settings, name]} if it is an algorithm's to choose"
            )

    def _refuse_totals(self) -> None:
        """`total_ms` may be of all of a row's calls, and then rows with fewer calls would win."""
        totals = [each.column for each in self.roles.series[0].columns if "total" in each.owner]
        for name in self.free if totals and "time" not in self.given else ():
            if re.fullmatch(CALLS, snake(name)) and self._varies(name):
                raise self.sheet.error(
                    f"may have in {totals[0]!r} the time of all {name!r}, which differ between rivals; "
                    f"divide by them, or pass time={totals[0]!r} if it is the time of one call"
                )

    def _refuse_unread_checks(self) -> None:
        """A result of yes or no, in which a winner says no and a rival yes, may be a check by any name."""
        if self.roles.checks or "check" in self.given:
            return
        for name in self.free:
            if name in self.roles.by_column() or not self._follows_times(name) or suggested_role(name):
                continue
            codes, cells = distinct(self.sheet.typed(name))
            if len(cells) != 2 or {truth_of(spell(cell) or "") for cell in cells} != {True, False}:
                continue
            says_no = codes == [truth_of(spell(cell) or "") for cell in cells].index(False)
            problems, winners = self._groups()[0], self._winning_rows()
            if np.isin(problems[winners[says_no[winners]]], problems[~says_no]).any():
                raise self.sheet.error(
                    f"has a column {name!r} that says no of a winner; pass check={name!r} if such a result "
                    f"is wrong, or else other={name!r}"
                )
