"""The one filter loop, for every model: move, weigh, tally, and resample when the ESS falls."""

from collections.abc import Iterator
from itertools import chain, repeat
from math import inf, isfinite, log
from typing import Literal

import numpy as np
from numpy.random import SeedSequence

from harness.errors import InputError, NoAnswer
from harness.estimate import Estimate, Floats, Integers
from harness.kernels.sampling.normals import LaneNoise
from harness.kernels.sampling.particles import children_of, reweigh
from harness.methods.continuous.base import quietly
from harness.methods.sequential.record import FilterTally
from harness.methods.sequential.resampling import Scheme, running_children
from harness.problems.sequential.problem import SequentialProblem
from harness.problems.tasks import Kind
from harness.running.budget import Budget
from harness.running.costs import CALL_OPERATIONS, timed_operations
from harness.running.method import Guarantee, Method, Run, Trait

# More particles than this run as several filters, one after another, so memory stays bounded.
MAX_PARTICLES = 2**17
MIN_PARTICLES = 100  # with fewer, a step costs no less
FILTERS_IN_A_TIME_BUDGET = 3  # half a filter answers nothing, so the last may waste its share
TIMED_PARTICLES = 512  # enough that the particles, and not the calls, take the time


class Filter(Method[SequentialProblem]):
    guarantee = Guarantee.CONSISTENT
    kinds = (Kind.TIME_SERIES,)
    traits = (Trait.DRAWS,)

    proposal: Literal["bootstrap", "guided"] = "bootstrap"

    def declines(self, problem: SequentialProblem) -> str | None:
        if self.proposal == "guided" and not problem.model.has_guide:
            return "needs the model's `proposal` and `transition_log_density` to be guided"
        return None


class FilterRun(Run):
    def __init__(
        self,
        problem: SequentialProblem,
        budget: Budget,
        seed: SeedSequence,
        *,
        is_guided: bool,
        scheme: Scheme,
        threshold: float,
        advice: str,
        most: int = MAX_PARTICLES,
        passes: int = 1,
    ) -> None:
        """A pass has at most `most` particles, and costs as much as `passes` filters."""
        self._problem, self._noise, self._advice = problem, LaneNoise(seed), advice
        self._is_guided, self._scheme, self._threshold = is_guided, scheme, threshold
        model, most = problem.model, min(most, MAX_PARTICLES)
        operations = model.operations * (3 if is_guided else 1)
        if budget.samples:
            count = -(-budget.samples // most)
            size, extra = divmod(budget.samples, count)
            sizes: Iterator[int] = (size + (index < extra) for index in range(count))
        else:
            operations = max(operations, self._timed_operations())
            a_step = budget.expected_samples(model.steps * passes) / FILTERS_IN_A_TIME_BUDGET
            affordable = (a_step - CALL_OPERATIONS) / operations
            sizes = repeat(size := int(np.clip(affordable, MIN_PARTICLES, most)))
        self._stretch = budget.samples_per_stretch(size * operations + CALL_OPERATIONS)
        self._tally, self._size = FilterTally(problem, size), size
        self._work = chain.from_iterable(map(self._pass, sizes))

    @quietly
    def _timed_operations(self) -> float:
        """Users' code can cost anything, so under a time budget one step of it is timed."""
        model = self._problem.model
        states = model.first(self._noise, TIMED_PARTICLES)

        def step() -> None:
            moved_to = int(model.is_seen[1:].argmax()) + 1 if model.steps > 1 else 0
            self._moved(states, moved_to, False)
            if model.is_seen.any():
                model.log_observation(states, int(model.is_seen.argmax()))

        return timed_operations(step, TIMED_PARTICLES)

    @quietly
    def advance(self, spent: float) -> None:
        for _ in range(self._stretch):
            if next(self._work, None) is None:
                self.finished = True
                return

    def _pass(self, count: int) -> Iterator[int]:
        yield from self._filter(count)
        self.samples += count

    def _keep(self, step: int, states: Floats, log_weights: Floats, ends: Integers | None) -> None:
        """See a step's weighted particles, and their running count of children if resampled."""

    def _filter(self, count: int) -> Iterator[int]:
        """Run one filter, pausing before each step."""
        model, tally, rng = self._problem.model, self._tally, self._noise.rng
        was_resampled = np.zeros(steps := model.steps, bool)
        log_weights, weights, log_scale = np.zeros(count), np.empty(count), 0.0
        tally.begin(states := model.first(self._noise, count))
        for step, is_seen in enumerate(model.is_seen.tolist()):
            yield step
            states, gains = self._moved(states, step, is_seen)
            top, total, squares = reweigh(log_weights, gains, weights)
            if not isfinite(top):
                raise self._failure(step, gains, states)
            log_scale += top
            tally.add(states, weights, log_scale, total, squares)
            is_due = total * total < self._threshold * count * squares and step + 1 < steps
            ends = running_children(self._scheme, weights, rng) if is_due else None
            self._keep(step, states, log_weights, ends)
            if ends is not None:
                states = children_of(states, ends)
                tally.descend(step, ends)
                # Each child carries the mean weight, which keeps the likelihood unbiased.
                log_scale += log(total / count)
                log_weights[:], was_resampled[step] = 0.0, True
        tally.end(states, log_weights, was_resampled)

    def _moved(self, states: Floats, step: int, is_seen: bool) -> tuple[Floats, Floats]:
        """Return the states at this step, and the log of what their weights are multiplied by."""
        model = self._problem.model
        if step and is_seen and self._is_guided:
            return model.guided(self._noise, states, step)
        if step:
            states = model.transition(self._noise, states, step)
        return states, model.log_observation(states, step) if is_seen else np.zeros(states.shape[1])

    def _failure(self, step: int, gains: Floats, states: Floats) -> InputError | NoAnswer:
        model = self._problem.model
        if not (gains < inf).all():
            return model.undefined_density(step, gains, states)
        return NoAnswer(
            f"Every particle died at step {step}: none of {len(gains):,} could have given the "
            f"observation {model.observations[step]}."
            + (model.partly_missing(step) or f" Check that observation. {self._advice}")
        )

    @quietly
    def estimate(self) -> Estimate:
        # Half a filter answers nothing, so the first is finished even when time is up.
        while self._tally.record is None:
            next(self._work, None)
        return self._tally.estimate(self._advice, self._noise)
