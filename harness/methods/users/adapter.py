"""A user's function as a method: how a budget becomes calls, and their results an estimate."""

import inspect
import random
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import SeedSequence
from numpy.typing import NDArray
from pydantic import PrivateAttr

from harness.diagnostics.codes import Code
from harness.errors import Declined, HarnessError, InputError, NoAnswer
from harness.estimate import Doubt, Estimate, Trace
from harness.kernels.compiler import untimed, working_seconds
from harness.methods.users.answers import estimate_of
from harness.methods.users.calls import FaultyAnswer, UserMethod
from harness.methods.users.deadline import TimeIsUp, deadline
from harness.methods.users.options import NotPlain, Option, options_of, plain
from harness.methods.users.validation import validated
from harness.problems.digest import digest_of
from harness.problems.user_code.objects import UserObject
from harness.running.budget import Budget
from harness.running.method import REQUIRED, Guarantee, Run, check_option_names
from harness.running.phases import BURN_IN_SHARE

type Rng = np.random.Generator

PILOT_SAMPLES, PILOT_GROWTH = 64, 4  # few enough for pure Python, and soon many for NumPy
MIN_PILOT_SHARE, MAX_PILOT_SHARE = 0.02, 0.4  # of the time, for all the short calls together
MAX_CELLS = 20_000_000  # of a call's table, under a budget of seconds: 160 MB
ROUNDING_SHARE, ROUNDING_ROWS = 0.1, 256  # a sampler may round its samples up to whole chains
FIXED_SEED = Doubt(
    Code.FIXED_SEED,
    "It ignores the `rng` that it is given, and makes the same draws each time, so its replicates "
    "are copies of one run. Take all randomness from `rng`.",
)
NO_SEED = "It does not use the `rng` that it is given, so no seed can repeat this answer."
_END = object()


class Result(NamedTuple):
    content: Trace | Estimate  # draws of every variable, or an answer
    is_yielded: bool

    @property
    def samples(self) -> int:
        """As far as the result itself shows."""
        if isinstance(self.content, Estimate):
            return self.content.samples
        return self.content.draws.shape[0] * self.content.draws.shape[1]


class FunctionMethod(UserMethod):
    """A subclass says what a function of its kind is given, and reads the draws that it returns."""

    _max_yields: float = PrivateAttr(np.inf)

    def stopping_after(self, yields: int) -> Self:
        method = self.model_copy()
        method._max_yields = yields
        return method

    @abstractmethod
    def call(self, problem: Any, samples: int, rng: Rng) -> Any:
        """Return whatever the function does."""

    def read_draws(self, problem: Any, returned: Any) -> Trace:
        raise self._code.fault(f"returned a {type(returned).__name__}, not an answer's mapping.")

    def read_answer(self, problem: Any, answer: Mapping[str, Any]) -> Estimate:
        return estimate_of(problem, answer)

    def summarise(self, problem: Any, trace: Trace) -> Estimate:
        """Return the estimate from at least one draw of positive weight."""
        raise NotImplementedError

    def function(self, *arguments: Any, **question: Any) -> Any:
        return self._code.run(self._code.source.value, *arguments, **question, **self._configured)

    def headline(self) -> str:  # type: ignore[override]
        function = self._code.source.value
        while isinstance(function, partial):
            function = function.func
        return (inspect.getdoc(function) or "").partition("\n")[0]

    def _options(self) -> dict[str, Option]:
        return self._code.run(options_of, self._code.source.value)

    def option_names(self) -> list[str]:  # type: ignore[override]
        return list(self._options())

    def option_defaults(self) -> dict[str, Any]:  # type: ignore[override]
        defaults = {}
        for name, option in self._options().items():
            with suppress(NotPlain):
                is_required = option.default is inspect.Parameter.empty
                defaults[name] = REQUIRED if is_required else option.saved_default()
        return defaults

    def with_options(self, options: Mapping[str, Any]) -> Self:
        known, method = self._options(), self.model_copy()
        method._settings, method._configured = self.option_defaults(), {}
        required = [name for name, default in method._settings.items() if default is REQUIRED]
        parameters = inspect.signature(self._code.source.value).parameters
        for name in (name for name in options if name in parameters and name not in known):
            if parameters[name].default is not inspect.Parameter.empty:
                raise InputError(f"{self.name}: to make {name!r} an option, put a `*` before it.")
        check_option_names(self.name, options, known, required)
        method._set = tuple(name for name in known if name in options)
        for name in method._set:
            try:
                method._configured[name] = value = known[name].value(options[name])
                method._settings[name] = plain(value)
            except ValueError as error:
                where = f"method {self.name!r}, option {name}={options[name]!r}"
                raise InputError(f"{where}: {error}.") from None
            except NotPlain:  # an object from Python, whose content must reach the trials' keys
                source = UserObject.of(value)
                method._option_sources += (source,)
                method._settings[name] = f"<Python object {source.name}>"
        return method

    @property
    def digest(self) -> str:
        return digest_of("user", self._code.source.name, *filter(None, [self._settings]))

    def is_for_task_of(self, problem: Any) -> bool:
        if self._declared.tasks or not problem.task.is_optimum:
            return True
        if self.declines(problem):
            return False
        try:
            with problem.scope:
                self.prepare(problem)
                first = self.first_result(problem, 0)
        except HarnessError as error:  # a crash is reported under the other task
            return isinstance(error, FaultyAnswer | NoAnswer)
        return first is not None  # the checks pass over an answer that turns out to have no `map`

    def first_result(self, problem: Any, seed: int) -> Trace | Estimate | None:
        """Return what a short call gives first."""
        with closing(self.results(problem, PILOT_SAMPLES, np.random.default_rng(seed))) as results:
            return next((result.content for result in results), None)

    def start(self, problem: Any, budget: Budget, seed: SeedSequence) -> Run:
        return _Calls(self, problem, budget, np.random.default_rng(seed))

    def results(
        self, problem: Any, samples: int, rng: Rng, seconds_left: Callable[[], float] | None = None
    ) -> Generator[Result]:
        """Yield what one call returns, or all that it yields. Each is read before it can change."""
        returned = self.call(problem, samples, rng)
        if not isinstance(returned, Iterator):
            yield Result(self._read(problem, returned), is_yielded=False)
            return
        with suppress(TimeIsUp), ExitStack() as stack:
            stack.callback(self._code.run, getattr(returned, "close", lambda: None))
            for count, result in enumerate(self._yielded(problem, returned)):
                yield result
                if seconds_left and not count:  # the first counts however late it is
                    stack.enter_context(deadline(seconds_left))

    def _yielded(self, problem: Any, items: Iterator[Any]) -> Iterator[Result]:
        """Refuse batches of new draws, of which only the last would be scored."""
        longest: NDArray[Any] = np.empty(0)
        stalls = 0
        while (item := self._code.run(next, items, _END)) is not _END:
            result = Result(self._read(problem, item), is_yielded=True)
            if isinstance(result.content, Trace):
                if (draws := result.content.draws).size > longest.size:
                    longest, stalls = draws, 0
                stalls += draws.size > 0 and not np.array_equal(draws, longest)
                if stalls > 1:  # once may be a burn-in that grew by as much as the chain
                    raise self._code.fault(
                        "yielded new draws in place of its earlier ones. "
                        "Only the last yield counts, so yield all the draws so far, or an answer."
                    )
            yield result

    def _read(self, problem: Any, returned: Any) -> Trace | Estimate:
        if isinstance(returned, Estimate):
            return deepcopy(returned)
        if isinstance(returned, Mapping):
            with self._code.checking_answer():
                return self.read_answer(problem, returned)
        if problem.task.is_optimum:
            raise Declined(f"returned a {type(returned).__name__}, not an answer with a `map`")
        return returned if isinstance(returned, Trace) else self.read_draws(problem, returned)


class _Calls(Run):
    """Under `samples` there is one call. Under seconds, short calls size a last long one, since
    calls' weights and burn-ins cannot be pooled. A stretch of work ends at each result.
    """

    def __init__(self, method: FunctionMethod, problem: Any, budget: Budget, rng: Rng) -> None:
        self._method, self._problem, self._budget, self._rng = method, problem, budget, rng
        self._latest: Result | None = None
        self._started, self._streams = working_seconds(), _streams(rng)
        self._work = self._calls()

    def advance(self, spent: float) -> None:
        self.finished = next(self._work, _END) is _END

    def _seconds_left(self) -> float:
        return (self._budget.seconds or np.inf) - (working_seconds() - self._started)

    def _calls(self) -> Generator[None]:
        if self._budget.samples:
            yield from self._call(self._budget.samples)
            return
        most = MAX_CELLS // max(len(self._problem.quantities.variables), 1)
        samples, times, seconds = PILOT_SAMPLES, [], self._budget.seconds or 0.0
        while True:
            before = self._seconds_left()
            count = yield from self._call(samples)
            left = self._seconds_left()
            times.append(max(before - left, 1e-9))
            affordable = min(int(samples * left / times[-1]), most)
            latest = self._latest
            if not latest or isinstance(latest.content, Trace):
                # Until calls get slower as they grow, their time is overhead and tells no rate.
                has_rate = times[-1] > 2 * min(times)
                is_timed = 1 - left / seconds > (MIN_PILOT_SHARE if has_rate else MAX_PILOT_SHARE)
                pilot = 0 if is_timed else samples * PILOT_GROWTH
            elif self._is_sampled(latest.content) or count == samples:
                pilot = affordable // PILOT_GROWTH**2 if len(times) == 1 else 0
            else:  # a solver, whose answer a larger call would only repeat
                return
            if not samples < pilot < affordable:
                break
            samples = pilot
        if affordable > samples:
            yield from self._call(affordable)

    def _call(self, samples: int) -> Generator[None, None, int]:
        """Keep the last result that is within the budget, or else the first. Return their count."""
        limit, count = self._budget.samples or np.inf, 0
        clock = self._seconds_left if self._budget.seconds else None
        with closing(self._method.results(self._problem, samples, self._rng, clock)) as results:
            for count, result in enumerate(results, 1):
                if count > 1 and (self._seconds_left() < 0 or self._is_over(result)):
                    return count
                self._latest, self.samples = result, result.samples
                # A yield that counts no samples of its own is an iteration, as in our own methods.
                if result.samples >= limit or count >= min(limit, self._method._max_yields):
                    break
                if result.is_yielded:
                    yield
        if self._latest and count:
            content = self._latest.content
            if isinstance(content, Trace):  # `samples` counts attempts
                self.samples = max(samples, self.samples)
            elif self._is_sampled(content):
                self.samples = self.samples or samples
        return count

    def _is_over(self, result: Result) -> bool:
        limit = self._budget.samples or np.inf
        return result.samples > limit + max(ROUNDING_SHARE * limit, ROUNDING_ROWS)

    def _is_sampled(self, answer: Estimate) -> bool:
        if answer.exact or self._method.guarantee == Guarantee.EXACT:
            return False
        return bool(answer.samples or _has_errors(answer) or _streams(self._rng) != self._streams)

    def so_far(self) -> Estimate | None:
        if (latest := self._latest) is None:
            return None
        with suppress(NoAnswer):
            if isinstance(latest.content, Trace):
                return self._from_draws(latest, latest.content)
            with self._method._code.checking_answer():
                return validated(self._problem, latest.content)
        return None

    def estimate(self) -> Estimate:
        method, problem = self._method, self._problem
        self._work.close()  # and with it any generator that the budget cut short
        if self._latest is None:
            raise NoAnswer(f"It yielded nothing in {self._budget}. Try a larger budget.")
        is_unseeded = _streams(self._rng)[0] == self._streams[0]
        if isinstance(content := self._latest.content, Estimate):
            with method._code.checking_answer():
                estimate = validated(problem, content)
            return replace(
                estimate,
                exact=estimate.exact or method.guarantee == Guarantee.EXACT,
                notes=estimate.notes + (NO_SEED,) * (is_unseeded and _has_errors(estimate)),
            )
        estimate = self._from_draws(self._latest, content)
        if is_unseeded and not method._keeps_all_draws:  # verify has its own check
            return self._without_seed(estimate)
        return estimate

    def _from_draws(self, result: Result, trace: Trace) -> Estimate:
        is_weightless = trace.log_weights is not None and np.isneginf(trace.log_weights).all()
        if not result.samples or is_weightless:
            raise NoAnswer(
                f"None of {self.samples:,} draws was kept with a weight. Try more samples."
            )
        if self._is_over(result) and not self._method._keeps_all_draws:  # verify is no race
            raise self._method._code.fault(
                f"returned {result.samples:,} draws when it was given {self._budget.samples:,} "
                "samples, which no other method has. `samples` is the most that it may draw, over "
                "all its chains."
            )
        return self._method.summarise(self._problem, trace)

    def _without_seed(self, estimate: Estimate) -> Estimate:
        with untimed():
            firsts = [self._method.first_result(self._problem, seed) for seed in (1, 2)]
        one, other = (getattr(first, "draws", ()) for first in firsts)
        if not (np.size(one) and np.array_equal(one, other)):
            return replace(estimate, notes=(*estimate.notes, NO_SEED))
        return replace(estimate, doubts=(FIXED_SEED, *estimate.doubts))


def _has_errors(answer: Estimate) -> bool:
    errors = answer.standard_errors
    return bool(answer.log_evidence_standard_error or (errors is not None and (errors > 0).any()))


def _streams(rng: Rng) -> tuple[object, ...]:
    """Return where the given generator stands, and then NumPy's and Python's global ones."""
    seeds: Any = rng.bit_generator.seed_seq
    _, key, position, *_ = np.random.get_state()  # noqa: NPY002
    given = rng.bit_generator.state, seeds.n_children_spawned
    return given, (np.asarray(key).tobytes(), position), random.getstate()


def chain_draws(
    step: Callable[[NDArray[Any]], NDArray[Any]], starts: NDArray[Any], samples: int
) -> Trace:
    """Run chains (chains, V) by a user's step, and keep what follows the burn-in."""
    states, draws = starts, []
    for _ in range(samples // len(starts)):
        states = step(states)
        draws.append(states)
    kept = np.array(draws[int(BURN_IN_SHARE * len(draws)) :], starts.dtype)
    return Trace(kept.reshape(len(kept), *starts.shape).swapaxes(0, 1), np.arange(starts.shape[1]))
