"""Samplers written as a user would, in plain NumPy, each with faults that can be planted in it."""

import numpy as np
import pandas as pd

# What becomes of a drawn state's number, among so many states.
SLIPS = {
    "two bits a state": lambda picks, _: picks & 3,
    "three bits a state": lambda picks, _: picks & 7,
    "at most 16 states": lambda picks, _: np.minimum(picks, 15),
    "fifth and sixth swapped": lambda picks, size: picks ^ ((picks // 2 == 2) & (size > 5)),
    "off by one over 16 states": lambda picks, size: (picks + (size > 16)) % size,
}
CUTS = {
    "cut at 1e-12": lambda weights: weights * (weights > 1e-12),
    "cut at 1e-30": lambda weights: weights * (weights > 1e-30),
    "single precision": lambda weights: weights.astype(np.float32).astype(float),
    "cut at 1e-3 of the largest": lambda weights: weights * (weights > 1e-3 * weights.max(0)),
    "cut at 1e-9 of the largest": lambda weights: weights * (weights > 1e-9 * weights.max(0)),
}


class Network:
    """Moves many rows at once. `rows` maps each variable to an array of state numbers."""

    def __init__(self, model, evidence, rng, fault):
        self.cpds, self.rng, self.fault = {cpd.variable: cpd for cpd in model.cpds}, rng, fault
        self.order = []
        while len(self.order) < len(self.cpds):
            self.order += [
                name
                for name, cpd in self.cpds.items()
                if name not in self.order and set(cpd.variables[1:]) <= set(self.order)
            ]
        if fault == "declared order":
            self.order = list(self.cpds)
        self.seen = {name: self.states(name).index(state) for name, state in evidence.items()}
        self.free = [name for name in self.order if name not in self.seen]

    def states(self, name):
        return self.cpds[name].state_names[name]

    def table(self, name, rows):
        """Return (states, rows), given the parents."""
        cpd = self.cpds[name]
        parents, sizes = cpd.variables[1:], list(cpd.cardinality[1:])
        if self.fault == "parents reversed":
            parents, sizes = parents[::-1], sizes[::-1]
        column = np.zeros_like(rows[name])
        for parent, size in zip(parents, sizes, strict=True):
            column = column * size + rows[parent]
        table = cpd.get_values()[:, column]
        return np.maximum(table, 0.03) if self.fault == "zeros smoothed" else table

    def chance(self, name, rows):
        return self.table(name, rows)[rows[name], np.arange(len(rows[name]))]

    def pick(self, table, is_weight=False):
        if self.fault == "last state never drawn":
            table = table[:-1] + 1e-9
        edges = np.cumsum(CUTS.get(self.fault, np.asarray)(table) if is_weight else table, axis=0)
        picks = (self.rng.random(table.shape[1]) * edges[-1] > edges[:-1]).sum(axis=0)
        return SLIPS.get(self.fault, lambda picks, _: picks)(picks, len(table))

    def forward(self, count, clamp):
        rows = {name: np.zeros(count, int) for name in self.order}
        for name in self.order:
            is_fixed = clamp and name in self.seen
            rows[name] = (
                rows[name] + self.seen[name] if is_fixed else self.pick(self.table(name, rows))
            )
        return rows

    def frame(self, rows):
        names = {name: pd.Categorical.from_codes(rows[name], self.states(name)) for name in rows}
        if self.fault == "state names sorted":
            names |= {n: np.sort(self.states(n))[rows[n]] for n in self.free}
        return pd.DataFrame(names)

    def joint(self, rows, names=None):
        return np.prod([self.chance(name, rows) for name in names or self.order], axis=0)

    def conditional(self, name, rows):
        children = [child for child, cpd in self.cpds.items() if name in cpd.variables[1:]]
        names = {
            "children left out": [name],
            "own table left out": children,
            "observed children left out": [name, *set(children) - set(self.seen)],
            "first child only": [name, *children[:1]],
        }.get(self.fault, [name, *children])
        options = [np.full_like(rows[name], state) for state in range(len(self.states(name)))]
        return np.array([self.joint(rows | {name: held}, names) for held in options])

    def gibbs_sweep(self, rows):
        old, rows = rows, dict(rows)
        for name in self.free:
            rows[name] = self.pick(
                self.conditional(name, old if self.fault == "all at once" else rows), True
            )
        return rows

    def metropolis_sweep(self, rows):
        """Each variable is proposed from a lopsided law, so the correction matters."""
        for name in self.free:
            count, law = len(rows[name]), 1.0 + np.arange(len(self.states(name)))
            offer = rows | {name: self.rng.choice(len(law), count, p=law / law.sum())}
            hastings = law[rows[name]] / law[offer[name]]
            hastings = {"no Hastings": 1, "Hastings inverted": 1 / hastings}.get(
                self.fault, hastings
            )
            accepts = self.rng.random(count) * self.joint(rows) < self.joint(offer) * hastings
            rows = rows | {name: np.where(accepts, offer[name], rows[name])}
        return rows


def rejection(fault=None):
    def sampler(model, evidence, samples, rng):
        network = Network(model, evidence, rng, fault)
        rows = network.forward(samples, clamp=False)
        kept = np.ones(samples, bool)
        for name, state in list(network.seen.items())[
            : 1 if fault == "first evidence only" else None
        ]:
            kept &= rows[name] == state
        if fault == "evidence resampled":
            return network.frame(rows)
        if fault == "columns shuffled":
            rows = {name: rng.permutation(column[kept]) for name, column in rows.items()}
            return network.frame(rows)
        return network.frame({name: rows[name][kept] for name in network.free})

    return sampler


def weighting(fault=None):
    def sampler(model, evidence, samples, rng):
        rng = {"fixed seed": np.random.default_rng(1), "own seed": np.random.default_rng()}.get(
            fault, rng
        )
        network = Network(model, evidence, rng, fault)
        rows = network.forward(samples, clamp=True)
        chances = [np.ones(samples), *(network.chance(name, rows) for name in network.seen)]
        weights = np.prod(chances, axis=0)
        weights = {
            "weights dropped": np.ones(samples),
            "weights squared": weights**2,
            "weights added": np.sum(chances, axis=0),
            "last weight only": chances[-1],
            "weights floored": weights + 1e-3,
            "weights shifted": np.roll(weights, 1),
            "2% from the prior": np.where(rng.random(samples) < 0.02, weights.mean(), weights),
        }.get(fault, CUTS.get(fault, np.asarray)(weights))
        return network.frame(rows).assign(_weight=weights * 1e-30)

    return sampler


def chains(sweep, fault=None, count=250, burn_in=20):
    def sampler(model, evidence, samples, rng):
        network = Network(model, evidence, rng, fault)
        path = [network.forward(count, clamp=True)]
        for _ in range(burn_in + max(samples // count, 1)):
            path.append(getattr(network, sweep)(path[-1]))
        rows = {name: np.array([each[name] for each in path[burn_in:]]) for name in network.order}
        moved = np.any([column[1:] != column[:-1] for column in rows.values()], axis=0)
        kept = moved | (fault != "rejections not counted")
        return network.frame({name: column[1:][kept] for name, column in rows.items()})

    return sampler


def gibbs_step(fault=None):
    def step(model, evidence, state, rng):
        old = dict(state)
        free = [name for name in state if name not in evidence]
        for name in free[: 1 if fault == "one variable only" else None]:
            states = next(c for c in model.cpds if c.variable == name).state_names[name]
            weights = [
                _joint(model, (old if fault == "all at once" else state) | {name: s})
                for s in states
            ]
            edges = np.cumsum(CUTS.get(fault, np.asarray)(np.array(weights)))
            pick = np.searchsorted(edges, rng.random() * edges[-1])
            state[name] = states[SLIPS[fault](pick, len(states)) if fault in SLIPS else pick]
        return state

    return step


def _joint(model, state):
    product = 1.0
    for cpd in model.cpds:
        product *= cpd.values[tuple(cpd.name_to_no[name][state[name]] for name in cpd.variables)]
    return product


def importance(fault=None):
    def sampler(log_density, start, samples, rng):
        offsets = rng.standard_t(4, (samples, len(start)))
        log_proposal = -2.5 * np.log1p(offsets**2 / 4).sum(axis=1) * (fault != "proposal left out")
        weights = np.exp(log_density(start + offsets) - log_proposal)
        return start + offsets, CUTS.get(fault, np.asarray)(weights)

    return sampler


def autoregressive_step(fault=None):
    def step(log_density, point, rng):
        offer = 0.6 * point + rng.normal(size=len(point))
        hastings = (np.sum((offer - 0.6 * point) ** 2) - np.sum((point - 0.6 * offer) ** 2)) / 2
        odds = log_density(offer) - log_density(point) + hastings * (fault != "no Hastings")
        if fault in CUTS and not CUTS[fault](np.exp([log_density(offer)])).any():
            return point
        return offer if np.log(rng.random()) < odds else point

    return step
