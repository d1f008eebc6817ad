"""The steps of `kl.verify`: check each seed, find the guilty kernels, and time both sides."""

from collections.abc import Mapping, Sequence
from typing import Any

from kernlab.display.text import count, join
from kernlab.numerics.arrays import format_of
from kernlab.verification.runner.copies import is_numeric
from kernlab.verification.runner.judge import Judgement
from kernlab.verification.runner.oracle import Oracle
from kernlab.verification.runner.parts import Kernel, build_kernels
from kernlab.verification.runner.session import Session
from kernlab.verification.runner.speed import Race, amdahl, device_of
from kernlab.verification.runner.swap import describe
from kernlab.verification.runner.trial import GRAVEST_FIRST, Trial, finite
from kernlab.verification.tables import ERROR, FAIL, INCONCLUSIVE, OUTPUT, PASS, Run

_COARSE = 1e-4  # A rounding error from which the noise of a deep model can hide a real fault.


def check(
    session: Session,
    replace: Mapping[Any, Any] | None,
    inputs: Any,
    kwargs: Mapping[str, Any] | None,
    seeds: Sequence[int],
    timing: bool | float,
) -> Run:
    kernels = [] if replace is None else build_kernels(session.root, replace)
    trial = Trial(session, kernels)
    session.watch(session.candidate, *(site.replacement for site in trial.sites))
    for at, seed in enumerate(seeds):
        session.start(inputs, kwargs, seed)
        oracle = trial.run(None, thorough=at == 0)
        if trial.failed:
            break
    device = device_of([*session.pristine.arguments.arrays(), *(each.array for each in session.model.arrays)])
    times: dict[str, float] = {}
    kernel_times: dict[str, dict[str, float]] = {}
    if timing and trial.output.verdict != ERROR and not any(kernel.raised for kernel in kernels):
        fresh = trial.changes_inputs or bool(oracle.want.inputs) or not session.is_steady(oracle)
        race = Race(session, device, fresh, None if timing is True else float(timing))
        times, kernel_times = _times(trial, oracle, race)
    run = Run({"tool": "kernlab", "device": device.name, "seeds": at + 1, **_about(oracle), **trial.errors()})
    if trial.comparison is not None:
        run.comparisons[OUTPUT] = trial.comparison
    if trial.whole:
        _conclude_on_candidate(run, trial, oracle)
    else:
        _add_kernels(run, trial, oracle)
        _conclude_on_kernels(run, trial)
    if at and trial.failed:
        run.row["reason"] = f"with seed {seed}, {run.row['reason']}"
    _add_remarks(run, trial)
    run.row |= times
    for row in run.kernels:
        row |= kernel_times.get(row["kernel"], {})
    return run


def _about(oracle: Oracle) -> dict[str, str | None]:
    inputs = list(filter(is_numeric, oracle.pristine.leaves.values()))
    outputs = list(filter(is_numeric, oracle.want.outputs.values()))
    formats = map(format_of, outputs + inputs[:1])
    coarsest = min(formats, key=lambda each: (each.exact, -each.unit), default=None)

    def shapes(arrays: list[Any]) -> str | None:
        return join(("×".join(map(str, each.shape)) for each in arrays if each.ndim), 3) or None

    return {"input": shapes(inputs), "output": shapes(outputs), "dtype": coarsest.name if coarsest else None}


def _conclude_on_candidate(run: Run, trial: Trial, oracle: Oracle) -> None:
    verdict, reason, worst = trial.output.verdict, trial.output.reason, trial.output.worst
    wrong = worst is not None and worst.wrong and verdict == FAIL
    noisy = verdict == PASS and any(pair.unit > _COARSE for pair in trial.output.pairs)
    site, tally = ((wrong or noisy) and trial.first_differing_twin()) or (None, None)
    if site and wrong:
        reason = f"{reason}; the first wrong layer is {site.path}"
    elif site and tally and trial.noise_hides(site, oracle):
        verdict = INCONCLUSIVE
        reason = f"in {site.path}, {tally.reason}; the model's output is too noisy to show if that matters"
    layer = site.path if site and reason else None
    run.row |= {"verdict": verdict, "reason": reason, "first_bad_layer": layer}
    for sentence in worst.diagnosis(run.comparisons[OUTPUT]) if worst and wrong else ():
        run.note(sentence)
    if trial.session.candidate is trial.session.reference:
        run.note("The candidate is the reference itself.")


def _add_kernels(run: Run, together: Trial, oracle: Oracle) -> None:
    """A row for each kernel and layer. After a failure, they come from trying each kernel alone."""
    trials = dict.fromkeys(together.kernels, together)
    working = [kernel for kernel in together.kernels if kernel.sites]
    alone: dict[Kernel, Trial] = {}
    if len(working) > 1 and (together.failed or together.deterministic is False):
        alone = {kernel: Trial(together.session, [kernel]) for kernel in working}
        for trial in alone.values():
            trial.run(oracle, thorough=True)
        if together.failed and any(trial.failed for trial in alone.values()):
            trials |= alone
    for kernel, trial in trials.items():
        deterministic = alone.get(kernel, trial).deterministic if trial.tallies(kernel) else None
        run.kernels.append({**_kernel_row(run, kernel, trial), "deterministic": deterministic})
    tallies = {
        site: (tally, trial)
        for kernel, trial in trials.items()
        for site, tally in trial.tallies(kernel).items()
    }
    for site in filter(tallies.__contains__, {**together.layers.tallies, **tallies}):
        tally, trial = tallies[site]
        where = {"kernel": site.kernel, "layer": site.path, "calls": trial.calls[site]}
        errors = {"max_abs_error": finite(tally.max_error), "error_over_tolerance": tally.ratio}
        run.layers.append({**where, "verdict": tally.verdict, "reason": tally.reason, **errors})


def _kernel_row(run: Run, kernel: Kernel, trial: Trial) -> dict[str, Any]:
    verdict, reason, layer = trial.verdict(kernel)
    tallies, output = trial.tallies(kernel), trial.output
    by_itself = bool(tallies) and len(trial.sites) == len(kernel.sites)
    if by_itself and not layer and output.verdict in (FAIL, ERROR):
        verdict, reason = output.verdict, f"{'each call is right, but ' * (verdict == PASS)}{output.reason}"
    if worst := trial.layers.worst.get(kernel.name):
        made = run.comparisons[kernel.name] = worst.comparison(trial.session.settings)
        reason = reason and " ".join([f"{reason}.", *worst.diagnosis(made)]).removesuffix(".")
    changes_inputs = any(tally.changes_inputs for tally in tallies.values())
    if verdict == PASS and (idle := [site.path for site in kernel.sites if site not in tallies]):
        run.note(f"{kernel.name} is untested in {count(len(idle), 'part')} that never ran: {join(idle, 3)}.")
    if verdict == PASS and changes_inputs:
        run.note(f"{kernel.name} changes its input: it works in place, and the original does not.")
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
        "max_abs_error": finite(max(errors, default=None)),
        "error_over_tolerance": max((t.ratio for t in tallies.values() if t.ratio is not None), default=None),
        "changes_inputs": changes_inputs if tallies else None,
    }


def _conclude_on_kernels(run: Run, trial: Trial) -> None:
    output = trial.output
    verdict, reason = output.verdict, output.reason
    layer = next((row["layer"] for row in run.layers if row["verdict"] in (FAIL, ERROR)), None)
    gravest = min(run.kernels, key=lambda row: GRAVEST_FIRST.index(row["verdict"]), default=None)
    guilty = [row["kernel"] for row in run.kernels if row["verdict"] in (FAIL, ERROR)]
    inaccurate = any((row["error_over_tolerance"] or 0) > 1 for row in run.layers)
    if gravest is None:
        verdict, reason = INCONCLUSIVE, "`replace` is empty, so the model was compared with itself"
    elif gravest["verdict"] == ERROR or (guilty and not inaccurate):
        verdict, reason = gravest["verdict"], gravest["reason"]
        reason = f"{gravest['kernel']}: " * (gravest["kernel"] != gravest["first_bad_layer"]) + reason
    elif guilty:
        verdict = FAIL
        reason = f"{join(guilty)} {'is' if len(guilty) == 1 else 'are'} wrong"
        reason += f", first in {layer}" * (guilty != [layer])
        reason += ", though the model's output hides it" * (output.verdict == PASS)
    elif verdict in (FAIL, ERROR):
        reason = f"each kernel passes alone, but together {reason}"
    elif gravest["verdict"] == INCONCLUSIVE:
        verdict, reason = INCONCLUSIVE, f"{gravest['kernel']} was not tested: {gravest['reason']}"
    elif verdict == INCONCLUSIVE and output.comparable:
        run.note(f"The verdict rests on the layers alone, since {reason}.")
        verdict, reason = PASS, None
    replaced = sum(row["calls"] > 0 for row in run.kernels)
    run.row |= {"verdict": verdict, "reason": reason, "first_bad_layer": layer, "kernels_replaced": replaced}


def _add_remarks(run: Run, trial: Trial) -> None:
    changes_inputs = trial.changes_inputs or any(row["changes_inputs"] for row in run.kernels)
    run.row |= {"deterministic": trial.deterministic, "changes_inputs": changes_inputs}
    if trial.deterministic is False:
        names = join(row["kernel"] for row in run.kernels if row["deterministic"] is False)
        subject = names or ("The candidate" if trial.whole else "The optimised model")
        run.note(f"{subject} is not deterministic: two runs on the same inputs gave different outputs.")
    for note in trial.output.notes[:3]:
        run.note(f"The model's {note}.")


def _times(trial: Trial, oracle: Oracle, race: Race) -> tuple[dict[str, float], dict[str, dict[str, float]]]:
    """The run's columns, and each kernel's."""
    working = [kernel for kernel in trial.kernels if trial.tallies(kernel)]
    trial.session.reset()
    try:
        whole = race.whole(trial.sites)
        columns = race.each(working) if working else {}
    except Exception as error:
        if not trial.failed:
            trial.output = Judgement(ERROR, f"a later call raised {describe(error)}")
        return {}, {}
    if not trial.failed:  # A kernel that tunes itself or captures a graph runs other code once it is warm.
        trial.repeat(oracle, "after many calls, ")
    if columns and not any(site.encloses for site in trial.sites):  # A block's time includes its layers'.
        parts = [(each["time_share"], each["speedup"]) for each in columns.values()]
        whole["amdahl_speedup"] = amdahl(parts)
    return whole, columns
