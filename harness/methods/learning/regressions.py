"""The pseudo-likelihood of a pairwise model whose variables have many neighbours.

Hardly two rows then agree on a neighbourhood, so counting contexts gains nothing. Instead all the
variables' logistic regressions are worked out together, as products of matrices.

There are U indicators, one for each state but a variable's first. The U + 1 features are those and
a constant. A (U, U + 1) matrix of coefficients takes a row's features to its indicators' logits.
"""

from collections.abc import Generator, Iterator
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import eigh

from harness.estimate import Floats, Integers
from harness.kernels.compiler import kernel
from harness.kernels.elimination.neighbours import neighbours_of
from harness.kernels.numerics.elementary import lane_exp, lane_log
from harness.methods.learning.ascent import ascend
from harness.methods.learning.learner import STRETCH
from harness.methods.learning.likelihood import Objective
from harness.methods.learning.linear import MAX_DENSE, Solver, conjugate_gradients, solver_of
from harness.problems.discrete.factors import owners_of, starts_of
from harness.problems.learning.problem import Columns, Dataset
from harness.problems.learning.structure import FEWER_STATES
from harness.running.budget import Budget

BLOCK_ROWS = 2000  # enough for full speed in BLAS, and few enough to stay in the cache
SQUARES_HELD = 16  # (U, U) matrices, with those that an eigendecomposition takes


def is_dense(data: Dataset) -> bool:
    """Tell whether this takes fewer operations than Newton's method on the contexts."""
    if len(data.structure.terms[-1]) != 2:
        return False
    states = data.structure.tables.cardinality
    first, neighbours = neighbours_of(data.structure.tables)
    log_spans = np.bincount(owners_of(first), np.log(states[neighbours]), len(states))
    contexts_per_row = np.exp(np.minimum(log_spans - np.log(data.rows), 0))
    return bool((states - 1).sum() ** 2 < contexts_per_row @ ((states - 1) * np.diff(first) ** 2))


class Regressions(Objective):
    def __init__(self, data: Dataset, budget: Budget) -> None:
        self._data, self._budget, terms = data, budget, data.structure.parameters
        self._first = starts_of(terms.cardinality)  # of each variable's indicators
        self._owners, size = owners_of(self._first), int(self._first[-1])
        needed = 8 * size * (SQUARES_HELD * size + 4 * BLOCK_ROWS)
        budget.require_memory(needed, f"the regressions of {size:,} states", FEWER_STATES)
        # Each parameter's row and column among the coefficients. An edge's is also at the mirror.
        term = owners_of(terms.first_entry)
        is_edge = np.diff(terms.first_arc)[term] == 2
        one, other = terms.scope[terms.first_arc[term]], terms.scope[terms.first_arc[term + 1] - 1]
        width = np.where(is_edge, terms.cardinality[other], 1)
        down, across = np.divmod(np.arange(len(term)) - terms.first_entry[term], width)
        self._row = self._first[one] + down
        self._column = np.where(is_edge, self._first[other] + across, size)
        # Each coefficient's parameter, or -1 where there is no edge.
        places = np.full((size + 1, size + 1), -1)
        places[self._row, self._column] = places[self._column, self._row] = np.arange(len(term))
        self._places = places[:-1]

    def _coefficients(self, parameters: Floats) -> Floats:
        """Take (P, ...) to (U, U + 1, ...)."""
        return np.concatenate((parameters, np.zeros_like(parameters[:1])))[self._places]

    def _by_parameter(self, slopes: Floats) -> Floats:
        """Take a gradient in the coefficients (U, U + 1, ...) to one in the parameters (P, ...)."""
        size = len(slopes)  # the parameters of single variables come first
        summed = slopes[self._row, self._column]
        summed[size:] += slopes[self._column[size:], self._row[size:]]
        return summed

    def _features(self, columns: Columns) -> Floats:
        features = np.empty((len(self._owners) + 1, columns.shape[1]))
        _fill_features(np.ascontiguousarray(columns), self._first, features)
        return features

    def _blocks(self) -> Iterator[Floats]:
        for first in range(0, self._data.rows, BLOCK_ROWS):
            yield self._features(self._data.columns[:, first : first + BLOCK_ROWS])

    def _residuals(self, coefficients: Floats, features: Floats) -> tuple[float, Floats]:
        """Return these rows' log pseudo-likelihood, and each indicator less its probability."""
        work = coefficients @ features
        return _logits_to_residuals(work, features, self._first), work

    def evaluate(self, parameters: Floats) -> tuple[float, Floats]:
        coefficients = self._coefficients(parameters)
        total, slopes = 0.0, np.zeros_like(coefficients)
        for features in self._blocks():
            value, residuals = self._residuals(coefficients, features)
            total += value
            slopes += residuals @ features.T
        return total, self._by_parameter(slopes)

    def maximise(self, penalty: float) -> Generator[int, None, Floats]:
        counts = self._moments[-1, :-1]
        first_counts = self._data.rows - np.bincount(self._owners, counts)[self._owners]
        start = np.zeros(len(self._row))  # the variables as if independent
        start[: len(counts)] = np.log((counts + 1) / (first_counts + 1))
        return ascend(self.evaluate, start, penalty, None, self._guess(penalty), self.curvature)

    @cached_property
    def _moments(self) -> Floats:
        """(U + 1, U + 1) how many rows have each pair of features."""
        return np.asarray(sum(features @ features.T for features in self._blocks()))

    def _guess(self, penalty: float) -> Solver:
        """Invert the Hessian that linear regressions would have, on a complete graph.

        With the features centred, that Hessian takes symmetric coefficients W to D W C + C W D,
        where C is the features' covariance and D is each variable's given the rest. The
        eigenvectors of C against D make it diagonal.
        """
        rows, size = self._data.rows, len(self._owners)
        means = self._moments[-1, :-1] / rows
        # One more row's worth of variance keeps a constant or repeated column invertible.
        covariance = (self._moments[:-1, :-1] + np.eye(size)) / rows - np.outer(means, means)
        precision = np.linalg.inv(covariance) * (self._owners[:, None] == self._owners)
        conditional = np.linalg.inv(precision)
        values, vectors = eigh(covariance, conditional)
        lengths = (vectors**2).sum(axis=0)
        scales = rows * np.add.outer(values, values) + penalty * np.outer(lengths, lengths)
        of_intercepts = np.linalg.inv(rows * conditional + penalty * np.eye(size))
        uncentre = self._uncentring(means)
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

    def _uncentring(self, means: Floats) -> sparse.csr_array:
        """(P, P) from the parameters for centred features to the usual. Only intercepts differ."""
        indicator, feature = np.nonzero(self._places[:, :-1] >= 0)
        entries = means[feature], (indicator, self._places[indicator, feature])
        count = len(self._row)
        return sparse.eye_array(count, format="csr") - sparse.csr_array(entries, (count, count))

    def curvature(self, parameters: Floats, penalty: float) -> Generator[int, None, Solver | None]:
        # The Hessian has a block for each pair of one variable's indicators.
        left, right = np.nonzero(np.triu(self._owners[:, None] == self._owners))
        width, count = self._places.shape[1], len(parameters)
        if 8 * len(left) * (width**2 + 3 * BLOCK_ROWS) > self._budget.memory:
            return None
        blocks = yield from self._hessian_blocks(parameters, left, right)
        pairs = list(zip(left, right, blocks, strict=True))
        pairs += [(other, one, block) for one, other, block in pairs if one != other]
        # Here and below, a last row takes what falls where there is no edge.
        if count <= MAX_DENSE:
            hessian = np.zeros((count + 1, count + 1))
            for one, other, block in pairs:
                hessian[np.ix_(self._places[one], self._places[other])] += block
            return solver_of(hessian[:-1, :-1], penalty)

        def times(columns: Floats) -> Floats:
            padded = np.vstack((columns, np.zeros_like(columns[:1])))
            images = penalty * padded
            for one, other, block in pairs:
                images[self._places[one]] += block @ padded[self._places[other]]
            return images[:-1]

        return partial(conjugate_gradients, times, self._guess(penalty))

    def _hessian_blocks(
        self, parameters: Floats, left: Integers, right: Integers
    ) -> Generator[int, None, Floats]:
        """Return (pairs, U + 1, U + 1) the features' products, weighted by a pair's covariance."""
        coefficients, width = self._coefficients(parameters), self._places.shape[1]
        blocks = np.zeros((len(left), width, width))
        for features in self._blocks():
            chances = features[:-1] - self._residuals(coefficients, features)[1]
            weights = (chances[left] * ((left == right)[:, None] - chances[right])).T.copy()
            by_row = features.T.copy()
            for feature in range(width):  # only the rows that have it add anything
                rows = np.flatnonzero(features[feature])
                blocks[:, feature, feature:] += weights[rows].T @ by_row[rows, feature:]
            yield STRETCH
        for block in blocks:
            block += np.triu(block, 1).T
        return blocks

    def scores(self, parameters: Floats, rows: Integers, groups: Integers) -> Floats:
        coefficients, order = self._coefficients(parameters), np.argsort(groups, kind="stable")
        scores = np.zeros((groups.max() + 1, len(parameters) + 1))
        for first in range(0, len(rows), BLOCK_ROWS):
            chosen = order[first : first + BLOCK_ROWS]
            features = self._features(self._data.columns[:, rows[chosen]])
            residuals = self._residuals(coefficients, features)[1]
            _add_scores(residuals, features, groups[chosen], self._places, scores)
        return np.ascontiguousarray(scores[:, :-1].T)


@kernel
def _fill_features(columns: Columns, first: Integers, features: Floats) -> None:
    for variable in range(len(columns)):
        for indicator in range(first[variable], first[variable + 1]):
            state = indicator - first[variable] + 1
            for row in range(columns.shape[1]):
                features[indicator, row] = columns[variable, row] == state
    features[-1] = 1.0


@kernel(fastmath={"contract"})
def _logits_to_residuals(work: Floats, features: Floats, first: Integers) -> float:
    """Overwrite the logits (U, rows), and return the sum of the seen states' log probabilities."""
    rows = work.shape[1]
    values, largest, totals = np.zeros(rows), np.empty(rows), np.empty(rows)
    for variable in range(len(first) - 1):
        own = range(first[variable], first[variable + 1])
        largest[:] = 0.0  # the first state's logit
        for indicator in own:
            for row in range(rows):
                largest[row] = max(largest[row], work[indicator, row])
                values[row] += features[indicator, row] * work[indicator, row]
        for row in range(rows):
            totals[row] = lane_exp(-largest[row])
        for indicator in own:
            for row in range(rows):
                work[indicator, row] = lane_exp(work[indicator, row] - largest[row])
                totals[row] += work[indicator, row]
        for row in range(rows):
            values[row] -= largest[row] + lane_log(totals[row])
        for indicator in own:
            for row in range(rows):
                work[indicator, row] = features[indicator, row] - work[indicator, row] / totals[row]
    return values.sum()


@kernel
def _add_scores(
    residuals: Floats, features: Floats, groups: Integers, places: Integers, scores: Floats
) -> None:
    """The rows are sorted by group."""
    residuals, features = residuals.T.copy(), features.T.copy()
    start = 0
    for end in range(1, len(groups) + 1):
        if end == len(groups) or groups[end] != groups[start]:
            slopes, own = residuals[start:end].T @ features[start:end], scores[groups[start]]
            for indicator in range(places.shape[0]):
                for feature in range(places.shape[1]):
                    own[places[indicator, feature]] += slopes[indicator, feature]
            start = end
