import json

import pytest

import harness as api
from harness.api.gates import fail_on, gate
from tests.cli.test_commands import harness  # noqa: F401
from tests.experiment.studies import SPRINKLER, config_with, saved

SAMPLER = """
def sampler(model, evidence, samples, rng, *, share=1.0):
    rain = rng.binomial(int(samples * share), 0.320388) / int(samples * share)
    return {"marginals": {"Rain": {"true": rain, "false": 1 - rain}}}
"""


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("gates")
    (root / "mine.py").write_text(SAMPLER)
    asked = SPRINKLER | {"variables": ["Rain"]}
    studies = {
        "old/results": (1, 1.0, asked),
        "new/results": (2, 1.0, asked),
        "worse": (3, 0.005, asked),
        "dry": (1, 1.0, asked | {"evidence": {"WetGrass": "false"}}),
    }
    for name, (seed, share, problem) in studies.items():
        method = {"method": f"{root}/mine.py:sampler", "label": "mine", "share": share}
        config = config_with(
            seed=seed,
            replicates=12,
            budget={"samples": 20_000},
            problems=[problem],
            methods=[method],
        )
        api.run(config, out=root / name, jobs=1, progress=False)
    return {name: str(root / name) for name in studies}


@pytest.fixture
def call(request):
    return request.getfixturevalue("harness")


def test_the_gate_s_exit_status_tells_its_verdicts_and_bad_input_apart(call, folders):
    def gated(*names):
        paths = [folders.get(name, name) for name in names]
        return call("report", *paths, "--fail-on-regression", "--speed-margin", "inf")

    status, out, _ = gated("old/results", "new/results")
    assert status == 0 and "from old/results to new/results" in out and "would have been" in out
    status, out, _ = gated("old/results", "worse", "--json")
    (found,) = json.loads(out)["regressions"]
    assert status == 1 and found["low"] < 200**0.5 < found["high"]
    assert "`share` is 1.0 in results and 0.005 in worse" in out
    status, out, _ = gated("old/results", "dry")
    assert status == 3 and "WetGrass = false in dry" in out
    for names in (["worse"], ["worse", "worse"], ["worse", "nowhere"]):
        assert gated(*names).status == 2
    assert call("report", folders["worse"], "--json").status == 2


def test_the_python_twins_give_the_same_verdicts(folders, tmp_path):
    assert not gate(folders["old/results"], folders["worse"], out=tmp_path / "page.html")
    assert "worse is worse than results" in (tmp_path / "page.html").read_text("utf-8")
    assert fail_on(folders["old/results"], "wrong") and not fail_on(folders["worse"], "wrong")


def test_fail_on_refuses_a_misspelt_word_before_it_runs(call, tmp_path):
    config = str(saved(config_with(), tmp_path / "study.yaml"))
    status, _, err = call("run", config, "--fail-on", "timeout,disagree")
    assert status == 2 and "Did you mean 'disagrees'?" in err
    assert not (tmp_path / "results").exists()
    status, out, _ = call("run", config, "--jobs", "1", "--fail-on", "inconclusive", "--json")
    assert status == 1 and json.loads(out)["failures"][0]["method"] == "likelihood-weighting"
