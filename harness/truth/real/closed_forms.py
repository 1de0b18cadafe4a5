"""Standard laws, conjugate posteriors and Gaussians."""

from dataclasses import replace

import numpy as np

from harness.errors import NoAnswer
from harness.estimate import Floats, Integers
from harness.kernels.compiler import kernel
from harness.methods.continuous.direct.cholesky import unwhitening
from harness.problems.continuous.expectations import Expectations
from harness.problems.continuous.gaussians import Factorisation, Gaussian
from harness.problems.continuous.laws import Dirichlet, Law
from harness.problems.continuous.model import LOG_TWO_PI, ContinuousModel
from harness.problems.continuous.posteriors import Conjugate
from harness.problems.continuous.random_targets import Funnel, NormalMixture, WarpedNormal
from harness.truth.real.marginals import (
    CURVE_POINTS,
    Expected,
    Marginals,
    Nodes,
    Normals,
    ScipyLaws,
    Solution,
    by_transform,
)
from harness.truth.real.random_targets import of_random_target


def closed_form(model: ContinuousModel) -> Solution | None:
    from scipy.stats import beta

    log_evidence = 0.0
    match model:
        case Gaussian():
            return _gaussian(model)
        case NormalMixture() | WarpedNormal() | Funnel():
            return of_random_target(model)
        case Law() if not (model.is_from_scipy and hasattr(model.law, "stats")):
            return _through_quantiles(model)
        case Law():
            marginals = ScipyLaws([model.law], model)
        case Dirichlet():
            total = model.concentration.sum()
            marginals = ScipyLaws(beta(own, total - own) for own in model.concentration)
        case Conjugate():
            marginals, law = ScipyLaws([model.posterior()]), model.posterior()
            # Bayes' rule at any one point gives the evidence.
            point = model.unconstrain(np.full((1, 1), law.mean()))
            log_joint = model.log_density(point) - model.log_jacobian(point)
            log_evidence = float(log_joint[0] - law.logpdf(law.mean()))
        case _:
            return None
    return Solution(
        origin="closed form",
        marginals=marginals,
        expect=by_transform(model.dimension, model.quantile),
        log_evidence=log_evidence,
        curve_points=0 if isinstance(model, Law) and model.is_discrete else CURVE_POINTS,
    )


def _through_quantiles(model: Law) -> Solution:
    from scipy.special import ndtr

    scores = np.linspace(-7.5, 7.5, 2**15 + 1)
    values, weights = model.quantile(ndtr(scores)[None])[0], np.exp(-0.5 * scores**2)
    fine, coarse = (
        Nodes([(values[::step], weights[::step])], is_discrete=model.is_discrete, has_tails=True)
        for step in (1, 2)
    )
    return Solution(
        origin="quadrature over the quantile function",
        marginals=fine,
        expect=by_transform(1, model.quantile),
        log_evidence=0.0,
        precision=max(2 * fine.gap_to(coarse), 1e-3 if model.is_discrete else 1e-6),
        curve_points=0 if model.is_discrete else CURVE_POINTS,
    )


def _gaussian(model: Gaussian) -> Solution:
    from scipy.special import ndtri

    marginals: Marginals
    if model.root is not None:
        marginals, log_evidence = Normals(model.centre, (model.root**2).sum(axis=1)), 0.0
    else:
        factors = model.factorise()
        offsets = factors.solve(model.potential)
        marginals = Normals(model.centre + offsets, _variances(model, factors))
        log_volume = model.dimension * LOG_TWO_PI - np.log(factors.pivots).sum()
        log_evidence = model.log_constant + 0.5 * float(model.potential @ offsets + log_volume)

    def expect(expectations: Expectations) -> Expected:
        unwhiten, rank, _ = unwhitening(model)
        return by_transform(rank, lambda cube: unwhiten(ndtri(cube)))(expectations)

    return Solution(
        origin="closed form", marginals=marginals, expect=expect, log_evidence=log_evidence
    )


def _variances(model: Gaussian, factors: Factorisation) -> Floats:
    """Return the covariance's diagonal, at about the cost of the factorisation."""
    from scipy.sparse import diags_array

    # The recursion needs entries that cancelled or underflowed to zero. Nothing cancels in the
    # factor of the graph's Laplacian, which has the same pattern and so the same order.
    links = abs(model.precision).sign()
    laplacian = diags_array(links.sum(axis=1) + 1e-6) - links
    whole = replace(model, precision=laplacian).factorise()
    # As real and imaginary parts, the two patterns join with no entry dropped.
    joined = (factors.upper + 1j * whole.upper).tocsr()
    joined.sort_indices()
    first_entry, column = joined.indptr.astype(np.int64), joined.indices.astype(np.int64)
    variances = 1 / factors.pivots
    scratch = np.zeros(joined.nnz), np.full(len(variances), -1)
    if not _invert_on_pattern(first_entry, column, joined.data.real.copy(), variances, *scratch):
        raise NoAnswer("the sparse factor's pattern is incomplete")
    return variances[factors.place]


@kernel(_nrt=False)
def _invert_on_pattern(
    first_entry: Integers,
    column: Integers,
    factor: Floats,
    diagonal: Floats,
    covariance: Floats,
    entry_at: Integers,
) -> bool:
    """Takahashi's recursion: turn 1 / pivots into variances, by the covariance on L's pattern."""
    for row in range(len(diagonal) - 1, -1, -1):
        start, stop, pairs = first_entry[row], first_entry[row + 1], 0
        for entry in range(start, stop):
            entry_at[column[entry]] = entry
        for entry in range(start, stop):
            other, total = column[entry], 0.0
            for theirs in range(first_entry[other], first_entry[other + 1]):
                shared = entry_at[column[theirs]]
                if shared >= 0:
                    covariance[shared] -= factor[entry] * covariance[theirs]
                    total += factor[shared] * covariance[theirs]
                    pairs += 1
            covariance[entry] -= total + factor[entry] * diagonal[other]
        if 2 * pairs != (stop - start) * (stop - start - 1):
            return False
        for entry in range(start, stop):
            diagonal[row] -= factor[entry] * covariance[entry]
            entry_at[column[entry]] = -1
    return True
