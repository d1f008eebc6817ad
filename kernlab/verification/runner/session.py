"""Running either side of a check from the same state, and putting that state back."""

import enum
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from kernlab.core.errors import InputError
from kernlab.core.timing import Timer, timer_for
from kernlab.verification.runner.arguments import Arguments
from kernlab.verification.runner.arrays import Array, is_dense, is_parameter, is_tensor, on_host
from kernlab.verification.runner.counterparts import Counterparts
from kernlab.verification.runner.gradients import Backward, requires_grad
from kernlab.verification.runner.graph import Slot, is_array, nodes
from kernlab.verification.runner.memory import poisoned
from kernlab.verification.runner.observation import Call, Inputs, NotFinite, Observation
from kernlab.verification.runner.oracle import Oracle
from kernlab.verification.runner.parts import Replace, Substitution, substitutions
from kernlab.verification.runner.patches import PatchGuard
from kernlab.verification.runner.perturbation import Perturbation, can_perturb
from kernlab.verification.runner.rng import RngState, seed_generators
from kernlab.verification.runner.settings import Settings
from kernlab.verification.runner.state import SavedArray, Snapshot
from kernlab.verification.runner.swap import (
    Handler,
    Site,
    call_original,
    describe,
    has_fused_path,
    installed,
    unfused,
)
from kernlab.verification.runner.torch_modes import checking_on_host

_FIRST_SITE_ARRAY = 100  # The sites' outputs are numbered after the inputs, so that they move otherwise.


class Subject(NamedTuple):
    """What is verified: a reference, and either a whole candidate or replacements for its parts."""

    reference: Callable[..., object]
    candidate: Callable[..., object] | None
    replace: Replace | None


class Autograd(enum.Enum):
    OFF = enum.auto()
    ON = enum.auto()  # The reference makes its own backward pass.
    DIFFERENTIATE = enum.auto()


@dataclass(frozen=True, eq=False)
class Case:
    """One set of inputs that both sides are run on."""

    inputs: Inputs
    about: str = ""  # How it came about, as the start of a sentence.
    added: bool = False  # It is not the user's own, and is dropped if the reference cannot take it.
    edge: bool = False  # `edges=False` leaves it out.
    refill: bool = False  # The candidate finds it in the arrays that it was last given.
    earlier: Arguments | None = None  # A call that comes first, and leaves its state behind.
    later: Arguments | None = None  # A call that comes before the backward pass, as of a second batch.
    strided_gradients: bool = False


@contextmanager
def opened(subject: Subject, settings: Settings) -> Iterator["Session"]:
    session = Session(subject, settings)
    try:
        session.build()
        yield session
    finally:
        session.close()


class Session:
    """A model with its kernels built, and what it was like before anything ran. `close` puts that back."""

    def __init__(self, subject: Subject, settings: Settings) -> None:
        self.subject, self.settings = subject, settings
        self.root = Slot([subject.reference], 0)  # The model itself may be the part to replace.
        self.model = Snapshot({"": subject.reference})
        self._users_rng = RngState(self.model.generators)
        self.patches = PatchGuard(subject.reference)
        self.counterparts = Counterparts(self.model, {})
        self.generators = self.model.generators
        self.first_rng = self._users_rng
        self.timer = Timer("CPU")
        self.autograd = Autograd.OFF
        self.stateful = False  # Whether the reference changes its own state, such as a running mean.
        self.writes: set[str] = set()  # The paths of the arrays and gradients that it has written.
        self.steady_weights: set[int] = set()
        self.fused = subject.replace is not None and any(
            has_fused_path(n.value) for n in nodes(subject.reference)
        )
        self.kernels: list[Substitution] = []
        self.sites: list[Site] = []
        self.patched: set[str] = set()  # The functions that the optimised side has replaced.
        self.dependent_input: str | None = None  # One that the kernel counts on to fit the others.
        self.usual_not_finite: set[NotFinite] = set()  # In the results on the user's inputs, as masks leave.
        self._buffers: dict[str, Array] = {}  # What the optimised side was last called with.

    def build(self) -> None:
        """Make the replacements, and remember the optimised side's own state too."""
        reference, candidate, replace = self.subject
        self.kernels = [] if replace is None else substitutions(self.root, replace)
        self.sites = [site for kernel in self.kernels for site in kernel.sites]
        pairs = {site.path: (site.original, site.replacement) for site in self.sites}
        self.counterparts = Counterparts(
            self.model, pairs if candidate is None else {"": (reference, candidate)}
        )
        self.generators = [*self.model.generators, *self.counterparts.own.generators]
        self.first_rng = RngState(self.generators)
        self.patched = set(self.patches.undo())

    def inputs(self, make: Callable[[], Arguments], seed: int) -> Inputs:
        """What `make` gives after the generators have been seeded."""
        self.first_rng.restore()
        seed_generators(seed)
        given = make()
        try:
            return Inputs(given.copy(), self.first_rng.now())
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"the inputs cannot be copied for each side ({describe(error)})") from error

    def reset(self, thorough: bool = False) -> None:
        """A stateful model's candidate is reset with it. Any other keeps what it cached or compiled."""
        if self.stateful:
            self.counterparts.own.restore(thorough=bool(self.writes))
        self.model.restore(thorough)

    def close(self) -> None:
        self.patches.undo()
        if not self.device_failed():
            self.reset(thorough=True)
            self.first_rng.restore()
            self._users_rng.restore()

    def device_failed(self) -> bool:
        """After an illegal access, every later call to that GPU raises too."""
        try:
            self.timer.synchronize()
        except Exception:
            return True
        return False

    def saved_arrays(self, part: object) -> list[SavedArray]:
        inside = {id(node.value) for node in nodes(part)}
        return [each for each in self.model.arrays if id(each.array) in inside]

    def first_oracle(self, case: Case) -> Oracle:
        """Run the reference on the user's inputs, and learn its device, its use of autograd and its state."""
        arguments = case.inputs.arguments
        self.model.add(arguments.models())
        arrays = [*arguments.arrays().values(), *(each.array for each in self.model.arrays)]
        self.timer = timer_for(arrays)
        if self.settings.backward and not any(map(is_tensor, arrays)):
            raise InputError("backward=True needs torch tensors; with other arrays, return the gradients")
        wanted = self.settings.backward
        if wanted is None:
            wanted = any(map(requires_grad, arguments.arrays().values()))
        self.autograd = Autograd.DIFFERENTIATE if wanted else Autograd.OFF
        try:
            return self.oracle(case, thorough=not case.edge)
        except InputError as error:
            if not isinstance(error.__cause__, RuntimeError) or "torch" not in sys.modules:
                raise
            self.autograd = Autograd.ON  # It may call `backward` itself.
            try:
                return self.oracle(case, thorough=not case.edge)
            except InputError:
                raise error from error.__cause__

    def oracle(self, case: Case, thorough: bool = False) -> Oracle:
        """The reference on `case`. Unless `thorough`, weights that have never changed are not looked at."""
        model = _Model(self, case, thorough)
        try:
            if case.edge and self.timer.device != "CPU" and "torch" in sys.modules:
                model.observe(case.inputs.arguments.copy(), None, checking_on_host())
            return Oracle(model, case.inputs, self.settings.precision)
        except InputError:
            raise
        except Exception as error:
            self.stateful |= self.model.changed()
            raise InputError(f"the reference itself raised {describe(error)}") from error

    def note_writes(self, paths: Sequence[str]) -> None:
        """The reference has just run, and written to these."""
        self.stateful = self.stateful or bool(paths) or self.model.changed()
        self.writes.update(paths)
        steady = (each for each in self.model.arrays if not self.writes & {each.path, f"{each.path}.grad"})
        self.steady_weights = {id(each.array) for each in steady if is_parameter(each.array)}

    def backward(self, case: Case) -> Backward | None:
        if self.autograd is not Autograd.DIFFERENTIATE:
            return None
        leaves = (each for each in self.model.arrays if requires_grad(each.array) and each.array.is_leaf)
        parameters = {each.path: self.counterparts.copies(each.array) for each in leaves}
        return Backward(parameters, all_inputs=bool(self.settings.backward), strided=case.strided_gradients)

    @contextmanager
    def running(self, sites: Sequence[Site], handler: Handler) -> Iterator[None]:
        """The context of every call of either side."""
        torch = sys.modules.get("torch")
        autograd = torch.set_grad_enabled(self.autograd is not Autograd.OFF) if torch else nullcontext()
        with autograd, unfused(self.fused), installed(sites, handler):
            yield

    def call(self, optimised: bool, earlier: Arguments | None, arguments: Arguments) -> object:
        """The model with whatever is installed in it; or, if `optimised` and there is one, the candidate."""
        candidate = self.subject.candidate
        function = candidate if optimised and candidate is not None else self.root.get()
        if earlier:
            copy = earlier.copy()
            function(*copy.args, **copy.kwargs)
        result = function(*arguments.args, **arguments.kwargs)
        self.timer.synchronize()  # Work on another stream counts too, and its errors are this call's.
        return result

    def observe(
        self,
        case: Case,
        oracle: Oracle,
        sites: Sequence[Site],
        handler: Handler,
        *,
        optimised: bool = True,
        thorough: bool = False,
    ) -> Observation:
        """One run of the optimised side, from the model's first state."""
        self.reset()
        case.inputs.rng.restore()
        given = case.inputs.arguments
        arguments = given.copy_into(self._buffers) if case.refill else given.copy()
        self._buffers = arguments.arrays()
        call = Call(case.inputs, arguments, self.backward(case))
        try:
            with self.running(sites, handler), nullcontext() if sites else poisoned(oracle.want.arrays):
                seen = call.observe(partial(self.call, optimised, case.earlier), case.later)
        except Exception:
            if not self.device_failed():  # It may have written anywhere before it raised.
                self.reset(thorough=True)
            raise
        finally:
            self.patched.update(self.patches.undo())
        self.add_state(seen, thorough)
        seen.add_own_state(oracle.want, self.counterparts)
        return seen

    def add_state(self, seen: Observation, thorough: bool = False) -> None:
        seen.add_state(self.model.written(thorough), "the model's")


class _Model:
    """The reference as a whole. A perturbed run also moves what each replaced part returns."""

    def __init__(self, session: Session, case: Case, thorough: bool) -> None:
        self._session, self._case, self._thorough = session, case, thorough
        self._backward = session.backward(case)

    @property
    def weights(self) -> Sequence[SavedArray]:
        """Moving them is slow, and needless where the errors are known to enter at the replaced parts."""
        return () if self._session.sites else self._session.model.arrays

    def observe(
        self, arguments: Arguments, perturbation: Perturbation | None, around: AbstractContextManager[object]
    ) -> Observation:
        session, case = self._session, self._case
        session.reset()
        running = session.running((), call_original)
        if perturbation:
            running = session.running(session.sites, _perturbing(perturbation))
        with running, around:
            call = Call(case.inputs, arguments, self._backward)
            seen = call.observe(partial(session.call, False, case.earlier))
        session.add_state(seen, self._thorough)
        session.note_writes([saved.path for saved in seen.saved.values()])
        self._thorough = False
        return seen


def _perturbing(perturbation: Perturbation) -> Handler:
    calls = itertools.count(_FIRST_SITE_ARRAY)

    def moved(value: object) -> object:
        if is_array(value) and is_dense(value) and can_perturb(on_host(value)):
            return perturbation.of_array(value, next(calls))
        return value

    def handler(site: Site, arguments: Arguments) -> object:
        result = call_original(site, arguments)
        if type(result) is tuple or type(result) is list:
            return type(result)(map(moved, result))
        return moved(result)

    return handler
