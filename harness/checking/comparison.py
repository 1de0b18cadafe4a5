"""How far an answer is from an independent one, and whether that is too far for chance."""

from enum import Enum, auto
from math import hypot, inf
from typing import NamedTuple

import numpy as np

from harness.diagnostics.agreement import name_of_number, numbers_of, welch_test
from harness.estimate import ROUNDING, Estimate, Floats, Quantities, Statistic
from harness.problems.discrete.explanations import shortfall

FALSE_ALARM = 0.001 / 2  # for each of two looks, over all the quantities at once, by Bonferroni
# A suspect gap is unusual, and would make the answer wrong if the other route were right.
SUSPECT_ERRORS, SUSPECT_TOLERANCES, SUSPECT_OWN_ERRORS = 2.0, 2.0, 4.0
# Error bars from a handful of chains would excuse almost any gap at that level. So a gap that
# matters counts from this many standard errors, whatever their degrees of freedom.
MAX_EXCUSED_ERRORS = 6.0
LOG_EVIDENCE_TOLERANCE = 0.1  # in nats: a tenth of the evidence


class Standing(Enum):
    AGREES = auto()
    SUSPECT = auto()  # a longer run of the other route may well contradict the answer
    CONTRADICTED = auto()


class Gap(NamedTuple):
    size: float | None  # the largest, in the units of pooled errors
    standing: Standing = Standing.AGREES
    contradiction: str = ""  # what the other route gives, where the two cannot both hold


def gap_between(answer: Estimate, other: Estimate, quantities: Quantities) -> Gap | None:
    """Return None if the two estimate nothing in common."""
    if worst := shortfall(answer, other):
        return _gap_in_value(*worst)
    mine, my_errors = numbers_of(answer, quantities)
    theirs, their_errors = numbers_of(other, quantities)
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
    deviations, chances = welch_test(excess, variances, (answer, other))
    matters = (gaps > tolerances)[shared]
    is_off = (chances < FALSE_ALARM / len(shared)) | (matters & (deviations > MAX_EXCUSED_ERRORS))

    sizes = (gaps / units)[shared]
    of_quantities = sizes[(shared < len(quantities)) & np.isfinite(sizes)]
    size = float(of_quantities.max() if len(of_quantities) else sizes[-1])
    if not is_off.any():
        is_suspect = (gaps > SUSPECT_TOLERANCES * tolerances)[shared]
        is_suspect &= deviations > SUSPECT_ERRORS
        is_suspect &= excess > SUSPECT_OWN_ERRORS * np.sqrt(variances[0])
        return Gap(size, Standing.SUSPECT if is_suspect.any() else Standing.AGREES)
    worst = shared[is_off][np.nan_to_num(gaps / tolerances)[shared[is_off]].argmax()]
    name = name_of_number(worst, quantities)
    shown = _shown(theirs[worst], their_errors[worst]), _shown(mine[worst], my_errors[worst])
    text = f"gives {shown[0]} for {name}, where this answer has {shown[1]}"
    return Gap(size, Standing.CONTRADICTED, text)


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
        text = f"finds more explanations than this answer's {rank - 1:,}"
        return Gap(None, Standing.CONTRADICTED, text)
    where = f" for explanation {rank:,}" if rank > 1 else ""
    text = f"reaches a log value of {other:.9g}{where}, above this answer's {value:.9g}"
    return Gap(other - value, Standing.CONTRADICTED, text)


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
