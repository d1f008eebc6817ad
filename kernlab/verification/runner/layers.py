"""Checking each replacement, call by call, on the inputs that it really receives."""

from dataclasses import dataclass, field
from typing import Any

from kernlab.verification.runner.copies import Arguments, Pristine
from kernlab.verification.runner.judge import Judgement, Observation, Oracle, Pair, Settings
from kernlab.verification.runner.state import Draws, Snapshot
from kernlab.verification.runner.swap import Site, call_original, call_replacement, describe
from kernlab.verification.tables import ERROR, FAIL, INCONCLUSIVE, PASS


@dataclass
class Tally:
    """What the calls at one site showed."""

    calls: int = 0
    verdict: str | None = None
    reason: str | None = None
    settled: bool = False  # No later call can make it pass.
    max_error: float | None = None
    ratio: float | None = None
    changes_inputs: bool = False

    def add(self, verdict: str, reason: str | None, settles: bool) -> None:
        graver = verdict in (FAIL, ERROR) and self.verdict not in (FAIL, ERROR)
        if graver or (not self.settled and (settles or self.verdict != PASS)):
            self.verdict, self.reason, self.settled = verdict, reason, settles


@dataclass
class LayerChecks:
    """A handler for `installed` that runs the original beside each replacement. Sites are in call order."""

    settings: Settings
    tallies: dict[Site, Tally] = field(default_factory=dict)
    worst: dict[str, Pair] = field(
        default_factory=dict
    )  # For each kernel: its first failure, or nearest miss.
    notes: dict[str, str] = field(default_factory=dict)
    _in_original: bool = False

    def __call__(self, site: Site, arguments: Arguments) -> Any:
        if self._in_original:  # An original block must run with its original layers.
            return call_original(site, arguments)
        start = Snapshot(site.original, weights=False)
        draws = Draws(start.generators)
        pristine = Pristine(arguments)
        try:
            result = call_replacement(site, arguments)
        except Exception as error:
            self._count(site).add(ERROR, f"it raised {describe(error)}", True)
            raise
        tally = self._count(site)
        got = Observation.of(result, arguments, pristine.leaves, draws)
        # The model goes on with the state that the replacement left. If the replacement keeps a state
        # of its own, the original's has to advance in step with it.
        left = Snapshot(site.original, weights=False) if start.changed() else None

        def original(copies: Arguments) -> Any:
            nonlocal left
            result = call_original(site, copies)
            left = left or (Snapshot(site.original, weights=False) if start.changed() else None)
            return result

        self._in_original = True
        try:
            self._judge(site, tally, got, original, pristine, draws, lambda: left and start.restore())
        finally:
            self._in_original = False
            got.draws.restore()
            if left:
                left.restore()
        return result

    def _count(self, site: Site) -> Tally:
        tally = self.tallies.setdefault(site, Tally())
        tally.calls += 1
        return tally

    def _judge(
        self,
        site: Site,
        tally: Tally,
        got: Observation,
        original: Any,
        pristine: Pristine,
        draws: Draws,
        reset: Any,
    ) -> None:
        try:
            oracle = Oracle(original, site.original, pristine, draws, self.settings, reset)
        except Exception as error:  # An earlier fault may have made inputs that the original refuses.
            tally.add(INCONCLUSIVE, f"the original raised {describe(error)}", False)
            return
        known = self.worst.get(site.kernel)
        already_failed = known is not None and known.excess.ratio > 1
        judgement = oracle.judge(got, whole=False, patient=not already_failed)
        tally.add(judgement.verdict, judgement.reason, judgement.verdict == FAIL or not judgement.comparable)
        tally.changes_inputs |= bool(judgement.overwritten)
        self._keep_figures(site, tally, judgement, known, already_failed)

    def _keep_figures(
        self, site: Site, tally: Tally, judgement: Judgement, known: Pair | None, failed: bool
    ) -> None:
        for note in judgement.notes[:1]:
            self.notes.setdefault(site.kernel, f"In {site.path}, {note}.")
        if (worst := judgement.worst) is None or not judgement.comparable:
            return
        tally.ratio = max(tally.ratio or 0.0, worst.excess.ratio)
        tally.max_error = max(tally.max_error or 0.0, *(pair.excess.max_error for pair in judgement.pairs))
        if not failed and (known is None or worst.excess.ratio > known.excess.ratio):
            self.worst[site.kernel] = worst
