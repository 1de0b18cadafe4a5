"""Quadrature: scan the density for its peaks, then integrate it by ever finer adaptive rules.

Consistent. A peak whose foot no point of the scan or of a rule touches is missed.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator, SeedSequence

from harness.diagnostics.codes import Code
from harness.errors import Declined, Improper
from harness.estimate import Doubt, Estimate, Floats, Statistic
from harness.methods.continuous.base import ContinuousMethod, quietly, with_defined_evidence
from harness.methods.continuous.coordinate_ascent import LogDensity, Summits
from harness.methods.continuous.propriety import why_improper
from harness.methods.continuous.quadrature.meter import Meter, Spent
from harness.methods.continuous.quadrature.rule import Rule, integrate, smoother_axis
from harness.methods.continuous.quadrature.scan import MAX_SCAN, Scan, scan
from harness.methods.continuous.quadrature.summary import MAX_DRAWS, MIN_LATENT_DRAWS, summarise
from harness.problems.continuous.model import ContinuousModel
from harness.problems.continuous.problem import ContinuousProblem
from harness.running.budget import Budget
from harness.running.costs import Cost
from harness.running.method import Run, Trait

# By dimension: the points that a scan and a first rule need, and the cells of
# the first rule and of the finest, whose errors are far below any sampler's.
MIN_POINTS, FIRST_CELLS, MAX_CELLS = {1: 1000, 2: 30_000}, {1: 128, 2: 40}, {1: 2**17, 2: 2560}
COST_POWER = {1: 1.0, 2: 1.55}  # of the cells, as a rule's cost grows
SCAN_SHARE = 0.3  # a missed peak costs more than a coarse rule does
NODE_BYTES = 400  # while a rule is made
MAX_GROWTH = 30.0  # in cost from one rule to the next, beyond which its forecast fails
SAFE_SHARE = 0.8  # of what is left, for the next rule: one that is cut short is lost
MAX_DEVIATIONS = 5.0  # between two rules, in their errors
FIRST_RULE_SHARE = 0.9  # if the first rule takes more, the rest is left for another method
CROWDED = Doubt(
    Code.MISSED_MASS,
    "The density has more peaks than the scan could find or climb, so it may have missed some. "
    "Raise the budget.",
)


class Quadrature(ContinuousMethod):
    """Scans a density of one or two dimensions for its mass, and integrates it adaptively."""

    name = "quadrature"
    traits = (Trait.DRAWS,)
    libraries = ("scipy.special",)
    functions = ("log_density", "constrain", "scatter")
    default_seconds = 3.0

    def declines(self, problem: ContinuousProblem) -> str | None:
        if (dimension := problem.model.dimension) not in MIN_POINTS:
            return f"needs one or two dimensions, and this model has {dimension:,}"
        return super().declines(problem)

    def cost(self, problem: ContinuousProblem) -> Cost:
        """That of the coarsest rule. The scan takes a share of whatever there is."""
        model = problem.model
        return Cost(MIN_POINTS.get(model.dimension, np.inf) / 10 * model.operations)

    def start(self, problem: ContinuousProblem, budget: Budget, seed: SeedSequence) -> Run:
        return begin(problem, budget, seed)


@quietly
def begin(
    problem: ContinuousProblem, budget: Budget, seed: SeedSequence, starts: Floats | None = None
) -> "Refinement":
    """Scan the density, climbing from any `starts` (D, n) too, and make the first rule."""
    model, rng = problem.model, np.random.default_rng(seed)
    meter, needed = Meter(model.log_density, budget), MIN_POINTS[model.dimension]
    budget.require_memory(needed * NODE_BYTES, "its nodes", "Raise the limit.")
    meter.limit, found = FIRST_RULE_SHARE, None
    try:
        if (count := meter.affordable(model, rng)) < needed:
            raise Declined(f"needs {needed:,} evaluations of the density, more than {budget} allow")
        count = min(SCAN_SHARE * count, MAX_SCAN, budget.memory / NODE_BYTES)
        found = scan(model, meter, rng, int(count), starts)
        refuse_improper(model, meter, found.summits)
        return Refinement(problem, budget, meter, found, rng)
    except Spent:
        refusal = Declined(f"could not finish its coarsest rule within {budget}")
        refusal.doubts = (CROWDED,) if found and found.is_crowded else ()
        raise refusal from None


def refuse_improper(model: ContinuousModel, log_density: LogDensity, summits: Summits) -> None:
    """Look out from the highest peak, and from the heaviest, which may lie on a plateau."""
    peaks = list(dict.fromkeys((int(summits.heights.argmax()), 0)))
    if reason := why_improper(model, summits.points[:, peaks], log_density):
        raise Improper(reason)


class Attempt(NamedTuple):
    rule: Rule
    error: float
    axis: int
    cells: int
    share: float  # of the budget, that it took
    estimate: Estimate


class Refinement(Run):
    """A plane is tried along both axes, and refined along the one whose lines have fewer peaks."""

    def __init__(
        self,
        problem: ContinuousProblem,
        budget: Budget,
        meter: Meter,
        found: Scan,
        rng: Generator,
    ) -> None:
        self._problem, self._meter, self._rng = problem, meter, rng
        self._summits, self._is_crowded = found
        dimension, self._draws = problem.model.dimension, budget.samples or MAX_DRAWS
        self._power = 1 / COST_POWER[dimension]
        self._max_cells = min(MAX_CELLS[dimension], (budget.memory / NODE_BYTES / 8) ** self._power)
        self._max_latent_draws = min(budget.samples or np.inf, budget.memory / NODE_BYTES)
        self._attempts: list[Attempt] = []
        self._is_crossed = dimension == 1  # whether the other axis has been tried
        self._refine(smoother_axis(found.summits), FIRST_CELLS[dimension])
        self.samples, meter.limit = meter.samples, 1.0

    def _refine(self, axis: int, cells: int) -> None:
        meter, before = self._meter, self._meter.spent
        rule = integrate(self._problem.model, meter, self._summits, cells, self._rng, axis)
        # The draws of any latents grow as the rule's cost does, which keeps its forecast true.
        growth = (cells / FIRST_CELLS[self._problem.model.dimension]) ** (1 / self._power)
        latent_draws = min(MIN_LATENT_DRAWS * growth, self._max_latent_draws)
        estimate, error = summarise(self._problem, rule, self._draws, self._rng, latent_draws)
        share = max(meter.spent - before, 1e-9)
        self._attempts.append(Attempt(rule, error, axis, cells, share, estimate))

    @property
    def best(self) -> Attempt:
        """The finest rule along the better axis."""
        axis = min(self._attempts, key=lambda one: (one.rule.branches, one.error)).axis
        return next(one for one in self._attempts[::-1] if one.axis == axis)

    @quietly
    def advance(self, spent: float) -> None:
        meter, (_, _, axis, cells, share, _) = self._meter, self.best
        growth = SAFE_SHARE * max(1 - meter.spent, 0) / share
        if is_crossing := not self._is_crossed and growth > MAX_GROWTH / 2:
            axis, meter.limit = 1 - axis, meter.spent + 3 * share
        else:
            if growth > MAX_GROWTH:  # leave most of the budget for the last rule
                growth = min(MAX_GROWTH, growth / 8)
            finer = int(min(cells * growth**self._power, self._max_cells))
            self.finished, cells = finer < 1.2 * cells, finer
        try:
            if not self.finished:
                self._refine(axis, cells)
        except Spent:
            self.finished = not is_crossing
        self.samples, self._is_crossed, meter.limit = meter.samples, True, 1.0

    def estimate(self) -> Estimate:
        best = replace(self.best.estimate, doubts=self.doubts or self.best.estimate.doubts)
        return with_defined_evidence(best, self._problem.model)

    @property
    def doubts(self) -> tuple[Doubt, ...]:
        """Those that no one rule can raise of itself."""
        if self._is_crowded:
            return (CROWDED,)
        for what in filter(None, map(self._contradicted_by, self._attempts)):
            text = f"The quadrature has not converged: its rules disagree on {what}."
            return (Doubt(Code.NOT_CONVERGED, f"{text} Raise the budget."),)
        return ()

    def _contradicted_by(self, other: Attempt) -> str | None:
        """Name what another rule contradicts. A rule can miss mass, but cannot make it up."""
        quantities, best = self._problem.quantities, self.best
        (mine, my_errors), (theirs, their_errors) = (
            _numbers(best.estimate),
            _numbers(other.estimate),
        )
        gaps = (theirs - mine) / (my_errors + their_errors)
        if gaps[-1] > MAX_DEVIATIONS:
            return "the total mass"
        if other.rule.branches > best.rule.branches or other.estimate.doubts or gaps[-1] < -1:
            return None
        # Each rule takes the CDFs at points of its own.
        sizes = np.abs(gaps[:-1]) * (quantities.asked & (quantities.statistic != Statistic.CDF))
        return quantities.describe(int(sizes.argmax())) if sizes.max() > MAX_DEVIATIONS else None


def _numbers(estimate: Estimate) -> Floats:
    """Return the values and then the log evidence, above their errors."""
    last = estimate.log_evidence, estimate.log_evidence_standard_error
    return np.column_stack((np.array((estimate.values, estimate.standard_errors)), np.array(last)))
