"""Sampled marginals with honest errors, also for the states that were never drawn."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from harness.diagnostics.chains import ChainSummary
from harness.diagnostics.intervals import student_intervals, student_quantile, wilson_intervals
from harness.diagnostics.weights import RatioSums, WeightSums
from harness.estimate import Doubt, Estimate, Flags, Floats, Quantities

MIN_ERROR = 1e-9  # the kernels draw from probabilities that are rounded to 31 bits
# A state seen in fewer effective draws than this may have been due two more.
FEW_DRAWS, UNSEEN_DRAWS = 25, 2

# Chains in one trap agree, so that is looked for apart. The flags are those of `uncertain_states`.
type TrapCheck = Callable[[ChainSummary, Flags], tuple[Doubt, ...]]


def uncertain_states(quantities: Quantities, possible: Flags) -> Flags:
    """Flag the states that are neither ruled out nor the only one that their variable has left."""
    return possible & (np.bincount(quantities.variable, possible)[quantities.variable] > 1)


def weighted_estimate(
    ratios: RatioSums,
    weights: WeightSums,
    effective_draws: float,
    largest_share: float,
    is_uncertain: Flags,
    doubts: tuple[Doubt, ...],
) -> Estimate:
    """Return self-normalised marginals, and the mean weight as the evidence.

    A draw as heavy as the largest so far may yet fall in any state, however seldom that was seen.
    """
    values = np.clip(ratios.values, 0, 1)
    errors = np.hypot(ratios.standard_errors, largest_share)
    estimate = with_errors(
        values, errors, ratios.degrees_of_freedom, effective_draws, is_uncertain, doubts
    )
    return replace(
        estimate,
        log_evidence=weights.log_mean,
        log_evidence_standard_error=weights.log_mean_error,
        ess=weights.ess,
    )


def frozen_chains(summary: ChainSummary, is_uncertain: Flags) -> tuple[Doubt, ...]:
    is_frozen = is_uncertain.any() and np.isin(summary.values[is_uncertain], (0, 1)).all()
    return summary.not_mixed("no variable ever changed its state") if is_frozen else ()


def chain_estimate(
    halves: Floats,
    draws: int,
    quantities: Quantities,
    is_uncertain: Flags,
    advice: str,
    find_trap: TrapCheck = frozen_chains,
    restarts: float = np.inf,
) -> Estimate:
    """Pool the states' shares (2, batches, chains, Q), as `ChainSummary` takes them.

    Where only so many `restarts` could bring a new mode, the errors allow for one more that does.
    """
    shares = halves.mean(axis=(0, 1, 2))
    variances = np.where(is_uncertain, shares * (1 - shares), 0)
    summary = ChainSummary(halves, variances, draws, quantities, advice)
    errors, trap = summary.standard_errors, find_trap(summary, is_uncertain)
    worst_share = np.max(errors**2 / np.maximum(variances, MIN_ERROR), initial=0)
    ess = 1 / max(worst_share, 1 / (summary.count * max(draws, 1)))
    if doubts := summary.doubts or trap:
        # They tell no more than their starts, and a trapped chain's batches share one.
        ess = summary.chains if trap else summary.count
    errors = np.hypot(errors, 1 / (restarts + summary.chains))
    return with_errors(summary.values, errors, summary.count - 1, ess, is_uncertain, doubts)


def as_exact(estimate: Estimate) -> Estimate:
    """For a sampler that summed out every variable, so that only rounding is left."""
    assert estimate.values is not None
    errors = np.where(np.isin(estimate.values, (0, 1)), 0.0, MIN_ERROR)
    intervals = np.clip(student_intervals(estimate.values, errors, np.inf), 0, 1)
    return replace(estimate, exact=True, doubts=(), standard_errors=errors, intervals=intervals)


def with_errors(
    values: Floats,
    errors: Floats,
    degrees_of_freedom: float,
    effective_draws: float,
    is_uncertain: Flags,
    doubts: tuple[Doubt, ...],
) -> Estimate:
    """Allow for a few draws more: in a rare state or, when the run is in doubt, in any state.

    A rare state that came up too seldom also shows too small a spread. The intervals are Wilson's,
    on as many draws as would give each error, and so make their own allowance for that.
    """
    counts, unseen = np.minimum(values, 1 - values) * effective_draws, 1 / (effective_draws + 1)
    errors = np.clip(errors, unseen if doubts else MIN_ERROR, 0.5)
    draws = np.where(
        counts < 1, np.minimum(effective_draws, 1 / errors), values * (1 - values) / errors**2
    )
    intervals = wilson_intervals(values, draws, student_quantile(degrees_of_freedom))
    widened = np.minimum(np.hypot(errors, UNSEEN_DRAWS * unseen * (counts < FEW_DRAWS)), 0.5)
    return Estimate(
        values=values,
        standard_errors=np.where(is_uncertain, widened, 0.0),
        intervals=np.where(is_uncertain, intervals, values),
        degrees_of_freedom=degrees_of_freedom,
        doubts=doubts,
    )
