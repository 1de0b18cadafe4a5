"""What every learning method shares: it is handed a structure and data, and never the model."""

from abc import abstractmethod
from collections.abc import Generator

import numpy as np
from numpy.random import SeedSequence

from harness.errors import NoAnswer
from harness.estimate import Estimate, Floats, Integers
from harness.kernels.compiler import kernel
from harness.problems.discrete.factors import Factors
from harness.problems.learning.problem import Columns, Dataset
from harness.problems.tasks import Kind
from harness.running.budget import Budget
from harness.running.method import Guarantee, Method, Run

MAX_CONFIGURATIONS_SHOWN = 3  # in a message of one or two lines
FIRST_ROWS = 1000  # which often meet every entry, so that the rest need not be counted

# Yields after each short stretch: ITERATION if that completed one, or an answer that is usable.
type Fitting = Generator[Estimate | int, None, Estimate]
ITERATION, STRETCH = 1, 0


class Learner(Method[Dataset]):
    guarantee = Guarantee.CONSISTENT
    kinds = (Kind.DATA,)
    tasks = ("learning",)
    default_seconds = 60.0

    @abstractmethod
    def fit(self, data: Dataset, budget: Budget) -> Fitting: ...

    def start(self, problem: Dataset, budget: Budget, seed: SeedSequence) -> Run:
        return _FittingRun(self.fit(problem, budget), budget)


class _FittingRun(Run):
    def __init__(self, fitting: Fitting, budget: Budget) -> None:
        self._fitting, self._budget = fitting, budget
        self._estimate: Estimate | None = None

    def advance(self, spent: float) -> None:
        try:
            progress = next(self._fitting)
        except StopIteration as stop:
            progress, self.finished = stop.value, True
        if isinstance(progress, Estimate):
            self._estimate = progress
        elif progress and self.samples == self._budget.samples:
            self.finished = True
        else:
            self.samples += progress

    def estimate(self) -> Estimate:
        if self._estimate is None:
            raise NoAnswer(f"The fit was not finished in {self._budget}. Give it a larger budget.")
        return self._estimate


def entry_counts(data: Dataset, rows: Integers, groups: Integers) -> Floats:
    """Return how often (T, groups) these rows, each in its group, meet each entry of the tables."""
    tables = data.structure.tables
    counts = np.zeros((len(tables.log_table), groups.max() + 1))
    scratch = np.empty(len(rows), np.int64)
    _count_entries(tables, tables.strides(), data.columns, rows, groups, scratch, counts)
    return counts


def total_counts(data: Dataset) -> Floats:
    return entry_counts(data, np.arange(data.rows), np.zeros(data.rows, np.int64))[:, 0]


@kernel(_nrt=False)
def _count_entries(
    tables: Factors,
    strides: Integers,
    columns: Columns,
    rows: Integers,
    groups: Integers,
    entries: Integers,
    counts: Floats,
) -> None:
    for term in range(len(tables.first_arc) - 1):
        for place in range(len(rows)):
            entries[place] = tables.first_entry[term]
        for arc in range(tables.first_arc[term], tables.first_arc[term + 1]):
            variable, stride = tables.scope[arc], strides[arc]
            for place in range(len(rows)):
                entries[place] += stride * columns[variable, rows[place]]
        for place in range(len(rows)):
            counts[entries[place], groups[place]] += 1.0


def unseen_configurations(data: Dataset) -> str | None:
    """Say which entries of the tables no row meets. The best fit would make those impossible."""
    first = np.arange(min(data.rows, FIRST_ROWS))
    if entry_counts(data, first, np.zeros_like(first)).all():
        return None
    unseen = np.flatnonzero(total_counts(data) == 0)
    if not len(unseen):
        return None
    shown = [f"({data.structure.describe_entry(e)})" for e in unseen[:MAX_CONFIGURATIONS_SHOWN]]
    if len(unseen) == 1:
        return f"The configuration {shown[0]} never occurs in the data."
    listed = ", ".join(shown) + (", ..." if len(unseen) > len(shown) else ".")
    return f"{len(unseen):,} configurations never occur in the data: {listed}"
