"""What a method is handed in place of a problem that knows the way to its own answer."""

from copy import copy
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.random import SeedSequence

from harness.errors import Declined
from harness.kernels.compiler import untimed
from harness.problems.digest import keyed_seed
from harness.problems.discrete.problem import DiscreteProblem, pose
from harness.problems.learning.problem import Dataset, KnownModel
from harness.problems.problem import Problem
from harness.running.budget import Budget
from harness.running.declining import reason_to_decline
from harness.running.method import Method

DRAWING_BUDGET = Budget(seconds=60)  # as long as the search for a truth gets by default
MAX_DRAWN_CELLS = 10_000_000  # at once: a draw takes 64 bits, and is kept in 16


def blinded(problem: Problem, seed: int = 0, replicate: int = 0) -> Problem:
    """Return all that a method may see. Raises Declined if the data cannot be drawn.

    A known model gives way to a data set, which is the same for all methods in one replicate.
    """
    if isinstance(problem, KnownModel):
        with untimed():
            return draw_data(problem, keyed_seed(seed, problem.stream_key, replicate))
    if isinstance(problem, DiscreteProblem) and problem.model.source:
        return _without_path(problem)
    return problem


@lru_cache(maxsize=1)  # peers keep what they compiled for as long as the problem is the same object
def _without_path(problem: DiscreteProblem) -> DiscreteProblem:
    """A published solution may lie beside a model's file."""
    hidden = copy(problem)  # unlike `replace`, this keeps what has been cached
    vars(hidden)["model"] = replace(problem.model, source=None)
    return hidden


def draw_data(problem: KnownModel, seed: SeedSequence) -> Dataset:
    from harness.kernels.sampling.lanes import substream
    from harness.methods.discrete.exact import exact_draws

    source, size = pose(problem.model), len(problem.model.variables)
    columns, block = np.empty((size, problem.rows), np.uint16), MAX_DRAWN_CELLS // size
    try:
        for first in range(0, problem.rows, block):
            part = columns[:, first : first + block]
            stream = substream(seed, 2, first) if first else seed
            part[:] = exact_draws(source, part.shape[1], stream, DRAWING_BUDGET).T
    except Declined as error:
        raise Declined(f"the data cannot be drawn exactly, as {error}") from None
    return Dataset.of(problem.structure, columns)


_blinded_once = lru_cache(maxsize=1)(blinded)  # a plan asks all its methods about one data set


def why_declined(method: Method, problem: Problem, seed: int = 0) -> str | None:
    """Ask whether a method applies, of the problem as its first replicate will see it."""
    try:
        return reason_to_decline(method, _blinded_once(problem, seed))
    except Declined as reason:
        return str(reason)
