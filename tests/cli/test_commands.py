import json
import subprocess
import sys
from typing import NamedTuple

import pandas as pd
import pytest

from harness.cli import main

WET = ("sprinkler", "-e", "Sprinkler=true", "-e", "WetGrass=true")
FIELDS = {
    "method", "exact", "reliable", "checked_by", "checked_error", "marginals", "standard_errors",
    "log_evidence", "log_evidence_standard_error", "map", "map_log_value", "lower_bound",
    "upper_bound", "samples", "seconds", "warnings", "details",
}  # fmt: skip


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def harness(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setenv("HARNESS_TRACEBACK", "1")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["harness", *arguments])
        with pytest.raises(SystemExit) as exit_:
            main()
        return Outcome(exit_.value.code, *capsys.readouterr())

    return call


def test_query_is_exact_by_default(harness):
    status, out, _ = harness("query", *WET, "--variable", "rain", "--json")
    answer = json.loads(out)
    assert (status, answer.keys(), answer["method"], answer["exact"]) == (0, FIELDS, "exact", True)
    assert answer["marginals"] == {
        "Rain": pytest.approx({"true": 0.320388, "false": 0.679612}, 1e-5)
    }
    assert answer["map"] is None


def test_a_sampler_is_right_within_its_error_and_ignores_the_thread_count(harness):
    command = ("query", *WET, "--method", "likelihood-weighting", "--samples", "1e5", "--json")
    one, two = (json.loads(harness(*command, "--threads", count).out) for count in "12")
    error = one["standard_errors"]["Rain"]["true"]
    assert abs(one["marginals"]["Rain"]["true"] - 0.320388) < 4 * error < 0.02
    assert one["samples"] == 100_000
    assert one | {"seconds": 0} == two | {"seconds": 0}


def test_query_decodes(harness):
    answer = json.loads(harness("query", *WET, "--task", "map", "--method", "exact", "--json").out)
    assert answer["map"] == {"Cloudy": "false", "Rain": "false"}
    assert answer["marginals"] is None


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("query", "alram"), "Did you mean 'alarm'?"),
        (("query", "asia", "-e", "xray"), "NAME=VALUE"),
        (("query", "asia", "-e", "xray=yes", "-e", "xray=no"), "'xray' twice"),
        (("query", "asia", "-e", "tub=yes", "-e", "either=no"), "impossible"),
        (("query", "asia", "--samples", "0"), "samples: should be greater"),
        (("query", "asia", "--samples", "many"), "samples: must be a whole number"),
        (("query", "asia", "--samples", "0.5"), "such as 20 or 1e6, not '0.5'"),
        (("query", "asia", "--set", "max_table=1e30"), "max_table='1e30': is too large"),
        (
            ("query", "asia", "--method", "annealed-importance", "--set", "temperatures=1e12"),
            "less than or equal",
        ),
        (("query", "asia", "--method", "tree-reweighted", "--set", "forests=1e9"), "less than"),
        (("query", "asia", "--set", f"max_table={'9' * 30}"), "should be less than"),
        (("query", "~absent.bif"), "~absent.bif: cannot be read"),
        (("query", "asia", "--evidence-file", "~absent.json"), "~absent.json: cannot be read"),
        (("query", "~absent.py:model"), "~absent.py"),
        (("run", "~absent.yaml"), "~absent.yaml: cannot be read"),
        (("report", "~absent"), "~absent does not exist"),
        (("query", "asia", "--seconds", "inf"), "seconds: should be"),
        (("query", "asia", "--samples", "9", "--seconds", "1"), "either samples or seconds"),
        (("query", "asia", "--method", "gibbs", "--set", "chain=2"), "Did you mean 'chains'?"),
        (("query", "asia", "--method", "gibbs", "--set", "start={a: "), "--set start"),
        (("query", *WET, "--method", "ancestral"), "ancestral does not apply"),
        (("compare", "asia", "--method", "gibs"), "Did you mean 'gibbs'?"),
        (("compare", "asia", "--samples", "-4"), "samples: should be greater"),
        (("compare", "asia", "--jobs", "0"), "jobs"),
        (("run", "absent.yaml"), "absent.yaml"),
        (("report", "absent"), "absent does not exist"),
        (("list", "method"), "Did you mean 'methods'?"),
    ],
)
def test_bad_input_is_a_short_refusal(harness, arguments, words):
    status, out, err = harness(*arguments)
    assert (status, out) == (2, "")
    assert words in err


def test_no_answer_is_status_1_and_still_valid_json(harness, tmp_path):
    (tmp_path / "rare.uai").write_text("BAYES 2  2 2  2  1 0  2 0 1  2 .5 .5  4 1 1e-12 1 1e-12")
    command = ("query", "rare.uai", "-e", "1=1", "--method", "rejection", "--samples", "100")
    status, out, err = harness(*command, "--json")
    answer = json.loads(out)
    assert (status, answer.keys(), answer["reliable"]) == (1, FIELDS, False)
    assert answer["marginals"] is None
    assert "no answer" in err


def test_names_cannot_steer_the_terminal(harness, tmp_path):
    (tmp_path / "[bold]\x1b[2J.uai").write_text("MARKOV 1  2  1  1 0  2 1 3")
    for command in (("query",), ("compare", "--method", "exact", "--samples", "1")):
        status, out, err = harness(*command, "[bold]\x1b[2J.uai")
        assert status == 0
        assert "[bold]\\x1b[2J" in out
        assert "\x1b" not in out + err


def test_compare_names_its_folder_by_the_question(harness, tmp_path):
    methods = ("--method", "rejection", "--method", "likelihood-weighting", "--samples", "1e3")
    status, out, _ = harness("compare", *WET, *methods)
    (folder,) = (tmp_path / "results").glob("sprinkler-*")
    assert status == 0
    assert f"{folder.name}/report.html" in out
    assert list(pd.read_csv(folder / "summary.csv")["status"]) == ["ok", "ok"]
    assert harness("compare", "sprinkler", *methods, "--out", str(folder)).status == 2
    (folder / "report.html").unlink()
    assert harness("report", str(folder)).status == 0
    assert (folder / "report.html").exists()


def test_a_crashed_trial_is_status_1_and_the_others_finish(harness, tmp_path):
    (tmp_path / "mine.py").write_text("def sampler(model, evidence, samples, rng):\n    1 / 0\n")
    methods = ("--method", "mine.py:sampler", "--method", "rejection", "--samples", "100")
    status, _, err = harness("compare", *WET, *methods, "--out", "out")
    assert status == 1
    assert "ZeroDivisionError" in err
    assert list(pd.read_csv(tmp_path / "out" / "summary.csv")["status"]) == ["failed", "ok"]


def test_list_shows_methods_with_options_and_models_with_parameters(harness):
    methods, problems = harness("list", "methods").out, harness("list", "problems").out
    assert "likelihood-weighting" in methods
    assert "burn_in=" in methods
    assert "alarm" in problems
    assert "coupling=" in problems


@pytest.mark.parametrize(
    ("arguments", "heavy"),
    [
        (["--help"], {"numpy", "pydantic", "rich"}),
        (
            ["query", "alarm"],
            {"pandas", "pgmpy", "pymc", "arviz_stats", "vl_convert", "scipy.stats"},
        ),
    ],
)
def test_quick_paths_import_nothing_heavy(arguments, heavy):
    command = [sys.executable, "-X", "importtime", "-m", "harness", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "typer" in imported
    assert not imported & heavy
