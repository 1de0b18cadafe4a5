from itertools import permutations

import numpy as np
import pymc as pm
import pytest
from scipy.special import logsumexp

import harness
from harness.diagnostics.advice import with_advice
from harness.diagnostics.codes import Code
from harness.diagnostics.label_switching import switched_labels
from harness.estimate import Doubt, Estimate, Trace
from harness.problems.continuous.model import indexed
from harness.problems.continuous.pymc_scales import centred_variables
from harness.problems.load import load_problem


def test_the_graph_shows_which_variables_are_centred():
    with pm.Model() as model:
        mu, tau = pm.Normal("mu"), pm.HalfNormal("tau")
        start, normal = pm.Normal.dist(), pm.Normal.dist(0, tau)
        pm.Normal("plain", mu, tau, shape=3)
        pm.Normal("by_precision", tau=pm.Deterministic("precision", tau**-2))
        pm.StudentT("student", nu=4, sigma=tau)
        pm.MvNormal("joint", np.zeros(2), cov=tau * np.eye(2))
        pm.ZeroSumNormal("zero_sum", tau, shape=3)
        pm.TruncatedNormal("cut", 0, tau, lower=0)
        pm.GaussianRandomWalk("walk", 0, tau, init_dist=start, steps=3)
        pm.AR("series", [0.5], tau, init_dist=start, steps=3)
        centred = [variable.name for variable in model.free_RVs[2:]]
        effects = pm.Deterministic("effects", mu + tau * pm.Normal("scores", shape=3))
        pm.Normal("shifted", effects, 1)
        pm.StudentT("free_tails", nu=tau, sigma=1)
        pm.GaussianRandomWalk("drifting", mu, 1, init_dist=normal, steps=3)
        pm.Normal("y", effects, tau, observed=np.zeros(3))
    assert centred_variables(model) == tuple((name, "tau") for name in centred)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("funnel", "centred on the unknown scale exp"),
        ("eight-schools", "No variable is centred"),
        ("random-warped", "If a variable's scale"),
    ],
)
def test_only_a_centred_model_is_told_to_go_non_centred(model, words):
    doubted = Estimate(doubts=(Doubt(Code.DIVERGENCES, "Paths diverged."),))
    (doubt,) = with_advice(doubted, load_problem(model).model).doubts
    assert words in doubt and doubt.code == Code.DIVERGENCES


@pytest.mark.parametrize(
    ("model", "method", "options", "said", "unsaid"),
    [
        (
            "eight-schools",
            "hamiltonian",
            {"step_size": 3.0},
            "No variable is centred",
            "Try it non",
        ),
        ("mixture", "metropolis-hastings", {"proposal": "random-walk"}, "separate modes", "nuts"),
        ("eight-schools", "metropolis-hastings", {"proposal": "random-walk"}, "nuts", "modes"),
        ("varying-effects", "importance", {"proposal": "prior"}, "nuts", "wider"),
    ],
)
def test_a_failed_run_is_pointed_to_what_suits_its_model(model, method, options, said, unsaid):
    parameters = {"groups": 12} if model == "varying-effects" else None
    answer = harness.query(
        model, method=method, options=options, parameters=parameters, samples=1000, check=False
    )
    text = " ".join(answer.warnings)
    assert said in text and unsaid not in text and "eparametrise" not in text


def switched(centres, deviation=0.2, names=None):
    centres = np.array(centres, float)
    noise = np.random.default_rng(0).normal(0, deviation, (len(centres), 200, centres.shape[1]))
    trace = Trace(centres[:, None] + noise, np.arange(centres.shape[1]))
    return switched_labels(trace, names or indexed("mu", centres.shape[1:]))


def test_label_switching_is_told_from_other_shapes():
    assert switched([[-2, 3], [3, -2]]) == ("mu[0]", "mu[1]")
    assert switched([[0, 5, 9], [5, 9, 0]])
    assert switched(list(permutations([0, 3, 6, 9])))
    assert switched([[1, -2, 3], [1, 3, -2]], names=("s", "a", "b")) == ("a", "b")
    assert not switched([[-2, 3]] * 4)  # one labelling
    assert not switched([[-2, 3], [4, -1]])  # two modes that are no copies
    for size in (2, 8, 30):  # exchangeable, with one mode
        assert not switched([[0] * size] * 4)


@pytest.mark.parametrize(
    ("options", "is_reliable"), [({"proposal": "random-walk"}, False), ({}, True)]
)
def test_a_mixtures_answer_says_that_its_labels_switch(options, is_reliable):
    readings = np.random.default_rng(0).normal([-2, 2], 1, (20, 2)).ravel()

    def log_density(means):
        terms = -0.5 * (readings[:, None, None] - means) ** 2
        return logsumexp(terms, axis=2).sum(axis=0) - (means**2).sum(axis=1) / 50

    model = {"log_density": log_density, "start": [0, 1]}
    answer = harness.query(
        model, method="metropolis-hastings", options=options, samples=10_000, check=False
    )
    (warning,) = answer.warnings
    assert answer.reliable == is_reliable
    assert "label switching: x[0] and x[1]" in warning and "larger budget" not in warning


def test_a_broken_envelope_is_no_answer_in_a_study_and_no_crash(tmp_path):
    entry = {"method": "rejection", "proposal": "student", "bound": 1e-3}
    results = harness.compare(
        "gaussian", methods=[entry], samples=100, out=tmp_path, jobs=1, progress=False
    )
    assert results.summary["status"].tolist() == ["no-answer"]
    assert "envelope is broken" in results.summary["reason"].item()
