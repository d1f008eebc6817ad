"""Finding out whether inputs depend on each other, as saved statistics do on the values that they describe.

A kernel may count on that, so it is not to blame for a failure on inputs that kernlab has changed.
"""

from collections.abc import Callable, Sequence

from kernlab.numerics.arrays import format_of
from kernlab.verification.runner.arguments import Arguments
from kernlab.verification.runner.arrays import on_host, quietly, real, same, with_values
from kernlab.verification.runner.magnitudes import ReferenceOn
from kernlab.verification.runner.variations import Variations

Fails = Callable[[Arguments], bool]  # Whether the optimised side is wrong on these, or raises.


def read_only_by_kernel(variations: Variations, reference: ReferenceOn, fails: Fails) -> str | None:
    """An input that the optimised side needs and the reference does not, so that it says nothing new."""
    usual = reference(variations.arguments) if len(variations.arguments.arrays()) > 1 else None
    if usual is None:
        return None
    for name, arguments in variations.each_alone():
        if name in usual.inputs:
            continue
        # A single loss can round to the same value by chance, but hardly twice.
        runs = map(reference, (arguments, _doubled(arguments, name)))
        if all(seen and not seen.differences(usual) for seen in runs) and fails(arguments):
            return name
    return None


def _doubled(arguments: Arguments, name: str) -> Arguments:
    array = arguments.arrays()[name]
    values = on_host(array)
    if format_of(values).kind != "float":
        return arguments
    with quietly():
        return arguments.copy({name: with_values(array, 2 * real(values))})


def tied_to_its_draw(draws: Sequence[Arguments], fails: Fails) -> str | None:
    """An input that makes the optimised side fail in each of the `draws`, if it alone comes from the next.

    A fault that only some values show would have to strike every such mix, and none of the draws.
    """
    arrays = [each.arrays() for each in draws]
    following = [*arrays[1:], *arrays[:1]]
    drawn = [
        name
        for name in (arrays[0] if len(arrays) > 1 else ())
        if all(name in each for each in arrays)
        and not same(on_host(arrays[0][name]), on_host(arrays[1][name]))
    ]
    for name in drawn if len(drawn) > 1 else ():
        if all(fails(draw.copy({name: other[name]})) for draw, other in zip(draws, following, strict=True)):
            return name
    return None
