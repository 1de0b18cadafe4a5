"""What a search for the truth gives back, and what it is given to search with."""

from collections.abc import Callable
from dataclasses import replace
from math import inf
from typing import Any, NamedTuple, Protocol

import numpy as np

from harness.errors import HarnessError
from harness.estimate import Truth

GRACE = 1.5  # the hard limit, beside the time that a route plans for


class Finding(NamedTuple):
    truth: Truth | None
    reason: str = ""  # why there is no truth
    bounds: tuple[float, float] = (-inf, inf)  # proven, on the ln Z of a network with no truth


class LimitedCall(Protocol):
    """Runs a picklable function in a worker, and raises LimitExceeded when it passes a limit."""

    def __call__(
        self, function: Callable[..., Any], /, *args: Any, seconds: float, memory: int
    ) -> Any: ...


class TruthsDisagree(HarnessError):
    """Two independent routes to the truth differ, so no score could be trusted."""


def probability_truth(truth: Truth) -> Truth:
    """Add the units and the variances of a truth whose values are all probabilities."""
    if truth.values is None:
        return truth
    variances = truth.values * (1 - truth.values)
    return replace(truth, draw_variances=variances, scales=np.ones(len(variances)))
