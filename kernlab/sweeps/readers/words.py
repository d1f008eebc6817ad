"""The words that people put in their own tables.

A word only ever suggests a role. What no word settles is decided from the values, or else asked.
"""

import re
from collections.abc import Iterable

from kernlab.sweeps.readers.sheet import is_blank, snake

ROLES = ("problem", "name", "setting", "time", "check", "other")

# Whole names of columns, in order of preference.
NAMES = (
    "algorithm", "algo", "provider", "impl", "implementation", "kernel", "solution", "backend", "method",
    "variant", "library", "config", "configuration",
)  # fmt: skip
DEVICES = ("device", "gpu", "device_name", "gpu_name", "gpu_model", "hardware", "accelerator", "card")
TIME = "time|runtime|latency|duration|elapsed"
FORWARD, BACKWARD = {"fwd", "forward"}, {"bwd", "backward"}
REPEAT = "run|trial|rep|repeat|repetition|replicate|round|attempt|iter|iteration|sample"
CALLS = "(?:n_?|num_)?(?:runs|trials|reps|repeats|iters|iterations|calls)"

_COUNTER = re.compile(
    rf"(?:{REPEAT}|seed|index|idx|row|id|i)(?:_(?:id|no|number|idx))?|pass_(?:no|number)"
    rf"|{CALLS}|(?:n_?|num_)?warmups?"
    r"|date|time_?stamp|datetime|unnamed\w*"
)
_COMMENTARY = re.compile(r"notes?|comments?|description|remarks?|host(?:name)?|node|worker|file|reason")
_SETTING = re.compile(
    r"(?:^|_)(?:block|tile|warp|stage|unroll|thread|vec|split|swizzle|cluster|ctas|smem|maxnreg|waves_per|grid"
    r"|group_(?:size_)?m$|b[mnk]$|tf32|config|variant|version)"
)
_PROBLEM = re.compile(
    r"(?:^|_)(?:size|len|length|seq|seqlen|ctx|batch|bs|rows|cols|columns|n?heads?|dims?|hidden|width|height"
    r"|depth|channels|tokens|shape|dtype|precision|causal|layout|elements|numel|vocab|experts|groups|topk"
    r"|layer|problem|workload|model|sparsity|density|dropout)(?:_|$)|^(?:[a-hj-z]|bytes|alpha|beta|ld[a-d])$"
)
# A setting or a remark, unless rivals share its values: a `config` of tiles, or one of batch and length.
_TWO_MEANINGS = re.compile(
    r"\w*config\w*|vec(?:tor)?_(?:size|len|length)|grid_size|n(?:um)?_?blocks|stage|split|\w+_version"
    r"|row|id|file|description|node"
)
_RESULT = re.compile(
    r"(?:^|_)(?:util|utili[sz]ation|energy|temp|speedup|slowdown|efficiency|pct|percent|vram)(?:_|$)"
    r"|(?:^|_)(?:err|error|diff|std|stddev|stdev|noise|cycles|checksum|power|watts|power_w)$|^(?:peak|max)_mem"
)
# These may be chosen or measured, as their values show. Either way they are no times.
_NO_TIME = re.compile(r"(?:^|_)(?:ratio|occupancy|rank|temperature)$")
_CHECK = re.compile(
    r"(?:^|_)(?:correct(?:ness)?|passed|verif(?:y|ied|ication)|valid(?:ated|ation)?|ok|success|all_?close)$"
    r"|^(?:matches|equals|(?:same_as|close_to|equal_to|agrees_with))_|(?:^|_)(?:within_tol\w*|bit_?exact)$"
)
_FAULTS = re.compile(
    r"(?:is_|has_|n_|num_)?(?:failed|failures|mismatch(?:es)?|incorrect|wrong|errors|oom|nans?|diverged)"
    r"|(?:exit|return)_?code"
)
_CONDITION = re.compile(
    r"beta|ld[a-d]|bias\w*|activation_type|operator|rowwise|(?:nvml|tegra)_\w*(?:limit|clock)"
)
_ACCURACY = re.compile(
    r"(?:^|_)(?:max|mean|abs|rel|norm|l2|l?inf|rms)\w*?(?:err|error|diff)(?:_|$)"
    r"|(?:^|(?<!std)(?<!standard)(?<!time)_)(?:err|error|r?mse)$"
)
_IMPLEMENTATION = re.compile(
    r"triton|(?:py)?torch|cuda|cutlass|cublas|cudnn|cupy|numpy|numba|tensorrt|inductor|eager|compiled?|naive"
    r"|(?:un)?fused|baseline|ref(?:erence)?|original|mine|ours|custom|optimi[sz]ed|kernel|model_?new"
)

_YES, _NO = "true|yes|y|1(?:_0+)?", "false|no|n|0(?:_0+)?"
_BAD = r"(?:mismatch|error|failure|fail)(?:e?s)?"
_STATUSES = {
    "ok": rf"^(?:{_YES}|good|valid|correct|verified|match(?:ed|es)?|done|completed?|not_verified)$"
    r"|^(?:reference|ref|baseline)$"
    rf"|^(?:ok|pass|passed|success|successful|succeeded)(?:_(?!.*(?:but|[1-9]\d*_{_BAD}))|$)"
    rf"|^(?:no|0|zero|without)_{_BAD}(?:_found|_detected)?$|^{_BAD}_(?:0|none)$|^[✓✔✅]",
    "incorrect": r"incorrect|wrong|mismatch|^no_match|^(?:bad|ng)$",
    "unsupported": r"unsupported|not_supported|skip|^(?:invalid|not_run)",
    "failed": rf"fail|error|time_?out|crash|out_?of_?(?:memory|resources)|^(?:{_NO}|oom|err|not_ok)$|^[✗✘❌]",
}


def is_counter(name: str) -> bool:
    """Whether a column numbers or dates the repeats."""
    return bool(_COUNTER.fullmatch(snake(name)))


def suggested_role(name: str) -> str | None:
    """`problem`, `setting` or `other`, if a column's name says which it is."""
    words = snake(name)
    if is_counter(name) or _COMMENTARY.fullmatch(words) or _RESULT.search(words):
        return "other"
    if _SETTING.search(words):
        return "setting"
    return "problem" if _PROBLEM.search(words) else None


def has_two_meanings(name: str) -> bool:
    return bool(_TWO_MEANINGS.fullmatch(snake(name)))


def are_passes(cells: Iterable[object]) -> bool:
    """Whether a column tells forward from backward, which are never rivals."""
    words = set(map(snake, cells))
    return bool(words & FORWARD and words & BACKWARD)


def may_be_series(name: str) -> bool:
    """Whether a column that states no unit could be one algorithm's times."""
    return suggested_role(name) != "other" and not _NO_TIME.search(snake(name))


def checked_part(name: str) -> str | None:
    """For a column such as `mine_correct`, whose result it checks: `mine`, or "" for all. Else None."""
    found = _CHECK.search(snake(name))
    return found and snake(name)[: found.start()]


def counts_faults(name: str) -> bool:
    """Whether a column is one in which 0 or false is the good answer."""
    return bool(_FAULTS.fullmatch(snake(name)))


def is_condition(name: str) -> bool:
    """Whether a tuner's column changes a time, though it is part of neither the shape nor the algorithm."""
    return bool(_CONDITION.fullmatch(name))


def measures_error(name: str) -> bool:
    """Whether a column says how far a result is from the right one."""
    return bool(_ACCURACY.search(snake(name)))


def are_implementations(cells: Iterable[object]) -> bool:
    """`eager` and `triton` are, as are `triton_v1` and `triton_v2`. `torch_bert` and `torch_gpt2` are not."""
    names = [re.sub(r"v?\d+", "", snake(cell)) for cell in cells]
    marks = {frozenset(filter(_IMPLEMENTATION.fullmatch, name.split("_"))) for name in names}
    return len(marks) > 1 or (len(names) > len(set(names)) == 1 and all(marks))


def status_of(word: str) -> str | None:
    if is_blank(word):
        return "unsupported"
    return next((name for name, words in _STATUSES.items() if re.search(words, snake(word) or word)), None)


def truth_of(word: str) -> bool | None:
    if re.fullmatch(_YES, snake(word)):
        return True
    return False if re.fullmatch(_NO, snake(word)) else None
