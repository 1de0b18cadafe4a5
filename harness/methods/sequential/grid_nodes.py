"""Where a step's grid goes, and the predicted density there."""

from typing import NamedTuple

import numpy as np

from harness.errors import NoAnswer
from harness.estimate import Floats
from harness.methods.sequential.recursion import log_product
from harness.problems.sequential.model import Noise, StateSpaceModel

DRAWS = 24  # from the bulk of the last law, and as many again from all over its grid
LADDER = np.geomspace(0.1, 1e6, 30)  # beyond the draws, in their ranges
SCAN_POINTS = 2 * (DRAWS + len(LADDER))
BETWEEN = np.arange(8) / 8  # the observation's density is cheap, so it is scanned more finely
ZOOM = np.linspace(0, 1, 33)[1:-1]
BLOCK_CELLS = 2**15  # of the transition's matrix at once, which then stays in the cache
BULK = np.array([0.02, 0.98])
MAX_TAIL_SHARE = 1e-4  # of the variance, at the ends of the scan


class Filtered(NamedTuple):
    nodes: Floats
    log_masses: Floats  # (filters, nodes)


class Grid(NamedTuple):
    nodes: Floats
    widths: Floats  # the spacing at each node
    log_likelihoods: Floats
    gain_beyond: float  # how much higher the log likelihood is anywhere off the grid


def predict(
    model: StateSpaceModel,
    previous: Filtered | None,
    nodes: Floats,
    step: int,
    cells: Floats | None = None,
) -> tuple[Floats, float]:
    """Return the log densities (filters, nodes), and the most that any parent expects of `cells`.

    Without `cells`, only the first filter is moved.
    """
    filters = 1 if cells is None else 2
    if previous is None:
        return np.tile(_defined(model.log_first(nodes)), (filters, 1)), 0.0
    logs, expected = np.empty((filters, len(nodes))), np.zeros(len(previous.nodes))
    rows = max(BLOCK_CELLS // len(previous.nodes), 1)
    for block in (np.s_[at : at + rows] for at in range(0, len(nodes), rows)):
        log_moves = _defined(model.log_transition(nodes[block], previous.nodes, step))
        moves = np.exp(np.maximum(log_moves, -700))  # an underflow is many times slower
        for found, masses in zip(logs, previous.log_masses, strict=False):
            found[block] = log_product(moves, log_moves, masses)
        if cells is not None:
            expected += cells[block] @ moves
    return logs, min(float(expected.max()), 1.0)


def look_back(
    model: StateSpaceModel, nodes: Floats, logs: Floats, previous: Floats, step: int
) -> Floats:
    """Return ln of what each previous node expects of exp(logs), up to a factor for each row."""
    found, logs = np.empty((len(logs), len(previous))), logs - logs.max(axis=1, keepdims=True)
    rows = max(BLOCK_CELLS // len(nodes), 1)
    for block in (np.s_[at : at + rows] for at in range(0, len(previous), rows)):
        log_moves = _defined(model.log_transition(nodes, previous[block], step)).T
        moves = np.exp(np.maximum(log_moves, -700))
        found[:, block] = [log_product(moves, log_moves, each) for each in logs]
    return found


def _defined(logs: Floats) -> Floats:
    """Where the state cannot be, a density need not be defined."""
    return logs if logs.max() < np.inf else np.where(logs < np.inf, logs, -np.inf)


def _log_likelihoods(model: StateSpaceModel, points: Floats, step: int) -> Floats:
    if np.isnan(model.observations[step]).all():
        return np.zeros(len(points))
    return model.log_observation(points[None], step)


def _draws(model: StateSpaceModel, noise: Noise, previous: Filtered | None, step: int) -> Floats:
    if previous is None:
        return model.first(noise, 2 * DRAWS)[0]
    levels, below = (np.arange(DRAWS) + 0.5) / DRAWS, np.exp(previous.log_masses[0]).cumsum()
    parents = np.append(below.searchsorted(levels), (levels * len(below)).astype(int))
    return model.transition(noise, previous.nodes[None, parents], step)[0]


def _scan(
    model: StateSpaceModel, noise: Noise, previous: Filtered | None, step: int
) -> tuple[Floats, Floats]:
    """Return points where the state goes and far beyond, and the predicted log density there."""
    draws = _draws(model, noise, previous, step)
    beyond = LADDER * np.ptp(draws[:DRAWS])
    seen = np.nan_to_num(np.ravel(model.observations[step])[:DRAWS], nan=draws[0])
    bulk = draws[:DRAWS]
    points = np.unique(np.concatenate((draws, bulk.min() - beyond, bulk.max() + beyond, seen)))
    logs = predict(model, previous, points, step)[0][0]
    if not beyond.any() or (logs[points.searchsorted(bulk)] == -np.inf).mean() > 0.5:
        raise NoAnswer(
            f"At step {step}, the states that the model draws do not follow its log density: "
            "that is NaN or -inf at them, or they are all the same."
        )
    if np.isnan(likelihoods := _log_likelihoods(model, bulk, step)).any():
        raise model.undefined_density(step, likelihoods, bulk[None])
    # A density may jump at a bound, and the rule is accurate only if the grid ends there.
    for outward in (-1, 1):
        for _ in range(4):
            at = np.flatnonzero(logs > -np.inf)[min(-outward, 0)]
            if not 0 <= at + outward < len(points) or logs[at] < logs.max() - 700:
                break
            low = min(at, at + outward)
            more = points[low] + ZOOM * (points[low + 1] - points[low])
            points = np.insert(points, low + 1, more)
            logs = np.insert(logs, low + 1, predict(model, previous, more, step)[0][0])
    first, last = np.flatnonzero(logs > -np.inf)[[0, -1]]
    if last - first < 2:
        raise NoAnswer(f"The state has no density at step {step}. Use particles.")
    return points[first : last + 1], np.maximum(logs[first : last + 1], -1e300)


def lay_grid(
    model: StateSpaceModel,
    noise: Noise,
    previous: Filtered | None,
    step: int,
    size: int,
    depth: float,
) -> Grid:
    """Span all where the filtered density is within `depth` of its peak."""
    scanned, log_predicted = _scan(model, noise, previous, step)
    points = np.append(scanned[:-1, None] + np.diff(scanned)[:, None] * BETWEEN, scanned[-1])
    likelihoods = _defined(_log_likelihoods(model, points, step))
    for _ in range(6):  # close in on an observation that is sharper than the scan
        logs = np.interp(points, scanned, log_predicted) + likelihoods
        at = int(np.clip(logs.argmax(), 1, len(points) - 2))
        if logs[at] - min(logs[at - 1], logs[at + 1]) < 1:
            break
        more = points[at - 1] + ZOOM * (points[at + 1] - points[at - 1])
        points, order = np.unique(np.append(points, more), return_index=True)
        likelihoods = np.append(likelihoods, _defined(_log_likelihoods(model, more, step)))[order]
    logs = np.interp(points, scanned, log_predicted) + likelihoods
    if not logs.max() > -1e299:
        raise NoAnswer(f"No state was found that could have given the observation at step {step}.")
    first, last = np.flatnonzero(logs >= logs.max() - depth)[[0, -1]]
    ends = points[[max(first - 1, 0), min(last + 1, len(points) - 1)]]
    masses = np.exp(logs - logs.max()) * np.gradient(points)
    low, high = np.interp(BULK * masses.sum(), masses.cumsum() - masses / 2, points)
    # The spacing is even as far as a normal law would reach. Heavier tails need most of the
    # nodes to be in the bulk, so there it widens sooner.
    centre, reach = (low + high) / 2, (high - low) * np.sqrt(depth / 8)
    scale = max(reach * min(12 * reach / np.ptp(ends), 1), (high - low) / 2)
    spreads = masses * (points - centre) ** 2
    is_far = np.abs(points - centre) > 1e4 * (high - low)
    if spreads[is_far].sum() > MAX_TAIL_SHARE * spreads.sum() or not scale > 0:
        raise NoAnswer(f"No grid holds the state's law at step {step}: it may have no variance.")
    start, stop = np.arcsinh((ends - centre) / scale)
    angles, spacing = np.linspace(start, stop, size, retstep=True)
    nodes = (centre + scale * np.sinh(angles)).clip(*ends)
    on_grid = _defined(_log_likelihoods(model, nodes, step))
    gain = likelihoods.max() - likelihoods[first : last + 1].max()
    return Grid(nodes, scale * spacing * np.cosh(angles), on_grid, float(gain))
