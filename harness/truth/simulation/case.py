"""A case that was drawn whole from a model, so that its hidden part is an exact posterior draw."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from harness.estimate import Floats
from harness.problems.digest import keyed_seed
from harness.problems.problem import Problem


@dataclass(frozen=True, eq=False, kw_only=True)
class SimulatedCase:
    """Methods get `problem`, and must see nothing else of this."""

    problem: Problem  # the same model and question, with the simulated observations
    draw: Floats  # the hidden state number or value of each of the model's unobserved variables
    # (Q,) what each quantity came to at the draw, so that its posterior mean is the quantity.
    # NaN for a variance, a mode, and a CDF whose point is the method's to choose.
    outcomes: Floats
    log_likelihood: float  # of the observations, given the draw


def real_outcomes(problem: Any, values: Floats) -> Floats:
    """Return the outcomes, given a value for each row of the problem's `summaries`."""
    if not problem.task.is_expectation:
        return np.full(len(problem.quantities), np.nan)
    summaries = problem.summaries
    table = np.full((summaries.rows, 2 + len(summaries.point_names)), np.nan)
    table[:, 0], table[:, 2 : 2 + len(summaries.states)] = (
        values,
        values[:, None] <= summaries.states,
    )
    return summaries.pack(table)


class Simulator(ABC):
    """Cases of one problem, which all have the same quantities. It can be sent to a worker."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    @abstractmethod
    def case(self, index: int) -> SimulatedCase:
        """Return a case that rests on the seed and the index alone."""

    def rng(self, index: int) -> Generator:
        return np.random.default_rng(keyed_seed(self.seed, "simulated case", index))
