from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose

from harness.diagnostics.codes import Code
from harness.methods.learning import regressions
from harness.methods.learning.dense_regressions import DenseRegressions
from harness.methods.learning.pseudo_likelihood import Conditionals, PseudoLikelihood
from harness.methods.learning.regressions import Regressions
from harness.problems.learning.problem import Dataset
from harness.problems.learning.structure import Structure
from harness.running.budget import Budget
from tests.methods.learning import models
from tests.support import answer


def correlated(states, rows, share_of_edges=1.0):
    rng, size = np.random.default_rng(0), len(states)
    scores = rng.normal(size=(size, rows)) + 0.7 * rng.normal(size=rows)
    columns = [
        np.digitize(row, np.linspace(-1.5, 1.5, k + 1)[1:-1])
        for row, k in zip(scores, states, strict=True)
    ]
    edges = [pair for pair in combinations(range(size), 2) if rng.random() < share_of_edges]
    names = [f"x{index}" for index in range(size)]
    structure = Structure.of(names, [list(map(str, range(k))) for k in states], edges)
    return Dataset.of(structure, np.array(columns))


@pytest.fixture(params=[Regressions, DenseRegressions])
def route(request):
    return request.param


def by_both_routes(monkeypatch, route, data, **options):
    for each in (route, Conditionals):
        monkeypatch.setattr(PseudoLikelihood, "objective", staticmethod(each))
        yield answer(PseudoLikelihood(**options), data, samples=5000)


def test_the_value_and_each_groups_score_match_brute_force(monkeypatch, route):
    monkeypatch.setattr(regressions, "MAX_BLOCK_ROWS", 16)
    data = correlated([2, 4, 1, 3, 2], 50, 0.7)
    point = np.random.default_rng(1).normal(size=data.structure.parameter_count)
    by_row = models.differences(lambda at: models.pseudo_likelihood_by_row(data, at), point)
    objective, rows = route(data, Budget(seconds=1)), np.arange(3, 50)
    value, gradient = objective.evaluate(point)
    assert value == pytest.approx(models.pseudo_likelihood_by_row(data, point).sum())
    assert_allclose(gradient, by_row.sum(axis=1), atol=1e-5)
    by_group = by_row[:, rows] @ np.eye(7)[rows % 7]
    assert_allclose(objective.scores(point, rows, rows % 7), by_group, atol=1e-5)


@pytest.mark.parametrize("max_dense", [0, 2000])
@pytest.mark.parametrize("penalty", [0.0, 300.0])
def test_the_fit_and_its_errors_are_those_from_the_contexts(monkeypatch, route, max_dense, penalty):
    monkeypatch.setattr(regressions, "MAX_DENSE", max_dense)
    data = correlated([2, 3, 2, 4, 1, 2, 3, 2], 2500, 0.8)
    found, counted = by_both_routes(monkeypatch, route, data, penalty=penalty)
    assert found.reliable
    assert_allclose(found.values, counted.values, atol=1e-6)
    assert_allclose(found.standard_errors, counted.standard_errors, rtol=1e-3)


@pytest.mark.parametrize("flaw", ["never alike", "copy", "constant", "few rows"])
def test_a_fit_with_no_maximum_says_so(monkeypatch, route, flaw):
    data = correlated([2] * 12, 6 if flaw == "few rows" else 5000)
    # Every pair of states still occurs, so only the ascent can notice.
    unlike = data.columns[0] ^ (data.columns[:3].sum(axis=0) % 3 == 0)
    first = {"never alike": unlike, "copy": data.columns[1], "constant": 0}
    data.columns[0] = first.get(flaw, data.columns[0])
    found, counted = by_both_routes(monkeypatch, route, data)
    assert found.has_doubt(Code.NO_OPTIMUM)
    assert_allclose(found.values, counted.values, atol=1e-4)
    assert_allclose(found.standard_errors, counted.standard_errors, rtol=1e-3)


@pytest.mark.parametrize(
    ("states", "share_of_edges", "chosen"),
    [
        ([2] * 20, 1, DenseRegressions),
        ([2] * 100, 0.1, Regressions),
        ([2] * 100, 0.03, Conditionals),
        ([2] * 5, 1, Conditionals),
        ([30] * 3, 1, Conditionals),
    ],
)
def test_the_route_suits_the_graph(states, share_of_edges, chosen):
    data = correlated(states, 1000, share_of_edges)
    assert type(PseudoLikelihood().objective(data, Budget(seconds=1))) is chosen


def test_errors_that_would_pass_the_memory_budget_are_left_out_with_a_note():
    found = answer(PseudoLikelihood(), correlated([4] * 12, 3000), samples=500, memory=3 * 2**20)
    assert found.standard_errors is None and "no room" in found.notes[0]
