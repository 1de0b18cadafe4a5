"""A two-layer noisy-OR network, by a table of which positive findings the causes have explained.

It shares no code with `exact`, which it confirms, and is far plainer and slower. Each marginal is a
ratio of two sums over the causes that differ in a few causes' weights.
"""

from typing import NamedTuple

import numpy as np

from harness.errors import Declined
from harness.estimate import Estimate, Floats, Integers
from harness.problems.discrete.model import DiscreteModel
from harness.problems.discrete.problem import DiscreteProblem
from harness.running.costs import OPERATIONS_PER_SECOND

PRESENT, ABSENT = 0, 1  # the order of states in GeNIe's noisy-MAX nodes and in `diagnosis`
MAX_MISFIT = 1e-11  # as a share of any entry, which is rounding
MAX_CELLS = 10**7  # variables times causes
BYTES_PER_ENTRY = 200  # the recursion holds a table at each of its levels
PASS_OVERHEAD = 6000  # NumPy's, in entries of the table
NO_GATES = "it is no two-layer noisy-OR network"
MIN_SUM = 1e-250  # the table holds plain probabilities


class _Network(NamedTuple):
    """A cause counts as a finding that is absent just when it is. The last cause is the leak."""

    causes: Integers  # (C,) the model's variables
    weights: Floats  # (C + 1, 2) of each cause's states
    fails: Floats  # (V, C + 1) the chance that a cause, if present, leaves a variable absent


def noisy_or_answer(problem: DiscreteProblem, seconds: float, memory: int) -> Estimate:
    if problem.likelihoods:
        raise Declined("it takes no soft evidence")
    causes, weights, fails = _network(problem.model)
    seen = np.full(len(fails), -1)
    seen[list(problem.evidence)] = list(problem.evidence.values())
    weights[:-1, ABSENT] *= seen[causes] != PRESENT
    weights[:, PRESENT] *= fails[seen == ABSENT].prod(axis=0)
    seen[causes] = -1
    positive, asked = fails[seen == PRESENT], problem.free[problem.is_asked]
    # With a row of ones, the sum is P(e). With a variable's row, it is P(e, the variable absent).
    rows = np.vstack((np.ones(len(weights)), fails[asked]))
    passes = (2 + (positive < 1).sum(axis=0)) * (positive < 1).any(axis=0)
    passes = passes @ (rows < 1).sum(axis=0) * np.log2(len(rows) + 1)
    entries, operations = 2 ** len(positive), seconds * OPERATIONS_PER_SECOND
    if entries * BYTES_PER_ENTRY > memory or passes * (entries + PASS_OVERHEAD) / 2 > operations:
        raise Declined(f"{len(positive)} positive findings are too many for it")
    totals = weights.sum(axis=1, keepdims=True)
    if not totals.all():
        raise Declined("its sums underflow")
    weights /= totals
    # A cause with no positive finding only scales the table.
    is_linked = (positive < 1).any(axis=0)
    scales = (weights[:, ABSENT] + weights[:, PRESENT] * rows)[:, ~is_linked].prod(axis=1)
    table = np.zeros(2 ** len(positive))
    table[0] = 1
    sums = scales * _sums(table, np.flatnonzero(is_linked), weights, positive, rows)
    if not sums[0] > MIN_SUM:
        raise Declined("its sums underflow")
    values, absent = np.full((len(problem.free), 2), np.nan), sums[1:] / sums[0]
    values[problem.is_asked] = np.column_stack((1 - absent, absent)).clip(0, 1)
    log_evidence = float(np.log(sums[0]) + np.log(totals).sum())
    return Estimate(values=values.ravel(), log_evidence=log_evidence, exact=True)


def _sums(table: Floats, left: Integers, weights: Floats, positive: Floats, rows: Floats) -> Floats:
    """Sum the causes on which all the rows agree, and then go on with each half of the rows."""
    is_shared = (rows[:, left] == rows[0, left]).all(axis=0)
    for cause in left[is_shared]:
        fired = table * (weights[cause, PRESENT] * rows[0, cause])
        for bit in np.flatnonzero(positive[:, cause] < 1):
            halves = fired.reshape(-1, 2, 2**bit)
            halves[:, 1] += halves[:, 0] * (1 - positive[bit, cause])
            halves[:, 0] *= positive[bit, cause]
        table = fired + table * weights[cause, ABSENT]
    if is_shared.all():
        return np.full(len(rows), table[-1])
    parts = np.array_split(rows, 2)
    return np.concatenate([_sums(table, left[~is_shared], weights, positive, p) for p in parts])


def _network(model: DiscreteModel) -> _Network:
    """Read each finding's gate from its table, and from those of its chain if it has one."""
    factors = model.factors
    causes = np.flatnonzero(np.diff(factors.first_arc) == 1)
    is_small = len(causes) * factors.variable_count <= MAX_CELLS
    if model.order is None or (factors.cardinality != 2).any() or not is_small:
        raise Declined(NO_GATES)
    fails = np.ones((factors.variable_count, len(causes) + 1))
    fails[causes, np.arange(len(causes))] = 0
    is_cause = np.isin(np.arange(len(fails)), causes)
    for variable in model.order[~is_cause[model.order]]:
        whole, parents = np.exp(factors.log_table_of(variable)), factors.scope_of(variable)
        table = whole[..., ABSENT]
        none = (ABSENT,) * table.ndim
        fails[variable, -1] = gate = table[none]
        for axis, parent in enumerate(parents[:-1]):
            fail = table[(*none[:axis], PRESENT, *none[axis + 1 :])] / (table[none] or np.nan)
            if is_cause[parent] and fail <= 1:
                fails[variable, causes.searchsorted(parent)] *= fail
            elif parent >= model.own_count and fail == 0:
                fails[variable] *= fails[parent]
            else:
                raise Declined(NO_GATES)
            gate = np.multiply.outer(gate, (fail, 1))
        if not np.allclose(whole, np.stack((1 - gate, gate), axis=-1), rtol=MAX_MISFIT, atol=0):
            raise Declined(NO_GATES)
    priors = np.exp([factors.log_table_of(cause) for cause in causes.tolist()])
    return _Network(causes, np.vstack((priors, (1, 0))), fails)
