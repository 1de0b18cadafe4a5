"""PyMC models with discrete latents, each with its posterior by enumeration and conjugacy."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from scipy import stats
from scipy.special import gammaln, logsumexp


class Known(NamedTuple):
    model: Any
    means: dict[str, float]
    variances: dict[str, float]
    probabilities: dict[tuple[str, str], float]
    log_evidence: float


def known(model, logs, moments, listed=()):
    """`moments` gives each variable's mean and variance in each state, of log joint `logs`."""
    shares = np.exp(logs - logsumexp(logs))
    means = {name: shares @ mean for name, (mean, _) in moments.items()}
    variances = {
        name: shares @ (variance + (mean - means[name]) ** 2)
        for name, (mean, variance) in moments.items()
    }
    probabilities = {
        (name, str(state)): shares @ (moments[name][0] == state)
        for name in listed
        for state in np.unique(moments[name][0])
    }
    return Known(model, means, variances, probabilities, logsumexp(logs))


def entries(name, states):
    return {f"{name}[{at}]": (column, 0) for at, column in enumerate(states.T)}


def change_point(size=30, missing=(4, 13)):
    years = np.arange(size)
    counts = np.random.default_rng(0).poisson(np.where(years < 0.4 * size, 3.0, 1.0)).astype(float)
    counts[list(missing)] = np.nan
    with pm.Model() as model:
        switch = pm.DiscreteUniform("switch", 1900, 1900 + size - 1)
        early, late = pm.Exponential("early", 1), pm.Exponential("late", 1)
        rate = pm.math.switch(switch - 1900 >= years, early, late)
        pm.Deterministic("middle", rate[size // 3])
        pm.Poisson("counts", rate, observed=counts)
    seen, is_early = ~np.isnan(counts), years[:, None] >= years
    shapes, rates = (
        1 + np.array([is_early, ~is_early])[..., seen] @ x for x in (counts[seen], seen[seen] * 1.0)
    )
    logs = (gammaln(shapes) - shapes * np.log(rates)).sum(0) - gammaln(counts[seen] + 1).sum()
    laws = np.array([shapes / rates, shapes / rates**2])

    def rate_in(year):
        return np.where(is_early[:, year], laws[:, 0], laws[:, 1])

    moments = {"switch": (1900 + years, 0), "early": laws[:, 0], "late": laws[:, 1]}
    moments["middle"] = rate_in(size // 3)
    for at, year in enumerate(missing):
        moments[f"counts_unobserved[{at}]"] = rate_in(year)[0], rate_in(year).sum(0)
    return known(model, logs - np.log(size), moments, ["switch"])


def linear(designs, data, prior_means, prior_variance, noise):
    """Return the log evidence and the coefficients' moments, for each design (states, N, P)."""
    covariances = np.linalg.inv(
        np.eye(designs.shape[2]) / prior_variance + designs.mT @ designs / noise**2
    )
    residuals = data - designs @ prior_means
    pulls = np.einsum("snp,sn->sp", designs, residuals) / noise**2
    shifts = np.einsum("spq,sq->sp", covariances, pulls)
    logs = stats.norm.logpdf(residuals, 0, noise).sum(1) + (pulls * shifts).sum(1) / 2
    logs += np.linalg.slogdet(covariances / prior_variance)[1] / 2
    pairs = zip((prior_means + shifts).T, np.einsum("spp->ps", covariances), strict=True)
    return logs, {f"beta[{at}]": pair for at, pair in enumerate(pairs)}


def mixture():
    data = np.array([-2.1, -1.4, -0.9, -0.2, 0.1, 0.8, 1.3, 1.9, 2.4, 9.0])
    with pm.Model() as model:
        beta = pm.Normal("beta", [-2, 2], 1)
        z = pm.Categorical("z", [0.3, 0.7], shape=len(data))
        pm.Deterministic("total", z.sum())
        pm.Normal("y", beta[z], 1, observed=data)
    states = np.array(list(product(range(2), repeat=len(data))))
    logs, moments = linear(np.eye(2)[states], data, np.array([-2.0, 2]), 1, 1)
    moments |= entries("z", states) | {"total": (states.sum(1), 0)}
    return known(model, logs + np.log([0.3, 0.7])[states].sum(1), moments, ["z[3]", "z[9]"])


def spike_and_slab(size=12):
    rng = np.random.default_rng(1)
    design = rng.normal(size=(25, size))
    data = design[:, :3] @ [0.9, -0.5, 0.3] + rng.normal(size=25)
    with pm.Model() as model:
        z, beta = pm.Bernoulli("z", 0.3, shape=size), pm.Normal("beta", 0, 1, shape=size)
        pm.Normal("y", design @ (z * beta), 1, observed=data)
    states = np.array(list(product(range(2), repeat=size)))
    logs, moments = linear(design * states[:, None], data, np.zeros(size), 1, 1)
    logs += np.log([0.7, 0.3])[states].sum(1)
    return known(model, logs, moments | entries("z", states), ["z[1]"])


def hidden_chain(size=14):
    moves, data = np.array([[0.8, 0.2], [0.3, 0.7]]), np.sin(np.arange(size) / 2) * 1.5
    with pm.Model() as model:
        beta, z = pm.Normal("beta", [-1, 1], 0.5), pm.Bernoulli("z", 0.5, shape=size)
        law = pm.Categorical.dist(pm.math.constant(moves)[z[:-1]])
        pm.Potential("chain", pm.logp(law, z[1:]).sum())
        pm.Normal("y", beta[z], 1, observed=data)
    states = np.array(list(product(range(2), repeat=size)))
    logs, moments = linear(np.eye(2)[states], data, np.array([-1.0, 1]), 0.25, 1)
    logs += np.log(moves[states[:, :-1], states[:, 1:]]).sum(1) - size * np.log(2)
    return known(model, logs, moments | entries("z", states), ["z[0]"])


def thinned_counts():
    """Of N ~ Poisson(rate), a share is seen. The rest are an independent Poisson count."""
    seen = np.array([12, 7, 9])
    with pm.Model() as model:
        rate = pm.Gamma("rate", 20, 1)
        pm.Binomial("y", pm.Poisson("n", rate, shape=3), 0.6, observed=seen)
    shape, rate = 20 + seen.sum(), 1 + 0.6 * 3
    mean, variance = np.array([shape / rate]), shape / rate**2
    moments = {
        f"n[{at}]": (y + 0.4 * mean, 0.4 * mean + 0.16 * variance) for at, y in enumerate(seen)
    }
    log = gammaln(shape) - gammaln(20) - shape * np.log(rate) + seen.sum() * np.log(0.6)
    logs = np.array([log - gammaln(seen + 1).sum()])
    return known(model, logs, moments | {"rate": (mean, variance)})


def only_discrete():
    with pm.Model() as model:
        n, is_fair = pm.Binomial("n", 12, 0.5), pm.Bernoulli("fair", 0.7)
        pm.Binomial("y", n, pm.math.switch(is_fair, 0.5, 0.9), observed=6)
    n, fair = np.array(list(product(range(13), range(2)))).T
    logs = stats.binom.logpmf(n, 12, 0.5) + stats.binom.logpmf(6, n, np.where(fair, 0.5, 0.9))
    moments = {"n": (n, 0), "fair": (fair, 0)}
    return known(model, logs + np.log([0.3, 0.7])[fair], moments, moments)
