"""One trial, from the order that describes it to its record, on whichever machine takes it."""

import pickle
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import cloudpickle
from numpy.random import SeedSequence
from threadpoolctl import threadpool_limits

from harness.checking.second_opinion import Check, with_second_opinion
from harness.diagnostics.traces import diagnose
from harness.diagnostics.warned_traces import stored_trace
from harness.errors import Declined, HarnessError, ImpossibleEvidence, InputError, NoAnswer
from harness.estimate import Estimate
from harness.experiment.config.cases import Cases
from harness.experiment.environment import processor
from harness.experiment.execution.warming import code_loaded, was_warm_up
from harness.kernels.compiler import untimed
from harness.problems.problem import Problem
from harness.problems.user_code.objects import FileHashes
from harness.running.budget import Budget
from harness.running.checkpoints import drive_with_checkpoints
from harness.running.driver import drive, prepare, trial_seed
from harness.running.method import Method
from harness.running.trial import Status, Trial
from harness.running.workers import Cancelled, LimitExceeded, Watch, WorkerDied, call_limited
from harness.truth.blinding import blinded


@dataclass(frozen=True, kw_only=True)
class Order:
    # Pickled once for many trials, and kept by the worker with all that was compiled for them.
    problem: bytes
    method: bytes
    budget: Budget
    check: Check = Check.NONE
    seed: int
    replicate: int
    seconds: float
    memory: int
    has_truth: bool = True  # if not, it takes no checkpoints, and a case keeps no error bars


def pickled(part: Problem | Method | Cases) -> bytes:
    try:
        return cloudpickle.dumps(part)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(f"{part.name} cannot be sent to a worker process: {error}.") from None


def carry_out(order: Order, watch: Watch | None = None) -> Trial:
    """Return the trial, whatever came of it. Only a proof of impossible evidence is raised."""
    outcome = guarded(_timed_trial, order, watch=watch)
    return without_answer(order.replicate, outcome) if isinstance(outcome, Exception) else outcome


def guarded[R](
    work: Callable[..., R | None], order: Order, *arguments: Any, watch: Watch | None
) -> R | Exception:
    """Call work(order, ...) in a worker until it gives something, or return what stopped it."""
    deaths = 0
    while True:
        try:
            limits = {"seconds": order.seconds, "memory": order.memory}
            if outcome := call_limited(work, order, *arguments, watch=watch, **limits):
                return outcome
        except (Cancelled, ImpossibleEvidence):
            raise
        except WorkerDied as error:
            # One death may be the machine's doing, and a second is the trial's.
            deaths += 1
            if deaths == 2:
                return error
        except Exception as error:
            return error


def without_answer(replicate: int, error: Exception) -> Trial:
    statuses = {Declined: Status.SKIPPED, NoAnswer: Status.NO_ANSWER, LimitExceeded: Status.TIMEOUT}
    status = next((s for kind, s in statuses.items() if isinstance(error, kind)), Status.FAILED)
    reason = str(error) if isinstance(error, HarnessError) else f"{type(error).__name__}: {error}"
    return Trial(replicate=replicate, status=status, reason=reason, processor=processor())


@lru_cache(maxsize=2)
def unpickled(content: bytes) -> Any:
    return pickle.loads(content)


def _timed_trial(order: Order) -> Trial | None:
    """Return None if the run only served to warm this worker up, and must be made again."""
    with untimed():
        problem: Problem = unpickled(order.problem)
        method: Method = unpickled(order.method)
    try:
        trial = _warm_trial(problem, method, order)
    except (Declined, NoAnswer) as error:
        trial = without_answer(order.replicate, error)
    return trial and replace(trial, files=files_read(problem, method))


def files_read(problem: Problem, method: Method) -> tuple[FileHashes, ...]:
    return tuple(source.files() for source in (*problem.sources, *method.sources))


def _warm_trial(problem: Problem, method: Method, order: Order) -> Trial | None:
    seed = trial_seed(order.seed, problem, method, order.budget, order.replicate)
    handed = blinded(problem, order.seed, order.replicate)
    before = code_loaded()
    driver = drive_with_checkpoints if order.has_truth else drive
    estimate = prepared_drive(method, handed, order.budget, seed, order.check, driver)
    if was_warm_up(before, (order.problem, order.method), estimate):
        return None
    with untimed():
        return _recorded(estimate, problem, order.replicate)


def prepared_drive(
    method: Method,
    problem: Problem,
    budget: Budget,
    seed: SeedSequence,
    check: Check = Check.NONE,
    driver: Callable[[Method, Problem, Budget, SeedSequence], Estimate] = drive,
) -> Estimate:
    """Run a method in a worker. Preparing comes first, since it may load another BLAS."""
    with untimed(), problem.scope:
        prepare(method, problem)
    with blas_threads(budget.threads):
        estimate = driver(method, problem, budget, seed)
        return with_second_opinion(estimate, method, problem, budget, seed, check)


def blas_threads(threads: int) -> AbstractContextManager[Any]:
    # A worker starts with one, and looking for the libraries takes milliseconds.
    return threadpool_limits(threads) if threads > 1 else nullcontext()


def _recorded(estimate: Estimate, problem: Problem, replicate: int) -> Trial:
    found = diagnose(estimate, problem.quantities)
    return Trial(
        replicate=replicate,
        status=Status.OK,
        estimate=replace(estimate, trace=stored_trace(estimate, problem.quantities, replicate)),
        ess=found.ess,
        r_hat=found.r_hat,
        trace_draws=found.trace_draws,
        processor=processor(),
    )
