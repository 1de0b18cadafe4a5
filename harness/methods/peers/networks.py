"""A Bayesian network in the form that other libraries can take."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from harness.problems.discrete.factors import Factors, log_of, pack_factors
from harness.problems.discrete.model import DiscreteModel
from harness.problems.discrete.problem import DiscreteProblem


@dataclass(frozen=True, eq=False)
class PeerNetwork:
    """A Bayesian network with hard evidence only, whose variables and states go by number.

    Soft evidence is an observed child, added after the model's own variables (Pearl's virtual
    evidence). No name of the user's reaches a library that might take it for something else.
    """

    model: DiscreteModel
    evidence: dict[int, int]
    log_constant: float  # the problem's log evidence, less this network's

    @classmethod
    def of(cls, problem: DiscreteProblem) -> Self:
        given, soft = problem.model, problem.likelihoods
        assert given.order is not None
        children = range(len(given.variables), len(given.variables) + len(soft))
        cardinality = np.append(given.factors.cardinality, np.full(len(soft), 2))
        shares = [row / row.max() for row in soft.values()]
        added = pack_factors(
            cardinality,
            list(zip(soft, children, strict=True)),
            [log_of(np.column_stack((share, 1 - share))) for share in shares],
        )
        model = DiscreteModel(
            given.name,
            tuple(map(str, range(len(cardinality)))),
            tuple(tuple(map(str, range(count))) for count in cardinality),
            Factors(cardinality, *given.factors[1:]).joined(added),
            np.concatenate((given.order, np.array(children, np.int64))),
        )
        log_constant = sum(float(np.log(row.max())) for row in soft.values())
        return cls(model, dict(problem.evidence) | dict.fromkeys(children, 0), log_constant)
