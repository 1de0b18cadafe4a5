"""A study as it is stored, which is how scoring sees it.

A row is the replicates of one method on one problem at one budget. Problems and rows are first
planned, then stored, then scored, and each stage's class says so in its name.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

from harness.estimate import Estimate, Flags, Floats, Truth
from harness.problems.problem import Outline
from harness.running.budget import Budget
from harness.running.method import Guarantee
from harness.running.trial import Trial

WITHHELD = "none was sought, since `truth` is `none`"  # a reason for having no truth


@dataclass(frozen=True, kw_only=True)
class StoredRow:
    method: str  # its name with any options that were set, or the user's label
    guarantee: Guarantee
    budget: Budget
    key: str  # of its trials in the store
    replicates: int  # with C cases, of its trials: trial i is replicate i // C of case i % C
    skip_reason: str | None
    built_in: str = ""  # the method's name, unless it is a user's


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredCases:
    """What the answers to a problem's C cases are judged by. Methods see none of it."""

    asked: Flags  # (C, Q) those of the outline's quantities that each case asks
    truth: Truth | None = None  # of all C * Q quantities, one case after another
    no_truth_reason: str = ""
    log_evidences: Floats | None = None  # (C,) the true ones
    # The rest is for simulated cases. An outcome's mean, given the evidence, is the true value.
    outcomes: Floats | None = None  # (C, Q)
    # A quick method's answers to the first cases, which show which way their evidence points.
    rough_answers: tuple[Estimate, ...] = ()
    own_log_evidence: float | None = None  # by that method, of the evidence that the user gave

    def __len__(self) -> int:
        return len(self.asked)


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredProblem:
    outline: Outline
    truth: Truth | None
    no_truth_reason: str
    rows: tuple[StoredRow, ...]
    cases: StoredCases | None = None  # `truth` then holds the means of the cases' true values
    bounds: tuple[float, float] = (-inf, inf)  # proven, on the ln Z of a network with no truth


@dataclass(frozen=True, eq=False, kw_only=True)
class Study:
    name: str
    problems: Sequence[StoredProblem]
    load_trials: Callable[[StoredRow], Sequence[Trial]]  # so that one row is in memory at a time
    config_text: str
    manifest: Mapping[str, Any]
    tolerance: float | None = None  # for verdicts; None for the default of each kind of quantity
    relative_tolerance: float | None = None  # also for verdicts: a share of a state's probability
    is_complete: bool = True  # false when the run was interrupted
