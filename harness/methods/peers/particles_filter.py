"""The bootstrap filter and the backward samplers of the `particles` library.

That library needs NumPy 1, so it runs in a Python of its own, which stays alive between runs so
that its imports and its compiling are not timed.
"""

import os
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.random import SeedSequence

from harness.errors import Declined
from harness.estimate import Estimate
from harness.methods.sequential.resampling import Scheme
from harness.problems.sequential.nonlinear import StochasticVolatility
from harness.problems.sequential.problem import SequentialProblem
from harness.problems.tasks import Kind
from harness.running.budget import Budget
from harness.running.method import Guarantee, Method, Run, SingleCall
from harness.running.servers import Server

PYTHON_VARIABLE = "HARNESS_PARTICLES_PYTHON"


class ParticlesFilter(Method[SequentialProblem]):
    """The `particles` library's bootstrap filter on stochastic volatility."""

    name = "particles-filter"
    guarantee = Guarantee.CONSISTENT
    is_foreign = True
    kinds = (Kind.TIME_SERIES,)

    python: str | None = None  # of an environment that has `particles`
    resampling: Scheme = "systematic"
    moments: bool = True  # if not, it finds the likelihood alone, which is faster

    @property
    def _python(self) -> str:
        return self.python or os.environ.get(PYTHON_VARIABLE, "")

    def declines(self, problem: SequentialProblem) -> str | None:
        if not isinstance(problem.model, StochasticVolatility) or not problem.model.is_seen.all():
            return "runs stochastic-volatility only, with no missing observation"
        if not Path(self._python).is_file():
            return f"needs a Python that has `particles`, as option python or ${PYTHON_VARIABLE}"
        return None

    def prepare(self, problem: SequentialProblem) -> None:
        self._ask(problem, particles=100, seed=0)

    def start(self, problem: SequentialProblem, budget: Budget, seed: SeedSequence) -> Run:
        if (particles := budget.samples) is None:
            raise Declined("needs a budget in samples")

        def run() -> Estimate:
            reply = self._ask(problem, particles, int(seed.generate_state(1)[0]))
            summaries, values = problem.summaries, None
            if self.moments:
                table = np.full((summaries.rows, 2 + len(summaries.point_names)), np.nan)
                table[: problem.model.steps, :2] = reply["moments"]
                values = summaries.pack(table)
            return Estimate(
                values=values,
                log_evidence=reply["log_likelihood"],
                ess=reply["ess"],
                samples=particles,
            )

        return SingleCall(run)

    def _ask(self, problem: SequentialProblem, particles: int, seed: int) -> dict[str, Any]:
        model = problem.model
        assert isinstance(model, StochasticVolatility)
        request = {
            "model": np.array([model.first_mean, model.persistence, model.variance**0.5]).tolist(),
            "observations": model.observations.tolist(),
            "particles": particles,
            "resampling": self.resampling,
            "moments": self.moments,
            "seed": seed,
        } | self.model_dump(include={"backward"})
        try:
            server = _server(self._python)
            server.send(request)
            return server.receive()
        except OSError as cause:
            _server.cache_clear()
            raise Declined(f"could not run `particles` in {self._python}: {cause}") from None


class ParticlesSmoother(ParticlesFilter):
    """The `particles` library's backward sampling on stochastic volatility, a path a particle."""

    name = "particles-smoother"
    tasks = ("smoothing",)

    backward: Literal["mcmc", "reject"] = "mcmc"  # its two samplers that are not quadratic


@cache
def _server(python: str) -> Server:
    return Server(Path(__file__).with_name("particles_server.py"), [python, "-I", "-W", "ignore"])
