"""A long run of PyMC's NUTS, standing in for the truth only if it passes every check."""

import numpy as np
from numpy.random import SeedSequence

from harness.errors import NoAnswer
from harness.estimate import Floats
from harness.kernels.compiler import untimed, working_seconds
from harness.methods.continuous.base import ContinuousMethod
from harness.methods.continuous.mcmc.metropolis_hastings import ContinuousMetropolisHastings
from harness.methods.continuous.mcmc.within_gibbs import MetropolisWithinGibbs
from harness.methods.peers.pymc_continuous import PymcContinuous
from harness.problems.continuous.model import ContinuousModel
from harness.problems.continuous.problem import ContinuousProblem
from harness.running.budget import Budget
from harness.running.driver import drive
from harness.truth.cdfs import at_true_quantiles
from harness.truth.real.marginals import Expected, Nodes, Solution
from harness.truth.real.peaks import MAX_DIMENSION, as_points

MAX_DRAWS, MAX_NUMBERS = 25_000, 2**22  # for each chain
MAX_R_HAT, MIN_ESS = 1.01, 1000
TARGET_ACCEPTANCES = (0.9, 0.99)
NUTS_SHARE, SECOND_METHOD_SHARE = 0.5, 0.2  # of the time allowed
ERRORS_IN_PRECISION = 3


class _Nuts(PymcContinuous):
    """It mixes better with the latents summed out. Where they are not, it is a compound step."""

    samples_latents = False


def by_reference(problem: ContinuousProblem, seconds: float) -> Solution:
    """Raises NoAnswer, with the check that failed."""
    with untimed():
        from arviz_stats.base import array_stats

    if reason := _Nuts().declines(problem):
        raise NoAnswer(f"quadrature cannot reach it, and a reference run {reason}")
    draws, count = _nuts_draws(problem, NUTS_SHARE * seconds), len(problem.model.variables)
    chains, length = draws.shape[1:]
    moving = draws[np.ptp(draws, axis=(1, 2)) > 1e-12 * np.abs(draws[:, 0, 0])]
    squares = (moving - moving.mean(axis=(1, 2), keepdims=True)) ** 2
    if not (r_hat := np.nanmax(array_stats.rhat(moving))) < MAX_R_HAT:
        raise NoAnswer(f"the reference run of NUTS has an R-hat of {r_hat:.3f}")
    ess = np.nanmin(array_stats.ess(np.concatenate((moving, squares)), method="mean"))
    if not (ess := min(ess, chains * length)) >= MIN_ESS:
        raise NoAnswer(f"the reference run of NUTS has an ESS of {ess:.0f}, below {MIN_ESS}")
    rows = draws.reshape(len(draws), -1)
    expected = Expected(rows[count:].mean(axis=1), rows[count:].var(axis=1), 0.0)
    sampler = "NUTS" if problem.model.has_density else "compound step"
    solution = Solution(
        origin=f"reference: PyMC's {sampler}, {chains * length:,} draws, ESS {ess:,.0f}, "
        f"R-hat {r_hat:.3f}, no divergences, confirmed by {_second_method(problem).name}",
        marginals=Nodes((row, np.ones(len(row))) for row in rows[:count]),
        expect=lambda _: expected,
        log_evidence=None,
        log_mass=_log_mass_bound(problem.model, rows[:count]),
        precision=ERRORS_IN_PRECISION / ess**0.5,
        curve_points=50,
    )
    _confirm(problem, solution, SECOND_METHOD_SHARE * seconds)
    return solution


def _log_mass_bound(model: ContinuousModel, values: Floats) -> float | None:
    """The log mass is the mean log density plus the entropy, which a normal law's bounds."""
    if model.dimension > MAX_DIMENSION or not model.has_density:
        return None
    points = as_points(model, values[:, :: max(values.shape[1] // MIN_ESS, 1)])
    _, log_volume = np.linalg.slogdet(2 * np.pi * np.e * np.atleast_2d(np.cov(points)))
    return float(model.log_density(points).mean() + log_volume / 2)


def _nuts_draws(problem: ContinuousProblem, seconds: float) -> Floats:
    """Return the variables and expectations (rows, chains, draws) of a run with no divergence."""
    most = min(MAX_DRAWS, MAX_NUMBERS // problem.summaries.rows)
    for target_accept in TARGET_ACCEPTANCES:
        method = _Nuts(target_accept=target_accept)
        with untimed():
            method.prepare(problem)
        started = working_seconds()
        chains = method.chains_for(problem, Budget(samples=most), SeedSequence(0))
        for _ in range(chains.ample_burn_in):
            chains.move(is_adapting=True)
        draws: list[Floats] = []
        while len(draws) < most and not chains.divergences:
            chains.move(is_adapting=False)
            draws.append(problem.expectations.appended(chains.values()))
            if working_seconds() - started > seconds and len(draws) >= 100:
                break
        if not chains.divergences:
            return np.stack(draws, axis=2)
        seconds -= working_seconds() - started
    raise NoAnswer("the reference run of NUTS had divergences; reparametrise the model")


def _second_method(problem: ContinuousProblem) -> ContinuousMethod:
    return ContinuousMetropolisHastings() if problem.model.has_density else MetropolisWithinGibbs()


def _confirm(problem: ContinuousProblem, solution: Solution, seconds: float) -> None:
    from scipy.special import ndtri

    truth, second = (
        solution.truth(problem.summaries, problem.expectations),
        _second_method(problem),
    )
    with untimed():
        second.prepare(problem)
    estimate = drive(second, problem, Budget(seconds=seconds), SeedSequence(1))
    if estimate.doubts:
        raise NoAnswer(f"no second method could confirm the reference run. {estimate.doubts[0]}")
    estimate = at_true_quantiles(estimate, problem.quantities, truth)
    assert estimate.values is not None and estimate.standard_errors is not None
    assert truth.values is not None and truth.scales is not None
    errors = np.hypot(
        estimate.standard_errors, truth.scales * truth.precision / ERRORS_IN_PRECISION
    )
    scores = np.abs(estimate.values - truth.values) / errors
    if scores.max() > -ndtri(1e-5 / len(scores)):
        worst = problem.quantities.describe(int(scores.argmax()))
        raise NoAnswer(f"NUTS and {second.name} disagree on {worst}")
