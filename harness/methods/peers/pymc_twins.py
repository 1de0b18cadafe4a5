"""The catalog's continuous models, written in PyMC as its own users would write them."""

from typing import Any

import numpy as np

from harness.problems.continuous import hierarchical
from harness.problems.continuous.gaussians import Gaussian
from harness.problems.continuous.laws import Dirichlet
from harness.problems.continuous.model import ContinuousModel
from harness.problems.continuous.posteriors import BetaBernoulli, Clutter, Mixture, NormalMean
from harness.problems.continuous.random_targets import Funnel
from harness.problems.continuous.regression import EightSchools, Regression

MAX_GAUSSIAN_VARIABLES = 1000


def has_twin(model: ContinuousModel) -> bool:
    if isinstance(model, Gaussian):
        return model.has_density and model.dimension <= MAX_GAUSSIAN_VARIABLES
    if isinstance(model, hierarchical.LatentGaussianProcess):  # its twin holds a dense basis
        return len(model.observed) <= MAX_GAUSSIAN_VARIABLES
    kinds = Dirichlet | BetaBernoulli | NormalMean | Clutter | Mixture | Regression | EightSchools
    return isinstance(model, kinds | Funnel | hierarchical.Hierarchical)


def twin_of(model: ContinuousModel) -> Any:
    import pymc as pm

    with pm.Model() as twin:
        match model:
            case Gaussian():
                covariance = np.linalg.inv(model.precision.toarray())
                mean = model.centre + covariance @ model.potential
                pm.MvNormal("x", mean, chol=np.linalg.cholesky(covariance))
            case Dirichlet():
                pm.Dirichlet("p", model.concentration)
            case BetaBernoulli():
                theta, trials = pm.Beta("theta", *model.prior), model.successes + model.failures
                pm.Binomial("successes", trials, theta, observed=model.successes)
            case NormalMean():
                mu = pm.Normal("mu", model.prior_mean, model.prior_variance**0.5)
                pm.Normal("y", mu, model.noise_variance**0.5, observed=model.observations)
            case Clutter():
                means = pm.math.stack([pm.Normal("theta", 0, model.prior_variance**0.5), 0.0])
                shares = np.array([1 - model.clutter, model.clutter])
                pm.NormalMixture("y", shares, means, np.sqrt([1, 10]), observed=model.observations)
            case Mixture():
                shares = np.array([1 - model.weight, model.weight])
                pm.NormalMixture("x", shares, np.array([-model.reach, model.reach]), 1.0)
            case Regression():
                beta = pm.Normal("beta", 0, model.prior_variance**0.5, shape=model.dimension)
                predictors, ones = model.design @ beta, np.ones(len(model.design), int)
                if model.name == "logistic":
                    pm.Bernoulli("y", logit_p=predictors, observed=ones)
                else:
                    pm.Potential("y", pm.logcdf(pm.Normal.dist(), predictors))
            case EightSchools():
                mu = pm.Normal("mu", 0, model.mu_variance**0.5)
                tau = pm.HalfCauchy("tau", model.tau_scale)
                theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", shape=8))
                errors = np.sqrt(model.error_variances[:, 0])
                pm.Normal("effect", theta, errors, observed=model.effects[:, 0])
            case Funnel():
                first, rest = model.centres[0, 0], model.centres[1:, 0]
                level = pm.Normal("level", first, model.spread)
                pm.Normal("rest", rest, pm.math.exp((level - first) / 2))
            case hierarchical.Hierarchical():
                _add_hierarchy(model)
    return twin


def _add_hierarchy(model: hierarchical.Hierarchical) -> None:
    import pymc as pm
    import pytensor.tensor as pt
    from pytensor import scan

    shared = [
        (pm.LogNormal if is_positive else pm.Normal)(name, mean, deviation)
        for name, mean, deviation, is_positive in model.hyperparameters
    ]
    observed = model.observed[..., 0]

    def varying(name: str, mean: Any, deviation: Any, size: int) -> Any:
        return pm.Deterministic(name, mean + deviation * pm.Normal(f"{name}_score", shape=size))

    match model:
        case hierarchical.VaryingEffects():
            intercept = varying("intercept", shared[0], shared[1], model.size)[:, None]
            slope = varying("slope", shared[2], shared[3], model.size)[:, None]
            pm.Poisson("y", pt.exp(intercept + slope * model.features[..., 0]), observed=observed)
        case hierarchical.ItemResponse():
            difficulty = varying("difficulty", shared[0], shared[1], model.size)
            rise = pt.exp(varying("log_discrimination", shared[2], shared[3], model.size))
            ability = pm.Normal("ability", shape=len(observed))[:, None]
            pm.Bernoulli("y", logit_p=rise * (ability - difficulty), observed=observed)
        case hierarchical.LatentGaussianProcess():
            (level, amplitude, length), cells = shared, len(observed)
            rate = 3**0.5 / length
            spectrum = 4 * amplitude**2 * rate**3 / (rate**2 + model.frequencies[:, 0] ** 2) ** 2
            weights = pt.sqrt(cells * spectrum) * pm.Normal("score", shape=cells)
            basis = hierarchical.hartley(np.eye(cells))
            log_rate = pm.Deterministic("log_rate", level + pt.dot(basis, weights))
            pm.Poisson("y", pt.exp(log_rate), observed=observed)
        case hierarchical.Volatility():
            (level, spread, memory), scores = shared, pm.Normal("score", shape=len(observed))
            correlation = pt.exp(-1 / memory)
            shocks = spread * pt.set_subtensor(scores[1:], pt.sqrt(1 - correlation**2) * scores[1:])
            series = scan(
                lambda shock, last, kept: kept * last + shock,
                sequences=[shocks],
                outputs_info=[pt.zeros((), shocks.dtype)],
                non_sequences=[correlation],
                return_updates=False,
            )
            log_variance = pm.Deterministic("log_variance", level + series)
            pm.Normal("y", 0, pt.exp(log_variance / 2), observed=observed)
