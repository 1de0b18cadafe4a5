import json
import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import harness
from harness.errors import InputError
from harness.methods.users.answers import estimate_of
from harness.problems.arrays import labelled
from harness.problems.continuous.summaries import asked_among
from harness.problems.load import load_problem

SCHOOLS, DAYS = ["Choate", "St. Paul's, NH", "B [new]"], pd.date_range("2024-02-28", periods=2)
MEANS = np.arange(6.0).reshape(3, 2)


@pytest.mark.parametrize(
    ("coords", "labels"),
    [
        (np.array(["a", "b"]), ["a", "b"]),
        ([2020, 2021], ["2020", "2021"]),
        (np.array([0.5, 1.5], np.float32), ["0.5", "1.5"]),
        ([0, 1], ["0", "1"]),
        ([1, 2], ["d=1", "d=2"]),
        (["1", "0"], ["d=1", "d=0"]),
        (["a", "a"], ["0", "1"]),
        (["a", "b", "c"], ["0", "1"]),
        (DAYS, ["2024-02-28", "2024-02-29"]),
        (DAYS.to_numpy() + np.timedelta64(1, "h"), ["2024-02-28T01:00:00", "2024-02-29T01:00:00"]),
        ([DAYS[0], pd.NaT], ["2024-02-28", "NaT"]),
        (pd.MultiIndex.from_product([["a"], [3, 4]]), ["(a,3)", "(a,4)"]),
    ],
)
def test_entries_go_by_their_labels_and_a_position_keeps_its_meaning(coords, labels):
    names = pickle.loads(pickle.dumps(labelled("x", (2,), ["d"], {"d": tuple(coords)})))
    assert names == tuple(f"x[{label}]" for label in labels)
    for at, name in enumerate(names):
        for typed in (str(name), f"x[{at}]"):
            assert np.flatnonzero(asked_among(names, [typed], "m")).tolist() == [at]


def test_labels_that_run_together_give_way_to_positions():
    names = labelled("x", (2, 2), "de", {"d": ["a", "a,b"], "e": ["b,c", "c"]})
    assert names == ("x[0,0]", "x[0,1]", "x[1,0]", "x[1,1]")


@pytest.fixture(scope="module")
def model():
    with pm.Model(coords={"school": SCHOOLS, "day": DAYS}) as built:
        pm.Normal("theta", MEANS, 0.1, dims=("school", "day"))
        pm.Normal("pair", 0, 1, dims=("day", "day"))
        pm.Normal("plain", [7, 8], 0.1)
    return built


def test_an_answer_and_its_draws_have_the_users_names(model):
    functions = {
        "whole": lambda x: x["theta"][:, 2, 1],
        "by label": lambda x: x["theta[B [new],2024-02-29]"],
        "by position": lambda x: x["theta[2,1]"],
    }
    answer = harness.query(
        model, method="importance", samples=4000, expectations=functions, check=False
    )
    found = json.loads(json.dumps(answer.to_dict()))
    assert found["means"]["theta[St. Paul's, NH,2024-02-28]"] == pytest.approx(2, abs=0.02)
    assert "theta[1,0]" not in found["means"] and "theta[Choate,2024-02-29]" in repr(answer)
    assert answer.means["theta[1,0]"] == answer.means["theta[St. Paul's, NH,2024-02-28]"]
    assert_allclose(list(found["expectations"].values()), 5, atol=0.02)
    draws = answer.to_arviz().posterior
    assert list(draws.data_vars) == ["theta", "pair", "plain"]
    assert draws["theta"].dims == ("chain", "draw", "school", "day")
    assert_allclose(draws["theta"].mean(("chain", "draw")), MEANS, atol=0.02)
    assert_allclose(draws["theta"].sel(school="Choate", day="2024-02-29").mean(), 1, atol=0.02)
    assert draws["plain"].shape[2:] == (2,)


def test_every_spelling_of_a_name_is_taken(model):
    typed = ["theta[choate, 2024-02-29]", "theta[2, 0]", "theta[school=B [new],day=2024-02-29]"]
    problem = load_problem(model, variables=typed)
    assert np.flatnonzero(problem.asked).tolist() == [1, 4, 5]
    values = estimate_of(problem, {"means": {"theta": MEANS}}).values
    assert_array_equal(values[::7][:6], MEANS.ravel())
    with pytest.raises(InputError, match=r"Did you mean 'theta\[Choate,2024-02-28\]'"):
        asked_among(problem.model.variables, ["theta[Choat,2024-02-28]"], "m")
