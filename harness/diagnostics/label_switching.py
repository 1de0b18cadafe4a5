"""Label switching: modes, or chains, that hold the same values under different names."""

from collections.abc import Iterator, Sequence
from itertools import combinations, islice

import numpy as np

from harness.estimate import Floats, Integers, Trace
from harness.problems.arrays import members, place_of, whole_array

EXAMINED_DRAWS, MAX_GROUPS = 512, 200  # which take a few milliseconds
MAX_COMPONENTS = 32  # a longer axis is taken for effects or observations
# The gap between two neighbours in one mode has a mean of at most 1.3 times its deviation.
MIN_GAP = 3.0
MIN_SWAPPED_SHARE = 0.03  # of the draws: enough to compare them with the rest


@np.errstate(all="ignore")
def switched_labels(trace: Trace, variables: Sequence[str]) -> tuple[str, str] | None:
    """Return two variables that trade places between modes, if the draws show any."""
    chains, length, _ = trace.draws.shape
    if chains * length * MIN_SWAPPED_SHARE < 3 or trace.draws.dtype.kind != "f":
        return None
    names, shares = [variables[column] for column in trace.columns], None
    if trace.log_weights is not None:
        shares = np.exp(trace.log_weights - trace.log_weights.max()).ravel()
        shares /= shares.sum()
        if not shares @ shares * EXAMINED_DRAWS < 2:  # a few heavy draws would pass for modes
            return None
    picks = np.random.default_rng(0).choice(chains * length, EXAMINED_DRAWS, p=shares)
    draws = trace.draws[np.divmod(picks, length)].astype(np.float64)
    for group in islice(_groups(names), MAX_GROUPS):
        if pair := _traded(draws[:, group]):
            return names[group[pair[0]]], names[group[pair[1]]]
    return None


def _groups(names: Sequence[str]) -> Iterator[Integers]:
    """Yield sets of columns that may be components: along an array's axis, or two scalars."""
    scalars = []
    for columns in members(names).values():
        if not place_of(names[columns[0]])[1]:
            scalars.append(columns[0])
        elif array := whole_array([names[column] for column in columns]):
            grid = np.reshape(columns, array.shape)
            for axis, size in enumerate(array.shape):
                if 1 < size <= MAX_COMPONENTS:
                    yield from np.moveaxis(grid, axis, -1).reshape(-1, size)[:8]
    yield from map(np.array, combinations(scalars, 2))


def _traded(draws: Floats) -> tuple[int, int] | None:
    """Sorted, switched draws have a steady gap, and yet who lies below it changes."""
    ranked = np.sort(draws, axis=1)
    gaps = np.diff(ranked, axis=1)
    for at in np.flatnonzero(gaps.mean(axis=0) > MIN_GAP * gaps.std(axis=0)):
        is_below = draws <= ranked[:, at, None]
        if (is_below == is_below[0]).all():
            continue
        orders, counts = np.unique(is_below, axis=0, return_counts=True)
        usual = orders[counts.argmax()]
        is_usual = (is_below == usual).all(axis=1)
        if not MIN_SWAPPED_SHARE < is_usual.mean() < 1 - MIN_SWAPPED_SHARE:
            continue
        these, others = ranked[is_usual], ranked[~is_usual]
        # Modes that differ in more than their order are not copies of one another.
        if (np.abs(these.mean(0) - others.mean(0)) < np.minimum(these.std(0), others.std(0))).all():
            other = is_below[is_usual.argmin()]
            first, second = sorted(((usual & ~other).argmax(), (other & ~usual).argmax()))
            return int(first), int(second)
    return None
