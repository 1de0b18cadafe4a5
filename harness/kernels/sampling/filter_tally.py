"""One step of a filter's tallies in one call, since with few particles the calls take the time."""

from harness.estimate import Floats
from harness.kernels.compiler import kernel
from harness.kernels.sampling.moments import add_batches
from harness.kernels.sampling.quantiles import resample, sorted_quantiles


@kernel(_nrt=False)
def _sort(values: Floats, ordered: Floats) -> None:
    """By counting ranks, which has no branch, and so is fastest for a few hundred values."""
    for i in range(len(values)):
        ordered[i] = -1e308
    for i in range(len(values)):
        value, rank = values[i], 0
        for j in range(len(values)):
            rank += values[j] < value
        ordered[rank] = value
    for i in range(1, len(values)):  # equal values left gaps
        ordered[i] = max(ordered[i], ordered[i - 1])


@kernel(_nrt=False)
def tally_step(
    values: Floats,
    weights: Floats,
    ess: float,
    step: int,
    picks: Floats,
    levels: Floats,
    rounding: float,
    points: Floats,
    medians: Floats,
    sums: Floats,
    shares: Floats,
) -> None:
    """Add to a step of the last four arrays. Given picks (2, rows, m), first place its points."""
    if len(picks):
        resample(values, weights, ess, picks[0])
        for row in range(len(values)):
            _sort(picks[0, row], picks[1, row])
        sorted_quantiles(picks[1], levels, rounding, points[step], medians[step])
    add_batches(values, weights, medians[step], points[step], sums[step], shares[step])
