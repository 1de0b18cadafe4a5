"""A state-space model, of which the law of the state at each step and the likelihood are asked."""

from dataclasses import dataclass
from functools import cached_property

from harness.estimate import Quantities
from harness.problems.continuous.real_problem import RealProblem
from harness.problems.continuous.summaries import Summaries
from harness.problems.problem import Outline
from harness.problems.sequential.model import StateSpaceModel
from harness.problems.tasks import Kind


@dataclass(frozen=True, eq=False, kw_only=True)
class SequentialProblem(RealProblem):
    """Its variables are all the steps of the first component, then those of the next.

    Its expectations are functions of the components at one step.
    """

    kind = Kind.TIME_SERIES

    model: StateSpaceModel

    @cached_property
    def summaries(self) -> Summaries:
        model = self.model
        variables = over_steps(model.components, model.steps)
        extra = over_steps(self.expectations.names, model.steps)
        return Summaries.of(variables, extra, self.asked, model.cdf_points, self.asks_shape)

    @property
    def marginals(self) -> Quantities:
        return self.summaries.quantities

    def outline(self) -> Outline:
        model = self.model
        missing = model.steps - int(model.is_seen.sum())
        gaps = f", {missing:,} with no observation" if missing else ""
        return Outline(
            name=self.name,
            kind=self.kind,
            task=self.task,
            description=f"{model.description}, {model.steps:,} steps{gaps}",
            digest=self.digest,
            quantities=self.quantities,
            observations=model.observations if model.is_seen_directly else None,
        )


def over_steps(names: tuple[str, ...], steps: int) -> tuple[str, ...]:
    return tuple(f"{name}[{step}]" for name in names for step in range(steps))
