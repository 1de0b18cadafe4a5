"""Marginal MAP of a few variables in a model too wide for exact sums: the mode of their joint."""

from dataclasses import replace
from math import hypot, log

import numpy as np
from numpy.random import SeedSequence

from harness.diagnostics.codes import Code
from harness.estimate import Doubt, Estimate, Explanation, Floats
from harness.kernels.elimination.junction_tree import finish
from harness.methods.discrete.auto import Auto
from harness.methods.discrete.decoding.marginal_bound import BOUND_SHARE, upper_bound
from harness.methods.discrete.exact.explanations import Maximisation, as_proven, listing
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.numbers import Count
from harness.problems.tasks import JOINT, MARGINAL_MAP
from harness.running import driver
from harness.running.budget import Budget
from harness.running.costs import sweep_operations
from harness.running.method import Guarantee, Method, Run

LOG2_MAX_CELLS = 12  # with more, a sampler seldom draws the best one often enough to tell it
MAX_LOSS = 0.1  # in nats: a rival that may be better by less is as good an answer


class JointRanking(Method[DiscreteProblem]):
    """Estimates the joint of the asked variables, and takes its largest cells."""

    name = "joint-ranking"
    guarantee = Guarantee.CONSISTENT
    tasks = ("marginal-map",)

    max_table: Count | None = None

    def declines(self, problem: DiscreteProblem) -> str | None:
        is_small = np.log2(problem.graph.cardinality[problem.is_asked]).sum() <= LOG2_MAX_CELLS
        return None if problem.task == MARGINAL_MAP and is_small else "the joint is too large"

    def start(self, problem: DiscreteProblem, budget: Budget, seed: SeedSequence) -> Run:
        return _Ranking(problem, budget, seed, self.max_table)


class _Ranking(Run):
    def __init__(
        self, problem: DiscreteProblem, budget: Budget, seed: SeedSequence, max_table: int | None
    ) -> None:
        goal = Maximisation.of(problem, budget)
        view, operations = goal.simplified, budget.operations(sweep_operations(problem.graph))
        limits = BOUND_SHARE * operations, budget.memory, max_table, seed
        bound = finish(upper_bound(view.graph, goal.is_summed, *limits))
        self._bound = view.log_constant + min(bound, goal.crude_bound)
        self._problem, joint = problem, replace(problem, task=JOINT, top=1)
        self._run = driver.start(Auto(max_table=max_table), joint, budget, seed)

    def advance(self, spent: float) -> None:
        self._run.advance(spent)
        self.samples, self.finished = self._run.samples, self._run.finished

    def estimate(self) -> Estimate:
        problem, joint = self._problem, self._run.estimate()
        assert joint.values is not None
        ranked = np.argsort(-joint.values, kind="stable")
        cells = ranked[joint.values[ranked] > 0][: problem.top]
        assignments = np.full((len(cells), len(problem.free)), -1)
        shape = problem.graph.cardinality[problem.is_asked]
        assignments[:, problem.is_asked] = np.column_stack(np.unravel_index(cells, shape))
        if joint.exact and joint.log_evidence is not None:
            values = (np.log(joint.values[cells]) + joint.log_evidence).tolist()
            found = listing(problem, list(map(Explanation, assignments, values)))
            return replace(as_proven(problem, found), answered_by=joint.answered_by)
        found = listing(problem, [Explanation(states, np.nan) for states in assignments])
        errors = np.zeros(len(ranked)) if joint.standard_errors is None else joint.standard_errors
        return replace(
            found,
            upper_bound=self._bound,
            doubts=(*joint.doubts, *_doubts(joint.values[ranked], errors[ranked])),
            notes=(_note(joint, joint.values[ranked[0]], errors[ranked[0]]),),
            details={
                "probabilities": joint.values[cells].tolist(),
                "standard_errors": errors[cells].tolist(),
            },
            answered_by=joint.answered_by,
        )


def _note(joint: Estimate, chance: float, error: float) -> str:
    note = (
        "No exact sum over the other variables fits the budget, so no log value is given, and "
        "nothing is proven best. The answer comes from an estimate of the asked variables' joint, "
        f"in which the first has probability {chance:.3g} ± {error:.2g}"
    )
    if joint.doubts or joint.log_evidence is None or joint.log_evidence_standard_error is None:
        return f"{note}."
    log_error = hypot(error / chance, joint.log_evidence_standard_error)
    return (
        f"{note}, and so a log value of {log(chance) + joint.log_evidence:.6g} ± {log_error:.2g}."
    )


def _doubts(chances: Floats, errors: Floats) -> tuple[Doubt, ...]:
    rival = (chances + 2 * errors)[1:].max(initial=0)
    if rival <= np.exp(MAX_LOSS) * (chances[0] - 2 * errors[0]):
        return ()
    text = "The draws cannot tell the best assignment from its rivals. Try a larger budget."
    return (Doubt(Code.TOO_SHORT, text),)
