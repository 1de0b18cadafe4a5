import json
import re
from dataclasses import replace

import numpy as np
import pytest

from harness.estimate import Doubt, Estimate, Statistic, Trace
from harness.problems.tasks import MARGINALS, Kind
from harness.report.charts.drawing import drawing
from harness.report.charts.figure import PLAIN, Chart, log_axis, looks_of
from harness.report.charts.listing import problem_charts
from harness.report.charts.script import vega_script
from harness.report.comparison import Comparison
from harness.report.page import write_page
from tests.report.kinds import discrete, every_kind
from tests.scoring.studies import counted, quantities_of, scored, stored_problem, stored_row


def page_of(scores, tmp_path):
    write_page([scores], tmp_path / "report.html")
    return (tmp_path / "report.html").read_text(encoding="utf-8").partition('id="shared"')[0]


def charts_of(problem):
    comparison = Comparison([scored(problem)])
    return {c.title: c for c in problem_charts(comparison.problems[0], looks_of(comparison))}


def off_by(*errors):
    return [Estimate(values=np.array([0.3 + e, 0.7 - e]), samples=9, seconds=1.0) for e in errors]


def test_a_cells_colour_is_the_size_of_its_error_whatever_the_verdict(tmp_path):
    rows = [stored_row(off_by(size, -size), str(size)) for size in (0.009, 0.02, 0.04, 0.15)]
    scores = scored(stored_problem(rows, [0.3, 0.7]))
    assert set(scores.summary.verdict) == {"inconclusive"}
    assert re.findall(r'<td class="shade-(\w+)', page_of(scores, tmp_path)) == list("0123")


def test_the_page_gives_the_tolerance_and_says_what_a_method_is(tmp_path):
    row = replace(stored_row(off_by(0.1), "mine"), built_in="gibbs")
    text = page_of(scored(stored_problem([row], [0.3, 0.7]), tolerance=0.037), tmp_path)
    assert "Here it is 0.037 for a probability" in text
    assert re.search(r"mine</bdi></dt><dd>[^<]*variable[^<]*budget grows", text)


def test_backticks_become_code_but_not_in_a_name(tmp_path):
    doubt = Doubt("own", "Try `--set <b>=1` on `a`b`.")
    row = stored_row([replace(*off_by(0.1), doubts=(doubt,))], "`a`b`")
    text = page_of(scored(stored_problem([row], [0.3, 0.7])), tmp_path)
    assert "Try <code>--set &lt;b&gt;=1</code> on `a`b`." in text


def test_anytime_curves_come_first_and_hold_each_checkpoints_error():
    early, middle, last = off_by(0.2, 0.1, 0.01)
    earlier = replace(early, seconds=1 / 64), replace(middle, seconds=1 / 8)
    row = stored_row([replace(last, checkpoints=earlier)] * 2)
    (title, chart), *_ = charts_of(stored_problem([row], [0.3, 0.7])).items()
    (curve,) = (mark for mark in drawing(chart)["marks"] if "tips" in mark)
    assert title == "Anytime curves"
    assert 10 ** np.array(curve["x"]) == pytest.approx([1 / 64, 1 / 8, 1], rel=1e-3)
    assert 10 ** np.array(curve["y"]) == pytest.approx([0.2, 0.1, 0.01], rel=1e-3)


def test_the_worst_variables_show_the_error_that_orders_them():
    # The errors of b cancel, so its mean is the nearer to the truth.
    runs = [Estimate(values=np.array([0.55, 0.5 + e]), seconds=1.0) for e in (0.2, -0.2)]
    quantities = quantities_of({"a": ["on"], "b": ["on"]})
    charts = charts_of(stored_problem([stored_row(runs)], [0.5, 0.5], quantities=quantities))
    axis = charts["The worst variables"].views["sampler"].y
    assert (axis.names, axis.notes) == (["b = on", "a = on"], ["0.2", "0.05"])


def test_traces_open_on_the_variable_budget_and_run_that_a_warning_names():
    quantities = quantities_of({name: ["mean"] for name in "abcd"}, Statistic.MEAN)
    usual = Estimate(values=np.zeros(4), trace=Trace(np.zeros((2, 9, 3)), np.arange(3)))
    doubt = Doubt("not-mixed", "R-hat for the mean of d is 3.")
    warned = replace(usual, trace=Trace(np.full((2, 9, 1), 7.0), np.array([3])), doubts=(doubt,))
    rows = [stored_row([usual, warned], samples=10), stored_row([usual] * 2, samples=1000)]
    problem = stored_problem(rows, [0] * 4, "p", quantities, (Kind.DENSITY, MARGINALS))
    (name, view), *_ = charts_of(problem)["Traces"].views.items()
    assert name == "sampler, 10 samples: d (warned of)"
    assert (view.marks[0].y == 7).all()


def test_the_truths_track_is_drawn_over_the_filters():
    (view,) = charts_of(every_kind(np.random.default_rng(0))[3])["Tracks"].views.values()
    assert view.marks[-1].look.label == "truth" and view.marks[-1].style["dash"]


@pytest.mark.parametrize("values", [[], [0, 0], [np.nan, np.inf], [-1e308, 1e308], [0, 5e-324]])
def test_any_numbers_give_axes_of_some_length(values):
    drawn = drawing(Chart("", "", [PLAIN.line(values, values)], log_axis("x")))
    (view,) = json.loads(json.dumps(drawn, allow_nan=False))["views"]
    assert all(0 < np.diff(view[axis]["ends"]) < np.inf for axis in "xy")


def test_no_two_of_many_methods_look_alike():
    rng = np.random.default_rng(0)
    rows = [stored_row(counted(rng, [0.3, 0.7], 100, 2), f"m{index}") for index in range(40)]
    looks = looks_of(Comparison([scored(stored_problem(rows, [0.3, 0.7]))])).values()
    assert len({(look.colour, look.dash) for look in looks}) == 40
    assert [look.number for look in looks] == list(range(1, 41))


def test_large_problems_add_under_600_kilobytes_each(tmp_path):
    rng, methods = np.random.default_rng(0), [f"method {index}" for index in range(10)]
    problems = [discrete(rng, str(index), methods, 300, (100, 1000, 10_000)) for index in range(4)]
    write_page([scored(*problems)], tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < len(vega_script()) + 4 * 6e5


def test_a_page_shows_only_some_of_very_many_problems_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("harness.report.page.MAX_SHOWN_PROBLEMS", 3)
    rng = np.random.default_rng(0)
    problems = [discrete(rng, str(index), ["method"], 4, (100,)) for index in range(7)]
    write_page([scored(*problems)], tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text()
    assert text.count('<details class="problem"') == 3
    assert "7 problems" in text and "show 3 evenly spaced problems" in text


def test_studies_with_no_truth_or_no_trials_stand_side_by_side(tmp_path):
    problem = discrete(np.random.default_rng(0), "p", ("a", "b"))
    studies = [scored(replace(problem, truth=None)), scored(replace(problem, rows=[], truth=None))]
    write_page(studies, tmp_path / "report.html")
    assert "a · toy #1" in (tmp_path / "report.html").read_text(encoding="utf-8")
