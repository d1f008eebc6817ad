"""Values beyond those of the user's inputs: other signs, constants, scalars, indices, masks and magnitudes.

A right kernel may count on some of what these change. Such a case is first run aside, and becomes part of
the trial only if the kernel is to blame.
"""

import math
from collections.abc import Iterable
from numbers import Integral
from typing import SupportsFloat, cast

import numpy as np

from kernlab.display.text import join, show
from kernlab.numerics.arrays import format_of
from kernlab.verification.runner.arguments import Arguments
from kernlab.verification.runner.arrays import is_numeric, on_host, quietly, real, same, sample
from kernlab.verification.runner.cases import added_oracle, run_added
from kernlab.verification.runner.graph import is_array
from kernlab.verification.runner.indices import DistinctIndices
from kernlab.verification.runner.magnitudes import magnifications
from kernlab.verification.runner.observation import Inputs, Observation
from kernlab.verification.runner.oracle import Oracle
from kernlab.verification.runner.pairs import Pair
from kernlab.verification.runner.session import Case
from kernlab.verification.runner.swap import call_replacement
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
        self._written = set(first.oracle.want.inputs)  # Such as a counter, or a sum that starts from 0.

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
        if not aside.raised:
            return aside
        self._blame_if_crashed(case, oracle, RuntimeError(aside.output.reason))
        return None

    def _blame_if_crashed(self, case: Case, oracle: Oracle, error: Exception) -> None:
        if self._trial.session.device_failed():
            self._trial.add(case, oracle, error)

    def _blame(self, aside: Trial) -> None:
        assert aside.failure is not None
        self._trial.run(aside.failure.case, aside.failure.oracle)

    def _vary_scalars(self) -> None:
        """One at a time. A kernel is blamed if it is wrong on every other value that both sides take."""
        shapes = [tuple(array.shape) for array in self._arguments.arrays().values()]
        sizes = {size for shape in shapes for size in (*shape, math.prod(shape))}
        left_alone = self._variations.masks | self._written
        given = {name: each for name, each in self._arguments.numbers().items() if name not in left_alone}
        choices = {name: others for name, each in given.items() if (others := _other_values(each, sizes))}
        for name in list(choices)[:_MOST_SCALARS]:
            if not isinstance(given[name], Integral) or self._is_quantity(name):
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
        low, high = (self._reference_on(self._arguments.with_number(name, each)) for each in (0.25, 0.5))
        return bool(low and high and low.differences(high))

    def _repeat_indices(self) -> None:
        indices = DistinctIndices(self._arguments, self._trial.session.subject.reference)
        if not indices:
            return
        aside = self._run_aside(indices.repeated(), f"with repeated indices in {join(indices.names, 3)}")
        if not (aside and aside.failure) or self._drops_repeats(indices):
            return
        # A kernel that is wrong on these too counts on their order, as on that of positions.
        control = self._run_aside(indices.reversed())
        if not (control and control.first) or control.failed:
            return
        wrong = aside.failure.judgement.worst
        if not (wrong and wrong.wrong and self._only_arranges(wrong, control.first.oracle.want)):
            self._blame(aside)

    def _only_arranges(self, wrong: Pair, reversed_order: Observation) -> bool:
        """Whether a result is a ranking, whose ties may go either way, or an input in another order."""
        usual = self._first.oracle.want.results.get(wrong.name)
        if usual is None:
            return False
        if format_of(usual).exact:  # Counts do not depend on the order.
            return not same(usual, reversed_order.results.get(wrong.name))
        inputs = filter(is_numeric, self._first.case.inputs.leaves.values())
        return any(
            each.size == usual.size and np.isin(sample(wrong.ref), real(each)).all() for each in inputs
        )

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
            if name in self._written:
                continue
            aside = self._run_aside(arguments, f"with the last quarter of {name} masked")
            got, before = aside and aside.failure and aside.failure.got, self._first.got
            if aside and got and before:
                length = self._arguments.arrays()[name].shape[-1]
                has_padded_places = any(length in each.shape for each in got.results.values())
                if not has_padded_places or got.results.keys().isdisjoint(got.differences(before)):
                    self._blame(aside)

    def _magnify(self, overflow: bool) -> None:
        for magnified in magnifications(self._variations, self._reference_on, overflow):
            case = self._case(magnified.arguments, f"with {magnified.about}")
            oracle = None if self._trial.failed else added_oracle(self._trial, case)
            if oracle is None:
                continue
            got = self._trial.observe(case, oracle, call_replacement)
            if isinstance(got, Exception):
                self._blame_if_crashed(case, oracle, got)
            elif magnified.counts(got, oracle.want):
                self._trial.add(case, oracle, got)


def _other_values(scalar: object, sizes: set[int]) -> tuple[float, ...]:
    """What to try in a scalar's place. `sizes` are the lengths and sizes of the arrays beside it."""
    if isinstance(scalar, bool | np.bool_) or (is_array(scalar) and format_of(scalar).kind != "float"):
        return ()
    if isinstance(scalar, Integral):
        whole = int(scalar)
        if whole in sizes:  # It may be a size, and a larger one would send a kernel out of bounds.
            return (0,) if whole == 1 else ()
        return (whole + 1,) if whole in (0, 1) else (whole - 1,)
    number = float(on_host(scalar).ravel()[0] if is_array(scalar) else cast(SupportsFloat, scalar))
    if number == 0:
        return 0.25, 1.0
    if not math.isfinite(number):
        return ()
    # A whole float may be a count, which a kernel may take as an integer.
    return (_SHRINK * number, 2 * number) if number.is_integer() else (_SHRINK * number,)
