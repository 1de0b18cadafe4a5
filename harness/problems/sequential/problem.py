"""A state-space model, of which the filtered law at each step and the likelihood are asked."""

from dataclasses import dataclass
from functools import cached_property

from harness.estimate import Flags, Floats, Quantities
from harness.problems.continuous.expectations import Expectations
from harness.problems.continuous.summaries import Summaries
from harness.problems.digest import digest_of
from harness.problems.problem import Job, Outline, Problem
from harness.problems.sequential.model import StateSpaceModel


@dataclass(frozen=True, eq=False, kw_only=True)
class SequentialProblem(Problem):
    """Its variables are all the steps of the first component, then those of the next."""

    name: str
    model: StateSpaceModel
    asked: Flags  # (V,)
    expectations: Expectations  # of the components at one step
    source_digest: str  # of the model and the expectations, taken once, before any pickling
    quantiles: Floats | None = None  # (V, 5) the truth's, at which the CDF is scored

    @property
    def job(self) -> Job:
        return Job.SEQUENTIAL

    @cached_property
    def summaries(self) -> Summaries:
        model = self.model
        variables = over_steps(model.components, model.steps)
        extra = over_steps(self.expectations.names, model.steps)
        return Summaries.of(variables, extra, self.asked, model.cdf_points, self.quantiles)

    @property
    def quantities(self) -> Quantities:
        return self.summaries.quantities

    @cached_property
    def digest(self) -> str:
        return digest_of(self.source_digest, self.asked, self.quantiles)

    def outline(self) -> Outline:
        model = self.model
        missing = model.steps - int(model.is_seen.sum())
        gaps = f", {missing:,} with no observation" if missing else ""
        return Outline(
            name=self.name,
            job=self.job,
            description=f"{model.description}, {model.steps:,} steps{gaps}",
            digest=self.digest,
            quantities=self.quantities,
            observations=model.observations if model.is_seen_directly else None,
        )


def over_steps(names: tuple[str, ...], steps: int) -> tuple[str, ...]:
    return tuple(f"{name}[{step}]" for name in names for step in range(steps))
