"""A check for posterior mass on draws that are too rare to have come up, but very heavy.

No statistic of the weights so far can show such mass: they may well be all equal. So a few extra
draws come from a defensive mixture, in which each variable may take any possible state, and
estimate it without bias. They never enter the answer.
"""

from functools import cached_property
from math import ceil, log, sqrt

import numpy as np
from numpy.random import SeedSequence

from harness.diagnostics.codes import Code
from harness.diagnostics.weights import WeightSums
from harness.estimate import Doubt, Floats
from harness.kernels.sampling.lane_step import make_lanes
from harness.kernels.sampling.lanes import substream
from harness.kernels.sampling.step_plan import Steps, step_operations
from harness.kernels.sampling.weighting import draw_defensive_block
from harness.methods.discrete.importance.proposal import Proposal
from harness.running.budget import Budget
from harness.running.costs import MAX_LANES

# Defensive draws, as shares of the samples. Each costs about five ordinary ones.
USUAL_SHARE, MAX_SHARE, MAX_TIMED_SHARE = 0.003, 0.1, 0.02
MIN_PER_STATE, MAX_PER_STATE = 4, 100  # enough to try each state; beyond, they only repeat
# The roots that a draw picks uniformly, at most, and one other variable. What hides is most often
# a rare cause, or two, from which the rest follows as usual.
UNIFORM_ROOTS = 6.0
MIN_MISSED_MASS = 0.005  # less cannot move a marginal by half of the default tolerance
DEFENSIVE = 1  # a stream that the sampler leaves free


class MissedMassCheck:
    def __init__(self, proposal: Proposal, budget: Budget, seed: SeedSequence) -> None:
        self._proposal, self._seed = proposal, seed
        self._samples = budget.expected_samples(step_operations(proposal.steps))
        self._most = self._samples * (MAX_TIMED_SHARE if budget.seconds else MAX_SHARE)

    def doubts(self, weights: WeightSums, advice: str) -> tuple[Doubt, ...]:
        if not (mass := self.missed_mass(weights)):
            return ()
        text = (
            f"The draws missed rare states that carry about {mass / (1 + mass):.0%} of the "
            f"posterior, so the error bars are too small. {advice}"
        )
        return (Doubt(Code.MISSED_MASS, text),)

    def missed_mass(self, weights: WeightSums) -> float:
        """Return the mass on heavier draws, over the mass seen, or 0 if it is too small to matter.

        The defensive draws are made once, by the first call that needs them.
        """
        if not self._may_miss_mass(weights):
            return 0.0
        (heavy, tolerated), (log_weights, log_ratios) = _limits(weights), self._defensive_draws
        log_shares = (log_weights + log_ratios)[log_weights > heavy] - weights.log_mean
        mass = np.exp(np.minimum(log_shares, 100)).sum() / log_weights.size
        return mass if mass > tolerated else 0.0

    def _may_miss_mass(self, weights: WeightSums) -> bool:
        (heavy, tolerated), log_bound = _limits(weights), self._proposal.log_bound
        # What was never drawn has a probability of at most 10 / samples.
        log_most = log_bound + log(10) - weights.log_total
        return not (self._proposal.rejects or log_bound < heavy or log_most < log(tolerated))

    @cached_property
    def _defensive_draws(self) -> tuple[Floats, Floats]:
        cardinality = self._proposal.view.graph.cardinality
        states = int(cardinality.sum())
        least = min(MIN_PER_STATE * states, self._most)
        count = np.clip(USUAL_SHARE * self._samples, least, MAX_PER_STATE * states)
        width = min(MAX_LANES, ceil(self._most))
        lanes = make_lanes(cardinality, width, substream(self._seed, DEFENSIVE))
        log_weights, log_ratios = np.empty((2, max(ceil(count / width), 1), width))
        steps = self._proposal.steps
        # The steps after the last that weighs cannot matter.
        end = np.flatnonzero(steps.is_weighted).max(initial=-1) + 1
        steps = steps._replace(variable=steps.variable[:end])
        uniform_shares = _uniform_shares(steps)
        for block in range(len(log_weights)):
            draw_defensive_block(steps, lanes, uniform_shares, log_ratios[block])
            log_weights[block] = lanes.log_weights + self._proposal.log_constant
        return log_weights, log_ratios


def _limits(weights: WeightSums) -> tuple[float, float]:
    """Return the log weight from which a draw is heavy, and the mass that such draws may hold."""
    return weights.log_largest + log(2), max(MIN_MISSED_MASS, 1 / sqrt(weights.ess))


def _uniform_shares(steps: Steps) -> Floats:
    """Return each step's chance of picking uniformly, which is at most a half."""
    count = len(steps.variable)
    is_root = np.diff(steps.rows.first_given[steps.first_term])[:count] == 0
    return np.where(is_root, UNIFORM_ROOTS / (2 * UNIFORM_ROOTS + is_root.sum()), 1 / (2 + count))
