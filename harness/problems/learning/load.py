"""Posing a discrete model as a learning problem."""

import numpy as np
from pydantic import TypeAdapter, ValidationError

from harness.errors import InputError
from harness.problems.discrete.model import DiscreteModel
from harness.problems.learning.problem import KnownModel
from harness.problems.learning.structure import Structure
from harness.problems.limits import MAX_DATA_CELLS, MAX_DATA_ROWS, check_size
from harness.problems.numbers import Count

DEFAULT_ROWS = 10_000


def pose(model: DiscreteModel, rows: object = None, *, name: str | None = None) -> KnownModel:
    if reason := model.lacks_tables("learning"):
        raise InputError(f"{reason}. Take a model with fewer parents.")
    try:
        count = TypeAdapter(Count).validate_python(DEFAULT_ROWS if rows is None else rows)
    except ValidationError:
        raise InputError(f"rows must be a positive whole number, not {rows!r}.") from None
    check_size("the data", count, "rows", MAX_DATA_ROWS)
    cells = count * len(model.variables)
    check_size("the data", cells, "cells (rows times variables)", MAX_DATA_CELLS)
    if np.isneginf(model.factors.log_table).any():
        raise InputError(
            f"{model.name} has zeros in its tables, so some of its true parameters are infinite "
            "and no error could be measured. Take a model with positive tables, such as `ising`."
        )
    return KnownModel(name or model.name, Structure.of_model(model), count, model)
