"""Trials on a problem's cases. Each may take less time than a message, so they travel in runs."""

import pickle
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.random import SeedSequence

from harness.checking.second_opinion import with_second_opinion
from harness.estimate import Estimate, Floats
from harness.experiment.config.cases import Cases
from harness.experiment.environment import processor
from harness.experiment.execution.trials import (
    Order,
    blas_threads,
    files_read,
    guarded,
    unpickled,
    without_answer,
)
from harness.experiment.execution.warming import code_loaded, was_warm_up
from harness.kernels.compiler import untimed
from harness.problems.digest import digest_of
from harness.running.driver import drive
from harness.running.method import Method
from harness.running.trial import Status, Trial
from harness.running.workers import Watch

_unpickled_cases = lru_cache(maxsize=1)(pickle.loads)  # which the methods' turns must not evict


def carry_out_cases(order: Order, numbers: Sequence[int], watch: Watch) -> list[Trial]:
    """`order.problem` holds the cases. Trial i is replicate i // C of case i % C."""
    outcome = guarded(_trials, order, numbers, watch=watch)
    if not isinstance(outcome, Exception):
        return outcome
    if len(numbers) == 1:
        return [without_answer(numbers[0], outcome)]
    # The limits are for one trial, and only the case that passes them may be blamed.
    return [trial for number in numbers for trial in carry_out_cases(order, [number], watch)]


def _trials(order: Order, numbers: Sequence[int]) -> list[Trial]:
    with untimed():
        cases: Cases = _unpickled_cases(order.problem)
        method: Method = unpickled(order.method)
    key = int(digest_of(cases.given.stream_key, method.digest, str(order.budget))[:32], 16)
    with blas_threads(order.budget.threads):
        trials = [_trial(cases, method, order, key, number) for number in numbers]
    files = files_read(cases.given, method)
    return [replace(trial, files=files) for trial in trials] if files else trials


def _trial(cases: Cases, method: Method, order: Order, key: int, number: int) -> Trial:
    replicate, case = divmod(number, len(cases))
    # By the case's number, since equal cases with one stream would not be independent.
    entropy, before = [order.seed, key, case, replicate], code_loaded()
    try:
        problem = cases.problem(case)
        estimate = drive(method, problem, order.budget, seed := SeedSequence(entropy))
        if was_warm_up(before, (order.problem, order.method), estimate):
            estimate = drive(method, problem, order.budget, seed := SeedSequence(entropy))
        estimate = with_second_opinion(estimate, method, problem, order.budget, seed, order.check)
    except MemoryError:
        raise
    except Exception as error:
        trial = without_answer(number, error)
        return replace(trial, reason=f"{cases.named(case)}: {trial.reason}")
    return Trial(
        replicate=number,
        status=Status.OK,
        estimate=_kept(estimate, cases, case, order.has_truth),
        processor=processor(),
    )


def _kept(estimate: Estimate, cases: Cases, case: int, has_truth: bool) -> Estimate:
    """Keep only what is scored, in the places of the outline's quantities."""

    def placed(numbers: Floats | None) -> Floats | None:
        if numbers is None:
            return None
        whole = np.full((*numbers.shape[:-1], len(cases.quantities)), np.nan)
        whole[..., cases.places(case)] = numbers
        return whole

    # With no truth to hold them against, error bars would only take up room.
    errors = estimate.standard_errors
    return replace(
        estimate,
        values=placed(estimate.values),
        standard_errors=placed(errors) if has_truth or errors is None else np.empty(0),
        intervals=placed(estimate.intervals) if has_truth else None,
        scales=None,
        trace=None,
        series={},
        details={},
        notes=(),
    )
