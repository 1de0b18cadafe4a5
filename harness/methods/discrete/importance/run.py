"""Weighted sampling, written once. Each importance method brings only its proposal."""

import sys
from dataclasses import replace
from math import ceil, exp, log
from typing import NamedTuple

import numpy as np
from numpy.random import SeedSequence

from harness.diagnostics.codes import Code
from harness.diagnostics.marginals import as_exact, uncertain_states, weighted_estimate
from harness.diagnostics.weights import RatioSums, WeightSums
from harness.errors import NoAnswer
from harness.estimate import Doubt, Estimate, Floats
from harness.kernels.sampling.lane_step import make_lanes
from harness.kernels.sampling.lane_tables import States
from harness.kernels.sampling.lanes import substream
from harness.kernels.sampling.step_plan import step_operations
from harness.kernels.sampling.summed import nothing_summed
from harness.kernels.sampling.weighting import Tallies, tally_blocks
from harness.kernels.search.constraints import find_states, possible_states
from harness.kernels.search.simplify import Simplified
from harness.methods.discrete.importance.missed_mass import MissedMassCheck
from harness.methods.discrete.importance.proposal import Proposal
from harness.methods.discrete.kept import KeptDraws
from harness.problems.discrete.factors import starts_of
from harness.problems.discrete.problem import DiscreteProblem
from harness.running.budget import Budget
from harness.running.costs import lanes_for
from harness.running.method import NewDraws, Run
from harness.running.threads import stream_threaded

# Standard errors come from the spread between blocks. Under seconds, the samples are a guess.
BLOCKS_OF_SAMPLES, BLOCKS_OF_SECONDS, MIN_BLOCKS = 100, 500, 20
MIN_TIMED_LANES = 32  # fewer would take no less time
KEPT_DRAWS = 4000  # enough for the report's charts, and for `verify`
CHUNKS, SEARCHING = 0, 2  # streams; `MissedMassCheck` has the one between


class Chunk(NamedTuple):
    weights: WeightSums
    left: WeightSums  # of the draws outside the summed part
    ratios: RatioSums
    draws: States  # (kept, columns)
    log_weights: Floats


class ImportanceRun(Run):
    """Draws blocks from the proposal and tallies them. `advice` ends each of its doubts."""

    def __init__(
        self,
        problem: DiscreteProblem,
        proposal: Proposal,
        budget: Budget,
        seed: SeedSequence,
        advice: str,
    ) -> None:
        self._problem, self._proposal, self._budget = problem, proposal, budget
        self._seed, self._advice = seed, advice
        possible = possible_states(problem.graph)
        if len(possible) and not possible.any():
            raise problem.impossible()
        self._is_uncertain = uncertain_states(problem.quantities, possible)
        self._kept = KeptDraws(problem, proposal.view)
        self._first_state = starts_of(proposal.view.graph.cardinality)
        self._summed = proposal.summed or nothing_summed(self._first_state[-1])
        is_all_summed = len(self._summed.keys) > 0 and len(self._summed.cutset) == 0
        self._is_exact = is_all_summed and not self._kept.streams  # a joint still needs the draws
        self._lanes, self._chunk_size = _block_and_chunk(budget, step_operations(proposal.steps))
        self._room = min(KEPT_DRAWS, self._kept.max_draws)
        self._total: Chunk | None = None
        self._check = MissedMassCheck(proposal, budget, seed)
        self._most = budget.samples or sys.maxsize
        firsts = range(0, self._most, self._chunk_size)
        self._chunks = stream_threaded(self._draw, firsts, budget.threads)

    def advance(self, spent: float) -> None:
        is_first, chunk = self._total is None, next(self._chunks)
        self._add(chunk)
        if is_first and self._budget.seconds and chunk.weights.ess:
            self._check.missed_mass(chunk.weights)  # so that its draws fall within the time

    def _draw(self, first: int) -> Chunk:
        proposal, columns = self._proposal, self._kept.variables
        count = min(self._chunk_size, self._most - first)
        room = count if self._kept.streams else self._room
        seed = substream(self._seed, CHUNKS, first)
        lanes = make_lanes(proposal.view.graph.cardinality, self._lanes, seed)
        sums = np.zeros((3, 4))
        sums[:, 0] = -np.inf
        draws = np.empty((room, len(columns)), lanes.states.dtype)
        totals, log_weights = np.zeros((4, self._first_state[-1])), np.empty(room)
        tallies = Tallies(sums[0], sums[1], sums[2], totals, columns, draws, log_weights)
        kept = tally_blocks(
            proposal.steps, proposal.rejects, self._summed, lanes, count, self._first_state, tallies
        )
        scales = (sums[:, 0] + proposal.log_constant).tolist()
        return Chunk(
            WeightSums(count, scales[0], sums[0, 1:]),
            WeightSums(count, scales[1], sums[1, 1:]),
            RatioSums(ceil(count / self._lanes), scales[2], sums[2, 1:3], totals[:3]),
            draws[:kept],
            log_weights[:kept] + proposal.log_constant,
        )

    def _add(self, chunk: Chunk) -> None:
        self._kept.stream(chunk.draws[None], np.arange(len(chunk.draws)), chunk.log_weights)
        draws, log_weights = chunk.draws[: self._room], chunk.log_weights[: self._room]
        chunk = chunk._replace(draws=draws, log_weights=log_weights)
        self._room -= len(draws)
        if total := self._total:
            chunk = Chunk(
                total.weights + chunk.weights,
                total.left + chunk.left,
                total.ratios + chunk.ratios,
                np.concatenate((total.draws, draws)) if len(draws) else total.draws,
                np.concatenate((total.log_weights, log_weights)),
            )
        self._total, self.samples = chunk, chunk.weights.count
        self.finished = self.samples == self._most or self._is_exact

    def new_draws(self) -> list[NewDraws]:
        return self._kept.new_draws()

    def so_far(self) -> Estimate | None:
        if self._total is None or self._total.weights.ess == 0:
            return None
        return Estimate(values=ratios_of_problem(self._total.ratios, self._proposal.view).values)

    def estimate(self) -> Estimate:
        self._chunks.close()
        if self._total is None or self._total.weights.ess == 0:
            what = "was accepted" if self._proposal.rejects else "had a positive weight"
            raise nothing_drawn(
                self._problem, self._seed, f"None of {self.samples:,} draws {what}. {self._advice}"
            )
        total, advice = self._total, self._advice
        doubts = total.weights.doubts(advice)
        if not doubts and total.ratios.groups < MIN_BLOCKS:
            text = f"{self.samples:,} draws are too few for error bars. {advice}"
            doubts = (Doubt(Code.TOO_SHORT, text),)
        # Summing mends nothing that the draws missed, so all the draws are still judged.
        estimate = self._summary(total, doubts or self._check.doubts(total.weights, advice))
        return as_exact(estimate) if self._is_exact else estimate

    def _evidence(self, total: Chunk) -> tuple[float, float, float]:
        """Return the log evidence, its standard error, and the heaviest draw's share of it."""
        weights, left, log_total = total.weights, total.left, total.ratios.log_total
        if not len(self._summed.keys):
            return weights.log_mean, weights.log_mean_error, 1 / weights.sums[0]
        # Only the draws outside the summed part still vary.
        log_evidence = log_total - log(self.samples)
        error = exp(left.log_mean - log_evidence) * left.log_mean_error if left.ess else 0.0
        return log_evidence, error, max(1 / weights.ess, exp(left.log_largest - log_total))

    def _summary(self, total: Chunk, doubts: tuple[Doubt, ...]) -> Estimate:
        weights, _, ratios, draws, log_weights = total
        log_evidence, error, largest_share = self._evidence(total)
        ratios = ratios_of_problem(ratios, self._proposal.view)
        is_weighted = self._problem.has_evidence or not self._problem.is_directed
        return replace(
            weighted_estimate(
                ratios, weights, weights.ess, largest_share, self._is_uncertain, doubts
            ),
            log_evidence=log_evidence,
            # Equal weights so far do not show that the next would be equal too.
            log_evidence_standard_error=max(error, is_weighted / weights.ess),
            trace=self._kept.trace(draws[None], log_weights[None] if is_weighted else None),
            upper_bound=self._proposal.upper_bound,
            details=self._proposal.details,
            answered_by=self._proposal.answered_by,
        )


def _block_and_chunk(budget: Budget, operations: float) -> tuple[int, int]:
    """Return the draws that move through the model together, and those of one thread's task."""
    blocks, least = (
        (BLOCKS_OF_SECONDS, MIN_TIMED_LANES) if budget.seconds else (BLOCKS_OF_SAMPLES, 1)
    )
    lanes = lanes_for(budget.expected_samples(operations) / blocks, least)
    chunk = lanes * ceil(budget.samples_per_stretch(operations) / lanes)
    if budget.samples:  # in enough chunks to share between threads
        chunk = min(chunk, max(budget.samples // 2**18, 64) * 2**10)
    return lanes, chunk


def nothing_drawn(problem: DiscreteProblem, seed: SeedSequence, message: str) -> NoAnswer:
    """Return the error for a run with no positive weight, unless the evidence proves impossible."""
    find_states(problem, 1, substream(seed, SEARCHING))
    return NoAnswer(message)


def ratios_of_problem(ratios: RatioSums, view: Simplified) -> RatioSums:
    """Put back the states that the view dropped: a forced one has all of each group's weight."""
    totals = np.outer(ratios.weights[[0, 1, 1]], view.settled)
    totals[:, view.quantities] = ratios.totals
    return replace(ratios, totals=totals)
