"""Methods that are exact but for one planted fault."""

import os
from dataclasses import replace

import numpy as np

from harness.errors import NoAnswer
from harness.estimate import Estimate
from harness.methods.discrete.exact import Exact
from harness.problems.discrete.problem import pose
from harness.running.driver import drive
from harness.running.method import Guarantee, Method, SingleCall


class Faulty(Method):
    name = "faulty"
    guarantee = Guarantee.APPROXIMATE

    power: float = 1.0
    ignores: bool = False
    quits_below: float = -1e9  # the log evidence
    crashes: bool = False

    def start(self, problem, budget, seed):
        return SingleCall(lambda: self._answer(problem, budget, seed))

    def _answer(self, problem, budget, seed):
        exact = drive(Exact(), problem, budget, seed)
        if exact.log_evidence < self.quits_below:
            os._exit(1) if self.crashes else None
            raise NoAnswer("too hard")
        if self.ignores:
            prior = pose(problem.model)
            is_free = np.isin(prior.quantities.variable, problem.free)
            exact = replace(exact, values=drive(Exact(), prior, budget, seed).values[is_free])
        powers, owner = exact.values**self.power, problem.quantities.variable
        return Estimate(values=powers / np.bincount(owner, powers)[owner])
