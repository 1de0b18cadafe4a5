"""PyMC's NUTS and Metropolis on continuous models.

Its step methods are driven directly. `pm.sample` would add the cost of its trace and progress bar,
and would run nutpie instead wherever that is installed. Compiling is not timed. Chains start where
ours do, on the modes. Discrete latents get the compound step that `pm.sample` would choose.
"""

import warnings
from copy import deepcopy
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.random import SeedSequence

from harness.diagnostics.codes import Code
from harness.estimate import Doubt, Estimate, Floats
from harness.kernels.sampling.normals import LaneNoise
from harness.methods.continuous.base import ContinuousMethod, density_operations, quietly
from harness.methods.continuous.mcmc.chains import ContinuousChains, MomentRun
from harness.methods.continuous.mcmc.latent_moves import LatentMoves
from harness.methods.continuous.mcmc.starts import (
    efficiency_of,
    possible_starts,
    starting_fit,
    unstarted_modes,
)
from harness.methods.peers.latest import Latest
from harness.methods.peers.pymc_twins import has_twin, twin_of
from harness.problems.continuous.latents.joint import JointModel, joint_of
from harness.problems.continuous.model import ContinuousModel, Share
from harness.problems.continuous.problem import ContinuousProblem
from harness.problems.continuous.pymc_model import PymcModel
from harness.problems.continuous.pymc_precision import floatx
from harness.problems.continuous.users_code import call
from harness.running.budget import Budget
from harness.running.chains import MIN_CHAINS, ChainCount, ChainOptions
from harness.running.method import Run, Trait

EVALUATIONS_A_DRAW, STEP_OPERATIONS = 15, 2e4


def lacks_target(model: ContinuousModel) -> str | None:
    if isinstance(model, JointModel):
        return f"needs a density, and {model.why_no_density}"
    if isinstance(model, PymcModel) or has_twin(model):
        return None
    return "needs a PyMC model, or one of the catalog's posteriors or smaller Gaussians"


class Target(NamedTuple):
    """The problem's model, or its twin in PyMC."""

    model: PymcModel
    rows: list[int]  # of its values, one for each of the problem's variables

    @classmethod
    def of(cls, given: ContinuousModel, functions: tuple[str, ...]) -> Self:
        model = given if isinstance(given, PymcModel) else PymcModel(given.name, twin_of(given))
        model.prepare(*functions)
        place = {variable: row for row, variable in enumerate(model.variables)}
        return cls(model, [place.get(name, row) for row, name in enumerate(given.variables)])

    def starts(
        self, budget: Budget, noise: LaneNoise, count: int
    ) -> tuple[Floats, Floats | None, float]:
        """Return points (dimension, count) on the modes, any modes left, and a density's cost."""
        if isinstance(self.model, JointModel):
            return LatentMoves(self.model, noise.rng).starts(count), None, self.model.operations
        fit = starting_fit(self.model, budget, noise)
        operations = density_operations(self.model, budget, noise.rng)
        efficiency_of(self.model, fit, noise)  # refuses a NaN density, which NUTS steps around
        modes = unstarted_modes(self.model, fit, count)
        modes = None if modes is None else modes[self.rows]
        return possible_starts(self.model, fit, noise, count), modes, operations

    def values(self, points: Floats) -> Floats:
        return self.model.constrain(points)[self.rows]


class _Compiled(NamedTuple):
    target: Target
    steps: list[Any]  # one a chain
    fresh_states: list[Any]


_latest: Latest[_Compiled] = Latest()


class PymcContinuous(ChainOptions, ContinuousMethod):
    """PyMC's NUTS, or its Metropolis."""

    name = "pymc"
    traits = (Trait.DRAWS, Trait.GRADIENTS)
    is_foreign = True
    default_seconds = 5.0

    sampler: Literal["nuts", "metropolis"] = "nuts"
    mass: Literal["diagonal", "full"] = "diagonal"  # the matrix that NUTS adapts
    target_accept: Share = 0.8
    chains: ChainCount = MIN_CHAINS

    def declines(self, problem: ContinuousProblem) -> str | None:
        if isinstance(model := self._model_of(problem), JointModel):
            return "needs floatX=float64 to sample discrete latents" if model.is_single else None
        return lacks_target(model)

    def _model_of(self, problem: ContinuousProblem) -> ContinuousModel:
        return joint_of(problem.model) or problem.model  # even where latents could be summed out

    @quietly
    def prepare(self, problem: ContinuousProblem) -> None:
        self._compiled(problem)

    def _compiled(self, problem: ContinuousProblem) -> _Compiled:
        model = self._model_of(problem)
        key = model, self.model_dump(exclude={"burn_in"})
        with floatx():
            return _latest.get(key, lambda: self._compile(model))

    def _compile(self, given: ContinuousModel) -> _Compiled:
        target = Target.of(given, self.functions)
        model = target.model
        model.prepare(*["latent_terms"] * isinstance(model, JointModel))
        what = f"{model.name}: PyMC's {self.sampler}"
        steps = [call(what, self._step_method, model) for _ in range(self.chains)]
        fresh_states = [deepcopy(step.sampling_state) for step in steps]
        for step in steps:
            call(what, step.step, model.as_named(model.start))  # compiles on first use
        return _Compiled(target, steps, fresh_states)

    def _step_method(self, model: PymcModel) -> Any:
        import pymc as pm
        from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers
        from pymc.step_methods import CompoundStep

        if self.sampler == "metropolis":
            with model.pymc:
                return pm.Metropolis()
        if not isinstance(model, JointModel):
            return self._nuts(model, model.start)
        reals = model.start[~model.is_latent]
        given = [self._nuts(model, reals)] if len(reals) else None
        with model.pymc:
            steps = instantiate_steppers(model.pymc, *assign_step_methods(model.pymc, given))
        return CompoundStep(steps) if isinstance(steps, list) else steps

    def _nuts(self, model: PymcModel, start: Floats) -> Any:
        import pymc as pm
        from pymc.step_methods.hmc.quadpotential import (
            QuadPotentialDiagAdapt,
            QuadPotentialFullAdapt,
        )

        size = len(start)
        with warnings.catch_warnings(action="ignore"):  # that the full matrix is experimental
            if self.mass == "full":
                potential = QuadPotentialFullAdapt(size, start, np.eye(size), 10)
            else:
                potential = QuadPotentialDiagAdapt(size, start, np.ones(size), 10)
        return pm.NUTS(model=model.pymc, potential=potential, target_accept=self.target_accept)

    @quietly
    def chains_for(
        self, problem: ContinuousProblem, budget: Budget, seed: SeedSequence
    ) -> "PymcChains":
        return PymcChains(self._compiled(problem), budget, LaneNoise(seed))

    def start(self, problem: ContinuousProblem, budget: Budget, seed: SeedSequence) -> Run:
        return MomentRun(problem, budget, self.chains_for(problem, budget, seed), self.burn_in)


class NutsChains(ContinuousChains):
    divergences: int  # after tuning

    @property
    def divergent_paths(self) -> int:
        return self.divergences

    def report(self) -> Estimate:
        advice = "A higher `target_accept` may remove a few."
        text = f"NUTS had {self.divergences:,} divergences. {advice}"
        doubts = (Doubt(Code.DIVERGENCES, text),) if self.divergences else ()
        return Estimate(doubts=doubts, details={"divergences": self.divergences})


class PymcChains(NutsChains):
    burn_in_share, ample_burn_in = 0.5, 1000  # as `pm.sample` tunes

    def __init__(self, compiled: _Compiled, budget: Budget, noise: LaneNoise) -> None:
        self._target, self._steps, fresh_states = compiled
        self.count, self.divergences, self._is_tuning = len(self._steps), 0, True
        starts, self.unstarted_modes, operations = self._target.starts(budget, noise, self.count)
        self.operations = EVALUATIONS_A_DRAW * (operations + STEP_OPERATIONS)
        self._points = [self._target.model.as_named(start) for start in starts.T]
        streams = noise.rng.spawn(self.count)
        for step, state, stream in zip(self._steps, fresh_states, streams, strict=True):
            step.sampling_state = deepcopy(state)
            step.setup_chain(stream, self.ample_burn_in, 0)

    def move(self, is_adapting: bool) -> None:
        with floatx():
            for chain, step in enumerate(self._steps):
                if self._is_tuning and not is_adapting:
                    step.stop_tuning()
                self._points[chain], statistics = step.step(self._points[chain])
                has_diverged = any(each.get("diverging") for each in statistics)
                self.divergences += has_diverged and not is_adapting
        self._is_tuning = is_adapting

    def values(self) -> Floats:
        points = [self._target.model.as_point(named) for named in self._points]
        return self._target.values(np.column_stack(points))
