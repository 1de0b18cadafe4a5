from dataclasses import replace

import numpy as np
import pytest

from harness.estimate import Estimate
from harness.report.bounds import bound_findings
from harness.running.method import Guarantee
from tests.scoring.studies import only_row, scored, stored_problem, stored_row

HALVES = np.full(2, 0.5)


def row(name, logs, guarantee=Guarantee.CONSISTENT, built_in="", **fields):
    answers = [Estimate(values=HALVES, log_evidence=log, **fields) for log in logs]
    return replace(stored_row(answers, name, guarantee), built_in=built_in)


def judged(*rows, bounds=(10.0, 12.0)):
    problem = replace(stored_problem(rows, HALVES, has_truth=False), bounds=bounds)
    return scored(replace(problem, outline=replace(problem.outline, description="Markov network")))


@pytest.mark.parametrize(
    ("logs", "fields", "verdict"),
    [
        ([9, 9.1, 8.9], {"log_evidence_standard_error": 0.1}, "disagrees"),
        ([13, 13.1, 12.9], {"log_evidence_standard_error": 0.1}, "disagrees"),
        ([9, 9.1, 8.9], {"log_evidence_standard_error": 0.5}, ""),
        ([9, 11, 11], {"log_evidence_standard_error": 0.1}, ""),
        ([9, 9.1, 8.9], {}, "disagrees"),
        ([9, 7, 5], {}, ""),
        ([9], {"guarantee": Guarantee.EXACT, "exact": True}, "disagrees"),
        ([11], {"guarantee": Guarantee.EXACT, "exact": True}, "exact"),
        ([9], {"guarantee": Guarantee.APPROXIMATE}, "approximate"),
        ([11], {"lower_bound": 12.5}, "disagrees"),
        ([11], {"upper_bound": 9.5}, "disagrees"),
    ],
)
def test_a_row_disagrees_when_its_own_claims_leave_the_bounds(logs, fields, verdict):
    summary = judged(row("theirs", logs, **fields)).summary.iloc[0]
    assert summary.verdict == verdict
    assert verdict != "disagrees" or "between 10 and 12" in summary.verdict_note


@pytest.mark.parametrize(
    ("prover", "verdict"), [("mean-field", "disagrees"), ("", ""), ("command", "")]
)
def test_only_the_bounds_of_built_in_methods_judge_other_rows(prover, verdict):
    bound = row("prover", [11.5], Guarantee.APPROXIMATE, prover, lower_bound=11.5)
    scores = judged(row("sampler", [11], log_evidence_standard_error=0.01), bound)
    assert scores.summary.verdict[0] == verdict


def test_the_findings_name_the_row_and_say_that_bounds_are_all_that_a_markov_network_has():
    scores = judged(row("mine", [9], log_evidence_standard_error=0.01))
    general, particular = bound_findings(scores.problems)
    assert "cannot be simulated" in general and "mine is shown to be wrong" in particular


@pytest.mark.parametrize(
    ("chance", "log", "verdict"),
    [(0.51, 100.2, "exact"), (0.55, 100.0, "disagrees"), (0.5, 101.0, "disagrees")],
)
def test_a_claim_to_be_exact_is_held_to_a_references_own_precisions(chance, log, verdict):
    claim = Estimate(values=np.array([chance, 1 - chance]), log_evidence=log, exact=True)
    reference = {"precision": 0.01, "log_evidence": 100.0, "log_evidence_precision": 0.2}
    assert only_row([claim], HALVES, **reference).verdict == verdict
