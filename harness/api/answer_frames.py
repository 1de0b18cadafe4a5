"""What a run kept on its way to an answer, as pandas objects under the model's own names."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from harness.estimate import Quantities, Series, Trace

if TYPE_CHECKING:
    import pandas as pd


def draws_frame(trace: Trace | None, quantities: Quantities) -> "pd.DataFrame | None":
    import pandas as pd

    if trace is None:
        return None
    chains, length, width = trace.draws.shape
    rows: Any = trace.draws.reshape(chains * length, width)
    first = np.searchsorted(quantities.variable, np.arange(len(quantities.variables) + 1))
    columns = {
        quantities.variables[variable]: drawn
        if rows.dtype.kind == "f"
        else pd.Categorical.from_codes(
            drawn.astype(np.int64), quantities.state[first[variable] : first[variable + 1]]
        )
        for variable, drawn in zip(trace.columns, rows.T, strict=True)
    }
    if trace.log_weights is not None:
        log_weights = trace.log_weights.ravel()
        with np.errstate(over="ignore"):
            _add(columns, weight=np.exp(log_weights), log_weight=log_weights)
    index = pd.MultiIndex.from_product([range(chains), range(length)], names=["chain", "draw"])
    return pd.DataFrame(columns, index)


def proposals_frame(trace: Trace | None, quantities: Quantities) -> "pd.DataFrame | None":
    import pandas as pd

    if trace is None or trace.proposals is None:
        return None
    *values, chance, uniform = trace.proposals.T
    columns = dict(zip((quantities.variables[v] for v in trace.columns), values, strict=True))
    _add(columns, chance=chance, uniform=uniform, accepted=uniform < chance)
    return pd.DataFrame(columns).rename_axis("proposal")


def named_series(series: Mapping[str, Series]) -> "dict[str, pd.Series]":
    import pandas as pd

    return {
        name: pd.Series(curve.y, pd.Index(curve.x, name=curve.axis), name=name)
        for name, curve in series.items()
    }


def _add(columns: dict[str, Any], **ours: Any) -> None:
    """A variable keeps its name, even `weight`: our column then takes an underscore."""
    for name, column in ours.items():
        while name in columns:
            name += "_"
        columns[name] = column
