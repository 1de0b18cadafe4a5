"""A problem's many cases: the rows of a user's table, or simulations from the model."""

import logging
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from harness.errors import InputError
from harness.estimate import Flags, Integers, Quantities
from harness.experiment.config.schema import Simulation
from harness.problems.digest import digest_of
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.discrete.random_evidence import draw_evidence
from harness.problems.formats.cases import read_cases
from harness.problems.formats.tables import counted
from harness.problems.formats.text import typed_path
from harness.problems.problem import Outline, Problem
from harness.problems.tasks import MARGINALS, SMOOTHING
from harness.truth.blinding import blinded
from harness.truth.simulation import simulator

TASKS = (MARGINALS, SMOOTHING)


class Cases(ABC):
    """One question under many sets of observations. It can be sent to a worker."""

    given: Problem  # as the config's entry gives it
    digest: str

    @property
    def name(self) -> str:
        return self.given.name

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def problem(self, case: int) -> Problem:
        """Return all that a method may see of a case."""

    @abstractmethod
    def outline(self) -> Outline:
        """Its quantities hold those of every case."""

    @property
    @abstractmethod
    def quantities(self) -> Quantities: ...

    def places(self, case: int) -> Integers | slice:
        """Return where a case's own quantities stand among the outline's."""
        return slice(None)

    def asked(self) -> Flags:
        return np.tile(self.quantities.asked, (len(self), 1))

    def named(self, case: int) -> str:
        return f"case {case}"


class SimulatedCases(Cases):
    def __init__(self, given: Problem, request: Simulation, seed: int) -> None:
        self.given, self.request, self.seed = given, request, seed
        self.simulator = simulator(given, seed, **_observed(given, request, seed))
        if not self.quantities.asked.any():
            raise InputError("the cases observe every variable, so there is nothing to estimate.")
        self.digest = digest_of(given.digest, request.model_dump(exclude={"sweeps"}), seed)

    def __len__(self) -> int:
        return self.request.simulate

    def problem(self, case: int) -> Problem:
        return self.simulator.case(case).problem

    @cached_property
    def quantities(self) -> Quantities:
        return self.problem(0).quantities

    def outline(self) -> Outline:
        first = self.problem(0).outline()
        description = f"{first.description}; {counted(len(self), 'simulated case')}"
        return replace(first, description=description, digest=self.digest, observations=None)


def _observed(given: Problem, request: Simulation, seed: int) -> dict[str, Any]:
    """Tell the simulator what the cases observe. With neither key, it is what the problem does."""
    observe, leaves = request.observe, request.leaves
    if isinstance(given, DiscreteProblem) and given.is_directed:
        if given.has_evidence and (leaves or observe is not None):
            raise InputError(
                "simulated cases observe the variables of the evidence, or those that "
                "`leaves` or `observe` picks. Give only one of these."
            )
        if observe is None and leaves and leaves > 1:
            spared = given.wanted or ()
            return {"observe": draw_evidence(given.model, {"leaves": leaves}, seed, spared)}
        if observe is None and not (leaves or given.has_evidence):
            leaves = 1.0
    return {"observe": observe, "leaves": leaves}


class ListedCases(Cases):
    """The problem's own evidence, if it has any, holds in every case."""

    given: DiscreteProblem

    def __init__(self, given: Problem, table: object) -> None:
        if not isinstance(given, DiscreteProblem):
            raise InputError(
                f"a table of cases needs a discrete network, and {given.name} is not one. "
                "Its cases can be simulated, with `cases: {simulate: 100}`."
            )
        read = read_cases(table, given.model)
        if read.faults:
            more = f" {len(read.faults):,} rows have faults." * (len(read.faults) > 1)
            raise InputError(f"{read.origin}, {read.faults[0]}{more}")
        for variable in {*given.evidence, *given.likelihoods} & set(read.variables.tolist()):
            raise InputError(
                f"{read.origin} and the evidence both name {given.model.variables[variable]!r}. "
                "Evidence holds in every case, so leave it out of one of them."
            )
        for note in read.notes:
            logging.getLogger(__name__).warning(note)
        self.given, self.table = given, read
        self.digest = digest_of(given.digest, read.states)
        if not self.asked().any():
            raise InputError(f"{read.origin} observes all that is asked, in every case.")

    def __len__(self) -> int:
        return len(self.table)

    def problem(self, case: int) -> Problem:
        return self.given.in_case(self.table.evidence(case))

    @property
    def quantities(self) -> Quantities:
        return self.given.quantities

    def _is_free(self, cases: int | slice) -> Flags:
        return self.table.states[cases][..., self.given.free[self.quantities.variable]] < 0

    def places(self, case: int) -> Integers:
        return np.flatnonzero(self._is_free(case))

    def asked(self) -> Flags:
        return self._is_free(slice(None)) & self.quantities.asked

    def named(self, case: int) -> str:
        return f"case {case} (row {self.table.rows[case]})"

    def outline(self) -> Outline:
        whole = self.given.outline()
        description = f"{whole.description.removesuffix(', 0 observed')}; "
        description += counted(len(self), "case")
        return replace(whole, description=description, digest=self.digest)


def plan_cases(problem: Problem, request: object, seed: int, folder: Path) -> Cases:
    """`request` is a simulation, a file's path, or a DataFrame."""
    if problem.task not in TASKS:
        raise InputError(
            f"a study pools cases for the tasks marginals and smoothing, not for {problem.task}. "
            "Give each case as a problem of its own, with `evidence` or `random_evidence`."
        )
    if problem.asks_joints:
        raise InputError("a study cannot pool `expectations` over the cases of a network.")
    if isinstance(request, Simulation):
        return SimulatedCases(blinded(problem), request, seed)
    if isinstance(request, str | Path):
        request = folder / typed_path(request)
    return ListedCases(blinded(problem), request)
