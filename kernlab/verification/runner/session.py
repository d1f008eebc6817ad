"""Running both sides of a check from the same state, and putting that state back."""

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from kernlab.errors import InputError
from kernlab.numerics.arrays import format_of
from kernlab.verification.runner import noise
from kernlab.verification.runner.copies import Arguments, Pristine, is_numeric, like, on_host
from kernlab.verification.runner.graph import Slot, is_array, nodes
from kernlab.verification.runner.judge import Observation, Oracle, Settings
from kernlab.verification.runner.state import Draws, Snapshot, seed_generators
from kernlab.verification.runner.swap import Handler, Site, call_original, describe, installed, is_part

_TRACED_ROWS = 256


def arguments_for(inputs: Any, kwargs: Mapping[str, Any] | None, seed: int) -> Arguments:
    """A tuple or list is the positional arguments, a mapping the keywords, anything else the one argument."""
    seed_generators(seed)
    if callable(inputs):
        takes_seed = not inspect.isfunction(inputs) or inspect.signature(inputs).parameters
        inputs = inputs(seed) if takes_seed else inputs()
    if isinstance(inputs, Mapping):
        return Arguments((), {**inputs, **(kwargs or {})})
    return Arguments(tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,), dict(kwargs or {}))


class Session:
    """A model, and what it was like before anything ran. `close` puts that back."""

    def __init__(self, reference: Any, candidate: Any, settings: Settings) -> None:
        self.root, self.reference, self.candidate, self.settings = (
            Slot([reference], 0),
            reference,
            candidate,
            settings,
        )
        self._users_draws = Draws()
        self.model = Snapshot(reference)
        self._rivals = Snapshot(None)
        self.own_changes: set[str] = set()  # What the reference itself changes, such as running means.
        self.stateful = False

    def watch(self, rivals: Any) -> None:
        """A stateful model's candidate has state too. Any other keeps what it cached or compiled."""
        self._rivals = Snapshot(rivals, weights=False)
        self._first_draws = Draws([*self.model.generators, *self._rivals.generators])

    def reset(self, weights: bool = False) -> set[str]:
        changed = self.model.restore(weights)
        if self.stateful:
            self._rivals.restore()
        return changed

    def note_own_changes(self, weights: bool) -> None:
        """Call this straight after the reference has run."""
        self.own_changes |= self.model.restore(weights)
        self.stateful = bool(self.own_changes)

    def is_steady(self, oracle: Oracle) -> bool:
        """Whether a second call does the same work as the first. One that fills a cache does not."""
        if not self.stateful:
            return True
        self.reset()
        try:
            for _ in range(2):
                self.all_draws.restore()
                arguments = self.pristine.arguments.copy()
                with self.gradients():
                    result = self.call(arguments)
        except Exception:
            return False
        return Observation.of(result, arguments, self.pristine.leaves, self.draws).repeats(oracle.want)

    def start(self, inputs: Any, kwargs: Mapping[str, Any] | None, seed: int) -> None:
        """Make the inputs for one seed."""
        self._first_draws.restore()
        given = arguments_for(inputs, kwargs, seed)
        try:
            self.pristine = Pristine(given)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"the inputs cannot be copied for each side ({describe(error)})") from error
        self.draws = Draws(self.model.generators)
        self.all_draws = self._first_draws.now()

    def close(self) -> None:
        self.reset(weights=True)
        if hasattr(self, "_first_draws"):
            self._first_draws.restore()
        self._users_draws.restore()

    def gradients(self) -> Any:
        """As for inference, unless an input asks for a gradient."""
        torch = sys.modules.get("torch")
        wanted = any(getattr(each, "requires_grad", False) for each in self.pristine.arguments.arrays())
        return torch.no_grad() if torch and not wanted else nullcontext()

    def call(self, arguments: Arguments, optimized: bool = False) -> Any:
        function = self.candidate if optimized and self.candidate is not None else self.root.get()
        return function(*arguments.args, **arguments.kwargs)

    def observe(self, sites: Sequence[Site], handler: Handler) -> Observation:
        """One run of the optimised side."""
        self.reset()
        self.all_draws.restore()
        arguments = self.pristine.arguments.copy()
        with installed(sites, handler), self.gradients():
            result = self.call(arguments, optimized=True)
        return Observation.of(result, arguments, self.pristine.leaves, self.draws)

    def oracle(self, sites: Sequence[Site]) -> Oracle:
        """The reference on the current inputs. Its nudged runs also nudge what each of `sites` returns."""
        shaken: list[int] = []

        @contextmanager
        def shake(draw: int) -> Iterator[None]:
            shaken.append(draw)
            try:
                yield
            finally:
                shaken.pop()

        def run(arguments: Arguments) -> Any:
            with installed(sites if shaken else (), _nudging(*shaken or [0])), self.gradients():
                return self.call(arguments)

        try:
            return Oracle(run, self.reference, self.pristine, self.draws, self.settings, self.reset, shake)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"the reference itself raised {describe(error)}") from error

    def first_parting(self) -> str | None:
        """The first layer whose output differs between the reference and a whole candidate of the same build."""
        ours, theirs = _layers(self.reference), _layers(self.candidate)
        shared = ours.keys() & theirs.keys()

        def traced(sites: dict[str, Site], optimized: bool) -> Callable[[Arguments], dict[str, Any]]:
            def run(arguments: Arguments) -> dict[str, Any]:
                trace: dict[str, Any] = {}
                with (
                    installed((sites[path] for path in sites if path in shared), _tracing(trace)),
                    self.gradients(),
                ):
                    self.call(arguments, optimized)
                return trace

            return run

        if not shared:
            return None
        self.reset()
        self.all_draws.restore()
        arguments = self.pristine.arguments.copy()
        got = traced(theirs, True)(arguments)
        reference = traced(ours, False)

        def comparable(arguments: Arguments) -> dict[str, Any]:
            return {
                path: each
                for path, each in reference(arguments).items()
                if np.shape(got.get(path)) == each.shape
            }

        oracle = Oracle(comparable, self.reference, self.pristine, self.draws, self.settings, self.reset)
        seen = Observation.of(got, arguments, self.pristine.leaves, self.draws)
        wrong = (pair.name for pair in oracle.judge(seen, whole=False).pairs if pair.excess.ratio > 1)
        return next((name.removeprefix("output.") for name in wrong if name.startswith("output.")), None)


def _layers(model: Any) -> dict[str, Site]:
    found: Iterable[Any] = (node for node in nodes(model) if node.path and is_part(node.value))
    return {node.path: Site("", node.path, node.value, node.value, [node.slot]) for node in found}


def _first_array(result: Any) -> Any:
    return result[0] if type(result) in (tuple, list) and result else result


def _tracing(trace: dict[str, Any]) -> Handler:
    def handler(site: Site, arguments: Arguments) -> Any:
        result = call_original(site, arguments)
        if is_array(first := _first_array(result)) and is_numeric(values := on_host(first)) and values.size:
            trace.setdefault(site.path, np.array(values.reshape(-1, *values.shape[-1:])[-_TRACED_ROWS:]))
        return result

    return handler


def _nudging(draw: int) -> Handler:
    calls = 0

    def handler(site: Site, arguments: Arguments) -> Any:
        nonlocal calls
        result, calls = call_original(site, arguments), calls + 1
        first = _first_array(result)
        if not (
            is_array(first)
            and is_numeric(values := on_host(first))
            and values.shape == first.shape
            and noise.can_nudge(values)
        ):
            return result
        moved = like(first, noise.nudged(values, noise.working_unit(format_of(values), 1), draw, 100 + calls))
        return moved if first is result else type(result)([moved, *result[1:]])

    return handler
