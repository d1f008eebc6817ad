"""From what a trial showed to a run's rows: its verdict, the guilty kernels, and the reasons in words."""

import math
from collections.abc import Iterable

import numpy as np

from kernlab.display.text import count, join
from kernlab.numerics.arrays import format_of
from kernlab.verification.runner.arrays import is_numeric
from kernlab.verification.runner.gradients import is_gradient
from kernlab.verification.runner.oracle import Oracle
from kernlab.verification.runner.pairs import Pair
from kernlab.verification.runner.parts import Substitution
from kernlab.verification.runner.trial import GRAVEST_FIRST, Trial, finite
from kernlab.verification.tables import ADDED_EDGE, ERROR, FAIL, INCONCLUSIVE, OUTPUT, PASS, Row, Run

_COARSE = 1e-4  # A rounding error from which the noise of a deep model can hide a real fault.


def conclude(trial: Trial) -> Run:
    checked = trial.failure or trial.first
    assert checked is not None
    about = {"tool": "kernlab", "device": trial.session.timer.device, "gradients": trial.has_gradients}
    run = Run({**about, **_shapes_and_type(checked.oracle), **trial.errors()})
    run.row["compared"] = _keep(run, OUTPUT, trial.output.verdict, trial.output.worst)
    if trial.whole:
        _conclude_on_candidate(run, trial)
    else:
        _add_kernels(run, trial)
        _conclude_on_kernels(run, trial)
    if trial.failure and checked.case.about:
        run.row["reason"] = f"{checked.case.about}, {run.row['reason']}"
    if trial.failure and checked.case.edge:
        run.note(ADDED_EDGE)
    elif trial.failure and checked.case.added and len(checked.case.inputs.arguments.arrays()) > 1:
        run.note(
            "Your own inputs pass. If the kernel counts on how their values fit together, it needs `inputs` "
            "as a function that draws them, and `edges=False`."
        )
    if trial.whole and (overwritten := trial.output.overwritten):
        run.note(f"If {overwritten[0]} is a workspace or an output buffer, allocate it inside the candidate.")
    _add_remarks(run, trial)
    return run


def _shapes_and_type(oracle: Oracle) -> Row:
    inputs = list(filter(is_numeric, oracle.inputs.leaves.values()))
    outputs = list(filter(is_numeric, oracle.want.outputs.values()))
    formats = map(format_of, outputs + inputs[:1])
    coarsest = min(formats, key=lambda each: (each.exact, -each.unit), default=None)

    def shapes(arrays: Iterable[np.ndarray]) -> str | None:
        return join(("×".join(map(str, each.shape)) for each in arrays if each.ndim), 3) or None

    return {"input": shapes(inputs), "output": shapes(outputs), "dtype": coarsest.name if coarsest else None}


def _keep(run: Run, name: str, verdict: str, pair: Pair | None, layer: str = "") -> str | None:
    """Keep a pair's comparison unless it would contradict `verdict`, and say what it is of."""
    if pair is None or pair.comparison.passed == (verdict in (FAIL, ERROR)):
        return None
    run.comparisons[name] = pair.comparison
    return f"{pair.name} in {layer}" if layer else pair.name


def _other_parameters(trial: Trial, layer: str = "") -> str | None:
    """Why no kernel could pass, if the two sides were given different weights."""
    differing = [path for path in trial.session.counterparts.differing() if path.startswith(layer)]
    return f"the parameters differ from the reference's ({join(differing, 3)})" if differing else None


def _conclude_on_candidate(run: Run, trial: Trial) -> None:
    verdict, reason, worst = trial.output.verdict, trial.output.reason, trial.output.worst
    checked, layer = trial.failure or trial.first, None
    assert checked is not None
    if verdict == FAIL and worst and worst.wrong:
        # Weights that are folded differ too, but leave the output within rounding of the reference's.
        if worst.relative_error > worst.unit and (cause := _other_parameters(trial)):
            reason = f"{cause}, and {reason}"
            run.note("Give both sides the same weights, for instance with `load_state_dict`.")
        else:
            if twin := trial.first_differing_twin(checked):
                layer = twin.site.path
                reason = f"{reason}; the first wrong layer is {layer}"
            # Memory that is left unwritten shows on the user's own inputs. On others a NaN was worked out.
            is_own_nan = checked.case.added and not math.isfinite(worst.max_error)
            for sentence in worst.diagnosis(without="unwritten" if is_own_nan else None):
                run.note(sentence)
    elif verdict == PASS and any(_is_coarse(pair) for pair in checked.judgement.pairs):
        twin = trial.first_differing_twin(checked)
        if twin and trial.noise_hides(twin.site, checked):
            verdict, layer = INCONCLUSIVE, twin.site.path
            reason = f"in {layer}, {twin.reason}; the model's output is too noisy to show if that matters"
    run.row |= {"verdict": verdict, "reason": reason, "first_bad_layer": layer}
    if trial.session.subject.candidate is trial.session.subject.reference:
        run.note("The candidate is the reference itself.")


def _is_coarse(pair: Pair) -> bool:
    return pair.unit > _COARSE or pair.noise_share > _COARSE


def _add_kernels(run: Run, together: Trial) -> None:
    """A row for each kernel and layer. After a failure, they come from trying each kernel alone."""
    trials = dict.fromkeys(together.kernels, together)
    alone = _each_alone(together)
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
        where = {"kernel": site.kernel, "layer": site.path, "calls": trial.calls.get(site, tally.calls)}
        errors = {"max_abs_error": finite(tally.max_error), "error_over_tolerance": tally.ratio}
        run.layers.append({**where, "verdict": tally.verdict, "reason": tally.reason, **errors})


def _each_alone(together: Trial) -> dict[Substitution, Trial]:
    working = [kernel for kernel in together.kernels if kernel.sites]
    checked = together.failure or together.first
    needed = len(working) > 1 and (together.failed or together.deterministic is False)
    if not (needed and checked) or together.session.device_failed():
        return {}
    alone = {kernel: Trial(together.session, [kernel]) for kernel in working}
    for trial in alone.values():
        if together.reuses_memory and together.first:  # That takes two calls to show.
            trial.run(together.first.case, together.first.oracle)
        trial.run(checked.case, checked.oracle)
        trial.repeat("when run again")
    return alone


def _kernel_row(run: Run, kernel: Substitution, trial: Trial) -> Row:
    verdict, reason, layer = trial.verdict(kernel)
    tallies, output = trial.tallies(kernel), trial.output
    worst_layer, worst = trial.layers.worst.get(kernel.name, ("", None))
    overwriting = [site.path for site, tally in tallies.items() if tally.overwritten]
    by_itself = bool(tallies) and len(trial.sites) == len(kernel.sites)
    if by_itself and not layer and output.verdict in (FAIL, ERROR):
        if overwriting:
            layer = overwriting[0]
            overwritten = join(next(each.overwritten for each in tallies.values() if each.overwritten))
            reason = f"in {layer}, it overwrites its input ({overwritten}), which the model still needs: "
            reason += str(output.reason)
        else:
            reason = f"each call is right, but {output.reason}" if verdict == PASS else output.reason
        verdict, worst_layer, worst = output.verdict, "", output.worst
    elif verdict == FAIL and layer and (cause := _other_parameters(trial, layer)):
        reason = f"{cause}, and {reason}"
    elif verdict == FAIL and worst:
        reason = " ".join([f"{reason}.", *worst.diagnosis()]).removesuffix(".")
    if verdict == PASS and (idle := [site.path for site in kernel.sites if site not in tallies]):
        run.note(f"{kernel.name} is untested in {count(len(idle), 'part')} that never ran: {join(idle, 3)}.")
    if verdict == PASS and overwriting:
        run.note(f"{kernel.name} changes its input: it works in place, and the original does not.")
    if kernel.name in trial.layers.notes:
        run.note(trial.layers.notes[kernel.name])
    errors = [tally.max_error for tally in tallies.values() if tally.max_error is not None]
    return {
        "kernel": kernel.name,
        "verdict": verdict,
        "reason": reason,
        "parts": len(kernel.sites),
        "calls": sum(trial.calls.get(site, 0) for site in tallies),
        "first_bad_layer": layer,
        "max_abs_error": finite(max(errors, default=None)),
        "error_over_tolerance": max((t.ratio for t in tallies.values() if t.ratio is not None), default=None),
        "changes_inputs": bool(overwriting) if tallies else None,
        "compared": _keep(run, kernel.name, verdict, worst, worst_layer),
        "wrong_array": worst.name if worst and worst.wrong else None,  # For the headline; it is no column.
    }


def _conclude_on_kernels(run: Run, trial: Trial) -> None:
    output = trial.output
    verdict, reason = output.verdict, output.reason
    guilty = [row for row in run.kernels if row["verdict"] in (FAIL, ERROR)]
    bad_layers = [row["layer"] for row in run.layers if row["verdict"] in (FAIL, ERROR)]
    layer = next(iter(bad_layers), guilty[0]["first_bad_layer"] if guilty else None)
    gravest = min(run.kernels, key=lambda row: GRAVEST_FIRST.index(row["verdict"]), default=None)
    if gravest is None:
        verdict, reason = INCONCLUSIVE, "`replace` is empty, so the model was compared with itself"
    elif gravest["verdict"] == ERROR or (guilty and not _is_inaccurate(guilty, trial)):
        verdict, reason = gravest["verdict"], gravest["reason"]
        if gravest["kernel"] != gravest["first_bad_layer"]:
            reason = f"{gravest['kernel']}: {reason}"
    elif guilty:
        verdict, reason = FAIL, _blame(guilty, layer, hidden=output.verdict == PASS)
    elif verdict in (FAIL, ERROR):
        reason = f"each kernel passes alone, but together {reason}"
    elif gravest["verdict"] == INCONCLUSIVE:
        verdict, reason = INCONCLUSIVE, f"{gravest['kernel']} was not tested: {gravest['reason']}"
    elif verdict == INCONCLUSIVE and output.comparable:
        run.note(f"The verdict rests on the layers alone, since {reason}.")
        verdict, reason = PASS, None
    replaced = sum(row["calls"] > 0 for row in run.kernels)
    run.row |= {"verdict": verdict, "reason": reason, "first_bad_layer": layer, "kernels_replaced": replaced}


def _is_inaccurate(guilty: list[Row], trial: Trial) -> bool:
    """Whether the fault is in the values that a kernel works out, so that its own reason is too detailed."""
    if trial.session.counterparts.differing():
        return False
    names = (row["wrong_array"] for row in guilty if (row["error_over_tolerance"] or 0) > 1)
    return any(name and (name.startswith("output") or is_gradient(name)) for name in names)


def _blame(guilty: list[Row], layer: str | None, hidden: bool) -> str:
    names = [row["kernel"] for row in guilty]
    reason = f"{join(names)} {'is' if len(names) == 1 else 'are'} wrong"
    arrays = [row["wrong_array"] or "" for row in guilty]
    if all(map(is_gradient, arrays)):
        reason += f" in the backward pass ({join(dict.fromkeys(arrays), 3)})"
    if names != [layer]:
        reason += f", first in {layer}"
    return f"{reason}, though the model's output hides it" if hidden else reason


def _add_remarks(run: Run, trial: Trial) -> None:
    changes_inputs = trial.changes_inputs or any(row["changes_inputs"] for row in run.kernels)
    run.row |= {"deterministic": trial.deterministic, "changes_inputs": changes_inputs}
    if trial.deterministic is False:
        names = join(row["kernel"] for row in run.kernels if row["deterministic"] is False)
        subject = names or ("The candidate" if trial.whole else "The optimised model")
        run.note(f"{subject} is not deterministic: two runs on the same inputs gave different outputs.")
    if trial.session.fused:
        run.note("Both sides ran without PyTorch's fused transformer path, which calls none of the layers.")
    for note in trial.output.notes[:3]:
        run.note(f"In the whole model, {note}.")
    for note in trial.notes:
        run.note(note)
