"""Gaussian models, held by their sparse precision: normal laws, networks and Markov fields."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator

from harness.errors import InputError
from harness.estimate import Flags, Floats, Integers
from harness.problems.continuous.fill import factor_exceeds
from harness.problems.continuous.model import (
    LOG_TWO_PI,
    ContinuousModel,
    JointDraw,
    finite_array,
    indexed,
    log_normal,
)
from harness.problems.limits import (
    MAX_DENSE_VARIABLES,
    MAX_MATRIX_ENTRIES,
    MAX_REAL_VARIABLES,
    check_size,
)
from harness.problems.names import Names

type Sparse = Any  # a scipy.sparse.csr_array
ROUNDING = 1e-12


class Network(NamedTuple):
    """Each variable less its prior mean is a weighted sum of the others' plus its own noise."""

    weights: Sparse  # (N, N) child by parent, over observed variables too
    variances: Floats  # (N,)
    order: Integers  # (N,) parents first
    is_free: Flags  # (N,)
    residuals: Floats  # (N,) observed values less their prior means; 0 for the free

    def draw_offsets(self, rng: Generator, count: int) -> Floats:
        """Draw the free variables, less their prior means."""
        from scipy.sparse.linalg import spsolve_triangular

        weights, variances, order, is_free, residuals = self
        free = order[is_free[order]]
        noise = np.sqrt(variances[free, None]) * rng.standard_normal((len(free), count))
        noise += (weights @ residuals)[free, None]
        offsets = spsolve_triangular(-weights[free][:, free], noise, unit_diagonal=True)
        return offsets[np.argsort(free)]


class Factorisation(NamedTuple):
    """With row i moved to place[i], and column i too, the precision is L diag(pivots) Lᵀ."""

    place: Integers
    upper: Sparse  # Lᵀ without its unit diagonal; each row's columns are sorted
    pivots: Floats
    solve: Any  # multiplies by the covariance


@dataclass(eq=False, kw_only=True)
class Gaussian(ContinuousModel):
    """With d = x − centre, the log density is log_constant + potential · d − dᵀ precision d / 2."""

    name: str
    description: str
    variables: tuple[str, ...]
    centre: Floats
    precision: Sparse
    potential: Floats
    log_constant: float
    is_normalised: bool = False
    network: Network | None = None
    root: Floats | None = None  # times its transpose, the covariance, when that was what was given
    has_density: bool = True  # false when the covariance is singular

    def __post_init__(self) -> None:
        self.precision = self.precision.tocsr()
        self.precision.sum_duplicates()
        self.precision.eliminate_zeros()
        self.has_prior, self.has_mode = self.network is not None, self.has_density

    @property
    def operations(self) -> float:
        return 0.5 * self.precision.nnz + 4.0 * self.dimension

    def probe(self) -> list[Floats]:
        entries = self.precision.tocoo()
        arrays = [self.centre, self.potential, self.log_constant, entries.data, *entries.coords]
        return [np.asarray(array) for array in (*arrays, self.root) if array is not None]

    def log_density(self, points: Floats) -> Floats:
        offsets = points - self.centre[:, None]
        quadratic = np.einsum("dn,dn->n", offsets, self.precision @ offsets)
        return self.log_constant + self.potential @ offsets - 0.5 * quadratic

    def gradient(self, points: Floats) -> Floats:
        return self.potential[:, None] - self.precision @ (points - self.centre[:, None])

    def scatter(self, rng: Generator, count: int) -> Floats:
        deviations = 3 / np.sqrt(self.precision.diagonal())[:, None]
        return self.centre[:, None] + deviations * rng.standard_normal((self.dimension, count))

    def draw_prior(self, rng: Generator, count: int) -> Floats:
        """Draw the free variables given their parents, observed ones too."""
        assert self.network
        return self.centre[:, None] + self.network.draw_offsets(rng, count)

    def draw_joint(self, rng: Generator) -> JointDraw:
        assert self.network
        is_free, size = self.network.is_free, len(self.network.is_free)
        whole = self.network._replace(is_free=np.ones(size, bool), residuals=np.zeros(size))
        offsets = whole.draw_offsets(rng, 1)[:, 0]
        point = self.centre + offsets[is_free]
        return JointDraw(point, point, {"residuals": np.where(is_free, 0.0, offsets)})

    def replaced(self, fields: dict[str, Any]) -> Self:
        """Return the network with other `residuals` of the same observed variables."""
        assert self.network
        model, residuals = super().replaced(fields), fields["residuals"]
        model.network = self.network._replace(residuals=residuals)
        weights, variances, _, is_free, _ = self.network
        noise = residuals - weights @ residuals
        model.potential = (weights.T @ (noise / variances) - noise / variances)[is_free]
        model.log_constant = float(log_normal(noise, 0.0, variances).sum())
        return model

    def log_likelihood(self, points: Floats) -> Floats:
        assert self.network
        weights, variances, _, is_free, residuals = self.network
        seen = weights[~is_free]
        expected = seen[:, is_free] @ (points - self.centre[:, None]) + (seen @ residuals)[:, None]
        return log_normal(residuals[~is_free, None], expected, variances[~is_free, None]).sum(0)

    def observe(self, evidence: Mapping[Any, Any]) -> "Gaussian":
        if not self.has_density:
            raise InputError(f"{self.name}: evidence needs a covariance that is not singular.")
        names, is_free = Names(self.variables, self.name, "variable"), np.ones(self.dimension, bool)
        offsets = np.zeros(self.dimension)
        for name, seen in evidence.items():
            if not is_free[variable := names.find(name)]:
                raise InputError(f"the evidence names variable {name!r} twice.")
            value = finite_array(seen, f"the evidence {name}={seen}")
            if value.size != 1:
                raise InputError(f"the evidence on {name!r} must be one number, not {seen}.")
            is_free[variable], offsets[variable] = False, value.item() - self.centre[variable]
        if not is_free.any():
            raise InputError(f"every variable of {self.name} is observed: nothing is left to ask.")
        pull = self.precision @ offsets
        return replace(
            self,
            description=f"{self.description}, {len(evidence):,} observed",
            variables=tuple(np.array(self.variables, object)[is_free]),
            centre=self.centre[is_free],
            precision=self.precision[is_free][:, is_free],
            potential=(self.potential - pull)[is_free],
            log_constant=float(self.log_constant + (self.potential - pull / 2) @ offsets),
            is_normalised=False,
            network=self.network and self.network._replace(is_free=is_free, residuals=offsets),
            root=None,
        )

    def factorise(self) -> Factorisation:
        from scipy.sparse import triu
        from scipy.sparse.linalg import splu

        if factor_exceeds(self.precision, MAX_MATRIX_ENTRIES):
            raise InputError(
                f"{self.name}: the Cholesky factor of the precision would pass the limit of "
                f"{MAX_MATRIX_ENTRIES:,} entries. Use fewer variables, or fewer long-range links."
            )
        refusal = InputError(f"{self.name}: the precision matrix is not positive definite.")
        try:
            # With no pivoting for size, LU of a symmetric matrix is its LDLᵀ.
            factors = splu(
                self.precision.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True}
            )
        except RuntimeError:
            raise refusal from None
        place, pivots = factors.perm_c.astype(np.int64), factors.U.diagonal()
        is_positive = pivots[place] > ROUNDING * np.abs(self.precision.diagonal())
        if not is_positive.all() or (factors.perm_r != place).any():
            raise refusal
        upper = triu(factors.L.T, k=1, format="csr")
        upper.sort_indices()
        return Factorisation(place, upper, pivots, factors.solve)


def covariance_root(given: Any, what: str) -> Floats:
    """Return L with L Lᵀ = the matrix: Cholesky's factor, or fewer columns if it is singular."""
    covariance = np.atleast_2d(finite_array(given, what))
    if covariance.shape != (len(covariance),) * 2:
        raise InputError(f"{what} must be square, not of shape {covariance.shape}.")
    advice = "Make it smaller, or give a sparse precision."
    check_size(what, len(covariance), "rows", MAX_DENSE_VARIABLES, advice)
    # Judged as correlations, so that variables on very different scales are no trouble.
    deviations = np.sqrt(np.abs(np.diag(covariance)))
    units = np.where(deviations > 0, deviations, 1.0)
    correlation = covariance / np.outer(units, units)
    if not np.allclose(correlation, correlation.T, rtol=0, atol=1e-8):
        raise InputError(f"{what} is not symmetric.")
    spectrum, axes = np.linalg.eigh(correlation)
    if spectrum[0] < -ROUNDING * len(spectrum):
        least = np.linalg.eigvalsh(covariance)[0]
        raise InputError(f"{what} is not positive semi-definite: it has an eigenvalue {least:.3g}.")
    if (kept := spectrum > ROUNDING).all():
        return units[:, None] * np.linalg.cholesky(correlation)
    return deviations[:, None] * axes[:, kept] * np.sqrt(spectrum[kept])


def normal_law(name: str, mean: Any, covariance: Any) -> Gaussian:
    from scipy.sparse import csr_array

    root = covariance_root(covariance, f"{name}: the covariance")
    size, rank = root.shape
    precision, log_constant = np.zeros((size, size)), np.nan
    if rank == size:
        whitening = np.linalg.inv(root)
        precision = whitening.T @ whitening
        # Entries that are zero but for rounding would hide the graph from message passing.
        scales = np.sqrt(np.diag(precision))
        precision[np.abs(precision) < 1e-14 * np.outer(scales, scales)] = 0
        log_constant = -0.5 * size * LOG_TWO_PI - np.log(np.diag(root)).sum()
    return Gaussian(
        name=name,
        description="multivariate normal law",
        variables=indexed("x", (size,)),
        centre=_vector(mean, size, f"{name}: the mean"),
        precision=csr_array(precision),
        potential=np.zeros(size),
        log_constant=float(log_constant),
        is_normalised=True,
        root=root,
        has_density=rank == size,
    )


def markov_field(name: str, precision: Sparse, potential: Any, mean: Any = None) -> Gaussian:
    """The density is exp(potential · d − dᵀ precision d / 2), for d = x − mean."""
    size = precision.shape[0]
    check_size(name, size, "variables", MAX_REAL_VARIABLES)
    check_size(name, precision.nnz, "entries in its precision", MAX_MATRIX_ENTRIES)
    if precision.shape != (size, size) or not np.isfinite(precision.data).all():
        raise InputError(f"{name}: the precision must be a square matrix of finite numbers.")
    if abs(precision - precision.T).max() > 1e-9 * abs(precision).max():
        raise InputError(f"{name}: the precision matrix is not symmetric.")
    return Gaussian(
        name=name,
        description="Gaussian Markov field",
        variables=indexed("x", (size,)),
        centre=_vector(mean, size, f"{name}: the mean"),
        precision=(precision + precision.T) / 2,
        potential=_vector(potential, size, f"{name}: the potential"),
        log_constant=0.0,
    )


def _vector(given: Any, size: int, what: str) -> Floats:
    vector = finite_array(0.0 if given is None else given, what).ravel()
    if len(vector) not in (1, size):
        raise InputError(f"{what} has {len(vector)} entries, and the matrix has {size} rows.")
    return np.resize(vector, size)
