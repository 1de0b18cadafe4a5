"""Evidence for a state-space model or a dynamic network, from a table with a row a step."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.problems.discrete.dynamic import UnrolledNetwork
from harness.problems.formats.text import format_suffix
from harness.problems.limits import MAX_STEP_CELLS, check_size
from harness.problems.tasks import Kind

NOT_TABLES = (".json", ".yaml", ".yml", ".evid")
TABLES = (".csv", ".tsv", ".tab", ".xlsx")  # for a network, any other file is read as YAML


def is_series_file(model: object, path: Path) -> bool:
    is_series = getattr(model, "kind", None) is Kind.TIME_SERIES
    return is_series and format_suffix(path) not in NOT_TABLES


def with_series(model: Any, path: Path, column: object, parameters: Mapping[str, Any]) -> Any:
    """Give a state-space model the observations in its evidence file."""
    from harness.problems.formats.series import read_series

    for name in ("observations", "missing"):
        if parameters.get(name) is not None and len(parameters[name]):
            raise InputError(
                f"{path} gives the observations, with a blank for each that is missing. "
                f"Leave out the parameter {name!r}."
            )
    wanted = column if isinstance(column, list | tuple) else [column] * (column is not None)
    shape = model.observations.shape[1:] if model.has_observations else None
    width = None if shape is None else model.observations[0].size
    table = read_series(path, list(map(str, wanted)), width)
    size = len(model.components) if model.cdf_points is None else len(model.cdf_points) + 1
    check_size(str(path), len(table) * size, "cells (steps times components)", MAX_STEP_CELLS)
    if shape is None:
        shape = table.shape[1:] if table.shape[1] > 1 else ()
    return model.seeing(table.reshape(len(table), *shape))


def evidence_by_step(model: object, path: Path) -> dict[str, str] | None:
    """Read a dynamic network's evidence file, if that is a table with a row for each step."""
    if not isinstance(model, UnrolledNetwork) or format_suffix(path) not in TABLES:
        return None
    from harness.problems.formats.series import read_steps

    return read_steps(path, model)
