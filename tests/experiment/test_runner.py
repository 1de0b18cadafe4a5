import errno
import json
import re
from dataclasses import replace

import pytest

import harness
from harness.experiment import environment
from harness.experiment.execution import schedule, trials, warming
from harness.experiment.execution.trials import Order, pickled
from harness.experiment.storage.folder import claimed, default_folder
from tests.clock import BACKSTOP_SECONDS
from tests.experiment.studies import (
    COIN,
    assert_same_numbers,
    config_with,
    plan_of,
    saved,
    stored_count,
)

FILES = {"report.html", "summary.csv", "trials.csv", "quantities.csv", "config.yaml", "ranking.csv"}


def test_a_study_is_scored_against_the_truth_and_its_config_repeats_it(run, tmp_path):
    results, _ = run(config_with(methods=["likelihood-weighting", "ancestral"]))
    assert {file.name for file in results.folder.iterdir()} >= FILES
    assert list(results.summary["status"]) == ["ok", "skipped"]
    rain = results.quantities.query("variable == 'Rain' and state == 'true'")
    assert rain["truth"].item() == pytest.approx(0.0891 / 0.2781)
    assert results.trials["rmse"].nunique() == 3
    manifest = json.loads((results.folder / "manifest.json").read_text())
    assert manifest["format"] == 1
    assert "pgmpy" in manifest["problems"][0]["truth"]
    run(results.folder / "config.yaml", out="again")
    assert_same_numbers(tmp_path / "out", tmp_path / "again")


def test_edits_to_the_saved_config_are_never_overwritten(run):
    folder = run(config_with())[0].folder
    run(config_with(replicates=2))
    harness.write_report(folder)
    assert not list(folder.glob("*edited*"))
    config = folder / "config.yaml"
    rewrites = (
        lambda: harness.write_report(folder),
        lambda: run(config),
        lambda: run(config_with()),
    )
    for number, rewrite in enumerate(rewrites, 1):
        config.write_text(edited := f"# note {number}\n{config.read_text()}")
        rewrite()
        assert (folder / f"config.edited-{number}.yaml").read_text() == edited
        assert "# note" not in config.read_text()


def test_only_what_is_new_runs_and_the_tables_show_the_current_config(run):
    assert run(config_with())[1] == 3
    assert run(config_with(replicates=4, methods=["rejection", "likelihood-weighting"]))[1] == 5
    results, count = run(config_with(replicates=2, methods=["rejection"]))
    assert (count, len(results.trials)) == (0, 2)
    assert run(config_with(), fresh=True)[1] == 3
    assert run(config_with(seed=4))[1] == 3


def test_a_changed_file_or_package_is_never_answered_from_the_store(run, tmp_path, monkeypatch):
    config = config_with(problems=["coin.uai"], methods=["exact"], replicates=1)
    path, means = saved(config, tmp_path / "study.yaml"), []
    for weight in (1, 5):
        (tmp_path / "coin.uai").write_text(COIN.format(weight))
        means.append(run(path)[0].quantities["mean"][0])
    assert means == pytest.approx([0.5, 0.75])
    assert run(path)[1] == 0
    monkeypatch.setattr(environment, "versions", lambda _: {"numpy": "99"})
    assert run(path)[1] == 1


def test_a_trial_past_its_limit_is_a_row_and_is_tried_again_only_with_more_time(run, monkeypatch):
    def limit_only_the_endless(order, watch, carry_out=schedule.carry_out):
        is_endless = order.budget.samples == 1e13
        return carry_out(order if is_endless else replace(order, seconds=BACKSTOP_SECONDS), watch)

    monkeypatch.setattr(schedule, "carry_out", limit_only_the_endless)
    endless = {"method": "rejection", "budget": {"samples": 1e13}, "replicates": 1}
    config = config_with(methods=["likelihood-weighting", endless], limits={"seconds": 1})
    results, _ = run(config)
    assert list(results.summary["status"]) == ["ok", "timeout"]
    assert "time limit of 1 s" in results.summary["reason"][1]
    assert run(config)[1] == 0
    assert run(config | {"limits": {"seconds": 1.1}})[1] == 1


def test_a_limit_on_the_whole_study_leaves_a_reason_in_each_row(run):
    config = config_with(methods=["rejection"], budget={"samples": 1e13})
    results, _ = run(config | {"limits": {"study_seconds": 0.5}})
    assert "whole study's 0.5 s" in results.summary["reason"].item()


def test_a_warm_worker_runs_a_trial_with_checkpoints_once():
    (row,) = plan_of(config_with(budget={"seconds": 0.05})).rows
    parts = {"problem": pickled(row.problem), "method": pickled(row.method), "budget": row.budget}
    order = Order(**parts, seed=0, replicate=0, seconds=60, memory=2**30)
    trials._timed_trial(order)
    trials.unpickled.cache_clear()
    warming._warmed.clear()
    assert trials._timed_trial(order).estimate.checkpoints


def test_impossible_evidence_is_refused_before_any_folder_is_made(run, tmp_path):
    evidence = {"tub": "yes", "either": "no"}
    with pytest.raises(harness.ImpossibleEvidence, match=re.escape("problems[0]")):
        run(config_with(problems=[{"model": "asia", "evidence": evidence}]))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["notes.txt", "summary.csv", "study.sqlite"])
def test_a_folder_of_other_files_is_refused_and_left_alone(run, tmp_path, name):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).write_text("my work " * 50)
    with pytest.raises(harness.InputError):
        run(config_with())
    held = {file.name: file.read_text() for file in (tmp_path / "out").iterdir()}
    assert held == {name: "my work " * 50}


def test_another_study_and_a_second_run_are_refused(run, tmp_path):
    run(config_with())
    with pytest.raises(harness.InputError, match="holds the study 'study'"):
        run(config_with(name="other"))
    with claimed(tmp_path / "out"), pytest.raises(harness.InputError, match="another run"):
        run(config_with())
    assert stored_count(tmp_path / "out") == 3


@pytest.mark.parametrize("name", ["..", "../up", "/etc", "a\\b"])
def test_a_name_cannot_lead_out_of_the_results_folder(name):
    assert default_folder(name).resolve().parent == default_folder("x").resolve().parent


def test_a_full_disk_leaves_the_earlier_files_whole(run, tmp_path, monkeypatch):
    run(config_with())
    before = {name: (tmp_path / "out" / name).read_bytes() for name in FILES}

    def fill(scores, folder):
        (folder / "summary.csv").write_text("half a ta")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("harness.report.files.write_tables", fill)
        with pytest.raises(harness.HarnessError, match="No space left"):
            run(config_with(replicates=5))
    assert before == {name: (tmp_path / "out" / name).read_bytes() for name in FILES}
    assert run(config_with(replicates=5))[1] == 0


def test_users_samplers_fail_alone_and_are_run_again_when_edited(run, tmp_path):
    source = """
import os
import pandas as pd

def constant(model, evidence, samples, rng):
    return pd.DataFrame({{"Cloudy": ["true"] * samples, "Rain": "{}"}})

def raising(model, evidence, samples, rng):
    raise KeyError("my own fault")

def dying(model, evidence, samples, rng):
    os._exit(9)
"""
    (tmp_path / "mine.py").write_text(source.format("true"))
    methods = [f"mine.py:{name}" for name in ("constant", "raising", "dying")]
    path = saved(config_with(methods=methods, replicates=1), tmp_path / "study.yaml")
    results, _ = run(path)
    assert list(results.summary["status"]) == ["ok", "failed", "failed"]
    assert "my own fault" in results.summary["reason"][1]
    assert "exit status 9" in results.summary["reason"][2]
    (tmp_path / "mine.py").write_text(source.format("false"))
    results, _ = run(saved(config_with(methods=methods[:1], replicates=1), path))
    assert results.quantities.query("variable == 'Rain' and state == 'false'")["mean"].item() == 1


def test_a_chains_total_ess_counts_all_its_draws_after_burn_in(tmp_path):
    """With no coupling each sweep is an independent draw, and only 8 of the chains are traced."""
    config = {
        "replicates": 1,
        "budget": {"samples": 32 * 1000},
        "problems": [{"model": "ising", "size": 2, "coupling": 0}],
        "methods": [{"method": "gibbs", "chains": 32, "burn_in": 500}],
    }
    (row,) = harness.run(config, out=tmp_path, jobs=1).summary.itertuples()
    assert row.ess_total == pytest.approx(32 * 500, rel=0.2)
