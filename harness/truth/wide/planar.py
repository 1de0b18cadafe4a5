"""Spins on a planar graph, by Kasteleyn's Pfaffian.

A field is a coupling to one more spin, which is held up, so the graph must stay planar with that
spin added: the fields must all lie on one face. An assignment is then a set of broken edges, an
even number around each face. The Pfaffian of a matrix over the half-edges sums over those sets.
A spin's mean is the same sum with the sign changed for each broken edge on its path to the held
spin, which changes few entries, and so is a small Pfaffian of entries of the inverse.
"""

from collections.abc import Iterator
from itertools import batched
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from scipy.linalg import hessenberg
from scipy.sparse import block_diag, coo_array, diags_array
from scipy.sparse.linalg import splu

from harness.errors import Declined
from harness.estimate import Estimate, Floats, Integers
from harness.kernels.search.simplify import Simplified
from harness.running.budget import Budget
from harness.running.costs import OPERATIONS_PER_SECOND
from harness.truth.wide.pairwise import Spins, Unstructured

PRECISION = 1e-6
# Strong frustrated couplings make the matrix nearly singular. So all is found twice, with different
# rounding, and the gap between the two is about as large as their errors.
MAX_GAP = PRECISION / 10
MAX_COUPLING = 300  # its exponential is still a double
OPERATIONS_PER_SQUARED_EDGE = 250  # a solve for each spin, measured on grids
COLUMNS = 32  # spins whose columns of the inverse are found together
HELD = -1
TOO_STRONG = "its couplings are too strong for double precision"


class _Faces(NamedTuple):
    """The half-edges are numbered face by face, in order around each."""

    number: dict[tuple[int, int], int]
    sizes: list[int]


def planar_spins(view: Simplified, budget: Budget) -> Estimate:
    spins = Spins.of(view)
    count = len(spins.fields)
    if (edges := np.count_nonzero(spins.couplings) + np.count_nonzero(spins.fields)) > 3 * count:
        raise Unstructured("the graph is not planar")
    if OPERATIONS_PER_SQUARED_EDGE * edges**2 > (budget.seconds or 0) * OPERATIONS_PER_SECOND:
        raise Declined(f"even if the graph is planar, it would take over {budget}")
    graph = _with_held_spin(spins)
    faces = _faces(graph)
    budget.require_memory(100 * sum(size**2 for size in faces.sizes), "its faces", "Give it more")
    # Renaming some spins' states changes the matrix and its rounding, but not the answer.
    flips = np.append(np.random.default_rng(0).choice((-1, 1), count), 1)
    means, log_sum = _solve(graph, faces, np.ones(count + 1))
    other_means, other_log_sum = _solve(graph, faces, flips)
    if not np.abs(np.append(means - other_means, log_sum - other_log_sum)).max() <= MAX_GAP:
        raise Declined(TOO_STRONG)
    return spins.answer(np.column_stack((1 - means, 1 + means)).clip(0, 2) / 2, log_sum)


def _solve(graph: nx.Graph, faces: _Faces, flips: Floats) -> tuple[Floats, float]:
    """Return each spin's mean, and ln Z. Each spin is first multiplied by its flip."""
    tree = nx.bfs_tree(graph, HELD)
    twins = np.array([(faces.number[u, v], faces.number[v, u]) for u, v in graph.edges]).T
    couplings = np.array([flips[u] * flips[v] * j for u, v, j in graph.edges(data="coupling")])
    if np.abs(couplings).max() > MAX_COUPLING:
        raise Declined(TOO_STRONG)
    weights = _orientation(graph, tree, faces)
    weights[twins] *= np.exp(2 * couplings)  # of a whole edge, where a broken one weighs 1
    links = coo_array((weights[twins].ravel(), (twins.ravel(), twins[::-1].ravel())))
    # The Pfaffian of any even number of a face's half-edges is 1.
    corners = block_diag([coo_array(np.tri(size).T - np.tri(size)) for size in faces.sizes])
    scales = np.maximum(np.abs(weights), 1) ** -0.5  # so that no entry exceeds 1
    try:
        factors = splu((diags_array(scales) @ (links + corners) @ diags_array(scales)).tocsc())
    except RuntimeError:  # singular, to double precision
        raise Declined(TOO_STRONG) from None
    means = np.empty(len(flips) - 1)
    for spin, path, inverse in _paths(tree, faces, factors):
        means[spin] = flips[spin] * _mean(inverse, (weights * scales**2)[path[::2]])
    log_pfaffian = np.log(np.abs(factors.U.diagonal())).sum() / 2 - np.log(scales).sum()
    return means, float(log_pfaffian - couplings.sum())


def _with_held_spin(spins: Spins) -> nx.Graph:
    graph, is_joined = nx.empty_graph([HELD, *range(len(spins.fields))]), spins.couplings != 0
    for (u, v), coupling in zip(
        spins.edges[is_joined].tolist(), spins.couplings[is_joined], strict=True
    ):
        graph.add_edge(u, v, coupling=coupling)
    for spin in np.flatnonzero(spins.fields).tolist():
        graph.add_edge(HELD, spin, coupling=spins.fields[spin])
    for part in [part for part in nx.connected_components(graph) if HELD not in part]:
        graph.add_edge(HELD, min(part), coupling=0.0)
    return graph


def _faces(graph: nx.Graph) -> _Faces:
    is_planar, embedding = nx.check_planarity(graph)
    if not is_planar:
        raise Unstructured("the graph is not planar, or its fields do not all lie on one face")
    faces = _Faces({}, [])
    for half in embedding.edges:
        first = len(faces.number)
        while half not in faces.number:
            faces.number[half] = len(faces.number)
            half = embedding.next_face_half_edge(*half)
        faces.sizes.extend([len(faces.number) - first] * (len(faces.number) > first))
    return faces


def _orientation(graph: nx.Graph, tree: nx.DiGraph, faces: _Faces) -> Floats:
    """Return a sign for each half-edge, opposite to its twin's, that makes every term positive.

    Kasteleyn's rule: of the arcs on the way round each spin, an odd number must point that way.
    Each spin, from the leaves up, can see to that by turning the edge to its parent.
    """
    number, signs = faces.number, np.empty(len(faces.number))
    signs[list(number.values())] = [1 if u < v else -1 for u, v in number]
    is_last = np.isin(np.arange(len(signs)), np.cumsum(faces.sizes) - 1)
    for parent, spin in reversed(list(nx.bfs_edges(tree, HELD))):
        corners = sum(not is_last[number[other, spin]] for other in graph[spin])
        crossings = sum(signs[number[spin, other]] > 0 for other in graph[spin])
        if (corners + crossings) % 2 == 0:
            signs[[number[spin, parent], number[parent, spin]]] *= -1
    return signs


def _paths(tree: nx.DiGraph, faces: _Faces, factors: Any) -> Iterator[tuple[int, Integers, Floats]]:
    """Yield each spin, the half-edges of its path in twins, and the inverse among those."""
    depths = nx.shortest_path_length(tree, HELD)
    path = np.empty(2 * max(depths.values()), np.int64)
    columns = np.empty((len(path), len(faces.number)))
    for edges in batched(nx.dfs_edges(tree, HELD), COLUMNS):
        halves = np.array([(faces.number[u, v], faces.number[v, u]) for u, v in edges])
        units = np.zeros((halves.size, len(faces.number)))
        units[np.arange(halves.size), halves.ravel()] = 1
        solved = factors.solve(units.T).T.reshape(len(edges), 2, -1)
        for (_, spin), twins, found in zip(edges, halves, solved, strict=True):
            end = 2 * depths[spin]
            path[end - 2 : end], columns[end - 2 : end] = twins, found
            yield spin, path[:end], columns[:end, path[:end]].T


def _mean(inverse: Floats, weights: Floats) -> float:
    """Return the mean of the product of the signs of some edges: 1 if whole, -1 if broken."""
    roots = np.sqrt(np.abs(weights)).repeat(2)
    roots[::2] *= np.sign(weights)
    # The exact inverse is antisymmetric, and most of its rounding error is not.
    matrix = np.outer(roots, roots) * (inverse.T - inverse)
    matrix -= np.kron(np.eye(len(weights)), [[0, 1], [-1, 0]])
    tridiagonal, rotation = hessenberg(matrix, calc_q=True, check_finite=False)
    return float(np.linalg.det(rotation) * tridiagonal.diagonal(1)[::2].prod())  # its Pfaffian
