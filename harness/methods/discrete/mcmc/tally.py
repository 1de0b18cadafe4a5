"""Discrete chains whose step is a function, tallied by how often each was in each state."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import SeedSequence

from harness.diagnostics.codes import Code
from harness.diagnostics.marginals import TrapCheck, chain_estimate, frozen_chains, uncertain_states
from harness.estimate import Doubt, Estimate, Floats, Integers
from harness.kernels.search.constraints import find_states, possible_states
from harness.methods.discrete.kept import KeptDraws, unsimplified
from harness.problems.discrete.problem import DiscreteProblem
from harness.running.budget import Budget
from harness.running.chains import ADVICE, MIN_CHAINS, ChainRun, require_chains
from harness.running.method import NewDraws

KEPT_CHAINS, KEPT_DRAWS = 8, 1000  # enough for ArviZ's ESS, and quick to copy and to store
BYTES_PER_CELL = 64  # of one chain's tally of one state, with the copies that a summary takes


def halves_of(shares: Floats, lengths: list[int], segments: Integers) -> Floats:
    """Pick from the shares (segments, chains, Q) the halves of the batches that are compared.

    They are shifted to have the mean of all the draws, since segments can differ in length.
    """
    means, halves = shares.mean(axis=1), shares[segments]
    halves += np.average(means, axis=0, weights=lengths) - means[segments].mean(axis=(0, 1))
    return halves


class CountRun(ChainRun):
    """`step` moves the states (chains, variables), which start at random ones that are possible."""

    def __init__(
        self,
        problem: DiscreteProblem,
        budget: Budget,
        count: int,
        burn_in: int | None,
        step: Callable[[Integers], Integers],
        seed: SeedSequence,
        advice: str = ADVICE,
        find_trap: TrapCheck = frozen_chains,
    ) -> None:
        require_chains(budget, count, BYTES_PER_CELL * len(problem.quantities))
        self._states = find_states(problem, count, seed)
        super().__init__(budget, count, burn_in)
        self._problem, self._step, self._advice, self._find_trap = problem, step, advice, find_trap
        self._is_uncertain = uncertain_states(problem.quantities, possible_states(problem.graph))
        self._counts = np.zeros((self.segments, count, len(problem.quantities)))
        self._kept = KeptDraws(problem, unsimplified(problem))
        self._draws: list[Integers] = []

    def move(self, steps: int, segment: int | None) -> None:
        for _ in range(steps):
            self._states = self._step(self._states)
            if segment is not None:
                drawn = self._problem.first_state[:-1] + self._states
                self._counts[segment, np.arange(self.count)[:, None], drawn] += 1
                groups = self.groups_of(0, self.count, segment)[:, None]
                self._kept.stream(self._states[:, None, self._kept.variables], groups)
                if len(self._draws) < min(KEPT_DRAWS, self._kept.max_draws // KEPT_CHAINS):
                    self._draws.append(self._states[:KEPT_CHAINS, self._kept.variables])

    def new_draws(self) -> list[NewDraws]:
        return self._kept.new_draws()

    def pool(self, segments: Integers, draws: int) -> Estimate:
        problem, lengths = self._problem, self.phases.draws
        halves = halves_of(self._counts / np.maximum(lengths, 1)[:, None, None], lengths, segments)
        estimate = chain_estimate(
            halves, draws, problem.quantities, self._is_uncertain, self._advice, self._find_trap
        )
        if self.count == 1 and not estimate.doubts:
            text = "One chain cannot show whether it is trapped."
            doubt = Doubt(Code.TOO_SHORT, f"{text} Set `chains` to {MIN_CHAINS} or more.")
            estimate = replace(estimate, doubts=(doubt,))
        dtype = np.min_scalar_type(problem.graph.cardinality.max(initial=1))
        return replace(estimate, trace=self._kept.trace(np.stack(self._draws, 1).astype(dtype)))
