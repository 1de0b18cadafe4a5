"""PyMC's ADVI: a normal law in the unconstrained space, fitted by stochastic gradient ascent.

An approximation: its variances are mostly too small. Its step function is driven directly, with
Adam and a falling rate, so that its error is that of the family rather than of a slow optimiser.
"""

from copy import deepcopy
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.random import Generator, SeedSequence

from harness.diagnostics.codes import Code
from harness.errors import NoAnswer
from harness.estimate import Doubt, Estimate, Floats
from harness.kernels.compiler import untimed
from harness.methods.continuous.base import ContinuousMethod, quietly, require_proper
from harness.methods.continuous.independent import IndependentRun
from harness.methods.peers.latest import Latest
from harness.methods.peers.pymc_continuous import STEP_OPERATIONS, Target, lacks_target
from harness.problems.continuous.model import Positive, softplus
from harness.problems.continuous.problem import ContinuousProblem
from harness.problems.continuous.pymc_precision import floatx
from harness.problems.continuous.users_code import call
from harness.running.budget import Budget
from harness.running.method import Guarantee, Run, Trait

LAST_RATE_SHARE = 0.01  # of the first rate: the parameters then jitter far less than they err
FALLING_SHARE = 0.7  # of the budget; then it is steady, so that any gain in the ELBO is progress
SUMMARY_DRAWS = 20_000  # of the fitted law, which add an error of 0.007 deviations
MAX_SUMMARY_NUMBERS, MIN_SUMMARY_DRAWS = 2**22, 2000
MIN_STEPS = 1000  # with fewer, the falling rate stops it before it arrives
# The loss is still falling if it drops by this many standard errors, and nats, in the last quarter.
FALL_ERRORS, MIN_FALL = 4.0, 0.1
MAX_FULL_RANK_DIMENSION = 2000  # its factor then has two million parameters


class _Compiled(NamedTuple):
    target: Target
    group: Any  # PyMC's variational family, with its parameters
    step: Any
    rate: Any
    fresh: list[tuple[Any, Any]]  # each shared variable of the step, with its first value


_latest: Latest[_Compiled] = Latest()


class PymcAdvi(ContinuousMethod):
    """PyMC's ADVI, mean-field or full-rank."""

    name = "pymc-advi"
    guarantee = Guarantee.APPROXIMATE
    traits = (Trait.GRADIENTS,)
    functions = ("log_density", "constrain", "scatter")
    is_foreign = True
    default_seconds = 5.0

    family: Literal["mean-field", "full-rank"] = "mean-field"
    learning_rate: Positive | None = None  # Adam's first

    def declines(self, problem: ContinuousProblem) -> str | None:
        if self.family == "full-rank" and problem.model.dimension > MAX_FULL_RANK_DIMENSION:
            return f"is full-rank in up to {MAX_FULL_RANK_DIMENSION:,} dimensions"
        return lacks_target(problem.model)

    @quietly
    def prepare(self, problem: ContinuousProblem) -> None:
        self._compiled(problem)

    def _compiled(self, problem: ContinuousProblem) -> _Compiled:
        def build() -> _Compiled:
            target = Target.of(problem.model, self.functions)
            with floatx():
                return call(f"{target.model.name}: PyMC's ADVI", self._compile, target)

        return _latest.get((problem.model, self.family), build)

    def _compile(self, target: Target) -> _Compiled:
        import pymc as pm
        from pytensor import shared

        model, rate = target.model, shared(0.0)
        kind = pm.ADVI if self.family == "mean-field" else pm.FullRankADVI
        # The double-precision copy of a float32 model has no transforms, and holds its own start.
        has_transforms = any(model.pymc.rvs_to_transforms.values())
        start = model.as_named(model.start) if has_transforms else None
        inference = kind(model=model.pymc, start=start, random_seed=0)
        optimiser = pm.adam(learning_rate=rate, beta2=0.99)  # it forgets the first huge gradients
        step = inference.objective.step_function(score=True, obj_optimizer=optimiser)
        fresh = [(each, deepcopy(each.get_value())) for each in step.get_shared()]
        step()  # compiles on first use
        return _Compiled(target, inference.approx.groups[0], step, rate, fresh)

    def start(self, problem: ContinuousProblem, budget: Budget, seed: SeedSequence) -> Run:
        compiled = self._compiled(problem)
        require_proper(compiled.target.model, budget)
        # Each row of a full factor has many entries, whose jitter adds up.
        width = 1 if self.family == "mean-field" else compiled.target.model.dimension
        rate = self.learning_rate or 0.1 / width**0.5
        return AdviRun(problem, budget, compiled, rate, np.random.default_rng(seed))


class AdviRun(Run):
    """One gradient step counts as one sample."""

    def __init__(
        self,
        problem: ContinuousProblem,
        budget: Budget,
        compiled: _Compiled,
        rate: float,
        rng: Generator,
    ) -> None:
        self._problem, self._compiled, self._rate, self._rng = problem, compiled, rate, rng
        self._limit, self._losses = budget.samples, list[float]()
        stretch = budget.samples_per_stretch(problem.model.operations + STEP_OPERATIONS)
        self._stretch = min(stretch, 20)  # the rate falls between stretches
        for shared, first in compiled.fresh:
            shared.set_value(rng.spawn(1)[0] if isinstance(first, Generator) else first)

    @quietly
    def advance(self, spent: float) -> None:
        progress = min(spent / FALLING_SHARE, 1) ** 2
        self._compiled.rate.set_value(self._rate * LAST_RATE_SHARE**progress)
        count = min(self._stretch, self._limit - self.samples) if self._limit else self._stretch
        self._losses += [float(self._compiled.step()) for _ in range(count)]
        self.samples += count
        self.finished = self.samples == self._limit
        if not np.isfinite(self._compiled.group.params_dict["mu"].get_value(borrow=True)).all():
            raise NoAnswer(
                f"ADVI's parameters became NaN by step {self.samples:,}. Try a lower "
                "`learning_rate`, and check that the density is nowhere zero."
            )

    @quietly
    def estimate(self) -> Estimate:
        with untimed():
            rows = self._problem.summaries.rows
            count = int(np.clip(MAX_SUMMARY_NUMBERS // rows, MIN_SUMMARY_DRAWS, SUMMARY_DRAWS))
            tally = IndependentRun(self._problem, Budget(samples=count), self._draw, 1.0)
            while not tally.finished:
                tally.advance(0.0)
            found = tally.estimate()
        last = np.array(self._losses[len(self._losses) * 3 // 4 :])
        # The tally's error bars would speak only of the draws, not of the approximation.
        return Estimate(
            values=found.values,
            cdf_points=found.cdf_points,
            trace=found.trace,
            doubts=_unsettled(last, self.samples),
            details={"elbo": -float(last[len(last) // 2 :].mean())},
        )

    def _draw(self, count: int) -> tuple[Floats, None]:
        target, group = self._compiled.target, self._compiled.group
        found = {name: shared.get_value(borrow=True) for name, shared in group.params_dict.items()}
        white = self._rng.standard_normal((size := len(found["mu"]), count))
        if "rho" in found:
            flat = softplus(found["rho"])[:, None] * white
        else:
            root = np.zeros((size, size))
            root[np.tril_indices(size)] = found["L_tril"]
            np.fill_diagonal(root, softplus(root.diagonal()))
            flat = root @ white
        places = {name: np.arange(size)[part] for name, part, *_ in group.ordering.values()}
        return target.values((found["mu"][:, None] + flat)[target.model.as_point(places)]), None


def _unsettled(losses: Floats, steps: int) -> tuple[Doubt, ...]:
    if steps < MIN_STEPS:
        text = f"ADVI made only {steps:,} steps, and needs {MIN_STEPS:,}. Try a larger budget."
        return (Doubt(Code.TOO_SHORT, text),)
    earlier, later = np.array_split(losses, 2)
    error = np.hypot(earlier.std(), later.std()) / len(later) ** 0.5
    if (fall := earlier.mean() - later.mean()) <= max(FALL_ERRORS * error, MIN_FALL):
        return ()
    text = (
        f"ADVI did not converge: its ELBO still rose by {fall:.3g} near the end. "
        "Try a larger budget, or put the variables on a scale near 1."
    )
    return (Doubt(Code.NOT_CONVERGED, text),)
