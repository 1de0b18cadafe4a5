"""The same regressions where much of the graph is joined, as products of whole matrices.

A (U, U + 1) matrix of coefficients takes a row's features to its indicators' logits.
"""

from collections.abc import Generator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh

from harness.estimate import Floats, Integers
from harness.methods.learning.learner import STRETCH
from harness.methods.learning.linear import Solver
from harness.methods.learning.regressions import Block, Regressions
from harness.problems.discrete.factors import owners_of
from harness.problems.learning.problem import Dataset

MIN_DENSITY = 0.35  # the share of pairs that are joined, from which whole matrices are quicker


def is_dense(data: Dataset) -> bool:
    indicators = int(data.structure.parameters.cardinality.sum())
    return 2 * data.structure.parameter_count > MIN_DENSITY * indicators**2


class DenseRegressions(Regressions):
    @cached_property
    def _places(self) -> Integers:
        """(U, U + 1) each coefficient's parameter, or -1 where there is no edge."""
        places = np.full((self._size, self._size + 1), -1)
        places[owners_of(self._links.first), self._links.feature] = self._links.parameter
        return places

    def _coefficients(self, parameters: Floats) -> Floats:
        """Take (P, ...) to (U, U + 1, ...)."""
        return np.concatenate((parameters, np.zeros_like(parameters[:1])))[self._places]

    def _logits(self, parameters: Floats, features: Floats) -> Floats:
        return self._coefficients(parameters) @ features

    def _add_gradient(self, residuals: Floats, features: Floats, gradient: Floats) -> None:
        slopes, size = residuals @ features.T, self._size
        gradient += slopes[self._row, self._column]
        gradient[size:] += slopes[self._column[size:], self._row[size:]]

    def _guess(self, penalty: float) -> Solver:
        """Invert the Hessian that linear regressions would have, on a complete graph.

        With the features centred, that Hessian takes symmetric coefficients W to D W C + C W D,
        where C is the features' covariance and D is each variable's given the rest. The
        eigenvectors of C against D make it diagonal.
        """
        rows, size = self._data.rows, self._size
        moments = np.asarray(sum(features @ features.T for features in self._feature_blocks()))
        means = moments[-1, :-1] / rows
        # One more row's worth of variance keeps a constant or repeated column invertible.
        covariance = (moments[:-1, :-1] + np.eye(size)) / rows - np.outer(means, means)
        precision = np.linalg.inv(covariance) * (self._owners[:, None] == self._owners)
        conditional = np.linalg.inv(precision)
        values, vectors = eigh(covariance, conditional)
        lengths = (vectors**2).sum(axis=0)
        scales = rows * np.add.outer(values, values) + penalty * np.outer(lengths, lengths)
        of_intercepts = np.linalg.inv(rows * conditional + penalty * np.eye(size))
        uncentre = self._uncentring()
        centre = uncentre.T.tocsr()
        # Single precision is twice as fast, and enough for a guess.
        basis, divisors = vectors.astype(np.float32), scales.astype(np.float32)[..., None]

        def rotated(couplings: Floats, by: NDArray[np.float32]) -> Floats:
            return by @ (by @ couplings.reshape(size, -1)).reshape(couplings.shape)

        def solve(slopes: Floats) -> Floats:
            steps = centre @ slopes.reshape(len(slopes), -1)
            couplings = self._coefficients(steps.astype(np.float32))[:, :-1]
            couplings = rotated(rotated(couplings, basis.T) / divisors, basis)
            steps[:size] = of_intercepts @ steps[:size]
            steps[size:] = couplings[self._row[size:], self._column[size:]]
            return (uncentre @ steps).reshape(slopes.shape)

        return solve

    def _block_widths(self) -> Integers:
        return np.full(self._size, self._size + 1)

    def _hessian_blocks(
        self, parameters: Floats, left: Integers, right: Integers
    ) -> Generator[int, None, list[Block]]:
        width = self._size + 1
        blocks = np.zeros((len(left), width, width))
        for features in self._feature_blocks():
            weights = self._covariances(parameters, features, left, right).T.copy()
            by_row = features.T.copy()
            for feature in range(width):  # only the rows that have it add anything
                rows = np.flatnonzero(features[feature])
                blocks[:, feature, feature:] += weights[rows].T @ by_row[rows, feature:]
            yield STRETCH
        for block in blocks:
            block += np.triu(block, 1).T
        return list(map(Block, self._places[left], self._places[right], blocks))
