"""Places for the nodes of a network, or of the part of it that fits in a figure."""

import numpy as np
from scipy.sparse import csgraph, csr_array

from harness.estimate import Floats, Integers

STRESS_STEPS = 40


def _adjacency(edges: Integers, count: int) -> csr_array:
    return csr_array((np.ones(len(edges)), tuple(edges.T.astype(np.int32))), shape=(count, count))


def neighbourhood(edges: Integers, interest: Floats, most: int) -> tuple[Integers, Integers]:
    """Return the nodes nearest the most interesting one, and their edges, renumbered."""
    steps = csgraph.dijkstra(
        _adjacency(edges, len(interest)), directed=False, indices=interest.argmax(), unweighted=True
    )
    nodes = np.sort(np.lexsort((-interest, steps))[:most])
    return nodes, np.searchsorted(nodes, edges[np.isin(edges, nodes).all(1)])


def positions(edges: Integers, count: int) -> Floats:
    """Return (count, 2), with distances near those in the graph: classical scaling, then stress."""
    steps = csgraph.shortest_path(_adjacency(edges, count), directed=False, unweighted=True)
    is_joined = np.isfinite(steps)
    steps[~is_joined] = steps[is_joined].max() / 2 + 1
    squares = np.square(steps)
    centred = squares - squares.mean(0) - squares.mean(1)[:, None] + squares.mean()
    spreads, directions = np.linalg.eigh(-centred / 2)
    points = directions[:, -2:] * np.sqrt(np.abs(spreads[-2:]))
    # Twins, such as two leaves of one parent, start at one point and would never part.
    points += np.random.default_rng(0).normal(0, 0.1, points.shape)
    weights = np.divide(1, squares, out=np.zeros_like(squares), where=squares > 0)
    inverse = np.linalg.inv(np.diag(weights.sum(1)) - weights + 1 / count)
    for _ in range(STRESS_STEPS):
        x, y = points.T
        pulls = weights * steps / (np.hypot(x - x[:, None], y - y[:, None]) + 1e-9)
        points = inverse @ (pulls.sum(1)[:, None] * points - pulls @ points)
    return points[:, ::-1]
