"""Checks on whole runs of a consistent method, over independent calls."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
from scipy.special import ndtri

from harness.diagnostics.weights import WeightSums
from harness.estimate import Estimate, Floats, Trace, Truth
from harness.scoring.accuracy import Replicates, has_error_bars
from harness.verification.cases import Role
from harness.verification.inquiry import Evidence, Inquiry, worded
from harness.verification.sequential import MIN_CALLS, ROUNDS, Expected, Observed, examine

TRANSIENT = 10.0  # over the draws: the bias that a start or self-normalising may cost
MIN_COVERAGE = 0.9
TRAPPED = 50.0  # times the variance of independent draws
STEADIER = 4.0  # a call's ESS is at least what the calls' spread shows, over this
MIN_EXPECTED_HITS, MIN_TRUSTED_ESS = 30, 200


def sampler_checks(inquiry: Inquiry) -> Iterator[Evidence]:
    answers, case = inquiry.answers(0), inquiry.case
    if len(answers) < MIN_CALLS:
        text = f"{ROUNDS[0][0] - len(answers)} of {ROUNDS[0][0]} calls returned too few draws."
        hits = inquiry.samples * np.exp(min(case.truth.log_evidence or 0.0, 0.0))
        # Only code that needs no hits is given faint evidence.
        is_rare = hits < MIN_EXPECTED_HITS and case.role is not Role.FAINT
        yield Evidence("output", note=text) if is_rare else Evidence("output", fault=text)
        return
    has_values = all(answer.values is not None for answer in answers)
    if not case.mixes and not all(map(_is_well_weighted, answers)):
        yield from [_unproven(inquiry)] if has_values else []
        return
    is_ours = inquiry.is_our_summary(answers[0])
    has_joint = case.joint is not None and all(_is_whole(e.trace, inquiry) for e in answers)
    if has_joint:
        yield _joint(inquiry)
    if has_values and not (is_ours and has_joint):
        expected = inquiry.expected_quantities(TRANSIENT)
        result = examine(_observer(inquiry, lambda e: e.values), expected, inquiry.rate)
        yield worded("estimates", result, expected, case.problem.quantities.describe)
    yield from _evidence(inquiry)
    if not is_ours and has_error_bars(answers[0]):
        yield from _coverage(inquiry)


def seed_checks(inquiry: Inquiry) -> Iterator[Evidence]:
    answers = inquiry.answers(0)
    if len(answers) < ROUNDS[0][0] or all(answer.exact for answer in answers):
        return
    fault = None
    if _signature(inquiry.run(0, 0)) != _signature(answers[0]):
        fault = (
            "The same seed gave other draws. Take all randomness from the `rng` that is passed; "
            "give a library `seed=int(rng.integers(2**32))`, and a program `{seed}`."
        )
    elif len(set(map(_signature, answers))) == 1:
        fault = f"{len(answers)} different seeds gave the same draws: a seed is fixed."
    yield Evidence("seeds", fault)


def _signature(estimate: Estimate) -> tuple[bytes, ...]:
    arrays = estimate.values, estimate.trace and estimate.trace.draws, estimate.log_evidence
    return tuple(np.asarray(array).tobytes() for array in arrays if array is not None)


def _is_whole(trace: Trace | None, inquiry: Inquiry) -> bool:
    count = len(inquiry.case.problem.quantities.variables)
    return trace is not None and trace.draws.size > 0 and len(trace.columns) == count


def _is_well_weighted(estimate: Estimate) -> bool:
    """Weighted draws come from no chain that could be trapped; enough of them can be judged."""
    is_weighted = estimate.trace is not None and estimate.trace.log_weights is not None
    return is_weighted and (estimate.ess or 0) >= MIN_TRUSTED_ESS


def _effective_draws(estimate: Estimate, samples: int) -> float:
    if estimate.ess:
        return estimate.ess
    trace = estimate.trace
    # One call of a user's function may return fewer rows than its samples.
    return trace.draws.shape[1] if trace and len(trace.draws) == 1 else estimate.samples or samples


def _observer(
    inquiry: Inquiry, measure: Callable[[Estimate], Floats | None]
) -> Callable[[int], Observed]:
    rows = inquiry.case.problem.outline().rows

    def observe(number: int) -> Observed:
        answers = inquiry.answers(number)
        samples = inquiry.samples * ROUNDS[number][1]
        ess = rows or min((_effective_draws(answer, samples) for answer in answers), default=1.0)
        return Observed(np.array([measure(answer) for answer in answers]), ess)

    return observe


def _joint(inquiry: Inquiry) -> Evidence:
    joint = inquiry.case.joint
    assert joint

    def observe(number: int) -> Observed:
        shares, ess = [], np.inf
        for trace in filter(None, (answer.trace for answer in inquiry.answers(number))):
            logs = (
                np.zeros(trace.draws.shape[:2]) if trace.log_weights is None else trace.log_weights
            )
            draws = trace.draws[..., np.argsort(trace.columns)]
            shares.append(inquiry.events(joint.shares(draws, np.exp(logs - logs.max()).ravel())))
            ess = min(ess, WeightSums.of(logs.ravel()).ess)
        if len(shares) >= MIN_CALLS:
            # Equal rows may be merged into one, which the calls' steadiness then shows.
            spread = STEADIER * np.var(shares, axis=0, ddof=1).sum()
            shown = expected.draw_variances.sum() / max(spread, 1e-300)
            ess = max(ess, min(shown, inquiry.samples * ROUNDS[number][1]))
        return Observed(np.array(shares), ess)

    expected = inquiry.expected_events(TRANSIENT)
    return inquiry.on_events("joint law", examine(observe, expected, inquiry.rate), expected)


def _unproven(inquiry: Inquiry) -> Evidence:
    """No test can tell slow mixing from bias, so a large error here is only pointed out."""
    expected = inquiry.expected_quantities(0.0)
    means, draws = _observer(inquiry, lambda estimate: estimate.values)(0)
    squares = np.square(means - expected.means).mean(0)
    excess = np.nan_to_num(squares / (expected.draw_variances / draws + 1 / draws**2))
    if excess.max() < TRAPPED:
        return Evidence("mixing")
    worst = int(excess.argmax())
    return Evidence(
        "mixing",
        note=f"{inquiry.case.problem.quantities.describe(worst)} is off by "
        f"{np.sqrt(squares[worst]):.2g} in a typical call. A right chain can be trapped or slow "
        "here, so this is not counted as a fault.",
    )


def _evidence(inquiry: Inquiry) -> Iterator[Evidence]:
    true = inquiry.case.truth.log_evidence
    if true is None or any(answer.log_evidence is None for answer in inquiry.answers(0)):
        return

    def observe(number: int) -> Observed:
        logs = np.array([[answer.log_evidence] for answer in inquiry.answers(number)], np.float64)
        return Observed(np.exp(np.minimum(logs - true, 100)), 1.0)

    # Leaving out the calls that found nothing, whose estimate is zero, would bias the rest.
    if len(inquiry.answers(0)) == ROUNDS[0][0]:
        slack = max(inquiry.case.truth.precision, Expected.slack)
        expected = Expected(np.ones(1), np.zeros(1), slack=slack)
        result = examine(observe, expected, inquiry.rate)
        yield worded("evidence", result, expected, lambda _: "The mean estimate of Z, over Z,")


def _coverage(inquiry: Inquiry) -> Iterator[Evidence]:
    case = inquiry.case

    @cache
    def observe(number: int) -> Observed:
        trusted = [answer for answer in inquiry.many_answers(number) if answer.reliable]
        if not trusted:
            return Observed(np.empty((0, 1)), 1.0)
        if trusted[0].values is None:
            return Observed(_holds_log_evidence(trusted, case.truth), 1.0)
        replicates = Replicates(trusted, case.problem.quantities, case.truth)
        held, counted = replicates.coverage(is_sampler=case.problem.outline().rows is None)
        return Observed((held[counted > 0] / counted[counted > 0])[:, None], 1.0)

    if len(observe(0).means) >= MIN_CALLS:
        slack = 0.95 - MIN_COVERAGE
        expected = Expected(np.array([0.95]), np.array([0.01]), slack=slack, only_below=True)
        result = examine(observe, expected, inquiry.rate)
        yield worded("error bars", result, expected, lambda _: "The coverage of 95% intervals")


def _holds_log_evidence(answers: list[Estimate], truth: Truth) -> Floats:
    """Return (answers with an interval, 1) whether it holds the truth."""
    pairs = [(a.log_evidence, a.log_evidence_standard_error) for a in answers]
    logs, errors = np.array(pairs, np.float64).T
    misses = np.abs(logs - np.array(truth.log_evidence, np.float64)) - ndtri(0.975) * errors
    return (misses[np.isfinite(misses), None] <= truth.precision).astype(np.float64)
