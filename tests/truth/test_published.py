import json
import os
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import harness
from harness.errors import InputError
from harness.experiment.config.schema import read_config
from harness.problems.formats.posterior_summaries import read_summaries
from harness.problems.load import load_problem
from harness.truth.real.published import from_summaries

POSTERIOR = stats.beta(9, 15)  # of beta-bernoulli
ROW = {"mean": POSTERIOR.mean(), "sd": POSTERIOR.std(), "mcse_mean": POSTERIOR.std() / 1000}


def test_a_study_is_scored_against_the_file_as_it_is_now(tmp_path):
    file, options = tmp_path / "summary.csv", {"samples": 20_000, "progress": False, "jobs": 1}
    for shift, verdict in ((0, "agrees"), (0.3, "disagrees")):
        row = ROW | {"mean": ROW["mean"] + shift * ROW["sd"]}
        file.write_text(f",{','.join(row)}\ntheta,{','.join(map(str, row.values()))}\n")
        results = harness.compare(
            "beta-bernoulli", methods="inverse-cdf", reference=file, out=tmp_path / "out", **options
        )
        assert results.summary["verdict"].tolist() == [verdict]
        assert results.summary["max_error"].item() == pytest.approx(shift, abs=0.03)
    assert "summary.csv" in results.manifest["problems"][0]["truth"]
    assert "reference: ../summary.csv" in (tmp_path / "out" / "config.yaml").read_text()


def test_its_precision_is_three_of_its_largest_stated_errors(tmp_path):
    rows = {"mu": {"mean": 4, "sd": 2, "mcse_mean": 0.02}, "theta[3]": ROW}
    (file := tmp_path / "r.json").write_text(json.dumps({"parameters": rows}))
    truth = from_summaries(load_problem("eight-schools"), file)
    assert truth.precision == pytest.approx(0.03)
    assert np.flatnonzero(np.isfinite(truth.values)).tolist() == [0, 1, 35, 36]
    assert truth.scales[:2] == pytest.approx([2, 4 * 2**0.5])


@pytest.mark.parametrize(
    ("model", "text", "words"),
    [
        ("beta-bernoulli", json.dumps({"teta": ROW}), "Did you mean 'theta'"),
        ("beta-bernoulli", json.dumps({"theta": ROW, "THETA": ROW}), "twice"),
        ("beta-bernoulli", json.dumps({"theta": {"mean": 1, "sd": 1}}), "mcse_mean of 'theta'"),
        ("beta-bernoulli", json.dumps({"theta": ROW | {"mcse_mean": 0}}), "unrounded"),
        ("beta-bernoulli", "[1]", "has no summaries"),
        ("beta-bernoulli", "{", "cannot be read"),
        ("sprinkler", json.dumps({"Rain": ROW}), "asks for none"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(tmp_path, model, text, words):
    (file := tmp_path / "r.json").write_text(text)
    with pytest.raises(InputError, match=words):
        from_summaries(load_problem(model), file)


def test_posteriordb_has_every_reference_that_its_config_names():
    folder = Path(os.environ.get("HARNESS_TEST_DATA", "absent")) / "posteriordb"
    if not folder.is_dir():
        pytest.skip("needs posteriordb under HARNESS_TEST_DATA")
    config, _ = read_config(Path(__file__).parents[2] / "configs" / "posteriordb.yaml")
    for entry in config.problems:
        summaries = read_summaries(
            Path(entry.reference.replace("${POSTERIORDB_FOLDER}", str(folder)))
        )
        assert all(0.005 < each.mcse_mean / each.sd < 0.015 for each in summaries.values())
