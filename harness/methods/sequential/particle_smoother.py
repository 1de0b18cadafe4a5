"""Forward filtering, backward sampling, at a cost that is linear in the particles.

A path is drawn from the last step's weights, and goes back one step at a time. Weighing every
particle as its ancestor would be quadratic. So it starts from its actual ancestor, which already
has the right law, and is offered another by a Metropolis step.

Offers come from the path's own batch of neighbours, so the filter's batches stay nearly
independent, and give the standard errors. A few come from anywhere, or all the paths would in time
gather in one batch.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.random import SeedSequence
from pydantic import Field

from harness.diagnostics.particles import Flows, path_doubts
from harness.errors import InputError
from harness.estimate import Estimate, Floats, Integers, Trace
from harness.kernels.sampling.backward import (
    accept_offers,
    draw_offers,
    gather_pairs,
    parents_of,
    step_back,
)
from harness.kernels.sampling.lanes import lane_generator, substream
from harness.methods.continuous.base import quietly
from harness.methods.continuous.tally import trace_columns
from harness.methods.sequential.filtering import MAX_PARTICLES, FilterRun
from harness.methods.sequential.particle_filter import ParticleFilter
from harness.methods.sequential.record import PathTally
from harness.methods.sequential.resampling import running_children
from harness.problems.continuous.expectations import Expectations
from harness.problems.sequential.problem import SequentialProblem
from harness.running.budget import Budget
from harness.running.costs import MAX_LANES
from harness.running.method import Run

# A pass this large stays in the cache. Passes are pooled by their likelihoods, whose variance grows
# with the steps, so a long series gets larger ones.
PASS_PARTICLES, PARTICLES_A_STEP = 2**14, 8
# Of each batch, at each step. The batches' shares of the paths then stay within about a half.
ROAMING_PATHS = 8
TRACED_PATHS = 1000
_NO_PARENTS, _NO_WEIGHTS = np.empty(0, np.uint32), np.empty(0, np.float32)


class ParticleSmoother(ParticleFilter):
    """Smoothed moments and whole paths, by backward sampling over the particle filter."""

    name = "particle-smoother"
    tasks = ("smoothing",)

    moves: Annotated[int, Field(ge=1, le=1000)] = 1  # Metropolis steps of a path, at each step

    def declines(self, problem: SequentialProblem) -> str | None:
        lack = problem.model.lacks_move_density
        return f"needs {lack}" if lack else super().declines(problem)

    def start(self, problem: SequentialProblem, budget: Budget, seed: SeedSequence) -> Run:
        return SmootherRun(problem, budget, seed, self.moves, **self.settings(problem))


class SmootherRun(FilterRun):
    def __init__(
        self,
        problem: SequentialProblem,
        budget: Budget,
        seed: SeedSequence,
        moves: int,
        **rest: Any,
    ) -> None:
        steps, rows = problem.model.steps, len(problem.model.components)
        a_path = 2 * steps * (8 * rows + 4)  # bytes, and as many again for the tallies
        budget.require_memory(100 * a_path, "its particles' history", "Give a shorter series.")
        most = min(max(PASS_PARTICLES, PARTICLES_A_STEP * steps), budget.memory // a_path)
        # The filter's own tallies serve only its diagnostics, which need no CDFs or expectations.
        none = Expectations.of(None, problem.model.components, Path())
        forward = replace(problem, asks_shape=False, expectations=none)
        super().__init__(forward, budget, seed, most=most, passes=1 + moves, **rest)
        self._moves, self._generator = moves, lane_generator(substream(seed, 2), MAX_LANES)
        self._paths, self._flows = PathTally(problem, self._size), Flows()
        room = steps * (self._size + 1)
        self._room = np.empty(rows * room), np.empty(room, np.uint32)

    def _pass(self, count: int) -> Iterator[int]:
        steps, rows = self._problem.model.steps, len(self._problem.model.components)
        self._states = self._room[0][: steps * rows * count].reshape(steps, rows, count)
        # A step needs its parents if it was resampled, and else its weights, so they share a row.
        shared = self._room[1][: steps * count].reshape(steps, count)
        self._log_weights, self._parents = list(shared.view(np.float32)), list(shared)
        yield from self._filter(count)
        yield from self._backward(count)
        self.samples += count

    def _keep(self, step: int, states: Floats, log_weights: Floats, ends: Integers | None) -> None:
        self._states[step] = states
        if ends is None:
            self._log_weights[step][:], self._parents[step] = log_weights, _NO_PARENTS
        else:
            self._log_weights[step] = _NO_WEIGHTS
            parents_of(ends, self._parents[step])

    def _backward(self, count: int) -> Iterator[int]:
        model, tally, generator = self._problem.model, self._paths, self._generator
        edges = (np.arange(tally.batches + 1) * count // tally.batches).astype(np.uint32)
        stride = max(count // (ROAMING_PATHS * tally.batches), 1)
        paths, offers, words = (np.empty(size, np.uint32) for size in (count, count, count + 1))
        later, previous = np.empty((2, len(model.components), 2 * count))
        visits, spacing = np.empty(count), -(-count // TRACED_PATHS)
        kept = later[:, :count:spacing]
        traced = np.empty((model.steps, *kept.shape))
        weights, squares = np.exp(self._log_weights[-1], dtype=float), 0.0
        parents_of(running_children("systematic", weights, self._noise.rng), paths)
        tally.begin()
        for step in range(last := model.steps - 1, -1, -1):
            yield step
            states, parents = self._states[step], self._parents[step]
            for _ in range(self._moves if step < last else 0):
                draw_offers(generator, paths, edges, stride, words, offers)
                gather_pairs(paths, offers, states, parents, previous)
                logs = model.log_moves(later, previous, step + 1)
                ups, downs = accept_offers(
                    generator, paths, offers, logs, self._log_weights[step], words
                )
                if ups < 0:
                    raise self._undefined_move(step + 1, later, previous)
                self._flows.add(ups, downs, squares / count)
            squares = step_back(paths, parents, states, later, visits)
            tally.add(step, states, visits, squares)
            traced[step] = kept
        tally.end(count, self._tally.last_log_mass)
        columns = trace_columns(self._problem.summaries)
        draws = traced[columns % model.steps, columns // model.steps].T[None]
        self._trace = Trace(draws, columns, np.zeros(draws.shape[:2]))

    def _undefined_move(self, step: int, states: Floats, previous: Floats) -> InputError:
        model = self._problem.model
        logs = model.log_moves(states, previous, step)
        is_made = np.arange(len(logs)) < len(logs) // 2
        at = np.argmax(~(logs < np.inf) | (is_made & np.isneginf(logs)))
        return InputError(
            f"{model.name}: the transition's log density at step {step} is {logs[at]} for the move "
            f"from {previous[:, at]} to {states[:, at]}. It must be a number for every move that "
            "the transition makes, and -inf for one that it cannot make."
        )

    @quietly
    def estimate(self) -> Estimate:
        while self._paths.record is None:
            next(self._work, None)
        # Small passes are doubted no sooner than the one filter that they stand in for.
        filters = max(min(self._paths.record.particles, MAX_PARTICLES) / self._size, 1.0)
        filtered = self._tally.likelihood(self._advice, self._noise, filters)
        smoothed, ess = self._paths.estimate(self._tally.track())
        filtered["doubts"] = filtered["doubts"] or path_doubts(ess, self._flows, self._advice)
        return replace(smoothed, **filtered, trace=self._trace)
