"""What `auto` runs on a general density: a tempered search, and then the sampler that suits.

Where the search and the Laplace fit find one mode between them, Metropolis-Hastings is the faster
and has the better diagnostics. Where they find more, sequential Monte Carlo weighs them all.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.random import SeedSequence

from harness.errors import InputError, NoAnswer
from harness.estimate import Estimate, Floats
from harness.kernels.compiler import untimed
from harness.kernels.sampling.normals import LaneNoise
from harness.methods.continuous.base import quietly, survey
from harness.methods.continuous.laplace.mixture import MixtureFit
from harness.methods.continuous.laplace.modes import PATH, Surface, find_modes
from harness.methods.continuous.mcmc.hamiltonian import Hamiltonian
from harness.methods.continuous.mcmc.metropolis_hastings import ContinuousMetropolisHastings
from harness.methods.continuous.mcmc.starts import (
    GOOD_EFFICIENCY,
    MAX_JUMPED_DIMENSION,
    efficiency_of,
    fit_around_start,
)
from harness.methods.continuous.smc.clusters import MIN_LOG_MASS
from harness.methods.continuous.smc.islands import IslandRun
from harness.methods.continuous.smc.sampler import SequentialMonteCarlo, TemperedRun
from harness.methods.continuous.smc.search import least_evaluations
from harness.problems.continuous.problem import ContinuousProblem
from harness.running.budget import Budget
from harness.running.method import Run, Steps
from harness.running.portfolio import MAX_PILOT_SHARE


class TemperedStart(ContinuousMetropolisHastings):
    @quietly
    def start(self, problem: ContinuousProblem, budget: Budget, seed: SeedSequence) -> Run:
        model, noise, tempering = problem.model, LaneNoise(seed), SequentialMonteCarlo()
        fit, operations = survey(model, budget, noise.rng)
        affordable = budget.samples or MAX_PILOT_SHARE * budget.expected_samples(operations)
        if tempering.declines(problem) or least_evaluations(model) > affordable:
            return _chains(problem, budget, noise, fit, operations)
        with untimed():
            tempering.prepare(problem)
        return _SearchedRun(problem, budget, noise, operations, fit)


def _chains(
    problem: ContinuousProblem, budget: Budget, noise: LaneNoise, fit: MixtureFit, operations: float
) -> Run:
    model = problem.model
    is_large = model.dimension > MAX_JUMPED_DIMENSION and len(fit.seeded) == 1
    if is_large and efficiency_of(model, fit, noise) < GOOD_EFFICIENCY:
        # A hierarchy's mode lies in the neck of a funnel, which is a poor place to start.
        near = fit_around_start(model, noise) if model.has_natural_scale else fit
        return Hamiltonian().start_from(problem, budget, noise, near)
    return ContinuousMetropolisHastings().start_from(problem, budget, noise, fit, operations)


def _is_apart(surface: Surface, start: Floats, end: Floats) -> bool:
    """Climbs that stall on an edge of the support end apart, but with no valley between them."""
    shares = np.union1d(PATH, 1 - PATH)
    heights = surface.heights(start[:, None] + shares * (end - start)[:, None])
    rims = np.minimum(np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1])
    return bool((heights < rims - 1e-6).any())


class _SearchedRun(TemperedRun):
    share = 0.12  # which adds 7% to the error where there is one mode
    deadline = MAX_PILOT_SHARE

    def __init__(
        self,
        problem: ContinuousProblem,
        budget: Budget,
        noise: LaneNoise,
        operations: float,
        laplace: MixtureFit,
    ) -> None:
        super().__init__(problem, budget, noise, operations)
        self._laplace = laplace
        for mode in laplace.parts:
            self.search.add(mode)

    def begin(self) -> Steps[Run]:
        with suppress(NoAnswer, InputError):  # users' code may refuse points that far out
            yield from self.explore()
        if self._has_other_modes():
            return (yield from self.islands())
        return _chains(self.problem, self.rest, self.search.noise, self._laplace, self.operations)

    def _has_other_modes(self) -> bool:
        """Several components may only follow one curved mode, so climb from each."""
        if (fit := self.search.fit) is None:
            return False
        model, starts = self.problem.model, np.hstack((self._laplace.centres, fit.centres))
        surface = Surface(model.log_density, model.gradient)
        first, *others = find_modes(surface, starts)
        least = max(first.log_mass, self._laplace.parts[0].log_mass) + MIN_LOG_MASS
        return any(
            mode.log_mass > least and _is_apart(surface, mode.centre, first.centre)
            for mode in others
        )

    def estimate(self) -> Estimate:
        if self._run is None:  # the time is up, but a late answer is better than none
            while self._run is None:
                self.advance(1.0)
        estimate = super().estimate()
        if isinstance(self._run, IslandRun):
            return replace(estimate, answered_by=SequentialMonteCarlo.name)
        return estimate
