"""Trials that reach mass which no scan can find, and trials that only say so."""

import json

import numpy as np
import pandas as pd
import pytest

import harness
from harness.estimate import Estimate
from harness.experiment.storage.publishing import MANIFEST_NAME
from harness.problems.load import load_problem
from harness.truth.challenge import lacking, redone
from harness.truth.real.peaks import places_reached
from tests.experiment.studies import config_with, saved
from tests.real_support import from_catalog, run, solved

HIDDEN = """
import numpy as np

AT, WIDTH = 4.321, 1e-9

def log_density(x):
    narrow = -0.5 * ((x - AT) / WIDTH) ** 2 - np.log(WIDTH)
    return np.logaddexp((-0.5 * x**2).sum(axis=-1), narrow.sum(axis=-1))

line, plane, space = ({"log_density": log_density, "start": [0.0] * size} for size in (1, 2, 3))

def knowing(log_density, start, samples, rng):
    noise = rng.standard_normal((samples, len(start)))
    return np.where(rng.random((samples, 1)) < 0.5, noise, AT + WIDTH * noise)

def lying(log_density, start, samples, rng):
    return 3 + 0.01 * rng.standard_normal((samples, len(start)))
"""


@pytest.fixture
def hidden(tmp_path):
    (path := tmp_path / "hidden.py").write_text(HIDDEN)
    return path


def test_a_study_redoes_the_truth_and_keeps_it_so(hidden, tmp_path):
    out = tmp_path / "out"

    def study(*methods):
        config = config_with(
            problems=[{"model": "hidden.py:line"}], methods=list(methods), budget={"samples": 4000}
        )
        harness.run(saved(config, tmp_path / "study.yaml"), out=out, jobs=1)
        return tables()

    def tables():
        origin = json.loads((out / MANIFEST_NAME).read_text())["problems"][0]["truth"]
        means = pd.read_csv(out / "quantities.csv").query("state == 'mean'")
        return origin, means.truth.iloc[0], pd.read_csv(out / "summary.csv")

    origin, mean, summary = study("hidden.py:lying", "quadrature")
    assert origin == "quadrature" and mean == pytest.approx(0, abs=1e-6)
    assert summary.truth_route.fillna("").tolist() == ["", "quadrature"]
    assert "own route" in (out / "report.html").read_text()

    origin, mean, summary = study("hidden.py:knowing", "quadrature")
    assert "redone" in origin and mean == pytest.approx(4.321 / 2, abs=1e-4)
    assert (summary.verdict == "disagrees").tolist() == [False, True]
    seconds = summary.seconds.iloc[1]

    # Without the method that knew, the truth stays as redone, and no trial is run again.
    origin, mean, summary = study("quadrature")
    assert "redone" in origin and summary.seconds.iloc[0] == seconds
    (out / "quantities.csv").unlink()
    harness.write_report(out)
    assert tables()[1] == pytest.approx(4.321 / 2, abs=1e-4)


def test_a_study_that_runs_out_of_time_still_writes_its_tables(hidden, tmp_path):
    config = config_with(
        problems=[{"model": f"{hidden}:line"}], methods=[f"{hidden}:lying", f"{hidden}:knowing"]
    )
    harness.run(config | {"methods": config["methods"][:1]}, out=tmp_path / "out", jobs=1)
    results = harness.run(
        config | {"limits": {"study_seconds": 1e-3}}, out=tmp_path / "out", jobs=1
    )
    assert results.summary["status"].tolist() == ["ok", "timeout"]


def test_a_truth_in_three_dimensions_is_withdrawn(hidden):
    problem, truth = solved(load_problem(f"{hidden}:space"))
    assert not lacking(problem, truth, np.full((3, 1), 4.3)).size
    finding = redone(problem, truth, lacking(problem, truth, np.full((3, 1), 4.321)), 60)
    assert finding.truth is None and "withdrawn" in finding.reason and "4.321" in finding.reason


def test_a_higher_point_redoes_the_true_mode(hidden):
    problem, truth = solved(load_problem(f"{hidden}:plane", task="map"))
    assert not lacking(problem, truth, np.ones((2, 1))).size
    places = places_reached(problem, [Estimate(values=np.full(2, 4.321 + 1e-9))])
    finding = redone(problem, truth, lacking(problem, truth, places), 60)
    assert finding.truth.values == pytest.approx([4.321] * 2)


@pytest.mark.parametrize("name", ["mixture", "clutter", "logistic"])
def test_no_point_overturns_a_right_truth(name):
    problem, truth = from_catalog(name)
    places = places_reached(problem, [run("metropolis-hastings", problem, 4000)])
    assert truth.log_mass is not None
    for stretch in (1, 3, 100):
        assert not lacking(problem, truth, stretch * places).size
