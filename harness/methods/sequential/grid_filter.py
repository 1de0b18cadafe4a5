"""The grid filter and smoother: Bayes' rule by the trapezoid rule, for a state of one number.

Each step has its own grid, which reaches a given depth, in nats, below the peak of the density.
Later observations can raise a far tail to the top, so a pass measures how much any state could
have gained, and is repeated on deeper grids if that is more than was allowed for. A second filter
runs on every other node, and less deep. The gap between the two is the error.

The smoother goes back over the same grids, which already hold what later observations favour.
"""

from collections.abc import Generator
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.random import SeedSequence

from harness.errors import NoAnswer
from harness.estimate import Floats
from harness.methods.sequential.grid_laws import GridLaws, trapezoid_weights
from harness.methods.sequential.grid_nodes import (
    SCAN_POINTS,
    Filtered,
    lay_grid,
    look_back,
    predict,
)
from harness.methods.sequential.recursion import Recursion, Work
from harness.problems.sequential.model import PlainNoise, StateSpaceModel
from harness.problems.sequential.problem import SequentialProblem
from harness.running.budget import Budget
from harness.running.costs import CALL_OPERATIONS
from harness.running.method import Guarantee

SIZES = (129, 257, 513, 1025, 2049, 4097)  # odd, so that every other node spans the same range
GOOD_ERROR, MAX_ERROR = 2e-4, 3e-3  # where it stops refining, and the most that is an answer
# In nats: the first pass's depth beyond any gain, and what must be left after the gain.
FIRST_DEPTH, SAFE_DEPTH = 50.0, 20.0
USUAL_GAIN = 1.0  # a step's luckiest state gains about half this, and it is never the same state
TAIL_ERROR = 0.25  # of a log density. Where nodes are too far apart to pass mass on, it is over 1


class GridFilter(Recursion):
    """Quadrature at each step, for a state of one real number whose densities are given."""

    name = "grid-filter"
    guarantee = Guarantee.CONSISTENT
    _smooths: ClassVar[bool] = False

    def declines(self, problem: SequentialProblem) -> str | None:
        if problem.model.has_densities:
            return None
        return "needs a state of one real number, with first_log_density and transition_log_density"

    def recurse(self, model: StateSpaceModel, budget: Budget) -> Work:
        gains, error = np.zeros(model.steps), np.inf
        for number, size in enumerate(SIZES):
            budget.require_memory(120 * model.steps * size, "its grids", "Use particles.")
            depths = FIRST_DEPTH * 1.5**number + gains
            laws, gains, has_tails = yield from _filter(model, size, depths, self._smooths)
            if has_tails and (gains + SAFE_DEPTH <= depths).all() and laws.error < error:
                if (error := laws.error) < MAX_ERROR:
                    yield laws
                if error < GOOD_ERROR:
                    return
        if not error < MAX_ERROR:
            raise NoAnswer(
                f"Grids of up to {SIZES[-1]:,} points do not resolve the state's law. "
                f"Use particle-{'smoother' if self._smooths else 'filter'}."
            )


class GridSmoother(GridFilter):
    """The grid filter, and then a backward pass over its grids."""

    name = "grid-smoother"
    tasks = ("smoothing",)
    _smooths = True


class Pass(NamedTuple):
    laws: GridLaws
    gains: Floats  # (steps,) the most, in nats, that a state at that step gains later
    has_tails: bool  # both filters agree on the tails that the observations favour


def _filter(
    model: StateSpaceModel, size: int, depths: Floats, smooths: bool
) -> Generator[float, None, Pass]:
    noise, previous = PlainNoise(np.random.default_rng(SeedSequence(0))), None
    operations = 12 * CALL_OPERATIONS + size * (size + SCAN_POINTS) * (4 + model.operations / 4)
    grids, log_cells = np.empty((2, model.steps, size))
    log_heights = np.empty((2, model.steps, size))
    a_step_back = smooths * (4 * CALL_OPERATIONS + size**2 * (4 + model.operations / 4))
    log_weights = np.log([trapezoid_weights(size, stride) for stride in (1, 2)])
    log_evidence, gains, has_tails = np.zeros(2), np.zeros(model.steps + 1), True
    for step, depth in enumerate(depths):
        yield (model.steps - step) * operations + model.steps * a_step_back
        grid = lay_grid(model, noise, previous, step, size, depth)
        log_likelihoods = grid.log_likelihoods - grid.log_likelihoods.max()
        cells = np.exp(log_likelihoods + log_weights[0]) * grid.widths
        logs, best = predict(model, previous, grid.nodes, step, cells)
        log_cells[step] = log_likelihoods + np.log(grid.widths)
        logs += log_cells[step]  # (2, size): the fine filter and the coarse
        totals = np.logaddexp.reduce(logs + log_weights, axis=1)
        if not np.isfinite(totals[0]):
            raise NoAnswer(f"No point of the grid could have given the observation at step {step}.")
        logs -= totals[:, None]
        log_evidence += totals + grid.log_likelihoods.max()
        grids[step], log_heights[:, step] = grid.nodes, logs
        gains[step] = grid.gain_beyond + max(np.log(best) - totals[0], 0) - USUAL_GAIN
        is_rising = (log_likelihoods > totals[0] + 2 * USUAL_GAIN) & (logs[0] > -depth / 2)
        if is_rising.any():
            fine, coarse = logs[:, is_rising]
            has_tails &= bool(np.median(np.abs(coarse - fine) / (SAFE_DEPTH - fine)) < TAIL_ERROR)
        logs += log_weights
        logs[1, logs[1] < SAFE_DEPTH / 2 - depth] = -np.inf
        is_live = logs[0] > -depth - SAFE_DEPTH
        previous = Filtered(grid.nodes[is_live], logs[:, is_live])
    log_later = np.zeros((2, size))  # the likelihood of the later observations, at each node
    for step in range(model.steps - 1, 0, -1) if smooths else ():
        yield step * a_step_back
        log_later += log_cells[step] + log_weights
        log_later[np.isneginf(log_heights[:, step])] = -np.inf
        log_later = look_back(model, grids[step], log_later, grids[step - 1], step)
        logs = log_heights[:, step - 1]
        logs += log_later
        logs -= np.logaddexp.reduce(logs + log_weights, axis=1, keepdims=True)
    sums = np.cumsum(np.append(0, gains[1:-1]))
    later = np.maximum.accumulate(sums[::-1])[::-1] - sums
    return Pass(GridLaws(grids, np.exp(log_heights), log_evidence), later, has_tails)
