"""What a continuous model offers to methods.

Samplers move *points* (D, n) in an unconstrained space, where the density includes the Jacobian.
Users see *values* (V, n) on the original scale. Draws run along the last axis, so that loops
over them vectorise.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from math import log, pi
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from pydantic import Field

from harness.errors import InputError
from harness.estimate import Flags, Floats, Integers
from harness.problems.arrays import entry_name
from harness.problems.continuous.native import Callback, Native
from harness.problems.tasks import Kind
from harness.problems.user_code.objects import ProbedModel

type Finite = Annotated[float, Field(allow_inf_nan=False)]
type Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
type Share = Annotated[float, Field(gt=0, lt=1)]

LOG_TWO_PI = log(2 * pi)
DIFFERENCE_STEP = 1e-6
DIFFERENCE_NUMBERS = 2**11  # with fewer in a call, the call costs more than they do
PROBED_POINTS = 64


class JointDraw(NamedTuple):
    """The unknowns from their prior, and data given them."""

    values: Floats  # (V,)
    point: Floats  # (D,)
    data: dict[str, Any]  # for the model's `replaced`


class ContinuousModel(ProbedModel, ABC):
    kind = Kind.DENSITY
    description: str
    variables: tuple[str, ...]
    has_density = True
    has_prior = False  # `draw_prior`, `log_prior` and `log_likelihood` work
    has_quantile = False  # `quantile` works
    has_mode = True
    why_no_density, why_no_mode = "this law has none", "it has no density, or one with a pole"
    has_variance = True  # unless it is known to have none
    is_normalised = False
    # Its coordinates are a model's parameters, with any bounds mapped away.
    has_natural_scale = False
    why_no_evidence: str | None = None  # if the density's integral is not to be reported
    is_elementwise = True  # value i is a monotone function of coordinate i alone
    centred: tuple[tuple[str, str], ...] | None = None  # variables and their scales, if known
    cdf_points: Floats | None = None  # for a law on a few states, where to report its CDF
    # With discrete latents: their rows among the values, the rows and states (2, S) whose
    # probabilities are reported, and the values (V,) that depend on a latent.
    latent_rows: Integers = np.empty(0, np.int64)
    listed_states: Integers = np.empty((2, 0), np.int64)
    is_drawn: Flags | None = None

    @property
    def dimension(self) -> int:
        return len(self.variables)

    @property
    def free_rows(self) -> Integers:
        """The values that are free real variables. The rest are discrete, or functions of these."""
        return np.arange(self.dimension)

    @property
    def has_density_of_values(self) -> bool:
        """Whether the first D values are free of any tie, such as summing to 1."""
        return self.dimension == len(self.variables)

    @property
    def operations(self) -> float:
        """The rough cost of the density at one point."""
        return 20.0 * self.dimension

    def probe(self) -> list[Floats]:
        rng, behaviour = np.random.default_rng(0), []
        if self.has_density:
            points = self.scatter(rng, PROBED_POINTS)
            behaviour += [self.log_density(points), self.constrain(points)]
        if self.has_quantile:
            behaviour.append(self.quantile(rng.random((self.dimension, PROBED_POINTS))))
        return behaviour

    @property
    def expectations(self) -> Mapping[str, Callable[[Any], ArrayLike]]:
        """Functions whose means are scored on this model even when the user gives none."""
        return {}

    def observe(self, evidence: Mapping[Any, Any]) -> "ContinuousModel":
        raise InputError(f"{self.name} takes no evidence: its data are part of the model.")

    def prepare(self, *functions: str) -> None:
        """Compile the named methods, if this model needs that, so that it is not timed."""
        return

    @abstractmethod
    def log_density(self, points: Floats) -> Floats: ...

    def gradient(self, points: Floats) -> Floats:
        return differences(self.log_density, points)

    def density_and_gradient(self, points: Floats) -> Floats:
        return np.vstack((self.log_density(points), self.gradient(points)))

    def native(self, function: str) -> Native:
        """Return one of the three methods above in a form that compiled code can call."""
        size = self.dimension
        rows = {"log_density": 1, "gradient": size, "density_and_gradient": 1 + size}
        return Callback(getattr(self, function), size, rows[function])

    def constrain(self, points: Floats) -> Floats:
        return points

    def unconstrain(self, values: Floats) -> Floats:
        """Invert `constrain`. A value outside the support gives a point that is not finite."""
        return values

    def log_jacobian(self, points: Floats) -> Floats:
        return np.zeros(points.shape[1])

    def draw_prior(self, rng: Generator, count: int) -> Floats:
        raise NotImplementedError

    def log_likelihood(self, points: Floats) -> Floats:
        raise NotImplementedError

    def log_prior(self, points: Floats) -> Floats:
        return self.log_density(points) - self.log_likelihood(points)

    def why_not_simulated(self) -> str | None:
        """Say why `draw_joint` does not work."""
        if self.has_prior:
            return None
        return "it is given as one law or density, not as a prior and a law for the data"

    def draw_joint(self, rng: Generator) -> JointDraw | None:
        """Return None for a draw that the model rules out."""
        point = self.draw_prior(rng, 1)
        return JointDraw(self.constrain(point)[:, 0], point[:, 0], self.draw_data(rng, point))

    def draw_data(self, rng: Generator, point: Floats) -> dict[str, Any]:
        """Draw data given a point (D, 1), as the fields that hold them or rest on them."""
        raise NotImplementedError

    def quantile(self, uniforms: Floats) -> Floats:
        """Turn independent uniforms (D, n) into exact draws of the values."""
        raise NotImplementedError

    def scatter(self, rng: Generator, count: int) -> Floats:
        """Return points spread more widely than the target, from which to look for its modes."""
        if self.has_prior:
            return self.draw_prior(rng, count)
        return spread_around(np.zeros(self.dimension), rng, count)

    def name_point(self, point: Floats) -> str:
        with np.errstate(all="ignore"):
            values = self.constrain(point[:, None])[:6, 0]
        pairs = zip(self.variables, values, strict=False)
        listed = ", ".join(f"{variable} = {value:.4g}" for variable, value in pairs)
        return listed + (", ..." if len(self.variables) > len(values) else "")


class Posterior(ContinuousModel):
    """A prior that can be drawn from, times a likelihood. Its integral is the evidence."""

    has_prior = has_natural_scale = True

    @abstractmethod
    def log_prior(self, points: Floats) -> Floats: ...

    def log_density(self, points: Floats) -> Floats:
        return self.log_prior(points) + self.log_likelihood(points)


def differences(function: Callable[[Floats], Floats], points: Floats) -> Floats:
    """Return a function's gradient (D, n) by central differences."""
    gradient, steps = np.empty_like(points), DIFFERENCE_STEP * (1 + np.abs(points))
    size, count = points.shape
    together = max(DIFFERENCE_NUMBERS // max(points.size, 1), 1)
    for first in range(0, size, together):
        axes = np.arange(first, min(first + together, size))
        shifted = np.tile(points[:, None, None], (1, 2, len(axes), 1))
        shifted[axes, 0, axes - first] += steps[axes]
        shifted[axes, 1, axes - first] -= steps[axes]
        above, below = function(shifted.reshape(size, -1)).reshape(2, len(axes), count)
        gradient[axes] = (above - below) / (2 * steps[axes])
    return gradient


def spread_around(centre: Floats, rng: Generator, count: int) -> Floats:
    """Return points at many distances from the centre, for a target of unknown scale."""
    reach = 10 ** rng.uniform(-1, 2.5, count)
    return centre[:, None] + reach * rng.standard_normal((len(centre), count))


def log_normal(values: Any, mean: Any, variance: Any) -> Floats:
    return (values - mean) ** 2 * (-0.5 / variance) - 0.5 * (LOG_TWO_PI + np.log(variance))


def softplus(values: Floats) -> Floats:
    """ln(1 + eˣ), several times faster than `np.logaddexp`, which is not vectorised."""
    return np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values)))


def sigmoid(values: Floats) -> Floats:
    return np.exp(-softplus(-values))


def indexed(name: str, shape: tuple[int, ...]) -> tuple[str, ...]:
    """Return the names of an array's entries: "mu" for a scalar, else "beta[0]", "w[0,1]"."""
    if not shape:
        return (name,)
    return tuple(entry_name(name, index) for index in np.ndindex(shape))


def finite_array(given: Any, what: str) -> Floats:
    try:
        array = np.array(given, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{what} must be numbers, in rows of equal length.") from None
    if not array.size or not np.isfinite(array).all():
        raise InputError(f"{what} must be finite numbers, at least one.")
    return array
