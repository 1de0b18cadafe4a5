"""A message as a tensor train, which is compressed where the opposite message says it matters."""

from collections.abc import Iterator
from math import inf, isqrt
from typing import NamedTuple

import numpy as np

from harness.estimate import Floats
from harness.kernels.numerics.interpolation import balance, interpolate, rescaled
from harness.methods.discrete.compressed.steps import Step
from harness.running.costs import CALL_OPERATIONS

OPERATIONS_PER_PIVOT = 2.0  # for each entry of a core: the elimination, and the products around it


class Message(NamedTuple):
    cores: list[Floats]  # each (left rank, state, right rank)
    log_scale: float


class _Contraction(NamedTuple):
    """Two messages, multiplied and summed from one end up to and with these two cores."""

    core: Floats | None
    opposite: Floats | None
    matrix: Floats  # (rank, opposite rank)
    log_scale: float


class Train:
    """Every core but the centre interpolates, so the centre's entries are values of the message."""

    def __init__(self, rank: int, max_table: int) -> None:
        self.cores, self.log_scale, self._centre = [np.ones((1, 1, 1))], 0.0, 0
        self._rank, self._max_table, self._opposite = rank, max_table, self.message()
        end = _Contraction(None, None, np.ones((1, 1)), 0.0)
        self._contractions = {1: [end], -1: [end]}  # from the left, and from the right
        self.largest_table = 1
        self.truncated_to = inf  # the lowest rank at which anything was discarded

    def message(self) -> Message:
        return Message(self.cores.copy(), self.log_scale)

    def absorb(self, step: Step, opposite: Message | None, next_place: int) -> Iterator[float]:
        """Multiply by a factor, sum out the variables that it finishes, and compress.

        `opposite` comes from the factors that are still to come; with none, all states count
        alike. The centre is left at the end nearer to `next_place`. Yield counts of operations.
        """
        first, end = step.first, step.first + sum(site.is_before for site in step.sites)
        room = isqrt(self._max_table // step.growth)  # a long factor may need lower ranks
        if any(max(core.shape[::2]) > room for core in self.cores[first:end]):
            yield from self._move_centre(max(first - 1, 0))
            yield from self._move_centre(min(end, len(self.cores) - 1), room)
        yield from self._move_centre(min(max(self._centre, first), end - 1))
        self.cores[first:end] = cores = _applied(step, self.cores[first:end])
        self.largest_table = max(self.largest_table, *(core.size for core in cores))
        if opposite is None:
            ones, before = [np.ones((1, core.shape[1], 1)) for core in cores], self._opposite.cores
            opposite = Message(before[:first] + ones + before[end:], 0.0)
        self._opposite, last = opposite, first + len(cores) - 1
        near, far = (last, first) if next_place > first else (first, last)
        self._centre = near
        yield from self._move_centre(far)
        yield from self._move_centre(near, self._rank)
        for place in range(first, last + 1):
            self.cores[place], log_scale = _scaled(self.cores[place])
            self.log_scale += log_scale
        yield CALL_OPERATIONS * len(cores)

    def marginal(self, place: int) -> tuple[Floats, float]:
        """Sum the product of both messages over all the other places. Return it and its scale."""
        environment, log_scale = self._environment(place)
        sums = (self.cores[place] * environment).sum((0, 2))
        return sums, log_scale + self.log_scale + self._opposite.log_scale

    def _move_centre(self, target: int, rank: int | None = None) -> Iterator[float]:
        """With no rank, the message stays exactly as it is."""
        while (here := self._centre) != target:
            way = 1 if target > here else -1
            core, following = _facing(self.cores[here], way), _facing(self.cores[here + way], way)
            matrix = core.reshape(-1, core.shape[2])
            if rank is None and len(matrix) <= matrix.shape[1]:
                basis, kept = np.eye(len(matrix)), matrix
            else:
                matrix = np.ascontiguousarray(matrix)
                environment = _facing(self._environment(here)[0], way).reshape(matrix.shape)
                scales = balance(matrix, np.ascontiguousarray(environment))
                basis, rows, is_exact = interpolate(matrix, *scales, rank or len(matrix))
                kept = matrix[rows]
                if not is_exact:
                    self.truncated_to = min(self.truncated_to, len(rows))
            product = kept @ following.reshape(len(following), -1)
            self.cores[here] = _facing(basis.reshape(*core.shape[:2], -1), way)
            self.cores[here + way] = _facing(product.reshape(-1, *following.shape[1:]), way)
            self._centre += way
            yield CALL_OPERATIONS + OPERATIONS_PER_PIVOT * matrix.size * len(kept)

    def _environment(self, place: int) -> tuple[Floats, float]:
        """Return the derivative of the two messages' inner product by a core, and its scale."""
        left, right = self._contracted(place, 1), self._contracted(len(self.cores) - 1 - place, -1)
        core = self._opposite.cores[place]
        half = (left.matrix @ core.reshape(len(core), -1)).reshape(-1, core.shape[2])
        environment = (half @ right.matrix.T).reshape(self.cores[place].shape)
        return environment, left.log_scale + right.log_scale

    def _contracted(self, count: int, way: int) -> _Contraction:
        """Contract that many cores from one end, reusing the work on those that are unchanged."""
        known = self._contractions[way]
        pairs = zip(self.cores[::way][:count], self._opposite.cores[::way], strict=False)
        for done, (core, opposite) in enumerate(pairs, 1):
            if done < len(known) and known[done].core is core and known[done].opposite is opposite:
                continue
            ours, theirs, before = _facing(core, way), _facing(opposite, way), known[done - 1]
            half = (before.matrix @ theirs.reshape(len(theirs), -1)).reshape(-1, theirs.shape[2])
            matrix, log_scale = _scaled(ours.reshape(len(half), -1).T @ half)
            known[done:] = [_Contraction(core, opposite, matrix, before.log_scale + log_scale)]
        return known[count]


def _facing(core: Floats, way: int) -> Floats:
    return core if way > 0 else core.T


def _scaled(array: Floats) -> tuple[Floats, float]:
    flat, log_scale = rescaled(array.ravel())
    return flat.reshape(array.shape), log_scale


def _applied(step: Step, before: list[Floats]) -> list[Floats]:
    """Multiply exactly by the step's train, which multiplies the ranks by its bonds."""
    cores: list[Floats] = []
    inputs, rank, summed = iter(before), len(before[0]), None
    for site in step.sites:
        core = next(inputs) if site.is_before else np.eye(rank)[:, None]
        rank, states = core.shape[2], site.core.shape[1]
        if site.is_after:
            grown = core[:, None, :, :, None] * site.core[:, :, None]
        else:
            grown = np.einsum("asb,csd->acbd", core, site.core)
        grown = grown.reshape(len(core) * len(site.core), -1)
        if summed is not None:
            grown, summed = summed @ grown, None
        if site.is_after:
            cores.append(grown.reshape(len(grown), states, -1))
        elif cores:
            cores[-1] = cores[-1] @ grown
        else:
            summed = grown  # it waits for a core to be merged into
    return cores
