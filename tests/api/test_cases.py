import csv
import json
from math import log

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from harness import InputError, query
from harness.api import cases as batches
from harness.errors import HarnessError
from harness.methods.discrete.exact import many_cases
from harness.problems.discrete.model import bayesian_network
from harness.problems.discrete.problem import pose
from tests.cli.test_commands import harness  # noqa: F401
from tests.support import enumerate_model, random_model

ASIA = "id,smoke,tub,either\n1,yes,,\n2,,yes,no\n3,maybe,,\n4,no,,yes\n"


def random_cases(rng, model, columns, count):
    """The first column has no blank. Some cases are impossible, if the model has zeros."""
    cells = {}
    for place, variable in enumerate(columns):
        states = rng.choice(model.states[variable], count)
        cells[model.variables[variable]] = np.where(
            rng.random(count) < 0.5 * bool(place), "", states
        )
    return pd.DataFrame(cells)


@pytest.fixture(params=["lanes", "turns", "alone"])
def route(request, monkeypatch):
    if request.param != "lanes":
        monkeypatch.setattr(many_cases, "MAX_LANE_ENTRIES", 0)
    if request.param != "turns":
        monkeypatch.setattr(many_cases, "MAX_ENTRIES", 0.5)
        monkeypatch.setattr(many_cases, "SEARCH_GAIN", 1e7)
    return request.param


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("seed", range(12))
def test_cases_match_brute_force(seed, directed, route):
    rng = np.random.default_rng(seed)
    model = random_model(rng, directed=directed, size=7, zeros=0.3 * (seed % 2))
    soft, hard, *columns = rng.permutation(7)[: rng.integers(3, 8)].tolist()
    assignments, log_values = enumerate_model(pose(model))
    evidence, weights = {}, np.exp(log_values)
    if seed % 3:
        likelihoods = rng.uniform(0.1, 2, len(model.states[soft]))
        state = assignments[weights.argmax(), hard]
        weights *= likelihoods[assignments[:, soft]] * (assignments[:, hard] == state)
        evidence = {f"x{soft}": list(likelihoods), f"x{hard}": f"s{state}"}
    wanted = [f"x{columns[-1]}", f"x{soft}"] if seed % 4 == 0 else None
    cases = random_cases(rng, model, columns, 12 if route == "alone" else 270)
    answers = query(model, evidence, cases=cases, variables=wanted)

    labels = [(int(name[1:]), int(state[1:])) for name, state in answers.probabilities.columns]
    indicators = np.array([assignments[:, variable] == state for variable, state in labels])
    found, impossible = answers.probabilities.to_numpy(), []
    for case, row in enumerate(cases.to_dict("records")):
        fits = [assignments[:, int(v[1:])] == int(s[1:]) for v, s in row.items() if s]
        kept = weights * np.all(fits, axis=0)
        if kept.sum():
            assert_allclose(found[case], indicators @ kept / kept.sum(), atol=1e-12)
            assert_allclose(answers.log_evidence[case], log(kept.sum()), atol=1e-11)
        else:
            impossible.append(case)
    assert [fault.case for fault in answers.faults] == impossible
    assert np.isnan(found[impossible]).all()
    assert len(impossible) == len(cases) or answers.exact


def test_hundreds_of_observations_do_not_underflow(route):
    """Half the signs say yes and half no, each with odds of a million, and one breaks the tie."""
    count, rare = 601, 1e-6
    names, sign = [f"v{n}" for n in range(count + 1)], [[1 - rare, rare], [rare, 1 - rare]]
    tables = [[0.5, 0.5], *[sign] * count]
    model = bayesian_network("m", names, [["y", "n"]] * (count + 1), [[], *[[0]] * count], tables)
    row = ["y"] * 300 + ["n"] * 301
    cases = pd.DataFrame([row, [""] * count, [*row[:-1], ""]], columns=names[1:])
    answers = query(model, cases=cases, variables="v0")
    assert_allclose(answers.probabilities["v0", "y"], [rare, 0.5, 0.5], rtol=1e-9)
    tied = 300 * log(rare * (1 - rare))
    assert_allclose(answers.log_evidence, [tied + log(0.5), 0, tied])


def test_cases_that_observe_every_variable_have_only_a_log_evidence():
    cases = pd.DataFrame([["true"] * 4], columns=["Cloudy", "Sprinkler", "Rain", "WetGrass"])
    answers = query("sprinkler", cases=cases)
    assert_allclose(answers.log_evidence, [log(0.5 * 0.1 * 0.8 * 0.99)])
    assert (len(answers.marginals), answers[0]["marginals"]) == (0, {})


def test_noisy_max_nodes_are_answered_as_single_queries_answer_them():
    model = {"model": "diagnosis", "parameters": {"causes": 24, "findings": 1, "parents": 24}}
    cases = pd.DataFrame({"finding0": ["present", "absent"], "cause3": ["absent", None]})
    answers = query(**model, cases=cases)
    assert answers.problem.model.owners
    for case, row in cases.iterrows():
        single = query(**model, evidence=row.dropna()).marginals["probability"]
        assert answers.marginals.loc[case, "probability"].to_dict() == pytest.approx(dict(single))


def test_cases_that_are_answered_one_by_one_say_whether_they_are_exact():
    cases = pd.DataFrame({"xray": ["yes", None], "dysp": [None, "no"]})
    exact = query("asia", cases=cases, max_table=100)
    assert [len(block.cases) for block in exact.blocks] == [1, 1]
    sampled = query("asia", cases=cases, method="likelihood-weighting", samples=20_000)
    assert (exact.exact, sampled.exact) == (True, False)
    assert "2 approximate" in repr(sampled)
    assert sampled.summary["checked_by"].tolist() == ["exact"] * 2
    gaps = (sampled.marginals["probability"] - exact.marginals["probability"]).abs()
    assert 0 < (gaps / sampled.marginals["standard_error"]).max() < 5


def test_a_joint_is_found_for_each_case():
    cases = pd.DataFrame({"Cloudy": ["true", "false", "true"], "Rain": ["", "", "false"]})
    answers = query("sprinkler", cases=cases, task="joint", variables=["Sprinkler", "Rain"])
    expected = [np.outer([0.1, 0.9], [0.8, 0.2]).ravel(), np.outer([0.5, 0.5], [0.2, 0.8]).ravel()]
    assert_allclose(answers.probabilities, [*expected, [0, 0.1, 0, 0.9]])
    assert answers[1]["joint"][1]["states"] == {"Sprinkler": "true", "Rain": "false"}


def test_map_is_found_for_each_case():
    cases = pd.DataFrame({"xray": ["yes", None], "dysp": ["yes", "no"]})
    found = query("asia", cases=cases, task="map").to_frame()
    for case, row in cases.iterrows():
        own = found[found["case"] == case].set_index("variable")["state"]
        assert own.to_dict() == query("asia", row.dropna(), task="map").map


@pytest.mark.parametrize(
    ("model", "evidence", "message"),
    [("asia", {"xray": "no"}, "both observe 'xray'"), ("nile", None, "need a discrete network")],
)
def test_refusals(model, evidence, message):
    with pytest.raises(InputError, match=message):
        query(model, evidence, cases=pd.DataFrame({"xray": ["yes"]}))


def test_the_command_answers_all_but_the_faulty_rows(harness, tmp_path):  # noqa: F811
    (tmp_path / "cases.csv").write_text(ASIA)
    status, _, err = harness("query", "asia", "--cases", "cases.csv", "--out", "answers.csv")
    assert status == 1
    assert "row 3 (case 1): the evidence is impossible" in err
    assert "row 4 (case 2): variable 'smoke' has no state 'maybe'" in err
    written = pd.read_csv("answers.csv")
    answers = query("asia", cases="cases.csv")
    pd.testing.assert_frame_equal(written, answers.to_frame(), check_dtype=False, check_exact=True)
    assert written["case"].tolist() == [0] * 14 + [3] * 12
    assert_allclose(pd.read_csv("answers.summary.csv")["log_evidence"][:2], [log(0.5), -np.inf])

    printed = harness("query", "asia", "--cases", "cases.csv").out
    assert printed == (tmp_path / "answers.csv").read_text()
    records = json.loads(harness("query", "asia", "--cases", "cases.csv", "--json").out)["cases"]
    assert records == answers.to_dict()["cases"]
    assert records[0]["marginals"]["lung"] == pytest.approx({"yes": 0.1, "no": 0.9})


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    states = [["@x", 'a,"b"\n'], ["y", "n"]]
    model = bayesian_network("m", ["=1+1", "b"], states, [[], []], [[0.5, 0.5]] * 2)
    cases = pd.DataFrame({"b": ["y", "z"]}, index=["=2", "=3"])
    answers = query(model, cases=cases, out=tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        assert [row[1:3] for row in csv.reader(file)][1:] == [
            ["'=1+1", "'@x"],
            ["'=1+1", states[0][1]],
        ]
    assert pd.read_csv(tmp_path / "out.summary.csv")["row"].tolist() == ["'=2", "'=3"]
    assert all(block.numbers is None for block in answers.blocks)
    with pytest.raises(HarnessError, match="went to `out`"):
        answers.to_frame()


@pytest.mark.parametrize("out", ["a.summary.csv", "link.csv", "a.csv", "seen.json"])
def test_no_input_is_overwritten(tmp_path, out):
    (cases := tmp_path / "a.summary.csv").write_text(ASIA)
    (tmp_path / "link.csv").symlink_to(cases)
    (seen := tmp_path / "seen.json").write_text('{"asia": "yes"}')
    with pytest.raises(InputError, match="is an input"):
        query("asia", cases=cases, evidence_file=seen, out=tmp_path / out)
    assert cases.read_text() == ASIA


def test_an_interruption_leaves_the_earlier_file(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    (out := tmp_path / "answers.csv").write_text("earlier")
    monkeypatch.setattr(batches.Progress, "reach", interrupt)
    with pytest.raises(KeyboardInterrupt):
        query("asia", cases=pd.DataFrame({"xray": ["yes"]}), out=out)
    assert [(path, path.read_text()) for path in tmp_path.iterdir()] == [(out, "earlier")]
