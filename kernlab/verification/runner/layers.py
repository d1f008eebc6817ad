"""Checking each replacement, call by call, on the inputs that it really receives."""

import dataclasses
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import NamedTuple

from kernlab.verification.runner.arguments import Arguments, named_parts
from kernlab.verification.runner.arrays import assign, is_numeric, on_host, quietly, same, unversioned
from kernlab.verification.runner.gradients import Backward, grad_enabled, requires_grad
from kernlab.verification.runner.graph import is_array
from kernlab.verification.runner.judge import Judgement, judge
from kernlab.verification.runner.magnitudes import Magnified, later_overflows, magnifications
from kernlab.verification.runner.memory import poisoned
from kernlab.verification.runner.observation import Call, Inputs, Observation
from kernlab.verification.runner.oracle import Oracle
from kernlab.verification.runner.pairs import Pair
from kernlab.verification.runner.parts import path_kind
from kernlab.verification.runner.perturbation import Perturbation
from kernlab.verification.runner.relations import read_only_by_kernel
from kernlab.verification.runner.rng import RngState
from kernlab.verification.runner.session import Session
from kernlab.verification.runner.state import SavedArray, Snapshot, arrays_of
from kernlab.verification.runner.swap import (
    Handler,
    Site,
    call_original,
    call_replacement,
    describe,
    entry,
    inside_hooks,
)
from kernlab.verification.runner.variations import Variations
from kernlab.verification.tables import ERROR, FAIL, INCONCLUSIVE, PASS


@dataclass
class Tally:
    """What the calls at one site showed. One right call outweighs any that proved nothing."""

    calls: int = 0
    verdict: str = INCONCLUSIVE
    reason: str | None = None
    settled: bool = False  # No later call can make it pass.
    max_error: float | None = None
    ratio: float | None = None
    overwritten: list[str] = field(default_factory=list)  # Inputs that only the replacement changes.

    @property
    def failed(self) -> bool:
        return self.verdict in (FAIL, ERROR)

    def add(self, judgement: Judgement) -> None:
        self.calls += 1
        fails = judgement.verdict in (FAIL, ERROR)
        settles = fails or not judgement.comparable
        if (fails and not self.failed) or (not self.settled and (settles or self.verdict != PASS)):
            self.verdict, self.reason, self.settled = judgement.verdict, judgement.reason, settles
        self.overwritten = self.overwritten or judgement.overwritten
        for pair in judgement.pairs if judgement.comparable else ():
            self.ratio = max(self.ratio or 0.0, pair.ratio)
            self.max_error = max(self.max_error or 0.0, pair.max_error)


class LayerPair(NamedTuple):
    layer: str
    pair: Pair


class _Original:
    """A site's original part, run from the state in which the call found it."""

    def __init__(self, session: Session, site: Site, inputs: Inputs, backward: Backward | None) -> None:
        self._session, self._site, self._inputs, self.backward = session, site, inputs, backward
        self.start = self.snapshot()

    def snapshot(self) -> Snapshot:
        if not self._session.stateful:
            return Snapshot()
        return Snapshot({"": self._site.original}, skip=self._session.steady_weights)

    @property
    def weights(self) -> Sequence[SavedArray]:
        return self._session.saved_arrays(self._site.original)

    def observe(
        self, arguments: Arguments, perturbation: Perturbation | None, around: AbstractContextManager[object]
    ) -> Observation:
        self.start.restore(thorough=True)
        with around:
            seen = Call(self._inputs, arguments, self.backward).observe(partial(call_original, self._site))
        seen.add_state(self.start.written(thorough=True), "its")
        return seen


class LayerChecks:
    """A handler for `installed` that runs the original beside each replacement.

    With `mend`, it only writes the original's values over the replacement's, which leaves its side effects.
    """

    def __init__(self, session: Session, mend: bool = False) -> None:
        self._session, self._mend = session, mend
        self.tallies: dict[Site, Tally] = {}  # In the order in which first calls end.
        self.worst: dict[str, LayerPair] = {}  # By kernel: its first wrong call, or its nearest miss.
        self.notes: dict[str, str] = {}
        self._unchecked: Handler | None = None
        self._first_calls: dict[object, tuple[Site, Inputs]] = {}  # One for each kind of call.

    def __call__(self, site: Site, arguments: Arguments) -> object:
        if self._unchecked:
            return self._unchecked(site, arguments)
        inputs = Inputs(arguments.copy(), RngState(self._session.generators))
        original = _Original(self._session, site, inputs, self._backward(site, arguments))
        try:
            with self._aside(call_original):
                oracle = Oracle(original, inputs, self._session.settings.precision)
        except Exception as error:  # An earlier fault may have made inputs that the original refuses.
            self._record(site, Judgement(INCONCLUSIVE, f"the original raised {describe(error)}"))
            original.start.restore(thorough=True)
            return call_replacement(site, arguments)
        advanced = original.snapshot()
        try:
            got = self._observe_aside(site, original, oracle) if original.backward else None
            call = Call(inputs, arguments)
            seen = self._observe(site, call, original, oracle)
        except Exception as error:
            if type(error).__name__ != "_StopRecomputationError":  # How a checkpoint ends its second run.
                self._record(site, Judgement(ERROR, f"it raised {describe(error)}"))
            raise
        # If the replacement keeps a state of its own, the original's has to advance in step with it.
        left = original.snapshot() if original.start.changed() else advanced
        try:
            if self._mend:
                _mend(call.result, oracle.want)
                return call.result
            self._judge(site, got or seen, original, oracle)
        finally:
            left.restore(thorough=True)
            seen.rng.restore()
        # Of many layers that are alike, one may hold another kernel, which rounds otherwise.
        kind = site.kernel, path_kind(site.path), type(site.original), not self.tallies[site].max_error
        self._first_calls.setdefault(kind, (site, inputs))
        return call.result

    def magnify(self, overflow: bool) -> str | None:
        """Repeat the first call of each kind on larger values. If one is wrong, say which values those were.

        With `overflow`, they also become so large that an exponential would overflow.
        """
        for site, inputs in self._first_calls.values():
            try:
                with quietly(), inside_hooks(site):
                    about = self._magnify(site, inputs, overflow)
            except Exception as error:
                if not self._session.device_failed():
                    continue  # Either side may refuse what the model never gives it.
                self._record(site, Judgement(ERROR, f"it raised {describe(error)}"))
                about = "larger values in an input"
            if about:
                return f"with {about} of a layer"
        return None

    def _magnify(self, site: Site, given: Inputs, overflow: bool) -> str | None:
        session, settings = self._session, self._session.settings

        def original_on(arguments: Arguments) -> tuple[_Original, Oracle]:
            inputs = Inputs(arguments, given.rng)
            original = _Original(session, site, inputs, None)
            with self._aside(call_original):
                return original, Oracle(original, inputs, settings.precision)

        def reference(arguments: Arguments) -> Observation:
            return original_on(arguments)[1].want

        def fault(arguments: Arguments, magnified: Magnified | None = None) -> Judgement | None:
            original, oracle = original_on(arguments)
            got = self._observe_aside(site, original, oracle)
            if magnified and not magnified.counts(got, oracle.want):
                return None
            with self._aside(call_original):
                judgement = judge(got, oracle, settings, whole=False, patient=True)
            return judgement if judgement.verdict == FAIL else None

        variations = Variations(given.arguments, entry(site.original))
        later = later_overflows(variations, reference) if overflow else ()
        for magnified in chain(magnifications(variations, reference, overflow), later):
            if judgement := fault(magnified.arguments, magnified):
                if read_only_by_kernel(variations, reference, lambda each: fault(each) is not None):
                    return None
                self._record(site, judgement)
                return magnified.about
        return None

    def _backward(self, site: Site, arguments: Arguments) -> Backward | None:
        """None unless the model is being differentiated here."""
        if self._mend or self._session.settings.backward is False or not grad_enabled():
            return None
        arrays = arrays_of(site.original).items()
        parameters = {f"its {path}": each for path, each in arrays if requires_grad(each) and each.is_leaf}
        if not parameters and not any(map(requires_grad, arguments.arrays().values())):
            return None
        copies = self._session.counterparts.copies
        return Backward({name: copies(each) for name, each in parameters.items()}, writable=True)

    @contextmanager
    def _aside(self, handler: Handler) -> Iterator[None]:
        """For calls that are no part of the model's run. `handler` takes the sites inside them."""
        self._unchecked = handler
        # Activation checkpointing counts the tensors that are saved, and must not see these.
        hooks = sys.modules["torch"].autograd.graph.saved_tensors_hooks if grad_enabled() else None
        try:
            with hooks(lambda tensor: tensor.detach(), lambda tensor: tensor) if hooks else nullcontext():
                yield
        finally:
            self._unchecked = None

    def _observe(self, site: Site, call: Call, original: _Original, oracle: Oracle) -> Observation:
        original.start.restore(thorough=True)
        oracle.inputs.rng.restore()
        with poisoned(oracle.want.arrays):
            seen = call.observe(partial(self._call_replacement, site))
        seen.add_state(original.start.written(thorough=True), "its")
        seen.add_own_state(oracle.want, self._session.counterparts)
        return seen

    def _call_replacement(self, site: Site, arguments: Arguments) -> object:
        result = call_replacement(site, arguments)
        self._session.timer.synchronize()  # Or a GPU's error would surface in the next part.
        return result

    def _observe_aside(self, site: Site, original: _Original, oracle: Oracle) -> Observation:
        """A call that is no part of the model's run, whose own backward pass can run only once, and later."""
        session = self._session
        own = Snapshot({"": site.replacement}, skip=session.model.ids) if session.stateful else Snapshot()
        with self._aside(call_replacement):
            call = Call(oracle.inputs, oracle.inputs.arguments.copy(), original.backward)
            got = self._observe(site, call, original, oracle)
        own.restore(thorough=True)
        return got

    def _judge(self, site: Site, got: Observation, original: _Original, oracle: Oracle) -> None:
        settings, known = self._session.settings, self.worst.get(site.kernel)
        with self._aside(call_original):
            returned, wanted = (_array_keys(each) for each in (got, oracle.want))
            if original.backward and returned < wanted:  # What it leaves out adds nothing to its gradients.
                original.backward = dataclasses.replace(original.backward, only=returned)
                oracle = Oracle(original, oracle.inputs, settings.precision)
            patient = not (known and known.pair.wrong)
            self._record(site, judge(got, oracle, settings, whole=False, patient=patient))

    def _record(self, site: Site, judgement: Judgement) -> None:
        self.tallies.setdefault(site, Tally()).add(judgement)
        for note in judgement.notes[:1]:
            self.notes.setdefault(site.kernel, f"In {site.path}, {note}.")
        known, worst = self.worst.get(site.kernel), judgement.worst
        if worst is None or not judgement.comparable:
            return
        if known is None or (not known.pair.wrong and worst.ratio > known.pair.ratio):
            self.worst[site.kernel] = LayerPair(site.path, worst)


def _array_keys(seen: Observation) -> frozenset[tuple[object, ...]]:
    return frozenset(name.keys for name, value in seen.outputs.items() if is_numeric(value))


def _mend(result: object, want: Observation) -> None:
    for name, part in named_parts(result, "output"):
        right = want.outputs.get(name)
        if is_array(part) and is_numeric(right) and not same(on_host(part), right):
            assign(unversioned(part), right.astype(on_host(part).dtype))
