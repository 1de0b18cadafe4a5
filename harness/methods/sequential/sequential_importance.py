"""Sequential importance sampling: extend weighted paths step by step, and never resample.

Consistent in principle, but the weights' variance grows exponentially with the steps.
"""

from numpy.random import SeedSequence

from harness.methods.sequential.filtering import Filter, FilterRun
from harness.problems.sequential.problem import SequentialProblem
from harness.running.budget import Budget
from harness.running.method import Run


class SequentialImportance(Filter):
    """Weighted paths with no resampling, which degenerate on all but short series."""

    name = "sequential-importance"

    def start(self, problem: SequentialProblem, budget: Budget, seed: SeedSequence) -> Run:
        return FilterRun(
            problem,
            budget,
            seed,
            is_guided=self.proposal == "guided",
            scheme="systematic",
            threshold=0.0,
            advice="Use particle-filter, which resamples.",
        )
