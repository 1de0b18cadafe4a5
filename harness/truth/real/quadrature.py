"""Posteriors by quadrature. Each is found at two resolutions, whose gap is its precision."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
from numpy.random import SeedSequence

from harness.errors import Declined
from harness.estimate import Floats
from harness.methods.continuous.base import quietly
from harness.methods.continuous.laplace.mixture import MixtureFit, checked
from harness.methods.continuous.laplace.modes import Surface, find_modes
from harness.methods.continuous.quadrature.method import Quadrature, begin
from harness.methods.continuous.quadrature.rule import COARSENING, Rule
from harness.methods.continuous.quadrature.summary import (
    ERROR_IN_GAPS,
    HIDDEN_IN_UNRESOLVED,
    is_far,
)
from harness.problems.continuous.expectations import Expectations
from harness.problems.continuous.model import ContinuousModel, log_normal
from harness.problems.continuous.problem import ContinuousProblem
from harness.problems.continuous.regression import EightSchools, Regression
from harness.running.budget import Budget
from harness.truth.real.marginals import (
    Expected,
    Nodes,
    Solution,
    by_transform,
    even_uniforms,
    expected_over,
)
from harness.truth.real.peaks import affordable_points

MIN_PRECISION = 1e-3
WORST_PRECISION = 5e-3  # of an adaptive rule that can do no better: still above a reference run's
# By dimension, the rising orders of the Gauss-Hermite rule over all the variables but one.
ORDERS = {2: (24, 48, 96), 3: (12, 20, 32), 4: (7, 10, 14), 5: (5, 7, 9)}
NEGLIGIBLE_LOG = -13.0
# By dimension, the evaluations that the adaptive rules get, and then get if those were too few.
POINTS = {1: (2**18,), 2: (2**20, 2**22)}
WORST_WITH_LATENTS = 0.02  # of the rule: their draws add about as much, and a reference has more
LATENT_DRAWS, ERRORS_IN_PRECISION = 2**20, 4  # the precision is then 0.004
MAX_NUMBERS = 2**25  # values at the nodes, each of which is kept a few times over


@quietly
def by_quadrature(
    problem: ContinuousProblem, seconds: float = np.inf, starts: Floats | None = None
) -> Solution | None:
    """Return None where no rule converges. `starts` (D, n) are further places to look for mass."""
    model = problem.model
    if isinstance(model, EightSchools):
        return _eight_schools(model)
    # A regression's log density is concave, which suits Gauss-Hermite far better.
    if isinstance(model, Regression) and model.dimension in ORDERS:
        return by_gauss_hermite(model, np.zeros((model.dimension, 1)), seconds)
    if model.dimension not in POINTS:
        return None
    affordable = min(affordable_points(model, seconds), MAX_NUMBERS // problem.summaries.rows)
    if model.is_drawn is not None:  # the latents are drawn at the nodes of each rule, and again
        affordable = min(affordable, affordable_points(model, seconds / 2, model.constrain))
    kept, worst = None, WORST_PRECISION if model.is_drawn is None else WORST_WITH_LATENTS
    for points in POINTS[model.dimension]:
        budget = Budget(samples=min(points, affordable))
        with suppress(Declined):
            run = begin(problem, budget, SeedSequence(0), starts)
            while not run.finished:
                run.advance(0.0)
            solution = _on_nodes(model, rule := run.best.rule)
            kept = None if run.doubts or solution.precision > worst else solution
        affordable -= points
        if affordable < 2 * points or (kept and kept.precision < MIN_PRECISION):
            break
    if kept is None or model.is_drawn is None:
        return kept
    return _with_latents(problem, kept, rule, seconds / 2)


def _with_latents(
    problem: ContinuousProblem, solution: Solution, rule: Rule, seconds: float
) -> Solution:
    """Draw the latents many times at each node. Their noise outweighs the rule's error."""
    model, node = problem.model, rule.points[:, [rule.weights[0].argmax()]]
    affordable = affordable_points(
        model, seconds, lambda points: model.constrain(node.repeat(points.shape[1], 1))
    )
    rule = rule.repeated(min(LATENT_DRAWS, MAX_NUMBERS // problem.summaries.rows, affordable))
    is_near = ~is_far(rule.weights[0])
    values, shares = model.constrain(rule.points[:, is_near]), rule.weights[0, is_near]
    marginals = Nodes((row, shares) for row in values)
    marginals.moments[np.isnan(solution.marginals.moments)] = np.nan
    return replace(
        solution,
        origin=f"quadrature, with {len(shares):,} exact draws of the latents",
        marginals=marginals,
        expect=lambda expectations: expected_over(expectations, [(values, shares)]),
        precision=solution.precision + ERRORS_IN_PRECISION * float(np.sqrt(shares @ shares)),
    )


def _on_nodes(model: ContinuousModel, rule: Rule) -> Solution:
    values, shares = model.constrain(rule.points), rule.weights[0]
    far = is_far(shares)
    # Overflow that far out tells nothing, but the nodes just before it do.
    values = np.where(np.isfinite(values) | ~far, values, values[:, [shares.argmax()]])
    fine, *coarse = (Nodes((row, own) for row in values) for own in rule.weights[::COARSENING])
    precision = max(np.ptp(np.log(rule.weights.sum(axis=1))) / 2, 1e-6)
    for row, moments in zip(values, fine.moments, strict=True):
        terms = shares * np.abs(row - moments[0]) ** np.array([[1], [2], [4]])
        tails = terms[:, far].sum(axis=1) / (terms.sum(axis=1) + 1e-300)
        moments[~(tails < MIN_PRECISION / 2)] = np.nan  # it still grows, and may not exist
        precision = max(precision, *np.where(np.isnan(moments), 0, tails)[:2])
    rows = np.s_[:] if model.is_drawn is None else ~model.is_drawn
    precision = max(precision, *(ERROR_IN_GAPS * fine.gap_to(other, rows) for other in coarse))

    def expect(expectations: Expectations) -> Expected:
        results = expectations.evaluate(values)
        means = results @ rule.weights.T / rule.weights.sum(axis=1)
        variances = (results - means[:, :1]) ** 2 @ shares
        gaps = np.ptp(means, axis=1) / np.sqrt(np.maximum(variances, 1e-20))
        return Expected(means[:, 0], variances, ERROR_IN_GAPS * float(gaps.max()))

    return Solution(
        origin="quadrature",
        marginals=fine,
        expect=expect,
        log_evidence=rule.log_integral,
        log_mass=rule.log_integral,
        route=Quadrature.name,
        precision=float(precision + HIDDEN_IN_UNRESOLVED * rule.unresolved),
    )


@quietly
def by_gauss_hermite(model: ContinuousModel, starts: Floats, seconds: float) -> Solution | None:
    """It applies if all the starts (D, n) climb to one mode."""
    if model.dimension not in ORDERS or not model.is_elementwise:
        return None
    modes = find_modes(Surface(model.log_density, model.gradient), starts)
    heaviest = max(mode.log_mass for mode in modes)
    kept = tuple(mode for mode in modes if mode.log_mass > heaviest + NEGLIGIBLE_LOG)
    return _nested(model, MixtureFit(kept, np.inf), seconds) if len(kept) == 1 else None


def _rule(nodes: Floats, log_density: Floats) -> tuple[Floats, float]:
    """Return the trapezoid rule's weights, and the log of the integral."""
    top = log_density.max()
    weights = np.exp(log_density - top) * np.gradient(nodes)
    return weights, float(top + np.log(weights.sum()))


def _nested(model: ContinuousModel, fit: MixtureFit, seconds: float) -> Solution | None:
    """For each variable, a grid along it and a rule shaped by Laplace's fit across it."""
    frame, affordable = fit.parts[0], affordable_points(model, seconds)

    def attempts() -> Iterator[tuple[Nodes, list[float], bool]]:
        for attempt, order in enumerate(ORDERS[model.dimension]):
            scores = np.sinh(np.linspace(-3.4, 3.4, 33 + 12 * attempt))
            if model.dimension * len(scores) * order ** (model.dimension - 1) > affordable:
                return
            found = [_marginal(model, fit, axis, scores, order) for axis in range(model.dimension)]
            rules, log_evidences, are_whole = zip(*found, strict=True)
            yield Nodes(rules), list(log_evidences), all(are_whole)

    def expect(expectations: Expectations) -> Expected:
        def rule(cube: Floats) -> tuple[Floats, Floats]:
            # Logistic coordinates have the heavier tails that importance weights need.
            points = frame.centre[:, None] + frame.unwhiten(0.65 * np.log(cube / (1 - cube)))
            logs = checked(model, model.log_density(points), points, fit)
            logs = logs - np.log(cube * (1 - cube)).sum(axis=0)
            return model.constrain(points), np.exp(logs - logs.max())

        return expected_over(expectations, map(rule, even_uniforms(model.dimension, 2**18)))

    for (coarse, before, _), (fine, log_evidences, is_whole) in pairwise(attempts()):
        precision = max(fine.gap_to(coarse), float(np.ptp(before + log_evidences)), 1e-6)
        if is_whole and precision < MIN_PRECISION:
            return Solution(
                origin="quadrature (nested Gauss-Hermite)",
                marginals=fine,
                expect=expect,
                log_evidence=float(np.mean(log_evidences)),
                log_mass=float(np.mean(log_evidences)),
                precision=precision,
            )
    return None


def _marginal(
    model: ContinuousModel, fit: MixtureFit, axis: int, scores: Floats, order: int
) -> tuple[tuple[Floats, Floats], float, bool]:
    """Return a rule for one variable, the log evidence, and whether the grid holds all the mass."""
    from scipy.interpolate import CubicSpline

    frame, others = fit.parts[0], model.dimension - 1
    # Turn the whitened axes so that only the first moves this variable.
    root = frame.root @ np.linalg.qr(frame.root[axis][:, None], mode="complete").Q
    nodes, weights = np.polynomial.hermite_e.hermegauss(order)
    picks = np.array(list(product(range(order), repeat=others))).T
    across, log_weights = root[:, 1:] @ nodes[picks], (np.log(weights) + nodes**2 / 2)[picks].sum(0)
    line = np.empty(len(scores))
    for index, score in enumerate(scores):
        points = (frame.centre + score * root[:, 0])[:, None] + across
        logs = checked(model, model.log_density(points), points, fit)
        line[index] = np.logaddexp.reduce(logs + log_weights)
    # Far down, a log density may plunge so steeply that a spline through it would ring.
    kept = np.flatnonzero(line > line.max() - 60)
    is_whole = bool(
        line[[0, -1]].max() < line.max() + NEGLIGIBLE_LOG and (np.diff(kept) == 1).all()
    )
    if len(kept) < 8 or line[kept[[0, -1]]].max() > line.max() + NEGLIGIBLE_LOG:
        kept, line, is_whole = np.arange(len(line)), np.maximum(line, line.max() - 60), False
    fine = np.linspace(scores[kept[0]], scores[kept[-1]], 8001)
    shares, log_integral = _rule(fine, CubicSpline(scores[kept], line[kept])(fine))
    values = model.constrain(frame.centre[:, None] + np.outer(root[:, 0], fine))[axis]
    return (values, shares), log_integral + frame.log_volume, is_whole


def _eight_schools(model: EightSchools) -> Solution:
    """Given tau all is normal, so each other marginal is a mixture of normals over tau's grid."""
    from scipy.special import ndtri

    log_tau = np.linspace(-25, 9, 2**16 + 1)
    tau = np.exp(log_tau)
    mu, mu_variance = model.mu_given_tau(tau)
    # Bayes' rule at mu's conditional mean gives the likelihood of tau.
    log_joint = log_normal(model.effects, mu, model.error_variances + tau**2).sum(axis=0)
    log_joint += log_normal(mu, 0.0, model.mu_variance) - log_normal(mu, mu, mu_variance)
    weights, log_evidence = _rule(log_tau, log_joint + model.log_tau_prior(log_tau))
    theta, own_variance = model.theta_given(mu, tau)
    theta_variance = own_variance + (1 - own_variance / model.error_variances) ** 2 * mu_variance
    means, variances = np.vstack((mu, theta)), np.vstack((mu_variance, theta_variance))

    def marginals(step: int) -> Nodes:
        grid, few = 5 + 5 * np.sinh(np.linspace(-4, 4, 2**13 // step)), np.s_[:: 256 * step]
        rules = [
            (
                grid,
                np.exp(log_normal(grid[:, None], mean[few], variance[few]))
                @ weights[few]
                * np.gradient(grid),
            )
            for mean, variance in zip(means, variances, strict=True)
        ]
        return Nodes([rules[0], (tau[::step], weights[::step]), *rules[1:]])

    def draws(cube: Floats) -> Floats:
        cdf = (weights.cumsum() - weights / 2) / weights.sum()
        drawn_tau = np.interp(cube[0], cdf, tau)
        mean, variance = model.mu_given_tau(drawn_tau)
        drawn_mu = mean + np.sqrt(variance) * ndtri(cube[1])
        mean, variance = model.theta_given(drawn_mu, drawn_tau)
        return np.vstack((drawn_mu, drawn_tau, mean + np.sqrt(variance) * ndtri(cube[2:])))

    fine = marginals(1)
    return Solution(
        origin="quadrature over tau, the rest in closed form",
        marginals=fine,
        expect=by_transform(model.dimension, draws),
        log_evidence=log_evidence,
        precision=fine.gap_to(marginals(2)),
    )
