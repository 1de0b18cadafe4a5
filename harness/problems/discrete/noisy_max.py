"""Noisy-MAX nodes: each cause, and a leak, brings about a level on its own, and the highest wins.

With two levels this is the noisy-OR. A node that is too large for one table becomes a chain of
small ones, through auxiliary variables that hold the highest level so far.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from harness.estimate import Floats
from harness.problems.discrete.model import DiscreteModel, TableError, bayesian_network
from harness.problems.limits import MAX_SCOPE, MAX_TABLE_ENTRIES, check_size

# Of one table in a chain. With several causes in each, single-site samplers can move along it.
LINK_ENTRIES = 2**10


class NoisyMax(NamedTuple):
    """As in GeNIe, the node's first state is its highest level, and its last is absence."""

    leak: Floats  # (states,)
    effects: Sequence[Floats]  # (parent's states, states) for each parent

    @property
    def entries(self) -> int:
        return len(self.leak) * prod(map(len, self.effects))

    def table(self) -> Floats:
        table = self.leak[::-1]
        for effect in self.effects:
            table = higher(table[..., None, :], effect[:, ::-1])
        return table[..., ::-1]

    def links(self) -> list[list[int]]:
        """Split the parents into the runs that share a table of the chain."""
        runs, entries = [list[int]()], len(self.leak) ** 2
        for place, effect in enumerate(self.effects):
            entries *= max(len(effect), 2)
            if entries > LINK_ENTRIES and runs[-1]:
                runs.append([])
                entries = len(self.leak) ** 2 * len(effect)
            runs[-1].append(place)
        return runs


def higher(one: Floats, other: Floats) -> Floats:
    """Return the law of the higher of two levels. It only adds, so a tiny chance survives."""
    return one * other.cumsum(axis=-1) + _below(one) * other


def _below(law: Floats) -> Floats:
    below = np.zeros_like(law)
    below[..., 1:] = law[..., :-1].cumsum(axis=-1)
    return below


def noisy_network(
    name: str,
    variables: Sequence[str],
    states: Sequence[Sequence[str]],
    parents: Sequence[Sequence[int]],
    nodes: Sequence[Floats | NoisyMax],
    max_entries: int = MAX_TABLE_ENTRIES,
) -> DiscreteModel:
    """Like `bayesian_network`. Noisy-MAX nodes are written out if all the tables then fit."""
    noisy = {child: node for child, node in enumerate(nodes) if isinstance(node, NoisyMax)}
    listed = sum(node.size for node in nodes if not isinstance(node, NoisyMax))
    fits = listed + sum(node.entries for node in noisy.values()) <= max_entries
    fits &= all(len(node.effects) < MAX_SCOPE for node in noisy.values())
    names, labels, groups, parts = list(variables), list(states), list(parents), list(nodes)
    owners: list[int] = []
    for child, (leak, effects) in ({} if fits else noisy).items():
        link, group, absent = NoisyMax(leak, []), list[int](), np.eye(len(leak))[-1]
        for run in noisy[child].links():
            if group:
                names.append(f"the effect of the first {run[0]} causes of {variables[child]}")
                labels.append(states[child])
                groups.append(group)
                parts.append(link)
                owners.append(child)
                link, group = NoisyMax(absent, [np.eye(len(leak))]), [len(names) - 1]
            link = NoisyMax(link.leak, [*link.effects, *(effects[place] for place in run)])
            group = group + [parents[child][place] for place in run]
        groups[child], parts[child] = group, link
    for child in (child for child in noisy if len(set(parents[child])) < len(parents[child])):
        raise TableError(f"{variables[child]!r} names a parent twice.", child)
    entries = listed + sum(part.entries for part in parts if isinstance(part, NoisyMax))
    check_size(name, entries, "table entries", MAX_TABLE_ENTRIES)
    tables = [part.table() if isinstance(part, NoisyMax) else part for part in parts]
    try:
        return replace(bayesian_network(name, names, labels, groups, tables), owners=tuple(owners))
    except TableError as error:
        raise TableError(str(error), [*range(len(variables)), *owners][error.factor]) from None
