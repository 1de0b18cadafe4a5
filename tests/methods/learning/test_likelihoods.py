from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.random import SeedSequence
from numpy.testing import assert_allclose, assert_array_equal

from harness.diagnostics.codes import Code
from harness.errors import Declined, NoAnswer
from harness.methods.learning import contexts, likelihood, linear
from harness.methods.learning.maximum_likelihood import MaximumLikelihood
from harness.methods.learning.pseudo_likelihood import PseudoLikelihood
from harness.methods.peers.sklearn_logistic import SklearnLogisticRegression
from harness.problems.learning.problem import Dataset
from harness.problems.learning.structure import Structure
from harness.problems.load import load_problem
from harness.running.budget import Budget
from harness.truth import blinding
from harness.truth.blinding import blinded, draw_data
from harness.truth.finder import find_truth
from tests.methods.learning import models
from tests.support import answer

BY_ROW = {
    PseudoLikelihood: models.pseudo_likelihood_by_row,
    MaximumLikelihood: models.likelihood_by_row,
}
each_learner = pytest.mark.parametrize("learner", BY_ROW)


def grid(model="ising", **parameters):
    return load_problem(model, task="learning", parameters=parameters)


def fitted(method, problem, seed=0):
    return answer(method, blinded(problem, seed), seed, samples=1000)


@each_learner
@pytest.mark.parametrize("seed", range(6))
def test_value_and_gradient_match_brute_force_and_finite_differences(learner, seed):
    data = models.dataset(seed)
    point = np.random.default_rng(seed).normal(size=data.structure.parameter_count)
    value, gradient = learner().objective(data, Budget(seconds=10)).evaluate(point)

    def total(parameters):
        return BY_ROW[learner](data, parameters).sum()

    assert value == pytest.approx(total(point))
    assert_allclose(gradient, models.differences(total, point), atol=1e-5)


@each_learner
@pytest.mark.parametrize("penalty", [0.0, 5.0])
def test_the_fit_is_the_top_and_its_errors_are_the_sandwich(learner, penalty):
    # With half its edges the structure is wrong, which the sandwich must withstand.
    whole = draw_data(grid("potts", size=2, states=3, rows=1500), SeedSequence(0))
    structure = Structure.of(whole.structure.variables, whole.structure.states, [(0, 1), (1, 3)])
    data = replace(whole, structure=structure)
    found = fitted(learner(penalty=penalty), data)

    def scores(point):
        return models.differences(lambda at: BY_ROW[learner](data, at), point, 1e-4)

    hessian = models.differences(lambda at: scores(at).sum(1), found.values, 1e-3)
    bread = np.linalg.inv(penalty * np.eye(len(hessian)) - hessian)
    sandwich = bread @ (data.rows * np.cov(scores(found.values))) @ bread
    assert found.reliable
    assert_allclose(scores(found.values).sum(1), penalty * found.values, atol=1e-3)
    assert_allclose(found.standard_errors, np.sqrt(np.diag(sandwich)), rtol=1e-4)


def test_the_error_falls_as_the_root_of_the_rows_and_the_intervals_cover():
    errors, held = [], []
    for rows in (500, 8000):
        problem = grid(size=3, coupling=0.3, rows=rows)
        truth = find_truth(problem).truth.values
        fits = [fitted(PseudoLikelihood(), problem, seed) for seed in range(60)]
        errors.append(np.sqrt(np.mean([(fit.values - truth) ** 2 for fit in fits])))
        held += [np.mean((fit.intervals[0] < truth) & (truth < fit.intervals[1])) for fit in fits]
    assert errors[0] / errors[1] == pytest.approx(4, rel=0.12)
    assert abs(np.mean(held) - 0.95) < 3.5 * np.std(held) / np.sqrt(len(held))


def test_the_paths_for_large_models_agree_with_those_for_small(monkeypatch):
    problem = grid("potts", size=3, rows=3000)
    small = fitted(PseudoLikelihood(), problem)
    monkeypatch.setattr(contexts, "MAX_DENSE", 0)
    assert_allclose(fitted(PseudoLikelihood(), problem).intervals, small.intervals, atol=1e-4)
    monkeypatch.setattr(likelihood, "SCORE_CELLS", 1000)
    large = fitted(PseudoLikelihood(), problem)
    assert_allclose(large.values, small.values, atol=1e-8)
    assert_allclose(large.standard_errors, small.standard_errors, rtol=4 / np.sqrt(2 * 100))
    assert "100 groups" in large.notes[0]


@pytest.mark.parametrize("seed", range(3))
def test_the_implicit_hessian_is_the_dense_one(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    structure = Structure.of("abc", [range(7), range(5), range(6)], [(0, 1), (1, 2), (0, 2)])
    found = contexts.Contexts(
        Dataset.of(structure, rng.integers(5, size=(3, 80))), Budget(seconds=1)
    )
    probabilities = rng.random(len(found.counts))
    probabilities /= np.bincount(found.context, probabilities)[found.context]
    dense = found.covariance(probabilities)
    monkeypatch.setattr(contexts, "MAX_DENSE", 0)
    monkeypatch.setattr(contexts, "MAX_HESSIAN_ENTRIES", 0)
    monkeypatch.setattr(contexts, "MAX_PRODUCT_CELLS", 5000)
    times, diagonal = found.covariance(probabilities)
    assert_allclose(times(np.eye(len(dense))), dense, atol=1e-12)
    assert_allclose(diagonal, np.diag(dense), atol=1e-12)


def test_rows_drawn_in_blocks_are_not_repeated(monkeypatch):
    monkeypatch.setattr(blinding, "MAX_DRAWN_CELLS", 36 * 50)
    problem = load_problem(
        "ising", task="learning", parameters={"size": 6, "rows": 170, "coupling": 0}
    )
    columns = draw_data(problem, np.random.SeedSequence(0)).columns
    assert np.unique(columns, axis=1).shape == (36, 170)


def test_a_hub_with_more_contexts_than_any_integer_holds():
    rng = np.random.default_rng(0)
    hub = rng.integers(2, size=4000)
    columns = np.vstack((hub, hub ^ (rng.random((70, 4000)) < 0.45)))
    names = [f"x{index}" for index in range(71)]
    structure = Structure.of(names, [("0", "1")] * 71, [(0, leaf) for leaf in range(1, 71)])
    found = fitted(PseudoLikelihood(), Dataset.of(structure, columns))
    scores = (found.values - 2 * np.log(0.55 / 0.45))[71:] / found.standard_errors[71:]
    assert found.reliable
    assert np.abs(scores).max() < 4


def binary(rows, scopes):
    names = list("abc")[: len(rows[0])]
    structure = Structure.of(names, [("0", "1")] * len(names), scopes)
    return Dataset.of(structure, np.repeat(rows, 100, axis=0).T)


@each_learner
def test_an_unseen_configuration_gives_a_finite_fit_that_says_so(learner):
    data = binary([(0, 0), (0, 1), (1, 0)], [(0, 1)])
    found = fitted(learner(), data)
    assert "(a = 1, b = 1) never occurs" in found.doubts[0]
    joint = np.exp(models.log_joint(data.structure, found.values))
    assert_allclose(joint.ravel(), [1 / 3, 1 / 3, 1 / 3, 0], atol=1 / data.rows)
    assert_array_equal(np.isnan(found.standard_errors), [False, False, True])


@each_learner
def test_a_fit_can_be_infinite_though_every_pair_of_states_occurs(learner):
    rows = [row for row in product((0, 1), repeat=3) if 0 < sum(row) < 3]
    found = fitted(learner(), binary(rows, [(0, 1), (1, 2), (0, 2)]))
    assert found.has_doubt(Code.NO_OPTIMUM) and "too few or too regular" in found.doubts[0]
    assert np.abs(found.values).max() < 10


def test_budgets_are_kept():
    with pytest.raises(NoAnswer, match="not finished in 2 samples"):
        answer(PseudoLikelihood(), blinded(grid(size=3, rows=500)), samples=2)
    structure = grid(size=40, rows=1).structure
    with pytest.raises(Declined, match="Try `pseudo-likelihood`"):
        answer(MaximumLikelihood(), Dataset.of(structure, np.zeros((1600, 1), int)), seconds=1)


@pytest.mark.parametrize("states", [2, 3])
def test_scikit_learn_agrees_on_one_edge_where_both_regressions_are_saturated(states):
    pytest.importorskip("sklearn")
    data = draw_data(grid("random-tree", size=2, states=states, rows=20_000), SeedSequence(1))
    ours, theirs = fitted(PseudoLikelihood(), data), fitted(SklearnLogisticRegression(), data)
    assert_allclose(theirs.values, ours.values, atol=0.02)


def test_sparse_factors_solve_as_dense_ones_do_and_refuse_a_singular_matrix():
    size, rng = 600, np.random.default_rng(0)
    chain = 2 * np.eye(size) - np.eye(size, k=1) - np.eye(size, k=-1)
    targets = rng.normal(size=(size, 70))
    solve = linear._by_sparse_factors(chain)
    assert_allclose(chain @ solve(targets), targets, atol=1e-8)
    assert_allclose(chain @ solve(targets[:, 0]), targets[:, 0], atol=1e-8)
    for corner in (1.0, 0.5):  # singular, and then indefinite
        chain[0, 0] = chain[-1, -1] = corner
        with pytest.raises(np.linalg.LinAlgError):
            linear.solver_of(chain, 0.0)
