"""Noisy-MAX gates rewritten as chains in one order of the causes, for marginal MAP."""

from dataclasses import replace

import numpy as np

from harness.estimate import Flags, Integers
from harness.kernels.search.simplify import Simplified, simplify
from harness.methods.discrete.noisy.reassociation import Reassociated
from harness.methods.discrete.noisy.structure import find_structure
from harness.problems.discrete.problem import DiscreteProblem


def as_chains(problem: DiscreteProblem, maximised: Flags) -> tuple[Simplified, Integers] | None:
    """Return the new graph, and each of its variables' turn in a sweep through the causes.

    The view leads back to the problem's variables, which are followed by the chains' own.
    """
    # A gate's variable is dropped unless something bears on it, so these get even likelihoods.
    graph, model = problem.graph, problem.model
    even = {int(v): np.ones(len(model.states[v])) for v in problem.free[maximised]}
    ones = graph.singles(np.zeros(problem.first_state[-1])).subset(maximised)
    marked = replace(
        problem, graph=graph.joined(ones), likelihoods=even | dict(problem.likelihoods)
    )
    if not (structure := find_structure(marked)):
        return None
    chains = Reassociated(marked, structure)
    view = simplify(replace(problem, graph=chains.graph, log_constant=structure.log_constant))
    return view, np.argsort(chains.sweep().variables)[view.variables]
