"""Checking each replacement, call by call, on the inputs that it really receives."""

from dataclasses import dataclass, field
from typing import Any

from kernlab.verification.runner.copies import Arguments, Pristine, assign, on_host, same
from kernlab.verification.runner.graph import is_array, nodes
from kernlab.verification.runner.judge import Judgement, Pair, Settings, judge
from kernlab.verification.runner.oracle import Observation, Oracle
from kernlab.verification.runner.state import Draws, Snapshot
from kernlab.verification.runner.swap import Site, call_original, call_replacement, describe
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
    changes_inputs: bool = False

    @property
    def failed(self) -> bool:
        return self.verdict in (FAIL, ERROR)

    def add(self, judgement: Judgement) -> None:
        fails = judgement.verdict in (FAIL, ERROR)
        settles = fails or not judgement.comparable
        if (fails and not self.failed) or (not self.settled and (settles or self.verdict != PASS)):
            self.verdict, self.reason, self.settled = judgement.verdict, judgement.reason, settles
        self.changes_inputs |= bool(judgement.overwritten)
        for pair in judgement.pairs if judgement.comparable else ():
            self.ratio = max(self.ratio or 0.0, pair.excess.ratio)
            self.max_error = max(self.max_error or 0.0, pair.excess.max_error)


class _Shadow:
    """Runs a site's original from the state in which the replacement found it.

    The model goes on with the state that the replacement left. But if the replacement keeps a state of its
    own, such as a cache, the original's has to advance in step with it.
    """

    def __init__(self, site: Site) -> None:
        self._site, self.start = site, Snapshot(site.original, weights=False)
        self._left: Snapshot | None = None

    def keep_changes(self) -> None:
        if self._left is None and self.start.changed():
            self._left = Snapshot(self._site.original, weights=False)

    def reset(self) -> None:
        if self._left:
            self.start.restore()

    def run(self, arguments: Arguments, _: object) -> Any:
        result = call_original(self._site, arguments)
        self.keep_changes()
        return result

    def finish(self) -> None:
        if self._left:
            self._left.restore()


def _mended(result: Any, right: dict[str, Any]) -> Any:
    for node in nodes(result):
        values = right.get(f"output.{node.path}".rstrip("."))
        if is_array(node.value) and values is not None and not same(on_host(node.value), values):
            assign(node.value, values.astype(on_host(node.value).dtype))
    return result


@dataclass
class LayerChecks:
    """A handler for `installed` that runs the original beside each replacement.

    With `mend`, it then writes the original's values over the replacement's, which leaves only side effects.
    """

    settings: Settings
    mend: bool = False
    tallies: dict[Site, Tally] = field(default_factory=dict)  # In the order in which first calls end.
    worst: dict[str, Pair] = field(default_factory=dict)  # A kernel's first wrong call, or nearest miss.
    notes: dict[str, str] = field(default_factory=dict)
    _in_original: bool = False

    def __call__(self, site: Site, arguments: Arguments) -> Any:
        if self._in_original:  # An original block must run with its original layers.
            return call_original(site, arguments)
        shadow, pristine = _Shadow(site), Pristine(arguments)
        draws = Draws(shadow.start.generators)
        try:
            result = call_replacement(site, arguments)
        except Exception as error:
            self._record(site, Judgement(ERROR, f"it raised {describe(error)}"))
            raise
        got = Observation.of(result, arguments, pristine.leaves, draws)
        shadow.keep_changes()
        self._in_original = True
        try:
            oracle = Oracle(shadow.run, shadow.reset, site.original, pristine, draws, self.settings.precision)
        except Exception as error:  # An earlier fault may have made inputs that the original refuses.
            self._record(site, Judgement(INCONCLUSIVE, f"the original raised {describe(error)}"))
        else:
            if self.mend:
                return _mended(result, oracle.want.outputs)
            patient = not (site.kernel in self.worst and self.worst[site.kernel].wrong)
            self._record(site, judge(got, oracle, self.settings, whole=False, patient=patient))
        finally:
            self._in_original = False
            got.draws.restore()
            shadow.finish()
        return result

    def _record(self, site: Site, judgement: Judgement) -> None:
        tally = self.tallies.setdefault(site, Tally())
        tally.calls += 1
        tally.add(judgement)
        for note in judgement.notes[:1]:
            self.notes.setdefault(site.kernel, f"In {site.path}, {note}.")
        known, worst = self.worst.get(site.kernel), judgement.worst
        worse = worst and (not known or (not known.wrong and worst.excess.ratio > known.excess.ratio))
        if worst and worse and judgement.comparable:
            self.worst[site.kernel] = worst
