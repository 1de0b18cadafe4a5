import json

import numpy as np
import pandas as pd
import pytest

import harness

WET = {"Sprinkler": True, "WetGrass": "true"}


def test_marginals_and_draws_come_by_the_models_own_names():
    answer = harness.query("sprinkler", evidence=WET, method="gibbs", samples=2e4, seed=1, chains=4)
    rain = answer.marginals.loc["Rain", "true"]
    assert abs(rain["probability"] - 0.0891 / 0.2781) < 5 * rain["standard_error"] < 0.05
    draws = answer.to_arviz().posterior["Rain"].sel({"Rain state": "true"})
    assert draws.sizes["chain"] == 4
    assert float(draws.mean()) == pytest.approx(0.32, abs=0.05)


def test_a_question_may_be_put_in_pandas_and_numpy_objects():
    soft = {"xray": {"yes": 0.8, "no": 0.1}}
    plain = harness.query("asia", soft, variables=["lung", "tub"]).marginals
    for likelihoods in (pd.Series({"no": 0.1, "yes": 0.8}), np.array([0.8, 0.1])):
        for variables in (pd.Index(["lung", "tub"]), np.array(["tub", "lung"])):
            found = harness.query("asia", {"xray": likelihoods}, variables=variables)
            assert found.marginals.equals(plain)
    row = pd.DataFrame([WET]).iloc[0]
    assert harness.query("sprinkler", row).log_evidence == pytest.approx(np.log(0.2781))
    for wrong in ("Rain=true", ["Rain"], 3):
        with pytest.raises(harness.InputError, match="evidence maps variables to states"):
            harness.query("sprinkler", wrong)


@pytest.mark.parametrize("method", ["likelihood-weighting", "annealed-importance"])
def test_threads_beyond_the_cores_do_not_multiply_the_work_of_a_timed_run(method, monkeypatch):
    monkeypatch.setattr("harness.running.driver.cores", lambda: 1)
    one, many = (
        harness.query("asia", method=method, seconds=1e-9, threads=threads) for threads in (1, 1000)
    )
    assert many.samples == one.samples


def test_an_exact_answer_says_that_it_has_no_draws():
    with pytest.raises(harness.HarnessError, match="kept no draws"):
        harness.query("sprinkler").to_arviz()


def test_a_question_with_every_variable_observed_has_an_empty_answer():
    answer = harness.query("sprinkler", WET | {"Rain": "true", "Cloudy": "true"})
    assert answer.to_dict()["marginals"] == {}
    assert answer.log_evidence == pytest.approx(-3.228926, abs=1e-6)  # ln(.5 × .1 × .8 × .99)


def test_a_continuous_answer_has_means_in_place_of_marginals():
    answer = harness.query("gaussian", method="inverse-cdf", samples=1e4)
    printed = json.loads(json.dumps(answer.to_dict(), allow_nan=False))
    assert "marginals" not in printed
    assert printed["means"].keys() == printed["variances"].keys() == answer.standard_errors.keys()
    ((name, mean),) = printed["means"].items()
    assert abs(mean) < 4 * printed["standard_errors"][name] < 0.05


def test_a_function_is_run_in_a_worker():
    def sampler(model, evidence, samples, rng):
        import os

        import pandas as pd

        assert os.environ["NUMBA_NUM_THREADS"] == "1"
        return pd.DataFrame({"Cloudy": "true", "Rain": ["true", "false"] * (samples // 2)})

    answer = harness.query("sprinkler", WET, method=sampler, samples=1000)
    assert answer.marginals.loc[("Rain", "true"), "probability"] == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("method", ["exact", "auto", "simulated-annealing"])
def test_a_variable_of_a_map_query_is_its_part_of_the_joint_optimum(method, tmp_path):
    # The best pair has the first variable at 0, though its own likeliest state is 1.
    (model := tmp_path / "pair.uai").write_text("MARKOV 2  2 2  1  2 0 1  4  0.5 4 3 3")
    asked = {"task": "map", "method": method, "samples": 1000}
    answer, whole = harness.query(model, variables=["0"], **asked), harness.query(model, **asked)
    assert answer.map == answer.to_dict()["map"] == {"0": "0"}
    assert answer.map_log_value == pytest.approx(np.log(4))
    assert str(answer).split("\n\n")[1].split() == ["variable", "state", "0", "0"]
    for text in (str(answer), answer.to_dict()["warnings"][-1]):
        assert "not marginal MAP" in text
        assert ("joint optimum" in text) == answer.exact
    assert whole.map == {"0": "0", "1": "1"}
    assert "marginal MAP" not in str(whole) + str(whole.warnings)


def test_a_variable_of_a_mode_is_its_part_of_the_joint_mode():
    law = {"mean": [1.0, -2.0], "covariance": [[1, 0.5], [0.5, 1]]}
    _, second = harness.query(law, task="map", samples=2000).map
    answer = harness.query(law, task="map", samples=2000, variables=[second])
    assert answer.map == {second: pytest.approx(-2, abs=1e-3)}
    assert answer.map_log_value == pytest.approx(-np.log(2 * np.pi * 0.75**0.5), abs=1e-5)
    assert len(str(answer).split("\n\n")[1].splitlines()) == 2
    assert "not marginal MAP" in str(answer)


def test_a_study_of_one_variable_scores_the_whole_assignment(tmp_path):
    (model := tmp_path / "pair.uai").write_text("MARKOV 2  2 2  1  2 0 1  4  0.5 4 3 3")
    asked = {"task": "map", "variables": ["0"], "methods": ["exact"], "samples": 1}
    summary = harness.compare(model, **asked, out=tmp_path / "out", jobs=1).summary
    assert summary["map_log_value"].item() == pytest.approx(np.log(4))
    assert summary["map_gap"].item() == 0


def test_explanations_have_the_probabilities_of_the_joint():
    question = {"evidence": {"xray": "yes"}, "variables": ["lung", "tub"]}
    best = harness.query("asia", task="marginal-map", top=4, **question)
    cells = harness.query("asia", task="joint", **question).joint["probability"]
    found = [np.exp(each["map_log_value"] - best.log_evidence) for each in best.explanations]
    assert found == pytest.approx(sorted(cells, reverse=True))
    assert f"{cells.max():.6g}" in str(best)
