"""nutpie's NUTS, which `pm.sample` runs in place of PyMC's own wherever it is installed.

Only its sampling is timed: not compiling, the search for starts on the modes, or our tally of
its draws. Its raw trace is read, which spares it the conversion to ArviZ's form.
"""

from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.random import SeedSequence

from harness.errors import Declined, NoAnswer
from harness.estimate import Estimate, Flags, Floats
from harness.kernels.compiler import untimed, working_seconds
from harness.kernels.sampling.normals import LaneNoise
from harness.methods.continuous.base import ContinuousMethod, quietly
from harness.methods.continuous.mcmc.chains import MomentRun
from harness.methods.peers.latest import Latest
from harness.methods.peers.packages import missing
from harness.methods.peers.pymc_continuous import (
    EVALUATIONS_A_DRAW,
    NutsChains,
    Target,
    lacks_target,
)
from harness.problems.continuous.model import Share
from harness.problems.continuous.problem import ContinuousProblem
from harness.problems.continuous.pymc_precision import floatx
from harness.problems.continuous.users_code import call
from harness.problems.numbers import Count
from harness.running.budget import Budget
from harness.running.chains import MIN_CHAINS, ChainCount, ChainOptions
from harness.running.method import Run, SingleCall, Trait

# Its own cutoff of 2 leaves mild correlations in, which halves its ESS on a logistic regression.
# In many dimensions, though, a low one keeps axes that cost more than they give.
LOW_CUTOFF, MAX_LOW_CUTOFF_DIMENSION = 1.01, 100
TUNING_STEPS = {"diagonal": 400, "low-rank": 800}  # its own defaults
TUNING_OPERATIONS = 5e4  # of a step, beside its gradients
BYTES_PER_DRAW, BYTES_PER_NUMBER = 1000, 64  # in its trace and our copies, with room to spare


class _Chain(NamedTuple):
    points: Floats  # (draws, dimension), after tuning
    is_divergent: Flags


_latest: Latest[tuple[Target, Any]] = Latest()  # with nutpie's compiled model


class Nutpie(ChainOptions, ContinuousMethod):
    """nutpie's NUTS, compiled with Numba."""

    name = "nutpie"
    traits = (Trait.DRAWS, Trait.GRADIENTS)
    is_foreign = True
    default_seconds = 5.0

    mass: Literal["diagonal", "low-rank"] = "low-rank"
    target_accept: Share = 0.8
    chains: ChainCount = MIN_CHAINS
    burn_in: Count | None = None  # tuning steps of each chain: its default, or half the budget

    def declines(self, problem: ContinuousProblem) -> str | None:
        return missing("nutpie") or lacks_target(problem.model)

    @quietly
    def prepare(self, problem: ContinuousProblem) -> None:
        self._compiled(problem)

    def _compiled(self, problem: ContinuousProblem) -> tuple[Target, Any]:
        def build() -> tuple[Target, Any]:
            import nutpie

            target = Target.of(problem.model, self.functions)
            what = f"{target.model.name}: compiling for nutpie"
            with floatx():
                return target, call(what, nutpie.compile_pymc_model, target.model.pymc)

        return _latest.get(problem.model, build)

    def start(self, problem: ContinuousProblem, budget: Budget, seed: SeedSequence) -> Run:
        return SingleCall(partial(self._sample, problem, budget, LaneNoise(seed)))

    @quietly
    def _sample(self, problem: ContinuousProblem, budget: Budget, noise: LaneNoise) -> Estimate:
        target, compiled = self._compiled(problem)
        with untimed():
            starts, modes, operations = target.starts(budget, noise, self.chains)
        tune, draws = self._lengths(budget, target.model.dimension, operations)
        chains, started = list[_Chain](), working_seconds()
        # One at a time, so that the clock can end each, and the first can set the others' length.
        for start in np.ascontiguousarray(starts.T):
            seconds = budget.seconds and budget.seconds - (working_seconds() - started)
            share = seconds and max(seconds / (self.chains - len(chains)), 1e-3)
            chains.append(self._chain(compiled, start, tune, draws, share, noise))
            draws = len(chains[-1].points)
        with untimed():
            replay = _Replay(target, chains, draws, modes)
            run = MomentRun(problem, Budget(samples=self.chains * draws), replay, burn_in=0)
            while not run.finished:
                run.advance(0.0)
            estimate = run.estimate()
        details = {**estimate.details, "burn_in": tune}
        return replace(estimate, samples=self.chains * (tune + draws), details=details)

    def _lengths(self, budget: Budget, dimension: int, operations: float) -> tuple[int, int]:
        """Return each chain's tuning steps, and the most draws that follow them."""
        room = budget.memory // (BYTES_PER_DRAW + BYTES_PER_NUMBER * dimension)
        if (budget.samples or 0) > room:
            raise Declined(f"keeps every draw, and has memory for only {room:,} samples")
        length = (budget.samples or room) // self.chains
        expected = budget.expected_samples(EVALUATIONS_A_DRAW * operations + TUNING_OPERATIONS)
        tune = self.burn_in or max(min(TUNING_STEPS[self.mass], int(expected / self.chains / 2)), 1)
        if length <= tune:
            least = self.chains * (tune + 1)
            raise Declined(f"needs at least {least:,} samples, for {self.chains} chains")
        return tune, length - tune

    def _adaptation(self, dimension: int) -> dict[str, Any]:
        if self.mass == "diagonal":
            return {"adaptation": "diag"}
        is_small = dimension <= MAX_LOW_CUTOFF_DIMENSION
        return {"adaptation": "low_rank"} | (
            {"mass_matrix_eigval_cutoff": LOW_CUTOFF} if is_small else {}
        )

    def _chain(
        self,
        compiled: Any,
        start: Floats,
        tune: int,
        draws: int,
        seconds: float | None,
        noise: LaneNoise,
    ) -> _Chain:
        import nutpie

        sampler = nutpie.sample(
            replace(compiled, initial_point_func=lambda _: start),
            draws=draws,
            tune=tune,
            chains=1,
            cores=1,
            seed=int(noise.rng.integers(2**63)),
            target_accept=self.target_accept,
            blocking=False,
            progress_bar=False,
            return_raw_trace=True,
            store_unconstrained=True,
            **self._adaptation(len(start)),
        )
        try:
            trace = sampler.wait(timeout=seconds)
        except TimeoutError:
            trace = sampler.abort()
        except RuntimeError as error:
            raise NoAnswer(f"nutpie gave up: {' '.join(str(error).split())}") from None
        with untimed():
            import pyarrow

            batches = [pyarrow.record_batch(batch) for batch in trace.get_arrow_trace()[1]]
            if not batches or len(kept := batches[0].slice(tune)) == 0:
                raise NoAnswer("The time ran out during the burn-in. Try a larger budget.")
            points = kept["unconstrained_draw"].flatten().to_numpy().reshape(len(kept), -1)
            return _Chain(points, kept["diverging"].to_numpy(zero_copy_only=False))


class _Replay(NutsChains):
    """Finished chains, read a draw at a time, so that they are judged as all other chains are."""

    def __init__(
        self, target: Target, chains: list[_Chain], draws: int, modes: Floats | None
    ) -> None:
        self.count, self.operations, self.unstarted_modes = len(chains), 1.0, modes
        self.divergences = sum(int(chain.is_divergent[:draws].sum()) for chain in chains)
        values = [target.values(np.ascontiguousarray(chain.points[:draws].T)) for chain in chains]
        self._draws = iter(np.stack(values, axis=2).swapaxes(0, 1))

    def move(self, is_adapting: bool) -> None:
        self._values = next(self._draws)

    def values(self) -> Floats:
        return self._values
