"""A continuous model, and what is asked of it: its marginals, or its mode."""

from dataclasses import dataclass, replace
from functools import cached_property

from harness.estimate import Quantities
from harness.problems.continuous.model import ContinuousModel
from harness.problems.continuous.real_problem import RealProblem
from harness.problems.continuous.summaries import Summaries
from harness.problems.problem import Outline
from harness.problems.tasks import Kind


@dataclass(frozen=True, eq=False, kw_only=True)
class ContinuousProblem(RealProblem):
    kind = Kind.DENSITY

    model: ContinuousModel

    @cached_property
    def summaries(self) -> Summaries:
        model, extra = self.model, self.expectations.names
        plain = Summaries.of(model.variables, extra, self.asked, model.cdf_points, self.asks_shape)
        return replace(plain, latent_rows=model.latent_rows, indicated=self.expectations.indicated)

    @property
    def marginals(self) -> Quantities:
        return self.summaries.quantities

    def outline(self) -> Outline:
        count = len(self.model.variables)
        return Outline(
            name=self.name,
            kind=self.kind,
            task=self.task,
            description=f"{self.model.description}, {count:,} variable{'s' * (count > 1)}",
            digest=self.digest,
            quantities=self.quantities,
        )
