"""What a portfolio's other runs add to its answer: bounds, and a better log evidence."""

from dataclasses import replace
from math import inf

from harness.diagnostics.codes import Code
from harness.estimate import Doubt, Estimate

# How far an estimate of ln Z may stray from what is proven. Its standard error is itself rough,
# and a share of the mass as small as the margin cannot move a marginal past the usual tolerance.
DEVIATIONS, MARGIN = 5, 0.01


def evidence_error(estimate: Estimate) -> float:
    """Return the standard error of ln Z, or infinity if it has none that can be believed."""
    error = estimate.log_evidence_standard_error
    if estimate.log_evidence is None or error is None:
        return inf
    is_proven = estimate.lower_bound == estimate.log_evidence == estimate.upper_bound
    return error if estimate.reliable or is_proven else inf


def _has_collapsed(estimate: Estimate) -> bool:
    is_weighted = estimate.log_evidence is not None and estimate.ess is not None
    return is_weighted and estimate.has_doubt(Code.LOW_ESS)


def _least_doubtful(estimates: list[Estimate]) -> Estimate:
    """Prefer the first. But collapsed weights understate Z, so of those the largest is the best."""
    best = estimates[0]
    if best.log_evidence is None:
        best = min(estimates, key=lambda each: each.log_evidence_standard_error or inf)
    if not _has_collapsed(best):
        return best
    weighted = [each for each in estimates if each.ess is not None]
    return max(weighted, key=lambda each: -inf if each.log_evidence is None else each.log_evidence)


def with_evidence(estimate: Estimate, others: list[Estimate]) -> Estimate:
    """Give the answer the tightest bounds, and the best ln Z that agrees with them."""
    if estimate.exact or estimate.map_log_value is not None:
        return estimate
    every = [estimate, *others]
    lower = max((each.lower_bound for each in every if each.lower_bound is not None), default=-inf)
    upper = min((each.upper_bound for each in every if each.upper_bound is not None), default=inf)

    def is_refuted(each: Estimate) -> bool:
        slack = MARGIN + DEVIATIONS * (each.log_evidence_standard_error or 0.0)
        found = each.log_evidence
        return found is not None and not lower - slack <= found <= upper + slack

    if is_refuted(estimate):
        text = (
            f"Its ln Z of {estimate.log_evidence:.6g} lies outside the proven range, {lower:.6g} "
            f"to {upper:.6g}, so its marginals may be wrong too. Try a larger budget."
        )
        doubts = estimate.doubts or (Doubt(Code.MISSED_MASS, text),)
        estimate = replace(
            estimate, doubts=doubts, log_evidence=None, log_evidence_standard_error=None
        )
    sources = [each for each in (estimate, *others) if not is_refuted(each)]
    source = min(sources, key=evidence_error)
    if evidence_error(source) == inf and not estimate.reliable:  # so a doubted one misleads nobody
        source = _least_doubtful(sources)
    notes, error = estimate.notes, source.log_evidence_standard_error
    if source.log_evidence is None:
        notes += ("No run estimated the log evidence reliably.",)
    elif _has_collapsed(source):
        text = f"The log evidence is from {source.answered_by}, whose weights collapsed."
        notes, error = (*notes, f"{text} It is probably too low, and has no error bar."), None
    elif source is not estimate:
        kind = "estimate" if source.log_evidence_standard_error else "exact value"
        notes += (f"The log evidence is the {kind} from {source.answered_by}.",)
    return replace(
        estimate,
        log_evidence=source.log_evidence,
        log_evidence_standard_error=error,
        lower_bound=min(lower, upper) if lower > -inf else None,  # rounding can cross them
        upper_bound=upper if upper < inf else None,
        notes=notes,
    )
