"""The laws that well-known bugs draw from, so that a failure can name its likely cause."""

from collections.abc import Iterator

import numpy as np

from harness.estimate import Floats
from harness.verification.cases import Joint

MATCH = 0.35  # a law matches when it leaves no more than this share of the distance unexplained
MAX_UNEXPLAINED = 0.05  # and no more than this in all, which is a short run's noise
FIRST_STATES = 4  # the most that a variable has in the smaller cases
OUT_OF_PROPORTION = 0.2  # several times the noise of the last round, for a state above RARE
RARE = 0.005


def likely_cause(joint: Joint, seen: Floats) -> str | None:
    limit = min(MATCH * np.abs(seen - joint.law).sum(), MAX_UNEXPLAINED)
    laws = {cause: law / law.sum() for cause, law in _wrong_laws(joint, seen) if law.sum() > 0}
    distances = {cause: np.abs(seen - law).sum() for cause, law in laws.items()}
    # Causes may share a law, and the simpler stand first.
    nearest = min(distances.values())
    return next((c for c, d in distances.items() if d <= min(limit, 1.5 * nearest)), None)


def late_states(joint: Joint, seen: Floats) -> str | None:
    """Tell where the worst marginal goes wrong, if its first states keep their proportions."""
    pairs = [
        (np.bincount(each, joint.law), np.bincount(each, seen)) for each in joint.assignments.T
    ]
    worst = int(np.argmax([np.abs(true - drawn).sum() for true, drawn in pairs]))
    true, drawn = pairs[worst]
    if len(true) <= FIRST_STATES or true.min() < RARE or not drawn[:2].all():
        return None
    start = f"Of the {len(true)} states of {joint.problem.quantities.variables[worst]}"
    if (count := len(np.trim_zeros(drawn, "b"))) < len(true):
        return f"{start}, none after the first {count} is drawn."
    ratios = drawn / true / (drawn[:2].sum() / true[:2].sum())
    if (count := int(np.argmax(np.abs(ratios - 1) > OUT_OF_PROPORTION))) >= FIRST_STATES:
        return f"{start}, the first {count} are in the right proportions, and the next is not."
    return None


def _wrong_laws(joint: Joint, seen: Floats) -> Iterator[tuple[str, Floats]]:
    problem, law = joint.problem, joint.law
    if problem.is_directed:
        yield from _directed_laws(joint, seen)
    yield "every state equally often: the tables are ignored", np.ones(len(law))
    is_last = (joint.assignments == np.array(joint.shape) - 1).any(1)
    if seen[is_last].sum() == 0:
        yield "a law in which no variable takes its last state", seen
    entries = problem.first_state[:-1] + joint.assignments
    yield (
        "the right marginals with no dependence: variables are drawn apart, or all updated at once",
        joint.marginals(law)[entries].prod(1),
    )
    yield "the posterior squared: some factor is counted twice", law**2
    is_neighbour = (joint.assignments[:, None] != joint.assignments).sum(2) == 1
    yield (
        "a chain's moves alone: a rejected move must count the old state again",
        (is_neighbour * np.minimum(law, law[:, None])).sum(1),
    )


def _directed_laws(joint: Joint, seen: Floats) -> Iterator[tuple[str, Floats]]:
    problem, factors = joint.problem, joint.problem.model.factors
    full = np.empty((len(joint.law), factors.variable_count), np.int64)
    full[:, problem.free] = joint.assignments
    full[:, list(problem.evidence)] = list(problem.evidence.values())
    tables = [np.exp(factors.log_table_of(factor)) for factor in range(factors.factor_count)]
    indices = [tuple(full[:, factors.scope_of(factor)].T) for factor in range(len(tables))]
    terms = np.array([table[index] for table, index in zip(tables, indices, strict=True)])
    clamped, weights = terms[problem.free].prod(0), terms[list(problem.evidence)].prod(0)
    yield (
        "the prior, with the evidence only clamped: the weights are dropped, or the Markov "
        "blanket lacks the children",
        clamped,
    )
    yield "squared weights: the evidence is counted twice", clamped * weights**2
    for variable in problem.evidence:
        yield (
            f"a posterior without the evidence on {problem.model.variables[variable]}",
            np.delete(terms, variable, axis=0).prod(0),
        )
    # Reading a table's rows with the first parent fastest, not the last.
    misread = [
        table.reshape(*table.shape[-2::-1], table.shape[-1])[(*index[-2::-1], index[-1])]
        for table, index in zip(tables, indices, strict=True)
    ]
    yield "a network whose tables have their parents in the reverse order", np.prod(misread, axis=0)
    away = clamped - joint.law
    share = (seen - joint.law) @ away / max(float(away @ away), 1e-12)
    if 0 < share < 1 - MATCH:
        yield (
            f"the posterior with {share:.1%} of the prior mixed in, as when weights or an "
            "acceptance ratio are too flat",
            joint.law + share * away,
        )
