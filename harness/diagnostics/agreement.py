"""Whether two independent estimates differ by more than their error bars allow."""

import numpy as np

from harness.diagnostics.intervals import student_tail
from harness.estimate import Estimate, Floats, Quantities


def numbers_of(estimate: Estimate, quantities: Quantities) -> tuple[Floats, Floats]:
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


def name_of_number(index: int, quantities: Quantities) -> str:
    return quantities.describe(index) if index < len(quantities) else "the log evidence"


def welch_test(
    gaps: Floats, variances: Floats, pair: tuple[Estimate, Estimate]
) -> tuple[Floats, Floats]:
    """Take the two estimates' squared errors (2, n). Return each gap in errors, and its p-value."""
    freedoms = [[each.degrees_of_freedom or np.inf] for each in pair]
    with np.errstate(divide="ignore", invalid="ignore"):
        deviations = np.where(gaps > 0, gaps / np.sqrt(variances.sum(0)), 0)
        freedom = np.fmin(variances.sum(0) ** 2 / (variances**2 / freedoms).sum(0), np.inf)
    return deviations, 2 * student_tail(freedom, deviations)
