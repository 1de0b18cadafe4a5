"""Exact answers from a structure that is found in the tables, after the evidence is sliced out.

So a generator hands over nothing but its tables, and evidence that spoils the structure is noticed.
"""

from collections.abc import Callable
from math import log

import numpy as np
from numpy.random import SeedSequence

from harness.errors import Declined
from harness.estimate import Estimate, Truth
from harness.kernels.elimination.order_search import find_order
from harness.kernels.search.simplify import Simplified, simplify
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.tasks import MARGINALS
from harness.running.budget import Budget
from harness.truth.finding import Finding, probability_truth
from harness.truth.wide import planar
from harness.truth.wide.counts import sum_over_counts
from harness.truth.wide.low_rank import low_rank_spins
from harness.truth.wide.pairwise import Unstructured, is_pairwise

NARROW_TABLE = 2**20  # up to this, elimination is quick, and two routes confirm each other
ROUTES: dict[str, tuple[Callable[[Simplified, Budget], Estimate], float]] = {
    "a sum over the counts of states": (sum_over_counts, Truth.precision),
    "a Gaussian integral over couplings of low rank": (low_rank_spins, Truth.precision),
    "the Pfaffian of planar spins": (planar.planar_spins, planar.PRECISION),
}


def may_have_structure(problem: DiscreteProblem) -> bool:
    graph = problem.graph
    is_large = bool(np.log(graph.cardinality).sum() > log(NARROW_TABLE))
    return problem.task == MARGINALS and is_pairwise(graph) and is_large


def by_structure(problem: DiscreteProblem, seconds: float, memory: int) -> Finding:
    """Where there is no truth, give a reason only if the structure was there."""
    view, cap = simplify(problem), log(NARROW_TABLE)
    if find_order(view.graph, 0.0, SeedSequence(0), log_cap=cap).log_largest <= cap:
        return Finding(None)
    reasons = []
    for origin, (route, precision) in ROUTES.items():
        try:
            found = route(view, Budget(seconds=seconds, memory=memory))
        except Unstructured:
            continue
        except Declined as reason:
            reasons.append(f"{origin}: {reason}")
            continue
        truth = Truth(
            origin=origin, values=found.values, precision=precision, log_evidence=found.log_evidence
        )
        return Finding(probability_truth(truth))
    return Finding(None, "; ".join(reasons))
