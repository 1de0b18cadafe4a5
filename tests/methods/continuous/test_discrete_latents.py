"""Answers for PyMC models with discrete latents, against enumeration and closed forms."""

from functools import cache

import numpy as np
import pymc as pm
import pytest
from numpy.random import SeedSequence

import harness
from harness.errors import InputError
from harness.methods.peers.pymc_continuous import PymcContinuous
from harness.methods.registry import method_classes
from harness.problems.continuous.load import adopt, pose
from harness.problems.tasks import MARGINALS, Kind
from harness.running.budget import Budget
from harness.running.driver import drive
from harness.truth.continuous import find
from tests import latent_models

pytestmark = pytest.mark.filterwarnings(
    "ignore::pymc.exceptions.ImputationWarning", "ignore:invalid value encountered in cast"
)


@cache
def case(name):
    known = getattr(latent_models, name)()
    return known, adopt(known.model, name)


def true_values(known, quantities):
    """Return the enumerated answer in the quantities' order, with NaN where it has none."""
    table = {(name, "mean"): mean for name, mean in known.means.items()} | known.probabilities
    table |= {(name, "variance"): variance for name, variance in known.variances.items()}
    pairs = zip(quantities.variable, quantities.state, strict=True)
    values = np.array([table.get((quantities.variables[at], state), np.nan) for at, state in pairs])
    assert np.isfinite(values).sum() == len(table)
    return values


@pytest.mark.parametrize(
    ("name", "method", "samples"),
    [
        ("change_point", "quadrature", 60_000),
        ("change_point", "metropolis-hastings", 20_000),
        ("mixture", "sequential-monte-carlo", 20_000),
        ("mixture", "metropolis-within-gibbs", 16_000),
        ("only_discrete", "auto", 20_000),
        ("only_discrete", "metropolis-within-gibbs", 16_000),
        ("spike_and_slab", "auto", 16_000),
        ("hidden_chain", "auto", 16_000),
        ("thinned_counts", "auto", 16_000),
    ],
)
def test_an_answer_matches_enumeration(name, method, samples):
    known, model = case(name)
    answer = harness.query(model, method=method, samples=samples, check=False)
    estimate, quantities = answer.estimate, answer.problem.quantities
    scores = (estimate.values - true_values(known, quantities)) / estimate.standard_errors
    assert not estimate.doubts
    assert np.nanmax(np.abs(scores)) < 5
    for variable, variance in known.variances.items():
        assert abs(answer.means[variable] - known.means[variable]) < 0.08 * variance**0.5 + 1e-3
    if answer.log_evidence is not None:
        gap = abs(answer.log_evidence - known.log_evidence)
        assert gap < 5 * answer.log_evidence_standard_error < 0.1


def test_the_draws_are_joint_draws_of_whole_numbers():
    answer = harness.query(case("mixture")[1], samples=4000, method="importance", check=False)
    draws = answer.to_arviz().posterior
    assert np.isin(draws["z"], (0, 1)).all()
    assert (draws["z"].values.sum(axis=-1) == draws["total"].values).all()
    assert set(answer.to_dict()["marginals"]["z[3]"]) == {"0", "1"}


def test_the_truth_matches_enumeration(monkeypatch):
    monkeypatch.setattr("harness.truth.real.quadrature.LATENT_DRAWS", 2**16)
    monkeypatch.setattr("harness.truth.real.quadrature.POINTS", {1: (2**13,)})
    known, model = case("only_discrete")
    problem = pose(model)
    truth = find(problem, 60)
    errors = (truth.values - true_values(known, problem.quantities)) / truth.scales
    assert np.nanmax(np.abs(errors)) < truth.precision < 0.02
    assert truth.log_evidence == pytest.approx(known.log_evidence)


def test_pymcs_compound_step_matches_the_closed_form():
    known, model = case("thinned_counts")
    estimate = drive(PymcContinuous(), pose(model), Budget(samples=8000), SeedSequence(0))
    means = estimate.values[np.equal(pose(model).quantities.state, "mean")]
    for variable, mean in zip(model.variables, means, strict=True):
        assert abs(mean - known.means[variable]) < 0.2 * known.variances[variable] ** 0.5


def test_no_method_takes_a_kept_latent_for_a_real_number():
    problem = pose(case("thinned_counts")[1])
    serving = {
        one.name for one in method_classes(Kind.DENSITY, MARGINALS) if not one().declines(problem)
    }
    assert serving == {"auto", "metropolis-within-gibbs", "pymc"}
    with pytest.raises(InputError, match="the discrete 'n'"):
        harness.query(problem.model, method="hamiltonian")


@pytest.mark.parametrize("name", ["mixture", "thinned_counts"])
def test_map_is_refused(name):
    with pytest.raises(InputError, match="is discrete"):
        harness.query(case(name)[1], task="map")


def test_latents_that_cannot_change_alone_are_doubted():
    with pm.Model() as model:
        counts = pm.Poisson("counts", 3, shape=2)
        pm.Potential("total", pm.math.switch(pm.math.eq(counts.sum(), 6), 0, -np.inf))
    answer = harness.query(model, samples=1000, chains=1, method="metropolis-within-gibbs")
    assert "could never change alone" in " ".join(answer.warnings) and not answer.reliable


def test_a_start_is_taken_for_latents_and_real_variables_alike():
    model = case("change_point")[0].model

    def first_draws(**initial):
        options = {"method": "metropolis-within-gibbs", "chains": 8, "burn_in": 0, "check": False}
        answer = harness.query(model, samples=16, initial=initial, **options)
        return answer.to_arviz().posterior["early"].to_numpy()

    assert first_draws(early=500, switch=1901).max() == pytest.approx(500)
    with pytest.raises(InputError, match="initial"):
        first_draws(switch=1901.5)
