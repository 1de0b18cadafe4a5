"""One pass along a path, and the errors that passes show when they are compared."""

from math import inf
from typing import NamedTuple, Self

import numpy as np

from harness.estimate import Floats
from harness.kernels.elimination.junction_tree import Work
from harness.methods.discrete.compressed.steps import Step
from harness.methods.discrete.compressed.train import Message, Train
from harness.problems.discrete.factors import Factors, starts_of

ROUNDING = 1e-10  # no error is claimed to be smaller


class Answer(NamedTuple):
    marginals: Floats
    errors: Floats
    log_partition: float
    log_error: float  # infinite after a pass with no opposite, or with a sum that is not positive
    truncated_to: float  # the lowest rank at which anything was discarded
    largest_table: int

    @property
    def error(self) -> float:
        return float(self.errors.max(initial=self.log_error))

    def widened(self, other: Self, allowance: float = 0.0) -> Self:
        """Raise the errors to cover the gaps to another answer, less what that may be off by."""
        gaps = np.abs(self.marginals - other.marginals) - allowance
        log_error = max(self.log_error, abs(self.log_partition - other.log_partition) - allowance)
        # A share of the mass that is lost moves the probabilities about half as much.
        errors = np.fmax(np.fmax(self.errors, gaps), min(log_error, 1) / 2)
        return self._replace(errors=errors, log_error=log_error)


def run_pass(
    graph: Factors, steps: list[Step], messages: list[Message], train: Train
) -> Work[Answer]:
    """Use up the opposite messages, if there are any, and leave this pass's in their place.

    Without compression, the product of two opposite messages would sum to Z at every point of the
    path. So the range of the logs of those sums measures the error.
    """
    opposites, first_state = messages.copy(), starts_of(graph.cardinality)
    marginals, log_sums = np.zeros(first_state[-1]), [] if opposites else [inf]
    messages.clear()
    for step, following in zip(steps, [*steps[1:], steps[-1]], strict=True):
        messages.append(train.message())
        yield from train.absorb(step, opposites.pop() if opposites else None, following.first)
        for place, site in enumerate((s for s in step.sites if s.is_after), step.first):
            if not site.is_before:
                sums, log_scale = train.marginal(place)
                log_sums.append(np.log(sums.sum()) + log_scale)
                sums = np.maximum(sums, 0) if 0 < sums.sum() < inf else np.ones(len(sums))
                marginals[first_state[site.variable] :][: len(sums)] = sums / sums.sum()
    total = train.cores[0].item()
    spread = float(np.ptp([*log_sums, np.log(total) + train.log_scale]))
    return Answer(
        marginals,
        np.zeros(len(marginals)),
        float(np.log(abs(total))) + train.log_scale + sum(step.log_scale for step in steps),
        max(spread, ROUNDING) if spread < inf else inf,
        train.truncated_to,
        train.largest_table,
    )
