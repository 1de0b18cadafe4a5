"""Hierarchical posteriors of any size, on simulated data.

Each has a few hyperparameters, normal effects given those, and data given the effects. A point
holds the hyperparameters, the positive ones as logs, and the effects' standard scores: the
non-centred form. The values are the hyperparameters and the effects themselves.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.random import Generator
from pydantic import Field

from harness.estimate import Floats
from harness.problems.continuous.model import Posterior, indexed, log_normal, sigmoid, softplus
from harness.problems.limits import MAX_OBSERVATIONS, check_size
from harness.problems.numbers import Count, Whole

Size = Annotated[Count, Field(le=20_000)]  # every effect is reported, with seven quantities
CACHED_NUMBERS = 2**15  # observations times points at once, so that they stay in the cache


class Hyperparameter(NamedTuple):
    """Its prior is normal, or log-normal if it is positive."""

    name: str
    mean: float
    deviation: float
    is_positive: bool = False


class Hierarchical(Posterior):
    hyperparameters: tuple[Hyperparameter, ...]
    observed: Floats  # with a last axis of length 1, for the points
    _log_factorials: float  # of the observations, where they are counts
    has_mode = False  # the effects' density peaks where their scale is nearly 0, far from the mass
    is_elementwise, centred = False, ()

    def __init__(self, **effects: int) -> None:
        names, *priors, is_positive = zip(*self.hyperparameters, strict=True)
        self.variables = sum((indexed(name, (size,)) for name, size in effects.items()), names)
        self._count, self._is_positive = len(names), np.array(is_positive)
        self._means, self._deviations = np.zeros((self.dimension, 1)), np.ones((self.dimension, 1))
        self._means[: len(names), 0], self._deviations[: len(names), 0] = priors

    @abstractmethod
    def effects(self, shared: Floats, scores: Floats) -> Floats:
        """Return the effects (E, n), given the hyperparameters (H, n) on their original scale."""

    @abstractmethod
    def scores(self, shared: Floats, effects: Floats) -> tuple[Floats, Floats]:
        """Invert `effects`, and also return the log of its Jacobian."""

    @abstractmethod
    def pulled_back(self, shared: Floats, scores: Floats, slopes: Floats) -> Floats:
        """Turn a gradient by the effects into one by the point."""

    @abstractmethod
    def log_observed(self, effects: Floats) -> Floats: ...

    @abstractmethod
    def slopes(self, effects: Floats) -> Floats:
        """Return the gradient of `log_observed`."""

    @abstractmethod
    def draw_observed(self, rng: Generator, effects: Floats) -> Floats: ...

    def draw_data(self, rng: Generator, point: Floats) -> dict[str, Any]:
        observed = self.draw_observed(rng, self.effects(*self._split(point)))
        return {"observed": observed, "_log_factorials": _log_factorials(observed)}

    def simulate_data(self, rng: Generator) -> None:
        """Draw the model's own data, with each hyperparameter at its prior's median."""
        point = self._means.copy()
        point[self._count :, 0] = rng.standard_normal(self.dimension - self._count)
        vars(self).update(self.draw_data(rng, point))

    @property
    def operations(self) -> float:
        return 6.0 * self.observed.size + 10 * self.dimension

    def _split(self, points: Floats) -> tuple[Floats, Floats]:
        shared = points[: self._count].copy()
        shared[self._is_positive] = np.exp(shared[self._is_positive])
        return shared, points[self._count :]

    def _in_parts(self, function: Callable[[Floats], Floats], effects: Floats) -> Floats:
        step = max(CACHED_NUMBERS // self.observed.size, 1)
        firsts = range(0, max(effects.shape[1], 1), step)
        return np.concatenate([function(effects[:, at : at + step]) for at in firsts], axis=-1)

    def draw_prior(self, rng: Generator, count: int) -> Floats:
        return self._means + self._deviations * rng.standard_normal((self.dimension, count))

    def log_prior(self, points: Floats) -> Floats:
        return log_normal(points, self._means, self._deviations**2).sum(0)

    def log_likelihood(self, points: Floats) -> Floats:
        return self._in_parts(self.log_observed, self.effects(*self._split(points)))

    def gradient(self, points: Floats) -> Floats:
        shared, scores = self._split(points)
        slopes = self._in_parts(self.slopes, self.effects(shared, scores))
        prior = (self._means - points) / self._deviations**2
        return prior + self.pulled_back(shared, scores, slopes)

    def constrain(self, points: Floats) -> Floats:
        shared, scores = self._split(points)
        return np.vstack((shared, self.effects(shared, scores)))

    def unconstrain(self, values: Floats) -> Floats:
        shared, effects = np.split(values.copy(), [self._count])
        scores, _ = self.scores(shared, effects)
        shared[self._is_positive] = np.log(shared[self._is_positive])
        return np.vstack((shared, scores))

    def log_jacobian(self, points: Floats) -> Floats:
        shared, scores = self._split(points)
        _, log_volume = self.scores(shared, self.effects(shared, scores))
        return log_volume + points[: self._count][self._is_positive].sum(0)


class TwoSets(Hierarchical):
    """Two sets of `size` exchangeable effects, each with a mean and a deviation, in that order.

    Any further effects are standard normal.
    """

    size: int

    def _sets(self, rows: Floats) -> Floats:
        return rows[: 2 * self.size].reshape(2, self.size, rows.shape[1])

    def effects(self, shared: Floats, scores: Floats) -> Floats:
        sets = shared[::2, None] + shared[1::2, None] * self._sets(scores)
        return np.vstack((*sets, scores[2 * self.size :]))

    def scores(self, shared: Floats, effects: Floats) -> tuple[Floats, Floats]:
        sets = (self._sets(effects) - shared[::2, None]) / shared[1::2, None]
        log_volume = self.size * np.log(shared[1::2]).sum(0)
        return np.vstack((*sets, effects[2 * self.size :])), log_volume

    def pulled_back(self, shared: Floats, scores: Floats, slopes: Floats) -> Floats:
        on_scores = shared[1::2, None] * self._sets(slopes)
        on_shared = self._sets(slopes).sum(1), (on_scores * self._sets(scores)).sum(1)
        return np.vstack((*np.stack(on_shared, axis=1), *on_scores, slopes[2 * self.size :]))


class VaryingEffects(TwoSets):
    """count ~ Poisson(exp(intercept + slope × feature)), with both varying by group."""

    name, description = "varying-effects", "Poisson regression with varying effects"
    hyperparameters = (
        Hyperparameter("intercept_mean", 0.5, 1.0),
        Hyperparameter("intercept_deviation", -0.7, 0.7, is_positive=True),
        Hyperparameter("slope_mean", 0.3, 1.0),
        Hyperparameter("slope_deviation", -1.2, 0.7, is_positive=True),
    )

    def __init__(self, groups: int, rows: int, rng: Generator) -> None:
        super().__init__(intercept=groups, slope=groups)
        self.size, self.features = groups, rng.standard_normal((groups, rows, 1))
        self.simulate_data(rng)

    def draw_observed(self, rng: Generator, effects: Floats) -> Floats:
        return rng.poisson(np.exp(self._log_rates(effects))).astype(float)

    def _log_rates(self, effects: Floats) -> Floats:
        intercepts, slopes = self._sets(effects)[:, :, None]
        return intercepts + slopes * self.features

    def log_observed(self, effects: Floats) -> Floats:
        logs = self._log_rates(effects)
        return (self.observed * logs - np.exp(logs)).sum((0, 1)) - self._log_factorials

    def slopes(self, effects: Floats) -> Floats:
        residuals = self.observed - np.exp(self._log_rates(effects))
        return np.vstack((residuals.sum(1), (residuals * self.features).sum(1)))


class ItemResponse(TwoSets):
    """Each person is right on each item with log odds discrimination × (ability − difficulty)."""

    name, description = "item-response", "two-parameter item response model"
    hyperparameters = (
        Hyperparameter("difficulty_mean", 0.0, 1.0),
        Hyperparameter("difficulty_deviation", 0.0, 0.5, is_positive=True),
        Hyperparameter("log_discrimination_mean", 0.0, 0.5),
        Hyperparameter("log_discrimination_deviation", -1.2, 0.5, is_positive=True),
    )

    def __init__(self, persons: int, items: int, rng: Generator) -> None:
        super().__init__(difficulty=items, log_discrimination=items, ability=persons)
        self.size = items
        self.simulate_data(rng)

    def draw_observed(self, rng: Generator, effects: Floats) -> Floats:
        chances = sigmoid(self._log_odds(effects)[0])
        return (rng.random(chances.shape) < chances).astype(float)

    def _log_odds(self, effects: Floats) -> tuple[Floats, Floats]:
        """Return them (persons, items, n), and the discriminations."""
        difficulties, logs = self._sets(effects)
        return (rises := np.exp(logs)) * (effects[2 * self.size :, None] - difficulties), rises

    def log_observed(self, effects: Floats) -> Floats:
        return -softplus((1 - 2 * self.observed) * self._log_odds(effects)[0]).sum((0, 1))

    def slopes(self, effects: Floats) -> Floats:
        log_odds, rises = self._log_odds(effects)
        residuals = self.observed - 0.5 - 0.5 * np.tanh(log_odds / 2)
        on_items = -rises * residuals.sum(0), (residuals * log_odds).sum(0)
        return np.vstack((*on_items, (residuals * rises).sum(1)))


class LatentGaussianProcess(Hierarchical):
    """Poisson counts in cells around a circle of length 1, with a Matérn 3/2 log rate.

    Its covariance is circulant, so the Hartley transform whitens it exactly, in n log n steps.
    """

    name, description = "latent-gaussian-process", "counts with a latent Gaussian process"
    hyperparameters = (
        Hyperparameter("level", 1.0, 0.5),
        Hyperparameter("amplitude", -0.3, 0.5, is_positive=True),
        Hyperparameter("length_scale", -2.5, 0.5, is_positive=True),
    )

    def __init__(self, cells: int, rng: Generator) -> None:
        super().__init__(log_rate=cells)
        self.frequencies = 2 * np.pi * np.fft.fftfreq(cells, 1 / cells)[:, None]
        self.simulate_data(rng)

    def draw_observed(self, rng: Generator, effects: Floats) -> Floats:
        return rng.poisson(np.exp(effects)).astype(float)

    def _roots(self, shared: Floats) -> Floats:
        """Return the square roots of the covariance's eigenvalues, from Matérn's spectrum."""
        _, amplitude, length = shared
        height = np.sqrt(len(self.frequencies) * 4 * length / 3**0.5)
        return amplitude * height / (1 + (length * self.frequencies) ** 2 / 3)

    def effects(self, shared: Floats, scores: Floats) -> Floats:
        return shared[0] + hartley(self._roots(shared) * scores)

    def scores(self, shared: Floats, effects: Floats) -> tuple[Floats, Floats]:
        roots = self._roots(shared)
        return hartley(effects - shared[0]) / roots, np.log(roots).sum(0)

    def pulled_back(self, shared: Floats, scores: Floats, slopes: Floats) -> Floats:
        on_scores = self._roots(shared) * hartley(slopes)
        on_roots, by_length = (
            on_scores * scores,
            6 / (3 + (shared[2] * self.frequencies) ** 2) - 1.5,
        )
        return np.vstack((slopes.sum(0), on_roots.sum(0), (on_roots * by_length).sum(0), on_scores))

    def log_observed(self, effects: Floats) -> Floats:
        return (self.observed * effects - np.exp(effects)).sum(0) - self._log_factorials

    def slopes(self, effects: Floats) -> Floats:
        return self.observed - np.exp(effects)


class Volatility(Hierarchical):
    """Normal returns whose log variance is a stationary AR(1) series.

    Its deviation is `spread`, and one step's correlation is exp(−1 / `memory`).
    """

    name, description = "volatility", "stochastic volatility, as one posterior"
    hyperparameters = (
        Hyperparameter("level", -1.0, 1.0),
        Hyperparameter("spread", -0.2, 0.5, is_positive=True),
        Hyperparameter("memory", 3.0, 0.7, is_positive=True),
    )

    def __init__(self, steps: int, rng: Generator) -> None:
        super().__init__(log_variance=steps)
        self._is_first = np.arange(steps)[:, None] == 0
        self.simulate_data(rng)

    def draw_observed(self, rng: Generator, effects: Floats) -> Floats:
        return rng.normal(0, np.exp(effects / 2))

    def _law(self, shared: Floats) -> tuple[Floats, Floats]:
        """Return the correlation, and the deviation of each step's shock."""
        _, spread, memory = shared
        shares = np.where(self._is_first, 1.0, np.sqrt(-np.expm1(-2 / memory)))
        return np.exp(-1 / memory), spread * shares

    def effects(self, shared: Floats, scores: Floats) -> Floats:
        correlation, deviations = self._law(shared)
        return shared[0] + _autoregression(deviations * scores, correlation)

    def scores(self, shared: Floats, effects: Floats) -> tuple[Floats, Floats]:
        (correlation, deviations), shocks = self._law(shared), effects - shared[0]
        shocks[1:] -= correlation * shocks[:-1]
        return shocks / deviations, np.log(deviations).sum(0)

    def pulled_back(self, shared: Floats, scores: Floats, slopes: Floats) -> Floats:
        (correlation, deviations), memory = self._law(shared), shared[2]
        on_shocks = _autoregression(slopes[::-1], correlation)[::-1]
        on_scores, series = (
            deviations * on_shocks,
            _autoregression(deviations * scores, correlation),
        )
        on_deviations = on_scores * scores
        on_memory = correlation * (on_shocks[1:] * series[:-1]).sum(0)
        on_memory -= on_deviations[1:].sum(0) / np.expm1(2 / memory)
        return np.vstack((slopes.sum(0), on_deviations.sum(0), on_memory / memory, on_scores))

    def log_observed(self, effects: Floats) -> Floats:
        return (log_normal(self.observed * np.exp(-effects / 2), 0.0, 1.0) - effects / 2).sum(0)

    def slopes(self, effects: Floats) -> Floats:
        return (self.observed**2 * np.exp(-effects) - 1) / 2


def hartley(rows: Floats) -> Floats:
    """Apply the orthogonal Hartley transform, which is its own inverse, to each column."""
    waves = np.fft.fft(rows, axis=0, norm="ortho")
    return waves.real - waves.imag


def _autoregression(shocks: Floats, correlation: Floats) -> Floats:
    """Return x[t] = correlation x[t − 1] + shocks[t], in log2(steps) passes over whole arrays."""
    series, lag = shocks.copy(), 1
    while lag < len(series):
        series[lag:] += correlation * series[:-lag]
        correlation, lag = correlation**2, 2 * lag
    return series


def _log_factorials(counts: Floats) -> float:
    from scipy.special import gammaln

    return float(gammaln(counts + 1).sum())


def varying_effects(groups: Size = 100, rows: Count = 10, seed: Whole = 0) -> VaryingEffects:
    """Poisson regression with an intercept and a slope for each group of `rows` counts."""
    check_size("varying-effects", groups * rows, "counts (groups times rows)", MAX_OBSERVATIONS)
    return VaryingEffects(groups, rows, np.random.default_rng(seed))


def item_response(persons: Size = 300, items: Size = 20, seed: Whole = 0) -> ItemResponse:
    """Persons' abilities and items' difficulties, from right and wrong answers."""
    check_size("item-response", persons * items, "answers (persons times items)", MAX_OBSERVATIONS)
    return ItemResponse(persons, items, np.random.default_rng(seed))


def latent_gaussian_process(cells: Size = 200, seed: Whole = 0) -> LatentGaussianProcess:
    """Counts around a circle, whose log rate is a Gaussian process of unknown length scale."""
    return LatentGaussianProcess(cells, np.random.default_rng(seed))


def volatility(steps: Size = 600, seed: Whole = 0) -> Volatility:
    """Stochastic volatility as one posterior: every step's log variance, and their law."""
    return Volatility(steps, np.random.default_rng(seed))
