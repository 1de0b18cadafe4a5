"""ArviZ's ESS and R-hat for a run's worst quantity, and its trace in other forms.

ArviZ on every indicator would cost more than the sampling. So batch means, which are cheap, pick
the quantities that mix worst, and ArviZ measures those.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from harness.estimate import Estimate, Floats, Integers, Quantities, Trace
from harness.problems.arrays import Array, members, node_name, whole_array

MIN_DRAWS = 8  # ArviZ needs four in each half of a chain
SCREENING_BATCHES = 64  # which tell a variance to about a fifth
MEASURED_DRAWS = 50_000  # summed over the quantities that ArviZ sees
MIN_MEASURED, MAX_MEASURED = 2, 8  # quantities, since the screening may rank them wrongly
STORED_DRAWS, STORED_CHAINS, STORED_COLUMNS = 2000, 4, 6  # what a trace plot can show


class TraceDiagnostics(NamedTuple):
    ess: float | None = None
    r_hat: float | None = None  # infinite when each chain is stuck, and not all in one state
    trace_draws: int | None = None


def diagnose(estimate: Estimate, quantities: Quantities) -> TraceDiagnostics:
    """Return Kish's ESS for weights; for chains, the lowest ESS and the highest R-hat."""
    trace = estimate.trace
    if estimate.ess is not None or trace is None or trace.log_weights is not None:
        return TraceDiagnostics(ess=estimate.ess)
    chains, length, _ = trace.draws.shape
    if length < MIN_DRAWS:
        return TraceDiagnostics()
    is_discrete = trace.draws.dtype.kind != "f"
    slowest, most_split = _suspects(_asked_part(trace, quantities))
    # A quantity that never moves would get a full ESS from ArviZ, so it is not among the suspects.
    if not len(slowest):
        return TraceDiagnostics(trace_draws=chains * length)

    from arviz_stats.base import array_stats

    if chains == 1:  # ArviZ gives one chain an R-hat of NaN
        most_split = most_split[..., : length // 2 * 2].reshape(len(most_split), 2, -1)
    with np.errstate(divide="ignore", invalid="ignore"):
        # Ranks change nothing for an indicator, and cost most of the time.
        ess = array_stats.ess(slowest, method="mean" if is_discrete else "bulk")
        r_hat = array_stats.rhat(most_split, method="split" if is_discrete else "rank")
    lowest, highest = np.fmin.reduce(ess), np.fmax.reduce(r_hat)
    return TraceDiagnostics(
        None if np.isnan(lowest) else float(lowest),
        None if np.isnan(highest) else float(highest),
        chains * length,
    )


def shortened(trace: Trace, quantities: Quantities) -> Trace:
    """Return what a report draws: a few variables, and evenly spaced draws of a few chains."""
    trace = _asked_part(trace, quantities)
    chains, length, width = trace.draws.shape
    chains = min(chains, max(STORED_CHAINS, STORED_DRAWS // max(length, 1)))
    kept = np.s_[:chains, :: max(1, -(-length * chains // STORED_DRAWS))]
    draws = trace.draws[kept]
    columns = np.arange(min(width, STORED_COLUMNS))
    if draws.dtype.kind != "f" and draws.size:
        values = draws.astype(np.float64)
        moves = (np.diff(values, axis=1) != 0).sum((0, 1))
        stickiness = values.var((0, 1)) / (1 + moves)
        columns = np.argsort(-stickiness, kind="stable")[:STORED_COLUMNS]
    return Trace(
        draws[..., columns],
        trace.columns[columns],
        None if trace.log_weights is None else trace.log_weights[kept].copy(),
    )


def to_arviz(trace: Trace, quantities: Quantities) -> Any:
    """Return a DataTree. A discrete variable is one indicator a state, since codes have no order.

    Weighted draws are resampled, because ArviZ's functions take every draw at equal weight. The
    draws as they came, with their log weights, are then in the group `weighted`.
    """
    from arviz_base import from_dict

    first = np.searchsorted(quantities.variable, np.arange(len(quantities.variables) + 1))
    posterior: dict[str, Any] = {}
    coords, dims = dict[str, Any](), dict[str, list[str]]()
    for array, columns in _arrays(trace, quantities):
        name = node_name(array.name)
        posterior[name] = draws = trace.draws[..., columns]
        dims[name] = []
        for axis, (dim, labels) in enumerate(zip(array.dims, array.coords, strict=True)):
            # xarray wants each axis of an array named apart.
            is_free = dim and dim not in array.dims[:axis]
            dims[name].append(node_name(dim) if dim and is_free else f"{name}_dim_{axis}")
            if labels is not None:
                coords[dims[name][-1]] = _index(labels)
        if draws.dtype.kind != "f":
            variable = trace.columns[columns]
            states = quantities.state[first[variable] : first[variable + 1]]
            posterior[name] = (draws[..., None] == np.arange(len(states))).astype(np.float64)
            coords[f"{name} state"], dims[name] = list(states), [f"{name} state"]
    groups = {"posterior": posterior}
    if trace.log_weights is not None and np.ptp(trace.log_weights) > 0:
        picks = _resampled(trace.log_weights)
        groups = {
            "posterior": {name: draws[picks] for name, draws in posterior.items()},
            "weighted": posterior | {"log_weight": trace.log_weights},
        }
    return from_dict(groups, coords=coords, dims=dims, check_conventions=False)


def _arrays(trace: Trace, quantities: Quantities) -> Iterator[tuple[Array, Any]]:
    """Yield each whole array of reals, and each other variable alone, with its columns."""
    names = [quantities.variables[variable] for variable in trace.columns]
    every = members(quantities.variables)
    for name, columns in members(names).items():
        is_whole = trace.draws.dtype.kind == "f" and len(columns) == len(every[name])
        if is_whole and (array := whole_array([names[column] for column in columns])):
            yield array, np.reshape(columns, array.shape)
        else:
            yield from ((Array(names[column], (), (), ()), column) for column in columns)


def _index(labels: Sequence[Any]) -> Any:
    """Dates stay dates, and the tuples of a MultiIndex stay one label each."""
    import pandas as pd

    return pd.Index(list(labels), tupleize_cols=False).to_numpy()


def _resampled(log_weights: Floats) -> tuple[Integers, ...]:
    """Pick one draw a stratum, in order, so that ArviZ's ESS sees the repeats."""
    cumulative = np.cumsum(np.exp(log_weights - log_weights.max()))
    jitter = np.random.default_rng(0).random(log_weights.size)
    points = (np.arange(log_weights.size) + jitter) / log_weights.size * cumulative[-1]
    picks = np.searchsorted(cumulative, points).reshape(log_weights.shape)
    return np.unravel_index(picks, log_weights.shape)


def _asked_part(trace: Trace, quantities: Quantities) -> Trace:
    """Keep the asked variables or, where a sampler has summed them all out, those that it drew."""
    is_asked = np.isin(trace.columns, quantities.variable[quantities.asked])
    if is_asked.all() or not is_asked.any():
        return trace
    return Trace(trace.draws[..., is_asked], trace.columns[is_asked], trace.log_weights)


def _suspects(trace: Trace) -> tuple[Floats, Floats]:
    """Return the series (suspects, chains, draws) likely to have the worst ESS, and R-hat."""
    draws: Any = trace.draws
    chains, length, width = draws.shape
    per_half = min(length // 4, -(-SCREENING_BATCHES // (2 * chains)))
    size = length // (2 * per_half)
    batches = draws[:, : 2 * per_half * size].reshape(2 * chains * per_half, size, width)
    if draws.dtype.kind == "f":
        column, state = np.arange(width), None
        means, variance = batches.mean(1), batches.var((0, 1))
        is_moving = np.ptp(batches, axis=(0, 1)) > 0
    else:
        seen = batches.max((0, 1)).astype(np.int64) + 1
        column, first = np.repeat(np.arange(width), seen), np.cumsum(seen) - seen
        state = np.arange(len(column)) - first[column]
        counts = [np.bincount((batch + first).ravel(), minlength=len(column)) for batch in batches]
        means = np.array(counts) / size
        variance = means.mean(0) * (1 - means.mean(0))
        # The two indicators of a binary variable say the same.
        is_moving = (variance > 0) & ((seen[column] > 2) | (state == 0))
    moving = np.flatnonzero(is_moving)
    count = np.clip(MEASURED_DRAWS // (chains * length), MIN_MEASURED, MAX_MEASURED)

    def worst(group_means: Floats) -> Floats:
        picks = moving[np.argsort(-group_means.var(0)[moving] / variance[moving])[:count]]
        series = draws[..., column[picks]]
        series = series if state is None else series == state[picks]
        return np.ascontiguousarray(np.moveaxis(series, -1, 0), np.float64)

    return worst(means), worst(means.reshape(2 * chains, per_half, len(column)).mean(1))
