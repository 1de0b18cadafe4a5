"""From a rule to an estimate, whose standard errors come from the gaps to its coarse rules."""

import numpy as np
from numpy.random import Generator

from harness.diagnostics.codes import Code
from harness.diagnostics.intervals import student_intervals
from harness.errors import NoAnswer
from harness.estimate import Doubt, Estimate, Flags, Floats, Statistic, Trace
from harness.methods.continuous.quadrature.rule import COARSENING, Rule
from harness.methods.continuous.tally import (
    MAX_PILOT_NUMBERS,
    MIN_PILOT_DRAWS,
    UNSEEN_DRAWS,
    empty_points,
    trace_columns,
)
from harness.problems.continuous.problem import ContinuousProblem
from harness.problems.continuous.summaries import ROUNDING

MAX_DRAWS, CHAINS = 2**14, 4  # independent draws, in as many groups as ArviZ's R-hat expects
BLOCK_NUMBERS = 2**16  # so that a block of values stays in the processor's cache
# The error where a function jumps is a third of the gap to a coarse rule, and an eighth elsewhere.
ERROR_IN_GAPS = 0.5
DEGREES_OF_FREEDOM = 4  # of an error that rests on two sets of three gaps
HIDDEN_IN_UNRESOLVED = (
    30.0  # the last cell before a pole like x^-0.97 hides that many times its mass
)
MIN_LATENT_DRAWS = 2**13  # their noise is then about half of MAX_ERROR
MAX_LATENT_NUMBERS = 2**25  # which take about a second to tally
MIN_ERROR = 1e-9  # in deviations: rounding in a log density of large terms
MAX_ERROR = 0.02  # in deviations or in probability: what 2,500 independent draws would give
FAR_MASS, MAX_FAR_SHARE = 1e-12, 0.01  # a moment with more of itself that far out may not exist


def is_far(shares: Floats) -> Flags:
    """Mark the lightest nodes, which hold almost none of the mass between them."""
    light = np.sort(shares[shares < FAR_MASS])
    return shares < np.append(light, FAR_MASS)[light.cumsum().searchsorted(FAR_MASS)]


def summarise(
    problem: ContinuousProblem, rule: Rule, draws: int, rng: Generator, latent_draws: float = 0
) -> tuple[Estimate, float]:
    """Also return the largest error, in deviations or in probability."""
    model, summaries, nodes = problem.model, problem.summaries, rule.points.shape[1]
    if model.is_drawn is not None:
        wanted = min(int(latent_draws), MAX_LATENT_NUMBERS // summaries.rows)
        rule = rule.repeated(max(wanted, MIN_LATENT_DRAWS))
    shares, fourths = rule.weights[0], np.zeros(summaries.rows)

    def values_at(nodes: np.ndarray | slice) -> Floats:
        points = np.ascontiguousarray(rule.points[:, nodes])
        return problem.expectations.appended(model.constrain(points))

    draws = min(draws, MAX_DRAWS, MAX_PILOT_NUMBERS // summaries.rows)
    drawn = values_at(
        rng.choice(len(shares), max(draws, MIN_PILOT_DRAWS) // CHAINS * CHAINS, p=shares)
    )
    shifts, points = np.median(drawn, axis=1, keepdims=True), empty_points(summaries)
    ramps = np.zeros(points.shape)
    if len(summaries.levels):
        points, ramps = _between_nodes(drawn, summaries.levels)
    weights = np.vstack((rule.weights, shares * is_far(shares)))
    # For each row and each set of weights: two moments, the CDFs, the CDFs with a ramp in place of
    # the step, and the absolute first moment.
    sums = np.zeros((summaries.rows, 3 + 2 * points.shape[1], len(weights)))
    size = BLOCK_NUMBERS // summaries.rows + 1
    for first in range(0, len(shares), size):
        block = np.s_[first : first + size]
        values = values_at(block)
        # Overflow that far out tells nothing, but the nodes just before it do.
        values = np.where(np.isfinite(values) | (weights[-1, block] == 0), values, shifts)
        offsets = (values - shifts)[:, None]
        below = points[..., None] - values[:, None]
        ramped = (0.5 + below / (ramps[..., None] + 1e-300)).clip(0, 1)
        terms = offsets, offsets**2, below >= 0, ramped, np.abs(offsets)
        sums += np.hstack(terms) @ weights[:, block].T
        if model.is_drawn is not None:
            fourths += np.square(terms[1][:, 0]) @ shares[block]
    for row in np.flatnonzero(np.isnan(sums[:, 0, 0]) | np.isinf(drawn).any(axis=1)):
        raise NoAnswer(
            f"{problem.quantities.variables[row]} is NaN or infinite in part of the posterior. "
            "Check that it is defined wherever the density is positive."
        )
    totals = rule.weights.sum(axis=1)
    table, ramped = np.split(sums[:, :-1, :-1] / totals, [2 + points.shape[1]], axis=1)
    ramped[..., 0] = table[:, 2:, 0]
    table[:, 1] -= table[:, 0] ** 2
    errors, units = _errors(table), _units(table[..., 0], shifts)
    # A CDF's point cuts no cell of the rule. A ramp gives the coarse rules the same advantage.
    errors[:, 2:] = _errors(ramped).clip(errors[:, 2:] / 10, errors[:, 2:])
    if len(summaries.levels):  # one CDF's gaps may be small by chance, but hardly those of all five
        errors[:, 2:] = np.maximum(errors[:, 2:], errors[:, 2:].mean(axis=1, keepdims=True))
    log_error = float(_errors(np.log(totals)))
    if model.is_drawn is not None:
        # The gaps of what depends on latents are mostly noise, whose size is known.
        is_drawn = np.append(model.is_drawn, np.ones(summaries.rows - len(model.is_drawn), bool))
        spreads, noise = table[..., 0] * (1 - table[..., 0]), shares @ shares
        spreads[:, 0], spreads[:, 1] = table[:, 1, 0], fourths
        spreads[model.latent_rows] += UNSEEN_DRAWS**2 * noise  # for a state that no draw took
        spreads[len(model.variables) + len(summaries.expectations) :] += UNSEEN_DRAWS**2 * noise
        spreads = np.sqrt(np.abs(spreads[is_drawn]))
        units[is_drawn] = np.maximum(units[is_drawn], spreads)
        coarseness = (errors / units)[~is_drawn, :2].max(initial=log_error)
        errors[is_drawn] = spreads * np.hypot(np.sqrt(noise), coarseness)
    errors += MIN_ERROR * units
    errors += (hidden := HIDDEN_IN_UNRESOLVED * rule.unresolved) * units
    table[:, 0] += shifts
    errors[:, 0] += 1e-15 * np.abs(table[:, 0, 0])
    values, errors, units = map(summaries.pack, (table[..., 0], errors, units))
    statistic = problem.quantities.statistic
    is_cdf = problem.quantities.is_probability
    low = np.where(is_cdf | (statistic == Statistic.VARIANCE), 0, -np.inf)
    high = np.where(is_cdf, 1, np.inf)
    log_error += hidden + MIN_ERROR
    columns = trace_columns(summaries)
    error = float(np.nanmax(errors / units))
    estimate = Estimate(
        values=values.clip(low, high),
        standard_errors=errors,
        intervals=student_intervals(values, errors, DEGREES_OF_FREEDOM).clip(low, high),
        degrees_of_freedom=DEGREES_OF_FREEDOM,
        cdf_points=summaries.reported(points),
        log_evidence=rule.log_integral,
        log_evidence_standard_error=log_error,
        doubts=_tail_doubts(problem, sums) or _doubts(problem, errors / units, hidden),
        trace=Trace(drawn[columns].T.reshape(CHAINS, -1, len(columns)), columns),
        details={"nodes": nodes, "error": error},
    )
    return estimate, error


def _between_nodes(drawn: Floats, levels: Floats) -> tuple[Floats, Floats]:
    """Return points (R, P) in the widest gap near each quantile, and a coarse cell's width."""
    count = drawn.shape[1]
    near = (levels * count).astype(int)[:, None] + np.arange(-count // 200, count // 200 + 1)
    values = np.sort(drawn)[:, near]
    widest = np.diff(values).argmax(axis=2)[..., None]
    low, high = np.take_along_axis(values, widest + np.arange(2), 2).transpose(2, 0, 1)
    return (low + high) / 2 + ROUNDING * np.abs(high), COARSENING * (high - low)


def _errors(table: Floats) -> Floats:
    """Take the estimates (..., rules) of the rule and then of its coarse rules."""
    gaps = table[..., 1:] - table[..., :1]
    return ERROR_IN_GAPS * np.sqrt((gaps**2).sum(axis=-1) / COARSENING)


def _units(table: Floats, shifts: Floats) -> Floats:
    units, variances = np.ones(table.shape), table[:, 1]
    variances = np.where(variances > (1e-14 * shifts[:, 0]) ** 2, variances, 1.0)
    units[:, 0], units[:, 1] = np.sqrt(variances), np.sqrt(2) * variances  # as for a normal law
    return units


def _tail_doubts(problem: ContinuousProblem, sums: Floats) -> tuple[Doubt, ...]:
    summaries = problem.summaries
    is_asked = np.append(summaries.asked, np.ones(len(summaries.expectations), bool))
    sums = sums[: len(is_asked)]
    is_variable = np.arange(len(sums)) < len(summaries.variables)
    for moment, column, rows in (("mean", -1, is_asked), ("variance", 1, is_asked & is_variable)):
        whole, far = sums[:, column, 0], sums[:, column, -1]
        is_heavy = ~np.isfinite(whole) | (far > MAX_FAR_SHARE * whole)
        for row in np.flatnonzero(rows & is_heavy & (whole != 0)):
            text = (
                f"{problem.quantities.variables[row]} has a heavy tail: its {moment} still grows "
                f"in the last {FAR_MASS:g} of the mass, and may not exist. Its CDF can be trusted."
            )
            return (Doubt(Code.HEAVY_TAILS, text),)
    return ()


def _doubts(problem: ContinuousProblem, errors: Floats, hidden: float) -> tuple[Doubt, ...]:
    errors = np.where(problem.quantities.asked, np.nan_to_num(errors, nan=np.inf), 0)
    if errors.max() <= MAX_ERROR:
        return ()
    why = (
        f"the error in {problem.quantities.describe(int(errors.argmax()))} may be "
        f"{errors.max():.2g} of its scale, above the limit of {MAX_ERROR}. Raise the budget."
    )
    if hidden > MAX_ERROR:
        why = (
            "the density has a pole or a peak that is too sharp for double precision, and may be "
            "improper. Reparametrise the model, for example by taking a logarithm."
        )
    return (Doubt(Code.NOT_CONVERGED, f"The quadrature has not converged: {why}"),)
