"""Where continuous problems come from: the catalog, and users' own objects."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from harness.errors import InputError
from harness.problems.continuous import (
    hierarchical,
    laws,
    networks,
    posteriors,
    random_targets,
    regression,
)
from harness.problems.continuous.expectations import Expectations
from harness.problems.continuous.gaussians import Gaussian, markov_field, normal_law
from harness.problems.continuous.model import ContinuousModel, finite_array
from harness.problems.continuous.problem import ContinuousProblem
from harness.problems.continuous.pymc_model import PymcModel
from harness.problems.continuous.summaries import asked_among
from harness.problems.continuous.users_code import call, member, refuse_other_keys
from harness.problems.continuous.users_density import UserDensity
from harness.problems.digest import digest_of
from harness.problems.tasks import MARGINALS, Task

CATALOG: Mapping[str, Callable[..., ContinuousModel]] = {
    "categorical": laws.categorical,
    "exponential": laws.exponential,
    "gaussian": laws.gaussian,
    "scipy": laws.scipy_law,
    "dirichlet": laws.dirichlet,
    "multivariate-normal": networks.multivariate_normal,
    "gaussian-field": networks.gaussian_field,
    **{
        name: networks.shipped_network(name, f"A linear Gaussian network of {size} variables.")
        for name, size in {
            "ecoli70": 46,
            "magic-niab": 44,
            "magic-irri": 64,
            "arth150": 107,
        }.items()
    },
    "beta-bernoulli": posteriors.beta_bernoulli,
    "normal-mean": posteriors.normal_mean,
    "mixture": posteriors.mixture,
    "clutter": posteriors.clutter,
    "probit": regression.probit,
    "logistic": regression.logistic,
    "eight-schools": regression.eight_schools,
    "varying-effects": hierarchical.varying_effects,
    "item-response": hierarchical.item_response,
    "latent-gaussian-process": hierarchical.latent_gaussian_process,
    "volatility": hierarchical.volatility,
    "funnel": random_targets.funnel,
    "random-gaussian": random_targets.random_gaussian,
    "random-warped": random_targets.random_warped,
    "random-funnel": random_targets.random_funnel,
    "random-mixture": random_targets.random_mixture,
}


def adopt(given: Any, name: str) -> ContinuousModel | None:
    """Return a user's object as a model, or None if it is of no continuous kind."""
    if isinstance(given, ContinuousModel):
        return given
    # Classes are known by name, so that their libraries are not imported to find out.
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(given).__mro__}
    if ("pymc", "Model") in kinds:
        if not given.discrete_value_vars:
            return PymcModel(name, given)
        from harness.problems.continuous.latents.summed import with_latents

        return with_latents(name, given)
    if ("pgmpy", "LinearGaussianBayesianNetwork") in kinds:
        return networks.from_pgmpy(name, given)
    if ("scipy", "multivariate_normal_frozen") in kinds:
        return normal_law(name, given.mean, given.cov)
    if ("scipy", "dirichlet_frozen") in kinds:
        return laws.Dirichlet(name, np.array(given.alpha, float))
    if ("scipy", "multi_rv_frozen") in kinds:
        raise InputError(
            f"{name}: of SciPy's multivariate laws, the normal and the Dirichlet are supported. "
            "Give another as {'log_density': law.logpdf, 'start': a point}."
        )
    if ("scipy", "rv_generic") in kinds and given.numargs:
        raise InputError(f"{name}: call the distribution with its shapes ({given.shapes}) first.")
    if callable(member(given, "cdf")):
        refuse_other_keys(given, name, "cdf", "ppf", "icdf", "logpdf", "support")
        return laws.Law(name, given)
    # Other objects have a covariance too, such as a kernel density estimate, and are not normal.
    if isinstance(given, Mapping) and given.get("covariance") is not None:
        refuse_other_keys(given, name, "mean", "covariance")
        return normal_law(name, member(given, "mean"), member(given, "covariance"))
    if isinstance(given, Mapping) and given.get("precision") is not None:
        refuse_other_keys(given, name, "precision", "potential", "mean")
        return _checked_field(name, given)
    if callable(function := member(given, "log_density")):
        refuse_other_keys(given, name, "log_density", "start")
        return UserDensity(name, function, member(given, "start"))
    return None


def _checked_field(name: str, given: Any) -> Gaussian:
    from scipy.sparse import csr_array, issparse

    what, precision = f"{name}: the precision", member(given, "precision")
    matrix = precision if issparse(precision) else np.atleast_2d(finite_array(precision, what))
    sparse = call(what, csr_array, matrix, dtype=float)
    field = markov_field(name, sparse, member(given, "potential"), member(given, "mean"))
    field.factorise()
    return field


def pose(
    model: ContinuousModel,
    evidence: Mapping[Any, Any] | None = None,
    *,
    task: Task = MARGINALS,
    variables: Iterable[object] | None = None,
    name: str | None = None,
    expectations: Any = None,
    folder: Path = Path(),
) -> ContinuousProblem:
    """`expectations` is a function of draws, a list of them, or a mapping from names to them."""
    if task.is_optimum and not model.has_mode:
        raise InputError(f"{model.name} has no mode to find: {model.why_no_mode}.")
    if task.is_optimum and expectations is not None:
        raise InputError("expectations belong to the task marginals, not to map.")
    if evidence:
        whole, model = model, model.observe(evidence)
        seen = {
            str(variable): np.array(value, float).item() for variable, value in evidence.items()
        }
        model.origin = digest_of(whole.digest, seen)
    users = Expectations.of(expectations, model.variables, folder)
    asked, listed = asked_among(model.variables, variables, model.name), model.listed_states
    functions = {**model.expectations, **users.functions}
    return ContinuousProblem(
        name=name or model.name,
        model=model,
        task=task,
        asked=asked,
        expectations=replace(users, functions=functions, indicated=listed[:, asked[listed[0]]]),
    )
