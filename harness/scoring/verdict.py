"""One word for a row: does the method agree with the truth at this budget?"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from harness.estimate import PROBABILITY_TOLERANCE, ROUNDING, Estimate, Floats, Truth
from harness.scoring.accuracy import Replicates
from harness.scoring.bias import BiasTest

COARSE_TRUTH = "the truth is no finer than the tolerance"
REFERENCE_SLACK = 2  # times its precision, which chance seldom passes and never doubles


class Verdict(StrEnum):
    AGREES = "agrees"
    DISAGREES = "disagrees"
    INCONCLUSIVE = "inconclusive"
    EXACT = "exact"
    APPROXIMATE = "approximate"


@dataclass(frozen=True)
class Tolerance:
    absolute: float | None = None  # None for the default of each kind of quantity
    relative: float | None = None  # a share of each state's true probability

    def allowed(self, replicates: Replicates) -> Floats:
        """Return (J,) the bias that each quantity may have."""
        default = replicates.quantities.tolerances[replicates.judged]
        return np.minimum(self.absolute or default, self.allowed_by_share(replicates))

    def allowed_by_share(self, replicates: Replicates) -> Floats:
        is_bound = replicates.is_possible_state & (self.relative is not None)
        return np.where(is_bound, (self.relative or 0) * replicates.truth, np.inf)

    def rare_below(self, replicates: Replicates) -> float | None:
        """Return the probability below which an answer of 0 would agree, if a state is so rare."""
        limit = self.absolute or PROBABILITY_TOLERANCE
        is_rare = replicates.is_possible_state & (replicates.truth < limit)
        return limit if self.relative is None and is_rare.any() else None


def sampler_verdict(
    replicates: Replicates, tolerance: Tolerance, *, is_whole: bool, is_one_run: bool = False
) -> dict[str, Any]:
    """Return the summary's columns: the verdict, its limits, and what would settle it."""
    test = BiasTest(replicates, tolerance.allowed(replicates))
    is_whole = is_whole and replicates.is_whole
    if len(replicates) > 1 and test.is_beyond().any():
        return {"verdict": Verdict.DISAGREES.value}
    if len(replicates) > 1 and is_whole and test.is_within().all():
        limit = tolerance.rare_below(replicates)
        note = f"It does not speak for states rarer than {limit:g}." if limit else ""
        return {"verdict": Verdict.AGREES.value, "verdict_note": note}
    needed = np.inf if is_one_run else test.replicates_needed(can_agree=is_whole)
    if np.isfinite(needed):
        step = 10 ** max(np.floor(np.log10(needed)) - 1, 0)  # a forecast deserves two digits
        note = f"About {step * np.ceil(needed / step):,.0f} replicates would settle it."
    else:
        causes = {
            "its replicates are copies": is_one_run,
            "some answers are missing": not is_whole,
            COARSE_TRUTH: (test.inner <= 0).any(),
            "its bias is too near the tolerance, or its budget far too small": True,
        }
        note = f"No number of replicates would settle it: {next(filter(causes.get, causes))}."
    verdict = Verdict.INCONCLUSIVE.value
    return {"verdict": verdict, "replicates_needed": needed, "verdict_note": note}


def claim_verdict(replicates: Replicates, truth: Truth | None, tolerance: Tolerance) -> Verdict:
    """Judge a method that is no sampler. A claim to be exact is checked, not taken on trust."""
    estimates: Sequence[Estimate] = replicates.estimates
    if not all(estimate.exact for estimate in estimates):
        return Verdict.APPROXIMATE
    if truth is None:
        return Verdict.EXACT
    pairs = [(estimate.log_evidence, truth.log_evidence) for estimate in estimates]
    pairs += [(estimate.map_log_value, truth.map_log_value) for estimate in estimates]
    pairs += [
        (own.log_value, true.log_value)
        for estimate in estimates
        for own, true in zip(estimate.explanations, truth.explanations, strict=False)
    ]
    slack = 10 * max(truth.precision, ROUNDING)  # published logs have their digits in base 10
    if truth.log_evidence_precision:  # a sampled reference, whose ln Z has a precision of its own
        slack, pairs = REFERENCE_SLACK * truth.precision, []
        logs = np.array([estimate.log_evidence for estimate in estimates], float)
        if (
            np.abs(logs - truth.log_evidence) > REFERENCE_SLACK * truth.log_evidence_precision
        ).any():
            return Verdict.DISAGREES
    allowed = np.minimum(slack, tolerance.allowed_by_share(replicates) + replicates.blur)
    is_off = (np.abs(replicates.errors) > allowed).any() or any(
        abs(claimed - true) > slack * max(1.0, abs(true))
        for claimed, true in pairs
        if claimed is not None and true is not None
    )
    return Verdict.DISAGREES if is_off else Verdict.EXACT
