"""Published summaries of a posterior: each variable's mean and deviation, and their errors."""

import csv
import json
from collections.abc import Mapping
from io import StringIO
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from harness.errors import InputError
from harness.problems.formats.text import format_suffix, read_text

Positive = Annotated[float, Field(gt=0)]


class Summary(BaseModel):
    """Named as in ArviZ and Stan. Any other column is passed over."""

    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)

    mean: float
    sd: Positive
    mcse_mean: Positive
    mcse_sd: Positive | None = None


def read_summaries(path: Path) -> dict[str, Summary]:
    """Read a CSV file whose first column names the variables, or a JSON mapping by name."""
    text, summaries = read_text(path), {}
    try:
        rows = _csv_rows(text) if format_suffix(path) == ".csv" else json.loads(text)
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path} cannot be read as summaries in CSV or JSON: {error}") from None
    if isinstance(rows, Mapping) and "mean" not in (inner := _as_mapping(rows.get("parameters"))):
        rows = inner or rows
    if not _as_mapping(rows):
        raise InputError(f"{path} has no summaries. Give a mean, sd and mcse_mean by name.")
    for name, row in rows.items():
        try:
            summaries[name] = Summary.model_validate(_as_mapping(row))
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(
                f"{path}, {fault['loc'][0]} of {name!r}: {fault['msg']}. "
                "Each variable needs its mean, sd and mcse_mean, unrounded."
            ) from None
    return summaries


def _as_mapping(given: Any) -> Mapping[str, Any]:
    return given if isinstance(given, Mapping) else {}


def _csv_rows(text: str) -> Any:
    import pandas as pd

    table = pd.read_csv(
        StringIO(text), sep=None, engine="python", index_col=0, dtype=str, keep_default_na=False
    )
    table = table[table.any(axis=1)].rename(columns=lambda name: name.strip().casefold())
    return table.rename(index=lambda name: str(name).strip()).to_dict("index")
