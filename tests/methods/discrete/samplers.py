"""Every discrete sampler, with options that keep it from simply summing a small model out."""

import numpy as np

from harness.methods.registry import make_method
from harness.problems.discrete.model import bayesian_network, markov_network
from harness.problems.discrete.problem import pose
from harness.problems.load import load_problem
from harness.problems.tasks import MARGINALS, Kind
from tests.support import answer


def method(name, **options):
    return make_method(name, Kind.NETWORK, MARGINALS, options)


WEIGHTED = [
    method("rejection"),
    method("likelihood-weighting"),
    method("guided-importance"),
    method("mini-bucket-importance", max_table=4, tally="count"),
    method("annealed-importance"),
]
SUMMING = [method(name, max_table=4) for name in ("mini-bucket-importance", "summed-importance")]
CHAINS = [
    method("gibbs"),
    method("gibbs", scan="random", tally="count", start="random"),
    method("metropolis-hastings"),
    method("metropolis-hastings", proposal="asymmetric", scan="random"),
    method("block-gibbs", max_table=4),
    method("block-gibbs", max_block=2, tally="count"),
    method("collapsed-gibbs", max_table=4),
]
SAMPLERS = [*WEIGHTED, *SUMMING, *CHAINS, method("parallel-tempering")]
DEFAULTS = [method(name) for name in dict.fromkeys(sampler.name for sampler in SAMPLERS)]


def wet_grass():
    return load_problem("sprinkler", evidence={"Sprinkler": "true", "WetGrass": "true"})


def hidden_cause():
    """A cause too rare to be drawn explains the alarm, through a copy that traps single changes."""
    tables = [[1 - 1e-9, 1e-9], np.eye(2), [[1 - 1e-12, 1e-12], [0.1, 0.9]]]
    model = bayesian_network(
        "cause", ["Cause", "Copy", "Alarm"], ["ny"] * 3, [[], [0], [1]], tables
    )
    return pose(model, {"Alarm": "y"})


def switches(count):
    """Pairs that must differ, in a weakly coupled chain."""
    names = [f"{side}{index}" for index in range(count) for side in ("up", "down")]
    scopes = [(2 * index, 2 * index + 1) for index in range(count)]
    tables = [[[0, 1.0], [0.5, 0]]] * count
    scopes += [(2 * index + 1, 2 * index + 2) for index in range(count - 1)]
    tables += [[[1.2, 1], [1, 1.2]]] * (count - 1)
    return pose(markov_network("switches", names, ["01"] * len(names), scopes, tables))


def exact(problem):
    return answer(method("exact"), problem, samples=1)


def assert_within_errors(estimate, truth, deviations=5, largest_error=0.02):
    """An error bar that is wide enough holds any answer, so its width has a limit too."""
    assert estimate.standard_errors.max(initial=0) < largest_error
    excess = np.abs(estimate.values - truth) - deviations * estimate.standard_errors
    assert excess.max(initial=0) <= 1e-12
