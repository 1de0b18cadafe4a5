from dataclasses import replace

import numpy as np
import pytest

from harness.estimate import Doubt, Estimate
from harness.report.comparison import Comparison
from harness.report.crossings import crossings
from harness.report.findings import findings
from harness.running.method import Guarantee
from harness.running.trial import Status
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
    assert "smug called itself reliable" in said["Too sure of themselves"]
    assert "honest" not in said["Too sure of themselves"]
    assert "late ran out of time" in said["Gave no answer"]
    assert "unfinished" in said["Read with care"]


def test_samplers_are_compared_by_time_not_by_samples():
    rows = [sampler("slow", 100_000, slowness=100), sampler("quick")]
    assert "use quick" in found(scored(stored_problem(rows, LAW)))["Which method to use"]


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
    assert "use sampler: error 0.1" in found(scored(problem))["Which method to use"]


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
    after = scored(stored_problem([sampler("m", slowness=0.5)], LAW))
    assert "the same error and 0.5 times the time" in found(before, after)["From study to study"]
    changed = stored_problem([sampler("m")], LAW)
    other = scored(replace(changed, outline=replace(changed.outline, digest="other evidence")))
    assert "From study to study" not in found(before, other)


def test_states_that_were_never_drawn_and_undecided_rows_are_named():
    rare = [1e-9, 0.4, 0.6]
    rows = [sampler("long", law=rare), sampler("short", 10, law=rare)]
    said = found(scored(stored_problem(rows, rare)))
    assert "does not speak for states rarer than 0.01" in said["Rare states"]
    assert "long never drew some possible states on coin (P(x = s0) = 1e-9)" in said["Rare states"]
    assert said["Not yet decided"].startswith("short is inconclusive on coin (about ")
    strict = found(scored(stored_problem(rows, rare), relative_tolerance=0.1))
    assert "does not speak" not in strict["Rare states"]
    assert "Rare states" not in found(scored(stored_problem([sampler("plain")], LAW)))


def test_under_a_sampled_truth_the_nearest_is_recommended_and_not_the_briefest():
    rows = [sampler("near", 40_000, slowness=1), sampler("far", 2000, slowness=19)]
    said = found(scored(stored_problem(rows, LAW, precision=0.03)))
    assert "use near" in said["Which method to use"]
    assert "within the truth's precision" in said["Which method to use"]
    assert said["Not yet decided"].count("no finer than the tolerance") == 1
