"""What a portfolio's pilots add to its answer: a bound and the log evidence."""

from dataclasses import replace
from math import inf

from harness.estimate import Estimate


def with_evidence(estimate: Estimate, pilots: list[Estimate]) -> Estimate:
    """Add what only the pilots found: the bound, and for a chain the log evidence."""
    bounds = [each.upper_bound for each in (estimate, *pilots) if each.upper_bound is not None]
    estimate = replace(estimate, upper_bound=min(bounds, default=None))
    if estimate.log_evidence is not None:
        return estimate
    sources = [each for each in pilots if each.reliable and each.log_evidence is not None]
    if not sources:
        note = "No pilot estimated the log evidence reliably; a weighted sampler may."
        return replace(estimate, notes=(*estimate.notes, note))
    source = min(sources, key=lambda each: each.log_evidence_standard_error or inf)
    return replace(
        estimate,
        log_evidence=source.log_evidence,
        log_evidence_standard_error=source.log_evidence_standard_error,
    )
