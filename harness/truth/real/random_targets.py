"""The marginals of the catalog's random targets: mixtures of normals, and warped normals."""

from collections.abc import Callable

import numpy as np

from harness.estimate import Floats, Integers
from harness.problems.continuous.random_targets import Funnel, NormalMixture, WarpedNormal
from harness.truth.real.marginals import Marginals, Solution, by_transform

# The trapezoid rule on these normal scores is exact to rounding for the smooth functions here.
SCORES = np.linspace(-20, 20, 321)
MASSES = np.exp(-(SCORES**2) / 2) / np.exp(-(SCORES**2) / 2).sum()
BISECTIONS = 80


class MixedNormals(Marginals):
    has_atoms = False

    def __init__(self, weights: Floats, means: Floats, deviations: Floats) -> None:
        """The weights are (K,), and the rest (V, K)."""
        self._weights, self._means, self._deviations = weights, means, deviations
        mean = means @ weights
        squares, variances = (means - mean[:, None]) ** 2, deviations**2
        fourth = (squares**2 + 6 * squares * variances + 3 * variances**2) @ weights
        self.moments = np.column_stack((mean, (squares + variances) @ weights, fourth))

    def cdf(self, rows: Integers, points: Floats) -> Floats:
        from scipy.special import ndtr

        scores = (points[..., None] - self._means[rows, None]) / self._deviations[rows, None]
        return ndtr(scores) @ self._weights

    def quantile(self, row: int, levels: Floats) -> Floats:
        mean, deviation = self.moments[row, 0], self.moments[row, 1] ** 0.5
        # By Chebyshev's inequality, the quantiles lie within these.
        low, high = mean - deviation / np.sqrt(levels), mean + deviation / np.sqrt(1 - levels)
        for _ in range(BISECTIONS):
            is_above = self.cdf(np.array([row]), (middle := (low + high) / 2)[None])[0] >= levels
            low, high = np.where(is_above, low, middle), np.where(is_above, middle, high)
        return high


class WarpedNormals(Marginals):
    has_atoms = False

    def __init__(self, model: WarpedNormal) -> None:
        self._model, values = model, model.warp(SCORES)
        squares = (values - (values @ MASSES)[:, None]) ** 2
        self.moments = np.column_stack([power @ MASSES for power in (values, squares, squares**2)])

    def cdf(self, rows: Integers, points: Floats) -> Floats:
        from scipy.special import ndtr

        model = self._model
        angles = np.arcsinh((points - model.centres[rows]) / model.scales[rows])
        return ndtr(np.sinh((angles - model.skews[rows]) / model.tails))

    def quantile(self, row: int, levels: Floats) -> Floats:
        from scipy.special import ndtri

        return self._model.warp(ndtri(levels))[row]


def of_random_target(model: NormalMixture | WarpedNormal | Funnel) -> Solution:
    from scipy.special import ndtri

    marginals, draw = _marginals(model)
    expect = by_transform(1 + model.dimension, lambda cube: draw(cube[0], ndtri(cube[1:])))
    return Solution(origin="closed form", marginals=marginals, expect=expect, log_evidence=0.0)


def _marginals(
    model: NormalMixture | WarpedNormal | Funnel,
) -> tuple[Marginals, Callable[[Floats, Floats], Floats]]:
    """Also return a map to exact draws, from uniforms (n,) and normals (D, n)."""
    if isinstance(model, WarpedNormal):
        return WarpedNormals(model), lambda _, white: model.warp(model.scores.roots[0] @ white)
    if isinstance(model, Funnel):

        def deviations(scores: Floats) -> Floats:
            is_first = np.arange(model.dimension)[:, None] == 0
            return np.where(is_first, model.spread, np.exp(model.spread * scores / 2))

        marginals = MixedNormals(MASSES, model.centres.repeat(len(SCORES), 1), deviations(SCORES))
        return marginals, lambda _, white: model.centres + deviations(white[0]) * white

    def draw(uniforms: Floats, white: Floats) -> Floats:
        chosen, points = np.searchsorted(model.weights.cumsum()[:-1], uniforms), white.copy()
        for index, (centre, root) in enumerate(zip(model.centres, model.roots, strict=True)):
            points[:, chosen == index] = centre[:, None] + root @ white[:, chosen == index]
        return points

    return MixedNormals(model.weights, model.centres.T, np.linalg.norm(model.roots, axis=2).T), draw
