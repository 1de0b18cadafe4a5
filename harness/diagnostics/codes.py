"""Every diagnostic that can make an answer unreliable. Each `Doubt` has one of these codes."""

from enum import StrEnum


class Code(StrEnum):
    TOO_SHORT = "too-short"  # too few draws, iterations or rows to judge
    NOT_MIXED = "not-mixed"  # the chains disagree (R-hat), or never moved
    DRIFT = "drift"  # the chains had not settled
    DIVERGENCES = "divergences"  # of Hamiltonian paths
    LOW_ESS = "low-ess"  # the weights, or the particles, collapsed
    HEAVY_WEIGHTS = "heavy-weights"  # a few draws hold the weight, or its Pareto k is high
    HEAVY_TAILS = "heavy-tails"  # a mean or a variance may not exist
    IMPROPER = "improper"  # the density's integral is infinite
    MISSED_MASS = "missed-mass"  # the posterior has mass where the draws never went
    LOST_STATE = "lost-state"  # a filter's particles are not where the observations point
    NOT_CONVERGED = "not-converged"  # an iteration or a solver was stopped early
    NO_OPTIMUM = "no-optimum"  # the density or the likelihood has no maximum
    DISAGREEMENT = "disagreement"  # another method contradicts the answer
    FIXED_SEED = "fixed-seed"  # it ignores its seed, so its replicates are copies
    INCOMPLETE = "incomplete"  # the answer leaves out some of what was asked
    IMPRECISE = "imprecise"  # the budget ended before the precision that was asked for
    OWN = "own"  # a user's method doubts its own answer
    NO_ANSWER = "no-answer"
