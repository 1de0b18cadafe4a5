"""The methods that can give a second opinion, in the order in which they are asked."""

from collections.abc import Iterator
from typing import NamedTuple

from harness.methods.registry import find_class
from harness.problems.problem import Problem
from harness.problems.tasks import MAP, MARGINALS, Kind, Pair
from harness.running.method import Method, Trait


class Routes(NamedTuple):
    exact: tuple[str, ...]  # up to rounding, or to the step of a grid
    approximate: tuple[str, ...]  # of different families, the one that misses least first


ROUTES: dict[Pair, Routes] = {
    (Kind.NETWORK, MARGINALS): Routes(
        ("exact",),
        ("compressed-elimination", "mini-bucket-importance", "parallel-tempering", "block-gibbs"),
    ),
    (Kind.NETWORK, MAP): Routes(("exact",), ("neighbourhood-search",)),
    (Kind.DENSITY, MARGINALS): Routes(
        ("closed-form", "quadrature"),
        ("sequential-monte-carlo", "metropolis-hastings", "importance"),
    ),
    (Kind.TIME_SERIES, MARGINALS): Routes(
        ("kalman-filter", "forward-algorithm", "grid-filter"), ("particle-filter",)
    ),
}
# A method's family is the first of these traits that it has. Methods of one family miss alike.
FAMILIES = (Trait.TEMPERED, Trait.WEIGHTS, Trait.STEP)


def family_of(method: Method) -> Trait | type[Method]:
    return next((trait for trait in FAMILIES if trait in method.traits), type(method))


def methods_named(names: tuple[str, ...], problem: Problem) -> Iterator[Method]:
    """Import each only when its turn comes."""
    for name in names:
        if name == "closed-form":
            from harness.checking.closed_form import ClosedForm

            yield ClosedForm()
        elif found := find_class(name, problem.kind, problem.task):
            yield found()
