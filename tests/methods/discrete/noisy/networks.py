"""Diagnosis networks written out as tables, and disguised, with no help from the product."""

from itertools import product
from math import prod

import numpy as np

from harness.problems.discrete.model import bayesian_network, markov_network
from harness.problems.discrete.problem import pose


def gate_table(leak, effects):
    """Sum over the level that each input brings about. Level 0 is absence."""
    table = np.zeros((*map(len, effects), len(leak)))
    for states in product(*(range(len(effect)) for effect in effects)):
        laws = [leak, *(effect[state] for effect, state in zip(effects, states, strict=True))]
        for levels in product(*map(np.flatnonzero, laws)):
            chance = prod(law[level] for law, level in zip(laws, levels, strict=True))
            table[(*states, max(levels))] += chance
    return table


class Builder:
    def __init__(self, seed):
        self.rng, self.parents, self.tables = np.random.default_rng(seed), [], []

    def add(self, parents, table):
        self.parents.append(list(parents))
        self.tables.append(np.asarray(table, float))
        return len(self.tables) - 1

    def cause(self, low=1e-3, high=5e-2):
        prior = np.exp(self.rng.uniform(np.log(low), np.log(high)))
        return self.add([], [1 - prior, prior])

    def effect(self, cause, levels):
        rows = self.rng.dirichlet(np.ones(levels), self.tables[cause].shape[-1])
        if self.rng.random() < 0.2:
            rows[-1] = np.eye(levels)[-1]
        rows[0] = np.eye(levels)[0]
        return rows

    def finding(self, causes, leak=0.01, levels=2, fan_in=1, joins=0.0):
        """Add a chain of gates of `fan_in` causes each, which branches with the chance `joins`."""
        causes, loose, sure = list(causes), [], np.eye(levels)
        while causes:
            own, causes = causes[:fan_in], causes[fan_in:]
            inner = [loose.pop()] if loose and self.rng.random() >= joins else []
            effects = [sure] * len(inner) + [self.effect(cause, levels) for cause in own]
            loose.append(self.add(inner + own, gate_table(sure[0], effects)))
        while len(loose) > 1:
            loose = [*loose[2:], self.add(loose[:2], gate_table(sure[0], [sure, sure]))]
        law = np.append(1 - leak, np.full(levels - 1, leak / (levels - 1)))
        return self.add(loose, gate_table(law, [sure]))

    def problem(self, evidence, *, directed=False):
        """Shuffle the variables, their states, the scopes and the tables, and scale the tables."""
        rng, count = self.rng, len(self.tables)
        number = rng.permutation(count)
        orders = [rng.permutation(table.shape[-1]) for table in self.tables]
        scopes, tables = [], []
        for child in np.argsort(number) if directed else rng.permutation(count):
            family = [*self.parents[child], child]
            table = self.tables[child][np.ix_(*(orders[member] for member in family))]
            axes = [*rng.permutation(len(family) - 1), len(family) - 1]
            axes = axes if directed else rng.permutation(len(family))
            scopes.append([int(number[family[axis]]) for axis in axes])
            tables.append(table.transpose(axes) * (1 if directed else rng.uniform(0.5, 2)))
        names = [f"x{old}" for old in np.argsort(number)]
        states = [list(map(str, orders[old])) for old in np.argsort(number)]
        if directed:
            model = bayesian_network("gates", names, states, [s[:-1] for s in scopes], tables)
        else:
            model = markov_network("gates", names, states, scopes, tables)
        return pose(model, {f"x{variable}": seen for variable, seen in evidence.items()})


def chains(seed, causes, positives, parents, unobserved=0, low=1e-3, leak=0.01):
    builder = Builder(seed)
    pool = [builder.cause(low) for _ in range(causes)]
    findings = [
        builder.finding(builder.rng.choice(pool, parents, replace=False).tolist(), leak)
        for _ in range(positives + unobserved)
    ]
    return builder.problem(dict.fromkeys(findings[:positives], 1))
