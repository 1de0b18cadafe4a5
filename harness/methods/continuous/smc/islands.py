"""Independent islands that each climb one fixed ladder, from a fit to the target.

Nothing adapts here, so each island's weight is unbiased for Z however badly its moves mix, and the
spread between islands gives the errors.
"""

from dataclasses import replace

import numpy as np

from harness.diagnostics.codes import Code
from harness.diagnostics.pareto import MAX_PARETO_K, MAX_STUDENT_K, WeightTail
from harness.diagnostics.weights import WeightSums
from harness.errors import NoAnswer
from harness.estimate import Doubt, Estimate, Floats, Statistic
from harness.methods.continuous.independent import IndependentRun
from harness.methods.continuous.laplace.mixture import checked
from harness.methods.continuous.mcmc.far_tails import far_tail_doubts
from harness.methods.continuous.smc.particles import Particles
from harness.methods.continuous.smc.search import Search, Temperature
from harness.problems.continuous.problem import ContinuousProblem
from harness.problems.continuous.summaries import ROUNDING
from harness.running.budget import Budget

ISLANDS = 32  # Student's quantile is then within 4% of the normal one
MIN_ISLAND = 16  # particles, below which resampling has little to choose from
MIN_EFFECTIVE_ISLANDS = 20  # with fewer, their ln Z differ by about 1, and a few hold the weight
MIN_ESS = 400  # with less, a variance's errors are skewed, and most runs understate them
TRACED_NUMBERS_A_SECOND = 1e6  # of the budget, so that diagnosing them takes a few percent of it


def move_operations(operations: float, dimension: int, components: int) -> float:
    """Return the cost of moving one particle, given that of the density."""
    return operations + 100 + components * (30 + dimension * (6 + 0.3 * dimension))


class IslandRun(IndependentRun):
    def __init__(
        self,
        problem: ContinuousProblem,
        budget: Budget,
        search: Search,
        ladder: list[Temperature],
        operations: float,
        doubts: tuple[Doubt, ...],
    ) -> None:
        assert search.fit is not None
        self._search, self._fit, self._ladder = search, search.fit, ladder
        self._doubts = doubts  # of the search
        # Of target / fit at the first draws. Tempering would hide their tail, and not mend it.
        self._tail = WeightTail(MAX_STUDENT_K if len(ladder) == 1 else MAX_PARETO_K)
        self._ratios = WeightSums.of(np.empty(0))
        self.moves = 1 + sum(len(temperature.steps) for temperature in ladder)  # of each particle
        if budget.samples:
            if not (each := budget.samples // (self.moves * ISLANDS)):
                raise NoAnswer(
                    f"{budget} do not take one particle on each of {ISLANDS} islands to the "
                    f"target. Try at least {self.moves * ISLANDS * MIN_ISLAND:,} samples."
                )
            budget = replace(budget, samples=each * ISLANDS)
        each_move = move_operations(operations, problem.model.dimension, len(self._fit.parts))
        super().__init__(problem, budget, self._tempered, self.moves * each_move, ISLANDS)
        self._block = max(self._block, ISLANDS * MIN_ISLAND)
        if budget.seconds:
            traced = budget.seconds * TRACED_NUMBERS_A_SECOND / problem.summaries.rows
            self._watch.room = min(self._watch.room, max(int(traced), self._block))

    def _log_target(self, points: Floats) -> Floats:
        model = self.problem.model
        return checked(model, model.log_density(points), points, self._fit)

    def _tempered(self, count: int) -> tuple[Floats, Floats]:
        particles = Particles(self._log_target, self._fit, self._search.noise, count, ISLANDS)
        self._tail.add(particles.log_ratios)
        self._ratios += WeightSums.of(particles.log_ratios)
        for beta, steps in self._ladder:
            particles.reweight(beta)
            if steps:
                particles.resample()
            for step in steps:
                particles.move(self._fit, step)
        return self.problem.model.constrain(particles.points), particles.log_weights

    def doubts(self) -> tuple[Doubt, ...]:
        if (effective := self._islands().ess) < MIN_EFFECTIVE_ISLANDS:
            text = (
                f"The islands disagree on ln Z: by their weights, the {ISLANDS} count as only "
                f"{effective:.1f}, below the limit of {MIN_EFFECTIVE_ISLANDS}. {self.advice}"
            )
            return (*self._doubts, Doubt(Code.LOW_ESS, text))
        part = self._fit.parts[0]
        return (
            self._doubts
            or self._tail.doubts(self._ratios, self.advice)
            or far_tail_doubts(self.problem.model, part, part.centre + part.root.mean(axis=1))
        )

    def _islands(self) -> WeightSums:
        return WeightSums.of(np.log(self._totals))

    @np.errstate(all="ignore")
    def estimate(self) -> Estimate:
        estimate = super().estimate()
        details = {
            "passes": self._search.passes,
            "components": len(self._fit.parts),
            "temperatures": len(self._ladder),
        }
        estimate = replace(estimate, details=details)
        if len(self._ladder) == 1:  # nothing was resampled, so the particles are independent
            return estimate
        assert estimate.values is not None and estimate.standard_errors is not None
        # Particles share ancestors, so the weights overstate what they are worth.
        at = np.flatnonzero(self.problem.quantities.statistic == Statistic.MEAN)
        if (is_drawn := self.problem.model.is_drawn) is not None:
            at = at[~is_drawn]  # far from normal, and drawn anew for each particle
        values, errors = estimate.values, estimate.standard_errors
        at = at[values[at + 1] > (ROUNDING * values[at]) ** 2]  # the rest are constants
        sizes = values[at + 1] / errors[at] ** 2, 2 * (values[at + 1] / errors[at + 1]) ** 2
        ess = float(np.min(sizes, initial=self.weights.ess))
        text = (
            f"The particles collapsed: the spread between islands gives an effective sample size "
            f"of {ess:.0f}, and error bars need {MIN_ESS}. {self.advice}"
        )
        doubts = estimate.doubts or ((Doubt(Code.LOW_ESS, text),) if ess < MIN_ESS else ())
        error = None if estimate.log_evidence is None else self._islands().log_mean_error
        return replace(estimate, ess=ess, doubts=doubts, log_evidence_standard_error=error)
