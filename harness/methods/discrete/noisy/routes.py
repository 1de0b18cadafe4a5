"""The exact routes for a network of noisy-MAX gates, and whether one fits a budget."""

from contextlib import suppress
from math import inf
from typing import NamedTuple

from harness.errors import Declined
from harness.estimate import Estimate, Floats
from harness.kernels.elimination.junction_tree import Work
from harness.methods.discrete.exact.planning import Planner
from harness.methods.discrete.noisy.reassociation import Reassociated
from harness.methods.discrete.noisy.structure import NONE, find_structure
from harness.methods.discrete.noisy.summation import Summation, TooCostly
from harness.methods.discrete.noisy.two_layer import as_two_layer
from harness.problems.discrete.problem import DiscreteProblem

MIN_CAUSES = 4  # of some finding. With fewer, no order of its links is much narrower than another


class Route(NamedTuple):
    work: Work[Estimate]
    operations: float


def noisy_route(problem: DiscreteProblem, planner: Planner, to_beat: float) -> Route | None:
    """Return a route of fewer operations than `to_beat` that keeps the planner's limits."""
    if not (structure := find_structure(problem)) or not any(
        sum(link.cause != NONE for link in finding.links) >= MIN_CAUSES
        for finding in structure.findings
    ):
        return None
    limit = min(planner.max_operations, to_beat)
    if network := as_two_layer(problem, structure):
        with suppress(TooCostly):
            limits = limit, planner.max_bytes, planner.max_table or inf
            sums = Summation(network, problem.quantities.asked, *limits)
            details = {"route": "noisy-or", "width": sums.width, "table_bytes": sums.bytes}
            return Route(_answer(problem, sums.run(), details), sums.operations)
    chains = Reassociated(problem, structure)
    share = (limit - chains.overhead) / planner.max_operations / chains.passes
    with suppress(Declined):
        if share > 0:
            plan = planner.plan(chains.graph, share=share, first_pass=chains.sweep())
            width = int(plan.buckets.width.max())
            details = {"route": "noisy-max", "width": width, "table_bytes": plan.bytes}
            operations = chains.passes * plan.operations + chains.overhead
            return Route(_answer(problem, chains.run(plan), details), operations)
    return None


def _answer(
    problem: DiscreteProblem, work: Work[tuple[float, Floats]], details: dict[str, object]
) -> Work[Estimate]:
    log_evidence, values = yield from work
    if problem.is_directed and not problem.has_evidence:
        log_evidence = 0.0
    return Estimate(values=values, log_evidence=log_evidence, exact=True, details=details)
