import json
from dataclasses import replace

import numpy as np
import pytest

from harness.estimate import Doubt, Estimate
from harness.problems.tasks import MAP, MARGINALS, Kind
from harness.report.comparison import Comparison
from harness.report.failures import concerns_named, failures_of
from harness.report.gate import gate_of
from harness.running.budget import Budget
from harness.running.method import Guarantee
from harness.running.trial import Status
from harness.scoring.changes import Ratio
from tests.scoring.studies import TRIALS, counted, scored, stored_problem, stored_row

LAW = [0.1, 0.2, 0.3, 0.4]


def drawn(seed, samples=4000, replicates=30, law=LAW, **changes):
    answers = counted(np.random.default_rng(seed), law, samples, replicates)
    return [replace(answer, **{"seconds": 0.1} | changes) for answer in answers]


def study(answers, guarantee=Guarantee.CONSISTENT, seconds=None, processor=None, **problem):
    row = stored_row(answers, guarantee=guarantee)
    if seconds:
        row = replace(row, budget=Budget(seconds=seconds))
    if processor:
        TRIALS[row.key] = [replace(trial, processor=processor) for trial in TRIALS[row.key]]
    return scored(stored_problem([row], **{"law": LAW} | problem))


def gate(base, new, **options):
    found = gate_of([base, new], ["base", "new"], **options)
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["verdict"] == found.verdict
    assert "nan" not in str(found)
    return found


def ten(seed, worse=None):
    """The first problem's error has two degrees of freedom, one of them far the larger."""
    laws = [[0.48, 0.48, 0.04]] + [np.full(size, 1 / size) for size in range(4, 13)]
    return [
        scored(stored_problem([stored_row(drawn([seed, at], size, law=law))], law, f"p{at}"))
        for at, law in enumerate(laws)
        for size in [1000 if at == worse else 4000]
    ]


def joined(parts):
    return replace(parts[0], problems=[part.problems[0] for part in parts])


def test_reruns_pass_and_a_doubled_error_on_the_smallest_problem_is_caught():
    fair = [joined(ten(seed)) for seed in range(12)]
    alarms = [not gate(a, b).passed for at, a in enumerate(fair) for b in fair[:at]]
    assert sum(alarms) <= 3  # of 66
    found = [gate(base, joined(ten(100 + at, worse=0))) for at, base in enumerate(fair)]
    assert sum("p0" in {check.problem for check in each.regressions} for each in found) >= 10


@pytest.mark.parametrize("counts", [(30, 30), (5, 5), (40, 6), (6, 40)])
@pytest.mark.parametrize("law", ["one degree", "heavy tail", "sometimes stuck"])
def test_the_level_holds_whatever_the_shape_of_the_errors(counts, law):
    rng, shape = np.random.default_rng(0), (1500, sum(counts))
    errors = np.abs(rng.standard_cauchy(shape) if law == "heavy tail" else rng.normal(size=shape))
    errors += 500 * (rng.random(shape) < 0.1) * (law == "sometimes stuck")
    alarms = sum(Ratio(*np.split(each, counts[:1]), 1).change(0.01).low > 1 for each in errors)
    assert alarms <= 15 + 3 * 15**0.5


def test_the_size_that_a_pass_claims_is_caught_nine_times_in_ten():
    pairs = np.sqrt(np.random.default_rng(0).chisquare(3, (500, 2, 30)))
    claimed = np.median([Ratio(base, new, 1).change(1e-3).detectable for base, new in pairs])
    caught = np.mean([Ratio(base, claimed * new, 1).change(1e-3).low > 1 for base, new in pairs])
    assert 0.86 < caught < 0.97


def test_a_large_regression_is_caught_with_few_replicates_and_its_interval_holds_it():
    found = gate(study(drawn(0, 196_000, 6)), study(drawn(1, 1000, 6)))
    (check,) = found.regressions
    assert check.low < 14 < check.high and found.exit_status == 1
    assert gate(study(drawn(1, 1000)), study(drawn(0, 196_000))).passed


def test_the_same_seed_passes_and_says_so():
    found = gate(study(drawn(0, replicates=2)), study(drawn(0, replicates=2)))
    assert found.passed and "exactly those of the baseline" in str(found)


@pytest.mark.parametrize("replicates", [1, 3])
@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [(0.02, 0.02 + 1e-9, "pass"), (0.02, 0.022, "fail"), (1e-16, 1e-13, "pass"), (0, 1e-4, "fail")],
)
def test_a_deterministic_method_is_judged_beyond_rounding(replicates, before, after, verdict):
    base, new = (
        study([Estimate(values=LAW + error * np.array([1, -1, 0, 0]))] * replicates, "approximate")
        for error in (before, after)
    )
    assert gate(base, new).verdict == verdict


@pytest.mark.parametrize("has_truth", [True, False])
def test_an_optimiser_is_judged_by_its_values(has_truth):
    def search(gaps):
        answers = [Estimate(map_log_value=-5.0 - gap) for gap in gaps]
        return study(answers, pair=(Kind.NETWORK, MAP), has_truth=has_truth, map_log_value=-5.0)

    assert gate(search([0] * 10), search([0] * 9 + [2])).passed
    assert gate(search([0] * 10), search([1, 2] * 5)).regressions[0].change == 1.5
    assert gate(search([0] * 2), search([1] * 2)).verdict == "undecided"


def test_lost_answers_and_lost_rows_are_regressions():
    base = study(drawn(0))
    for answers in (
        [*drawn(1)[1:], Status.FAILED],
        [Status.TIMEOUT] * 30,
        drawn(1)[:15] + [Status.NO_ANSWER] * 15,
        drawn(1, values=np.array([0.1, 0.2, np.nan, np.nan])),
    ):
        assert gate(base, study(answers)).verdict == "fail"
    assert gate(base, study([*drawn(1)[1:], Status.NO_ANSWER])).passed
    seldom = study(drawn(0)[:15] + [Status.NO_ANSWER] * 15)
    assert gate(seldom, study([Status.NO_ANSWER] * 30)).verdict == "fail"
    both = scored(stored_problem([stored_row(drawn(0)), stored_row(drawn(2), "other")], LAW))
    assert [check.method for check in gate(both, base).regressions] == ["other"]
    assert gate(base, both).passed
    unfinished = replace(base, study=replace(base.study, is_complete=False))
    assert gate(both, unfinished).verdict == "undecided"


def test_a_gate_that_could_compare_nothing_does_not_pass():
    fixed = {"doubts": (Doubt("fixed-seed", "copies"),)}
    for base, new in (
        (study(drawn(0), has_truth=False), study(drawn(1), has_truth=False)),
        (study(drawn(0)), study(drawn(1), name="other")),
        (study(drawn(0, replicates=1)), study(drawn(1, replicates=1))),
        (study(drawn(0, **fixed)[:1] * 9), study(drawn(1, **fixed)[:1] * 9)),
        (study(drawn(0), seconds=1), study(drawn(1, 100), seconds=1, processor="another")),
    ):
        assert gate(base, new).exit_status == gate(new, base).exit_status == 3


def test_both_studies_are_judged_by_one_truth():
    shifted = np.array(LAW) + 0.03 * np.array([1, -1, 0, 0])
    assert gate(study(drawn(0)), study(drawn(1), law=shifted)).passed
    assert gate(study(drawn(0)), study(drawn(1, 100), has_truth=False)).verdict == "fail"


@pytest.mark.parametrize(
    ("part", "key"), [("versions", "harness-source"), ("hardware", "processor")]
)
def test_across_versions_and_processors_a_density_is_known_by_its_truth(part, key):
    def made(version, law=LAW, maker=None, kind=Kind.DENSITY):
        problem = stored_problem([stored_row(drawn(version))], law, pair=(kind, MARGINALS))
        problem = replace(problem, outline=replace(problem.outline, digest=str(version)))
        return scored(problem, manifest={part: {key: maker or version}})

    assert gate(made(1), made(2)).passed
    assert len(Comparison([made(1), made(2)]).problems) == 1
    assert gate(made(1), made(2, [0.1, 0.2, 0.301, 0.399])).verdict == "undecided"
    assert gate(made(1), made(2, maker=1)).verdict == "undecided"
    assert gate(made(1, kind=Kind.NETWORK), made(2, kind=Kind.NETWORK)).verdict == "undecided"


def test_a_problem_that_is_known_by_its_truth_is_judged_by_one_truth():
    def made(processor, law, samples):
        row = stored_row(drawn(0, samples))
        problem = stored_problem([row], law, pair=(Kind.DENSITY, MARGINALS), precision=0.002)
        problem = replace(problem, outline=replace(problem.outline, digest=processor))
        return scored(problem, manifest={"hardware": {"processor": processor}})

    base, shifted = made("one", LAW, 400_000), np.array(LAW) + 0.002 * np.array([1, -1, 1, -1])
    assert gate(base, made("another", shifted, 400_000)).passed
    assert gate(base, made("another", shifted, 40_000)).verdict == "fail"


def test_beside_the_first_release_a_network_is_known_by_its_marginals_and_ln_z():
    def made(version, log_evidence, law=LAW):
        problem = stored_problem([stored_row(drawn(version))], law)
        problem = replace(
            problem,
            outline=replace(problem.outline, digest=str(version)),
            truth=replace(problem.truth, log_evidence=log_evidence),
        )
        return scored(problem, manifest={"versions": {"pgm-harness": f"0.{version}.0"}})

    assert gate(made(1, 3.0), made(2, 3.0)).passed
    assert gate(made(1, 3.0), made(2, 3.0, [0.1, 0.2, 0.301, 0.399])).verdict == "undecided"
    assert gate(made(2, 3.0), made(3, 3.0)).verdict == "undecided"
    assert gate(made(1, 3.0), made(2, 3.1)).verdict == "undecided"


def test_time_counts_only_past_the_margin_and_on_like_processors():
    base, slow = study(drawn(0)), drawn(0, seconds=0.3)
    assert gate(base, study(drawn(0, seconds=0.15))).passed
    assert [check.measure for check in gate(base, study(slow)).regressions] == ["seconds"]
    assert gate(base, study(slow), speed_margin=4).passed
    assert "processors differ" in str(found := gate(base, study(slow, processor="another")))
    assert found.passed
    assert gate(study(drawn(0, seconds=1e-3)), study(drawn(0, seconds=5e-3))).passed


def test_under_a_budget_of_seconds_errors_have_a_margin_too():
    before, after = drawn(0, 4000, 2000), drawn(1, 3000, 2000)
    assert not gate(study(before), study(after)).passed
    assert gate(study(before, seconds=1), study(after, seconds=1)).passed


def test_fail_on_fails_passes_or_says_that_it_could_not_judge():
    words = concerns_named(["Disagrees, timeout"])
    assert failures_of(study(drawn(0)), words).exit_status == 0
    assert failures_of(study(drawn(0, law=LAW[::-1])), words).exit_status == 1
    assert failures_of(study([*drawn(0), Status.FAILED]), words).exit_status == 1
    assert failures_of(study(drawn(0), has_truth=False), words).exit_status == 3


def test_a_glaring_growth_never_passes_for_want_of_replicates():
    coin = {"law": [0.5, 0.5]}
    verdicts = {
        gate(
            study(drawn([seed, 0], 900_000, 4, **coin), **coin),
            study(drawn([seed, 1], 1000, 4, **coin), **coin),
        ).verdict
        for seed in range(20)
    }
    assert verdicts == {"fail", "undecided"}
