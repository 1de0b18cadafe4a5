"""Sampled marginals with honest errors, also for the states that were never drawn."""

from dataclasses import replace

import numpy as np

from harness.diagnostics.chains import summarise_chains
from harness.diagnostics.intervals import student_intervals, student_quantile, wilson_intervals
from harness.diagnostics.weights import RatioSums, WeightSums
from harness.estimate import Estimate, Flags, Floats, Quantities

LEAST_ERROR = 1e-9  # the kernels draw from probabilities that are rounded to 31 bits
# A scout disagrees when it is this far from the chains, beyond what their own spread allows.
SCOUT_DISTANCE, SCOUT_DEVIATIONS = 0.1, 6.0


def uncertain_states(quantities: Quantities, possible: Flags) -> Flags:
    """Flag the states that are neither ruled out nor the only one that their variable has left."""
    return possible & (np.bincount(quantities.variable, possible)[quantities.variable] > 1)


def weighted_estimate(
    ratios: RatioSums,
    weights: WeightSums,
    effective_draws: float,
    is_uncertain: Flags,
    doubts: tuple[str, ...],
    least_error: float = LEAST_ERROR,
) -> Estimate:
    """Return self-normalised marginals, and the mean weight as the evidence."""
    values, dof = np.clip(ratios.values, 0, 1), ratios.degrees_of_freedom
    errors = np.maximum(ratios.standard_errors, least_error)
    errors = _floored(values, errors, effective_draws, bool(doubts), is_uncertain)
    return Estimate(
        values=values,
        standard_errors=errors,
        intervals=_intervals(values, errors, dof, effective_draws),
        log_evidence=weights.log_mean,
        log_evidence_standard_error=weights.log_mean_error,
        ess=weights.ess,
        doubts=doubts,
    )


def chain_estimate(
    halves: Floats,
    draws: int,
    quantities: Quantities,
    is_uncertain: Flags,
    advice: str,
    scouts: Floats | None = None,
) -> Estimate:
    """Pool the shares (2, chains, Q) that each chain saw in each half of its `draws`.

    Scouts (scouts, Q) are chains from scattered starts, which are not pooled. Chains that all
    start in one mode agree with each other, and only a scout can show that there is another.
    """
    chains, shares = halves.shape[1], halves.mean(axis=(0, 1))
    draw_variances = np.where(is_uncertain, shares * (1 - shares), 0)
    values, errors, _, doubts = summarise_chains(halves, draw_variances, draws, quantities, advice)
    if scouts is not None:
        fault = _stray_scout(scouts, values, errors * np.sqrt(chains), quantities)
    else:
        fault = _frozen(values, is_uncertain)
    if fault and not doubts:
        doubts = (f"The chains did not mix: {fault}. {advice}",)
    worst_share = np.max(errors**2 / np.maximum(draw_variances, LEAST_ERROR), initial=0)
    # Chains that did not mix tell no more than their starts do.
    effective_draws = chains if doubts else 1 / max(worst_share, 1 / (chains * max(draws, 1)))
    errors = _floored(values, errors, effective_draws, bool(doubts), is_uncertain)
    intervals = _intervals(values, errors, chains - 1, effective_draws)
    return Estimate(values=values, standard_errors=errors, intervals=intervals, doubts=doubts)


def as_exact(estimate: Estimate) -> Estimate:
    """For a sampler that summed out every variable, so that only rounding is left."""
    assert estimate.values is not None
    errors = np.where(np.isin(estimate.values, (0, 1)), 0.0, LEAST_ERROR)
    intervals = np.clip(student_intervals(estimate.values, errors, np.inf), 0, 1)
    return replace(estimate, exact=True, doubts=(), standard_errors=errors, intervals=intervals)


def _stray_scout(
    scouts: Floats, values: Floats, deviations: Floats, quantities: Quantities
) -> str | None:
    excess = np.abs(scouts - values) - SCOUT_DEVIATIONS * deviations
    if excess.max(initial=0) <= SCOUT_DISTANCE:
        return None
    scout, worst = np.unravel_index(excess.argmax(), excess.shape)
    return (
        f"they put {quantities.describe(int(worst))} at {values[worst]:.2f}, but a chain from "
        f"a random start stayed at {scouts[scout, worst]:.2f}"
    )


def _frozen(values: Floats, is_uncertain: Flags) -> str | None:
    is_frozen = is_uncertain.any() and np.isin(values[is_uncertain], (0, 1)).all()
    return "none of them ever moved" if is_frozen else None


def _floored(
    values: Floats, errors: Floats, effective_draws: float, is_doubted: bool, is_uncertain: Flags
) -> Floats:
    """Allow for one draw more: in a rare state or, when the run is in doubt, in any state."""
    is_rare = np.minimum(values, 1 - values) * effective_draws < 1
    floor = np.where(is_rare | is_doubted, 1 / (effective_draws + 1), LEAST_ERROR)
    return np.where(is_uncertain, np.clip(errors, floor, 0.5), 0.0)


def _intervals(values: Floats, errors: Floats, dof: float, effective_draws: float) -> Floats:
    """Wilson's, on as many draws as would give each error."""
    draws = values * (1 - values) / np.maximum(errors, LEAST_ERROR) ** 2
    is_rare = np.minimum(values, 1 - values) * effective_draws < 1
    draws = np.where(is_rare, effective_draws, draws)
    return np.where(errors > 0, wilson_intervals(values, draws, student_quantile(dof)), values)
