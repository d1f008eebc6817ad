"""Finding out whether inputs depend on each other, as saved statistics do on the values that they describe.

A kernel may count on that, so it is not to blame for a failure on inputs that kernlab has changed.
"""

from collections.abc import Callable

from kernlab.verification.runner.arguments import Arguments
from kernlab.verification.runner.arrays import on_host, same
from kernlab.verification.runner.magnitudes import ReferenceOn
from kernlab.verification.runner.variations import Variations

Fails = Callable[[Arguments], bool]  # Whether the optimised side is wrong on these, or raises.


def read_only_by_kernel(variations: Variations, reference: ReferenceOn, fails: Fails) -> str | None:
    """An input that the optimised side needs and the reference does not, so that it says nothing new."""
    usual = reference(variations.arguments) if len(variations.arguments.arrays()) > 1 else None
    if usual is None:
        return None
    for name, arguments in variations.each_alone():
        seen = None if name in usual.inputs else reference(arguments)
        if seen and not seen.differences(usual) and fails(arguments):
            return name
    return None


def tied_to_its_draw(first: Arguments, fresh: Arguments, fails: Fails) -> str | None:
    """An input that makes the optimised side fail if it alone comes from a `fresh` draw, which passes."""
    before, arrays = first.arrays(), fresh.arrays()
    drawn = [
        name for name in before if name in arrays and not same(on_host(before[name]), on_host(arrays[name]))
    ]
    mixes = {name: first.copy({name: arrays[name]}) for name in drawn if len(drawn) > 1}
    # A kernel that keeps an answer by some of its inputs fails on the draw too, or not on one mix twice.
    tied = [name for name, mix in mixes.items() if fails(mix)]
    return tied[0] if tied and not fails(fresh) and fails(mixes[tied[0]]) else None
