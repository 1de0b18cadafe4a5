"""Calibration where there are no draws to rank: of a bare step, and of an answer's numbers."""

from collections.abc import Callable
from functools import cache, partial
from itertools import batched, islice
from typing import Any

import numpy as np

from harness.estimate import Estimate, Floats, Statistic
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.tasks import Kind
from harness.truth.blinding import blinded
from harness.truth.simulation import SimulatedCase
from harness.verification.calibration.statistics import OVERALL, indicators, statistics_of
from harness.verification.calibration.trials import CHECK, Call, Trials
from harness.verification.inquiry import Evidence
from harness.verification.sequential import MIN_CALLS, ROUNDS, Expected, Observed, examine

SETS_A_ROW = 4  # their mean is nearer to normal than one of them
QUICK_SECONDS = 0.2  # of a call; slower answers get one data set a row
SWEPT_VARIABLES = 4  # a step on a network of so many is given as much as one on a density
# Two calls must agree this well, in root mean square: in probability, and in deviations.
MAX_GAPS = {True: 0.05, False: 0.3}
FORETELLING_CHAINS = 256  # their own noise is then below that of the hidden states
MAX_SQUARE = 25.0  # of a standard score; cutting it off can only lower its mean
REAL_FAULTS = (
    "The true values lie below its means",
    "The true values lie above its means",
    "The true values are further from its means than its variances allow",
)


def drift_checks(trials: Trials) -> Evidence:
    """A chain that starts at an exact draw is stationary, however slowly it mixes."""
    step = trials.method.step  # type: ignore[attr-defined]

    def drift(multiple: int) -> Floats:
        case = trials.next_case()
        problem, steps = blinded(case.problem), multiple * trials.first_samples // SETS_A_ROW
        states = start = case.draw[None]
        if problem.kind is Kind.NETWORK:
            states = start.astype(np.int64)
            steps = max(steps * SWEPT_VARIABLES // max(start.size, SWEPT_VARIABLES), 1)
        for _ in range(steps):
            states = step(problem, states, trials.stream())
        before, after = statistics_of(problem).heights(np.vstack((start, states)))
        return np.maximum(after - before, -1e9)

    def observe(number: int) -> Observed:
        calls, multiple = ROUNDS[number]
        rows = np.reshape([drift(multiple) for _ in range(calls * SETS_A_ROW)], (calls, -1, 2))
        return Observed(rows.mean(axis=1), SETS_A_ROW)

    # A least variance, since a network's few changes may all go one way by chance.
    result = examine(observe, Expected(np.zeros(2), np.full(2, 0.5)), trials.rate)
    if not result.fault:
        text = f"holds on {ROUNDS[0][0] * SETS_A_ROW} simulated data sets."
        caught = (
            f"It would have caught a drift of about {result.sensitivity:.2g} in the log density."
        )
        return Evidence(CHECK, passed=f"{text} {caught}")
    index, seen, error = result.fault
    return Evidence(
        CHECK,
        fault=f"From exact posterior draws on simulated data sets, its steps change "
        f"{OVERALL[index]} by {seen[index]:+.3g} ± {error:.1g} on average, and should not.",
    )


def answer_checks(trials: Trials) -> Evidence:
    """Each score has a mean of at least 0 if the answers are right."""
    kind = trials.source.case(0).problem.kind
    is_network = kind is Kind.NETWORK
    score = partial(_of_probabilities, trials) if is_network else _of_moments
    sets = SETS_A_ROW if trials.seconds < QUICK_SECONDS else 1

    @cache
    def observe(number: int) -> Observed:
        calls, multiple = ROUNDS[number]
        rows = trials.results(partial(_steady, score, MAX_GAPS[is_network]), multiple)
        whole = [row for row in batched(islice(rows, calls * sets), sets) if len(row) == sets]
        return Observed(np.array([np.mean(row, axis=0) for row in whole]), 1.0)

    if len(observe(0).means) < MIN_CALLS:
        return trials.too_slow()
    size = observe(0).means.shape[1]
    slack = 1e-4 if is_network else MAX_GAPS[False] / 2
    expected = Expected(np.zeros(size), np.zeros(size), slack=slack, only_below=True)
    if not (fault := examine(observe, expected, trials.rate).fault):
        return Evidence(
            CHECK, passed=f"holds on {sets * len(observe(0).means)} simulated data sets."
        )
    if is_network:
        text = (
            f"Its probabilities are off by about {(-fault.seen[0]) ** 0.5:.2g}, in root mean square"
        )
    else:
        text = REAL_FAULTS[fault.quantity]
    text += ", over simulated data sets."
    if kind is Kind.DENSITY:
        return Evidence(
            CHECK, note=f"{text} With no draws, that cannot be told from a missed mode."
        )
    return Evidence(CHECK, fault=text)


def _steady(
    score: Callable[[SimulatedCase, Floats, Floats], Floats],
    gap: float,
    case: SimulatedCase,
    call: Call,
) -> Floats | None:
    """Score a data set only if two calls agree, and neither doubts itself."""
    answers = call(), call()
    if not all(answer.reliable and answer.values is not None for answer in answers):
        return None
    first, second = (_located(case.problem, answer) for answer in answers)
    with np.errstate(all="ignore"):
        gaps = (first[0] - second[0]) / np.sqrt((first[1] + second[1]) / 2)
    gaps = gaps[~np.isnan(gaps)]
    return score(case, first, second) if len(gaps) and np.mean(gaps**2) <= gap**2 else None


def _located(problem: Any, answer: Estimate) -> Floats:
    """Return the probabilities or the means, above the squares of their units."""
    values, statistic = np.asarray(answer.values), problem.quantities.statistic
    if isinstance(problem, DiscreteProblem):
        return np.stack((values, np.ones(len(values))))
    return np.stack([values[statistic == one] for one in (Statistic.MEAN, Statistic.VARIANCE)])


def _of_probabilities(trials: Trials, case: SimulatedCase, first: Floats, second: Floats) -> Floats:
    """Nothing that rests on the evidence alone can foretell a right answer's misses.

    Gibbs sweeps from the answer's marginals try to. They stay in any mode that it is trapped in.
    """
    problem, seed = case.problem, trials.stream()
    assert isinstance(problem, DiscreteProblem)
    noise = np.random.default_rng(seed).standard_exponential((FORETELLING_CHAINS, len(second[0])))
    races = np.split(np.nan_to_num(second[0], nan=1.0) / noise, problem.first_state[1:-1], axis=1)
    starts = np.column_stack([race.argmax(axis=1) for race in races])
    moved = statistics_of(problem).moved(starts, FORETELLING_CHAINS, seed)
    foretold = (indicators(problem, moved) - indicators(problem, starts)).mean(axis=0)
    return np.array([-np.nanmean((case.outcomes - first[0]) * foretold)])


def _of_moments(case: SimulatedCase, first: Floats, second: Floats) -> Floats:
    means, variances = (first + second) / 2
    is_spread = variances > 0
    scores = (case.draw - means)[is_spread] / np.sqrt(variances[is_spread])
    return np.array([scores.mean(), -scores.mean(), 1 - np.minimum(scores**2, MAX_SQUARE).mean()])
