"""From the arguments of `kl.verify` to its runs."""

from collections.abc import Callable, Iterable, Mapping
from types import ModuleType

from kernlab.core.errors import InputError
from kernlab.verification.runner.arguments import Arguments, parameters_of
from kernlab.verification.runner.check import check
from kernlab.verification.runner.grid import Grid, Shape
from kernlab.verification.runner.session import Subject, opened
from kernlab.verification.runner.settings import Settings
from kernlab.verification.tables import Run


def make_runs(
    subject: Subject,
    inputs: object,
    kwargs: Mapping[str, object],
    settings: Settings,
    *,
    shapes: Iterable[Shape | int] | None,
    dtypes: Iterable[object] | None,
    name: str | None,
) -> list[Run]:
    _check_subject(subject)
    with opened(subject, settings) as session:
        if shapes is not None or dtypes is not None:
            runs = Grid(session, inputs, kwargs, shapes, dtypes).run()
        elif callable(inputs):
            runs = [check(session, lambda seed: Arguments.of(_made(inputs, seed), kwargs), settings.seeds)]
        else:
            runs = [check(session, lambda seed: Arguments.of(inputs, kwargs), settings.seeds[:1])]
    for run in runs:
        run.row["model"] = str(name or _name_of(subject.reference))
    return runs


def _check_subject(subject: Subject) -> None:
    reference, candidate, replace = subject
    if (candidate is None) == (replace is None):
        raise InputError("give either `candidate`, for the whole model, or `replace`, for parts of it")
    if not callable(reference):
        raise InputError(f"the reference must be callable, and a {type(reference).__name__} is not")
    if candidate is not None and not callable(candidate):
        raise InputError(f"the candidate must be callable, and a {type(candidate).__name__} is not")


def _name_of(reference: object) -> str:
    """A method goes by its object's class."""
    owner = getattr(reference, "__self__", None)
    if owner is None or isinstance(owner, ModuleType):
        owner = reference
    return getattr(owner, "__name__", type(owner).__name__).strip("<>")


def _made(inputs: Callable[..., object], seed: int) -> object:
    """A parameter with a default keeps it, as in `lambda n=1024:`, unless it is called `seed`."""
    parameters = parameters_of(inputs)
    if parameters is None:
        return inputs(seed)
    required = [
        each for each in parameters if each.default is each.empty and each.kind is not each.VAR_KEYWORD
    ]
    if len([each for each in required if each.kind is not each.VAR_POSITIONAL]) > 1:
        raise InputError(
            "`inputs` must be a function of a seed, or of nothing; for one of (shape, dtype), "
            "give `shapes` or `dtypes`"
        )
    if any(each.name == "seed" and each.kind is not each.POSITIONAL_ONLY for each in parameters):
        return inputs(seed=seed)
    return inputs(seed) if required else inputs()
