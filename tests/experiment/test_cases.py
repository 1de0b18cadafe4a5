import re

import numpy as np
import pandas as pd
import pytest

import harness
from harness.errors import ImpossibleEvidence, InputError
from harness.experiment.execution.case_schedule import FIRST_CASES, CaseSchedule
from harness.experiment.storage.folder import STORE_NAME
from harness.experiment.storage.store import Store, open_store
from harness.report.advice import advise
from harness.report.comparison import Comparison
from harness.report.findings import findings
from tests.experiment.faulty_methods import Faulty
from tests.experiment.studies import assert_same_numbers, config_with, plan_of, stored_count

ROWS = [{"xray": "yes", "dysp": "no"}, {"smoke": "no"}, {"asia": "yes", "xray": "yes"}]
SIMULATED = {"model": "asia", "cases": {"simulate": 150, "observe": ["xray", "dysp"]}}
WITHHELD = SIMULATED | {"truth": "none"}


def faulty(label, **options):
    return {"method": Faulty, "label": label, **options}


def told(results):
    return " ".join(np.concatenate(list(findings(Comparison([results.scores])).values())))


def test_a_table_of_cases_pools_what_separate_problems_give(run):
    problems = [{"model": "asia", "evidence": row} for row in ROWS]
    pooled = {"name": "pooled", "model": "asia", "cases": pd.DataFrame(ROWS)}
    results, _ = run(
        config_with(problems=[pooled, *problems], methods=[faulty("flat", power=0.5)], replicates=1)
    )
    (row,) = results.summary.query("problem == 'pooled'").itertuples()
    each = results.quantities.query("problem != 'pooled'")
    assert row.rmse == pytest.approx(np.sqrt(each["mse"].mean()), rel=1e-3)
    assert row.max_error == pytest.approx(each["bias"].abs().max(), rel=1e-3)
    assert (row.cases, row.cases_answered, row.replicates) == (3, 3, 1)


def test_excess_agrees_with_the_true_gap_and_error_bars_cover(run):
    methods = ["likelihood-weighting", faulty("flat", power=0.5)]
    results, _ = run(config_with(problems=[SIMULATED, WITHHELD], methods=methods, replicates=2))
    sampler, flat, first, blind = results.summary.itertuples()
    gap = flat.rmse**2 - sampler.rmse**2
    assert flat.excess_mse == pytest.approx(gap)
    assert abs(blind.excess_mse - gap) < 3 * blind.excess_mse_standard_error < gap
    assert (first.excess_mse, first.rank, first.shown_to_beat) == (0, 1, "flat")
    assert np.isnan(blind.rmse)
    assert 0.9 < sampler.coverage < 0.99
    # Equal cases have streams of their own, so the replicates' variance is the whole error.
    assert sampler.variance == pytest.approx(sampler.rmse**2, rel=0.3)


@pytest.mark.parametrize(
    ("options", "finding"),
    [
        ({"ignores": True}, "mine ignores the evidence"),
        ({"power": 3}, "mine is too sure"),
        ({}, "No method was found to be too sure, or to ignore"),
    ],
)
def test_a_fault_is_found_out_in_the_only_method(run, options, finding):
    results, _ = run(
        config_with(problems=[WITHHELD], methods=[faulty("mine", **options)], replicates=1)
    )
    assert finding in told(results)
    assert (advise(results.scores.problems[0]).method is None) == bool(options)


def test_giving_up_on_hard_cases_never_flatters(run):
    methods = [faulty("steady", power=0.8), faulty("quitter", quits_below=-2)]
    results, _ = run(config_with(problems=[SIMULATED, WITHHELD], methods=methods, replicates=1))
    steady, quitter, _, blind = results.summary.itertuples()
    assert 100 < quitter.cases_answered < quitter.cases
    assert quitter.rmse > steady.rmse
    assert np.isnan(quitter.max_error)
    assert blind.excess_mse > 0
    assert (quitter.rank, blind.rank, blind.answered) == (2, 2, 0)
    assert {advise(problem).method for problem in results.scores.problems} <= {"steady", None}


def test_a_crash_is_laid_only_to_its_own_case(run):
    rows = [{"smoke": "no"}] * 20 + [{"asia": "yes"}] + [{"smoke": "no"}] * 5
    problem = {"model": "asia", "cases": pd.DataFrame(rows), "truth": "none"}
    method = faulty("crasher", quits_below=-2, crashes=True)
    results, _ = run(config_with(problems=[problem], methods=[method], replicates=1))
    (row,) = results.summary.itertuples()
    assert (row.status, row.cases_answered) == ("failed", 25)


def test_a_resumed_study_and_its_saved_config_repeat_its_numbers(run, tmp_path):
    config = config_with(problems=[WITHHELD | {"cases": {"simulate": 30, "leaves": 0.5}}])
    run(config | {"replicates": 1})
    with open_store(tmp_path / "out" / STORE_NAME, writing=True) as store:
        (row,) = store.study().problems[0].rows
        store.forget_if(row.key, 30, lambda trial: trial.replicate == 20)
    harness.write_report(tmp_path / "out")
    assert pd.read_csv(tmp_path / "out" / "summary.csv")["cases"].tolist() == [20]
    run(config)
    assert stored_count(tmp_path / "out") == 90
    harness.run(tmp_path / "out" / "config.yaml", out=tmp_path / "again", jobs=2)
    assert_same_numbers(tmp_path / "out", tmp_path / "again")


def test_a_count_of_leaves_observes_that_many():
    plan = plan_of(
        config_with(problems=[{"model": "alarm", "cases": {"simulate": 2, "leaves": 3}}])
    )
    assert len(plan.problems[0].cases.problem(1).evidence) == 3


def test_when_time_runs_out_the_first_methods_have_enough_cases_to_rank(run, monkeypatch):
    landed, add_all = [], Store.add_all
    monkeypatch.setattr(Store, "add_all", lambda *a: landed.extend(a[2]) or add_all(*a))
    monkeypatch.setattr(CaseSchedule, "_seconds_left", lambda _: 2 * FIRST_CASES - len(landed))
    methods = ["auto", "likelihood-weighting", "gibbs", "belief-propagation"]
    limits = {"study_seconds": 1e6}
    results, _ = run(config_with(problems=[WITHHELD], methods=methods, limits=limits))
    assert results.summary["status"].tolist() == ["timeout", "timeout", "ok", "ok"]
    assert results.summary["cases"].tolist()[2:] == [FIRST_CASES] * 2
    assert "time for only the first 8 of the 150 cases" in told(results)


def test_an_edited_table_of_cases_is_run_again(run, tmp_path):
    def error(row, out):
        (tmp_path / "cases.csv").write_text(f"xray,dysp\nyes,no\n{row}\n")
        problem = {"model": "asia", "cases": str(tmp_path / "cases.csv")}
        return run(config_with(problems=[problem]), out)[0].summary["rmse"].item()

    assert error("no,", "out") != error("yes,", "out") == error("yes,", "new")


def test_filters_are_ranked_with_no_truth(run):
    problem = {"model": "local-level", "steps": 30, "cases": {"simulate": 40}, "truth": "none"}
    methods = ["sequential-importance", "kalman-filter"]
    config = config_with(problems=[problem], methods=methods, budget={"samples": 20}, replicates=1)
    results, _ = run(config)
    assert results.summary["shown_to_beat"].tolist() == ["", "sequential-importance"]
    assert "sequential-importance is too sure" in told(results)
    assert not re.search("kalman-filter (is too|ignores|makes)", told(results))


@pytest.mark.parametrize(
    ("evidence", "typicality"),
    [({"asia": "no"}, "is typical"), ({"asia": "yes", "tub": "yes"}, "is not typical")],
)
def test_compare_with_no_truth_ranks_on_like_cases(tmp_path, evidence, typicality):
    methods = [faulty("flat", power=0.2), "likelihood-weighting"]
    results = harness.compare(
        "asia", evidence, methods=methods, samples=2000, truth="none", out=tmp_path, jobs=1
    )
    own, like = results.scores.problems
    assert own.outline.quantities.variables == like.outline.quantities.variables
    assert all(row.is_whole for row in own.rows)
    assert advise(like).method == "likelihood-weighting"
    assert f"Your own evidence {typicality}" in told(results)


def test_compare_says_that_a_markov_network_cannot_be_simulated(tmp_path):
    results = harness.compare(
        "ising", parameters={"size": 2}, methods="gibbs", samples=200, truth="none", out=tmp_path
    )
    (problem,) = results.scores.problems
    assert "No case can be simulated from it, as it is a Markov network" in problem.no_truth_reason


def test_an_impossible_case_is_named(run):
    cases = pd.DataFrame([{"smoke": "no"}, {"tub": "yes", "either": "no"}])
    with pytest.raises(ImpossibleEvidence, match="case 1"):
        run(config_with(problems=[{"model": "asia", "cases": cases}]))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"cases": {"simulate": 9, "leafs": 1}}, "Did you mean 'leaves'"),
        ({"cases": {"simulate": 9, "observe": "xrey"}}, "Did you mean 'xray'"),
        ({"cases": {"simulate": 9, "leaves": 1}, "evidence": {"asia": "no"}}, "only one of"),
        ({"cases": {"simulate": 9}, "task": "map"}, "marginals and smoothing, not for map"),
        ({"cases": {"simulate": 9}, "model": "ising"}, "Markov network"),
        ({"cases": pd.DataFrame({"xray": ["yes", "maybe"]})}, r"case 1\).*maybe"),
        ({"cases": pd.DataFrame({"xray": ["yes"]}), "evidence": {"xray": "no"}}, "both name"),
        ({"truth": "nothing"}, "'auto' or 'none'"),
    ],
)
def test_bad_cases_are_refused_before_anything_runs(entry, message):
    with pytest.raises(InputError, match=rf"problems\[0\].*{message}"):
        plan_of(config_with(problems=[{"model": "asia"} | entry]))
