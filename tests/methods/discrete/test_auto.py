import pytest

from harness.methods.discrete.compressed.elimination import CompressedElimination
from harness.methods.discrete.counting.model_counting import ModelCounting
from harness.methods.discrete.exact import Exact
from harness.methods.discrete.importance import enumeration
from harness.problems.load import load_problem
from tests.constraints import planted_formula
from tests.methods.discrete.samplers import assert_within_errors, exact, method, switches, wet_grass
from tests.support import answer


def test_it_is_exact_when_that_fits():
    estimate = answer(method("auto"), wet_grass(), seconds=10)
    assert (estimate.exact, estimate.answered_by) == (True, "exact")


@pytest.mark.parametrize(
    ("model", "question"),
    [
        ("spin-glass", {"parameters": {"size": 9}}),
        ("andes", {"random_evidence": {"leaves": 0.5}}),
    ],
)
def test_under_a_table_limit_it_samples_and_says_what_it_chose_and_why(model, question):
    problem = load_problem(model, **question)
    truth, estimate = exact(problem), answer(method("auto", max_table=64), problem, samples=400_000)
    assert not estimate.exact
    assert estimate.reliable
    assert f"auto chose {estimate.answered_by}" in estimate.notes[0]
    assert "max_table is 64" in estimate.notes[0]
    assert estimate.details["largest_table"] <= 64
    assert_within_errors(estimate, truth.values, 6)
    error = estimate.log_evidence_standard_error
    assert abs(estimate.log_evidence - truth.log_evidence) < 5 * error < 0.05
    assert estimate.upper_bound >= truth.log_evidence


def test_its_choice_under_a_budget_of_samples_ignores_threads():
    problem = load_problem("spin-glass", parameters={"size": 9})
    one, two = (
        answer(method("auto", max_table=8), problem, samples=50_000, threads=n) for n in (1, 2)
    )
    assert one.values.tolist() == two.values.tolist()


@pytest.mark.parametrize(
    "problem",
    [load_problem("spin-glass", parameters={"size": 9}), planted_formula(30, 110), switches(12)],
)
@pytest.mark.parametrize("samples", [30, 3000])
def test_however_short_the_budget_it_bounds_the_log_evidence(problem, samples):
    estimate = answer(method("auto", max_table=2), problem, samples=samples)
    assert estimate.lower_bound <= exact(problem).log_evidence + 1e-9 <= estimate.upper_bound + 2e-9


def test_where_its_sampler_is_in_doubt_the_log_evidence_is_ganaks(monkeypatch, clock):
    pytest.importorskip("pyganak")
    problem = planted_formula(24, 60)
    truth, count = exact(problem), ModelCounting.start

    def count_once(*arguments):
        run = count(*arguments)
        while not run.finished:
            run.advance(0.9)
        return run

    monkeypatch.setattr(ModelCounting, "start", count_once)
    monkeypatch.setattr(Exact, "declines", lambda *_: "too wide")
    monkeypatch.setattr(CompressedElimination, "declines", lambda *_: "too wide")
    monkeypatch.setattr(enumeration, "MAX_PASS_OPERATIONS", 1)
    clock.step = 0.05
    estimate = answer(method("auto"), problem, seconds=2)
    assert estimate.log_evidence == pytest.approx(truth.log_evidence, abs=1e-12)
    assert "exact value from model-counting" in " ".join(estimate.notes)
    assert estimate.values is not None
