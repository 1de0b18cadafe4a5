"""Functions and subclasses on joints and marginal MAP, even if not written for them."""

import numpy as np
import pytest
from numpy.random import SeedSequence
from pgmpy.inference import VariableElimination

import harness
from harness.api.verify import _resolved
from harness.methods.discrete.exact.method import Exact
from harness.methods.users.calls import FaultyAnswer
from harness.methods.users.function import user_method
from harness.problems.load import load_problem
from harness.running.driver import drive
from harness.toolkit import Budget, Candidate, NewDraws, Portfolio

ASKED = ["lung", "bronc"]


def answered(given, task="joint", samples=1000):
    problem = load_problem("asia", evidence={"dysp": "yes"}, task=task, variables=ASKED)
    return drive(user_method(given), problem, Budget(samples=samples), SeedSequence(0))


def solver(model, evidence, samples, rng):
    free = [name for name in model if name not in evidence]
    found = VariableElimination(model).query(free, evidence, joint=False, show_progress=False)
    return {"marginals": found}


def test_a_function_that_returns_marginals_gets_its_joint_by_the_chain_rule():
    np.testing.assert_allclose(answered(solver).values, answered(Exact).values)


def test_a_function_that_is_not_told_the_variables_is_not_called_for_marginal_map():
    def decoder(model, evidence, samples, rng):
        raise AssertionError

    with pytest.raises(harness.Declined, match="no parameter `variables`"):
        answered(decoder, "marginal-map")


def test_a_function_that_declares_only_joints_is_verified_on_its_marginals():
    declared = harness.declare(task="joint")(lambda model, evidence, samples, rng: None)
    assert [task.name for _, (_, task) in _resolved(declared, {})] == ["marginals"]


def test_a_subclass_that_delegates_is_given_the_joint_itself():
    asked = []

    class Chooser(harness.Method):
        name, guarantee, delegates = "chooser", harness.Guarantee.CONSISTENT, True

        def start(self, problem, budget, seed):
            asked.append(problem.task.name)
            return Portfolio(problem, budget, seed, [Candidate(Exact(), share=1.0)], 100)

    np.testing.assert_allclose(answered(Chooser).values, answered(Exact).values)
    assert asked == ["joint"]


def streaming(state):
    class Stuck(harness.SingleCall):
        def new_draws(self):
            return [NewDraws(np.full((8, 2), state), np.arange(8))]

    class Streaming(harness.Method):
        name, guarantee, traits = "streaming", harness.Guarantee.APPROXIMATE, ("draws",)

        def start(self, problem, budget, seed):
            trace = harness.Trace(np.zeros((1, 8, 2), int), np.array(problem.streamed))
            values = np.full(len(problem.quantities), 0.5)
            return Stuck(lambda: harness.Estimate(values=values, trace=trace))

    return Streaming


def test_new_draws_are_tallied_in_place_of_the_trace_and_are_checked():
    assert answered(streaming(1)).values.tolist() == [0, 0, 0, 1]
    with pytest.raises(FaultyAnswer, match=r"states \(n, 2\)"):
        answered(streaming(2))
