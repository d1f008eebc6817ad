"""The steps of `kl.verify`: check each seed, find the guilty kernels, and time both sides."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from kernlab.display.text import count, join
from kernlab.numerics.arrays import format_of
from kernlab.verification.runner.copies import is_numeric
from kernlab.verification.runner.judge import Judgement, Observation, Oracle, Pair, Settings
from kernlab.verification.runner.layers import LayerChecks, Tally
from kernlab.verification.runner.session import Session
from kernlab.verification.runner.speed import Race, amdahl, device_of
from kernlab.verification.runner.swap import Kernel, Site, build_kernels, call_replacement, describe
from kernlab.verification.tables import ERROR, FAIL, INCONCLUSIVE, OUTPUT, PASS, Run

_GRAVEST_FIRST = (ERROR, FAIL, INCONCLUSIVE, PASS)


@dataclass(eq=False)
class Trial:
    """The runs of the model with some kernels in place, over one seed or more."""

    session: Session
    kernels: Sequence[Kernel]
    layers: LayerChecks
    output: Judgement = field(default_factory=lambda: Judgement(PASS))  # The gravest so far.
    pairs: list[Pair] = field(default_factory=list)  # Of the latest seed.
    calls: dict[Site, int] = field(default_factory=dict)  # The most in one run.
    deterministic: bool | None = None
    changes_inputs: bool = False

    @property
    def sites(self) -> list[Site]:
        return [site for kernel in self.kernels for site in kernel.sites]

    @property
    def failed(self) -> bool:
        return any(each.verdict in (FAIL, ERROR) for each in [self.output, *self.layers.tallies.values()])

    def run(self, oracle: Oracle | None, thorough: bool) -> Oracle:
        """One seed. If `thorough`, also run twice and see that the weights are untouched."""
        session = self.session
        for tally in self.layers.tallies.values():
            tally.calls = 0
        # The candidate goes first, so that memory it forgets to write cannot hold the reference's answer.
        got = self._observe(self.layers)
        changed = session.reset(thorough)
        for site, tally in self.layers.tallies.items():
            self.calls[site] = max(self.calls.get(site, 0), tally.calls)
        if oracle is None:
            oracle = session.oracle(self.sites)
            session.note_own_changes(thorough)
        if got:
            self.pairs = self._judge(oracle, got).pairs
            if spoilt := sorted(changed - session.own_changes - {""}):
                self._add(Judgement(FAIL, f"it changes the model's {join(spoilt, 3)}"))
        if got and thorough and (again := self._observe(call_replacement)):
            self.deterministic = again.repeats(got)
            if not self.deterministic:
                self._judge(oracle, again, "when run again, ")
        return oracle

    def _observe(self, handler: Any) -> Observation | None:
        try:
            return self.session.observe(self.sites, handler)
        except Exception as error:
            self._add(
                Judgement(
                    ERROR, f"{'the model' if self.kernels else 'the candidate'} raised {describe(error)}"
                )
            )
            return None

    def _judge(self, oracle: Oracle, got: Observation, when: str = "") -> Judgement:
        judgement = oracle.judge(got, whole=True, patient=not self.failed)
        judgement.reason = judgement.reason and when + judgement.reason
        self.changes_inputs |= bool(judgement.overwritten)
        self._add(judgement)
        return judgement

    def _add(self, judgement: Judgement) -> None:
        def gravity(each: Judgement) -> tuple[int, float]:
            return -_GRAVEST_FIRST.index(each.verdict), each.worst.excess.ratio if each.worst else -1

        self.output = max(self.output, judgement, key=gravity)

    def tallies(self, kernel: Kernel | None = None) -> dict[Site, Tally]:
        return {
            site: tally
            for site, tally in self.layers.tallies.items()
            if not kernel or site.kernel == kernel.name
        }

    def verdict(self, kernel: Kernel) -> tuple[str, str | None, str | None]:
        """A kernel's verdict from its own calls, the reason, and the first layer that it concerns."""
        tallies = self.tallies(kernel)
        if kernel.problem:
            return ERROR if kernel.raised else INCONCLUSIVE, kernel.problem, None
        if not tallies:
            skipped = join((site.path for site in kernel.sites), 3)
            return (
                INCONCLUSIVE,
                f"it never ran: the model does not call {skipped} (a fused path may skip it)",
                None,
            )
        # A wrong shape in one layer makes the next one raise, so the first fault is the one to tell.
        if bad := [site for site, tally in tallies.items() if tally.verdict in (FAIL, ERROR)]:
            others = f" and {count(len(bad) - 1, 'more layer')}" * (len(bad) > 1)
            return (
                str(tallies[bad[0]].verdict),
                f"in {bad[0].path}{others}, {tallies[bad[0]].reason}",
                bad[0].path,
            )
        doubtful = [(site, tally) for site, tally in tallies.items() if tally.verdict == INCONCLUSIVE]
        for site, tally in doubtful:
            if tally.settled or len(doubtful) == len(tallies):
                return INCONCLUSIVE, f"in {site.path}, {tally.reason}", None
        return PASS, None, None


def check(
    reference: Any,
    inputs: Any,
    candidate: Any,
    replace: Mapping[Any, Any] | None,
    kwargs: Mapping[str, Any] | None,
    seeds: Sequence[int],
    settings: Settings,
    budget_s: float,
) -> Run:
    session = Session(reference, candidate, settings)
    try:
        kernels = [] if replace is None else build_kernels(session.root, replace)
        session.watch([site.replacement for kernel in kernels for site in kernel.sites] or candidate)
        trial, run = Trial(session, kernels, LayerChecks(settings)), Run({"tool": "kernlab", "seeds": 0})
        for at, seed in enumerate(seeds):
            session.start(inputs, kwargs, seed)
            oracle = trial.run(None, thorough=at == 0)
            _add_errors(run, trial, settings)
            if trial.failed:
                break
        device = device_of(
            [*session.pristine.arguments.arrays(), *(each.array for each in session.model.arrays)]
        )
        run.row |= _describe(session, oracle) | {"device": device.name}
        _add_kernels(run, trial, oracle)
        _conclude(run, trial, f"with seed {seed}, " if at and trial.failed else "")
        if budget_s and ERROR not in (run.row["verdict"], trial.output.verdict):
            fresh = trial.changes_inputs or bool(oracle.want.inputs) or not session.is_steady(oracle)
            _add_times(run, trial, Race(session, device, fresh, budget_s))
        return run
    finally:
        session.close()


def _describe(session: Session, oracle: Oracle) -> dict[str, Any]:
    def shapes(values: Mapping[str, Any]) -> str | None:
        return (
            join(
                (
                    "×".join(map(str, each.shape))
                    for each in values.values()
                    if is_numeric(each) and each.ndim
                ),
                3,
            )
            or None
        )

    arrays = [
        each
        for each in [*oracle.want.outputs.values(), *session.pristine.leaves.values()]
        if is_numeric(each)
    ]
    formats = sorted(map(format_of, arrays), key=lambda format: (format.exact, -format.unit))
    owner = getattr(session.reference, "__self__", session.reference)
    return {
        "model": getattr(owner, "__name__", type(owner).__name__).strip("<>"),
        "input": shapes(session.pristine.leaves),
        "output": shapes(oracle.want.outputs),
        "dtype": formats[0].name if formats else None,
    }


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def _add_errors(run: Run, trial: Trial, settings: Settings) -> None:
    """Fold one seed's comparisons into the run's figures."""
    row, pairs, trial.pairs = run.row, trial.pairs, []
    row["seeds"] += 1
    for pair in pairs:
        made = pair.comparison(settings)
        size = row["_size"] = row.get("_size", 0) + made.size
        row["_sum"] = row.get("_sum", 0.0) + made.mean_abs_error * made.size
        row["_max"] = max(row.get("_max", 0.0), made.max_abs_error)
        row["max_abs_error"], row["mean_abs_error"] = _finite(row["_max"]), _finite(row["_sum"] / size)
        row["has_nan"] = row.get("has_nan", False) or made.nan_count > 0
        row["has_inf"] = row.get("has_inf", False) or made.inf_count > 0
        if pair is trial.output.worst:
            run.comparisons[OUTPUT] = made


def _add_kernels(run: Run, together: Trial, oracle: Oracle) -> None:
    """A row for each kernel and layer. After a failure, they come from trying each kernel alone."""
    session, working = together.session, [kernel for kernel in together.kernels if kernel.sites]
    trials = dict.fromkeys(together.kernels, together)
    if len(working) > 1 and (together.failed or together.deterministic is False):
        alone = {kernel: Trial(session, [kernel], LayerChecks(session.settings)) for kernel in working}
        for trial in alone.values():
            trial.run(oracle, thorough=True)
        if not together.failed or any(trial.failed for trial in alone.values()):
            trials |= alone
    order = {site: at for at, site in enumerate({**together.layers.tallies, **dict.fromkeys(together.sites)})}
    for kernel, trial in trials.items():
        run.kernels.append(
            _kernel_row(run, kernel, trial, by_itself=len(trial.sites) == len(kernel.sites) > 0)
        )
        for site, tally in trial.tallies(kernel).items():
            figures = {"max_abs_error": _finite(tally.max_error), "error_over_tolerance": tally.ratio}
            about = {
                "kernel": kernel.name,
                "layer": site.path,
                "calls": trial.calls[site],
                "_order": order[site],
            }
            run.layers.append({**about, "verdict": tally.verdict, "reason": tally.reason, **figures})
    run.layers.sort(key=lambda row: row["_order"])


def _kernel_row(run: Run, kernel: Kernel, trial: Trial, by_itself: bool) -> dict[str, Any]:
    verdict, reason, layer = trial.verdict(kernel)
    tallies, output = trial.tallies(kernel), trial.output
    if by_itself and verdict not in (FAIL, ERROR) and output.verdict in (FAIL, ERROR):
        verdict, reason = output.verdict, f"{'each call is right, but ' * (verdict == PASS)}{output.reason}"
    if worst := trial.layers.worst.get(kernel.name):
        made = run.comparisons[kernel.name] = worst.comparison(trial.session.settings)
        if layer and worst.excess.ratio > 1:
            reason = " ".join([f"{reason}.", *made.diagnosis]).removesuffix(".")
    changes_inputs = any(tally.changes_inputs for tally in tallies.values())
    if tallies and (idle := [site.path for site in kernel.sites if site not in tallies]) and not trial.failed:
        run.note(
            f"{kernel.name} is untested in {count(len(idle), 'part')} that the model never called: {join(idle, 3)}."
        )
    if changes_inputs and verdict == PASS:
        run.note(f"{kernel.name} changes its input: it works in place, which the original does not.")
    if kernel.name in trial.layers.notes:
        run.note(trial.layers.notes[kernel.name])
    errors = [tally.max_error for tally in tallies.values() if tally.max_error is not None]
    return {
        "kernel": kernel.name,
        "verdict": verdict,
        "reason": reason,
        "parts": len(kernel.sites),
        "calls": sum(trial.calls[site] for site in tallies),
        "first_bad_layer": layer,
        "max_abs_error": _finite(max(errors, default=None)),
        "error_over_tolerance": max((t.ratio for t in tallies.values() if t.ratio is not None), default=None),
        "deterministic": trial.deterministic if tallies and (by_itself or trial.deterministic) else None,
        "changes_inputs": changes_inputs if tallies else None,
    }


def _conclude(run: Run, trial: Trial, when: str) -> None:
    output, worst, whole = trial.output, trial.output.worst, trial.session.candidate is not None
    verdict, reason = output.verdict, output.reason
    layer = next((row["layer"] for row in run.layers if row["verdict"] in (FAIL, ERROR)), None)
    gravest = min((row["verdict"] for row in run.kernels), key=_GRAVEST_FIRST.index, default=None)
    named = [row for row in run.kernels if row["verdict"] == gravest]
    if gravest in (FAIL, ERROR):
        guilty = [row for row in run.kernels if row["verdict"] in (FAIL, ERROR)]
        verdict, reason = (
            gravest,
            f"{join(row['kernel'] for row in guilty)} {'is' if len(guilty) == 1 else 'are'} wrong",
        )
        if gravest == ERROR:
            reason = f"{named[0]['kernel']}: {named[0]['reason']}"
        elif layer:
            reason += (
                f"; the outputs first part in {layer}"
                + ", though rounding noise hides that at the model's output" * (output.verdict == PASS)
            )
        else:
            reason += f": {guilty[0]['reason']}"
    elif verdict in (FAIL, ERROR):
        reason = f"each kernel passes alone, but together {reason}" if run.kernels else reason
        if whole and verdict == FAIL and worst and worst.excess.ratio > 1:
            layer = trial.session.first_parting()
            reason = f"{reason}; the outputs first part in {layer}" if layer else reason
    elif gravest == INCONCLUSIVE:
        verdict, reason = INCONCLUSIVE, f"{named[0]['kernel']} was not tested: {named[0]['reason']}"
    elif not (whole or run.kernels):
        verdict, reason = INCONCLUSIVE, "`replace` is empty, so the model was compared with itself"
    elif verdict == INCONCLUSIVE and run.kernels and output.comparable:
        run.note(f"The verdict rests on the layers alone, since {reason}.")
        verdict, reason = PASS, None
    if trial.deterministic is False:
        names = join(row["kernel"] for row in run.kernels if row["deterministic"] is False) or "The candidate"
        run.note(f"{names} is not deterministic: two runs on the same inputs gave different outputs.")
    for sentence in [
        *output.notes[:3],
        *(run.comparisons[OUTPUT].diagnosis if whole and OUTPUT in run.comparisons else ()),
    ]:
        run.note(f"{sentence[0].upper()}{sentence[1:].removesuffix('.')}.")
    run.row |= {
        "verdict": verdict,
        "reason": reason and when + reason,
        "first_bad_layer": layer,
        "kernels_replaced": None if whole else sum(row["calls"] > 0 for row in run.kernels),
        "rounding_noise": worst and worst.excess.relative_noise,
        "error_over_tolerance": worst and worst.excess.ratio,
        "deterministic": trial.deterministic,
        "changes_inputs": trial.changes_inputs or any(row["changes_inputs"] for row in run.kernels),
    }


def _add_times(run: Run, trial: Trial, race: Race) -> None:
    working = [kernel for kernel in trial.kernels if trial.tallies(kernel)]
    trial.session.reset()
    try:
        run.row |= race.whole(trial.sites)
        columns = race.each(working) if working else {}
    except Exception as error:
        failure = f"a call raised {describe(error)} while it was being timed"
        run.row |= {"verdict": ERROR, "reason": failure} if run.row["verdict"] != FAIL else {}
        return
    for row in run.kernels:
        row |= columns.get(row["kernel"], {})
    paths = [site.path for kernel in working for site in kernel.sites]
    nested = {path.rpartition(".")[0] for path in paths for path in _prefixes(path)} & set(paths)
    if columns and not nested:  # A block's time includes its layers', which must not count twice.
        run.row["amdahl_speedup"] = amdahl(
            [(each["time_share"], each["speedup"]) for each in columns.values()]
        )


def _prefixes(path: str) -> list[str]:
    return [path[:at] for at, letter in enumerate(path + ".") if letter == "."]
