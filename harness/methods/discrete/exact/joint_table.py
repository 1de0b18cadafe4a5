"""The exact joint of a few variables: a table of ones over them puts them all in one clique."""

from math import inf

import numpy as np

from harness.estimate import Estimate
from harness.kernels.elimination import junction_tree
from harness.kernels.elimination.junction_tree import Work
from harness.kernels.search.simplify import ancestral_closure, simplify
from harness.methods.discrete.exact.planning import Part, Planner
from harness.methods.discrete.kept import possible_in
from harness.problems.discrete.factors import pack_factors
from harness.problems.discrete.problem import DiscreteProblem


def joint_work(problem: DiscreteProblem, planner: Planner) -> tuple[Work[Estimate], float]:
    """Return the work and its operations, or raise Declined."""
    view = simplify(problem, ancestral_closure(problem, problem.is_asked))
    graph, asked = view.graph, np.flatnonzero(problem.is_asked[view.variables])
    if len(asked):
        ones = np.zeros(graph.cardinality[asked].prod())
        graph = graph.joined(pack_factors(graph.cardinality, [asked.tolist()], [ones]))
    part = planner.part(view._replace(graph=graph))
    return _joint(problem, part), part.plan.operations if part.plan else 0.0


def _joint(problem: DiscreteProblem, part: Part) -> Work[Estimate]:
    view, plan = part
    # The view has dropped the states that are ruled out, and the variables that have one left.
    each = np.split(possible_in(view), problem.first_state[1:-1])
    left = [each[variable] for variable in np.flatnonzero(problem.is_asked)]
    shape = [np.count_nonzero(states) for states in left]
    log_partition, found = 0.0, np.ones(1)
    if plan:
        log_partition, _, tables = yield from junction_tree.marginals(
            view.graph, plan, of_factors=True
        )
        found = tables[-np.prod(shape) :] if max(shape) > 1 else found
    if (log_evidence := log_partition + view.log_constant) == -inf:
        raise problem.impossible()
    table = np.zeros([len(states) for states in left])
    table[np.ix_(*left)] = (found / found.sum()).reshape(shape)
    is_certain = problem.is_directed and not problem.has_evidence
    return Estimate(
        values=table.ravel(), log_evidence=0.0 if is_certain else log_evidence, exact=True
    )
