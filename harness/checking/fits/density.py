"""What the model's density says of a fit, with no truth to go by."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, combinations, islice
from typing import NamedTuple

import numpy as np

from harness.checking.fits.marginal import ess_of
from harness.diagnostics.chains import MIN_ESS
from harness.errors import InputError
from harness.estimate import Floats, Integers
from harness.problems.arrays import members, whole_array
from harness.problems.continuous.model import ContinuousModel
from harness.problems.continuous.stored_fit import Matched

COMPARED_DRAWS = 32
LOG_ROUNDING = 1e-3  # in nats, and for a long sum in single precision, a thousandth of that a nat
MAX_COMPONENTS, MAX_RELABELLINGS = 20, 300  # the second bounds the evaluations of the density
MAX_UNNAMED = 6  # entries of a model's only array, any two of which may be the components'
STEADY = 0.99  # the share of a chain's draws in one order, if it keeps one labelling
MAX_IMBALANCE = 0.1
_SUFFIX = re.compile(r"(_[^_]*|[0-9]+)$")  # what tells mu1 from mu2, or sigma_a from sigma_b


def heights(model: ContinuousModel, values: Floats, *, with_jacobian: bool = True) -> Floats:
    """Return the log density at values (V, n), which is -inf outside the support."""
    found = np.full(values.shape[1], -np.inf)
    try:
        points = model.unconstrain(values)
        if (is_inside := np.isfinite(points).all(axis=0)).any():
            inside = np.ascontiguousarray(points[:, is_inside])
            jacobian = 0 if with_jacobian else model.log_jacobian(inside)
            found[is_inside] = model.log_density(inside) - jacobian
    except InputError:  # a wrong fit may go anywhere
        pass
    return np.where(np.isnan(found), -np.inf, found)


def density_gap(model: ContinuousModel, fit: Matched, stored: Floats) -> float | None:
    """Return how far the stored log density strays from the model's, if by more than a constant."""
    values = fit.spread_out(COMPARED_DRAWS)
    stored = Matched(stored[None], [], []).spread_out(COMPARED_DRAWS)[0]
    gaps = []
    for with_jacobian in (True, False):  # a sampler may have used no transforms
        own = heights(model, values, with_jacobian=with_jacobian)
        if (is_known := np.isfinite(own + stored)).sum() < 2:
            return None
        # NumPyro stores the potential energy.
        gaps += [np.ptp((own - sign * stored)[is_known]) for sign in (1, -1)]
        if min(gaps) <= LOG_ROUNDING * (1 + LOG_ROUNDING * np.abs(own[is_known]).max()):
            return None
    return float(min(gaps))


class Exchange(NamedTuple):
    """Swaps the rows `first` and `second`. One row alone is a weight w, which becomes 1 − w."""

    first: Integers
    second: Integers

    def applied(self, values: Floats) -> Floats:
        moved = values.copy()
        moved[self.first], moved[self.second] = values[self.second], values[self.first]
        if self.is_weight:
            moved[self.first] = 1 - values[self.first]
        return moved

    @property
    def is_weight(self) -> bool:
        return bool(self.first[0] == self.second[0])


class Labelling(NamedTuple):
    lower: int  # two variables whose exchange is part of a symmetry, and whose order no chain left
    upper: int
    share: float  # of the draws in that order. The posterior gives it a half

    @property
    def is_lopsided(self) -> bool:
        return self.share > 0.5 + MAX_IMBALANCE


def kept_labelling(model: ContinuousModel, fit: Matched) -> Labelling | None:
    """Look for an exchange of two components that leaves the density as it is, and that no chain
    ever made."""
    values = fit.spread_out(COMPARED_DRAWS // 4)
    for candidates in _exchanges(model, fit):
        orders = [_steady_order(exchange, fit.values) for exchange in candidates]
        if not any(orders):
            continue
        own, point = heights(model, values), model.unconstrain(values[:, :1])
        # To exchange a Deterministic's entries moves no point.
        moving = [
            at
            for at, exchange in enumerate(candidates)
            if not np.array_equal(model.unconstrain(exchange.applied(values[:, :1])), point)
        ]
        sizes = (len(moving), *range(1, min(len(moving), MAX_UNNAMED)))
        subsets = chain.from_iterable(combinations(moving, size) for size in sizes)
        for subset in islice(subsets, MAX_RELABELLINGS):
            if not (order := next(filter(None, (orders[at] for at in subset)), None)):
                continue
            moved = values
            for at in subset:
                moved = candidates[at].applied(moved)
            if all(_are_level(heights(model, moved[:, :n]), own[:n]) for n in (1, len(own))):
                return order
    return None


def _are_level(first: Floats, second: Floats) -> bool:
    return bool((np.abs(first - second) < 1e-6 + 1e-9 * np.abs(second)).all())


def _exchanges(model: ContinuousModel, fit: Matched) -> Iterable[list[Exchange]]:
    """Return, for each number of components, the exchanges that a relabelling may be made of."""
    by_length, stems = defaultdict[int, list[Exchange]](list), dict[int, str]()
    arrays = members(model.variables)
    for name, rows in arrays.items():
        array = whole_array([model.variables[row] for row in rows])
        if not fit.present[rows].all():
            continue
        if len(rows) == 1 or (len(arrays) == 1 and len(rows) <= MAX_UNNAMED):
            stems |= dict.fromkeys(rows, _SUFFIX.sub("", name))
            continue
        for axis, length in enumerate(array.shape if array else ()):
            if array and 2 <= length <= MAX_COMPONENTS:
                pair = (np.reshape(rows, array.shape).take(at, axis).ravel() for at in (0, 1))
                by_length[length].append(Exchange(*pair))
    for first, second in combinations(islice(stems, MAX_COMPONENTS), 2):
        if stems[first] == stems[second]:
            by_length[2].append(Exchange(np.array([first]), np.array([second])))
    for row in stems:
        if 0 < fit.values[row].min() < fit.values[row].max() < 1:
            by_length[2].append(Exchange(np.array([row]), np.array([row])))
    return by_length.values()


def _steady_order(exchange: Exchange, values: Floats) -> Labelling | None:
    for first, second in islice(zip(*exchange, strict=True), MAX_COMPONENTS):
        gaps = values[second] - values[first]
        shares = (gaps > 0).mean(axis=1)
        if not ((shares >= STEADY) | ((gaps < 0).mean(axis=1) >= STEADY)).all():
            continue
        # A slow chain may keep its order by chance.
        if ess_of(np.abs(gaps)) >= MIN_ESS / 2:
            share = float(shares.mean())
            pair = (first, second) if share >= 0.5 else (second, first)
            return Labelling(int(pair[0]), int(pair[1]), max(share, 1 - share))
    return None
