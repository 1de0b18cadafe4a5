"""A file of reference summaries, taken as the truth for the means and variances that it lists."""

from pathlib import Path

import numpy as np

from harness.errors import InputError
from harness.estimate import Statistic, Truth
from harness.problems.formats.posterior_summaries import read_summaries
from harness.problems.names import Names
from harness.problems.problem import Problem

ERRORS_IN_PRECISION = 3  # a truth that was sampled may be off by this many standard errors


def from_summaries(problem: Problem, path: Path) -> Truth:
    quantities = problem.quantities
    is_variance = quantities.statistic == Statistic.VARIANCE
    if not is_variance.any():
        raise InputError(
            f"a reference gives means and variances, and {problem.name} asks for none."
        )
    names = Names(quantities.variables, f"{path}: {problem.name}", "variable")
    first = np.searchsorted(quantities.variable, np.arange(len(quantities.variables)))
    values, spreads, scales, errors = np.full((4, len(quantities)), np.nan)
    summaries = read_summaries(path)
    for name, given in summaries.items():
        mean = first[names.find(name)]
        if not is_variance[mean + 1 : mean + 2].any() or np.isfinite(values[mean]):
            raise InputError(f"{path}: {name!r} is listed twice, or is an expectation.")
        both, variance, ess = [mean, mean + 1], given.sd**2, (given.sd / given.mcse_mean) ** 2
        # The file has no fourth moment, but the deviation's error implies one. Else a normal's.
        error = 2 * given.sd * given.mcse_sd if given.mcse_sd else variance * (2 / ess) ** 0.5
        values[both], errors[both] = (given.mean, variance), (given.mcse_mean, error)
        spreads[both] = variance, ess * error**2
        scales[both] = given.sd, max(ess**0.5 * error, variance)
    if not (is_scored := quantities.asked & np.isfinite(values)).any():
        raise InputError(f"{path} lists none of the variables that are asked for.")
    count = len(summaries)
    return Truth(
        origin=f"reference: the summaries of {count:,} variable{'s' * (count > 1)} in {path.name}",
        values=values,
        draw_variances=spreads,
        scales=np.nan_to_num(scales, nan=1.0),
        precision=ERRORS_IN_PRECISION * float((errors / scales)[is_scored].max()),
    )
