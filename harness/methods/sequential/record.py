"""What a filter tallies at each step, and the error bars that one run gives itself.

Resampling keeps the particles in order, so those with a recent common ancestor are neighbours.
Long runs of neighbours are then nearly independent, and serve as batches for standard errors.
"""

from dataclasses import dataclass, replace
from math import inf
from typing import Any

import numpy as np

from harness.diagnostics.filter_errors import least_errors
from harness.diagnostics.genealogy import Genealogy
from harness.diagnostics.lost_state import Track, lost_state_advice, lost_state_doubts
from harness.diagnostics.particles import particle_doubts
from harness.estimate import Estimate, Flags, Floats, Integers, Series, Trace
from harness.kernels.sampling.filter_tally import tally_step
from harness.kernels.sampling.particles import stratum_ends
from harness.methods.continuous.tally import (
    MIN_GROUPS,
    empty_points,
    group_estimates,
    pooled_estimate,
)
from harness.problems.continuous.summaries import ROUNDING
from harness.problems.sequential.model import Noise
from harness.problems.sequential.problem import SequentialProblem

MAX_BATCHES = 32  # more would be too short to be independent
MAX_SUMS = 2**23  # 64 MiB, which a long series meets by taking fewer batches
PARTICLES_A_PICK = 256  # placing the CDF points by this share of them costs about 1%
MIN_PICKS = 60  # so that three lie beyond each outer point
TRACED_PARTICLES = 2**14  # ample for a histogram
MAX_CURVE_POINTS = 1000  # of the ESS by step: about a chart's width in pixels


@dataclass(frozen=True, eq=False)
class Record:
    """Of one filter or several pooled. K rows: the state's components, then the expectations."""

    particles: int
    log_masses: Floats  # (T,) ln of the particles' summed weight: n times the likelihood so far
    sums: Floats  # (T, K, features, batches) under weights that sum to 1 at each step
    shares: Floats  # (T, batches) of the weight
    squares: Floats  # (T,) the sum of squared weights
    log_evidence_variance: float
    distinct: Floats  # (components,) the last step's ESS, with a particle's copies counted as one

    def __add__(self, other: "Record") -> "Record":
        log_masses = np.logaddexp(self.log_masses, other.log_masses)
        mine, theirs = (np.exp(one.log_masses - log_masses) for one in (self, other))
        return Record(
            self.particles + other.particles,
            log_masses,
            (self.sums.T * mine + other.sums.T * theirs).T,
            (self.shares.T * mine + other.shares.T * theirs).T,
            self.squares * mine**2 + other.squares * theirs**2,
            self.log_evidence_variance * mine[-1] ** 2
            + other.log_evidence_variance * theirs[-1] ** 2,
            self.distinct + other.distinct,
        )


class _StepTally:
    """Sums by step and batch, over one pass of weighted particles after another."""

    def __init__(self, problem: SequentialProblem, size: int) -> None:
        self._problem, self._summaries = problem, problem.summaries
        steps, rows = problem.model.steps, problem.summaries.rows // problem.model.steps
        # The first pass places these, and the others share them.
        self._points = empty_points(self._summaries).reshape(steps, rows, -1)
        self._shifts = np.zeros((steps, rows))
        picks = max(size // PARTICLES_A_PICK, MIN_PICKS)
        self._picks = np.empty((2, rows, picks))
        affordable = MAX_SUMS // (steps * rows * (2 + self._points.shape[2]))
        self.batches = max(min(int(size**0.5 / 4), affordable, MAX_BATCHES), MIN_GROUPS)
        self.record: Record | None = None
        self._expectations = problem.expectations if problem.expectations.count else None
        self._passes = 0

    def _clear(self) -> None:
        steps, rows, points = self._points.shape
        self._sums = np.zeros((steps, rows, 2 + points, self.batches))
        self._shares = np.zeros((steps, self.batches))
        picks = self._picks if self.record is None else self._picks[:0]
        placing = picks, self._summaries.levels, ROUNDING
        self._tables = *placing, self._points, self._shifts, self._sums, self._shares

    def _add(self, step: int, states: Floats, weights: Floats, ess: float) -> None:
        values = self._expectations.appended(states) if self._expectations else states
        tally_step(values, weights, ess, step, *self._tables)

    def _pool(self, record: Record) -> None:
        self.record = record if self.record is None else self.record + record
        self._passes += 1

    def _estimate(self, track: Track) -> Estimate:
        """Student's intervals already allow for few batches, so only the errors are raised."""
        summaries, record = self._summaries, self.record
        assert record is not None
        (steps, rows, features, batches), ess = record.sums.shape, 1 / record.squares
        sums = record.sums.swapaxes(0, 1).reshape(rows * steps, features, batches)
        totals = np.tile(record.shares, (rows, 1))[:, None]
        by_batch = group_estimates(summaries, sums, totals, self._shifts.T.ravel())
        estimate = pooled_estimate(summaries, by_batch, ess[summaries.quantities.variable % steps])
        values, errors, size = estimate.values, estimate.standard_errors, len(track.is_whole)
        assert values is not None and errors is not None
        of_state = np.s_[: size * steps * (2 + len(summaries.point_names))]
        table, own = (numbers[of_state].reshape(size, steps, -1) for numbers in (values, errors))
        kinship = np.maximum(track.selection / self._passes, 1 / ess)
        least = least_errors(table, own, kinship, track.is_whole).ravel()
        errors[of_state] = np.maximum(errors[of_state], least)
        return replace(
            estimate,
            # The larger of two estimates falls short about as seldom as one from many more batches.
            degrees_of_freedom=batches - 1 if summaries.expectations else batches**2,
            cdf_points=summaries.reported(self._points.swapaxes(0, 1).reshape(rows * steps, -1)),
            ess=float(ess.min()),
            series={"ess": _lowest_points(ess)},
        )


class FilterTally(_StepTally):
    """Takes one filter after another: `begin`, `add` at each step, and `end`."""

    def __init__(self, problem: SequentialProblem, size: int) -> None:
        super().__init__(problem, size)
        self._genealogy = Genealogy(size)

    def begin(self, states: Floats) -> None:
        self._clear()
        self._masses: list[float] = []
        # Only a component whose first values all differ can be said to lose its variety.
        self._is_continuous = [len(set(row)) == len(row) for row in states[:, :MIN_PICKS].tolist()]

    def add(
        self, states: Floats, weights: Floats, log_unit: float, total: float, squares: float
    ) -> None:
        """Take the next step's particles, the log of their weights' unit, and two sums of those."""
        self._add(len(self._masses) // 3, states, weights, total * total / squares)
        self._masses += log_unit, total, squares

    def descend(self, step: int, ends: Integers) -> None:
        """Take a resampling. The filters are alike, so the first speaks for all."""
        if self.record is None:
            self._genealogy.add(step, ends)

    def end(self, states: Floats, log_weights: Floats, was_resampled: Flags) -> None:
        count, weights = len(log_weights), np.exp(log_weights)
        log_scales, totals, squares = np.reshape(self._masses, (-1, 3)).T
        self.descend(len(totals) - 1, stratum_ends(weights, np.full(1, 0.5)))
        self._sums /= totals[:, None, None, None]
        shares = self._shares / totals[:, None]
        even = np.diff(np.arange(self.batches + 1) * count // self.batches) / count
        # To first order, a batch's part in the log likelihood's error is the share of the weight
        # that it gains from the observations. Between two resamplings the gains telescope.
        gains = (shares[was_resampled] - even).sum(axis=0) + shares[-1] - even
        record = Record(
            particles=count,
            log_masses=log_scales + np.log(totals),
            sums=self._sums,
            shares=shares,
            squares=squares / totals**2,
            log_evidence_variance=self.batches * gains.var(ddof=1),
            distinct=np.where(self._is_continuous, [_distinct(x, weights) for x in states], inf),
        )
        self._pool(record)
        self.last_log_mass, self._resamplings = record.log_masses[-1], int(was_resampled.sum())
        steps, kept = len(totals), np.s_[:: -(-count // TRACED_PARTICLES)]
        columns = steps * np.arange(len(states)) + steps - 1
        self._trace = Trace(states.T[None, kept].copy(), columns, log_weights[None, kept].copy())

    def estimate(self, advice: str, noise: Noise) -> Estimate:
        found = self.likelihood(advice, noise)
        return replace(self._estimate(self.track()), **found, trace=self._trace)

    def likelihood(self, advice: str, noise: Noise, filters: float = 1.0) -> dict[str, Any]:
        """Return the fields of an estimate that hold of the filter, whatever is asked of it."""
        model, record, track = self._problem.model, self.record, self.track()
        assert record is not None
        ess, error = 1 / record.squares, float(np.sqrt(record.log_evidence_variance))
        distinct = dict(zip(model.components, record.distinct, strict=True))
        doubts = (
            lost_state_doubts(model, track, noise)
            + particle_doubts(record.particles, ess, error, distinct, advice)
        ) or self._genealogy.doubts(lost_state_advice(model), filters)
        return {
            "log_evidence": float(record.log_masses[-1] - np.log(record.particles)),
            "log_evidence_standard_error": error,
            "doubts": doubts,
            "details": {"filters": self._passes, "resamplings": self._resamplings},
        }

    def track(self) -> Track:
        size, record = len(self._problem.model.components), self.record
        assert record is not None
        offsets, squares = np.moveaxis(record.sums[:, :size, :2].sum(axis=3), 2, 0)
        deviations = np.sqrt(np.maximum(squares - offsets**2, 0))
        log_predictives = np.diff(record.log_masses, prepend=np.log(record.particles))
        medians = self._shifts[:, :size]
        is_whole = (medians % 1 == 0).all(axis=0)
        selection, is_seen = self._genealogy.selection(), self._problem.model.is_seen
        return Track(
            medians, deviations, is_whole, is_seen, log_predictives, selection, record.particles
        )


class PathTally(_StepTally):
    """Takes a smoother's backward passes, in which a particle weighs as the paths through it."""

    def begin(self) -> None:
        self._clear()
        self._squares = np.empty(len(self._shares))

    def add(self, step: int, states: Floats, visits: Floats, squares: float) -> None:
        self._squares[step] = squares = squares / len(visits) ** 2
        self._add(step, states, visits, 1 / squares)

    def end(self, count: int, log_mass: float) -> None:
        """At every step, a pass counts by its likelihood of the whole series."""
        self._sums /= count
        log_masses, shares = np.full(len(self._shares), log_mass), self._shares / count
        self._pool(Record(count, log_masses, self._sums, shares, self._squares, 0.0, np.empty(0)))

    def estimate(self, track: Track) -> tuple[Estimate, Floats]:
        """Take the filter's track. Also return the ESS by step."""
        assert self.record is not None
        return self._estimate(track), 1 / self.record.squares


def _distinct(values: Floats, weights: Floats) -> float:
    """Return the ESS with each particle's copies, which are its neighbours, counted as one."""
    merged = np.add.reduceat(weights, np.flatnonzero(np.diff(values, prepend=np.nan) != 0))
    return float(merged.sum() ** 2 / (merged @ merged))


def _lowest_points(ess: Floats) -> Series:
    """Shorten a long curve by keeping the lowest point of each stretch."""
    width = -(-len(ess) // MAX_CURVE_POINTS)
    padded = np.pad(ess, (0, -len(ess) % width), constant_values=np.inf).reshape(-1, width)
    steps = padded.argmin(axis=1) + width * np.arange(len(padded))
    return Series("step", steps.astype(float), ess[steps])
