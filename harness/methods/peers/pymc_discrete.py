"""PyMC's Metropolis-within-Gibbs steps on a discrete network: the reference MCMC.

The model is written as PyMC runs it fastest: one vector of variables for each number of states,
and all the tables as one look-up. Its step methods are driven as `pm.sample` drives them, without
the cost of its trace and progress bar. Compiling is not timed.
"""

from copy import deepcopy
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.random import SeedSequence

from harness.estimate import Integers
from harness.kernels.sampling.lanes import substream
from harness.methods.discrete.mcmc.tally import CountRun
from harness.methods.peers.latest import Latest
from harness.methods.peers.single_site import ADVICE, zero_trap
from harness.problems.discrete.factors import Factors, owners_of
from harness.problems.discrete.problem import DiscreteProblem
from harness.running.budget import Budget
from harness.running.chains import MIN_CHAINS, ChainCount, ChainOptions
from harness.running.method import Guarantee, Method, Run, Trait

MAX_VARIABLES = 10_000  # each update evaluates the whole density, so a sweep is quadratic


class _Compiled(NamedTuple):
    step: Any
    fresh_state: Any
    vectors: dict[str, Integers]  # the graph's variables in each of PyMC's

    def point_of(self, states: Integers) -> dict[str, Integers]:
        return {name: states[variables] for name, variables in self.vectors.items()}

    def moved(self, states: Integers) -> Integers:
        """The steps adapt nothing, so the chains can take turns with one set of them."""
        for row in states:
            point, _ = self.step.step(self.point_of(row))
            for name, variables in self.vectors.items():
                row[variables] = point[name]
        return states


_latest: Latest[_Compiled] = Latest()


class PymcDiscrete(ChainOptions, Method[DiscreteProblem]):
    """PyMC's Metropolis-within-Gibbs steps, one variable at a time."""

    name = "pymc"
    guarantee = Guarantee.CONSISTENT
    traits = (Trait.DRAWS,)
    is_foreign = True
    default_seconds = 5.0

    chains: ChainCount = MIN_CHAINS
    proposal: Literal["uniform", "proportional"] = "uniform"  # among three or more states

    def declines(self, problem: DiscreteProblem) -> str | None:
        if not (problem.graph.cardinality > 1).any():
            return "needs a free variable with two or more states"
        if problem.graph.variable_count > MAX_VARIABLES:
            return f"is too slow beyond {MAX_VARIABLES:,} free variables"
        return None

    def prepare(self, problem: DiscreteProblem) -> None:
        self._compiled(problem)

    def _compiled(self, problem: DiscreteProblem) -> _Compiled:
        key = problem.digest + self.proposal
        return _latest.get(key, lambda: _compile(problem.graph, self.proposal))

    def start(self, problem: DiscreteProblem, budget: Budget, seed: SeedSequence) -> Run:
        compiled, find_trap = self._compiled(problem), partial(zero_trap, problem)
        compiled.step.sampling_state = deepcopy(compiled.fresh_state)
        compiled.step.setup_chain(np.random.default_rng(substream(seed, 1)), 0, 0)
        step, starts_seed = compiled.moved, substream(seed, 0)
        return CountRun(
            problem, budget, self.chains, self.burn_in, step, starts_seed, ADVICE, find_trap
        )


def _compile(graph: Factors, proposal: str) -> _Compiled:
    import pymc as pm

    counts = np.unique(graph.cardinality[graph.cardinality > 1]).tolist()
    vectors = {f"of_{count}": np.flatnonzero(graph.cardinality == count) for count in counts}
    with pm.Model():
        priors = [
            pm.Categorical(name, np.full(count, 1 / count), shape=len(variables))
            for count, (name, variables) in zip(counts, vectors.items(), strict=True)
        ]
        if graph.factor_count:
            order = np.concatenate(list(vectors.values()))
            pm.Potential("tables", _log_product(graph, pm.math.concatenate(priors), order))
        # The step methods that `pm.sample` assigns.
        steps = [pm.BinaryGibbsMetropolis(priors[:1])] if counts[0] == 2 else []
        if others := priors[len(steps) :]:
            steps.append(pm.CategoricalGibbsMetropolis(others, proposal=proposal))
    step = pm.step_methods.CompoundStep(steps)
    compiled = _Compiled(step, deepcopy(step.sampling_state), vectors)
    with np.errstate(all="ignore"):  # compiles on first use, from a state that may be impossible
        for each in steps:
            each.fs[0](compiled.point_of(np.zeros(graph.variable_count, np.int64)))
    return compiled


def _log_product(graph: Factors, states: Any, order: Integers) -> Any:
    """Return the symbolic sum of the log tables, where `states` holds the variables in `order`."""
    import pytensor.tensor as pt

    place = np.zeros(graph.variable_count, np.int64)
    place[order] = np.arange(len(order))
    factor = owners_of(graph.first_arc)
    cell = factor, np.arange(len(factor)) - graph.first_arc[factor]
    # Scopes are padded to one length. A stride of 0 ignores padding and one-state variables.
    scopes, strides = np.zeros((2, graph.factor_count, cell[1].max() + 1), np.int64)
    scopes[cell] = place[graph.scope]
    strides[cell] = graph.strides() * (graph.cardinality[graph.scope] > 1)
    entries = graph.first_entry[:-1] + (states[scopes] * strides).sum(axis=1)
    return pt.constant(graph.log_table)[entries].sum()
