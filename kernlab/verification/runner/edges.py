"""Values beyond those of the user's inputs: other signs, constants, scalars, indices, masks and magnitudes.

A right kernel may count on some of what these change. Such a case is first run aside, and becomes part of
the trial only if the kernel is to blame.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

import numpy as np

from kernlab.display.text import join, show
from kernlab.numerics.arrays import format_of
from kernlab.verification.runner.arguments import Arguments
from kernlab.verification.runner.arrays import is_numeric, quietly, real, same, sample
from kernlab.verification.runner.cases import added_oracle, run_added
from kernlab.verification.runner.gradients import is_gradient
from kernlab.verification.runner.indices import DistinctIndices, reversed_ranges
from kernlab.verification.runner.magnitudes import later_overflows, magnifications
from kernlab.verification.runner.observation import Inputs, Observation
from kernlab.verification.runner.oracle import Oracle
from kernlab.verification.runner.pairs import Pair
from kernlab.verification.runner.relations import read_only_by_kernel, tied_to_its_draw
from kernlab.verification.runner.scalars import Scalar, scalars_of
from kernlab.verification.runner.session import Case
from kernlab.verification.runner.swap import call_replacement
from kernlab.verification.runner.torch_modes import writing_in_order
from kernlab.verification.runner.trial import Checked, Trial
from kernlab.verification.runner.variations import Change, Variations

_MOST_SCALARS = 12  # More than an optimizer's step takes. Beyond that they are data, or a configuration.


class Edges:
    """Goes on from a trial's first case, until a case fails."""

    def __init__(self, trial: Trial, first: Checked, variations: Variations) -> None:
        self._trial, self._first, self._variations = trial, first, variations
        self._arguments = first.case.inputs.arguments
        self._written = set(first.oracle.want.inputs)  # Such as a counter, or a sum that starts from 0.

    def run(self, overflow: bool) -> None:
        """`overflow` is for the test of a whole candidate on very large values in its first input."""
        if self._trial.failed:
            return
        variations, outputs = self._variations, self._first.oracle.want.outputs.values()
        with quietly():
            self._run_together_or_apart(variations.both_signs(), "with both signs in {}")
            self._run_together_or_apart(variations.without_constants(), "with {} no longer constant")
            for about, arguments in variations.one_sign(list(filter(is_numeric, outputs))):
                run_added(self._trial, arguments, f"with only {about}", edge=True)
            self._vary_scalars()
            self._reverse_ranges()
            self._repeat_indices()
            self._pad()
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

    def _has_same_results(self, aside: Trial) -> bool:
        """Whether the optimised side has ignored what was changed."""
        got, before = aside.first and aside.first.got, self._first.got
        return bool(got and before and got.results.keys().isdisjoint(got.differences(before)))

    def _fails(self, arguments: Arguments) -> bool:
        """Whether the optimised side is wrong or raises, on inputs that the reference takes."""
        case = self._case(arguments)
        oracle, aside = added_oracle(self._trial, case), Trial(self._trial.session, self._trial.kernels)
        if oracle:
            aside.run(case, oracle)
        return aside.failed

    def dependent_input(self, draws: Sequence[Arguments]) -> str | None:
        """One that the kernel counts on to fit the others. `draws` are inputs that it has not seen."""
        with quietly():
            name = read_only_by_kernel(self._variations, self._reference_on, self._fails)
            # If both sides read it, the kernel may as well lack a branch that only mixed inputs reach.
            if name or self._trial.session.settings.edges:
                return name
            return tied_to_its_draw(draws, self._fails)

    def _vary_scalars(self) -> None:
        """Each alone; then together, since a 0 may hide a fault in another."""
        left_alone = self._variations.masks | self._written
        scalars = [each for each in scalars_of(self._arguments) if each.name not in left_alone]
        passed = {}
        for scalar in filter(self._is_quantity, scalars[:_MOST_SCALARS]):
            if (value := self._vary(scalar)) is not None:
                passed[scalar.name] = value
        if len(passed) > 1 and (aside := self._run_with(passed)) and aside.failed:
            self._blame(aside)

    def _is_quantity(self, scalar: Scalar) -> bool:
        if scalar.probes is None:
            return True
        one, other = (self._reference_on(self._with({scalar.name: each})) for each in scalar.probes)
        return bool(one and other and one.differences(other))

    def _with(self, numbers: Mapping[str, float]) -> Arguments:
        arguments = self._arguments
        for name, number in numbers.items():
            arguments = arguments.with_number(name, number)
        return arguments

    def _run_with(self, numbers: Mapping[str, float]) -> Trial | None:
        about = join((f"{name} = {show(number)}" for name, number in numbers.items()), 3)
        return self._run_aside(self._with(numbers), f"with {about}")

    def _vary(self, scalar: Scalar) -> float | None:
        """Returns a value that passes. The kernel is blamed if it is wrong on all that both sides take."""
        failed = None
        for value in scalar.near:
            aside = self._run_with({scalar.name: value})
            if aside and not aside.failed:
                if self._has_same_results(aside):  # As with a cap that no value reaches.
                    self._blame_if_ignored(scalar)
                return value
            if (
                aside
                and aside.failure
                and scalar.is_tiny
                and not self._is_wrong_where_it_counts(aside.failure)
            ):
                return None
            failed = failed or aside
        if failed:
            self._blame(failed)
        elif not scalar.near:
            self._blame_if_ignored(scalar)
        return None

    def _is_wrong_where_it_counts(self, failure: Checked) -> bool:
        """Whether a forward result is wrong that the change has moved in the reference."""
        moved = failure.oracle.want.differences(self._first.oracle.want)
        wrong = [pair.name for pair in failure.judgement.pairs if pair.wrong]
        return any(not is_gradient(name) for name in moved if name in wrong)

    def _blame_if_ignored(self, scalar: Scalar) -> None:
        aside = self._run_with({scalar.name: scalar.far})
        if aside and aside.failed and self._has_same_results(aside):
            self._blame(aside)

    def _reverse_ranges(self) -> None:
        """Indices that count up, as a new block table's do, hide a kernel that never reads them."""
        for name, arguments in reversed_ranges(self._arguments):
            aside = None if name in self._written else self._run_aside(arguments, f"with {name} reversed")
            if aside and aside.failed:
                self._blame(aside)

    def _repeat_indices(self) -> None:
        indices = DistinctIndices(self._arguments, self._trial.session.subject.reference)
        if not indices:
            return
        aside = self._run_aside(indices.repeated(), f"with repeated indices in {join(indices.names, 3)}")
        if not (aside and aside.failure) or self._drops_repeats(indices):
            return
        # A kernel that is wrong on these too counts on their order, as on sorted ones.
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

    def _pad(self) -> None:
        """What a kernel gives at padded places is its own affair, but it must not ignore the padding."""
        for name, arguments, length in self._variations.with_padding():
            aside = None if name in self._written else self._run_aside(arguments, f"with padding in {name}")
            if aside and aside.failure:
                results = aside.failure.oracle.want.results.values()
                if self._has_same_results(aside) or not any(length in each.shape for each in results):
                    self._blame(aside)

    def _magnify(self, overflow: bool) -> None:
        variations, reference = self._variations, self._reference_on
        for magnified in chain(
            magnifications(variations, reference, overflow), later_overflows(variations, reference)
        ):
            case = self._case(magnified.arguments, f"with {magnified.about}")
            oracle = None if self._trial.failed else added_oracle(self._trial, case)
            if oracle is None:
                continue
            got = self._trial.observe(case, oracle, call_replacement)
            if isinstance(got, Exception):
                self._blame_if_crashed(case, oracle, got)
            elif magnified.counts(got, oracle.want):
                self._trial.add(case, oracle, got)
