"""The particle filter: weighted particles, resampled whenever their ESS falls.

Consistent. Its estimate of the likelihood is unbiased; the log of that estimate is not.
"""

from typing import Annotated, Any

from numpy.random import SeedSequence
from pydantic import Field

from harness.methods.sequential.filtering import Filter, FilterRun
from harness.methods.sequential.resampling import Scheme
from harness.problems.sequential.problem import SequentialProblem
from harness.running.budget import Budget
from harness.running.method import Run


class ParticleFilter(Filter):
    """Filtered moments and the likelihood, from bootstrap or guided particles with resampling."""

    name = "particle-filter"

    resampling: Scheme = "systematic"
    threshold: Annotated[float, Field(ge=0, le=1)] = 0.5  # resample below this ESS a particle

    def start(self, problem: SequentialProblem, budget: Budget, seed: SeedSequence) -> Run:
        return FilterRun(problem, budget, seed, **self.settings(problem))

    def settings(self, problem: SequentialProblem) -> dict[str, Any]:
        could_guide = problem.model.has_guide and self.proposal != "guided"
        return {
            "is_guided": self.proposal == "guided",
            "scheme": self.resampling,
            "threshold": self.threshold,
            "advice": f"Use more particles{', or proposal=guided' * could_guide}.",
        }
