"""What the continuous methods share: their set-up, and the cost of a density."""

from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from typing import ClassVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.random import Generator

from harness.errors import Improper
from harness.estimate import Estimate, Floats
from harness.kernels.compiler import untimed
from harness.methods.continuous.coordinate_ascent import LogDensity, finite, forgiving
from harness.methods.continuous.laplace.mixture import MixtureFit
from harness.methods.continuous.laplace.modes import (
    MAX_CLIMBS,
    MAX_STARTS,
    SCATTERED_POINTS,
    laplace_fit,
)
from harness.methods.continuous.propriety import MAX_FOLLOWED_DIMENSION, why_improper
from harness.methods.continuous.quadrature.meter import Spent
from harness.problems.continuous.model import ContinuousModel, Posterior
from harness.problems.continuous.problem import ContinuousProblem
from harness.problems.tasks import Kind
from harness.running.budget import Budget
from harness.running.costs import OPERATIONS_PER_SECOND, timed_operations
from harness.running.method import Guarantee, Method

# Samplers stray where densities overflow. What matters of that is checked, and the rest is noise.
quietly = np.errstate(all="ignore")

TIMED_POINTS = 16  # few, as each may take a second
# Of the budget, for each ascent and each scattered start: the search stays a small part of it.
SAMPLES_PER_CLIMB, SAMPLES_PER_START = 2000, 800
MIN_CHECK_SECONDS = 1.0  # for the check of propriety: less than a model takes to compile
# For a query that names no budget. Timing is rough, so it only picks among these, far apart.
DEFAULT_SECONDS = (3.0, 15.0, 75.0)

# Of each model: the seconds within which its check could not end, and what the check found.
_propriety: WeakKeyDictionary[ContinuousModel, tuple[float, str | None]] = WeakKeyDictionary()


class ContinuousMethod(Method[ContinuousProblem]):
    guarantee = Guarantee.CONSISTENT
    kinds = (Kind.DENSITY,)
    libraries: ClassVar[tuple[str, ...]] = ("scipy.optimize",)
    functions: ClassVar[tuple[str, ...]] = ("log_density", "gradient", "constrain", "scatter")

    def declines(self, problem: ContinuousProblem) -> str | None:
        model = problem.model
        return None if model.has_density else f"needs a density, and {model.why_no_density}"

    @quietly
    def prepare(self, problem: ContinuousProblem) -> None:
        for library in self.libraries:
            import_module(library)
        problem.model.prepare(*self.functions)


def density_operations(model: ContinuousModel, budget: Budget, rng: Generator) -> float:
    """Return what the density costs at a point. It is timed only under a budget of seconds."""
    if budget.seconds is None:
        return model.operations
    points = model.scatter(rng, TIMED_POINTS)
    return max(model.operations, timed_operations(lambda: model.log_density(points), TIMED_POINTS))


def with_defined_evidence(estimate: Estimate, model: ContinuousModel) -> Estimate:
    """Withhold the log of a density's integral where that is not the probability of the data."""
    if not (reason := model.why_no_evidence):
        return estimate
    notes = (f"There is no log evidence: {reason}.",)
    return replace(estimate, log_evidence=None, log_evidence_standard_error=None, notes=notes)


def budgets_for(operations: float) -> tuple[float, ...]:
    """Return the default budgets that buy so many operations, or else the largest."""
    enough = min(operations / OPERATIONS_PER_SECOND, DEFAULT_SECONDS[-1])
    return tuple(seconds for seconds in DEFAULT_SECONDS if seconds >= enough)


def require_proper(model: ContinuousModel, budget: Budget) -> None:
    """Refuse a density with an infinite integral, which a run may never stray far enough to see.

    This checks the input, so it is done once for a model, and is not timed.
    """
    # The catalog's posteriors have proper priors and bounded likelihoods.
    if model.is_normalised or isinstance(model, Posterior):
        return
    # A normalised prior leaves a posterior proper for almost all data, and a large check is slow.
    if model.has_prior and not model.why_no_evidence and model.dimension > MAX_FOLLOWED_DIMENSION:
        return
    seconds = max((budget.seconds or 0) / 2, MIN_CHECK_SECONDS)
    tried, reason = _propriety.get(model, (0.0, None))
    if tried < seconds:
        tried, density = seconds, _within(model.log_density, seconds)
        with untimed(), suppress(Spent):
            starts = model.scatter(np.random.default_rng(0), TIMED_POINTS)
            heights = np.concatenate(
                [forgiving(density, part) for part in np.split(starts, [1], 1)]
            )
            reason = why_improper(model, starts[:, [finite(heights).argmax()]], density)
            tried = np.inf
        _propriety[model] = tried, reason
    if reason:
        raise Improper(reason)


def _within(log_density: LogDensity, seconds: float) -> LogDensity:
    """Raise Spent rather than pass that much processor time, as a slow density would."""
    left, each = seconds * OPERATIONS_PER_SECOND, 0.0

    def limited(points: Floats) -> Floats:
        nonlocal left, each
        if (count := points.shape[1]) * each > left:
            raise Spent
        heights: list[Floats] = []
        each = max(timed_operations(lambda: heights.append(log_density(points)), count or 1), 0)
        left -= count * each
        return heights[0]

    return limited


def survey(model: ContinuousModel, budget: Budget, rng: Generator) -> tuple[MixtureFit, float]:
    """Return a fit to the modes, and the operations that the density costs at a point."""
    require_proper(model, budget)
    operations = density_operations(model, budget, rng)
    samples = budget.expected_samples(operations)
    climbs = np.clip(samples / SAMPLES_PER_CLIMB, 4, MAX_CLIMBS)
    # A narrow mode beside a wide one draws few starts, so a larger budget scatters more.
    starts = np.clip(samples / SAMPLES_PER_START, SCATTERED_POINTS, MAX_STARTS)
    return laplace_fit(model, rng, int(climbs), int(starts)), operations
