"""The closed forms that serve as truths, as a route that a check can run."""

from numpy.random import SeedSequence

from harness.errors import Declined
from harness.estimate import Estimate
from harness.methods.continuous.base import ContinuousMethod, quietly
from harness.problems.continuous.problem import ContinuousProblem
from harness.running.budget import Budget
from harness.running.method import Guarantee, Run, SingleCall
from harness.truth.real.closed_forms import closed_form


class ClosedForm(ContinuousMethod):
    name = "closed-form"
    guarantee = Guarantee.EXACT
    libraries = ("scipy.stats",)
    functions = ()

    def declines(self, problem: ContinuousProblem) -> str | None:
        return None  # it needs no density

    def start(self, problem: ContinuousProblem, budget: Budget, seed: SeedSequence) -> Run:
        # At worst, a Gaussian's covariance takes a solve for each of its variables.
        if problem.model.dimension > budget.expected_samples(problem.model.operations):
            raise Declined("the model is too large")
        return SingleCall(lambda: _solved(problem))


@quietly
def _solved(problem: ContinuousProblem) -> Estimate:
    if (solution := closed_form(problem.model)) is None:
        raise Declined("the model has none")
    truth = solution.truth(problem.summaries, problem.expectations)
    assert truth.scales is not None
    return Estimate(
        values=truth.values,
        standard_errors=truth.precision * truth.scales,
        scales=truth.scales,
        log_evidence=truth.log_evidence,
        log_evidence_standard_error=truth.precision,
    )
