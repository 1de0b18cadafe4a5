"""The portfolio and time budgets, with fake candidates on the fake clock."""

from math import inf, sqrt

import numpy as np
import pytest
from numpy.random import SeedSequence
from pytest import approx

from harness.diagnostics.codes import Code
from harness.errors import Declined, NoAnswer
from harness.estimate import Doubt, Estimate
from harness.running.budget import Budget
from harness.running.costs import OPERATIONS_PER_SECOND, Cost
from harness.running.method import Guarantee, Method, Run
from harness.running.portfolio import MIN_SHARE, PILOT_SHARE, Candidate, Portfolio
from tests.support import answer, random_problem

PROBLEM = random_problem(1, directed=False, observed=0, size=3, min_states=2)
OPERATIONS_PER_SAMPLE = 1e4
BOTH_BUDGETS = pytest.mark.parametrize("budget", [{"seconds": 10}, {"samples": 10_000}], ids=str)


class FakeRun(Run):
    def __init__(self, budget, clock, deviation=1.0, stretch=0.01, hangs=False, fields=None):
        self.budget, self.clock, self.fields = budget, clock, fields or {}
        self.deviation, self.stretch, self.hangs = deviation, stretch, hangs

    def advance(self, spent):
        self.clock.now += self.stretch
        self.samples += 1
        self.finished = self.samples == self.budget.samples or self.fields.get("exact", False)

    def estimate(self):
        if self.hangs:
            raise NoAnswer("It was not finished.")
        ones = np.ones(len(PROBLEM.quantities))
        errors = self.deviation / sqrt(self.samples) * ones
        found = {"values": 0.5 * ones, "standard_errors": errors, "log_evidence": 0.0}
        return Estimate(**found | self.fields)


class Bench:
    """Makes fake methods, runs them in a portfolio, and notes the budget that each start gets."""

    def __init__(self, clock):
        self.clock, self.starts, self.seeds = clock, [], []
        clock.step = 0.0  # only the candidates' work takes time

    def method(self, label, *, needs=None, most_starts=inf, set_up=0.0, **behaviour):
        bench = self

        class Fake(Method):
            name, guarantee = label, Guarantee.CONSISTENT

            def cost(self, problem):
                return needs or Cost()

            def start(self, problem, budget, seed):
                bench.clock.now += set_up
                if bench.names.count(label) >= most_starts:
                    raise Declined(f"{label} does not fit")
                bench.starts.append((label, budget.seconds or budget.samples))
                bench.seeds.append(seed.spawn_key)
                return FakeRun(budget, bench.clock, **behaviour)

        return Fake()

    def run(self, *candidates, **budget):
        listed = [each if isinstance(each, Candidate) else Candidate(each) for each in candidates]

        class Auto(Method):
            name, guarantee = "auto", Guarantee.CONSISTENT

            def start(self, problem, budget, seed):
                return Portfolio(problem, budget, seed, listed, OPERATIONS_PER_SAMPLE)

        return answer(Auto(), PROBLEM, **budget)

    @property
    def names(self):
        return [name for name, _ in self.starts]


@pytest.fixture
def bench(clock):
    return Bench(clock)


@BOTH_BUDGETS
def test_the_best_pilot_gets_the_rest_and_the_shares_add_up(bench, budget):
    deviations = {"poor": 3.0, "best": 1.0, "fair": 2.0}
    found = bench.run(*(bench.method(n, deviation=d) for n, d in deviations.items()), **budget)
    (whole,) = budget.values()
    assert bench.names == ["poor", "best", "fair", "best"]
    shares = [part / whole for _, part in bench.starts]
    assert shares == approx([PILOT_SHARE] * 3 + [1 - 3 * PILOT_SHARE], abs=0.002)
    assert (found.seconds if "seconds" in budget else found.samples) == approx(whole, rel=0.002)
    assert found.answered_by == "best"
    assert len(set(bench.seeds)) == 4


def test_under_seconds_a_quick_candidate_beats_one_that_is_better_for_each_sample(bench):
    rivals = bench.method("careful", stretch=0.1), bench.method("quick", deviation=2.0)
    assert bench.run(*rivals, seconds=10).answered_by == "quick"
    assert bench.run(*rivals, samples=1000).answered_by == "careful"


@BOTH_BUDGETS
@pytest.mark.parametrize(
    "fields",
    [{"doubts": (Doubt(Code.NOT_MIXED, "It is stuck."),)}, {"standard_errors": None}],
    ids=["unreliable", "no-errors"],
)
def test_a_pilot_that_cannot_be_believed_loses_however_precise(bench, budget, fields):
    doubtful = bench.method("doubtful", deviation=1e-9, fields=fields)
    found = bench.run(doubtful, bench.method("sound"), **budget)
    assert (found.answered_by, found.reliable) == ("sound", True)


def test_a_pilot_that_is_all_but_exact_ends_the_pilots(bench):
    bench.run(bench.method("sharp", deviation=1e-4), bench.method("other"), seconds=10)
    assert bench.names == ["sharp", "sharp"]


@pytest.mark.parametrize(
    ("deviation", "names", "chosen"),
    [
        (1e-4, ["early"], "early"),
        (0.1, ["early", "rival"], "early"),
        (10.0, ["early", "rival"], "rival"),
    ],
)
def test_an_early_answer_ends_the_run_if_all_but_exact_and_else_competes(
    bench, deviation, names, chosen
):
    early = Candidate(bench.method("early", deviation=deviation), 0.3)
    found = bench.run(early, bench.method("rival"), seconds=10)
    assert (bench.names, found.answered_by) == (names, chosen)


def test_an_exact_answer_ends_the_run_before_the_next_candidate_is_asked_for(bench):
    def candidates():
        yield Candidate(bench.method("solver", fields={"exact": True}), 0.5)
        pytest.fail("it went on")

    run = Portfolio(PROBLEM, Budget(seconds=10), SeedSequence(0), candidates(), 1.0)
    found = run.estimate()
    assert (found.exact, found.answered_by, found.notes) == (True, "solver", ())


@BOTH_BUDGETS
def test_a_lone_candidate_gets_the_whole_budget_and_the_seed_itself(bench, budget):
    bench.run(bench.method("only"), **budget)
    assert (bench.starts, bench.seeds) == ([("only", *budget.values())], [()])


def test_a_dear_candidate_gets_a_longer_pilot_or_none(bench):
    dear, too_dear = (
        bench.method(name, needs=Cost(seconds * OPERATIONS_PER_SECOND), deviation=9.0)
        for name, seconds in (("dear", 1.5), ("too-dear", 3.0))
    )
    bench.run(Candidate(too_dear, 0.25), too_dear, dear, bench.method("cheap"), seconds=10)
    assert bench.starts[:2] == [("dear", 1.5), ("cheap", 0.7)]
    assert "too-dear" not in bench.names


def test_with_no_room_for_pilots_the_cheapest_that_starts_gets_it_all(bench):
    methods = [
        bench.method(name, needs=Cost(operations), most_starts=starts)
        for name, operations, starts in (("dear", 3e12, 1), ("next", 2e12, 1), ("cheap", 1e12, 0))
    ]
    assert bench.run(*methods, seconds=10).answered_by == "next"
    assert bench.starts == [("next", 10)]


def test_dear_samples_are_charged_at_their_cost(bench):
    nodes = bench.method("nodes", needs=Cost(sweeps_per_sample=100))
    found = bench.run(Candidate(nodes, 0.3), bench.method("sweeps"), samples=10_000)
    assert (bench.starts, found.samples) == ([("nodes", 30), ("sweeps", 7000)], 10_000)


@pytest.mark.parametrize("share", [None, 0.5], ids=["pilot", "own-share"])
@pytest.mark.parametrize("fault", [{"most_starts": 0}, {"hangs": True}], ids=str)
def test_a_candidate_that_declines_or_hangs_does_not_lose_the_answer(bench, fault, share):
    faulty = Candidate(bench.method("faulty", **fault), share)
    found = bench.run(faulty, bench.method("sound"), seconds=10)
    assert found.answered_by == "sound"
    assert found.seconds == approx(10, abs=0.03)
    assert "`faulty` declined" in found.notes[0]


def test_a_pilot_answers_when_its_last_run_declines(bench):
    once = bench.method("once", most_starts=1)
    found = bench.run(once, bench.method("poor", deviation=5.0), seconds=10)
    assert found.answered_by == "once"
    assert found.standard_errors[0] == approx(1 / sqrt(70))


def test_a_pilot_answers_when_another_overruns_the_whole_budget(bench):
    stuck = bench.method("stuck", stretch=60.0, hangs=True)
    found = bench.run(bench.method("sound"), stuck, bench.method("late"), seconds=10)
    assert (found.answered_by, bench.names) == ("sound", ["sound", "stuck"])


def test_there_is_an_answer_even_when_a_solver_uses_all_the_time(bench):
    solver = Candidate(bench.method("solver", hangs=True), 1.0)
    found = bench.run(solver, bench.method("one"), bench.method("two"), seconds=10)
    assert found.answered_by == "one"
    assert found.seconds == approx(10 * (1 + MIN_SHARE), abs=0.03)


def test_with_no_answer_every_reason_is_given(bench):
    with pytest.raises(NoAnswer, match=r"one does not fit.*not finished"):
        bench.run(bench.method("one", most_starts=0), bench.method("two", hangs=True), seconds=1)
    with pytest.raises(Declined, match=r"^one does not fit$"):
        bench.run(bench.method("one", most_starts=0), seconds=1)


@pytest.mark.parametrize("slowness", [1, 10, 50])
@pytest.mark.parametrize("count", [0, 1, 4], ids=["no-portfolio", "one", "four"])
def test_the_time_is_kept_on_a_slow_machine(bench, slowness, count):
    pace = {"stretch": 0.01 * slowness, "set_up": 0.02 * slowness}
    if count:
        found = bench.run(*(bench.method(str(n), **pace) for n in range(count)), seconds=10)
    else:
        found = answer(bench.method("plain", **pace), PROBLEM, seconds=10)
    assert found.seconds == approx(10, abs=pace["stretch"])


def test_under_samples_nothing_rests_on_the_machines_speed(bench):
    for stretch in (1e-6, 100.0):
        bench.run(bench.method("a", stretch=stretch), bench.method("b", deviation=2), samples=900)
    assert bench.starts[:3] == bench.starts[3:]


def test_a_chain_that_wins_takes_the_evidence_and_the_bound_from_a_pilot(bench):
    chain = bench.method("chain", deviation=0.1, fields={"log_evidence": None})
    evidence = {"log_evidence": -3.0, "log_evidence_standard_error": 0.1, "upper_bound": -2.0}
    found = bench.run(chain, bench.method("weights", fields=evidence), seconds=10)
    assert found.answered_by == "chain"
    assert {name: getattr(found, name) for name in evidence} == evidence


@pytest.mark.parametrize("is_sound", [True, False])
def test_a_costly_candidate_gets_a_pilot_only_if_the_cheap_one_doubts_itself(is_sound, clock):
    bench, doubts = Bench(clock), () if is_sound else (Doubt(Code.LOW_ESS, "It collapsed."),)
    cheap = bench.method("cheap", fields={"doubts": doubts})
    costly = bench.method("costly", needs=Cost(2.5 * OPERATIONS_PER_SECOND))
    found = bench.run(cheap, costly, seconds=10)
    assert found.answered_by == ("cheap" if is_sound else "costly")
    assert ("costly" in bench.names) != is_sound
