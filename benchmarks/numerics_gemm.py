"""Verdicts and diagnoses on emulated GEMMs: python -m benchmarks.numerics_gemm [SUITE] [SEED ...]

A false alarm is a right kernel rejected, and a miss is a wrong one accepted.
"""

import itertools
import sys
from collections import Counter

import numpy as np

import kernlab as kl
from benchmarks.numerics_kernels import SUITES, cases, quantize

# For each planted fault, the causes that describe it rightly.
CAUSES = {
    "drop_last_k": {"missing_k"},
    "drop_k_tile": {"missing_k"},
    "narrow_accumulator": {"narrow"},
    "tf32_for_fp32": {"narrow"},
    "truncated_output": {"truncated"},
    "zero_tile": {"unwritten", "region"},
    "stale_tile": {"region"},
    "last_row_unwritten": {"unwritten", "region"},
    "all_zeros": {"unwritten"},
    "swapped_columns": {"swapped", "region"},
    "scale_1pct": {"scaled"},
}


def _own_type(case):
    return quantize(case.ref, case.out_dtype).astype(case.out.dtype)


def with_operands(case, ref=None):
    return kl.compare(
        case.out, case.ref if ref is None else ref, operands=(case.a, case.b), compute_dtype=case.in_dtype
    )


def _with_length(case):
    return kl.compare(case.out, case.ref, accumulations=case.a.shape[1], compute_dtype=case.in_dtype)


def _tf32(case):
    return "tf32" if case.in_dtype == "tf32" else None


def _without_hints(case):
    return kl.compare(case.out, case.ref, compute_dtype=_tf32(case))


def _peer(rule, **options):
    """The peers expect equal types, so they get the reference rounded to the output's."""
    return lambda case: kl.compare(
        case.out, _own_type(case), rule=rule, **{k: v(case) for k, v in options.items()}
    )


def _twice_the_baseline(case):
    a, b = (quantize(each, case.in_dtype).astype(np.float32) for each in (case.a, case.b))
    baseline = np.abs(quantize(a @ b, case.out_dtype) - case.ref).max()
    return kl.compare(case.out, case.ref, atol=2 * baseline, compute_dtype=_tf32(case))


CHECKERS = {
    "kernlab, operands": with_operands,
    "kernlab, operands, reference in the output's type": lambda case: with_operands(case, _own_type(case)),
    "kernlab, accumulations": _with_length,
    "kernlab, no hints but tf32": _without_hints,
    "torch.testing.assert_close": _peer("torch", compute_dtype=_tf32),
    "Composable Kernel, defaults": _peer("ck", compute_dtype=_tf32),
    "Composable Kernel, thresholds": _peer(
        "ck",
        compute_dtype=lambda c: c.in_dtype,
        acc_dtype=lambda c: "float32",
        accumulations=lambda c: c.a.shape[1],
    ),
    "rtol = atol = 1e-2": _peer("auto", rtol=lambda c: 1e-2, atol=lambda c: 1e-2, compute_dtype=_tf32),
    "FlashAttention's twice the baseline's error": _twice_the_baseline,
}


def main(suite, seeds):
    total, wrong, diagnoses = Counter(), Counter(), Counter()
    for case in itertools.chain.from_iterable(cases(seed, suite) for seed in seeds):
        total[case.is_right] += 1
        fault = case.name.rpartition("/")[2]
        for name, check in CHECKERS.items():
            result = check(case)
            wrong[name, case.is_right] += result.passed != case.is_right
            if not result.passed and (case.is_right or check in (with_operands, _without_hints)):
                outcome = "right" if set(result.causes) <= CAUSES.get(fault, set()) else "wrong"
                diagnoses[
                    "a right kernel" if case.is_right else fault, check, outcome if result.causes else "none"
                ] += 1
    print(f"| Checker | False alarms of {total[True]:,} | Misses of {total[False]:,} |\n|---|--:|--:|")
    for name in CHECKERS:
        print(f"| {name} | {wrong[name, True]:,} | {wrong[name, False]:,} |")

    print("\n| Fault | With operands: right, wrong, silent | No hints: right, wrong, silent |\n|---|--:|--:|")
    outcomes = ("right", "wrong", "none")
    counts = np.array(
        [[[diagnoses[f, c, o] for o in outcomes] for c in (with_operands, _without_hints)] for f in CAUSES]
    )
    for fault, row in zip(CAUSES, counts, strict=True):
        print(f"| {fault} | {' | '.join(', '.join(map(str, cell)) for cell in row)} |")
    rates = (f"{r / (r + w):.1%}, {r / (r + w + n):.1%}" for r, w, n in counts.sum(0))
    print(f"| precision, recall | {' | '.join(rates)} |")
    blamed = Counter()
    for (fault, _, outcome), number in diagnoses.items():
        blamed[outcome] += number * (fault == "a right kernel")
    print(f"\nOf {blamed.total():,} false alarms under any rule, {blamed['wrong']} got a diagnosis.")


if __name__ == "__main__":
    words = sys.argv[1:]
    main(words.pop(0) if words and words[0] in SUITES else "main", [int(word) for word in words] or [0])
