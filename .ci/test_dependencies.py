"""Each dependency does its job once. `.ci/run` runs this on the lowest allowed versions."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import harness

WET = {"Sprinkler": "true", "WetGrass": "true"}
RAIN = 0.0891 / 0.2781  # given WET, by hand
STUDY = """
problems:
  - {model: sprinkler, evidence: {Sprinkler: true, WetGrass: true}}
methods: [likelihood-weighting, pyagrum-gibbs]
budget: {samples: 4000}
replicates: 2
"""


def command(folder, *words, status=0):
    typed = [sys.executable, "-m", "harness", *words]
    done = subprocess.run(typed, cwd=folder, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr * bool(status)


def test_the_command_line(tmp_path):
    assert "--evidence-file" in command(tmp_path, "query", "--help")
    assert "Missing argument" in command(tmp_path, "query", status=2)
    assert "gaussian-field" in command(tmp_path, "list", "problems")
    assert "size" in command(tmp_path, "query", "ising", "--param", "size=x", status=2)
    evidence = "-e", "Sprinkler=true", "-e", "WetGrass=true"
    shown = command(
        tmp_path, "query", "sprinkler", *evidence, "--method", "pyagrum-exact", "--json"
    )
    assert json.loads(shown)["marginals"]["Rain"]["true"] == pytest.approx(RAIN)


def test_a_config_runs_on_dask_against_pgmpys_truth_and_gets_a_report(tmp_path):
    from distributed import LocalCluster

    (tmp_path / "study.yaml").write_text(STUDY)
    with LocalCluster(
        n_workers=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        local_directory=str(tmp_path),
    ) as cluster:
        address = cluster.scheduler_address
        command(tmp_path, "run", "study.yaml", "--out", "out", "--scheduler", address)
    assert set(pd.read_csv(tmp_path / "out/trials.csv")["status"]) == {"ok"}
    assert np.isclose(pd.read_csv(tmp_path / "out/quantities.csv")["truth"], RAIN).any()
    page = (tmp_path / "out/report.html").read_text()
    assert "pgmpy" in page and "vegaEmbed" in page
    command(tmp_path, "export", "out", "--out", "paper")
    assert any(tmp_path.glob("paper/*.pdf"))


@pytest.mark.parametrize(
    "method", ["integer-program", "linear-relaxation", "toulbar2", "dwave-simulated-annealing"]
)
def test_a_solver_aligns_an_attractive_grid(method):
    grid = {"size": 3, "coupling": 1, "field": 0.01}
    answer = harness.query("ising", parameters=grid, task="map", method=method, samples=1000)
    assert answer.map_log_value == pytest.approx(12, abs=0.2)  # one for each edge


@pytest.mark.parametrize("method", ["pymc", "nutpie", "emcee"])
def test_a_sampler_finds_a_conjugate_posterior(method):
    import pymc as pm

    with pm.Model() as model:
        pm.Binomial("seen", 20, pm.Beta("theta", 2, 2), observed=7)
    answer = harness.query(model, method=method, samples=8000)
    assert answer.means["theta"] == pytest.approx(9 / 24, abs=0.03)


def test_arviz_takes_the_draws():
    import arviz

    draws = harness.query("gaussian", samples=4000).to_arviz()
    assert float(arviz.ess(draws)["x"]) > 2000


def test_a_fit_is_read_from_netcdf(tmp_path):
    harness.query("gaussian", samples=4000).to_arviz().to_netcdf(tmp_path / "fit.nc")
    assert harness.check("gaussian", tmp_path / "fit.nc").passed


def test_statsmodels_holds_the_nile():
    from harness.problems.sequential.linear import nile

    assert nile().observations[[0, -1]].tolist() == [1120, 740]


def test_scikit_learn_finds_an_odds_ratio():
    rows = [(0, 0)] * 40 + [(0, 1)] * 10 + [(1, 0)] * 20 + [(1, 1)] * 30
    fitted = harness.fit(
        "a-b", pd.DataFrame(rows, columns=["a", "b"]), method="sklearn-logistic-regression"
    )
    assert fitted.parameters["value"].iloc[-1] == pytest.approx(np.log(6), abs=0.01)


def test_the_sat_solver_and_the_counter(tmp_path):
    """Three variables of three states must all differ, which they can in six ways."""
    differ = "9 0 1 1 1 0 1 1 1 0 " * 3
    (tmp_path / "all.uai").write_text(f"MARKOV 3 3 3 3 3 2 0 1 2 0 2 2 1 2 {differ}")
    shown = command(tmp_path, "query", "all.uai", "--method", "model-counting", "--json")
    assert json.loads(shown)["log_evidence"] == pytest.approx(np.log(6))
