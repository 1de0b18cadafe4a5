"""Numbers and names as people read them."""

from math import isinf, isnan

from harness.estimate import DEVIATION_TOLERANCE, PROBABILITY_TOLERANCE
from harness.running.budget import Budget
from harness.scoring.study import Study


def printable(text: str) -> str:
    """Spell out control characters, by which a name could drive a terminal or reorder a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def figure(value: float, digits: int = 2) -> str:
    """Round to a few significant digits; NaN, which stands for "does not apply", is blank."""
    if isnan(value):
        return ""
    if isinf(value):
        return "∞" if value > 0 else "-∞"
    rounded = float(f"{value:.{digits}g}")
    if 10**digits <= abs(rounded) < 1e6:
        return f"{rounded:,.0f}"
    return f"{rounded:.{digits}g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def percent(share: float) -> str:
    if isnan(share):
        return ""
    return f"{share:.0%}" if share in (0, 1) or 0.01 <= share <= 0.99 else f"{share:.1%}"


def duration(seconds: float) -> str:
    if isnan(seconds):
        return ""
    return f"{figure(seconds * 1e3)} ms" if seconds < 0.995 else f"{figure(seconds, 3)} s"


def budget_text(budget: Budget) -> str:
    return str(budget) if budget.samples is None else f"{budget.samples:,} samples"


def tolerance_text(study: Study) -> str:
    absolute = (
        f"{study.tolerance or PROBABILITY_TOLERANCE:g} for a probability, and "
        f"{study.tolerance or DEVIATION_TOLERANCE:g} posterior standard deviations for a mean or "
        "a variance"
    )
    if study.relative_tolerance is None:
        return absolute
    return f"{absolute}, and at most {study.relative_tolerance:g} of each state's own probability"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
