"""Diagnostics of a particle filter: collapsed weights, a noisy likelihood, and impoverishment."""

from collections.abc import Mapping

from harness.diagnostics.codes import Code
from harness.estimate import Doubt, Floats

MIN_ESS = 20  # at the worst step, whose errors are never less than those of so few draws
MIN_DISTINCT = 50  # values of a component, which the errors do not allow for
MAX_LOG_EVIDENCE_ERROR = 1.0  # the log's bias is half its variance, so here half its error


def particle_doubts(
    particles: int, ess: Floats, log_error: float, distinct: Mapping[str, float], advice: str
) -> tuple[Doubt, ...]:
    """Take the ESS by step, the log likelihood's error, and each component's distinct values."""
    if ess[step := int(ess.argmin())] < MIN_ESS:
        code, cause = Code.TOO_SHORT, "Too few particles"
        if ess[step] < particles / 3:
            code, cause = Code.LOW_ESS, "The weights collapsed"
        text = (
            f"{cause}: at step {step}, the effective sample size of {particles:,} particles is "
            f"{ess[step]:.0f}, and error bars need {MIN_ESS}. {advice}"
        )
    elif log_error > MAX_LOG_EVIDENCE_ERROR:
        code = Code.TOO_SHORT
        text = (
            f"The log likelihood has a standard error of {log_error:.1f}, and so is biased low by "
            f"about {log_error**2 / 2:.1f}. Use more particles."
        )
    elif distinct[component := min(distinct, key=distinct.__getitem__)] < MIN_DISTINCT:
        code = Code.LOW_ESS
        text = (
            f"Resampling left only about {distinct[component]:.0f} different values of "
            f"{component}, which the transition does not renew. "
            "Use more particles, or give that component some noise."
        )
    else:
        return ()
    return (Doubt(code, text),)
