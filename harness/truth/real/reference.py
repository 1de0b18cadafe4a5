"""A long run of NUTS, standing in for the truth only if it passes every check."""

from dataclasses import replace
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.random import SeedSequence

from harness.diagnostics.advice import on_parametrisation, on_switching
from harness.diagnostics.intervals import student_quantile
from harness.errors import NoAnswer, listed
from harness.estimate import Estimate, Floats, Trace, Truth
from harness.kernels.compiler import untimed, working_seconds
from harness.methods.continuous.base import ContinuousMethod
from harness.methods.continuous.mcmc.chains import ContinuousChains, MomentRun
from harness.methods.continuous.mcmc.hamiltonian import Hamiltonian
from harness.methods.continuous.mcmc.metropolis_hastings import ContinuousMetropolisHastings
from harness.methods.continuous.mcmc.nuts import Nuts
from harness.methods.continuous.mcmc.within_gibbs import MetropolisWithinGibbs
from harness.methods.continuous.tempered_start import MAX_JUMPED_DIMENSION
from harness.methods.peers.pymc_continuous import PymcContinuous, lacks_target
from harness.problems.continuous.model import ContinuousModel
from harness.problems.continuous.native import LANES
from harness.problems.continuous.problem import ContinuousProblem
from harness.running.budget import Budget
from harness.running.driver import drive
from harness.truth.cdfs import at_true_quantiles
from harness.truth.real.marginals import Expected, Nodes, Solution
from harness.truth.real.peaks import MAX_DIMENSION, as_points
from harness.truth.real.published import ERRORS_IN_PRECISION

MAX_DRAWS = 2**18  # of all the chains: a precision of about 0.01
MAX_NUMBERS = 2**24  # kept, in 128 MiB; a longer run is thinned
MIN_LENGTH = 64  # of each chain, however slow, so that it can be judged
MAX_R_HAT, MIN_ESS = 1.01, 1000
TARGET_ACCEPTANCES = (0.9, 0.99)
# Beyond one. So long a run finds the far tails, where a sound model too has a rare divergence.
MAX_DIVERGENT_SHARE = 5e-5
NUTS_SHARE, SECOND_METHOD_SHARE = 0.55, 0.15  # of the time allowed; there may be two second methods
MEASURED_ROWS = 12  # that ArviZ examines, once batch means have picked them as the slowest


class _Draws(NamedTuple):
    values: Floats  # (rows, chains, draws): the variables, then the expectations
    divergences: int = 0


def by_reference(problem: ContinuousProblem, seconds: float) -> Solution:
    """Raises NoAnswer, with the check that failed and what to do."""
    model = problem.model
    if reason := lacks_target(model) if model.has_density else PymcContinuous().declines(problem):
        raise NoAnswer(f"quadrature cannot reach it, and a reference run {reason}")
    draws, divergences = _nuts_draws(problem, NUTS_SHARE * seconds)
    with untimed():
        r_hat, ess = _mixing(draws)
        if not (r_hat < MAX_R_HAT and ess >= MIN_ESS):
            raise NoAnswer(_why_unmixed(model, draws, r_hat, ess, seconds))
        rows, count = draws.reshape(len(draws), -1), len(model.variables)
        expected = Expected(rows[count:].mean(axis=1), rows[count:].var(axis=1), 0.0)
        solution = Solution(
            origin="",
            marginals=Nodes((row, np.ones(len(row))) for row in rows[:count]),
            expect=lambda _: expected,
            log_evidence=None,
            log_mass=_log_mass_bound(model, rows[:count]),
            precision=ERRORS_IN_PRECISION / ess**0.5,
            curve_points=50,
        )
        truth = solution.truth(problem.summaries, problem.expectations)
    second = _confirmed_by(problem, truth, seconds)
    first = Nuts.name if model.has_density else "PyMC's compound step"
    return replace(
        solution,
        origin=f"reference: {first}, {rows.shape[1]:,} draws, ESS {ess:,.0f}, R-hat {r_hat:.3f}, "
        f"{divergences or 'no'} divergence{'s' * (divergences != 1)}, precision "
        f"{truth.precision:.2g}, confirmed by {'a second run' if second == first else second}",
        route=first * (second == first),
    )


def _sampler(model: ContinuousModel, target_accept: float) -> ContinuousMethod:
    if not model.has_density:  # it has latents that are not summed out, and needs a compound step
        return PymcContinuous(target_accept=target_accept)
    # A small model takes more chains, among which the cost of each call is shared.
    return Nuts(target_accept=target_accept, chains=LANES * (4 if model.dimension < 50 else 1))


def _nuts_draws(problem: ContinuousProblem, seconds: float) -> _Draws:
    """Try again with shorter steps if the paths diverge."""
    for target_accept in TARGET_ACCEPTANCES:
        method = _sampler(problem.model, target_accept)
        with untimed():
            method.prepare(problem)
        started = working_seconds()
        run = method.start(problem, Budget(samples=MAX_DRAWS), SeedSequence(0))
        assert isinstance(run, MomentRun)
        if draws := _without_divergences(problem, run.chains, started + seconds):
            return draws
        seconds -= working_seconds() - started
    advice = on_parametrisation(problem.model)
    raise NoAnswer(f"the reference run of NUTS had divergences. {advice}")


def _without_divergences(
    problem: ContinuousProblem, chains: ContinuousChains, deadline: float
) -> _Draws | None:
    halfway = (working_seconds() + deadline) / 2
    for burnt in range(ceil(chains.ample_burn_in)):
        if burnt < MIN_LENGTH or working_seconds() < halfway:
            chains.move(is_adapting=True)
    room = max(MAX_NUMBERS // (problem.summaries.rows * chains.count), 2 * MIN_LENGTH)
    kept, stride, divergences = list[Floats](), 1, 0
    for move in range(max(MAX_DRAWS // chains.count, MIN_LENGTH)):
        chains.move(is_adapting=False)
        if (divergences := chains.divergent_paths) > 1 + MAX_DIVERGENT_SHARE * move * chains.count:
            return None
        if move % stride == 0:
            kept.append(problem.expectations.appended(chains.values()).copy())
        if len(kept) > room:
            kept, stride = kept[::2], 2 * stride
        if move >= MIN_LENGTH and working_seconds() > deadline:
            break
    with untimed():
        return _Draws(np.stack(kept, axis=2), divergences)


def _mixing(draws: Floats) -> tuple[float, float]:
    """Return the highest R-hat, and the lowest ESS of a mean or a variance."""
    from arviz_stats.base import array_stats

    def series(row: int, power: int) -> Floats:
        return (draws[row] - draws[row].mean()) ** power

    def slowness(pair: tuple[int, int], batches: int) -> float:
        values = series(*pair)
        means = [part.mean(axis=1) for part in np.array_split(values, batches, axis=1)]
        return float(np.var(means) / values.var()) if values.var() > 0 else 0.0

    moving = np.flatnonzero(np.ptp(draws, axis=(1, 2)) > 1e-12 * np.abs(draws[:, 0, 0]))
    if not len(moving):
        return np.inf, 0.0
    pairs = [(row, power) for row in moving.tolist() for power in (1, 2)]
    slowest = sorted(pairs, key=lambda pair: -slowness(pair, 8))[:MEASURED_ROWS]
    split = sorted(pairs, key=lambda pair: -slowness(pair, 2))[:MEASURED_ROWS]
    r_hat = np.nanmax(array_stats.rhat(draws[sorted({row for row, _ in split})]))
    ess = np.nanmin(array_stats.ess(np.array([series(*pair) for pair in slowest]), method="mean"))
    return float(r_hat), float(min(ess, draws[0].size))


def _why_unmixed(
    model: ContinuousModel, draws: Floats, r_hat: float, ess: float, seconds: float
) -> str:
    fault = (
        f"the reference run of NUTS has an R-hat of {r_hat:.3f} and an ESS of {ess:,.0f}, and "
        f"needs under {MAX_R_HAT} and over {MIN_ESS:,}."
    )
    count = len(model.variables)
    if advice := on_switching(Trace(draws[:count].transpose(1, 2, 0), np.arange(count)), model):
        return f"{fault} {advice}"
    # Chains on separate modes stay apart however long they run.
    if r_hat > 1.5 and draws.shape[2] > 10 * MIN_LENGTH:
        return f"{fault} Its chains stay apart, as they would on separate modes"
    factor = np.clip(max(MIN_ESS / max(ess, 1), (r_hat - 1) / (MAX_R_HAT - 1)), 1, 30)
    centred = f" {on_parametrisation(model)}" * bool(model.centred)
    return f"{fault}{centred} {_more_time(2 * factor * seconds)}"


def _more_time(seconds: float) -> str:
    return f"Try about {10 * ceil(seconds / 10):,} s for the truth."


def _log_mass_bound(model: ContinuousModel, values: Floats) -> float | None:
    """The log mass is the mean log density plus the entropy, which a normal law's bounds."""
    if model.dimension > MAX_DIMENSION or not model.has_density:
        return None
    points = as_points(model, values[:, :: max(values.shape[1] // MIN_ESS, 1)])
    _, log_volume = np.linalg.slogdet(2 * np.pi * np.e * np.atleast_2d(np.cov(points)))
    return float(model.log_density(points).mean() + log_volume / 2)


def _second_methods(model: ContinuousModel) -> tuple[ContinuousMethod, ...]:
    """The least alike first. Only NUTS accepts its moves by the same compiled density."""
    if not model.has_density:
        return (MetropolisWithinGibbs(),)
    paths = Hamiltonian(target_accept=TARGET_ACCEPTANCES[0])
    if model.dimension <= MAX_JUMPED_DIMENSION:
        return ContinuousMetropolisHastings(), paths
    return paths, Nuts()


def _confirmed_by(problem: ContinuousProblem, truth: Truth, seconds: float) -> str:
    """Return the first method that trusts its own answer, once that is seen to agree."""
    for second in _second_methods(problem.model):
        budget = Budget(seconds=SECOND_METHOD_SHARE * seconds)
        if not (estimate := drive(second, problem, budget, SeedSequence(1))).doubts:
            if worst := _disagreement(problem, estimate, truth):
                raise NoAnswer(f"NUTS and {second.name} disagree on {worst}")
            return second.name
    causes = listed(doubt.code.replace("-", " ") for doubt in estimate.doubts)
    raise NoAnswer(
        f"no second method could confirm the reference run ({second.name} doubted its own answer: "
        f"{causes}). {_more_time(4 * seconds)}"
    )


def _disagreement(problem: ContinuousProblem, estimate: Estimate, truth: Truth) -> str | None:
    estimate = at_true_quantiles(estimate, problem.quantities, truth)
    assert estimate.values is not None and estimate.standard_errors is not None
    assert truth.values is not None and truth.scales is not None
    errors = np.hypot(
        estimate.standard_errors, truth.scales * truth.precision / ERRORS_IN_PRECISION
    )
    scores = np.nan_to_num(np.abs(estimate.values - truth.values) / errors)
    # The second method's errors rest on a few chains, and some quantity's will be far too small.
    limit = student_quantile(max(estimate.degrees_of_freedom or np.inf, 30), 1e-5 / len(scores))
    return problem.quantities.describe(int(scores.argmax())) if scores.max() > limit else None
