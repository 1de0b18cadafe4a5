"""Cases of a Bayesian network: forward samples, of which the same variables are observed."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from harness.errors import InputError
from harness.estimate import Floats, Integers
from harness.problems.discrete.problem import DiscreteProblem, pose
from harness.problems.discrete.random_evidence import draw_evidence, forward_samples
from harness.truth.simulation.case import SimulatedCase, Simulator

BLOCK = 64  # cases drawn together, since one costs NumPy almost as much as this many


def why_not_simulated(problem: DiscreteProblem) -> str | None:
    if problem.is_directed:
        return None
    return "it is a Markov network, whose exact draws are as hard to get as the answer itself"


class NetworkSimulator(Simulator):
    """Soft evidence stands for a finding with two outcomes: the one given, and its mirror image."""

    def __init__(
        self,
        problem: DiscreteProblem,
        seed: int,
        observe: Iterable[object] | None,
        leaves: float | None,
    ) -> None:
        super().__init__(seed)
        model, self.problem = problem.model, problem
        self.findings: dict[int, Floats] = {}  # the chance of the given outcome, in each state
        if leaves is not None:
            if observe is not None:
                raise InputError("give either `leaves` or `observe`, not both.")
            if not 0 < leaves <= 1:
                raise InputError(f"`leaves` is a share above 0 and at most 1, not {leaves}.")
            observe = draw_evidence(
                model, {"leaves": f"{100 * leaves}%"}, seed, problem.wanted or ()
            )
        if observe is None:
            self.observed = list(problem.evidence)
            soft = problem.likelihoods.items()
            self.findings = {variable: row / (row.max() + row.min()) for variable, row in soft}
        else:
            self.observed = sorted({model.names.find(name) for name in observe})
        self._block: tuple[int, Integers, Floats] | None = None

    def case(self, index: int) -> SimulatedCase:
        model = self.problem.model
        states, uniforms = self._drawn(index)
        evidence: dict[str, Any] = {
            model.variables[variable]: model.states[variable][states[variable]]
            for variable in self.observed
        }
        is_observed = np.isin(np.arange(len(states)), self.observed)
        log_likelihood = model.factors.subset(is_observed).log_value(states)
        for (variable, chances), uniform in zip(self.findings.items(), uniforms, strict=True):
            row = chances if uniform < chances[states[variable]] else 1 - chances
            evidence[model.variables[variable]] = row.tolist()
            log_likelihood += np.log(row[states[variable]])
        problem = self._posed(evidence)
        draw = states[problem.free]
        return SimulatedCase(
            problem=problem,
            draw=draw.astype(float),
            outcomes=problem.outcomes(draw),
            log_likelihood=float(log_likelihood),
        )

    def _drawn(self, index: int) -> tuple[Integers, Floats]:
        """Return every variable's state, and a uniform for each soft finding."""
        model, (block, place) = self.problem.model, divmod(index, BLOCK)
        size = len(model.variables)
        if self._block is None or self._block[0] != block:
            uniforms = self.rng(block).random((size + len(self.findings), BLOCK))
            self._block = block, forward_samples(model, uniforms[:size]), uniforms[size:]
        return self._block[1][:, place], self._block[2][:, place]

    def _posed(self, evidence: dict[str, Any]) -> DiscreteProblem:
        given = self.problem
        wanted = [given.model.variables[variable] for variable in given.wanted or ()]
        new = pose(given.model, evidence, variables=wanted)
        sliced = ("evidence", "likelihoods", "free", "graph", "log_constant", "child")
        return replace(given, **{name: getattr(new, name) for name in sliced})
