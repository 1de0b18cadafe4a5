"""Rejection sampling: with M q ≥ p̃ everywhere, accept a draw from q when u ≤ p̃ / (M q).

The accepted draws are exact. One point above the envelope voids the run.
"""

from dataclasses import replace

import numpy as np
from numpy.random import SeedSequence

from harness.errors import InputError, NoAnswer
from harness.estimate import Estimate, Floats
from harness.kernels.sampling.normals import LaneNoise
from harness.methods.continuous.base import quietly
from harness.methods.continuous.importance.envelope import check_envelope, log_bound_for
from harness.methods.continuous.importance.proposals import (
    PROBES,
    PriorProposal,
    Proposal,
    ProposalMethod,
    advice_on,
)
from harness.methods.continuous.independent import IndependentRun
from harness.methods.continuous.laplace.modes import MAX_DENSE_DIMENSION
from harness.problems.continuous.model import Finite, Positive
from harness.problems.continuous.problem import ContinuousProblem
from harness.running.budget import Budget
from harness.running.method import Run

MIN_PRIOR_ACCEPTANCE = 0.005  # below this, a fitted law repays its dearer draws
KEPT_PROPOSALS = 2000  # as many as a scatter plot can show


class EnvelopeRejection(ProposalMethod):
    """Exact draws under an envelope: the prior, a fitted Student law, or your own proposal."""

    name = "rejection"
    libraries = ("scipy.optimize", "scipy.sparse.linalg")

    bound: Positive | None = None  # M; searched for if neither this nor its log is given
    log_bound: Finite | None = None

    def declines(self, problem: ContinuousProblem) -> str | None:
        if problem.model.dimension > MAX_DENSE_DIMENSION:
            return f"would accept nothing in more than {MAX_DENSE_DIMENSION} dimensions"
        return super().declines(problem)

    def prepare(self, problem: ContinuousProblem) -> None:
        super().prepare(problem)
        if self.proposal == "auto":
            problem.model.prepare("draw_prior", "log_likelihood")

    @quietly
    def start(self, problem: ContinuousProblem, budget: Budget, seed: SeedSequence) -> Run:
        model, noise = problem.model, LaneNoise(seed)
        if self.bound is not None and self.log_bound is not None:
            raise InputError("rejection: give either bound or log_bound, not both.")
        given = self.log_bound if self.bound is None else float(np.log(self.bound))
        proposal, operations = self.proposal_for(model, budget, noise)
        if self.proposal == "auto" and model.has_prior:
            prior = PriorProposal(model, proposal.fit, noise)
            if _acceptance(prior) >= MIN_PRIOR_ACCEPTANCE or given is not None:
                proposal = prior
        return RejectionRun(problem, budget, proposal, operations, log_bound_for(proposal, given))


def _acceptance(proposal: Proposal) -> float:
    """Guess it from a pilot, leaving out the one draw that may itself have set the bound."""
    log_weights = proposal.draw(PROBES // 2)[1]
    top = max(proposal.log_weights(proposal.fit.parts[0].centre[:, None])[0], log_weights.max())
    return float(np.exp(log_weights - top).sum() - 1) / len(log_weights)


class RejectionRun(IndependentRun):
    advice = "The envelope is too loose: try another proposal, or importance."

    def __init__(
        self,
        problem: ContinuousProblem,
        budget: Budget,
        proposal: Proposal,
        operations: float,
        log_bound: float,
    ) -> None:
        super().__init__(problem, budget, self._accepted_draws, operations)
        self.advice = advice_on(problem.model, self.advice)
        self._proposal, self._log_bound = proposal, log_bound
        self._tried = np.empty((0, len(self._watch.columns) + 2))

    def _accepted_draws(self, count: int) -> tuple[Floats, Floats]:
        points, log_weights = self._proposal.draw(count)
        check_envelope(self._proposal, self._log_bound, points, log_weights)
        thresholds = self._log_bound - self._proposal.noise.rng.standard_exponential(count)
        is_accepted = log_weights > thresholds
        if room := KEPT_PROPOSALS - len(self._tried):
            self._keep(points[:, :room], log_weights[:room], thresholds[:room])
        values = np.zeros((len(self.problem.model.variables), count))
        values[:, is_accepted] = self.problem.model.constrain(points[:, is_accepted])
        # With the weight M on each accepted draw, the mean weight estimates the evidence.
        return values, np.where(is_accepted, self._log_bound, -np.inf)

    def _keep(self, points: Floats, log_weights: Floats, thresholds: Floats) -> None:
        # Where the target is zero, the variables may have no values.
        values = np.full((len(self._watch.columns), len(log_weights)), np.nan)
        if (is_live := log_weights > -np.inf).any():
            values[:, is_live] = self.problem.model.constrain(points[:, is_live])[
                self._watch.columns
            ]
        tests = np.exp(np.stack((log_weights, thresholds)) - self._log_bound)
        self._tried = np.vstack((self._tried, np.vstack((values, tests)).T))

    def estimate(self) -> Estimate:
        if not self.weights.ess:
            raise NoAnswer(
                f"None of the {self.samples:,} draws was accepted under a log bound of "
                f"{self._log_bound:.4g}. {self.advice}"
            )
        estimate = super().estimate()
        assert estimate.trace
        details = {"acceptance": self.weights.ess / self.samples, "log_bound": self._log_bound}
        trace = replace(estimate.trace, log_weights=None, proposals=self._tried)
        return replace(estimate, trace=trace, details=details)
