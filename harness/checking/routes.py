"""The methods that can give a second opinion, in the order in which they are asked."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import SeedSequence

from harness.kernels.elimination.order_search import LOG_HOPELESS, find_order
from harness.methods.registry import find_class
from harness.problems.continuous.problem import ContinuousProblem
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.problem import Problem
from harness.problems.tasks import JOINT, MAP, MARGINAL_MAP, MARGINALS, SMOOTHING, Kind, Pair
from harness.running.method import Guarantee, Method, Trait


class Routes(NamedTuple):
    exact: tuple[str, ...]  # up to rounding, or to the step of a grid
    approximate: tuple[str, ...]  # of different families, the one that misses least first


_OF_NETWORKS = Routes(
    ("exact",),
    (
        "mini-bucket-importance",
        "compressed-elimination",
        "parallel-tempering",
        "block-gibbs",
        "likelihood-weighting",
    ),
)
ROUTES: dict[Pair, Routes] = {
    (Kind.NETWORK, MARGINALS): _OF_NETWORKS,
    (Kind.NETWORK, JOINT): _OF_NETWORKS,
    (Kind.NETWORK, MAP): Routes(("exact",), ("neighbourhood-search",)),
    (Kind.NETWORK, MARGINAL_MAP): Routes(("exact",), ("neighbourhood-search",)),
    (Kind.DENSITY, MARGINALS): Routes(
        ("closed-form", "quadrature"),
        ("sequential-monte-carlo", "importance", "metropolis-hastings", "nuts"),
    ),
    (Kind.TIME_SERIES, MARGINALS): Routes(
        ("kalman-filter", "forward-algorithm", "grid-filter"), ("particle-filter",)
    ),
    (Kind.TIME_SERIES, SMOOTHING): Routes(
        ("kalman-smoother", "forward-backward", "grid-smoother"), ("particle-smoother",)
    ),
}


def routes_for(problem: Problem) -> Routes:
    routes = ROUTES.get((problem.kind, problem.task), Routes((), ()))
    if isinstance(problem, ContinuousProblem) and "nuts" in routes.approximate:
        from harness.methods.continuous.mcmc.starts import is_searched

        # The others rest on a Laplace fit, which in a large hierarchy is slow and misleads.
        return routes if is_searched(problem.model) else routes._replace(approximate=("nuts",))
    return routes


def family_of(method: Method) -> object:
    """Methods of one family look for the mass in the same way, and so miss the same modes."""
    if Trait.TEMPERED in method.traits:
        return "tempering"
    if Trait.BOUNDS in method.traits and method.guarantee is Guarantee.CONSISTENT:
        return "elimination"
    if Trait.WEIGHTS in method.traits:
        return "weighting"
    return "local moves" if Trait.STEP in method.traits else type(method)


def methods_named(names: tuple[str, ...], problem: Problem) -> Iterator[Method]:
    """Import each only when its turn comes."""
    for name in names:
        if name == "closed-form":
            from harness.checking.closed_form import ClosedForm

            yield ClosedForm()
        elif found := find_class(name, problem.kind, problem.task):
            yield found()


def as_on_a_wide_model(route: Method, problem: Problem) -> Method:
    """Allow tables of half the model's width, or elimination would be exact under another name."""
    if not isinstance(problem, DiscreteProblem) or "max_table" not in route.option_names():
        return route
    graph = problem.graph
    order = find_order(graph, 0.0, SeedSequence(0))
    least = np.diff(graph.first_entry).max(initial=graph.cardinality.max(initial=1))
    entries = max(least, np.exp(min(order.log_largest, LOG_HOPELESS) / 2))
    return route.model_copy(update={"max_table": int(entries)})
