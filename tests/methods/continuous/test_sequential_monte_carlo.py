import numpy as np
import pytest
from numpy.random import SeedSequence
from scipy import stats

from harness.diagnostics.codes import Code
from harness.errors import Declined, NoAnswer
from harness.kernels.sampling.normals import LaneNoise
from harness.methods.continuous.laplace.mixture import MixtureComponent, MixtureFit
from harness.methods.continuous.smc.particles import Particles
from harness.methods.registry import make_method
from harness.problems.load import load_problem
from tests.real_support import assert_agrees, from_catalog, run
from tests.support import answer

SMC = "sequential-monte-carlo"
NARROW = {"components": 4, "narrowest": 0.1, "separation": 15.0}
# It fits no target below, so only right weights and moves can give the right answer.
POOR_FIT = MixtureFit(
    (
        MixtureComponent(np.array([1.0, 0.0]), np.array([[2.0, 0.0], [1.0, 1.0]]), 0.0),
        MixtureComponent(np.array([-1.0, 1.0]), 0.3 * np.eye(2), -1.0),
    ),
    4.0,
)


def standard_normal(points):
    return -0.5 * (points**2).sum(axis=0)


@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        ("mixture", {}),
        ("logistic", {"rows": 30, "columns": 2}),
        ("random-gaussian", {"dimension": 8, "condition": 100.0}),
        ("random-warped", {}),
        ("random-funnel", {"dimension": 3}),
        ("random-mixture", NARROW),
    ],
)
def test_it_agrees_with_the_truth_and_its_evidence(model, parameters):
    problem, truth = from_catalog(model, **parameters)
    estimate = run(SMC, problem, 200_000)
    assert estimate.log_evidence is not None
    assert_agrees(estimate, truth)


@pytest.mark.parametrize("step", [0.2, 1.0])
def test_a_move_leaves_the_target_unchanged(step):
    noise, count = LaneNoise(SeedSequence(0)), 40_000
    particles = Particles(standard_normal, POOR_FIT, noise, count)
    particles.points, particles.beta = (before := noise.normal(2, count)), 1.0
    particles.log_target = standard_normal(before)
    for _ in range(8):
        particles.move(POOR_FIT, step)
    assert (particles.points != before).mean() > 0.9
    assert all(stats.kstest(row, "norm").pvalue > 1e-3 for row in particles.points)


def test_tiny_islands_are_unbiased_for_the_integral():
    islands = 20_000
    particles = Particles(
        standard_normal, POOR_FIT, LaneNoise(SeedSequence(0)), 3 * islands, islands
    )
    for beta in (0.2, 0.6, 1.0):
        particles.reweight(beta)
        particles.resample()
        particles.move(POOR_FIT, 0.5)
    totals = np.exp(particles.log_weights[::3])
    assert totals.mean() == pytest.approx(2 * np.pi, abs=4 * stats.sem(totals))


def test_a_small_support_is_found_from_the_start():
    def box(x):
        return np.where((np.abs(x - 5) < 0.01).all(axis=1), 0.0, -np.inf)

    estimate = run(SMC, load_problem({"log_density": box, "start": [5.0] * 4}), 50_000)
    gap = estimate.log_evidence - 4 * np.log(0.02)
    assert estimate.reliable and abs(gap) < 4 * estimate.log_evidence_standard_error < 0.1


def test_a_start_in_a_corner_of_the_support_will_do():
    def exponentials(x):
        return np.where((x >= 0).all(axis=1), -x.sum(axis=1), -np.inf)

    estimate = run(SMC, load_problem({"log_density": exponentials, "start": [0.0] * 5}), 100_000)
    assert abs(estimate.log_evidence) < 4 * estimate.log_evidence_standard_error < 0.4


def test_auto_does_not_take_an_edge_of_the_support_for_modes():
    def half_normals(x):
        return np.where((x > 0).all(axis=1), -0.5 * ((x + 0.3) ** 2).sum(axis=1), -np.inf)

    estimate = run("auto", load_problem({"log_density": half_normals, "start": [1.0] * 3}), 10_000)
    assert estimate.answered_by != SMC


def test_a_ridge_is_not_taken_for_ever_more_modes():
    def shell(x):
        return -0.5 * ((np.linalg.norm(x, axis=1) - 5) / 0.3) ** 2

    estimate = run("auto", load_problem({"log_density": shell, "start": [1.0] * 3}), 30_000)
    assert not estimate.has_doubt(Code.MISSED_MASS)
    assert abs(estimate.values[0]) < 4 * estimate.standard_errors[0]


@pytest.mark.parametrize("seed", range(3))
def test_a_funnel_that_it_cannot_descend_is_doubted(seed):
    problem = load_problem("random-funnel", parameters={"dimension": 8, "spread": 3.0})
    estimate = run(SMC, problem, 20_000, seed)
    assert estimate.has_doubt(Code.HEAVY_WEIGHTS) or estimate.has_doubt(Code.LOW_ESS)


def test_more_modes_than_the_budget_can_find_are_doubted():
    many = {"components": 150, "separation": 100.0}
    assert not run(SMC, load_problem("random-mixture", parameters=many), 20_000).reliable


@pytest.mark.parametrize(("seconds", "refusal"), [(1e-4, Declined), (0.02, NoAnswer)])
def test_too_little_time_gives_no_numbers(seconds, refusal):
    problem = load_problem("random-gaussian", parameters={"dimension": 10})
    with pytest.raises(refusal, match="temper"):
        answer(make_method(SMC, problem.kind, problem.task), problem, seconds=seconds)


@pytest.mark.parametrize("seed", range(3))
def test_auto_weighs_modes_that_the_laplace_fit_misses(seed):
    problem, truth = from_catalog("random-mixture", **NARROW, seed=seed)
    estimate = run("auto", problem, 200_000)
    assert estimate.answered_by == SMC
    assert_agrees(estimate, truth)
    importance = run("importance", problem, 20_000)
    assert importance.log_evidence < -0.05  # the fit alone does miss some


@pytest.mark.parametrize("model", ["random-gaussian", "random-funnel"])
def test_auto_leaves_one_mode_to_the_chains(model):
    problem, truth = from_catalog(model)
    estimate = run("auto", problem, 60_000)
    assert estimate.answered_by in ("metropolis-hastings", "hamiltonian")
    assert_agrees(estimate, truth)
