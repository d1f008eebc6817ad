"""Rules on what a kernel occupies: local memory, registers, shared memory and its share of an SM."""

import math
from functools import lru_cache

from kernlab.display.text import count, join, percent, show, size
from kernlab.hardware.architectures import STATIC_SHARED_LIMIT
from kernlab.hardware.launch import MAX_REGISTERS, Launch, advice
from kernlab.ptx.analysis.finding import TRIG, TRIG_HELP, Finding, looped
from kernlab.ptx.analysis.settings import Thresholds
from kernlab.ptx.analysis.subject import Subject

_SMALL_ARRAY = 32  # Bytes. ptxas keeps about half of the arrays up to this size in registers.
_TRIG_BYTES, _TRIG_ACCESSES = 40, 4  # The array of one call of sinf or sin, and its fewest accesses.
_PRINTF_BYTES = 16  # The most that one store puts in printf's buffer.
_LOCAL_ACCESS_COST = 8  # In arithmetic instructions: an SM has a quarter of the rate, and latency adds.
_BYTES_THAT_DOUBLE = 256  # Of local memory or spills: some 64 accesses, about a typical loop's length.
_ENOUGH_OCCUPANCY = 0.5  # More warps than this seldom hide more latency.
_CAP_ROUNDING = 8  # Registers are handed out in eights, so ptxas may stop this far short of a cap.

_LOCAL_HELP = (
    "Local memory is as slow as global memory. Index the array with constants (unroll its loops), "
    "or move it to shared memory."
)
_FEWER_LIVE = (
    "keep fewer values live: a smaller tile for each thread, more threads for a tile, or less unrolling"
)
_DENSE_HELP = (
    "This is how a tuned kernel looks: each warp has enough independent work to hide latency. "
    "Smaller tiles would load more for the same work, so time any change."
)


def local_memory(subject: Subject, limits: Thresholds) -> Finding | None:
    facts, used = subject.facts, subject.local_bytes
    cost = 1 + used / _BYTES_THAT_DOUBLE
    if not facts.has_code:
        if used <= limits.local_bytes or subject.spill_bytes:
            return None
        cure = f"It holds arrays or spills; only the PTX or ptxas's log can tell which. {_LOCAL_HELP}"
        return Finding("warning", f"{size(used)} of local memory per thread", facts.sites.start, cure, cost)

    declared, own = facts.local_bytes, facts.sites.local
    trig, printing = facts.sites.trig_local, facts.sites.printf_arguments
    if subject.is_measured and used < declared and used <= (subject.spill_store_bytes or 0):
        return None  # ptxas moved the array into registers, and all that is left is spills.
    is_allocated_at_run_time = own.total and not declared and not limits.local_bytes
    if declared <= limits.local_bytes and not is_allocated_at_run_time:
        return None
    amount = f"{size(used)} of local memory" if used else "Local memory"
    split = ""
    if used > declared > 0:
        split = f" ({size(declared)} declared; the rest is {'spills' if subject.spill_bytes else 'padding'})"
    explained = _TRIG_BYTES * math.ceil(trig.total / _TRIG_ACCESSES) + _PRINTF_BYTES * printing.total
    if not own.total and declared <= explained:
        if trig.total:
            return Finding("info", f"{amount}{split} comes from {TRIG}", trig, TRIG_HELP)
        cure = "It costs only where printf runs, and goes when it does."
        return Finding("info", f"{amount}{split} is printf's argument buffer", printing, cure)

    message = f"{amount} per thread{split}"
    if own.total:
        message += f", with {count(own.total, 'access', 'accesses')}{looped(own)}"
    cost = max(1 + declared / _BYTES_THAT_DOUBLE, 1 + _LOCAL_ACCESS_COST * facts.share_of(own))
    if facts.is_debug:
        return Finding(
            "error", message, own, "A debug build (-G) keeps variables there; build without it.", cost
        )
    if not subject.is_measured and 0 < declared <= _SMALL_ARRAY and own.total:
        message += "; ptxas may yet move so small an array into registers"
        return Finding("warning", message, own, _LOCAL_HELP, cost)
    return Finding("error", message, own, _LOCAL_HELP, cost)


def spills(subject: Subject, limits: Thresholds) -> Finding | None:
    facts, stores, loads = subject.facts, subject.spill_store_bytes, subject.spill_load_bytes
    cost = 1 + subject.spill_bytes / _BYTES_THAT_DOUBLE
    if stores is None or loads is None:
        if subject.spill_bytes <= limits.spill_bytes:
            return None
        message = (
            f"Spills at {subject.regs_per_thread} registers: "
            f"its stack has {size(subject.spill_bytes)} that its PTX does not declare"
        )
        return Finding("error", message, facts.sites.peak, _cure_for_spills(subject), cost)
    if max(stores, loads) <= limits.spill_bytes:
        return None
    amounts = f"{size(stores)} stored and {size(loads)} loaded"
    if not subject.own_spill_bytes:
        cure = "A function saves the registers that its caller needs. Inlining it avoids that."
        return Finding("warning", f"Called functions spill: {amounts}", facts.sites.calls, cure, cost)
    message = f"Spills at {subject.regs_per_thread} registers: {amounts}"
    if facts.has_code:
        message += f"; {facts.peak_live} are live at the peak"
    return Finding("error", message, facts.sites.peak, _cure_for_spills(subject), cost)


def _cure_for_spills(subject: Subject) -> str:
    bounds, cap = subject.facts.bounds, subject.register_cap
    if subject.regs_per_thread > MAX_REGISTERS - _CAP_ROUNDING:
        cure = f"No thread can have more registers, so {_FEWER_LIVE}."
    elif subject.regs_per_thread <= cap - _CAP_ROUNDING:
        cure = (
            "Nothing in the PTX holds it to so few registers. Raise -maxrregcount if the build sets it, "
            "or let ptxas use more with __launch_bounds__(threads, 1)."
        )
    elif cap == bounds.get(".maxnreg"):
        cure = f"Raise its cap of {cap} registers (__maxnreg__, or Triton's maxnreg), or {_FEWER_LIVE}."
    elif cap == subject.unit.max_registers:
        cure = f"Raise -maxrregcount from {cap}, or {_FEWER_LIVE}."
    elif bounds.get(".minnctapersm", 1) > 1:
        cure = f"Loosen the launch bounds, which ask for {bounds['.minnctapersm']} blocks, or {_FEWER_LIVE}."
    else:
        cure = f"A block this large leaves each thread {cap} registers. Use fewer threads, or a smaller tile."
    return f"Each spill is a trip to local memory. {cure} .register_caps() shows the trade."


def _is_tuned(subject: Subject) -> bool:
    """Whether it spends its registers and shared memory on reuse, which is worth more than occupancy."""
    return subject.facts.hot_loop.is_dense and not subject.spill_bytes


def _dense_loop(subject: Subject) -> str:
    loop = subject.facts.hot_loop
    work = "tensor-core work" if loop.matrix_products else "arithmetic"
    if ratio := loop.arithmetic_per_load:
        work += f" ({show(round(ratio, 1))} operations a load)"
    return f"{'its hot loop' if loop.where.loop_depth else 'its code'} is dense in {work}"


def _latency_cost(occupancy: float) -> float:
    """A kernel is seldom bound by latency alone, so halving its warps does not double its time."""
    return math.sqrt(max(_ENOUGH_OCCUPANCY / occupancy, 1))


def registers(subject: Subject, limits: Thresholds) -> Finding | None:
    if subject.regs_per_thread <= limits.registers:
        return None
    facts, peak, guess = subject.facts, subject.facts.sites.peak, subject.estimate
    message = f"{subject.regs_per_thread} registers per thread"
    if not subject.is_measured:
        message = f"An estimated {message} ({guess.low} to {guess.high})"
        if guess.exceeds_cap:
            message += ", which is its cap, so it probably spills"
    if _is_tuned(subject) and (subject.is_measured or not guess.exceeds_cap):
        without = ", with no spills" if subject.is_measured else ""
        return Finding("info", f"{message}{without}; {_dense_loop(subject)}", peak, _DENSE_HELP)
    if facts.has_code:
        message += f"; live values peak at {facts.peak_live} here{looped(peak)}"
    cure = f"Fewer warps fit on an SM to hide latency. If that is what limits it, {_FEWER_LIVE}."
    share = subject.occupancy
    if subject.is_measured and facts.has_code and subject.limiter == "registers" and share:
        if others := _limiters(subject)[1:]:
            cure += f" No more blocks fit unless it also uses less of its {join(others)}."
        return Finding(
            "warning" if share < _ENOUGH_OCCUPANCY else "info", message, peak, cure, _latency_cost(share)
        )
    return Finding("info", message, peak, cure)


def _limiters(subject: Subject) -> list[str]:
    return subject.launch.limiters if subject.launch else []


@lru_cache(maxsize=1024)  # A library's kernels have few distinct launches.
def _first_advice(launch: Launch | None) -> str:
    return " ".join(advice(launch)[:1]) if launch else ""


def occupancy(subject: Subject, limits: Thresholds) -> Finding | None:
    facts, share, blocks = subject.facts, subject.occupancy, f"with blocks of {subject.block_size}"
    if subject.limiter == "launch bounds":
        cure = "The launch fails. Launch it as it was compiled, or change the bounds."
        return Finding(
            "error", f"Cannot launch {blocks}: {subject.refusal}", facts.sites.start, cure, math.inf
        )
    if (
        not subject.is_measured
        or share is None
        or share >= limits.occupancy
        or _is_over_shared_limit(subject)
    ):
        return None
    where = facts.sites.peak if subject.limiter == "registers" else facts.sites.start
    if not share:
        message = f"Cannot launch {blocks}: {subject.refusal}. {_first_advice(subject.launch)}"
        cure = "The launch fails. Use smaller blocks, or state their size with __launch_bounds__."
        return Finding("error", message.strip(), where, cure, math.inf)
    message = f"Occupancy is {percent(share)}, limited by {join(_limiters(subject))}, {blocks}"
    if _is_tuned(subject):
        return Finding("info", f"{message}; {_dense_loop(subject)}", where, _DENSE_HELP)
    cure = (
        "Few warps are left to hide latency, which hurts unless each has much independent work. "
        "kl.explore_occupancy() shows what to trade."
    )
    severity = "warning" if facts.has_code else "info"  # Without its code, it may as well be tuned.
    message = f"{message}. {_first_advice(subject.launch)}".strip()
    return Finding(severity, message, where, cure, _latency_cost(share))


def _is_over_shared_limit(subject: Subject) -> bool:
    return subject.model is not None and subject.total_shared_bytes > subject.model.shared_per_block


def shared_memory(subject: Subject, limits: Thresholds) -> Finding | None:
    total, where, share = size(subject.total_shared_bytes), subject.facts.sites.start, subject.occupancy
    if subject.model and _is_over_shared_limit(subject):
        most = size(subject.model.shared_per_block)
        message = f"{total} of shared memory; a block on {subject.arch} can have {most}"
        cure = "The kernel cannot launch. Use smaller tiles or fewer stages."
        return Finding("error", message, where, cure, math.inf)
    if subject.shared_bytes > STATIC_SHARED_LIMIT and not subject.is_measured and subject.arch[-1] != "a":
        message = (
            f"{size(subject.shared_bytes)} of static shared memory; the limit is {size(STATIC_SHARED_LIMIT)}"
        )
        cure = "ptxas refuses it. Declare the array `extern __shared__`, and opt in to its size at launch."
        return Finding("error", message, where, cure, math.inf)
    if subject.limiter != "shared memory" or not share or share >= limits.shared_occupancy:
        return None
    message = f"{total} of shared memory holds occupancy at {percent(share)}"
    if _is_tuned(subject):
        return Finding("info", f"{message}; {_dense_loop(subject)}", where, _DENSE_HELP)
    cure = "Fewer blocks fit on an SM. Use smaller tiles, fewer stages, or one buffer for several phases."
    return Finding(
        "info", f"{message}. {_first_advice(subject.launch)}".strip(), where, cure, _latency_cost(share)
    )


def launch_bounds(subject: Subject, limits: Thresholds) -> Finding | None:
    is_bounded = subject.facts.bounds.keys() & {".maxntid", ".reqntid"}
    if is_bounded or subject.occupancy is None or subject.occupancy >= limits.unbounded_occupancy:
        return None
    share = percent(subject.occupancy)
    if not subject.is_measured:
        share = f"an estimated {share}"
    message = f"No launch bounds, and occupancy is {share} with blocks of {subject.block_size}"
    cure = (
        "ptxas picks a register count without knowing the block size, which can cost a resident block. "
        "Add __launch_bounds__(threads, blocks)."
    )
    return Finding("info", message, subject.facts.sites.start, cure)
