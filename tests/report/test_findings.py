import re
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.estimate import Doubt, Estimate
from harness.report.advice import advise
from harness.report.comparison import Comparison
from harness.report.crossings import crossings
from harness.report.findings import finding_records, findings
from harness.report.text import duration, figure
from harness.running.method import Guarantee
from harness.running.trial import Status
from harness.scoring.tables import KEY
from tests.scoring.studies import counted, quantities_of, scored, stored_problem, stored_row

LAW = [0.4, 0.6]


def sampler(name, samples=10_000, law=LAW, slowness=1.0, overconfidence=1.0):
    answers = counted(np.random.default_rng(samples), law, samples, 100, overconfidence)
    return stored_row(
        [replace(a, seconds=a.seconds * slowness) for a in answers], name, samples=samples
    )


def found(*studies):
    return {heading: " ".join(lines) for heading, lines in findings(Comparison(studies)).items()}


def test_each_planted_failing_is_named_and_the_honest_method_is_not():
    rows = [
        sampler("honest"),
        sampler("biased", law=[0.5, 0.5], slowness=1e-6),
        sampler("smug", overconfidence=5, slowness=9),
        stored_row([Status.TIMEOUT], "late"),
    ]
    said = found(scored(stored_problem(rows, LAW), is_complete=False))
    assert "use honest" in said["Which method to use"]
    assert said["Disagree with the truth"].startswith("biased disagrees")
    assert "smug wrongly called themselves reliable" in said["Too sure of themselves"]
    assert "honest" not in said["Too sure of themselves"]
    assert "late ran out of time" in said["Gave no answer"]
    assert "unfinished" in said["Read with care"]


def test_samplers_are_compared_by_time_not_by_samples():
    rows = [sampler("slow", 100_000, slowness=100), sampler("quick")]
    said = found(scored(stored_problem(rows, LAW)))["Which method to use"]
    assert "use quick" in said and "slow gets closer, but takes longer" in said


def test_a_quick_approximation_that_comes_close_is_mentioned():
    rough = Estimate(values=np.array([0.408, 0.592]), seconds=1e-3)
    rows = [sampler("draws", slowness=10), stored_row([rough], "rough", Guarantee.APPROXIMATE)]
    said = found(scored(stored_problem(rows, LAW)))["Which method to use"]
    assert "use draws" in said and "rough comes close in far less time (error 0.008" in said


def test_equal_methods_on_many_problems_are_first_said_to_be_level():
    rng = np.random.default_rng(0)
    problems = [
        stored_problem([stored_row(counted(rng, LAW, 1000, 3), m) for m in "ab"], LAW, f"p{number}")
        for number in range(12)
    ]
    first, *_ = findings(Comparison([scored(*problems)]))["Which method to use"]
    assert re.match("Each of . and . is the best, or not clearly behind it, on 1[12]", first)


def test_many_problems_name_the_exact_method_and_then_the_best_of_the_others():
    def rows(is_tree):
        right = Estimate(values=np.array(LAW), exact=True, seconds=1e-3)
        rough = right if is_tree else Estimate(values=np.array([0.42, 0.58]), seconds=1e-3)
        messages = stored_row([rough], "messages", Guarantee.APPROXIMATE, 10_000)
        return [messages, stored_row([right], "tree", Guarantee.EXACT, 10_000), sampler("draws")]

    study = scored(*(stored_problem(rows(number < 2), LAW, f"p{number}") for number in range(7)))
    first, second = findings(Comparison([study]))["Which method to use"]
    assert first.startswith("Use tree on all 7 problems. On 2 of them, another")
    assert "draws has the best mean rank (2.29) of the inexact methods" in second


def doubting(name, count, law=LAW, slowness=1.0):
    answers = counted(np.random.default_rng(10_000), law, 10_000, 100)
    return stored_row(
        [
            replace(
                a,
                seconds=a.seconds * slowness,
                doubts=(Doubt("not-mixed", "stuck"),) * (index < count),
            )
            for index, a in enumerate(answers)
        ],
        name,
        samples=10_000,
    )


@pytest.mark.parametrize(("slowness", "chosen"), [(0.95, "steady"), (0.01, "shaky")])
def test_a_lead_within_the_noise_does_not_outweigh_failed_diagnostics(slowness, chosen):
    rows = [doubting("shaky", 100, slowness=slowness), doubting("steady", 0)]
    assert f"use {chosen}" in found(scored(stored_problem(rows, LAW)))["Which method to use"]


@pytest.mark.parametrize("has_truth", [True, False])
@pytest.mark.parametrize("doubts", [0, 100])
def test_a_larger_budget_is_advised_only_when_every_sampler_failed(has_truth, doubts):
    rows = [doubting("shaky", 100), doubting("other", doubts)]
    said = found(scored(stored_problem(rows, LAW, has_truth=has_truth)))["Which method to use"]
    assert ("try ten times the budget" in said) == bool(doubts)


@pytest.mark.parametrize(("count", "words"), [(0, "no warning"), (40, "40%"), (100, "100%")])
def test_a_wrong_method_is_credited_with_the_warnings_that_it_gave(count, words):
    said = found(scored(stored_problem([doubting("biased", count, law=[0.5, 0.5])], LAW)))
    assert words in said["Disagree with the truth"]


def test_a_wrong_method_is_not_recommended_for_being_alone():
    said = found(scored(stored_problem([sampler("biased", law=[0.5, 0.5])], LAW)))
    assert "no method can be recommended" in said["Which method to use"]


def test_with_no_truth_nothing_is_recommended():
    said = found(scored(stored_problem([sampler("a"), sampler("b", 100)], LAW, has_truth=False)))
    assert list(said) == ["Which method to use"]
    assert "no error is claimed" in said["Which method to use"]


def test_with_every_variable_observed_the_log_evidence_is_what_is_judged():
    answers = [Estimate(values=np.empty(0), log_evidence=-1.1, samples=9, seconds=1.0)] * 3
    problem = stored_problem(
        [stored_row(answers)], [], quantities=quantities_of({}), log_evidence=-1.0
    )
    assert "use sampler (error 0.1" in found(scored(problem))["Which method to use"]


def test_the_crossing_is_where_theory_puts_it():
    rough = Estimate(values=np.array([0.41, 0.59]), seconds=1e-5)
    rows = [
        stored_row([rough], "rough", Guarantee.APPROXIMATE),
        sampler("s", 100),
        sampler("s", 10**5),
    ]
    (crossing,) = crossings(scored(stored_problem(rows, LAW)).problems[0])
    assert crossing.seconds == pytest.approx(0.24 / 0.01**2 * 1e-6, rel=0.3)


def test_studies_are_compared_only_on_the_same_question():
    before = scored(stored_problem([sampler("m")], LAW))
    after = scored(stored_problem([sampler("m", slowness=14)], LAW))
    assert "14 times as large" in found(before, after)["From study to study"]
    changed = stored_problem([sampler("m")], LAW)
    other = scored(replace(changed, outline=replace(changed.outline, digest="other evidence")))
    assert "coin is not the same question" in found(before, other)["From study to study"]


def test_states_that_were_never_drawn_and_undecided_rows_are_named():
    rare = [1e-9, 0.4, 0.6]
    rows = [sampler("long", law=rare), sampler("short", 10, law=rare)]
    said = found(scored(stored_problem(rows, rare)))
    assert "does not speak for states rarer than 0.01" in said["Rare states"]
    assert "long and short never drew some possible states on coin" in said["Rare states"]
    assert "P(x = s0) = 1e-9" in said["Rare states"]
    assert said["Not yet decided"].startswith("short is inconclusive on coin. About ")
    strict = found(scored(stored_problem(rows, rare), relative_tolerance=0.1))
    assert "does not speak" not in strict["Rare states"]
    assert "Rare states" not in found(scored(stored_problem([sampler("plain")], LAW)))


def test_under_a_sampled_truth_the_nearest_is_recommended_and_not_the_briefest():
    rows = [sampler("near", 40_000, slowness=1), sampler("far", 2000, slowness=19)]
    said = found(scored(stored_problem(rows, LAW, precision=0.03)))
    assert "use near" in said["Which method to use"]
    assert "within the truth's precision" in said["Which method to use"]
    assert said["Not yet decided"].count("no finer than the tolerance") == 1


@pytest.mark.parametrize("jitter", [-1e-3, 0, 1e-3])
def test_a_millisecond_does_not_change_the_advice(jitter):
    exact = Estimate(values=np.array(LAW), exact=True)
    twins = [counted(np.random.default_rng(seed), LAW, 10_000, 50) for seed in (0, 1)]
    for first, second, guarantee in (([exact], [exact], "exact"), (*twins, "consistent")):
        rows = [
            stored_row([replace(a, seconds=seconds) for a in answers], name, guarantee)
            for name, answers, seconds in (("a", first, 1.5e-3 + jitter), ("b", second, 1.5e-3))
        ]
        advice = advise(scored(stored_problem(rows, LAW)).problems[0])
        assert (advice.method, advice.tied) == ("a", ["b"])


def test_like_warnings_are_one_sentence_and_a_smaller_budget_is_not_hidden():
    rows = [doubting(f"m{number}", 100) for number in range(8)]
    rows.append(sampler("m0", 1000, law=[0.5, 0.5]))
    said = findings(Comparison([scored(stored_problem(rows, LAW))]))
    assert len(said["Failed their own checks"]) == 2
    (sentence,) = said["Disagree with the truth"]
    assert sentence.startswith("m0 disagrees with the truth on coin at 1,000 samples.")


ROWS = st.tuples(
    st.sampled_from(["consistent", "approximate", "exact"]),
    st.sampled_from([0, 0, 0.005, 0.03, 0.39]),  # its bias
    st.sampled_from([1, 3, 12]),  # its replicates
    st.sampled_from([1, 1, 30]),  # how much it understates its errors
    st.sampled_from([None, None, None, "doubts", "none", *sorted(set(Status) - {Status.OK})]),
    st.sampled_from([1e-3, 0.046, 2.0]),  # its seconds
)
KEYS = st.tuples(st.sampled_from("pqrstuvw"), st.integers(0, 5), st.sampled_from([100, 10_000]))


def planted(method, samples, guarantee, bias, replicates, overconfidence, fault, seconds):
    law = np.array([LAW[0] - bias, LAW[1] + bias])
    answers = [Estimate(values=law, exact=guarantee == "exact")] * replicates
    if guarantee == "consistent":
        answers = counted(np.random.default_rng(method), law, samples, replicates, overconfidence)
    doubts = (Doubt("not-mixed", "stuck"),) * (fault == "doubts")
    answers = [replace(answer, seconds=seconds, doubts=doubts) for answer in answers]
    if fault == "none":
        answers = [Status.NO_ANSWER]
    elif isinstance(fault, Status):
        answers.append(fault)
    return stored_row(answers, f"m{method}", Guarantee(guarantee), samples)


@given(st.dictionaries(KEYS, ROWS, min_size=1, max_size=30), st.booleans())
@settings(max_examples=60, deadline=None, derandomize=True)
def test_the_findings_agree_with_the_tables(plan, has_truth):
    rows = defaultdict(list)
    for (problem, method, samples), row in plan.items():
        rows[problem].append(planted(method, samples, *row))
    scores = scored(*(stored_problem(r, LAW, p, has_truth=has_truth) for p, r in rows.items()))
    records = finding_records(Comparison([scores]))
    table = scores.summary.set_index(KEY)

    def keys(*headings):
        rows = (row for h in headings for finding in records.get(h, ()) for row in finding.rows)
        return {tuple(row.summary[column] for column in KEY) for row in rows}

    def where(flags):
        return set(table.index[flags])

    wrong = where(table.verdict == "disagrees")
    assert keys("Disagree with the truth") == wrong
    assert keys("Far from the truth") == where(table.rmse > 0.05) - wrong
    assert keys("Gave no answer") == where(table.answered < table.replicates)
    assert keys("Failed their own checks") == where(table.reliable < 0.5)
    assert keys("Not yet decided") <= where(table.verdict == "inconclusive")
    smug = where((table.reliable >= 0.5) & (table.ess_claimed > 20 * table.ess_true))
    assert keys("Too sure of themselves") >= smug
    for heading, found in records.items():
        for finding in found:
            assert not re.search(r"\bnan\b|  | [.,]", finding.sentence)
            if finding.sentence.startswith(("No method was shown", "No reliable")):
                assert not keys(heading, "Far from the truth")
            if heading != "Rare states":
                assert all(row.method in finding.sentence for row in finding.rows)
            if heading in ("Disagree with the truth", "Far from the truth") and finding.rows:
                assert figure(max(r.number("max_error") for r in finding.rows)) in finding.sentence

    for problem in scores.problems:
        advice, own = advise(problem), table.loc[problem.outline.name].query("answered > 0")
        cells = own.sort_index().groupby("method").tail(1).droplevel("budget")
        sound = cells.query("answered == replicates and verdict != 'disagrees' and rmse >= 0")
        if sound.empty:
            assert advice.method is None
            continue
        star = sound.loc[advice.method]
        assert duration(star.seconds) in advice.sentence
        assert (star.verdict == "exact") == (sound.verdict == "exact").any()
        assert (star.rmse > 0.05) == (sound.rmse > 0.05).all()
        better = sound[(sound.rmse < star.rmse / 1.3) & (sound.seconds <= star.seconds)]
        assert star.verdict == "exact" or set(better.index) <= set(advice.tied)
