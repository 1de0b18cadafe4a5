"""pgmpy's likelihood weighting, called in batches large enough to hide its cost per call."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any
from warnings import catch_warnings

import numpy as np
from numpy.random import SeedSequence

from harness.diagnostics.weights import RatioSums, WeightSums
from harness.estimate import Estimate, Floats
from harness.kernels.compiler import untimed
from harness.kernels.sampling.lane_tables import States
from harness.kernels.sampling.lanes import substream
from harness.methods.discrete.importance.likelihood_weighting import ADVICE
from harness.methods.discrete.importance.proposal import NEEDS_DIRECTIONS, prior_proposal
from harness.methods.discrete.importance.run import Chunk, ImportanceRun
from harness.methods.peers.networks import PeerNetwork
from harness.problems.discrete.factors import log_of
from harness.problems.discrete.pgmpy_models import to_pgmpy
from harness.problems.discrete.problem import DiscreteProblem
from harness.running.budget import Budget
from harness.running.method import Guarantee, Method, Run, Trait

PILOT_DRAWS = 500  # the first batch under a budget of seconds, which times the rest
MAX_BATCH_DRAWS, MAX_BATCH_CELLS = 200_000, 25_000_000  # its frame holds a batch as objects


@lru_cache(maxsize=1)  # a worker runs a problem's replicates one after another
def _sampler(problem: DiscreteProblem) -> tuple[PeerNetwork, Any]:
    with catch_warnings(action="ignore"):  # it warns of its own old names
        from pgmpy.sampling import BayesianModelSampling

    network = PeerNetwork.of(problem)
    return network, BayesianModelSampling(to_pgmpy(network.model))


class PgmpyLikelihoodWeighting(Method[DiscreteProblem]):
    """pgmpy's likelihood weighting."""

    name = "pgmpy-likelihood-weighting"
    guarantee = Guarantee.CONSISTENT
    traits = (Trait.DRAWS, Trait.WEIGHTS)
    is_foreign = True

    def declines(self, problem: DiscreteProblem) -> str | None:
        return None if problem.is_directed else NEEDS_DIRECTIONS

    def prepare(self, problem: DiscreteProblem) -> None:
        _sampler(problem)

    def start(self, problem: DiscreteProblem, budget: Budget, seed: SeedSequence) -> Run:
        return _Batches(problem, budget, seed)


@contextmanager
def _contained() -> Iterator[None]:
    """pgmpy seeds NumPy's global generator, and logs each row that misses 1 by rounding."""
    logger = logging.getLogger("pgmpy")
    state, level = np.random.get_state(), logger.level  # noqa: NPY002
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        np.random.set_state(state)  # noqa: NPY002
        logger.setLevel(level)


class _Batches(ImportanceRun):
    """It has our likelihood weighting's proposal, so our checks apply. They are not timed."""

    def __init__(self, problem: DiscreteProblem, budget: Budget, seed: SeedSequence) -> None:
        with untimed():
            super().__init__(problem, prior_proposal(problem), budget, seed, ADVICE)
        self._network, self._sampler = _sampler(problem)

    def advance(self, spent: float) -> None:
        if self._budget.samples:
            left = self._budget.samples - self.samples
        else:
            left = int(self.samples * (1 - spent) / spent) if self.samples else PILOT_DRAWS
        fitting = MAX_BATCH_CELLS // len(self._network.model.variables)
        columns, log_weights = self._batch(max(1, min(left, fitting, MAX_BATCH_DRAWS)))
        weights, ratios = WeightSums.of(log_weights), self._ratios_of(columns, log_weights)
        kept = np.flatnonzero(log_weights > -np.inf)[: None if self._kept.streams else self._room]
        draws = columns[np.ix_(self._kept.variables, kept)].T
        self._add(Chunk(weights, weights, ratios, draws, log_weights[kept]))

    def _batch(self, count: int) -> tuple[States, Floats]:
        """Return the free variables' states (V, count), and the log weights."""
        import pandas as pd

        evidence = [(str(variable), str(seen)) for variable, seen in self._network.evidence.items()]
        seed = int(substream(self._seed, 0, self.samples).generate_state(1)[0])
        with _contained():
            frame = self._sampler.likelihood_weighted_sample(
                evidence, count, seed=seed, show_progress=False
            )
        widest = self._problem.graph.cardinality.max(initial=1)
        columns = np.empty((len(self._problem.free), count), np.min_scalar_type(widest))
        for column, variable in zip(columns, self._problem.free.tolist(), strict=True):
            codes, names = pd.factorize(frame[str(variable)])
            column[:] = np.array(names, np.int64)[codes]
        return columns, log_of(frame["_weight"]) + self._network.log_constant

    def _ratios_of(self, columns: States, log_weights: Floats) -> RatioSums:
        """Each draw is a group of its own, whose means are indicators."""
        top = float(log_weights.max())
        weights = np.exp(log_weights - top) if top > -np.inf else np.zeros(len(log_weights))
        squares, first = weights * weights, self._problem.first_state
        totals = np.zeros((3, first[-1]))
        for column, start, end in zip(columns, first[:-1], first[1:], strict=True):
            totals[0, start:end] = np.bincount(column, weights, end - start)
            totals[1:, start:end] = np.bincount(column, squares, end - start)
        return RatioSums(len(weights), top, np.array([weights.sum(), squares.sum()]), totals)

    def estimate(self) -> Estimate:
        with untimed():
            return super().estimate()
