import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.multitest import multipletests

from harness.estimate import Estimate
from harness.running.method import Guarantee
from harness.running.trial import Status
from harness.scoring.leads import not_shown_worse
from harness.scoring.paired import holm, shown_to_beat
from tests.scoring.studies import scored, stored_problem, stored_row


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def off_by(error, method, samples=1000, seconds=1.0):
    answer = error
    if not isinstance(error, Status):
        answer = Estimate(values=np.array([0.5 + error, 0.5 - error]), seconds=seconds)
    return stored_row([answer], method, Guarantee.APPROXIMATE, samples)


def study_of(errors):
    """`errors` has a line for each problem, with an entry for each method; None if not run."""
    problems = [
        stored_problem(
            [off_by(e, f"m{m}") for m, e in enumerate(line) if e is not None], [0.5, 0.5], f"p{p}"
        )
        for p, line in enumerate(errors)
    ]
    return scored(*problems)


def test_holm_is_that_of_statsmodels(rng):
    p_values = rng.uniform(0, 0.2, 12)
    assert_allclose(holm(p_values), multipletests(p_values, method="holm")[1])


def test_mean_ranks_wins_and_friedman_are_those_of_the_errors(rng):
    errors = rng.uniform(0.01, 0.02, (12, 4)) * [1, 1, 4, 16]
    table = study_of(errors).ranking.set_index("method").sort_index()
    ranks = stats.rankdata(errors, axis=1)
    assert_allclose(table.mean_rank, ranks.mean(0))
    assert list(table.wins) == list((ranks == 1).sum(0))
    assert_allclose(table.friedman_p, stats.friedmanchisquare(*errors.T).pvalue)
    assert list(table.beats) == ["m2; m3", "m2; m3", "m3", ""]


def test_equal_methods_are_seldom_told_apart(rng):
    claims = [
        any(shown_to_beat(dict(zip("abc", rng.normal(size=(3, 20)), strict=True))).values())
        for _ in range(200)
    ]
    assert 1 <= sum(claims) <= 18  # 5% of 200 is 10, give or take 3


def test_no_answer_ranks_last():
    table = study_of([[0.1, 0.01]] + [[0.1, Status.TIMEOUT]] * 11).ranking
    assert list(table.method) == ["m0", "m1"]
    assert_allclose(table.mean_rank, np.array([2 + 11, 1 + 11 * 2]) / 12)
    assert list(table.answered) == [12, 1]
    assert list(table.beats) == ["m1", ""]


def test_methods_are_ranked_only_on_problems_that_all_were_given():
    errors = [[0.1, 0.01, 0.001, None]] + [[0.1, 0.01, None, None]] * 3 + [[0.1, None, None, 0.2]]
    (ranking,) = study_of(errors).rankings
    assert [(each.method, each.mean_rank) for each in ranking.standings] == [("m1", 1), ("m0", 2)]
    assert (ranking.other_methods, ranking.other_problems) == (["m2", "m3"], ["p4"])


def level_with_the_best(*errors):
    rows = [
        stored_row([Estimate(values=np.array([0.5 + e, 0.5 - e])) for e in runs], f"m{number}")
        for number, runs in enumerate(errors)
    ]
    (problem,) = scored(stored_problem(rows, [0.5, 0.5])).problems
    return [row.method for row in not_shown_worse(problem, problem.rows)]


def test_a_twelvefold_gap_in_five_scattered_runs_is_real_but_one_wild_run_is_not():
    best = np.array([2, 4, 13, 6, 13]) * 1e-5
    assert level_with_the_best(best, np.array([136, 39, 29, 5, 201]) * 1e-5) == ["m0"]
    assert level_with_the_best(best, best * [1, 1, 1, 1, 100]) == ["m0", "m1"]


def test_equal_samplers_are_seldom_told_apart_on_one_problem(rng):
    apart = sum(len(level_with_the_best(*rng.normal(0, 0.01, (2, 5)))) == 1 for _ in range(200))
    assert apart <= 18  # 5% of 200 is 10, give or take 3


def test_the_profile_is_the_share_of_problems_within_each_factor_of_the_best():
    errors = [[0.01, 0.02], [0.03, 0.01], [0.01, Status.FAILED], [0.01, 0.04]]
    first, second = study_of(errors).rankings[0].standings
    assert_allclose(first.profile(), [[1, 3], [0.75, 1]])
    assert_allclose(second.profile(), [[1, 2, 4], [0.25, 0.5, 0.75]])


@pytest.mark.parametrize("seconds", [0.9, 1.1])
def test_ranks_keep_budgets_apart_and_ignore_the_clock(seconds):
    rows = [off_by(0.1, "a", 10), off_by(0.2, "b", 10), off_by(0.01, "a")]
    scores = scored(stored_problem([*rows, off_by(0.01, "b", seconds=seconds)], [0.5, 0.5]))
    assert list(scores.summary["rank"]) == [1, 2, 1, 1]
    assert list(scores.ranking.mean_rank) == [1, 2, 1.5, 1.5]
    assert list(scores.ranking.wins) == [1, 0, 1, 1]
