import shutil
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from harness.estimate import Estimate, Series, Statistic, Trace
from harness.problems.tasks import LEARNING, MAP, MARGINALS, Kind
from harness.report.page import write_page
from harness.running.trial import Status
from tests.clock import BACKSTOP_SECONDS
from tests.scoring.studies import counted, quantities_of, scored, stored_problem, stored_row

MARKUP = '</script><b>x</b><a href="#x">&amp;%{y}'
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
DRAWN = "figure => !!figure.querySelector('.plot :is(.mark-symbol path, .mark-line path, image)')"


def outlined(problem, **fields):
    return replace(problem, outline=replace(problem.outline, **fields))


def discrete(rng, name=MARKUP, methods=(MARKUP, "weighted"), variables=2, budgets=(100, 10_000)):
    draws = rng.integers(2, size=(4, 500, 1), dtype=np.uint8)
    traces = [Trace(draws, np.arange(1)), Trace(draws, np.arange(1), rng.normal(size=(4, 500)))]
    rows = [
        stored_row(
            [
                replace(
                    answer,
                    values=np.tile(answer.values, variables),
                    standard_errors=np.tile(answer.standard_errors, variables),
                    trace=traces[place % 2],
                )
                for answer in counted(rng, [0.3, 0.7], samples, 5)
            ],
            method,
            samples=samples,
        )
        for place, method in enumerate(methods)
        for samples in budgets
    ]
    quantities = quantities_of({f"{MARKUP}{v}": [MARKUP, "01"] for v in range(variables)})
    problem = stored_problem(
        [*rows, stored_row([Status.SKIPPED], "no")], [0.3, 0.7] * variables, name, quantities
    )
    children = np.arange(1, variables)
    return outlined(problem, edges=np.column_stack((children // 2, children)))


def real(rng, pair, variables, **fields):
    moments = np.tile([0.0, 1.0], len(variables))
    statistic = [Statistic.MEAN, Statistic.VARIANCE] * len(variables)
    quantities = quantities_of(dict.fromkeys(variables, ("mean", "variance")), statistic)
    answers = [
        Estimate(values=moments + rng.normal(0, 0.1, len(moments)), seconds=0.1, **fields)
        for _ in range(3)
    ]
    x = np.linspace(-3, 3, 50)
    densities = {variables[0]: Series("value", x, np.exp(-x * x / 2) / 2.5)}
    return stored_problem(
        [stored_row(answers)], moments, pair[0].value, quantities, pair, densities=densities
    )


def every_kind(rng):
    rising = Series("seconds", np.array([0.01, 0.1]), np.array([-9.0, -2.0]))
    best = Estimate(
        assignment=np.array([0, 1, 1, 0]),
        map_log_value=-2.0,
        upper_bound=-1.0,
        series={"value": rising},
        seconds=0.2,
    )
    pixels = quantities_of(dict.fromkeys("abcd", "01"))
    decoding = stored_problem(
        [stored_row([best] * 2)], None, "map", pixels, (Kind.NETWORK, MAP), map_log_value=-2.0
    )
    ess = Series("step", np.arange(3.0), np.array([90.0, 30.0, 80.0]))
    return [
        discrete(rng),
        outlined(decoding, picture=np.eye(2)),
        real(
            rng,
            (Kind.DENSITY, MARGINALS),
            ["mu"],
            trace=Trace(rng.normal(size=(4, 99, 1)), np.arange(1)),
        ),
        real(
            rng,
            (Kind.TIME_SERIES, MARGINALS),
            [f"level[{step}]" for step in range(3)],
            series={"ess": ess},
        ),
        *(outlined(real(rng, (Kind.DATA, LEARNING), ["w"]), rows=rows) for rows in (100, 1000)),
    ]


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """Yield the page, and all that it logged or asked of the network."""
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    path = tmp_path_factory.mktemp("page") / "report.html"
    write_page([scored(*every_kind(np.random.default_rng(0)), name=MARKUP)], path)
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        chromium = driver.chromium.launch(
            executable_path=browser, args=QUIET, timeout=1000 * BACKSTOP_SECONDS
        )
        page, complaints = chromium.new_context(offline=True).new_page(), []
        page.set_default_timeout(1000 * BACKSTOP_SECONDS)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("request", lambda sent: sent.url.startswith("http") and complaints.append(sent.url))
        page.goto(path.as_uri())
        yield page, complaints
        chromium.close()


def test_charts_of_every_kind_are_drawn_on_sight_with_no_complaint(opened):
    page, complaints = opened
    figures = page.query_selector_all("figure")
    assert not figures[-1].evaluate(DRAWN)
    for figure in figures:
        figure.evaluate("figure => figure.scrollIntoView()")
        page.wait_for_function(DRAWN, arg=figure)
    assert set(page.locator("h4").all_inner_texts()) >= {
        *("Error against time", "Error against samples", "Bias² against variance", "Coverage"),
        *("Claimed against true ESS", "The worst variables", "The network, coloured by error"),
        *("Traces", "Weights", "Value and bound against time", "Pictures", "Tracks"),
        *("Densities against the truth", "ESS over the steps", "Error against rows"),
    }
    assert complaints == []


def test_names_stay_text_in_the_page_and_in_a_saved_figure(opened):
    page, _ = opened
    assert page.locator("h1").inner_text() == MARKUP
    with page.expect_download() as download:
        page.locator("#problem-1 .save").first.click()
    texts = ElementTree.parse(download.value.path()).iter("{http://www.w3.org/2000/svg}text")
    assert MARKUP in ["".join(text.itertext()) for text in texts]
    assert page.locator("a[href='#x'], .plot a").count() == 0


def test_tables_sort_by_value_with_blanks_last_and_filter(opened):
    table = opened[0].locator("#problem-1 .table")
    column = table.locator("th").all_text_contents().index("samples") + 1
    for expected in (["100"] * 2 + ["10,000"] * 2, ["10,000"] * 2 + ["100"] * 2):
        table.locator(f"th:nth-child({column})").click()
        assert table.locator(f"td:nth-child({column})").all_inner_texts() == [*expected, ""]
    table.locator("input").fill("WEIGHTED 10,000")
    assert table.locator("tbody tr:visible").count() == 1


def test_a_narrow_window_does_not_scroll_sideways(opened):
    page, _ = opened
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_a_large_study_makes_a_page_under_15_megabytes(tmp_path):
    rng, methods = np.random.default_rng(0), [f"method {index}" for index in range(10)]
    problems = [discrete(rng, str(index), methods, 300, (100, 1000, 10_000)) for index in range(25)]
    write_page([scored(*problems)], tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 15e6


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
