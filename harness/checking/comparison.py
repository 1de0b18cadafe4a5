"""How far an answer is from an independent one, and whether that is too far for chance."""

from math import hypot, inf
from typing import NamedTuple

import numpy as np

from harness.diagnostics.intervals import student_tail
from harness.estimate import ROUNDING, Estimate, Floats, Quantities, Statistic
from harness.problems.discrete.explanations import shortfall

FALSE_ALARM = 0.001 / 2  # for each of two looks, over all the quantities at once, by Bonferroni
# A suspect gap is unusual, and would make the answer wrong if the other route were right.
SUSPECT_ERRORS, SUSPECT_TOLERANCES, SUSPECT_OWN_ERRORS = 2.0, 2.0, 4.0
# Error bars from a handful of chains would excuse almost any gap at that level. So a gap that
# matters counts from this many standard errors, whatever their degrees of freedom.
MAX_EXCUSED_ERRORS = 6.0
LOG_EVIDENCE_TOLERANCE = 0.1  # in nats: a tenth of the evidence


class Gap(NamedTuple):
    size: float | None  # the largest, in the units of pooled errors
    contradiction: str | None = None  # what the other route gives, where the two cannot both hold
    is_suspect: bool = False  # a longer run of the other route may well contradict the answer


def gap_between(answer: Estimate, other: Estimate, quantities: Quantities) -> Gap | None:
    """Return None if the two estimate nothing in common."""
    if worst := shortfall(answer, other):
        return _gap_in_value(*worst)
    (mine, my_errors), (theirs, their_errors) = (_numbers(e, quantities) for e in (answer, other))
    units = np.append(_units(other, quantities), 1.0)
    tolerances = np.append(quantities.tolerances, LOG_EVIDENCE_TOLERANCE) * units
    gaps = np.abs(mine - theirs)
    is_shared = np.isfinite(gaps) & np.append(quantities.asked, True) & np.isfinite(their_errors)
    has_bar = np.isfinite(my_errors)
    # Beside marginals, a log evidence with no error bar is a by-product, and may be only a bound.
    is_shared[-1] &= has_bar[-1] or not is_shared[:-1].any()
    if not len(shared := np.flatnonzero(is_shared)):
        return None
    rounding = ROUNDING * np.fmax(units, np.abs(theirs))
    excess = (gaps - np.where(has_bar, rounding, tolerances))[shared]
    variances = np.square(np.nan_to_num((my_errors, their_errors)))[:, shared]
    with np.errstate(divide="ignore", invalid="ignore"):
        deviations = np.where(excess > 0, excess / np.sqrt(variances.sum(0)), 0)
        freedoms = [[each.degrees_of_freedom or np.inf] for each in (answer, other)]
        freedom = np.fmin(variances.sum(0) ** 2 / (variances**2 / freedoms).sum(0), np.inf)  # Welch
    chances, matters = 2 * student_tail(freedom, deviations), (gaps > tolerances)[shared]
    is_off = (chances < FALSE_ALARM / len(shared)) | (matters & (deviations > MAX_EXCUSED_ERRORS))

    sizes = (gaps / units)[shared]
    of_quantities = sizes[(shared < len(quantities)) & np.isfinite(sizes)]
    size = float(of_quantities.max() if len(of_quantities) else sizes[-1])
    if not is_off.any():
        is_suspect = (gaps > SUSPECT_TOLERANCES * tolerances)[shared]
        is_suspect &= deviations > SUSPECT_ERRORS
        is_suspect &= excess > SUSPECT_OWN_ERRORS * np.sqrt(variances[0])
        return Gap(size, is_suspect=bool(is_suspect.any()))
    worst = shared[is_off][np.nan_to_num(gaps / tolerances)[shared[is_off]].argmax()]
    name = quantities.describe(worst) if worst < len(quantities) else "the log evidence"
    shown = _shown(theirs[worst], their_errors[worst]), _shown(mine[worst], my_errors[worst])
    return Gap(size, f"gives {shown[0]} for {name}, where this answer has {shown[1]}", True)


def lacks_mass(estimate: Estimate, other: Estimate) -> bool:
    """Tell whether its log evidence is below the other's, beyond doubt."""
    if estimate.log_evidence is None or other.log_evidence is None:
        return False
    error = hypot(*(each.log_evidence_standard_error or inf for each in (estimate, other)))
    return other.log_evidence - estimate.log_evidence > MAX_EXCUSED_ERRORS * error


def _gap_in_value(rank: int, value: float, other: float) -> Gap:
    """An optimum is judged by its log value, since several assignments can share the best."""
    if other - value <= ROUNDING * max(1.0, ROUNDING * abs(other)):
        return Gap(0.0)
    if value == -inf:
        return Gap(None, f"finds more explanations than this answer's {rank - 1:,}", True)
    where = f" for explanation {rank:,}" if rank > 1 else ""
    contradiction = f"reaches a log value of {other:.9g}{where}, above this answer's {value:.9g}"
    return Gap(other - value, contradiction, True)


def _numbers(estimate: Estimate, quantities: Quantities) -> tuple[Floats, Floats]:
    """Return the values and then the log evidence, and their errors. NaN stands for none."""
    unknown = np.full(len(quantities), np.nan)
    values, errors = (
        np.append(unknown if array is None else array, np.nan if last is None else last)
        for array, last in (
            (estimate.values, estimate.log_evidence),
            (estimate.standard_errors, estimate.log_evidence_standard_error),
        )
    )
    return values, np.nan_to_num(errors) if estimate.exact else errors


def _units(estimate: Estimate, quantities: Quantities) -> Floats:
    """Return the deviation of what each quantity averages, or 1 for a probability."""
    if estimate.scales is not None:
        return estimate.scales
    units, statistic = np.ones(len(quantities)), quantities.statistic
    if estimate.values is None or not (is_variance := statistic == Statistic.VARIANCE).any():
        return units
    variances = estimate.values[is_variance]
    units[statistic == Statistic.MEAN] = np.sqrt(variances)
    units[is_variance] = np.sqrt(2) * variances  # as for a normal law
    # A discrete latent that is nearly certain has next to no deviation, so it goes by its states.
    is_latent = np.isin(
        quantities.variable, quantities.variable[statistic == Statistic.PROBABILITY]
    )
    units[is_latent] = np.maximum(units[is_latent], 1.0)
    if (errors := estimate.standard_errors) is not None:
        # Every error is a deviation over the root of about the same number of effective draws.
        with np.errstate(divide="ignore", invalid="ignore"):
            root = np.median(np.sqrt(variances) / errors[statistic == Statistic.MEAN])
        is_expectation = statistic == Statistic.EXPECTATION
        units[is_expectation] = root * errors[is_expectation]
    return np.where(units > 0, units, 1.0)


def _shown(value: float, error: float) -> str:
    return f"{value:.6g}" + (f" ± {error:.2g}" if error > ROUNDING * abs(value) else "")
