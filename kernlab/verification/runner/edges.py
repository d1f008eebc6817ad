"""Values beyond those of the user's inputs: other signs, constants, scalars, indices, masks and magnitudes.

A right kernel may count on some of what these change. Such a case is first run aside, and becomes part of
the trial only if the kernel is to blame.
"""

import math
from collections.abc import Iterable
from numbers import Integral

import numpy as np

from kernlab.display.text import join, show
from kernlab.numerics.arrays import format_of
from kernlab.verification.runner.arguments import Arguments
from kernlab.verification.runner.arrays import is_numeric, on_host, quietly, same
from kernlab.verification.runner.cases import added_oracle, run_added
from kernlab.verification.runner.graph import is_array
from kernlab.verification.runner.indices import DistinctIndices
from kernlab.verification.runner.magnitudes import magnifications
from kernlab.verification.runner.observation import Inputs, Observation
from kernlab.verification.runner.session import Case
from kernlab.verification.runner.torch_modes import writing_in_order
from kernlab.verification.runner.trial import Checked, Trial
from kernlab.verification.runner.variations import Change, Variations

_MOST_SCALARS = 12  # More than an optimizer's step takes. Beyond that they are data, or a configuration.
_SHRINK = 0.75  # It keeps a share a share, and shows in 16 bits.


class Edges:
    """Goes on from a trial's first case, until a case fails."""

    def __init__(self, trial: Trial, first: Checked, variations: Variations) -> None:
        self._trial, self._first, self._variations = trial, first, variations
        self._arguments = first.case.inputs.arguments

    def run(self, overflow: bool) -> None:
        """`overflow` is for the test of a whole candidate on very large values."""
        variations, outputs = self._variations, self._first.oracle.want.outputs.values()
        with quietly():
            self._run_together_or_apart(variations.both_signs(), "with both signs in {}")
            self._run_together_or_apart(variations.without_constants(), "with {} no longer constant")
            for about, arguments in variations.one_sign(list(filter(is_numeric, outputs))):
                run_added(self._trial, arguments, f"with only {about}", edge=True)
            self._vary_scalars()
            self._repeat_indices()
            self._pad_masks()
            if self._trial.failed:
                return
            if self._trial.whole:
                self._magnify(overflow)
            else:
                self._trial.magnify_layers()

    def _run_together_or_apart(self, changes: Iterable[Change], about: str) -> None:
        """The first change is to all inputs at once. The others are run only if the reference refuses it."""
        for at, (names, arguments) in enumerate(changes):
            if run_added(self._trial, arguments, about.format(join(names, 3)), edge=True) and at == 0:
                return

    def _case(self, arguments: Arguments, about: str = "") -> Case:
        return Case(Inputs(arguments, self._first.case.inputs.rng), about, added=True, edge=True)

    def _reference_on(self, arguments: Arguments) -> Observation | None:
        oracle = added_oracle(self._trial, self._case(arguments))
        return oracle.want if oracle else None

    def _run_aside(self, arguments: Arguments | None, about: str = "") -> Trial | None:
        """A trial of this case alone. None if either side refuses it, which is no wrong answer."""
        if arguments is None or self._trial.failed:
            return None
        session, case = self._trial.session, self._case(arguments, about)
        oracle = added_oracle(self._trial, case)
        if oracle is None:
            return None
        aside = Trial(session, self._trial.kernels)
        aside.run(case, oracle)
        if aside.raised and session.device_failed():  # That is a crash, and no refusal.
            self._trial.add(case, oracle, RuntimeError(aside.output.reason))
        return None if aside.raised else aside

    def _blame(self, aside: Trial) -> None:
        assert aside.failure is not None
        self._trial.run(aside.failure.case, aside.failure.oracle)

    def _vary_scalars(self) -> None:
        """One at a time. A kernel is blamed if it is wrong on every other value that both sides take."""
        numbers = {name: _as_number(each) for name, each in self._arguments.numbers().items()}
        choices = {
            name: _other_values(numbers[name]) for name in numbers if name not in self._variations.masks
        }
        for name in [name for name, others in choices.items() if others][:_MOST_SCALARS]:
            if not isinstance(numbers[name], int) or self._is_quantity(name):
                self._vary_scalar(name, choices[name])

    def _vary_scalar(self, name: str, others: Iterable[float]) -> None:
        failed = None
        for other in others:
            aside = self._run_aside(self._arguments.with_number(name, other), f"with {name} = {show(other)}")
            if aside and not aside.failed:
                return
            failed = failed or aside
        if failed:
            self._blame(failed)

    def _is_quantity(self, name: str) -> bool:
        """Whether an integer is a factor or a term. Unlike an axis or a flag, that can be a fraction."""
        has_axis_of_1 = any(1 in array.shape for array in self._arguments.arrays().values())
        if self._arguments.numbers()[name] == 1 and has_axis_of_1:  # It may be that length, as a divisor.
            return False
        low, high = (self._reference_on(self._arguments.with_number(name, each)) for each in (0.25, 0.5))
        return bool(low and high and low.differences(high))

    def _repeat_indices(self) -> None:
        indices = DistinctIndices(self._arguments, self._trial.session.subject.reference)
        if not indices:
            return
        aside = self._run_aside(indices.repeated(), f"with repeated indices in {join(indices.names, 3)}")
        if not (aside and aside.failed) or self._drops_repeats(indices):
            return
        # A kernel that is wrong on these too counts on their order, as on that of positions.
        control = self._run_aside(indices.reversed())
        if control and not control.failed:
            self._blame(aside)

    def _drops_repeats(self, indices: DistinctIndices) -> bool:
        """Whether the reference lets one of two writes win, so that no one answer is right for repeats.

        Then it makes no difference which later index an earlier one repeats.
        """
        with writing_in_order():
            one, other = (self._reference_on(indices.repeated(part)) for part in (1, 2))
        if one is None or other is None:
            return True
        usual, others = self._first.oracle.want.results, other.results
        return any(
            same(each, others.get(name)) and not same(each, usual.get(name))
            for name, each in one.results.items()
        )

    def _pad_masks(self) -> None:
        """What a kernel gives at padded places is its own affair, but it must not ignore the mask."""
        for name, arguments in self._variations.with_padding():
            aside = self._run_aside(arguments, f"with the last quarter of {name} masked")
            got, before = aside and aside.failure and aside.failure.got, self._first.got
            if aside and got and before:
                length = self._arguments.arrays()[name].shape[-1]
                has_padded_places = any(length in each.shape for each in got.results.values())
                if not has_padded_places or got.results.keys().isdisjoint(got.differences(before)):
                    self._blame(aside)

    def _magnify(self, overflow: bool) -> None:
        for magnified in magnifications(self._variations, self._reference_on, overflow):
            aside = self._run_aside(magnified.arguments, f"with {magnified.about}")
            failure = aside and aside.failure
            if aside and failure and failure.got and magnified.counts(failure.got, failure.oracle.want):
                self._blame(aside)


def _as_number(value: object) -> float | None:
    """None for a flag, and for an array of integers, which cannot be given a fraction."""
    if is_array(value):
        return float(on_host(value).ravel()[0]) if format_of(value).kind == "float" else None
    if isinstance(value, bool | np.bool_):
        return None
    return int(value) if isinstance(value, Integral) else float(value)  # type: ignore[arg-type]


def _other_values(number: float | None) -> tuple[float, ...]:
    """A whole float also gets a whole value, since it may be a count. Other integers are mostly sizes."""
    if number is None or not math.isfinite(number):
        return ()
    if isinstance(number, int):
        return (number + 1,) if number in (0, 1) else ()
    if number == 0:
        return 0.25, 1.0
    return (_SHRINK * number, 2 * number) if number.is_integer() else (_SHRINK * number,)
