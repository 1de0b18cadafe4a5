"""What a model is, and what is asked of it. Methods declare the kinds and tasks that they serve."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, ClassVar

import numpy as np

from harness.errors import InputError, did_you_mean
from harness.estimate import Quantities, Statistic


class Kind(StrEnum):
    NETWORK = "network"  # a Bayesian or Markov network of discrete variables
    DENSITY = "density"  # a law over real numbers
    TIME_SERIES = "time-series"  # a state-space model, with its observations
    DATA = "data"  # rows, and the structure that is to be fitted to them


@dataclass(frozen=True)
class Task(ABC):
    name: ClassVar[str]
    kinds: ClassVar[tuple[Kind, ...]]  # of which it can be asked
    is_expectation: ClassVar[bool] = False  # its quantities are means, which draws estimate
    is_optimum: ClassVar[bool] = False  # an answer is judged by the log value that it reaches
    needs_variables: ClassVar[bool] = False  # it has no meaning until some are named

    @abstractmethod
    def quantities(self, problem: Any) -> Quantities: ...

    def is_among(self, names: Collection[str]) -> bool:
        """Tell whether a method that declares these tasks can answer this one."""
        return self.name in names

    def __str__(self) -> str:
        return self.name


class Marginals(Task):
    """The law of each variable given the evidence, and the log evidence."""

    name = "marginals"
    kinds = (Kind.NETWORK, Kind.DENSITY, Kind.TIME_SERIES)
    is_expectation = True

    def quantities(self, problem: Any) -> Quantities:
        return problem.marginals


class Map(Task):
    """The most probable joint assignment, or the mode of a density."""

    name = "map"
    kinds = (Kind.NETWORK, Kind.DENSITY)
    is_optimum = True

    def quantities(self, problem: Any) -> Quantities:
        if problem.kind is Kind.NETWORK:
            return problem.marginals  # an assignment picks one of each variable's states
        count = len(problem.model.variables)
        return Quantities(
            variables=problem.model.variables,
            variable=np.arange(count),
            state=("mode",) * count,
            statistic=np.full(count, Statistic.MODE, np.int8),
            asked=problem.asked,
        )


class MarginalMap(Task):
    """The most probable assignment of the asked variables, with all the others summed out."""

    name = "marginal-map"
    kinds = (Kind.NETWORK,)
    is_optimum = True
    needs_variables = True

    def quantities(self, problem: Any) -> Quantities:
        return problem.marginals


class Joint(Task):
    """The law of the asked variables together, given the evidence."""

    name = "joint"
    kinds = (Kind.NETWORK,)
    is_expectation = True
    needs_variables = True

    def quantities(self, problem: Any) -> Quantities:
        return problem.cells

    def is_among(self, names: Collection[str]) -> bool:
        """It can be built on any method for marginals."""
        return self.name in names or Marginals.name in names


class Smoothing(Task):
    """The law of the state at each step, given all the observations, later ones too."""

    name = "smoothing"
    kinds = (Kind.TIME_SERIES,)
    is_expectation = True

    def quantities(self, problem: Any) -> Quantities:
        return problem.marginals


class Learning(Task):
    """The parameters of a Markov network of known structure."""

    name = "learning"
    kinds = (Kind.DATA,)

    def quantities(self, problem: Any) -> Quantities:
        return problem.structure.quantities


type Pair = tuple[Kind, Task]

MARGINALS, MAP, LEARNING = Marginals(), Map(), Learning()
JOINT, MARGINAL_MAP, SMOOTHING = Joint(), MarginalMap(), Smoothing()
TASKS = {task.name: task for task in (MARGINALS, JOINT, MAP, MARGINAL_MAP, SMOOTHING, LEARNING)}
PAIRS = [(kind, task) for kind in Kind for task in TASKS.values() if kind in task.kinds]


def task_named(name: object) -> Task:
    if str(name) not in TASKS:
        raise InputError(f"there is no task {name!r}. {did_you_mean(str(name), TASKS)}")
    return TASKS[str(name)]


def described(kind: Kind, task: Task) -> str:
    """Name a pair for a message, as in "map on a network"."""
    return f"{task} on {kind if kind is Kind.DATA else 'a ' + kind.replace('-', ' ')}"
