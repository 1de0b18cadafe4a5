"""The pseudo-likelihood of a pairwise model whose variables have many neighbours.

Hardly two rows then agree on a neighbourhood, so counting contexts gains nothing. Instead all the
variables' logistic regressions are worked out together, on a block of rows at a time.

There are U indicators, one for each state but a variable's first. The U + 1 features are those and
a constant. The first U parameters are the intercepts, and each of the rest is in two regressions.
"""

from collections.abc import Generator, Iterator
from functools import cached_property, partial
from itertools import combinations_with_replacement, compress, pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from harness.estimate import Floats, Integers
from harness.kernels.compiler import kernel
from harness.kernels.elimination.neighbours import neighbours_of
from harness.kernels.numerics.elementary import lane_exp, lane_log
from harness.methods.learning.ascent import ascend
from harness.methods.learning.learner import STRETCH
from harness.methods.learning.likelihood import Objective
from harness.methods.learning.linear import MAX_DENSE, Solver, conjugate_gradients, solver_of
from harness.problems.discrete.factors import owners_of, starts_by, starts_of
from harness.problems.learning.problem import Columns, Dataset
from harness.running.budget import Budget

BLOCK_CELLS = 500_000  # indicators times rows, so that a block stays in the cache
MIN_BLOCK_ROWS, MAX_BLOCK_ROWS = 100, 2000  # vector instructions and BLAS gain no more beyond
MIN_CONTEXTS, MIN_CONTEXTS_PER_ROW = 100, 0.05  # of a variable; with fewer, counting is quicker


def suits_regressions(data: Dataset) -> bool:
    """Tell whether the model is pairwise, and its many contexts come from many neighbours."""
    states = data.structure.tables.cardinality
    first, neighbours = neighbours_of(data.structure.tables)
    if len(data.structure.terms[-1]) != 2 or len(neighbours) < states.sum():
        return False
    log_spans = np.bincount(owners_of(first), np.log(states[neighbours]), len(states))
    rows = max(data.rows, MIN_CONTEXTS / MIN_CONTEXTS_PER_ROW)
    return bool(np.exp(np.minimum(log_spans - np.log(rows), 0)).mean() > MIN_CONTEXTS_PER_ROW)


class Links(NamedTuple):
    """The features in each indicator's regression, in order, and the parameter of each."""

    first: Integers  # (U + 1,) into the other two
    feature: Integers
    parameter: Integers


class Block(NamedTuple):
    """What two indicators of one variable add to the Hessian. A place of -1 is to be dropped."""

    rows: Integers
    columns: Integers
    entries: Floats


class Regressions(Objective):
    def __init__(self, data: Dataset, budget: Budget) -> None:
        self._data, self._budget, terms = data, budget, data.structure.parameters
        self._first = starts_of(terms.cardinality)  # of each variable's indicators
        self._owners, self._size = owners_of(self._first), int(self._first[-1])
        size = self._size
        self._block_rows = min(max(BLOCK_CELLS // size, MIN_BLOCK_ROWS), MAX_BLOCK_ROWS)
        # Each parameter joins an indicator, its row, to a feature, its column.
        term = owners_of(terms.first_entry)
        is_edge = np.diff(terms.first_arc)[term] == 2
        one, other = terms.scope[terms.first_arc[term]], terms.scope[terms.first_arc[term + 1] - 1]
        width = np.where(is_edge, terms.cardinality[other], 1)
        down, across = np.divmod(np.arange(len(term)) - terms.first_entry[term], width)
        self._row = self._first[one] + down
        self._column = np.where(is_edge, self._first[other] + across, size)
        indicator = np.concatenate((self._row, self._column[size:]))
        feature = np.concatenate((self._column, self._row[size:]))
        parameter = np.concatenate((np.arange(len(term)), np.arange(size, len(term))))
        order = np.lexsort((feature, indicator))
        self._links = Links(starts_by(indicator, size), feature[order], parameter[order])

    def _features(self, columns: Columns) -> Floats:
        features = np.empty((self._size + 1, columns.shape[1]))
        _fill_features(np.ascontiguousarray(columns), self._first, features)
        return features

    def _feature_blocks(self) -> Iterator[Floats]:
        for first in range(0, self._data.rows, self._block_rows):
            yield self._features(self._data.columns[:, first : first + self._block_rows])

    def _logits(self, parameters: Floats, features: Floats) -> Floats:
        return _linked_sums(self._links, parameters, features)

    def _add_gradient(self, residuals: Floats, features: Floats, gradient: Floats) -> None:
        _add_linked_products(self._links, residuals, features, gradient)

    def _residuals(self, parameters: Floats, features: Floats) -> tuple[float, Floats]:
        """Return these rows' log pseudo-likelihood, and each indicator less its probability."""
        work = self._logits(parameters, features)
        return _logits_to_residuals(work, features, self._first), work

    def evaluate(self, parameters: Floats) -> tuple[float, Floats]:
        total, gradient = 0.0, np.zeros(len(parameters))
        for features in self._feature_blocks():
            value, residuals = self._residuals(parameters, features)
            total += value
            self._add_gradient(residuals, features, gradient)
        return total, gradient

    @cached_property
    def _means(self) -> Floats:
        """(U,) the share of the rows that have each indicator."""
        counts = [features[:-1].sum(axis=1) for features in self._feature_blocks()]
        return np.sum(counts, axis=0) / self._data.rows

    def _shares(self) -> tuple[Floats, Floats]:
        """Return (U,) each indicator's share of the rows, and its first state's. None is zero."""
        rows = self._data.rows
        firsts = 1 - np.bincount(self._owners, self._means)[self._owners]
        return (rows * self._means + 1) / (rows + 1), (rows * firsts + 1) / (rows + 1)

    def maximise(self, penalty: float) -> Generator[int, None, Floats]:
        start = np.zeros(len(self._row))  # the variables as if independent
        start[: self._size] = np.log(np.divide(*self._shares()))
        return ascend(self.evaluate, start, penalty, None, self._guess(penalty), self.curvature)

    def _guess(self, penalty: float) -> Solver:
        """Invert the Hessian that independent variables would have.

        With the features centred, it has a block for each edge: the Kronecker product of the two
        variables' covariances.
        """
        by_row = self._precisions(self._row, self._column)
        by_column = self._precisions(self._column, self._row)
        uses = self._data.rows * np.bincount(self._links.parameter)  # in rows of regressions
        # This lets the penalty in exactly for binary variables, and roughly for others.
        scales = (uses + penalty * by_row.diagonal() * by_column.diagonal()) ** -0.5
        outer = self._uncentring() @ sparse.diags_array(scales)
        return lambda slopes: outer @ (by_row @ (by_column @ (outer.T @ slopes)))

    def _precisions(self, along: Integers, fixed: Integers) -> sparse.csr_array:
        """(P, P) the inverse covariance of a variable's indicators, along one side of each edge."""
        shares, firsts = self._shares()
        owners = np.append(self._owners, -1)  # the constant has a precision of 1
        _, line = np.unique(owners[along] * len(owners) + fixed, return_inverse=True)
        roots = np.append(firsts**-0.5, 0.0)[along]
        lines = sparse.csr_array((roots, (np.arange(len(line)), line)))
        return sparse.diags_array(1 / np.append(shares, 1.0)[along]) + lines @ lines.T

    def _uncentring(self) -> sparse.csr_array:
        """(P, P) from the parameters for centred features to the usual. Only intercepts differ."""
        first, feature, parameter = self._links
        entries = np.append(self._means, 0.0)[feature], (owners_of(first), parameter)
        count = len(self._row)
        return sparse.eye_array(count, format="csr") - sparse.csr_array(entries, (count, count))

    def curvature(self, parameters: Floats, penalty: float) -> Generator[int, None, Solver | None]:
        # The Hessian has a block for each pair of one variable's indicators.
        spans = pairwise(self._first.tolist())
        pairs = [pair for span in spans for pair in combinations_with_replacement(range(*span), 2)]
        left, right = np.array(pairs).T
        if 8 * (self._block_widths()[left] ** 2 + 3 * self._block_rows).sum() > self._budget.memory:
            return None
        blocks = yield from self._hessian_blocks(parameters, left, right)
        mirrored = compress(blocks, left != right)
        blocks += [Block(columns, rows, entries) for rows, columns, entries in mirrored]
        return self._solver(blocks, penalty)

    def _solver(self, blocks: list[Block], penalty: float) -> Solver:
        # In both ways, an extra last row takes what is to be dropped.
        if (count := len(self._row)) <= MAX_DENSE:
            hessian = np.zeros((count + 1, count + 1))
            for rows, columns, entries in blocks:
                hessian[np.ix_(rows, columns)] += entries
            return solver_of(hessian[:-1, :-1], penalty)

        def times(vectors: Floats) -> Floats:
            padded = np.vstack((vectors, np.zeros_like(vectors[:1])))
            images = penalty * padded
            for rows, columns, entries in blocks:
                images[rows] += entries @ padded[columns]
            return images[:-1]

        return partial(conjugate_gradients, times, self._guess(penalty))

    def _block_widths(self) -> Integers:
        return np.diff(self._links.first)

    def _covariances(
        self, parameters: Floats, features: Floats, left: Integers, right: Integers
    ) -> Floats:
        """Return (pairs, rows) the covariance of each pair of indicators, given the neighbours."""
        chances = features[:-1] - self._residuals(parameters, features)[1]
        return chances[left] * ((left == right)[:, None] - chances[right])

    def _hessian_blocks(
        self, parameters: Floats, left: Integers, right: Integers
    ) -> Generator[int, None, list[Block]]:
        """Each holds the products of a variable's features, weighted by a pair's covariance."""
        first, feature, parameter = self._links
        used, places = np.split(feature, first[1:-1]), np.split(parameter, first[1:-1])
        sums = [np.zeros((width, width)) for width in self._block_widths()[left]]
        for features in self._feature_blocks():
            covariances = self._covariances(parameters, features, left, right)
            for indicator, weights, entries in zip(left, covariances, sums, strict=True):
                own = features[used[indicator]]
                entries += (own * weights) @ own.T
            yield STRETCH
        pairs = zip(left, right, sums, strict=True)
        return [Block(places[one], places[other], entries) for one, other, entries in pairs]

    def scores(self, parameters: Floats, rows: Integers, groups: Integers) -> Floats:
        order = np.argsort(groups, kind="stable")  # so that a group's scores stay in the cache
        scores = np.zeros((groups.max() + 1, len(parameters)))
        for first in range(0, len(rows), self._block_rows):
            chosen = order[first : first + self._block_rows]
            features = self._features(self._data.columns[:, rows[chosen]])
            residuals = self._residuals(parameters, features)[1]
            _add_scores(self._links, residuals, features, groups[chosen], scores)
        return np.ascontiguousarray(scores.T)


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


@kernel(fastmath={"contract"})
def _linked_sums(links: Links, parameters: Floats, features: Floats) -> Floats:
    logits = np.zeros((len(features) - 1, features.shape[1]))
    for indicator in range(len(logits)):
        own = logits[indicator]
        for link in range(links.first[indicator], links.first[indicator + 1]):
            weight, values = parameters[links.parameter[link]], features[links.feature[link]]
            for row in range(len(own)):
                own[row] += weight * values[row]
    return logits


@kernel(fastmath={"contract", "reassoc"})
def _add_linked_products(
    links: Links, residuals: Floats, features: Floats, gradient: Floats
) -> None:
    for indicator in range(len(residuals)):
        own = residuals[indicator]
        for link in range(links.first[indicator], links.first[indicator + 1]):
            total, values = 0.0, features[links.feature[link]]
            for row in range(len(own)):
                total += own[row] * values[row]
            gradient[links.parameter[link]] += total


@kernel(fastmath={"contract", "reassoc"})
def _add_scores(
    links: Links, residuals: Floats, features: Floats, groups: Integers, scores: Floats
) -> None:
    """The rows are sorted by group."""
    start = 0
    for end in range(1, len(groups) + 1):
        if end == len(groups) or groups[end] != groups[start]:
            rows, own = slice(start, end), scores[groups[start]]
            _add_linked_products(links, residuals[:, rows].copy(), features[:, rows].copy(), own)
            start = end
