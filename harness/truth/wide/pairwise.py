"""A network whose tables each join at most two variables, as arrays."""

from typing import NamedTuple

import numpy as np

from harness.errors import Declined
from harness.estimate import Estimate, Floats, Integers
from harness.kernels.search.simplify import Simplified
from harness.problems.discrete.factors import Factors


class Unstructured(Declined):
    """The model lacks a route's structure, as most do, so users need not hear of that route."""


def is_pairwise(graph: Factors) -> bool:
    return bool(np.diff(graph.first_arc).max(initial=0) == 2)


class Pairwise(NamedTuple):
    """Log tables over V variables of K states each, with one table for each of E pairs."""

    unary: Floats  # (V, K)
    edges: Integers  # (E, 2) the lower number first
    tables: Floats  # (E, K, K)

    @classmethod
    def of(cls, graph: Factors) -> "Pairwise":
        if not is_pairwise(graph) or np.ptp(graph.cardinality):
            raise Unstructured(
                "it needs tables over pairs of variables that have equally many states"
            )
        states, arity = int(graph.cardinality[0]), np.diff(graph.first_arc)
        singles, pairs = graph.subset(arity == 1), graph.subset(arity == 2)
        unary = np.zeros((graph.variable_count, states))
        np.add.at(unary, singles.scope, singles.log_table.reshape(-1, states))
        scopes, given = pairs.scope.reshape(-1, 2), pairs.log_table.reshape(-1, states, states)
        if not np.isfinite(given).all():
            raise Unstructured("a table over a pair holds a zero")
        given = np.where((scopes[:, 0] > scopes[:, 1])[:, None, None], given.swapaxes(1, 2), given)
        keys, places = np.unique(np.sort(scopes) @ (len(unary), 1), return_inverse=True)
        edges = np.column_stack(np.divmod(keys, len(unary)))
        tables = np.zeros((len(edges), states, states))
        np.add.at(tables, places, given)
        return cls(unary, edges, tables)


class Spins(NamedTuple):
    """ln p̃(s) = constant + Σ fields[i] s[i] + Σ couplings[e] s[i] s[j], with each s = -1 or 1."""

    view: Simplified
    constant: float
    fields: Floats
    edges: Integers
    couplings: Floats

    @classmethod
    def of(cls, view: Simplified) -> "Spins":
        """Simplifying has removed the variables that a zero forces, so every field is finite."""
        unary, edges, tables = Pairwise.of(view.graph)
        if unary.shape[1] != 2:
            raise Unstructured("it needs variables of two states")
        (a, b), (c, d) = tables.transpose(1, 2, 0)
        fields = (unary[:, 1] - unary[:, 0]) / 2
        # Grouped so that a table which favours neither state gives a field of exactly 0.
        np.add.at(fields, edges.T, [((d - a) + (c - b)) / 4, ((d - a) - (c - b)) / 4])
        constant = view.log_constant + unary.sum() / 2 + tables.sum() / 4
        return cls(view, float(constant), fields, edges, ((a + d) - (b + c)) / 4)

    def answer(self, marginals: Floats, log_sum: float) -> Estimate:
        """Take (V, 2) the marginals, and ln Z without the constant."""
        values = self.view.marginals(marginals.ravel())
        return Estimate(values=values, log_evidence=self.constant + log_sum, exact=True)
