"""The one run of Markov chains. A method brings the transition, and a subclass the tally."""

from abc import abstractmethod
from dataclasses import replace
from math import inf
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from harness.errors import NoAnswer
from harness.estimate import Estimate, Integers
from harness.problems.numbers import Count, Whole
from harness.running.budget import Budget
from harness.running.method import Run
from harness.running.phases import BURN_IN_SHARE, Phases

MIN_CHAINS = 4  # the spread between fewer is too rough a measure of their error
BATCHES = 8  # of each chain, which stand in for chains where those are fewer
ADVICE = "Try a larger budget."

ChainCount = Annotated[Count, Field(le=100_000)]


class ChainOptions(BaseModel):
    """The options of every method that runs chains."""

    model_config = ConfigDict(defer_build=True)

    chains: ChainCount | None = None
    burn_in: Whole | None = None  # steps of each chain


def batches_for(chains: int) -> int:
    return 1 if chains >= MIN_CHAINS else BATCHES


def require_chains(budget: Budget, count: int, bytes_each: float) -> None:
    budget.require_memory(count * bytes_each, f"{count:,} chains", "Set `chains` lower.")


class ChainRun(Run):
    """`count` independent chains side by side.

    After burn-in, each chain is tallied in segments: the halves of one batch, or of several.
    """

    def __init__(
        self,
        budget: Budget,
        count: int,
        burn_in: int | None,
        *,
        share: float = BURN_IN_SHARE,
        ample: float = inf,
    ) -> None:
        self.budget, self.count = budget, count
        self.width = count  # the samples that a step costs
        self.segments = 2 * batches_for(count)
        self.phases = Phases(
            budget, self.width, burn_in, segments=self.segments, share=share, ample=ample
        )

    @abstractmethod
    def move(self, steps: int, segment: int | None) -> None:
        """Move every chain, and tally its draws in the segment. Burn-in has none, and may adapt."""

    @abstractmethod
    def pool(self, segments: Integers, draws: int) -> Estimate:
        """Answer from batches of that many draws, whose halves are these segments (2, batches)."""

    def groups_of(self, first: int, chains: int, segment: int) -> Integers:
        """Number some chains as independent groups. Where they are few, batches stand in."""
        return np.arange(first, first + chains) + self.count * (segment // 2)

    def stretch(self) -> int:
        """Return how many steps may pass between two looks at the clock."""
        return 1

    # Chains stray where densities overflow. What matters of that is checked as they are pooled.
    @np.errstate(all="ignore")
    def advance(self, spent: float) -> None:
        steps = self.stretch()
        if self.budget.seconds:  # the clock ends each batch, so it is looked at more often
            steps = max(steps // batches_for(self.count), 1)
        self._take(steps, spent)

    def _take(self, steps: int, spent: float) -> None:
        steps, segment = self.phases.take(steps, spent)
        self.move(steps, segment)
        self.samples += steps * self.width
        self.finished = self.phases.finished

    @np.errstate(all="ignore")
    def estimate(self) -> Estimate:
        if not any(self.phases.draws):
            if self.phases.burn_in is not None:
                raise NoAnswer("The time ran out during the burn-in. Try a larger budget.")
            # The burn-in was our choice, so a slow start costs the answer only its reliability.
            self._take(1, spent=1.0)
        estimate = self.pool(*self._whole_batches())
        details = {"chains": self.count, "burn_in": self.phases.burnt, **estimate.details}
        return replace(estimate, details=details)

    def _whole_batches(self) -> tuple[Integers, int]:
        """Return the halves (2, batches) of the batches that the budget reached, and their size."""
        draws, is_alone = np.array(self.phases.draws), self.count == 1
        filled = np.flatnonzero(draws)
        if is_alone and len(filled) < 4:  # there is nothing to compare
            return np.resize(filled, (2, 2)).T, 0
        if len(filled) == 1:  # it serves as both halves
            return np.resize(filled, (2, 1)), int(draws.sum())
        segments = filled[: len(filled) // 2 * 2].reshape(-1, 2).T
        return segments, int(draws[segments].sum()) // segments.shape[1]
