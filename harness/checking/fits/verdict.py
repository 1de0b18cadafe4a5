"""Is a fit right, wrong, or beyond telling? And did its own diagnostics say so?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
from arviz_stats.base import array_stats

from harness.checking.fits.challenge import challenged
from harness.checking.fits.density import Labelling, density_gap, kept_labelling
from harness.checking.fits.faults import Mode, faults_of, percent, unreached, worst_mode
from harness.checking.fits.marginal import (
    MARGIN,
    MAX_UNREACHED,
    Marginal,
    r_hat_of,
    true_marginals,
)
from harness.diagnostics.chains import MIN_ESS
from harness.diagnostics.traces import MIN_DRAWS
from harness.errors import listed
from harness.estimate import ROUNDING, Truth
from harness.methods.continuous.base import quietly
from harness.problems.continuous.problem import ContinuousProblem
from harness.problems.continuous.pymc_model import PymcModel
from harness.problems.continuous.stored_fit import Matched, StoredFit, has_point
from harness.problems.continuous.users_density import UserDensity
from harness.running.workers import call_limited
from harness.truth.finder import find_truth
from harness.truth.finding import Finding, LimitedCall
from harness.truth.real.published import ERRORS_IN_PRECISION

ARVIZ_R_HAT, ARVIZ_ESS = 1.01, 400  # the limits that users go by
MAX_NAMED = 5  # variables with a sentence of their own
SAME_MODE = 0.9  # marginals' modes whose masses are this near are taken for views of one
CHALLENGE_SHARE = 0.15  # of the time allowed


class Verdict(StrEnum):
    RIGHT = "right"
    WRONG = "wrong"
    CANNOT_TELL = "cannot tell"


class Diagnostics(NamedTuple):
    """What ArviZ says of the fit's worst variable."""

    r_hat: float
    ess: float  # the lower of bulk and tail
    divergences: int | None

    @property
    def warn(self) -> bool:
        return not (self.r_hat <= ARVIZ_R_HAT and self.ess >= ARVIZ_ESS)


@dataclass(frozen=True, eq=False, kw_only=True)
class Judgement:
    verdict: Verdict
    reason: str
    findings: Sequence[str] = ()
    notes: Sequence[str] = ()
    truth: Truth | None = None
    marginals: Sequence[Marginal] = ()
    missing_modes: Sequence[Mode] = ()
    label_switching: bool = False
    other_density: bool = False
    diagnostics: Diagnostics | None = None
    diagnostics_truthful: bool | None = None


@quietly
def judge(
    problem: ContinuousProblem, stored: StoredFit, seconds: float, call: LimitedCall = call_limited
) -> Judgement:
    """Raises OtherFit, before any costly work, if the variables or the data are not the model's."""
    model = problem.model
    with problem.scope:
        fit = stored.matched(model)
        notes = [f"The fit lacks {listed(fit.lacking)}: not checked."] * bool(fit.lacking)
        notes += [f"The model lacks {listed(fit.extra)}: not checked."] * bool(fit.extra)
        if stored.shape[1] < MIN_DRAWS:
            reason = f"The fit is too short: its chains have fewer than {MIN_DRAWS} draws."
            return Judgement(verdict=Verdict.CANNOT_TELL, reason=reason, notes=notes)
        is_whole = model.has_density and has_point(model, fit.spread_out(1))
        gap = _density_gap(problem, stored, fit) if is_whole else None
        labelling = kept_labelling(model, fit) if is_whole else None

    if labelling and labelling.is_lopsided:  # the symmetry proves it, so no truth is needed
        reason = "The fit misses modes that are relabellings of its own."
        found = Judgement(verdict=Verdict.WRONG, reason=reason)
    else:
        found = _by_truth(problem, fit, seconds, call)
    findings = list(found.findings)
    if labelling:
        findings.insert(0, _label_switching(problem, labelling))
    # A reparametrised model has further variables and another density, but the same posterior.
    is_reparametrised = bool(fit.extra) and found.verdict is Verdict.RIGHT
    if is_other := gap is not None and not is_reparametrised:
        text = (
            "It is a fit of another model or of other data, unless its draws were edited or it "
            "used other transforms: the log density that it stores differs from this model's by "
            f"up to {gap:.3g} nats, beyond any constant."
        )
        findings.insert(0, text)
        if found.verdict is Verdict.RIGHT:
            reason = "The draws match this posterior, but they seem to come from another."
            found = replace(found, verdict=Verdict.CANNOT_TELL, reason=reason)
    diagnostics = _diagnostics(stored, fit)
    is_truthful, remark = _truthful(diagnostics, found)
    return replace(
        found,
        findings=[*findings, remark],
        notes=notes,
        label_switching=labelling is not None,
        other_density=is_other,
        diagnostics=diagnostics,
        diagnostics_truthful=is_truthful,
    )


def _density_gap(problem: ContinuousProblem, stored: StoredFit, fit: Matched) -> float | None:
    model = problem.model
    # A model of the catalog has coordinates of its own, in which no fit was made.
    is_comparable = isinstance(model, UserDensity) or (
        isinstance(model, PymcModel) and model.has_pymc_density
    )
    if not is_comparable or (heights := stored.statistic("lp", "logp")) is None:
        return None
    return density_gap(model, fit, heights)


def _by_truth(
    problem: ContinuousProblem, fit: Matched, seconds: float, call: LimitedCall
) -> Judgement:
    finding = find_truth(problem, seconds=(1 - CHALLENGE_SHARE) * seconds, call=call)
    found = against(problem, fit, finding)
    if finding.truth and any(marginal.is_off for marginal in found.marginals):
        again = challenged(problem, finding.truth, fit, CHALLENGE_SHARE * seconds, call)
        found = found if again.truth is finding.truth else against(problem, fit, again)
    return found


@quietly
def against(problem: ContinuousProblem, fit: Matched, finding: Finding) -> Judgement:
    if (truth := finding.truth) is None:
        reason = f"There is no truth to hold it against: {finding.reason.rstrip('.')}."
        return Judgement(verdict=Verdict.CANNOT_TELL, reason=reason)
    model, true = problem.model, true_marginals(problem, truth)
    # A derived constant, such as the sum of a simplex, varies only by rounding.
    means, deviations = np.array([(one.mean, one.deviation) for one in true]).T
    gaps, units = np.abs(fit.values - means[:, None, None]).max(axis=(1, 2)), np.fmax(abs(means), 1)
    is_fixed = (deviations <= 1e-12 * units) & (gaps <= ROUNDING * units)
    rows = np.flatnonzero(fit.present & ~(is_fixed & (len(true) > model.dimension)))
    marginals = [Marginal(model.variables[at], fit.values[at], true[at], len(rows)) for at in rows]
    found: dict[str, Any] = {"truth": truth, "marginals": marginals}
    if not (off := [marginal for marginal in marginals if marginal.is_off]):
        if doubt := _doubt(marginals, truth):
            return Judgement(verdict=Verdict.CANNOT_TELL, reason=doubt, **found)
        bound = np.ceil(100 * max(marginal.error_bound for marginal in marginals)) / 100
        reason = (
            f"No variable is off, and errors above {bound:.2f} posterior deviations are excluded."
        )
        return Judgement(verdict=Verdict.RIGHT, reason=reason, **found)

    off.sort(key=lambda one: -max(one.excess.max(), 4 * (one.unreached or one.widest_gap).mass))
    missing = [mode for mode in map(worst_mode, off) if mode and mode.is_missing]
    heaviest = max((mode.mass for mode in missing), default=0.0)
    told = [mode for mode in missing if mode.mass > SAME_MODE * heaviest]
    findings = [_missing_mode(told, heaviest)] if told else []
    findings += [f"{one.name}: {'; '.join(faults_of(one, told))}." for one in off[:MAX_NAMED]]
    if rest := off[MAX_NAMED:]:
        findings.append(f"Also off: {listed(one.name for one in rest)}.")
    reason = f"{len(off):,} of {len(rows):,} variables {'are' if len(off) > 1 else 'is'} off."
    return Judgement(
        verdict=Verdict.WRONG, reason=reason, findings=findings, missing_modes=missing, **found
    )


def _doubt(marginals: Sequence[Marginal], truth: Truth) -> str | None:
    """Say why an error that matters is not excluded, where none is shown."""
    if not marginals:
        return "The fit holds only constants."
    for one in (one for one in marginals if one.is_close and one.has_stray_draws):
        return (
            f"No error is shown, but a few far draws put the standard deviation of {one.name} at "
            f"{one.draws.std():.3g}, for a true {one.true.deviation:.3g}. Was all the warm-up "
            "left out?"
        )
    if not (unsure := [one for one in marginals if not one.is_close]):
        return None
    worst = max(unsure, key=lambda one: (one.is_suspect, one.error_bound))
    ess, advice = worst.ess.min(), "Take more draws, or reparametrise the model."
    if ess < MIN_ESS:
        cause = f"the ESS of {worst.name} is {ess:.0f}, below the limit of {MIN_ESS}"
    elif worst.is_suspect:
        cause = f"{worst.name} seems to be off, but that may be chance"
    elif worst.widest_gap.mass >= MAX_UNREACHED:
        cause = f"for {worst.name}, {unreached(worst, worst.widest_gap)}"
    else:
        cause = (
            f"{worst.name} may be off by {worst.error_bound:.2f} posterior deviations, above the "
            f"limit of {MARGIN}"
        )
        if ess * truth.precision**2 > ERRORS_IN_PRECISION**2:
            return f"No error is shown, but the reference is too rough: {cause}. Give more seconds."
    return f"The fit is too short to show or exclude an error that matters: {cause}. {advice}"


def _missing_mode(modes: Sequence[Mode], mass: float) -> str:
    place = listed(f"{mode.variable} = {mode.near:.4g}" for mode in modes)
    return f"A mode is missing. It is near {place}, and holds {percent(mass)} of the mass."


def _label_switching(problem: ContinuousProblem, labelling: Labelling) -> str:
    lower, upper = (problem.model.variables[at] for at in labelling[:2])
    return (
        f"Label switching: the density stays the same when {lower} and {upper} change places, "
        f"with the rest of their components, so {lower} is the lower in half of the posterior. "
        f"No chain changes their order, and it is the lower in {labelling.share:.0%} of the draws. "
        "Quantities that ignore the labels may still be right. To check those, order the "
        "components in the model, as pm.distributions.transforms.ordered does, and fit it again."
    )


def _diagnostics(stored: StoredFit, fit: Matched) -> Diagnostics:
    draws = fit.values[fit.present]
    draws = draws[np.ptp(draws, axis=(1, 2)) > 1e-12 * np.abs(draws).max(axis=(1, 2))]
    diverging = stored.statistic("diverging")
    divergences = None if diverging is None else int(diverging.sum())
    if not len(draws):
        return Diagnostics(np.nan, np.nan, divergences)
    ess = [array_stats.ess(draws), array_stats.ess(draws, method="tail", prob=(0.05, 0.95))]
    r_hat = np.fmax.reduce([r_hat_of(one) for one in draws])
    return Diagnostics(float(r_hat), float(np.fmin.reduce(ess, axis=None)), divergences)


def _truthful(diagnostics: Diagnostics, found: Judgement) -> tuple[bool | None, str]:
    r_hat, ess, divergences = diagnostics
    figures = f"its highest R-hat is {r_hat:.3f} and its lowest bulk or tail ESS is {ess:,.0f}"
    figures += f", with {divergences:,} divergence{'s' * (divergences > 1)}" if divergences else ""
    if found.verdict is Verdict.WRONG:
        if diagnostics.warn:
            return True, f"R-hat and ESS gave a true warning: {figures}."
        return False, f"R-hat and ESS did not tell the truth, as they give no warning: {figures}."
    if found.verdict is Verdict.CANNOT_TELL:
        return None, f"R-hat and ESS give {'a' if diagnostics.warn else 'no'} warning: {figures}."
    if overstated := [one.name for one in found.marginals if one.is_beyond_its_ess]:
        return False, (
            f"The ESS overstates the precision of {listed(overstated)}, whose errors are small "
            f"but beyond chance: {figures}."
        )
    if diagnostics.warn:
        return (
            True,
            f"R-hat and ESS call for more draws, and the errors are as they imply: {figures}.",
        )
    return True, f"R-hat and ESS told the truth, as the errors are what they imply: {figures}."
