"""What is wrong with one variable's draws, in plain words."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from scipy.signal import find_peaks

from harness.checking.fits.marginal import LEVELS, Marginal, Stretch

CELLS = 400  # of equal mass, in which to look for the modes of a true marginal
VALLEY = np.log(2)  # two modes are each at least twice as high as the valley between them
MIN_MODE_MASS = 0.01
MISSING = 0.1  # a mode with under this part of its due of the draws is missing
VISIBLE = 0.04  # a smaller error in a moment is not what put the variable off


class Mode(NamedTuple):
    variable: str
    near: float
    mass: float
    share: float  # of the fit's draws

    @property
    def is_missing(self) -> bool:
        return self.share < MISSING * self.mass


def worst_mode(marginal: Marginal) -> Mode | None:
    """Return the mode that most lacks draws, if the true marginal has several."""
    if marginal.has_atoms:
        return None
    edges = marginal.true.quantile(np.linspace(0, 1, CELLS + 1)[1:-1])
    depths = np.log(np.diff(edges).clip(np.finfo(float).tiny))
    if not len(valleys := find_peaks(depths, prominence=VALLEY)[0]):
        return None
    cuts = (edges[valleys] + edges[valleys + 1]) / 2
    ends = np.concatenate(([0], marginal.true.cdf(cuts), [1]))
    counts = np.bincount(cuts.searchsorted(marginal.draws.ravel()), minlength=len(cuts) + 1)
    masses, shares = np.diff(ends), counts / counts.sum()
    at = np.where(masses >= MIN_MODE_MASS, shares / masses, np.inf).argmin()
    near = float(marginal.true.quantile(ends[at] + masses[at] / 2))
    mode = Mode(marginal.name, near, float(masses[at]), float(shares[at]))
    return mode if mode.is_missing or mode.mass - mode.share > VISIBLE else None


def faults_of(marginal: Marginal, told: Collection[Mode] = ()) -> list[str]:
    """Return clauses, for a variable that is off. They leave out the modes that were `told`."""
    true, (centre, spread, *levels) = marginal.true, marginal.excess
    mean, deviation, clauses = marginal.draws.mean(), marginal.draws.std(), []
    if (mode := worst_mode(marginal)) and mode not in told:
        clauses.append(
            f"the mode near {mode.near:.4g} holds {percent(mode.mass)} of the posterior and "
            f"{percent(mode.share)} of the draws"
        )
    shift, ratio = (mean - true.mean) / true.deviation, deviation / true.deviation
    if centre and abs(shift) > VISIBLE:
        digits = int(np.clip(3 + np.log10(abs(true.mean / true.deviation) + 1), 3, 15))
        clauses.append(
            f"its mean is {mean:.{digits}g} for a true {true.mean:.{digits}g}, which is "
            f"{abs(shift):.2f} posterior deviations too {'high' if shift > 0 else 'low'}"
        )
    if spread and abs(ratio - 1) > VISIBLE:
        clauses.append(
            f"its standard deviation is {deviation:.3g} for a true {true.deviation:.3g}, which is "
            f"{abs(ratio - 1):.0%} too {'large' if ratio > 1 else 'small'}"
        )
    if marginal.unreached and not mode:
        clauses.append(unreached(marginal, marginal.unreached))
    if not clauses:
        gaps = np.abs(marginal.below_levels - LEVELS) / np.sqrt(LEVELS * (1 - LEVELS))
        at = int(np.argmax(levels if any(levels) else gaps))
        level, share, side = LEVELS[at], marginal.below_levels[at], "below"
        point = true.quantile(level)
        if level > 0.5:
            level, share, side = 1 - level, 1 - share, "above"
        if marginal.has_atoms:
            level, share = float(true.cdf(np.array(point))), (marginal.draws <= point).mean()
            side = "at or below"
        clauses.append(
            f"{percent(share)} of the draws are {side} {point:.4g}, where the posterior has "
            f"{percent(level)}"
        )
    return clauses


def unreached(marginal: Marginal, gap: Stretch) -> str:
    draws = marginal.draws
    below, above = draws[marginal.shares <= gap.low], draws[marginal.shares >= gap.high]
    if below.size and above.size:
        place = f"between {below.max():.4g} and {above.min():.4g}"
    else:
        place = f"above {below.max():.4g}" if below.size else f"below {above.min():.4g}"
    return f"no draw is {place}, where the posterior has {percent(gap.mass)} of its mass"


def percent(share: float) -> str:
    return "none" if not share else f"{share:.0%}" if share >= 0.095 else f"{100 * share:.2g}%"
