"""The quantities that need several of a network's variables at once."""

from collections.abc import Sequence
from itertools import product
from math import log10, prod

import numpy as np

from harness.errors import InputError
from harness.estimate import Floats, Quantities, Statistic
from harness.problems.discrete.model import DiscreteModel

MAX_CELLS = 2**17  # each is a row of the answer, and is tallied for every group of draws


def cell_count(model: DiscreteModel, variables: Sequence[int]) -> int:
    return prod(len(model.states[variable]) for variable in variables)


def require_small_joint(model: DiscreteModel, variables: Sequence[int]) -> None:
    if (count := cell_count(model, variables)) > MAX_CELLS:
        size = f"{count:,}" if count < 10**15 else f"about 10^{log10(count):.0f}"
        raise InputError(
            f"the joint table of these {len(variables):,} variables is too large: it has {size} "
            f"cells, and the limit is {MAX_CELLS:,}. Name fewer variables, or ask for their most "
            "probable states with the task marginal-map."
        )


def cells_of(model: DiscreteModel, variables: Sequence[int]) -> Quantities:
    """The table is one variable, with a state for each cell. The last variable changes fastest."""
    cells = tuple(map(", ".join, product(*(model.states[variable] for variable in variables))))
    return Quantities(
        variables=(", ".join(model.variables[variable] for variable in variables),),
        variable=np.zeros(len(cells), np.int64),
        state=cells,
        statistic=np.full(len(cells), Statistic.PROBABILITY, np.int8),
        asked=np.ones(len(cells), bool),
    )


def mean_and_variance(values: Floats, probabilities: Floats) -> tuple[float, float]:
    """They are taken about one of the values, so that a constant's variance is exactly 0."""
    offsets = values - values[probabilities.argmax()]
    shift = probabilities @ offsets
    return values[probabilities.argmax()] + shift, probabilities @ np.square(offsets - shift)


def with_expectations(quantities: Quantities, names: Sequence[str]) -> Quantities:
    count = len(names)
    return Quantities(
        variables=(*quantities.variables, *names),
        variable=np.append(quantities.variable, len(quantities.variables) + np.arange(count)),
        state=(*quantities.state, *["expectation"] * count),
        statistic=np.append(quantities.statistic, np.full(count, Statistic.EXPECTATION, np.int8)),
        asked=np.append(quantities.asked, np.ones(count, bool)),
    )
