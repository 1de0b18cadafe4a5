"""The adaptive trapezoid rule, along many lines at once.

A cell's error is judged from the slope and curvature of the log density, and cells are split until
their errors are about equal. So nodes crowd at edges and poles, and thin out far into the tails.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from harness.estimate import Flags, Floats, Integers
from harness.methods.continuous.coordinate_ascent import MIN_RELATIVE_STEP, finite

LADDER = np.array([-12, -8, -5, -3, -1, 1, 3, 5, 8, 12])  # first knots, in widths from a peak
MAX_ROUNDS = 80  # each comes four times nearer to a pole: x^-0.9 then hides 1e-5 of its mass
ROUGH_PIECES, SMOOTH_PIECES = 4, 32  # of one cell in one round, at most
NEGLIGIBLE_TAIL = 1e-16  # of the mass: far enough out to tell whether a variance exists
TAIL_STRIDES = np.array([1.0, 8.0, 100.0])  # beyond an end, in lengths of the line so far
MAX_PLACE = 1e150  # its square is still a number
PEAK_DEPTH = 14.0  # in log density: a peak that cannot come this near to the top is left alone


class Lines(NamedTuple):
    """Nodes in order of their line, and then of their place on it."""

    line: Integers
    places: Floats
    heights: Floats  # log densities as they came, perhaps NaN

    def take(self, which: np.ndarray | slice) -> "Lines":
        return Lines(self.line[which], self.places[which], self.heights[which])

    @property
    def is_first(self) -> Flags:
        return np.diff(self.line, prepend=-1) != 0

    @property
    def gaps(self) -> Floats:
        """The length (n + 1,) of the cell before each node, and after the last; 0 at the ends."""
        return np.concatenate(([0], np.diff(self.places) * (np.diff(self.line) == 0), [0]))

    @property
    def spans(self) -> Floats:
        """The trapezoid rule's weights."""
        gaps = self.gaps
        return (gaps[:-1] + gaps[1:]) / 2


class Shape(NamedTuple):
    """What the nodes so far tell of each line, and of the density at each node."""

    firsts: Integers  # (L,) into the nodes
    owner: Integers  # (n,) into the lines that are present
    heights: Floats  # (n,) below the line's top
    densities: Floats  # (n,) which integrate to 1 on each line
    log_masses: Floats  # (L,)
    means: Floats  # (L,)
    variances: Floats  # (L,)
    rises: Floats  # (n + 1,) in height, over the cell before each node; NaN at the ends
    curvatures: Floats  # (n,) second derivatives of the height

    @classmethod
    def of(cls, lines: Lines) -> "Shape":
        is_first, gaps, heights = lines.is_first, lines.gaps, finite(lines.heights)
        firsts, owner = np.flatnonzero(is_first), is_first.cumsum() - 1
        tops = np.maximum(np.maximum.reduceat(heights, firsts), -1e300)
        heights, spans = heights - tops[owner], (gaps[:-1] + gaps[1:]) / 2
        densities = np.exp(heights)
        masses = np.add.reduceat(densities * spans, firsts)
        densities /= np.maximum(masses, 1e-300)[owner]
        means = np.add.reduceat(densities * spans * lines.places, firsts)
        variances = np.add.reduceat(densities * spans * (lines.places - means[owner]) ** 2, firsts)
        rises = np.where(gaps > 0, np.diff(heights, prepend=0, append=0), np.nan)
        curvatures = np.diff(rises / gaps) / spans
        log_masses = tops + np.log(masses)
        return cls(
            firsts, owner, heights, densities, log_masses, means, variances, rises, curvatures
        )

    @property
    def peaks(self) -> Integers:
        return np.flatnonzero((self.rises[:-1] > 0) & (self.rises[1:] <= 0))


def refine(
    evaluate: Callable[[Integers, Floats], Floats],
    line: Integers,
    knots: Floats,
    cells: int,
    min_log_masses: Floats,
) -> tuple[Lines, Floats]:
    """Give each line about that many cells, starting from knots in any order.

    A line with less than its least mass (L,) gets only its peaks refined. Also return the share of
    each line's mass that lies in cells which are still rough, such as the last one before a pole.
    """
    order = np.lexsort((knots, line))
    line, knots = line[order], knots[order]
    is_new = np.diff(line, prepend=-1) != 0
    is_new[1:] |= np.diff(knots) > MIN_RELATIVE_STEP * np.abs(knots[1:])
    lines = Lines(line[is_new], knots[is_new], evaluate(line[is_new], knots[is_new]))
    done, unresolved = [], np.zeros(len(min_log_masses))
    for rounds_left in range(MAX_ROUNDS, -1, -1):
        shape = Shape.of(lines)
        present = lines.line[shape.firsts]
        pieces, unresolved[present] = _pieces(lines, shape, cells, min_log_masses[present])
        splits = np.flatnonzero(pieces > 1)
        counts = pieces[splits] - 1
        beside = splits.repeat(counts)
        steps = np.arange(1, len(beside) + 1) - (counts.cumsum() - counts).repeat(counts)
        places = lines.places[beside] + lines.gaps[beside + 1] * steps / pieces[beside]
        (low, below), (high, above) = _extensions(lines, shape, min_log_masses[present])
        # Where two go in at one place, the earlier line's comes first.
        at = np.concatenate((high + 1, low, beside + 1))
        beside, places = np.concatenate((high, low, beside)), np.concatenate((above, below, places))
        if not (len(at) and rounds_left):
            break
        added = lines.line[beside], places, evaluate(lines.line[beside], places)
        lines = Lines(*(np.insert(old, at, new) for old, new in zip(lines, added, strict=True)))
        is_active = np.bincount(added[0], minlength=len(unresolved))[lines.line] > 0
        done.append(lines.take(~is_active))
        lines = lines.take(is_active)
    whole = Lines(*map(np.concatenate, zip(*done, lines, strict=True)))
    return whole.take(np.argsort(whole.line, kind="stable")), unresolved


def _pieces(
    lines: Lines, shape: Shape, cells: int, min_log_masses: Floats
) -> tuple[Integers, Floats]:
    """Return how many pieces the cell after each node needs, and each line's unresolved share."""
    gaps, owner, rises = lines.gaps, shape.owner, shape.rises
    masses = gaps[1:] * np.maximum(shape.densities, np.roll(shape.densities, -1))
    bends = np.abs(shape.curvatures)
    bends = np.fmax(bends, np.roll(bends, -1)) * gaps[1:] ** 2
    # The trapezoid's error as a share of the cell's mass. A level density still needs nodes.
    roughness = np.fmin((rises[1:] ** 2 + bends + (3 * masses) ** 2) / 12, 1)
    leverage = (lines.places - shape.means[owner]) ** 2 / (shape.variances[owner] + 1e-300)
    needs = np.cbrt(masses * roughness * (1 + np.minimum(leverage, 1e100)))
    allowed = cells * (shape.log_masses > min_log_masses)
    wanted = needs * (allowed / (np.add.reduceat(needs, shape.firsts) + 1e-300))[owner]
    pieces = np.minimum(wanted + 0.5, np.where(roughness < 0.1, SMOOTH_PIECES, ROUGH_PIECES))
    # The cells beside a sharp peak may hide a far higher top. If it is concave, this bounds it.
    at = shape.peaks
    up, down, ratio = rises[at], -rises[at + 1], gaps[at + 1] / gaps[at]
    gains = np.maximum(np.nan_to_num(up * ratio, posinf=0), np.nan_to_num(down / ratio, posinf=0))
    hopes = shape.heights[at] + gains
    is_sharp = (gains > 1) & (np.minimum(up, down) > 0.1) & (hopes > -PEAK_DEPTH)
    is_sharp &= (shape.log_masses + PEAK_DEPTH - min_log_masses)[owner[at]] + hopes > 0
    is_sharp &= np.maximum(up, down) < np.inf  # at an edge, the mass tells when to stop
    for side in (at - 1, at):
        steep = side[is_sharp & (np.abs(rises[side + 1]) > 1)]
        pieces[steep] = np.maximum(pieces[steep], ROUGH_PIECES)
    is_finest = gaps[1:] <= SMOOTH_PIECES * MIN_RELATIVE_STEP / 10 * np.abs(lines.places) + 1e-300
    unresolved = np.add.reduceat(masses * ((roughness == 1) & (pieces >= 2)), shape.firsts)
    return np.where(is_finest, 1, pieces).astype(np.int64), unresolved


def _extensions(
    lines: Lines, shape: Shape, min_log_masses: Floats
) -> list[tuple[Integers, Floats]]:
    """Return, for the low ends and the high ones that still have mass, their nodes and new ones."""
    lasts = np.append(shape.firsts[1:], len(lines.line)) - 1
    lengths, found = lines.places[lasts] - lines.places[shape.firsts], []
    for ends, strides in ((shape.firsts, -TAIL_STRIDES[::-1]), (lasts, TAIL_STRIDES)):
        tails = shape.densities[ends] * lengths
        is_open = (tails > NEGLIGIBLE_TAIL) & (lengths < MAX_PLACE)
        is_open &= (shape.heights[ends] == 0) | (shape.log_masses + np.log(tails) > min_log_masses)
        places = lines.places[ends[is_open], None] + lengths[is_open, None] * strides
        found.append((ends[is_open].repeat(len(strides)), places.ravel()))
    return found
