"""Keeping, for the report, the draws of the variables that a run's warnings name."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.diagnostics.traces import STORED_CHAINS, shortened
from harness.estimate import Estimate, Flags, Quantities, Trace


def is_named(estimate: Estimate, trace: Trace, quantities: Quantities) -> Flags:
    """Flag the trace's columns of which one of the estimate's doubts describes a quantity."""
    text, flags = " ".join(estimate.doubts), np.zeros(len(trace.columns), bool)
    for column, variable in enumerate(trace.columns):
        if quantities.variables[variable] in text:
            own = range(*np.searchsorted(quantities.variable, [variable, variable + 1]))
            # The mean of `z` is not the mean of `z[1]`, of `z2` or of `z.b`.
            patterns = (rf"{re.escape(quantities.describe(i))}(?![\w\[]|\.\w)" for i in own)
            flags[column] = any(re.search(pattern, text) for pattern in patterns)
    return flags


def stored_trace(estimate: Estimate, quantities: Quantities, replicate: int) -> Trace | None:
    """Keep a few variables of the first replicate, and of every replicate those warned of."""
    if (trace := estimate.trace) is None:
        return None
    missing = is_named(estimate, trace, quantities) & (trace.log_weights is None)
    if missing.any() and trace.draws.size:
        trace = Trace(_unlike_first(trace.draws, missing.argmax()), trace.columns)
    parts = [shortened(trace, quantities)] if replicate == 0 else []
    if parts:
        missing &= ~np.isin(trace.columns, parts[0].columns)
    for column in np.flatnonzero(missing):
        alone = Trace(trace.draws[..., [column]], trace.columns[[column]])
        parts.append(shortened(alone, quantities))
    if not parts:
        return None
    draws = np.concatenate([part.draws for part in parts], axis=-1)
    return Trace(draws, np.concatenate([part.columns for part in parts]), parts[0].log_weights)


def _unlike_first(draws: NDArray[Any], column: np.intp) -> NDArray[Any]:
    """Only the first chains are stored, so spread those from the lowest mean to the highest."""
    order = np.argsort(draws[..., column].mean(1), kind="stable")
    spread = np.unique(np.linspace(0, len(order) - 1, STORED_CHAINS).round().astype(int))
    return draws[np.concatenate((order[spread], np.delete(order, spread)))]
