"""The truth for marginal MAP and for lists, the files that go with it, and the scores."""

import numpy as np
import pytest
from pytest import approx

from harness.errors import InputError, NoAnswer
from harness.estimate import Estimate, Explanation
from harness.problems.discrete.explanations import log_values_of, map_gap
from harness.problems.formats.writing import uai_text
from harness.problems.load import load_problem
from harness.problems.tasks import MAP, MARGINAL_MAP
from harness.truth import explanations
from harness.truth.finder import find_truth
from tests.methods.discrete.decoding.models import grid
from tests.methods.discrete.decoding.test_explanations import seeded, values_by_states


def here(function, *arguments, seconds, memory):
    return function(*arguments)


@pytest.mark.parametrize(("task", "top"), [(MARGINAL_MAP, 1), (MARGINAL_MAP, 6), (MAP, 6)], ids=str)
def test_pgmpy_gives_what_brute_force_does(task, top):
    for seed in range(12):
        problem = seeded(seed, task, top)
        truth = find_truth(problem, call=here).truth
        assert truth.origin == "pgmpy, confirmed by exact"
        assert log_values_of(truth) == approx(
            sorted(values_by_states(problem).values())[::-1][:top]
        )


@pytest.fixture
def model(tmp_path):
    path = tmp_path / "grid.uai"
    path.write_text(uai_text(grid(2, 3).model))
    (tmp_path / "grid.uai.query").write_text("2 4 1\n")
    return path


def test_a_query_file_names_the_variables_unless_they_are_given(model):
    assert load_problem(model, task="marginal-map").wanted == (1, 4)
    assert load_problem(model, task="marginal-map", variables=["x0"]).wanted == (0,)
    assert load_problem(model, task="map").wanted is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2 1 1", "listed twice"),
        ("1 6", "from 0 to 5"),
        ("3 1 2", "ends"),
        ("1 1 2", "more numbers"),
    ],
)
def test_a_faulty_query_file_is_refused_with_its_cause(model, text, cause):
    model.with_name("grid.uai.query").write_text(text)
    with pytest.raises(InputError, match=f"grid.uai.query.*{cause}"):
        load_problem(model, task="marginal-map")


def test_a_published_solution_stands_in_for_its_own_query_with_a_computed_value(model, monkeypatch):
    def fail(*_):
        raise NoAnswer("it ran out of time")

    monkeypatch.setattr(explanations, "_answer", fail)
    model.with_name("grid.uai.MMAP").write_text("MMAP\n2 4 0 1 1\n")
    problem = load_problem(model, task="marginal-map")
    truth = find_truth(problem, call=here).truth
    assert truth.origin.startswith("published solution grid.uai.MMAP")
    assert truth.map_log_value == approx(values_by_states(problem)[1, 0])
    other = load_problem(model, task="marginal-map", variables=["x0", "x1"])
    assert find_truth(other, call=here).truth is None


def test_a_list_is_scored_by_its_largest_gap():
    def listing(*values):
        found = tuple(Explanation(np.zeros(1), value) for value in values)
        return Estimate(map_log_value=values[0], explanations=found)

    truth = listing(-1, -2, -3)
    gaps = [map_gap(listing(*each), truth) for each in [(-1, -2, -3), (-1, -3, -3.5), (-1, -2)]]
    assert gaps == [0, 1, np.inf]
