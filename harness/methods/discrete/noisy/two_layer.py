"""Independent causes of two states under noisy-OR findings, with negative findings absorbed."""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import numpy as np

from harness.estimate import Floats, Integers
from harness.methods.discrete.noisy.appendages import Appendages, sum_appendages
from harness.methods.discrete.noisy.structure import NONE, Structure
from harness.problems.discrete.factors import log_of
from harness.problems.discrete.problem import DiscreteProblem

EQUAL_LOGS = 1e-14  # an unobserved child weighs its parent's states alike, but for rounding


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
    appendages: Appendages
    tied: Integers  # the variables that share a table which is no gate's
    log_constant: float
    misfit: float  # see Structure

    def marginals(self, laws: Floats) -> Floats:
        """Return the problem's marginals, given those (C + G, 2) of the causes and the gates."""
        values, is_free = self.settled.copy(), self.quantities[:, 0] != NONE
        values[self.quantities[is_free]] = laws[is_free]
        hung, anchors, conditionals = self.appendages
        values[hung] = (values[anchors] * conditionals).sum(1)
        return values

    def prior_chances(self) -> Floats:
        """Return (K,) the prior chance of each finding that weighs the causes, or a lower bound."""
        kept, (cause, finding, _, chances) = self.distinct_links(), self.links
        logs = np.zeros(len(self.weights))
        with np.errstate(divide="ignore"):
            np.add.at(logs, finding[kept], np.log1p(-chances[:, 1] * self.priors[cause, 1])[kept])
        return -np.expm1(logs)

    def distinct_links(self) -> Integers:
        """Return the links of those findings, less any second one from the same cause."""
        cause, finding, _, _ = self.links
        keys = np.where(cause > 0, finding * len(self.priors) + cause, -1 - np.arange(len(cause)))
        weighing = np.flatnonzero(finding != NONE)
        return weighing[np.unique(keys[weighing], return_index=True)[1]]


def as_two_layer(problem: DiscreteProblem, structure: Structure) -> TwoLayer | None:
    """Return None if the causes depend on each other, or anything has more than two states."""
    rest, first = structure.rest, problem.first_state
    outputs = [gate.variable for finding in structure.findings for gate in finding.gates]
    outputs = [variable for variable in outputs if variable != NONE]
    causes = {link.cause for finding in structure.findings for link in finding.links} - {NONE}
    if (
        len(causes.union(outputs)) < len(causes) + len(outputs)
        or (rest.cardinality[list(causes)] != 2).any()
        or any(len(finding.allowed) != 2 for finding in structure.findings)
    ):
        return None
    logs, log_constant, appendages = np.zeros(first[-1]), structure.log_constant, Appendages()
    is_joint = np.diff(rest.first_arc) > 1
    tied = rest.scope[is_joint.repeat(np.diff(rest.first_arc))]
    if is_joint.any():
        anchors = np.array([*causes, *outputs], np.int64)
        is_own = ~is_joint & np.isin(rest.scope[rest.first_arc[:-1]], anchors)
        if not (summed := sum_appendages(rest.subset(~is_own), anchors)):
            return None
        log_partition, values, appendages = summed
        logs, log_constant, rest = log_of(values), log_constant + log_partition, rest.subset(is_own)
    shifts = np.repeat(first[rest.scope] - rest.first_entry[:-1], np.diff(rest.first_entry))
    np.add.at(logs, shifts + np.arange(len(shifts)), rest.log_table)

    weights, links, gates = list[Floats](), list[tuple[int, ...]](), list[tuple[int, ...]]()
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
                    log_constant += float(log_of(effect[0, 0]))
                else:
                    logs[first[cause] : first[cause + 1]] += log_of(effect[:, 0])
            logs[[pair[1] for pair in pairs if pair[1] != NONE]] = -inf
            continue
        index = NONE if abs(log_weights[0] - log_weights[1]) < EQUAL_LOGS else len(weights)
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
    link_causes, link_findings, link_gates = rows[:, :3].T.astype(np.int64, order="C")
    return TwoLayer(
        priors=np.array([(0.0, 1.0), *(settled[pair] for pair in pairs)]),
        weights=np.array(weights).reshape(-1, 2),
        links=Links(link_causes, link_findings, link_gates, rows[:, 3:].copy()),
        gates=Gates(*np.array(gates, np.int64).reshape(-1, 4).T.copy()),
        quantities=np.array([(NONE, NONE), *pairs, *gate_quantities]),
        settled=settled,
        appendages=appendages,
        tied=tied,
        log_constant=float(log_constant),
        misfit=structure.misfit,
    )
