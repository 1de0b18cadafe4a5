"""A study as scoring and the report see it, whether it has just run or was stored."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from harness.estimate import Truth
from harness.problems.problem import Outline
from harness.running.budget import Budget
from harness.running.method import Guarantee
from harness.running.trial import Trial


@dataclass(frozen=True, eq=False, kw_only=True)
class Cell:
    """The replicates of one method at one budget: a row of the summary."""

    method: str  # its name with any options that were set, or the user's label
    guarantee: Guarantee
    budget: Budget
    load_trials: Callable[[], Sequence[Trial]]  # so that only one cell is in memory at a time


@dataclass(frozen=True, eq=False, kw_only=True)
class Subject:
    """A problem, and all that was run on it."""

    outline: Outline
    truth: Truth | None
    no_truth_reason: str = ""
    cells: Sequence[Cell]


@dataclass(frozen=True, eq=False, kw_only=True)
class Study:
    name: str
    subjects: Sequence[Subject]
    config_text: str
    manifest: Mapping[str, Any]
    tolerance: float | None = None  # for verdicts; None for the default of each kind of quantity
    is_complete: bool = True  # false when the run was interrupted
