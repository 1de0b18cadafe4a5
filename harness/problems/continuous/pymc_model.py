"""A user's PyMC model: its compiled log density, with transforms and their Jacobians."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from math import prod
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from harness.errors import InputError
from harness.estimate import Floats
from harness.problems.arrays import labelled
from harness.problems.continuous.lanes.machine_code import Program
from harness.problems.continuous.model import JointDraw, spread_around
from harness.problems.continuous.native import Native
from harness.problems.continuous.pymc_data import SharedData, observed_arrays, split
from harness.problems.continuous.pymc_edits import (
    declared_in_order,
    reseed,
    with_bounded_angles,
    with_observed,
)
from harness.problems.continuous.pymc_faults import refuse_faulty_terms
from harness.problems.continuous.pymc_graphs import PymcGraphs
from harness.problems.continuous.pymc_joint import why_not_drawn
from harness.problems.continuous.pymc_precision import floatx, floatx_of
from harness.problems.continuous.pymc_prior import (
    can_be_drawn,
    refuse_point_masses,
    why_no_evidence,
)
from harness.problems.continuous.pymc_scales import centred_variables
from harness.problems.continuous.users_code import call

PROBE_SCALES = np.geomspace(0.01, 30, 31)  # distances from the start, one a probed point
CHECKED_POINTS = 8
# Forward draws that try the prior: enough to notice the loss of 1% of it, unless they are large.
MIN_TRIAL_DRAWS, MAX_TRIAL_DRAWS, TRIAL_NUMBERS = 8, 256, 2**12


class PymcModel(PymcGraphs):
    """The point joins PyMC's value variables. Values are free variables, then deterministics."""

    description = "PyMC model"
    has_natural_scale = True
    _template: "PymcModel"  # of a model with simulated data

    def __init__(self, name: str, given: Any) -> None:
        if not given.free_RVs:
            raise InputError(f"{name} has no free variables.")
        # We compile with Numba, which brings its own BLAS.
        warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
        self.name = name
        self._compiled = {}
        self._floatx = floatx_of(given)
        with floatx(self._floatx):
            self._adopt(given)

    def _adopt(self, given: Any) -> None:
        from pymc.model.transform.optimization import freeze_dims_and_data

        name = self.name
        # A copy, so that later changes to the user's data cannot reach this problem.
        model = call(f"{name}: copying the model", freeze_dims_and_data, given)
        self.given = model
        refuse_point_masses(name, model)
        self.why_no_evidence, self.has_prior = why_no_evidence(model), can_be_drawn(model)
        self._model = model = call(f"{name}: bounding its angles", with_bounded_angles, model)
        self.centred = centred_variables(model)
        self._declared = declared = list(given.named_vars)
        for listed in (model.free_RVs, model.deterministics):
            listed.sort(key=lambda variable: declared.index(variable.name))
        start = call(f"{name}: the initial point", model.initial_point, random_seed=0)
        # PyMC's start may lie on a transform's edge, as equal values do under `ordered`.
        self._start = {
            value.name: np.nan_to_num(start[value.name].astype(float), posinf=0, neginf=0)
            for value in model.value_vars
        }
        self.start = self.as_point(self._start)
        terms = self._interpreted(lambda: [term.sum() for term in model.logp(sum=False)])
        points = self._probed_points()[:: len(PROBE_SCALES) // CHECKED_POINTS + 1]
        count = len(model.basic_RVs) + len(model.potentials)
        refuse_faulty_terms(name, model, lambda: _tolerantly(terms, points, count))
        reported = self._reported()
        shown = call(f"{name}: its values", self._interpreted(self._values_graph), self.start)
        names = [
            labelled(one.name, np.shape(at), given.named_vars_to_dims.get(one.name), given.coords)
            for one, at in zip(reported, shown, strict=True)
        ]
        self.variables = sum(names, ())
        self._free_shapes = [np.shape(value) for value in shown[: len(model.free_RVs)]]
        transforms = [model.rvs_to_transforms[variable] for variable in model.free_RVs]
        self._is_plain = not any(transforms) and not model.deterministics
        self.is_elementwise = not model.deterministics and all(
            map(self._is_elementwise, model.free_RVs)
        )
        seen = [model.rvs_to_values[one] for one in model.observed_RVs]
        self._data_size = sum(prod(size or 1 for size in one.type.shape) for one in seen)
        if self.has_prior:
            self._try_prior(terms)

    def _try_prior(self, terms: Callable[[Floats], Any]) -> None:
        """A parent may give its child parameters that are not valid, such as a negative scale."""
        count = int(np.clip(TRIAL_NUMBERS // self.dimension, MIN_TRIAL_DRAWS, MAX_TRIAL_DRAWS))
        try:
            points = self._draw("scatter", np.random.default_rng(0), count)
        except InputError as error:
            # NumPy and SciPy refuse bad parameters with a ValueError.
            self.has_prior, is_cut = False, isinstance(error.__cause__, ValueError)
        else:
            rows = points.T[~np.isinf(points).any(axis=0)]  # a vague prior's draws may overflow
            size = len(self._model.basic_RVs) + len(self._model.potentials)
            priors = _tolerantly(terms, rows, size)[: len(self._model.free_RVs)]
            is_cut = bool(np.isnan(rows).any() or np.isneginf(priors).any())
        if is_cut:
            self.has_prior = False
            self.why_no_evidence = (
                "part of the prior gives a variable invalid parameters, such as a negative scale, "
                "and PyMC does not renormalise the rest"
            )

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: value for name, value in vars(self).items() if name not in ("_open", "pymc")}
        return kept | {"_compiled": {}}

    def why_not_simulated(self) -> str | None:
        with floatx(self._floatx):
            return why_not_drawn(self._model)

    def draw_joint(self, rng: Generator) -> JointDraw | None:
        return call(f"{self.name}: drawing from the model", self._get("joint"), rng)

    def replaced(self, fields: dict[str, Any]) -> Self:
        """Return the model with other `observations`. All such models share what they compile."""
        if self._made_from:
            return self._made_from[0].replaced(fields)  # type: ignore[return-value]
        identity = vars(super().replaced(fields))
        model = self._open._observing(fields["observations"], self._open._shared)
        vars(model).update({key: identity[key] for key in ("origin", "digest", "_made_from")})
        model.source = self.source
        return model  # type: ignore[return-value]

    @cached_property
    def _open(self) -> "PymcModel":
        """The template for simulated data. The user's own stay constants, which compile better."""
        data = SharedData(observed_arrays(self.given))
        model = self._adopted(self._with_observed(data.variables.__getitem__))
        model._shared = data
        return model

    def _with_observed(self, value_of: Callable[[str], Any]) -> Any:
        with floatx(floatx_of(self.given)):
            return declared_in_order(with_observed(self.given, value_of), self._declared)

    def _adopted(self, given: Any) -> "PymcModel":
        return type(self)(self.name, given)

    def _observing(self, observations: Floats, shared: SharedData) -> Self:
        model = object.__new__(type(self))
        vars(model).update(vars(self), observations=observations, _shared=shared)
        vars(model).update(_template=self, _programs={})
        del model.given
        return model

    @cached_property
    def given(self) -> Any:
        """The user's model with its data frozen. With simulated data it is made on demand."""
        from pytensor.tensor import constant

        assert self.observations is not None
        arrays = self._shared.arrays(self.observations)
        return self._template._with_observed(lambda name: constant(arrays[name]))

    @cached_property
    def pymc(self) -> Any:
        """The model for PyMC's samplers. Its value variables are in double precision."""
        return self._for_pymc() if self.observations is None else self._adopted(self.given).pymc

    def _for_pymc(self) -> Any:
        return self._model if self._floatx == "float64" else self._get("double_model")

    @property
    def has_pymc_density(self) -> bool:
        """Whether `log_density` is the one that PyMC's samplers store with their draws."""
        return self._model is self.given and not self.given.discrete_value_vars

    def data(self) -> dict[str, Any]:
        """Return the observations and the constants, as PyMC stores them with a fit."""
        from pymc.backends.arviz import find_constants, find_observations

        with warnings.catch_warnings(action="ignore"):
            return find_constants(self.given) | find_observations(self.given)

    def as_point(self, named: Mapping[str, Floats]) -> Floats:
        return np.concatenate([np.ravel(named[name]) for name in self._start])

    def first_coordinates(self) -> list[int]:
        """Return where each free variable begins in a point."""
        return np.cumsum([0, *(at.size for at in self._start.values())])[:-1].tolist()

    def as_named(self, point: Floats) -> dict[str, Floats]:
        """Return a point as PyMC's samplers take it."""
        shapes = [value.shape for value in self._start.values()]
        return dict(zip(self._start, split(point, shapes), strict=True))

    def _is_elementwise(self, variable: Any) -> bool:
        from pytensor.graph.traversal import ancestors

        transform = self._model.rvs_to_transforms[variable]
        if transform is None or transform.name in ("log", "logodds"):
            return True
        is_root = not set(ancestors(variable.owner.inputs)) & set(self._model.free_RVs)
        return transform.name == "interval" and is_root

    @property
    def dimension(self) -> int:
        return len(self.start)

    @property
    def has_density_of_values(self) -> bool:
        return self.dimension == sum(map(prod, self._free_shapes))

    @property
    def operations(self) -> float:
        return 1500.0 + 15 * (self._data_size + len(self.variables))

    def probe(self) -> list[Floats]:
        """Return the log density, log likelihood and values at fixed points, without Numba.

        The first point is the start. A point at which the model raises an error gives NaN.
        """
        model = self._model
        evaluate = self._interpreted(lambda: [model.logp(), model.datalogp, *self._values_graph()])
        results = _tolerantly(evaluate, self._probed_points(), 2 + len(self.variables))
        return [results[0], results[1], results[2:]]

    def _probed_points(self) -> Floats:
        noise = np.random.default_rng(0).standard_normal((len(PROBE_SCALES), self.dimension))
        return np.vstack([self.start, self.start + PROBE_SCALES[:, None] * noise])

    def prepare(self, *functions: str) -> None:
        for function in functions:
            needs_prior = function in ("draw_prior", "log_prior", "log_likelihood", "scatter")
            is_identity = function == "constrain" and self._is_plain
            if not is_identity and (self.has_prior or not needs_prior):
                self._get(function)

    def _each(self, function: str, points: Floats, *shape: int) -> Floats:
        compiled: Callable[[Floats], Any] = self._get(function)
        if isinstance(compiled, Program):
            return compiled(points).reshape(*shape, points.shape[1])
        results = np.empty((points.shape[1], *shape))

        def fill() -> None:
            for index, point in enumerate(np.array(points.T, order="C")):
                results[index] = compiled(point)[0]

        call(f"{self.name}: {function}", fill)
        return np.ascontiguousarray(results.T)

    def log_density(self, points: Floats) -> Floats:
        return self._each("log_density", points)

    def log_likelihood(self, points: Floats) -> Floats:
        return self._each("log_likelihood", points)

    def log_prior(self, points: Floats) -> Floats:
        return self._each("log_prior", points)

    def log_jacobian(self, points: Floats) -> Floats:
        return self._each("log_jacobian", points)

    def gradient(self, points: Floats) -> Floats:
        if self._get("gradient") is None:
            return super().gradient(points)
        return self._each("gradient", points, self.dimension)

    def native(self, function: str) -> Native:
        compiled = self._get(function)
        return compiled if isinstance(compiled, Program) else super().native(function)

    def constrain(self, points: Floats) -> Floats:
        return points if self._is_plain else self._each("constrain", points, len(self.variables))

    def unconstrain(self, values: Floats) -> Floats:
        if self._is_plain:
            return values
        forward = self._get("unconstrain")
        return np.column_stack([forward(*split(row, self._free_shapes)) for row in values.T])

    def _draw(self, function: str, rng: Generator, count: int) -> Floats:
        compiled = self._get(function)
        reseed(compiled, rng)
        what = f"{self.name}: drawing from the prior"
        return np.column_stack(call(what, lambda: [compiled() for _ in range(count)]))

    def draw_prior(self, rng: Generator, count: int) -> Floats:
        return self._draw("draw_prior", rng, count)

    def scatter(self, rng: Generator, count: int) -> Floats:
        points = spread_around(self.start, rng, count)
        if self.has_prior:
            with suppress(InputError):  # a rare draw has invalid parameters; the spread will do
                points[:, -(count // 4) :] = self._draw("scatter", rng, count // 4)
        points[:, 0] = self.start
        return points


def _tolerantly(function: Callable[[Floats], Any], rows: Floats, size: int) -> Floats:
    """Return a function's joined outputs (size, rows), with NaN where it raises an error."""
    results = np.full((size, len(rows)), np.nan)
    for index, point in enumerate(rows):
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            results[:, index] = np.concatenate([np.ravel(one) for one in function(point)])
    results[np.isnan(results)] = np.nan  # a NaN's sign and payload are not reproducible
    return results
