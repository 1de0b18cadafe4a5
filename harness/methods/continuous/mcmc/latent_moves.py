"""Single-site moves of a model's discrete latents, and starts for chains that make them.

Latents of one colour share no term, so one evaluation of the terms decides a move of each.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array

from harness.diagnostics.codes import Code
from harness.errors import NoAnswer
from harness.estimate import Doubt, Floats, Integers
from harness.problems.continuous.latents.joint import JointModel

FEW_STATES = 8  # among which any other is proposed; with more, most proposals are near
JUMP_SHARE = 0.25  # of those, the ones that go anywhere within the bounds
WIDE_REPEATS = 3  # proposals in a sweep, for a latent with many states
ACCEPTANCE = 0.4  # the best for a random walk on a line
# A zero counts as this, so that a start that breaks constraints can mend them one at a time.
LOG_ZERO = -1e100
START_SWEEPS, START_TRIES = 30, 8


class _Colour(NamedTuple):
    latents: Integers
    terms: csr_array  # (its latents, terms)
    owners: csr_array  # its transpose


class LatentMoves:
    def __init__(self, model: JointModel, rng: Generator) -> None:
        self._model, self._rng, self._rows = model, rng, np.flatnonzero(model.is_latent)
        self._low, self._high = model.bounds[..., None]
        self._counts = self._high - self._low + 1
        self._scales = np.sqrt(1 + np.abs(model.start[self._rows, None]))  # as for a count
        terms = csr_array(model.dependence.T, dtype=np.float64)
        self._terms, self.colours = terms, []
        # The latents that have been offered another possible state, and the terms that were zero.
        self._is_free, self._has_barred = self._counts[:, 0] == 1, np.zeros(terms.shape[1], bool)
        for latents in _coloured(terms):
            colour = _Colour(latents, terms[latents], csr_array(terms[latents].T))
            is_wide = self._counts[latents].max() > FEW_STATES
            self.colours += [colour] * (WIDE_REPEATS if is_wide else 1)

    def sweep(self, points: Floats, gain: float = 0.0) -> None:
        """Move the points in place. With a gain, the lengths of the steps adapt."""
        terms = np.fmax(self._model.latent_terms(points), LOG_ZERO)
        for latents, own_terms, owners in self.colours:
            rows, proposed = self._rows[latents], points.copy()
            proposed[rows] = self._proposal(latents, points[rows])
            new_terms = np.fmax(self._model.latent_terms(proposed), LOG_ZERO)
            # For two states this is Barker's test, which makes the move a Gibbs draw.
            is_binary, uniform = self._counts[latents] == 2, self._rng.random(points[rows].shape)
            thresholds = np.log(uniform / (1 - is_binary * uniform))
            rises, is_other = own_terms @ (new_terms - terms), proposed[rows] != points[rows]
            is_accepted = is_other & (rises > thresholds)
            if not self._is_free.all():
                self._is_free[latents] |= (is_other & (rises > LOG_ZERO / 2)).any(axis=1)
                self._has_barred |= (new_terms == LOG_ZERO).any(axis=1)
            if gain:
                rates = is_accepted.mean(axis=1, keepdims=True)
                scales = self._scales[latents] * np.exp(gain * (rates - ACCEPTANCE))
                self._scales[latents] = scales.clip(0.5, self._counts[latents])
            points[rows] = np.where(is_accepted, proposed[rows], points[rows])
            terms = np.where(owners @ is_accepted, new_terms, terms)

    def doubts(self) -> tuple[Doubt, ...]:
        """Chains that a constraint holds in one state agree perfectly, so look for that apart."""
        is_fixed = self._terms @ (self._has_barred & (self._terms.sum(axis=0) == 1)) > 0
        is_tied = self._terms @ (self._has_barred & (self._terms.sum(axis=0) > 1)) > 0
        for row in self._model.latent_rows[~self._is_free & is_tied & ~is_fixed]:
            text = (
                f"{self._model.variables[row]} could never change alone: a constraint, such as a "
                "fixed total, ties it to other latents. Write one of them as a Deterministic."
            )
            return (Doubt(Code.NOT_MIXED, text),)
        return ()

    def _proposal(self, latents: Integers, states: Floats) -> Floats:
        """It is symmetric. A step out of bounds is no step."""
        low, counts, rng = self._low[latents], self._counts[latents], self._rng
        others = (
            low + (states - low + 1 + np.floor(rng.random(states.shape) * (counts - 1))) % counts
        )
        if counts.max() <= FEW_STATES:
            return others
        normal = self._scales[latents] * rng.standard_normal(states.shape)
        near = states + np.sign(normal) * np.ceil(np.abs(normal))
        near = np.where((near >= low) & (near <= self._high[latents]), near, states)
        is_far = (counts <= FEW_STATES) | (rng.random(states.shape) < JUMP_SHARE)
        return np.where(is_far & (counts < np.inf), others, near)

    def starts(self, count: int) -> Floats:
        """Return possible points, far enough apart that chains which are trapped will disagree."""
        model, rng, found = self._model, self._rng, np.empty((self._model.dimension, 0))
        for attempt in range(START_TRIES):
            points = (
                model.start[:, None] + rng.uniform(-1, 1, (model.dimension, count)) / 4**attempt
            )
            anywhere = self._low + np.floor(rng.random(points[self._rows].shape) * self._counts)
            usual = model.start[self._rows, None]
            points[self._rows] = np.where(self._counts < np.inf, anywhere, usual)
            if attempt == START_TRIES - 1:
                points[:, 0] = model.start
            elif model.has_prior and count > 1:
                drawn = model.scatter(rng, 4 * count)[:, -(count // 2) :]
                is_fit = np.isfinite(model.log_density(drawn))
                points[:, -(count // 2) :][:, is_fit] = drawn[:, is_fit]
            for _ in range(START_SWEEPS):
                if np.isfinite(model.log_density(points)).all():
                    break
                self.sweep(points)
            found = np.hstack((found, points[:, np.isfinite(model.log_density(points))]))
            if found.shape[1] >= count:
                break
        if not found.size:
            raise NoAnswer(
                f"{model.name}: no state of the latents was found that has a positive density. "
                "Check that the data are possible, or give the latents an `initval` at which it is."
            )
        self._is_free[:], self._has_barred[:] = self._counts[:, 0] == 1, False
        return found[:, np.arange(count) % found.shape[1]]


def _coloured(terms: csr_array) -> list[Integers]:
    """Give each latent the first colour that none of its terms has yet."""
    used: list[np.ndarray] = []
    colours = np.empty(terms.shape[0], np.int64)
    for latent, own in enumerate(np.split(terms.indices, terms.indptr[1:-1])):
        colour = next((at for at, taken in enumerate(used) if not taken[own].any()), len(used))
        if colour == len(used):
            used.append(np.zeros(terms.shape[1], bool))
        used[colour][own], colours[latent] = True, colour
    return [np.flatnonzero(colours == colour) for colour in range(len(used))]
