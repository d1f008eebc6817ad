"""A comparison in words and tables."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from kernlab.display.blocks import Block, Column, Details, Facts, Note, Notes, Report, Table
from kernlab.display.text import count, percent, times
from kernlab.display.theme import Tone
from kernlab.numerics.diagnosis.evidence import slices
from kernlab.numerics.measurement import Measurement
from kernlab.numerics.outcomes import Outcome

_WEAK = 0.2  # Noise of this share of the values hides most faults.
# A lack of hints may be to blame up to this far over the tolerance, or up to this share of the values.
_NEAR, _SLIGHT = 100, 0.03
_RESIDUE = 2.0**-20
_TIES = 0.01  # Up to this share of integers can be ties, if they were rounded from floats.
_SETTLE_TIES = (
    "If these integers are rounded from floats, a tie can fall either way. Pass baseline=, or atol=1."
)
_SETTLE = (
    "If this kernel is right, it has more rounding error than its types suggest. Pass baseline= (a trusted "
    "kernel's output, beside a more precise ref), or declare accumulations=, compute_dtype= or roundings=."
)


def reason(found: Measurement) -> str:
    if found.pattern:
        region = [range(*ends) for ends in found.pattern.box.tolist()]
        if [len(span) for span in region] == list(found.shape):
            return found.pattern.reason
        return f"in {slices(region, found.shape)}, {found.pattern.reason}"
    verb = "is" if found.mismatches == 1 else "are"
    share = percent(found.mismatches / found.size)
    return f"{found.mismatches:,} of {count(found.size, 'element')} ({share}) {verb} outside the tolerance"


def _verdict(found: Measurement) -> str:
    if found.pattern:
        return f"Small errors, but not rounding: {reason(found)}"
    if not found.passed:
        return reason(found)
    subject = "The element is" if found.size == 1 else f"All {found.size:,} elements are"
    if found.max_abs_error == 0:
        return f"{subject} equal to the reference"
    if found.max_ulp_error <= 0.5 and not found.format.exact:
        return f"{subject} correctly rounded"
    return f"{subject} within the tolerance"


def summary(outcome: Outcome) -> str:
    verdict = _verdict(outcome.found)
    return f"out{outcome.path}: {verdict}" if outcome.path else verdict


def cautions(found: Measurement) -> list[str]:
    """Reasons why passing would prove little."""
    if found.constant_reference and not found.passed and not found.typical and found.tolerance.scaled:
        return ["The reference is constant (all 0), so it sets no scale. Give atol if noise is expected."]
    if found.constant_reference:
        value = _value(found.worst_ref[0].item(), 7)
        return [
            f"The reference is constant (all {value}), so this is a weak test: many wrong kernels pass it."
        ]
    if found.passed and 2 * found.ref_nan_count > found.size:
        return [
            f"{percent(found.ref_nan_count / found.size)} of the reference is NaN, so this is a weak test."
        ]
    if found.passed and found.noise_share > _WEAK:
        return ["The baseline's own errors are a large share of the values, so this is a weak test."]
    return []


def _may_be_right(outcome: Outcome) -> bool:
    """Whether a failure could be a sound kernel's, on a problem that loses digits."""
    found = outcome.found
    if found.passed or not found.tolerance.scaled or found.noise_share:
        return False
    size = max(found.typical, np.nan_to_num(np.abs(found.worst_ref), posinf=0.0).max())
    # What fails worst may be a mere residue of the reference's, far below the errors that pass.
    is_residue = found.worst_errors[0] < _RESIDUE * found.max_abs_error < np.inf
    is_slight = is_residue or found.max_abs_error < _SLIGHT * size
    causes = {each.cause for each in outcome.findings}
    if found.max_error_over_tolerance < _NEAR and causes <= {"narrow"}:
        return True
    return is_slight and causes <= {"narrow", "region", "scaled", "offset"}


def _may_be_ties(found: Measurement) -> bool:
    is_rare = 0 < found.mismatches <= _TIES * found.size
    return is_rare and found.format.kind == "int" and found.format.bits <= 8 and found.max_abs_error == 1


def notes(outcome: Outcome) -> list[Note]:
    found = outcome.found
    causes = [Note(each.sentence, "bad", each.cause.replace("_", " ")) for each in outcome.findings]
    advice = [Note(_SETTLE)] if _may_be_right(outcome) else []
    advice += [Note(_SETTLE_TIES)] if _may_be_ties(found) else []
    return causes + [Note(caution, "warn", "weak test") for caution in cautions(found)] + advice


def _value(value: complex, digits: int) -> str:
    return str(value) if isinstance(value, int) or digits > 15 else f"{value:.{digits}g}"


def _worst_table(found: Measurement, limit: int) -> Table:
    worst = found.worst[~found.worst["passed"]] if found.mismatches else found.worst
    digits = min(17, 3 + int(found.format.fraction_bits * np.log10(2))) if not found.format.exact else 9
    # As text, because a NaN here is a value and not a gap.
    shown = worst.assign(
        **{name: [_value(v, digits) for v in worst[name].tolist()] for name in ("out", "ref")}
    )
    columns = [
        Column("index", format=lambda index: str(list(index))),
        Column("out", right=True),
        Column("ref", right=True),
        Column("abs_error", "error"),
        Column("rel_error", "relative"),
    ]
    if not found.format.exact:
        columns.append(Column("ulp_error", "ulps"))
    columns.append(Column("tolerance"))
    if found.mismatches:
        columns.append(Column("error_over_tolerance", "× tolerance", tone=lambda _: "bad"))
    return Table(shown, columns, limit, where="", total=found.mismatches or None)


def _tolerance_used(found: Measurement) -> str | None:
    """None where the tolerance is mostly the rounding of the output, which a right kernel uses in full."""
    gap = float(found.format.ulp(abs(found.worst_ref[0].item())))
    rounding = found.tolerance.rounding * 2.0**found.format.fraction_bits * gap
    return None if rounding > found.worst_tolerances[0] / 2 else percent(found.max_error_over_tolerance)


def _leaves_table(leaves: Sequence[Outcome], full: bool) -> Table:
    ranked = sorted(leaves, key=lambda leaf: -leaf.found.max_error_over_tolerance)
    rows = [
        (
            f"out{leaf.path}",
            "PASS" if leaf.found.passed else "FAIL",
            leaf.found.out_dtype,
            leaf.found.max_abs_error,
        )
        for leaf in ranked
    ]
    columns = [
        Column("output"),
        Column("verdict", tone=lambda verdict: "good" if verdict == "PASS" else "bad"),
        Column("type"),
        Column("max_abs_error", "max error"),
    ]
    frame = pd.DataFrame(rows, columns=["output", "verdict", "type", "max_abs_error"])
    return Table(frame, columns, len(rows) if full else 10)


def report(outcome: Outcome, leaves: Sequence[Outcome], full: bool) -> Report:
    found = outcome.found
    erred = found.max_abs_error > 0
    facts = {
        "compared": f"{found.out_dtype} against {found.ref_dtype}",
        "shape": " × ".join(map(str, found.shape)) or "scalar",
        "max error": found.max_abs_error,
        "mean error": found.mean_abs_error if erred else None,
        "max relative": found.max_rel_error or None,
        "max ulps": found.max_ulp_error if erred and not found.format.exact else None,
        "tolerance used": _tolerance_used(found) if erred and found.passed else None,
        "pattern over its limit": times(float(f"{found.pattern.over_limit:.2g}"))
        if found.pattern and found.pattern.over_limit < np.inf
        else None,
        "NaNs": found.nan_count or None,
        "infinities": found.inf_count or None,
    }
    table = _worst_table(found, 10 if full else 5) if erred else None
    blocks: list[Block | None] = [
        Notes(notes(outcome)),
        Facts(facts),
        table if found.mismatches else Details("Largest errors for their tolerance", [table], open=full),
        Notes([f"Tolerance: {found.tolerance.text}."]),
        _leaves_table(leaves, full) if len(leaves) > 1 else None,
    ]
    tone: Tone = "bad" if not found.passed else "warn" if cautions(found) else "good"
    headline = summary(outcome)
    if found.passed and len(leaves) > 1:
        headline = f"All {len(leaves):,} arrays pass; the nearest to its tolerance is out{outcome.path}"
    return Report("PASS" if found.passed else "FAIL", tone, headline, blocks)
