"""Gibbs sweeps for the models whose conditionals are known. States are on the original scale."""

from abc import abstractmethod
from math import gamma
from typing import Any

import numpy as np

from harness.estimate import Floats, Integers
from harness.kernels.compiler import kernel
from harness.kernels.sampling.linear_sweep import LinearSweep, run_sweep
from harness.kernels.sampling.normals import LaneNoise
from harness.methods.continuous.mcmc.chains import ContinuousChains
from harness.problems.continuous.gaussians import Gaussian, Sparse
from harness.problems.continuous.model import ContinuousModel, sigmoid
from harness.problems.continuous.posteriors import Clutter, Conjugate, Mixture
from harness.problems.continuous.regression import EightSchools, Regression


class GibbsChains[M: ContinuousModel](ContinuousChains):
    def __init__(self, model: M, states: Floats, noise: LaneNoise, block_size: int) -> None:
        self.model, self.noise, self.block_size = model, noise, block_size
        others = "`block-gibbs` or `auto`" if block_size == 1 else "or `auto`"
        self.advice = f"Try a larger budget, {others}."
        self.states, self.count = np.array(states, float, order="C"), states.shape[1]
        self.means = np.empty_like(self.states)
        self.operations = self.cost(model)
        self.is_rao_blackwellised = True
        self.set_up()

    @staticmethod
    def cost(model: ContinuousModel) -> float:
        return 3 * model.operations

    @staticmethod
    def latents(model: ContinuousModel) -> int:
        """Return how many auxiliary variables a sweep draws."""
        return len(model.design) if isinstance(model, Clutter | Regression) else 0

    def set_up(self) -> None:
        return

    @abstractmethod
    def move(self, is_adapting: bool) -> None:
        """Redraw `states`, and leave in `means` the conditional mean of each as it was drawn."""

    def redraw(self, rows: Any, mean: Floats, variance: Any) -> None:
        self.means[rows] = mean
        shocks = self.noise.normal(mean.size // self.count, self.count).reshape(mean.shape)
        self.states[rows] = mean + np.sqrt(variance) * shocks

    def values(self) -> Floats:
        return self.states

    def conditional_means(self) -> Floats | None:
        return self.means if self.is_rao_blackwellised else None


class GaussianGibbs(GibbsChains[Gaussian]):
    ample_burn_in = 10_000

    def set_up(self) -> None:
        model = self.model
        block = _blocks_of(model.precision, self.block_size)
        covariance, self._root = _block_inverses(model.precision, block)
        entries = model.precision.tocoo(copy=True)
        entries.data[block[entries.row] == block[entries.col]] = 0
        entries.eliminate_zeros()
        # No weight joins two variables of a block, so a block's rows are drawn jointly.
        weights = -covariance @ entries.tocsr()
        offset = model.centre + covariance @ model.potential - weights @ model.centre
        self._sweep = LinearSweep.of(np.argsort(block, kind="stable"), weights, offset)

    def move(self, is_adapting: bool) -> None:
        shocks = self._root @ self.noise.normal(*self.states.shape)
        run_sweep(self._sweep, shocks, self.states, self.means)


def _blocks_of(precision: Sparse, most: int) -> Integers:
    """Number the blocks, made by joining the pairs of highest partial correlation first."""
    if most == 1:
        return np.arange(precision.shape[0])
    entries, scales = precision.tocoo(), np.sqrt(precision.diagonal())
    strength = np.abs(entries.data) / (scales[entries.row] * scales[entries.col])
    order = np.argsort(-strength, kind="stable")
    pairs = np.column_stack((entries.row, entries.col))[order].astype(np.int64)
    leaders = np.arange(len(scales))
    _join(pairs, leaders, np.ones(len(scales), np.int64), most)
    return np.unique(leaders, return_inverse=True)[1]


@kernel(_nrt=False)
def _join(pairs: Integers, leaders: Integers, sizes: Integers, most: int) -> None:
    for pair in range(len(pairs)):
        first, second = pairs[pair, 0], pairs[pair, 1]
        while leaders[first] != first:
            first = leaders[first]
        while leaders[second] != second:
            second = leaders[second]
        if first != second and sizes[first] + sizes[second] <= most:
            leaders[second] = first
            sizes[first] += sizes[second]
    for variable in range(len(leaders)):
        while leaders[leaders[variable]] != leaders[variable]:
            leaders[variable] = leaders[leaders[variable]]


def _block_inverses(precision: Sparse, block: Integers) -> tuple[Sparse, Sparse]:
    """Return the block-diagonal matrix of conditional covariances, and its Cholesky factor."""
    from scipy.sparse import csr_array

    order, sizes = np.argsort(block, kind="stable"), np.bincount(block)
    parts = []
    for size in np.unique(sizes):
        members = order[sizes[block[order]] == size].reshape(-1, size)
        rows, columns = members.repeat(size, axis=1).ravel(), np.tile(members, size).ravel()
        inverses = np.linalg.inv(precision[rows, columns].reshape(-1, size, size))
        parts.append((rows, columns, inverses.ravel(), np.linalg.cholesky(inverses).ravel()))
    rows, columns, covariances, roots = map(np.concatenate, zip(*parts, strict=True))
    covariance, root = (
        csr_array((entries, (rows, columns)), precision.shape) for entries in (covariances, roots)
    )
    root.eliminate_zeros()
    return covariance, root


class ConjugateGibbs(GibbsChains[Conjugate]):
    """With one variable, the conditional is the posterior."""

    def set_up(self) -> None:
        self._posterior = self.model.posterior()
        self.means[:] = self._posterior.mean()

    def move(self, is_adapting: bool) -> None:
        self.states = self._posterior.rvs((1, self.count), random_state=self.noise.rng)


class MixtureGibbs(GibbsChains[Mixture]):
    """The component given x, then x given its component."""

    def move(self, is_adapting: bool) -> None:
        is_upper = self.noise.rng.logistic(size=self.count) < self.model.upper_log_odds(self.states)
        self.redraw(0, np.where(is_upper, self.model.reach, -self.model.reach), 1.0)


class ClutterGibbs(GibbsChains[Clutter]):
    """Which readings are signal, then their mean."""

    def move(self, is_adapting: bool) -> None:
        chances = sigmoid(self.model.signal_log_odds(self.states))
        is_signal = self.noise.rng.random(chances.shape) < chances
        variance = 1 / (1 / self.model.prior_variance + is_signal.sum(axis=0))
        self.redraw(0, variance * (self.model.observations @ is_signal), variance)


class ProbitGibbs(GibbsChains[Regression]):
    """A positive normal latent for each row, given which the coefficients are normal."""

    def set_up(self) -> None:
        design, size = self.model.design, self.model.dimension
        self._precision = design.T @ design + np.eye(size) / self.model.prior_variance
        self._covariance = np.linalg.inv(self._precision)
        self._root = np.linalg.cholesky(self._covariance)

    def move(self, is_adapting: bool) -> None:
        from scipy.special import log_ndtr, ndtri_exp

        predictors = self.model.design @ self.states
        latents = predictors + self.noise.normal(*predictors.shape)
        # Most free draws are positive as they stand. The rest are drawn again, by inversion.
        again = np.flatnonzero(latents <= 0)
        centres = predictors.flat[again]
        log_tails = log_ndtr(centres) - self.noise.rng.standard_exponential(len(again))
        latents.flat[again] = centres - ndtri_exp(log_tails)
        pulls = self.model.design.T @ latents
        if self.block_size > 1:
            self.means = self._covariance @ pulls
            self.states = self.means + self._root @ self.noise.normal(*self.states.shape)
            return
        for row, weights in enumerate(self._precision):
            correction = (pulls[row] - weights @ self.states) / weights[row]
            self.redraw(row, self.states[row] + correction, 1 / weights[row])


class SchoolsGibbs(GibbsChains[EightSchools]):
    """tau² is inverse gamma given an auxiliary scale, which makes tau's prior half-Cauchy."""

    ample_burn_in = 10_000

    def move(self, is_adapting: bool) -> None:
        model, rng, states = self.model, self.noise.rng, self.states
        tau, schools = states[1], len(states) - 2
        if self.block_size > 1:
            self.redraw(0, *model.mu_given_tau(tau))
        else:
            variance = 1 / (1 / model.mu_variance + schools / tau**2)
            self.redraw(0, variance * states[2:].sum(axis=0) / tau**2, variance)
        self.redraw(np.s_[2:], *model.theta_given(states[0], tau))
        auxiliary = rng.standard_exponential(self.count) / (tau**-2 + model.tau_scale**-2)
        rate = auxiliary + 0.5 * ((states[2:] - states[0]) ** 2).sum(axis=0)
        shape = (schools + 1) / 2
        states[1] = np.sqrt(rate / rng.standard_gamma(shape, self.count))
        self.means[1] = np.sqrt(rate) * (gamma(shape - 0.5) / gamma(shape))


def gibbs_chains_for(model: ContinuousModel) -> type[GibbsChains[Any]] | None:
    if isinstance(model, Regression):
        return ProbitGibbs if model.name == "probit" else None
    kinds: dict[type, type[GibbsChains[Any]]] = {
        Gaussian: GaussianGibbs,
        Conjugate: ConjugateGibbs,
        Mixture: MixtureGibbs,
        Clutter: ClutterGibbs,
        EightSchools: SchoolsGibbs,
    }
    return next((chains for kind, chains in kinds.items() if isinstance(model, kind)), None)
