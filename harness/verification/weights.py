"""Checks that no weight is set to zero for being small.

The mass that such a cut loses can be far too small for any test of bias. It shows as a cliff: on
a ladder of states, each a tenth as probable as the last, one is estimated well and the next is 0.
A right sampler meets a state at least a tenth as often as the one above it, so its rungs fade out.
"""

from collections.abc import Iterator

import numpy as np

from harness.estimate import Floats
from harness.problems.continuous.problem import ContinuousProblem
from harness.verification.inquiry import Evidence, Inquiry
from harness.verification.sequential import MIN_CALLS, ROUNDS

CHECK = "small weights"
UNDERFLOW = (
    "Larger weights gave no fault, so tiny ones are probably cut off, floored or held in single "
    "precision. Keep them in logs, and subtract the largest."
)
MIN_SEEN = 0.75  # the share of calls that find the rung above a cliff
# Of that rung in a call of the last round. The next would then be hit about 27 times in all.
MIN_HITS = 20
TAIL = 0.1  # the dropped draws lie mostly below this quantile of the kept ones' densities
MAX_DEPTH = 500  # in nats below the best draw: doubles may underflow from about 700


def ladder_checks(inquiry: Inquiry) -> Iterator[Evidence]:
    true = inquiry.case.truth.values
    assert true is not None
    is_cliff = np.ones(len(true) - 1, bool)
    for number in range(len(ROUNDS)):
        values = np.array([e.values for e in inquiry.answers(number) if e.values is not None])
        if len(values) < MIN_CALLS:
            return
        is_cliff &= ((values[:, :-1] > 0).mean(0) >= MIN_SEEN) & (values[:, 1:] == 0).all(0)
        if not is_cliff.any():
            yield Evidence(CHECK)
            return
    for rung in np.flatnonzero(is_cliff).tolist():
        if _is_well_estimated(values[:, rung] / true[rung]):
            describe = inquiry.case.problem.quantities.describe
            yield Evidence(
                CHECK,
                fault=f"{describe(rung + 1)} should be {true[rung + 1]:.2g}, but is 0 in every "
                f"call, while {describe(rung)} is found steadily.\nWeights below about 1e-{rung} "
                "are set to zero, by a threshold or by underflow.",
            )
            return


def tail_checks(inquiry: Inquiry) -> Iterator[Evidence]:
    """A density has no rungs, but its sampler's weights show a cut: the lowest draws have 0."""
    problem = inquiry.case.problem
    if not isinstance(problem, ContinuousProblem) or not inquiry.case.mixes:
        return
    model, smallest, cut, kept = problem.model, [], [], []
    for answer in filter(inquiry.is_our_summary, inquiry.answers(0)):
        if (trace := answer.trace) is None or trace.log_weights is None:
            return
        logs = trace.log_weights.ravel()
        positive = logs[logs > -np.inf]
        # Rejection and roulette drop draws at random, and leave equal weights at the bottom.
        if not len(positive) or np.isclose(positive, positive.min(), 0, 1e-9).sum() > 1:
            return
        with np.errstate(all="ignore"):
            heights = model.log_density(model.unconstrain(trace.draws[0].T.astype(np.float64)))
        cut += list(heights[np.isneginf(logs) & (heights > np.nanmax(heights) - MAX_DEPTH)])
        kept += list(heights[logs > -np.inf])
        smallest.append(np.exp(positive.min() - positive.max()))
    if len(cut) >= MIN_CALLS and np.median(cut) < np.nanquantile(kept, TAIL):
        yield Evidence(
            CHECK,
            fault=f"{len(cut)} draws in the tails have a weight of 0, though their density is "
            f"positive.\nWeights below about {min(smallest):.0e} of the largest are set to zero, "
            "by a threshold or by underflow.",
        )


def _is_well_estimated(ratios: Floats) -> bool:
    """An answer that is printed to a few decimals has a cliff too, but few values above it."""
    is_varied = len(np.unique(ratios)) > len(ratios) / 2
    return is_varied and bool(ratios.mean() ** 2 >= MIN_HITS * ratios.var(ddof=1))
