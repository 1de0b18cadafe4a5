"""A PyMC model whose points hold its discrete latents, as whole numbers, beside the rest."""

import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array, vstack

from harness.estimate import Flags, Floats, Integers
from harness.problems.continuous.latents.terms import Term, terms_of, uses, validity
from harness.problems.continuous.model import ContinuousModel
from harness.problems.continuous.pymc_data import unwrapped
from harness.problems.continuous.pymc_model import PymcModel
from harness.problems.continuous.pymc_precision import floatx
from harness.problems.continuous.users_code import call

# A latent's states are listed if each entry has few, or if the whole array has not many.
MAX_LISTED_EACH, MAX_LISTED = 10, 256


class JointModel(PymcModel):
    """It is no density over real numbers, so only methods that know of latents may take it."""

    has_density = has_mode = False

    def _adopt(self, given: Any) -> None:
        super()._adopt(given)
        model, latents = self._model, self._model.discrete_value_vars
        self.is_elementwise = False
        self.why_no_density = (
            f"the discrete {latents[0].name!r} has too many states, or is too closely coupled, "
            "to be summed out; try metropolis-within-gibbs"
        )
        self.why_no_mode = (
            f"{latents[0].name!r} is discrete, and a joint mode with real variables is not "
            "supported. Ask for the marginals, which give the probability of each state"
        )
        graphs = self._values_graph()
        sizes = [np.size(value) for value in self._interpreted(lambda: graphs)(self.start)]
        self.is_drawn = np.repeat([uses(graph, latents) for graph in graphs], sizes)
        kinds = np.repeat(
            [model.rvs_to_values.get(one) in latents for one in self._reported()], sizes
        )
        self.latent_rows = np.flatnonzero(kinds)
        self._free_rows = np.flatnonzero(~kinds[: sum(sizes[: len(model.free_RVs)])])
        low, high = self.bounds
        sizes = [self._start[one.name].size for one in latents]
        counts, entries = high - low + 1, np.repeat(sizes, sizes)
        listed = np.flatnonzero((counts <= MAX_LISTED_EACH) | (counts * entries <= MAX_LISTED))
        pairs = [
            (self.latent_rows[at], state)
            for at in listed
            for state in range(int(low[at]), int(high[at]) + 1)
        ]
        self.listed_states = np.array(pairs, np.int64).reshape(-1, 2).T

    @property
    def has_density_of_values(self) -> bool:
        return False

    @property
    def is_single(self) -> bool:
        return self._floatx == "float32"

    def _for_pymc(self) -> Any:
        return self._model

    @property
    def free_rows(self) -> Integers:
        return self._free_rows

    @cached_property
    def is_latent(self) -> Flags:
        """Mark a point's coordinates that are discrete."""
        names = {one.name for one in self._model.discrete_value_vars}
        return np.concatenate([np.full(at.size, name in names) for name, at in self._start.items()])

    @cached_property
    def bounds(self) -> Floats:
        """The lowest and highest states (2, latents), infinite where no fixed one is known."""
        model, parts = self._model, []
        for value in model.discrete_value_vars:
            ends = _bounds_of(model.values_to_rvs[value], model.basic_RVs)
            shape = self._start[value.name].shape
            parts.append([np.broadcast_to(end, shape).ravel() for end in ends])
        return np.hstack(parts).astype(np.float64)

    def _rounded(self, points: Floats) -> Floats:
        points[self.is_latent] = points[self.is_latent].round().clip(*self.bounds[..., None])
        return points

    def _probed_points(self) -> Floats:
        return self._rounded(super()._probed_points().T).T

    def scatter(self, rng: Generator, count: int) -> Floats:
        return self._rounded(super().scatter(rng, count))

    def as_named(self, point: Floats) -> dict[str, Any]:
        named = super().as_named(point)
        return {one.name: named[one.name].astype(one.dtype) for one in self._model.value_vars}

    def terms_without(self, barren: list[Any]) -> list[Term]:
        """Return the density's terms. Of these latents' own, only the parameters' checks stay."""
        model, named = self._model, self.as_named(self.start)
        point = {one: named[one.name] for one in model.value_vars}
        with floatx(self._floatx):
            densities = []
            for owner, density in self.densities():
                checks = [check for check in validity(density) if not uses(check, barren)]
                densities += checks if owner in barren else [density]
            return terms_of(densities, model.discrete_value_vars, point)

    def densities(self) -> list[tuple[Any, Any]]:
        """Pair each variable's value, or None for a Potential, with its log density."""
        model = self._model
        owners = [model.rvs_to_values.get(one) for one in (*model.basic_RVs, *model.potentials)]
        with floatx(self._floatx):
            return list(zip(owners, model.logp(sum=False), strict=True))

    @property
    def dependence(self) -> csr_array:
        """Mark the latents (terms, latents) that each of `latent_terms` depends on."""
        return vstack([term.latents for term in self._get("terms")], "csr")

    def latent_terms(self, points: Floats) -> Floats:
        """Return the terms (terms, n) of the log density that may depend on latents."""
        size = sum(term.latents.shape[0] for term in self._get("terms"))
        return self._each("latent_terms", points, size)

    def _each(self, function: str, points: Floats, *shape: int) -> Floats:
        """A latent with no known bounds may be tried beyond an array that it indexes."""
        try:
            return super()._each(function, points, *shape)
        except Exception as error:
            if function != "latent_terms" or not isinstance(error.__cause__, IndexError):
                raise
        if points.shape[1] == 1:
            return np.full((*shape, 1), -np.inf)
        return np.hstack([self._each(function, point[:, None], *shape) for point in points.T])

    def _build(self, function: str) -> Any:
        import pytensor.tensor as pt

        if function == "terms":
            return [term for term in self.terms_without([]) if term.latents.nnz]
        if function == "latent_terms":
            return self.compiled(pt.concatenate([term.graph for term in self._get("terms")]))
        with warnings.catch_warnings():  # of a slow path for some discrete laws' draws
            warnings.filterwarnings("ignore", "Numba will use object mode")
            return super()._build(function)

    def compiled(self, graph: Any) -> Any:
        compiled = self._function(lambda: [graph.astype("float64")], "NUMBA")
        if (function := unwrapped(compiled)) is not compiled:  # which holds random streams
            call(f"{self.name}: the initial point", compiled, self.start)
        return function

    def _in_double(self, graphs: Callable[[], list[Any]]) -> tuple[list[Any], list[Any]]:
        import pytensor.tensor as pt
        from pytensor.gradient import disconnected_grad
        from pytensor.graph.replace import graph_replace

        outputs, inputs = super()._in_double(graphs)
        latents = [one for one in inputs if one.dtype != "float64"]
        reals = {one: pt.tensor(one.name, dtype="float64", shape=one.type.shape) for one in latents}
        wholes = {one: disconnected_grad(pt.round(reals[one])).astype(one.dtype) for one in latents}
        return graph_replace(outputs, wholes, strict=False), [reals.get(one, one) for one in inputs]


def joint_of(model: ContinuousModel) -> JointModel | None:
    """Return a model with its latents kept, if it has any, whether or not they were summed out."""
    return model if isinstance(model, JointModel) else getattr(model, "joint", None)


def _bounds_of(variable: Any, random: list[Any]) -> tuple[Any, Any]:
    """Bounds that are too wide cost time, and nothing else."""
    from pymc.distributions.discrete import DiscreteUniformRV, DiscreteWeibullRV
    from pymc.distributions.distribution import PartialObservedRV
    from pymc.distributions.multivariate import DirichletMultinomialRV
    from pymc.distributions.truncated import TruncatedRV
    from pytensor.tensor.random import basic

    def fixed(graph: Any, otherwise: float) -> Any:
        return otherwise if uses(graph, random) else graph.eval(mode="FAST_COMPILE")

    operation, inputs = variable.owner.op, variable.owner.inputs
    counts = basic.PoissonRV, basic.NegBinomialRV, basic.GeometricRV, DiscreteWeibullRV
    if isinstance(operation, PartialObservedRV):
        low, high = _bounds_of(inputs[0], random)
        return np.min(low), np.max(high)
    if isinstance(operation, TruncatedRV):
        low = 0 if isinstance(operation.base_rv_op, counts) else -np.inf
        return np.fmax(np.ceil(fixed(inputs[-2], low)), low), np.floor(fixed(inputs[-1], np.inf))
    if isinstance(operation, basic.BernoulliRV):
        return 0, 1
    if isinstance(operation, basic.CategoricalRV):
        return 0, (inputs[2].type.shape[-1] or inputs[2].shape[-1].eval(mode="FAST_COMPILE")) - 1
    if isinstance(operation, DiscreteUniformRV):
        return fixed(inputs[2], -np.inf), fixed(inputs[3], np.inf)
    if isinstance(operation, basic.BinomialRV | basic.BetaBinomialRV):
        return 0, fixed(inputs[2], np.inf)
    if isinstance(operation, basic.MultinomialRV | DirichletMultinomialRV):
        return 0, np.expand_dims(fixed(inputs[2], np.inf), -1)
    if isinstance(operation, basic.HyperGeometricRV):
        return 0, fixed(inputs[4], np.inf)
    return 0 if isinstance(operation, counts) else -np.inf, np.inf
