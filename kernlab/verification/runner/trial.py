"""Runs of the optimised side, with some kernels in place or as a whole candidate, and what they show."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

from kernlab.display.text import count, join
from kernlab.verification.runner.arguments import Arguments
from kernlab.verification.runner.arrays import same
from kernlab.verification.runner.gradients import is_gradient
from kernlab.verification.runner.judge import Judgement, judge, unchanged_pairs
from kernlab.verification.runner.layers import LayerChecks, Tally
from kernlab.verification.runner.observation import Observation
from kernlab.verification.runner.oracle import Oracle
from kernlab.verification.runner.parts import Substitution, path_kind, twin_sites
from kernlab.verification.runner.perturbation import Perturbation
from kernlab.verification.runner.session import Case, Session
from kernlab.verification.runner.swap import Handler, Site, call_replacement, describe
from kernlab.verification.tables import ERROR, FAIL, INCONCLUSIVE, PASS

GRAVEST_FIRST = (ERROR, FAIL, INCONCLUSIVE, PASS)


def finite(value: float | None) -> float | None:
    """The error of a NaN is not a size."""
    return value if value is not None and math.isfinite(value) else None


class Checked(NamedTuple):
    """A case that has been run. `got` is None if the optimised side raised."""

    case: Case
    oracle: Oracle
    got: Observation | None
    judgement: Judgement


class KernelVerdict(NamedTuple):
    verdict: str
    reason: str | None = None
    layer: str | None = None  # The first that is wrong.


class DifferingTwin(NamedTuple):
    site: Site  # The candidate's layer, in the reference.
    reason: str | None


class _Errors(NamedTuple):
    largest: float
    total: float
    size: int
    has_nan: bool
    has_inf: bool


class Trial:
    def __init__(self, session: Session, kernels: Sequence[Substitution]) -> None:
        self.session, self.kernels, self.layers = session, kernels, LayerChecks(session)
        self.sites = [site for kernel in kernels for site in kernel.sites]
        self.whole = session.subject.candidate is not None
        self.output = Judgement(PASS)  # On the model's output: the gravest so far.
        self.calls: dict[Site, int] = {}  # The most in one run of the model.
        self.deterministic: bool | None = None
        self.changes_inputs = self.has_gradients = self.reuses_memory = False
        self.first: Checked | None = None
        self.failure: Checked | None = None  # The first case that failed.
        self.notes: list[str] = []
        self._errors: list[_Errors] = []

    @property
    def failed(self) -> bool:
        return self.output.verdict in (FAIL, ERROR) or any(
            each.failed for each in self.layers.tallies.values()
        )

    @property
    def raised(self) -> bool:
        verdicts = [self.output.verdict, *(each.verdict for each in self.layers.tallies.values())]
        return ERROR in verdicts or any(kernel.raised for kernel in self.kernels)

    def run(self, case: Case, oracle: Oracle) -> Checked:
        """One case, with every layer checked. The first also sees that all weights are untouched."""
        for tally in self.layers.tallies.values():
            tally.calls = 0
        got = self.observe(case, oracle, self.layers, thorough=self.first is None and not case.edge)
        for site, tally in self.layers.tallies.items():
            if case.earlier is None or site not in self.calls:
                self.calls[site] = max(self.calls.get(site, 0), tally.calls)
        checked = self.add(case, oracle, got, layers_checked=True)
        self.first = self.first or checked
        return checked

    def repeat(
        self,
        about: str,
        *,
        thorough: bool = False,
        strided_gradients: bool = False,
        later: Arguments | None = None,
    ) -> None:
        """Run the first case once more, in new arrays, and judge the output if it is another one."""
        if self.first is None or self.first.got is None:
            return
        case, oracle, before = self.first.case, self.first.oracle, self.first.got
        if oracle.want.rng.equals(case.inputs.rng):  # A candidate that draws must not get the same again.
            case = dataclasses.replace(case, inputs=dataclasses.replace(case.inputs, rng=before.rng))
        case = dataclasses.replace(
            case, about=about, edge=later is not None, later=later, strided_gradients=strided_gradients
        )
        got = self.observe(case, oracle, call_replacement, thorough)
        if isinstance(got, Observation):
            differing = got.differences(before)
            # PyTorch's own backward kernels add in any order.
            self.deterministic = all(map(is_gradient, differing)) and self.deterministic is not False
            if self.failed or not (differing or self.session.patched):
                return
        self.add(case, oracle, got)

    def magnify_layers(self) -> None:
        """Call each kind of replacement once more, on larger values than the model gives it."""
        if self.first is None or self.failed:
            return
        self.session.reset()
        with self.session.running(self.sites, self.layers):
            about = self.layers.magnify(overflow=True)
        if about:
            self.failure = self.first._replace(
                case=dataclasses.replace(self.first.case, about=about, edge=True)
            )

    def add(
        self, case: Case, oracle: Oracle, got: Observation | Exception, layers_checked: bool = False
    ) -> Checked:
        """Judge what a run of the model did, or raised."""
        if isinstance(got, Exception):
            reason = f"the {'candidate' if self.whole else 'model'} raised {describe(got)}"
            return self._record(Checked(case, oracle, None, Judgement(ERROR, reason)))
        # Backward passes are dear. Where layers are checked, `_is_near_tie` settles a near miss in one run.
        patient = not self.failed and not (self.sites and oracle.want.has_gradients)
        judgement = judge(got, oracle, self.session.settings, whole=True, patient=patient)
        checked = Checked(case, oracle, got, judgement)
        is_near_tie = judgement.verdict == FAIL and self._is_near_tie(checked, layers_checked)
        if judgement.verdict == FAIL and not (is_near_tie or patient or self.failed):
            # That run does not show a tie inside a kernel's own backward pass.
            judgement = judge(got, oracle, self.session.settings, whole=True, patient=True)
            checked = checked._replace(judgement=judgement)
        if is_near_tie:
            judgement.verdict, judgement.pairs = INCONCLUSIVE, []
            judgement.reason = f"rounding errors tip a near tie in the model, so that {judgement.reason}"
        elif judgement.verdict == FAIL and self._is_stale(checked):
            judgement.reason = f"its answer stays as it was: {judgement.reason}"
        if spoilt := self._spoilt(got, oracle):
            judgement.verdict, judgement.reason = FAIL, f"it changes {join(spoilt, 3)}"
            judgement.pairs += unchanged_pairs(spoilt[0], got.state[spoilt[0]], got.saved[spoilt[0]].values)
        elif patched := sorted(self.session.patched):
            judgement.verdict = FAIL
            judgement.reason = f"it replaces {join(patched, 3)}, which the reference may use (now undone)"
        elif judgement.verdict != FAIL and (sharing := self._shared_memory(checked)):
            judgement.verdict, judgement.reason, self.reuses_memory = FAIL, sharing, True
        return self._record(checked)

    def observe(
        self, case: Case, oracle: Oracle, handler: Handler, thorough: bool = False
    ) -> Observation | Exception:
        """What the optimised side does or raises, unjudged."""
        try:
            return self.session.observe(case, oracle, self.sites, handler, thorough=thorough)
        except Exception as error:
            return error

    def _is_stale(self, checked: Checked) -> bool:
        first, worst = self.first, checked.judgement.worst
        if not (first and first.got and worst and worst.wrong) or checked.oracle is first.oracle:
            return False
        return worst.name in first.got.outputs and same(worst.out, first.got.values[worst.name])

    def _shared_memory(self, checked: Checked) -> str | None:
        """How an array can change behind the caller's back, if with the reference it cannot."""
        got, want, first = checked.got, checked.oracle.want, self.first
        if got is None or checked.case.edge:  # At an edge such as size 1, a view is a fair short cut.
            return None
        spoils_gradient = got.changes_output_gradient and not want.changes_output_gradient
        if spoils_gradient and self.whole and self.session.settings.edges:
            return (
                "its backward pass overwrites the gradient that it is given, which autograd may share with "
                "another branch; if it never has one, pass `edges=False`"
            )
        copies = {name.keys for name in want.spans}
        for name, given in got.views.items():
            if name.keys in copies and given not in want.inputs:
                return f"{name} shares memory with {given}, where the reference returns a copy"
        if first and first.got:
            reused = {name.keys for name in want.overwrites(first.oracle.want)}
            for name in got.overwrites(first.got):
                if name.keys in copies - reused:
                    return (
                        f"it reuses the memory of {name}, so that a later call overwrites it; return a copy"
                    )
        return None

    def _spoilt(self, got: Observation, oracle: Oracle) -> list[str]:
        """The model's arrays that only the optimised side writes to."""
        session = self.session

        def foreign() -> list[str]:
            return [name for name, saved in got.saved.items() if saved.path not in session.writes]

        if foreign():  # A buffer may have held this input's values already.
            try:
                oracle.perturbed(Perturbation(0, gain=4))
            except Exception:
                return foreign()
        return foreign()

    def _record(self, checked: Checked) -> Checked:
        judgement, added = checked.judgement, checked.case.added
        self.changes_inputs |= bool(judgement.overwritten)
        self.has_gradients |= judgement.has_gradients
        if not (added and judgement.verdict == INCONCLUSIVE):  # The user's own inputs have shown more.
            self.output = max(self.output, judgement, key=_gravity)
        if self.failed:
            self.failure = self.failure or checked
        if not added or judgement.verdict == FAIL:
            forward = [pair for pair in judgement.pairs if pair.wrong or not is_gradient(pair.name)]
            for made in (pair.comparison for pair in forward):
                total = made.mean_abs_error * made.size
                self._errors.append(
                    _Errors(made.max_abs_error, total, made.size, made.nan_count > 0, made.inf_count > 0)
                )
        return checked

    def _is_near_tie(self, checked: Checked, layers_checked: bool) -> bool:
        """Whether a few rows are off only because right kernels round otherwise, as when a top-k flips."""
        case, oracle, got, judgement = checked
        wrong = [pair for pair in judgement.pairs if pair.wrong]
        if not (self.sites and wrong) or judgement.overwritten or self.session.settings.has_tolerance:
            return False
        for pair in wrong:
            if not math.isfinite(pair.max_error):
                return False
            # One flip reaches every row of a weight's gradient.
            if not is_gradient(pair.name) and pair.wrong_everywhere(oracle):
                return False
        if not layers_checked:
            again = self.observe(case, oracle, self.layers)
            if isinstance(again, Exception) or got is None or again.differences(got):
                return False
        if {each.verdict for each in self.layers.tallies.values()} != {PASS}:
            return False
        # Mending sets values right, but gradients still flow through the expert that a kernel chose.
        forward_only = not all(is_gradient(pair.name) for pair in wrong)
        return self._passes_with(self.sites, LayerChecks(self.session, mend=True), case, oracle, forward_only)

    def _passes_with(
        self, sites: Sequence[Site], handler: Handler, case: Case, oracle: Oracle, forward_only: bool = False
    ) -> bool:
        try:
            got = self.session.observe(case, oracle, sites, handler, optimised=False)
        except Exception:
            return False
        judgement = judge(got, oracle, self.session.settings, whole=True, patient=False)
        wrong = [pair.name for pair in judgement.pairs if pair.wrong]
        return judgement.verdict != FAIL or (forward_only and bool(wrong) and all(map(is_gradient, wrong)))

    def errors(self) -> dict[str, float | bool | None]:
        """The run's columns on its errors, over the outputs on the user's inputs, and all that is wrong."""
        errors, worst = self._errors, self.output.worst
        if not errors:
            return {}
        return {
            "max_abs_error": finite(max(each.largest for each in errors)),
            "mean_abs_error": finite(sum(each.total for each in errors) / sum(each.size for each in errors)),
            "has_nan": any(each.has_nan for each in errors),
            "has_inf": any(each.has_inf for each in errors),
            "rounding_noise": finite(worst.noise_share or None) if worst else None,
            "error_over_tolerance": worst.ratio if worst else None,
        }

    def tallies(self, kernel: Substitution) -> dict[Site, Tally]:
        return {site: tally for site, tally in self.layers.tallies.items() if site.kernel == kernel.name}

    def verdict(self, kernel: Substitution) -> KernelVerdict:
        """From the kernel's own calls."""
        tallies = self.tallies(kernel)
        if kernel.problem:
            return KernelVerdict(ERROR if kernel.raised else INCONCLUSIVE, kernel.problem)
        if not tallies:
            skipped = join((site.path for site in kernel.sites), 3)
            return KernelVerdict(INCONCLUSIVE, f"it never ran: the model does not call {skipped}")
        # A wrong shape in one layer makes the next one raise, so the first fault is the one to tell.
        if bad := [site for site, tally in tallies.items() if tally.failed]:
            first, where = tallies[bad[0]], bad[0].path
            if len(bad) > 1:
                where += f" (and {count(len(bad) - 1, 'more layer')})"
            return KernelVerdict(first.verdict, f"in {where}, {first.reason}", bad[0].path)
        doubtful = {site: tally for site, tally in tallies.items() if tally.verdict == INCONCLUSIVE}
        for site, tally in doubtful.items():
            if tally.settled or len(doubtful) == len(tallies):
                return KernelVerdict(INCONCLUSIVE, f"in {site.path}, {tally.reason}")
        # An expert that no token chose is like one that ran. A fused path skips whole kinds of part.
        ran, kinds = ({path_kind(site.path) for site in sites} for sites in (tallies, kernel.sites))
        if len(kinds) > 2 * len(ran):
            return KernelVerdict(INCONCLUSIVE, f"most of its parts never ran: {join(sorted(kinds - ran), 3)}")
        return KernelVerdict(PASS)

    def first_differing_twin(self, checked: Checked) -> DifferingTwin | None:
        """If a whole candidate is built like the reference, its first layer that does something else."""
        session, checks = self.session, LayerChecks(self.session)
        if sites := twin_sites(session.subject.reference, session.subject.candidate):
            try:
                session.observe(checked.case, checked.oracle, list(sites), checks)
            except Exception:  # A compiled candidate may not take stand-ins.
                return None
        about = None
        if session.settings.edges and not self.failed and not any(t.failed for t in checks.tallies.values()):
            session.reset()
            with session.running(list(sites), checks):
                about = checks.magnify(overflow=False)
        for site, tally in checks.tallies.items():
            if tally.verdict == FAIL:
                return DifferingTwin(sites[site], f"{about}, {tally.reason}" if about else tally.reason)
        return None

    def noise_hides(self, twin: Site, checked: Checked) -> bool:
        """Whether the reference passes with this layer of the candidate's. If not, others make up for it."""
        return self._passes_with([twin], call_replacement, checked.case, checked.oracle)


def _gravity(judgement: Judgement) -> tuple[int, bool, float]:
    ratio = judgement.worst.ratio if judgement.worst else -1
    return -GRAVEST_FIRST.index(judgement.verdict), not judgement.comparable, ratio
