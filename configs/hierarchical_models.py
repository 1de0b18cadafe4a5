"""Hierarchical PyMC models of 200 to 1,000 dimensions, with simulated data."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def varying_slopes() -> pm.Model:
    """A Poisson regression whose intercept and slope vary by group."""
    groups, rows = 100, 2000
    rng = np.random.default_rng(0)
    group, x = rng.integers(groups, size=rows), rng.standard_normal(rows)
    true = rng.normal([[0.5], [0.3]], [[0.5], [0.25]], (2, groups))
    counts = rng.poisson(np.exp(true[0, group] + true[1, group] * x))
    with pm.Model() as model:
        mean, scale = pm.Normal("mean", 0, 1, shape=2), pm.HalfNormal("scale", 1, shape=2)
        intercept = mean[0] + scale[0] * pm.Normal("intercept_offset", shape=groups)
        slope = mean[1] + scale[1] * pm.Normal("slope_offset", shape=groups)
        pm.Poisson("counts", pm.math.exp(intercept[group] + slope[group] * x), observed=counts)
    return model


def item_response() -> pm.Model:
    """The two-parameter logistic model."""
    people, items = 300, 20
    rng = np.random.default_rng(1)
    gaps = rng.standard_normal((people, 1)) - rng.standard_normal(items)
    answers = rng.lognormal(0, 0.3, items) * gaps + rng.logistic(size=gaps.shape) > 0
    with pm.Model() as model:
        ability = pm.Normal("ability", shape=people)
        difficulty = pm.Normal("difficulty", 0, pm.HalfNormal("spread", 2), shape=items)
        discrimination = pm.LogNormal("discrimination", 0, 0.5, shape=items)
        logit = discrimination * (ability[:, None] - difficulty)
        pm.Bernoulli("answers", logit_p=logit, observed=answers)
    return model


def volatility() -> pm.Model:
    """Returns whose log variance is a random walk."""
    steps = 600
    rng = np.random.default_rng(2)
    path = np.cumsum(0.15 * rng.standard_normal(steps)) - 1
    returns = np.exp(path / 2) * rng.standard_t(8, steps)
    with pm.Model() as model:
        level, step = pm.Normal("level", 0, 2), pm.HalfNormal("step", 0.5)
        log_variance = level + step * pt.cumsum(pm.Normal("shock", shape=steps))
        freedom = pm.Gamma("freedom", 2, 0.1)
        pm.StudentT("returns", freedom, sigma=pm.math.exp(log_variance / 2), observed=returns)
    return model


def latent_gp() -> pm.Model:
    """Counts whose log rate is a Gaussian process, of known length scale."""
    size = 250
    rng = np.random.default_rng(3)
    x = np.sort(rng.uniform(0, 25, size))
    distance = np.sqrt(3) * np.abs(x[:, None] - x)
    root = np.linalg.cholesky((1 + distance) * np.exp(-distance) + 1e-6 * np.eye(size))
    counts = rng.poisson(np.exp(1 + 0.8 * root @ rng.standard_normal(size)))
    with pm.Model() as model:
        level, amplitude = pm.Normal("level", 0, 2), pm.HalfNormal("amplitude", 1)
        log_rate = level + amplitude * pt.dot(root, pm.Normal("white", shape=size))
        pm.Poisson("counts", pm.math.exp(log_rate), observed=counts)
    return model


def centred_volatility() -> pm.Model:
    """A stationary log variance, written as PyMC's autoregression."""
    steps = 600
    rng = np.random.default_rng(4)
    path = np.zeros(steps)
    for at in range(1, steps):
        path[at] = 0.93 * path[at - 1] + 0.35 * rng.standard_normal()
    returns = np.exp((path - 1) / 2) * rng.standard_normal(steps)
    with pm.Model() as model:
        level, step = pm.Normal("level", 0, 2), pm.HalfNormal("step", 0.5)
        memory = pm.Beta("memory", 20, 1.5)
        first = pm.Normal.dist(0, step / pt.sqrt(1 - memory**2))
        swing = pm.AR("swing", pt.stack([memory]), sigma=step, init_dist=first, shape=steps)
        pm.Normal("returns", 0, pm.math.exp((level + swing) / 2), observed=returns)
    return model


def football() -> pm.Model:
    """Overdispersed scores, from attack and defence effects that sum to zero."""
    teams, games = 120, 3000
    rng = np.random.default_rng(5)
    scorer, rival = rng.integers(teams, size=(2, games))
    is_home, true = rng.integers(2, size=games), rng.normal(0, 0.35, (2, teams))
    rate = np.exp(0.3 + 0.25 * is_home + true[0, scorer] - true[1, rival])
    goals = rng.poisson(rate * rng.gamma(6, 1 / 6, games))
    with pm.Model() as model:
        base, home = pm.Normal("base", 0, 1), pm.Normal("home", 0, 1)
        attack = pm.ZeroSumNormal("attack", pm.HalfNormal("attack_scale", 1), shape=teams)
        defence = pm.ZeroSumNormal("defence", pm.HalfNormal("defence_scale", 1), shape=teams)
        mean = pm.math.exp(base + home * is_home + attack[scorer] - defence[rival])
        pm.NegativeBinomial("goals", mean, pm.Gamma("shape", 2, 0.2), observed=goals)
    return model


def correlated_effects() -> pm.Model:
    """A linear regression with three correlated effects in each group."""
    groups, rows = 300, 3000
    rng = np.random.default_rng(6)
    group = rng.integers(groups, size=rows)
    x = np.column_stack((np.ones(rows), rng.standard_normal((rows, 2))))
    true = rng.multivariate_normal([1, 0.5, -0.5], 0.15 * np.eye(3) + 0.1, groups)
    y = (true[group] * x).sum(axis=1) + rng.standard_normal(rows)
    with pm.Model() as model:
        scales = pm.HalfNormal.dist(1, shape=3)
        packed = pm.LKJCholeskyCov("root", n=3, eta=2, sd_dist=scales, compute_corr=False)
        offsets = pm.Normal("offset", shape=(groups, 3)) @ pm.expand_packed_triangular(3, packed).T
        effects = pm.Normal("mean", 0, 2, shape=3) + offsets
        pm.Normal("y", (effects[group] * x).sum(axis=1), pm.HalfNormal("noise", 2), observed=y)
    return model
