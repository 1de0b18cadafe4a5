"""The mass matrix of Hamiltonian paths, from draws and their gradients.

For a normal target the draws' covariance is the inverse of the gradients'. Their geometric mean
gives it exactly from few draws, however poorly those have mixed (Seyboldt's estimate, in nutpie).
"""

import numpy as np
from numpy.random import Generator

from harness.estimate import Flags, Floats
from harness.kernels.sampling.leapfrog import Metric

MAX_AXES = 32  # of the widest directions, and as many of the narrowest: each slows every leap
DRAWS_PER_AXIS = 4  # with fewer, the axes are mostly noise
AXIS_OPERATIONS = 0.1  # that an axis adds to a leap, for each coordinate, in BLAS's vector code
RIDGE = 1e-10  # of the largest variance, which keeps the square roots real


def diagonal(scales: Floats) -> Metric:
    return Metric(scales, np.empty((0, len(scales))), np.empty(0))


def from_root(root: Floats) -> Metric:
    """Return the metric of a fit's scale matrix, or of its diagonal (D, 1)."""
    scales = np.linalg.norm(root, axis=1)
    if root.shape[1] == 1:
        return diagonal(scales)
    axes, deviations, _ = np.linalg.svd(root / scales[:, None])
    return Metric(scales, np.ascontiguousarray(axes.T), np.maximum(deviations**2, RIDGE**1.25))


def fitted_scales(draws: Floats, gradients: Floats, otherwise: Floats) -> Floats:
    """Both are (D, n). Where the gradient never varies, the draws alone give the scale."""
    spread, steepness = draws.std(axis=1), gradients.std(axis=1)
    is_curved = steepness > 1e-6 * np.abs(gradients[:, 0])
    scales = np.where(is_curved, np.sqrt(spread / steepness), spread)
    return np.where(np.isfinite(scales) & (spread > 1e-14 * np.abs(draws[:, 0])), scales, otherwise)


def fitted_metric(
    draws: Floats, gradients: Floats, otherwise: Floats, operations: float, rng: Generator
) -> Metric:
    """Correct the scales within the space of the draws' widest axes and the gradients'.

    `operations` are those of a leap with a diagonal metric.
    """
    scales = fitted_scales(draws, gradients, otherwise)
    size, count = draws.shape
    both = [draws / scales[:, None], gradients * scales[:, None]]
    both = [one - one.mean(axis=1, keepdims=True) for one in both]
    rank = min(MAX_AXES, count // (2 * DRAWS_PER_AXIS))
    if size == 1 or not rank or not all(0 < np.abs(one).max() < 1e100 for one in both):
        return diagonal(scales)
    basis = np.eye(size)
    if size > 2 * rank:
        basis = np.linalg.qr(np.hstack([_widest(one, rank, rng) for one in both]))[0]
    wide, steep = ((along := basis.T @ one) @ along.T for one in both)
    # The same ridge on both leaves a stretch of 1 where the draws say nothing.
    ridge = RIDGE * max(np.trace(wide), np.trace(steep)) * np.eye(len(wide))
    root, inverse = _power(steep + ridge, 0.5), _power(steep + ridge, -0.5)
    stretches, axes = np.linalg.eigh(inverse @ _power(root @ (wide + ridge) @ root, 0.5) @ inverse)
    stretches = stretches.clip(RIDGE, 1 / RIDGE)
    axes = (basis @ axes).T
    is_kept = _worth_keeping(stretches, axes, AXIS_OPERATIONS * size / operations)
    return Metric(scales, np.ascontiguousarray(axes[is_kept]), stretches[is_kept])


def _worth_keeping(stretches: Floats, axes: Floats, cost: float) -> Flags:
    """Take so many axes from each end of the rising stretches as make a path cheapest.

    Each adds `cost` to a leap's. A path must be as long as the deviations that make up the slowest
    coordinate, and its step goes as (Σ deviation⁻⁴)^(-1/4), over the axes that are left.
    """
    narrow, wide = stretches[stretches < 1], stretches[stretches >= 1]
    stiffness = axes.shape[1] + np.append(np.cumsum((narrow**-2 - 1)[::-1])[::-1], 0)
    shares = axes**2 * stretches[:, None] / (1 + (stretches - 1) @ axes**2).clip(RIDGE)
    excess = np.cumsum(shares[len(narrow) :] * (wide - 1)[:, None], axis=0).max(axis=1, initial=0)
    lengths = np.sqrt(1 + np.append(0, excess)[::-1])
    counts = np.add.outer(np.arange(len(stiffness)), np.arange(len(lengths)))
    costs = np.outer(stiffness**0.25, lengths) * (1 + cost * counts)
    first, last = np.unravel_index(costs.argmin(), costs.shape)
    order = np.arange(len(stretches))
    return (order < first) | (order >= len(stretches) - last)


def _widest(vectors: Floats, rank: int, rng: Generator) -> Floats:
    """Return a basis for the leading principal axes, by subspace iteration."""
    basis = vectors @ rng.standard_normal((vectors.shape[1], rank))
    for _ in range(2):
        basis = vectors @ (vectors.T @ np.linalg.qr(basis)[0])
    return np.linalg.qr(basis)[0]


def _power(matrix: Floats, power: float) -> Floats:
    spectrum, axes = np.linalg.eigh(matrix)
    return axes * np.maximum(spectrum, 1e-30 * spectrum[-1]) ** power @ axes.T
