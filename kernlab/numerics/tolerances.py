"""Choosing a tolerance: from the types and hints, or as Composable Kernel or PyTorch would."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import NamedTuple, SupportsFloat

from kernlab.core.errors import InputError
from kernlab.display.text import count, join, show
from kernlab.numerics.formats import FORMATS, DType, Format, get_format

_FLOAT64, _FLOAT32, _BFLOAT16 = FORMATS["float64"], FORMATS["float32"], FORMATS["bfloat16"]

_FLUSHED = 1e-37  # A floor this low only stands for subnormals, and is not worth a mention.

# (rtol, atol) by the type of the output, or of its real part.
_TORCH = {
    "float64": (1e-7, 1e-7),
    "float32": (1.3e-6, 1e-5),
    "float16": (1e-3, 1e-5),
    "bfloat16": (1.6e-2, 1e-5),
}
_CK = {
    "float64": (1e-5, 3e-6),
    "float32": (1e-5, 3e-6),
    "tf32": (1e-5, 3e-5),
    "bfloat16": (1e-1, 1e-3),
    "float4_e2m1fn": (0.5, 0.5),
}


class _Terms(NamedTuple):
    """Multiples of a unit of error: for an element's own size, and for the scale of its terms."""

    relative: float
    scaled: float


_DIGITS_KEPT = 5 / 8  # An unknown operation may lose 9 of its accumulator's 24 bits.
_LOST = _Terms(1.25, 5.0)  # Of that loss.
_WORK = _Terms(2.5, 8.0)  # Of the working type's unit roundoff: a few roundings inside the kernel.
_BOTH_ROUND = 1.1  # A reference in the output's type has such errors too.
_NARROWED = _Terms(3.0, 9.0)  # Of the compute type's: both factors of each product may be truncated.
_SUM_NOISE = 3.0  # Of √K unit roundoffs of the accumulator: the worst of millions of random walks.
_SUM_DRIFT = _Terms(3 / 8, 1 / 8)  # Of K of them: tensor cores truncate, a few products at a time.
_ROUNDED_AGAIN = _Terms(2.0, 4.5)  # Of the output's, for each further rounding, in quadrature.


class Thresholds(NamedTuple):
    """Composable Kernel's two tolerances."""

    rtol: float
    atol: float


@dataclass(frozen=True)
class Tolerance:
    """An element passes if its error is at most the sum of four terms.

    They are `relative` × |ref|, `absolute`, `scaled` × the local scale, and `rounding` × the power of two
    below |ref|. That power is no less than the smallest normal number of the output's type.
    """

    rule: str  # auto, ck, torch or explicit
    source: str
    relative: float
    absolute: float
    scaled: float = 0.0
    rounding: float = 0.0

    @property
    def formula(self) -> str:
        unseen = _FLUSHED if self.rule == "auto" else 0.0
        terms = {
            "rounding": self.rounding > 0,
            f"{show(self.relative)} × |ref|": self.relative > 0,
            f"{show(self.scaled)} × local scale": self.scaled > 0,
            show(self.absolute): self.absolute > unseen,
        }
        return " + ".join(term for term, is_used in terms.items() if is_used) or "0"

    @property
    def text(self) -> str:
        return f"{self.formula}, {self.source}"


@dataclass(frozen=True)
class Hints:
    """What is known of how an output came about."""

    out: Format
    ref: Format
    size: int
    accumulations: int | None = None
    operands: tuple[Format, ...] = ()
    compute: Format | None = None
    acc: Format | None = None
    roundings: int = 1

    @property
    def coarsest(self) -> Format:
        """The less precise of the two arrays' types."""
        return max(self.out.part, self.ref.part, key=lambda each: each.unit)

    @property
    def narrowed(self) -> Format | None:
        """The compute type, if the kernel rounds its inputs to it and the reference does not."""
        compute = self.compute
        if compute is None or compute.exact:
            return None
        if self.operands:
            digits = max(each.bits if each.exact else each.fraction_bits + 1 for each in self.operands)
            return compute if compute.fraction_bits + 1 < digits else None
        # Inputs of 8 bits or fewer are quantised beforehand, for the kernel and the reference alike.
        return compute if compute.part.bits >= 16 and compute.unit > self.out.unit else None


def thresholds(
    compute: DType, out: DType, acc: DType | None = None, *, accumulations: int = 1, max_value: float = 1.0
) -> Thresholds:
    """Composable Kernel's `(rtol, atol)` for a compute, an output and an accumulator type.

    Parameters
    ----------
    compute, out, acc : str or dtype
        The three types. `acc` defaults to `compute`.
    accumulations : int
        The length of the sums.
    max_value : float
        The reference's largest value.

    Returns
    -------
    Thresholds
        `rtol` and `atol`. Both are 0 if any of the types is an integer.

    Examples
    --------
    >>> import kernlab as kl
    >>> kl.thresholds("fp16", "fp16", "fp32", accumulations=1024, max_value=100)
    Thresholds(rtol=0.00048828125, atol=0.048828125)
    """
    formats = [get_format(each) for each in (compute, out, compute if acc is None else acc)]
    length = positive("accumulations", accumulations)
    if any(each.exact for each in formats):
        return Thresholds(0.0, 0.0)
    relative = max(formats[0].unit, formats[1].unit, length * formats[2].unit)
    return Thresholds(relative, abs(float(max_value)) * relative)


def positive(name: str, value: object) -> int:
    if not isinstance(value, Real) or not 1 <= float(value) < 2**63 or int(float(value)) != float(value):
        raise InputError(f"{name} must be a whole number of at least 1, not {value!r}")
    return int(value) if isinstance(value, Integral) else int(float(value))


def choose(
    rule: str, rtol: float | None, atol: float | None, hints: Hints, largest: Callable[[], float]
) -> Tolerance:
    """The tolerance that `compare` was asked for. `largest` gives the reference's largest value."""
    if rule not in ("auto", "ck", "torch"):
        raise InputError(f"rule must be 'auto', 'ck' or 'torch', not {rule!r}")
    if rule == "auto" and rtol is None and atol is None:
        return automatic(hints)
    if rule == "auto":
        rule, source, default = "explicit", "as given", Thresholds(0.0, 0.0)
    elif rule == "torch":
        # Of two types, PyTorch takes the looser tolerances.
        pairs = [_TORCH.get(each.part.name, (0.0, 0.0)) for each in (hints.out, hints.ref)]
        default = Thresholds(*map(max, zip(*pairs, strict=True)))
        source = f"PyTorch's default for {hints.coarsest}"
    else:
        default, source = _composable_kernel(hints, largest)
    given = {
        name: limit(name, value) for name, value in (("rtol", rtol), ("atol", atol)) if value is not None
    }
    if given and rule != "explicit":
        source = "as given" if len(given) == 2 else f"{source}, with {next(iter(given))} as given"
    chosen = default._replace(**given)
    return Tolerance(rule, source, 0.0 if rule == "ck" and hints.out.exact else chosen.rtol, chosen.atol)


def limit(name: str, value: SupportsFloat) -> float:
    try:
        if not isinstance(value, str) and 0 <= float(value) < math.inf:
            return float(value)
    except (TypeError, ValueError, RuntimeError):
        pass
    raise InputError(f"{name} must be one finite number of at least 0, not {value!r}")


def _composable_kernel(hints: Hints, largest: Callable[[], float]) -> tuple[Thresholds, str]:
    out = hints.out.part
    compute = hints.compute or max(hints.operands or [out], key=lambda each: each.unit)
    told = hints.accumulations or hints.acc or hints.roundings > 1
    if out.exact or not (told or compute.name not in (out.name, "tf32")):
        kind = compute if out is _FLOAT32 else out
        default = (0.0, 0.0) if out.exact else _CK.get(kind.name, (1e-3, 1e-3))
        return Thresholds(*default), f"Composable Kernel's default for {kind}"
    top, parts, length = largest(), hints.roundings, hints.accumulations or 1
    each = thresholds(compute, out, hints.acc, accumulations=-(-length // parts), max_value=top / parts)
    summed = thresholds(out, out, out, accumulations=parts, max_value=top) if parts > 1 else each
    source = (
        f"Composable Kernel's thresholds for {compute} into {out}, {count(length, 'accumulation')} in "
        f"{hints.acc or compute} and a largest value of {show(top)}"
    )
    return Thresholds(*map(max, each, summed)), source


class ErrorSources(NamedTuple):
    """Relative errors that a right kernel may make when nothing is known of the operation."""

    accumulator: float  # The unit roundoff of its sums, or of the reference's if that is larger.
    lost: float  # What long sums, or some loss of digits, may cost.
    work: float  # The unit roundoff of the type in which it rounds intermediate results.


def error_sources(hints: Hints) -> ErrorSources:
    accumulator = max(_accumulator(hints).unit, _reference_unit(hints))
    work = hints.coarsest.unit
    if hints.roundings == 1:
        work = min(work, _BFLOAT16.unit)  # Nobody computes in fewer bits.
        if hints.compute and not hints.compute.exact:
            work = min(work, hints.compute.unit)
    if hints.ref.unit >= hints.out.unit:
        work *= _BOTH_ROUND
    return ErrorSources(accumulator, accumulator**_DIGITS_KEPT, work)


def automatic(hints: Hints) -> Tolerance:
    """The default tolerance of one element. docs/reference/numerics.md has the trials of its constants."""
    out, ref = hints.out.part, hints.ref.part
    if out.exact:
        return Tolerance("auto", f"because {out} is exact", 0.0, 0.0)
    told = [f"{hints.out} against {hints.ref}"]
    floor = 2.0**out.min_exponent if out.has_wide_range else 0.0  # GPUs may flush subnormals to 0.
    if hints.accumulations:
        relative, scaled = _sums(hints, hints.accumulations)
        floor += math.sqrt(hints.roundings - 1) * out.smallest
        told.append(f"sums of {hints.accumulations:,} in {_accumulator(hints)}")
    else:
        relative, scaled = _unknown_operation(hints)
        floor += out.smallest / 2 if out.bits >= 16 else 0.0
        told.append(f"sums in {_accumulator(hints)}" if hints.acc else "")
    if narrowed := hints.narrowed:
        relative += _NARROWED.relative * narrowed.unit
        scaled += _NARROWED.scaled * narrowed.unit
        told.append(f"inputs rounded to {narrowed}")
    told.append(f"{hints.roundings} roundings" if hints.roundings > 1 else "")
    told.append("the operands" if hints.operands else "the reference's scale")
    # Each part of a complex number is rounded.
    parts = math.sqrt(2) if "complex" in (hints.out.kind, hints.ref.kind) else 1.0
    floor += ref.smallest / 2 if not ref.exact and ref.min_exponent > out.min_exponent else 0.0
    source = f"derived from {join(filter(None, told))}"
    return Tolerance("auto", source, relative, floor, scaled, parts * (out.unit + ref.unit))


def _default_accumulator(format: Format) -> Format:
    return _FLOAT64 if format.part is _FLOAT64 else _FLOAT32


def _accumulator(hints: Hints) -> Format:
    return hints.acc if hints.acc and not hints.acc.exact else _default_accumulator(hints.out)


def _reference_unit(hints: Hints) -> float:
    return 0.0 if hints.ref.exact else _default_accumulator(hints.ref).unit


def _sums(hints: Hints, length: int) -> _Terms:
    """Noise from rounding to nearest, on both sides, and the drift of an accumulator that truncates."""
    length *= 2 if hints.out.kind == "complex" else 1
    units = _accumulator(hints).unit, _reference_unit(hints)
    noise = _SUM_NOISE * math.sqrt(length) * math.hypot(*units)
    drift = min(max(units), _FLOAT32.unit) * length  # Narrower accumulators round to nearest.
    again = math.sqrt(hints.roundings - 1) * hints.out.unit
    return _Terms(
        noise + _SUM_DRIFT.relative * drift + _ROUNDED_AGAIN.relative * again,
        noise + _SUM_DRIFT.scaled * drift + _ROUNDED_AGAIN.scaled * again,
    )


def _unknown_operation(hints: Hints) -> _Terms:
    sources, chain = error_sources(hints), math.sqrt(hints.roundings)
    return _Terms(
        chain * (_LOST.relative * sources.lost + _WORK.relative * sources.work),
        chain * (_LOST.scaled * sources.lost + _WORK.scaled * sources.work),
    )
