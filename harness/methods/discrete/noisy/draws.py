"""Joint draws of a two-layer network's variables, completed from draws of its causes."""

import numpy as np
from numpy.random import Generator

from harness.estimate import Floats, Integers
from harness.methods.discrete.noisy.structure import NONE
from harness.methods.discrete.noisy.two_layer import TwoLayer
from harness.problems.discrete.problem import DiscreteProblem


class Completion:
    """Draws `problem.streamed`: causes, findings with no evidence, and independent variables."""

    def __init__(self, problem: DiscreteProblem, network: TwoLayer) -> None:
        self._network, self._first = network, problem.first_state
        self.columns = np.array(problem.streamed, np.int64)
        free = np.flatnonzero(network.quantities[:, 0] != NONE)
        rows = np.full(len(problem.free), NONE)
        rows[problem.marginals.variable[network.quantities[free, 0]]] = free
        self._rows = rows[self.columns]  # among the causes and then the gates

    @property
    def is_possible(self) -> bool:
        network, rows = self._network, self._rows
        gates = rows[rows >= len(network.priors)] - len(network.priors)
        is_tied = np.isin(self.columns[rows == NONE], network.tied)
        return not (is_tied.any() or (network.gates.finding[gates] != NONE).any())

    def states(self, causes: Floats, rng: Generator) -> Integers:
        """Take the causes (C, n), each 1 if present. Return the states (n, columns)."""
        network, count = self._network, causes.shape[1]
        links, gates = network.links, network.gates
        states = np.empty((count, len(self.columns)), np.int64)
        fired: dict[int, np.ndarray] = {}  # a link's draw is shared by all the gates that hold it
        for column, (variable, row) in enumerate(zip(self.columns, self._rows, strict=True)):
            first, end = self._first[variable : variable + 2]
            if row == NONE:
                below = network.settled[first : end - 1].cumsum()
                states[:, column] = below.searchsorted(rng.random(count), "right")
                continue
            if (gate := row - len(causes)) < 0:
                is_present = causes[row] > 0
            else:
                own = range(gates.first_link[gate], gates.end_link[gate])
                for link in (link for link in own if link not in fired):
                    chances = links.chances[link, 1] * causes[links.cause[link]]
                    fired[link] = rng.random(count) < chances
                is_present = np.any([np.zeros(count, bool), *(fired[at] for at in own)], axis=0)
            states[:, column] = network.quantities[row, is_present.astype(int)] - first
        return states
