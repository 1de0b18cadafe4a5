"""Diagnostics of particle filters and smoothers: collapsed weights and paths, and the like."""

from collections.abc import Mapping
from dataclasses import dataclass

from harness.diagnostics.codes import Code
from harness.estimate import Doubt, Floats

MIN_ESS = 20  # at the worst step, whose errors are never less than those of so few draws
MIN_DISTINCT = 50  # values of a component, which the errors do not allow for
MAX_LOG_EVIDENCE_ERROR = 1.0  # the log's bias is half its variance, so here half its error
# Of backward moves up and down, which balance under the right density: in errors, and as a share.
MAX_IMBALANCE_ERRORS, MAX_IMBALANCE = 6.0, 0.02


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


@dataclass
class Flows:
    """A smoother's accepted moves. In equilibrium, as many go up in density as down."""

    ups: int = 0
    downs: int = 0
    variance: float = 0.0  # of their difference

    def add(self, ups: int, downs: int, copies: float) -> None:
        """`copies` is how many paths share a path's particle, on average."""
        self.ups, self.downs = self.ups + ups, self.downs + downs
        self.variance += (ups + downs) * copies


def path_doubts(ess: Floats, flows: Flows, advice: str) -> tuple[Doubt, ...]:
    """Take the ESS of the backward paths' particles, by step."""
    allowed = MAX_IMBALANCE_ERRORS * flows.variance**0.5 + MAX_IMBALANCE * (flows.ups + flows.downs)
    if abs(flows.ups - flows.downs) > allowed:
        text = (
            "The transition's log density does not describe the moves that the transition draws: "
            f"{flows.ups:,} backward moves went up in density and {flows.downs:,} down, where the "
            "two should balance. Check its scale, and the order of its arguments."
        )
        return (Doubt(Code.DISAGREEMENT, text),)
    if ess[step := int(ess.argmin())] < MIN_ESS:
        text = (
            f"The backward paths collapsed: at step {step}, their effective number of particles is "
            f"{ess[step]:.0f}, and error bars need {MIN_ESS}. {advice} Or raise `moves`."
        )
        return (Doubt(Code.LOW_ESS, text),)
    return ()
