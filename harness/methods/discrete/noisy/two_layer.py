"""Independent causes of two states under noisy-OR findings, with negative findings absorbed."""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import numpy as np

from harness.estimate import Floats, Integers
from harness.methods.discrete.noisy.structure import NONE, Structure
from harness.problems.discrete.factors import log_of
from harness.problems.discrete.problem import DiscreteProblem


class Links(NamedTuple):
    """Those of a finding, and of any gate in it, are consecutive."""

    cause: Integers  # (L,)
    finding: Integers  # (L,) among those that weigh the causes, or NONE for an unobserved one
    gate: Integers  # (L,)
    chances: Floats  # (L, 2) that it fails and that it fires, when its cause is present


class Gates(NamedTuple):
    parent: Integers  # (G,) an earlier gate, or NONE
    finding: Integers  # (G,) as for links
    first_link: Integers  # (G,)
    end_link: Integers  # (G,)


@dataclass(frozen=True, eq=False)
class TwoLayer:
    """Each pair of numbers is for absent and then present. Cause 0, of the leaks, is certain."""

    priors: Floats  # (C, 2)
    weights: Floats  # (K, 2) of the findings that weigh the causes; the larger is 1
    links: Links
    gates: Gates
    quantities: Integers  # (C + G, 2) the problem's, for the causes and the gates, or NONE
    settled: Floats  # (Q,) the marginals that no finding bears on, or that one fixes
    log_constant: float

    def marginals(self, laws: Floats) -> Floats:
        """Return the problem's marginals, given those (C + G, 2) of the causes and the gates."""
        values, is_free = self.settled.copy(), self.quantities[:, 0] != NONE
        values[self.quantities[is_free]] = laws[is_free]
        return values

    def prior_chances(self) -> Floats:
        """Return (K,) the chance of each finding that weighs the causes, on its own."""
        links, chances = self.links, np.zeros(len(self.weights) + 1)
        # Of two links from one cause, the stronger alone gives a lower bound.
        strongest = np.zeros((len(chances), len(self.priors)))
        np.maximum.at(strongest, (links.finding, links.cause), links.chances[:, 1])
        with np.errstate(divide="ignore"):
            return -np.expm1(np.log1p(-strongest * self.priors[:, 1]).sum(1))[:-1]


def as_two_layer(problem: DiscreteProblem, structure: Structure) -> TwoLayer | None:
    """Return None if the causes depend on each other, or anything has more than two states."""
    rest, first = structure.rest, problem.first_state
    outputs = [gate.variable for finding in structure.findings for gate in finding.gates]
    outputs = [variable for variable in outputs if variable != NONE]
    causes = {link.cause for finding in structure.findings for link in finding.links} - {NONE}
    if (
        (np.diff(rest.first_arc) > 1).any()
        or len(causes.union(outputs)) < len(causes) + len(outputs)
        or (rest.cardinality[list(causes)] != 2).any()
        or any(len(finding.allowed) != 2 for finding in structure.findings)
    ):
        return None
    logs = np.zeros(first[-1])
    shifts = np.repeat(first[rest.scope] - rest.first_entry[:-1], np.diff(rest.first_entry))
    np.add.at(logs, shifts + np.arange(len(shifts)), rest.log_table)

    log_constant, weights, links, gates = structure.log_constant, [], [], list[tuple[int, ...]]()
    present: dict[int, int] = {}  # the quantity of each cause's active state
    gate_quantities = []
    for finding in structure.findings:
        pairs = [first[gate.variable] + gate.order for gate in finding.gates]
        log_weights = log_of(finding.allowed)
        if finding.gates[0].variable == NONE:
            pairs[0] = np.full(2, NONE)
        else:
            log_weights, logs[pairs[0]] = logs[pairs[0]], 0.0
        if (peak := log_weights.max()) == -inf:
            raise problem.impossible()
        log_constant += peak
        if log_weights[1] == -inf:  # a negative finding: every link failed
            for cause, effect, _ in finding.links:
                if cause == NONE:
                    log_constant += log_of(effect[0, 0])
                else:
                    logs[first[cause] : first[cause + 1]] += log_of(effect[:, 0])
            logs[[pair[1] for pair in pairs if pair[1] != NONE]] = -inf
            continue
        index = NONE if log_weights[0] == log_weights[1] else len(weights)
        weights += [np.exp(log_weights - peak)] * (index != NONE)
        start, base = len(links), len(gates)
        for cause, effect, gate in finding.links:
            state = int(effect[:, 1].argmax())
            if cause != NONE and present.setdefault(cause, state) != state:
                return None
            links.append((cause, index, base + gate, *effect[state]))
        for _, _, parent, own in finding.gates:
            outer = NONE if parent == NONE else base + parent
            gates.append((outer, index, start + own.start, start + own.stop))
        gate_quantities += pairs

    totals = np.logaddexp.reduceat(logs, first[:-1])
    if log_constant + totals.sum() == -inf:
        raise problem.impossible()
    settled = np.exp(logs - np.repeat(totals, rest.cardinality))
    gated = [pair for pair in gate_quantities if pair[0] != NONE]
    log_constant += totals.sum() - len(gated) * np.log(2)  # a gate's states are not summed freely
    pairs = [first[cause] + [1 - state, state] for cause, state in present.items()]
    number = {cause: index for index, cause in enumerate([NONE, *present])}
    rows = np.array([(number[cause], *others) for cause, *others in links]).reshape(-1, 5)
    return TwoLayer(
        priors=np.array([(0.0, 1.0), *(settled[pair] for pair in pairs)]),
        weights=np.array(weights).reshape(-1, 2),
        links=Links(*rows[:, :3].T.astype(np.int64, order="C"), rows[:, 3:].copy()),
        gates=Gates(*np.array(gates, np.int64).reshape(-1, 4).T.copy()),
        quantities=np.array([(NONE, NONE), *pairs, *gate_quantities]),
        settled=settled,
        log_constant=float(log_constant),
    )
