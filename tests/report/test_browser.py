import csv
import json
import shutil
import socket
import subprocess
import time
from xml.etree import ElementTree

import numpy as np
import pytest

from harness.report.page import write_page
from tests.clock import BACKSTOP_SECONDS
from tests.report.kinds import MARKUP, discrete, every_kind
from tests.scoring.studies import counted, scored, stored_problem, stored_row

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
DRAWN = "figure => !!figure.querySelector('.plot :is(.mark-symbol path, .mark-line path, image)')"
FADED = """figure => [...figure.querySelectorAll('.plot .mark-symbol path')]
    .filter(path => path.getAttribute('opacity') < 0.5).map(path => path.getAttribute('stroke'))"""
FORMULA = '=1+1,"é"'
BLUE, ORANGE = "#0072b2", "#e69f00"  # of the first two methods


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "report.html"
    write_page([scored(*every_kind(np.random.default_rng(0)), name=MARKUP)], path)
    return path


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(0)
    laws = {"fair": [0.3, 0.7], FORMULA: [0.4, 0.6]}
    rows = [
        stored_row(counted(rng, law, samples, 20), method, samples=samples)
        for method, law in laws.items()
        for samples in (1000, 10_000)
    ]
    other = discrete(rng, "second", ("fair", FORMULA))
    return scored(stored_problem(rows, [0.3, 0.7]), other)


@pytest.fixture(scope="module")
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=program, args=QUIET, timeout=1000 * BACKSTOP_SECONDS
        )
        yield browser.new_context(offline=True)
        browser.close()


@pytest.fixture
def tab(chromium):
    """Yield an empty page, which must neither log anything nor ask the network."""
    page, complaints = chromium.new_page(), []
    page.set_default_timeout(1000 * BACKSTOP_SECONDS)
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("request", lambda sent: sent.url.startswith("http") and complaints.append(sent.url))
    yield page
    page.close()
    assert complaints == []


@pytest.fixture(scope="module")
def written(study, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "report.html"
    write_page([study], path)
    return path


@pytest.fixture
def page(tab, written):
    tab.goto(written.as_uri())
    return tab


def until(figure, test):
    """Playwright's own waiting needs `eval`, which the page forbids."""
    deadline = time.monotonic() + BACKSTOP_SECONDS
    while not (found := test(figure)):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def drawn(page, problem, title):
    figure = page.locator(f"#problem-{problem} figure", has=page.get_by_text(title, exact=True))
    figure.scroll_into_view_if_needed()
    until(figure, lambda figure: figure.evaluate(DRAWN))
    return figure


def saved(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value


def ticks(figure):
    return [figure.locator(f".{axis}_tick text").all_text_contents() for axis in "xy"]


def test_charts_of_every_kind_are_drawn_on_sight_and_put_in_words(tab, kinds):
    tab.goto(kinds.as_uri())
    figures = tab.locator("figure").all()
    assert not figures[-1].evaluate(DRAWN)
    until(tab, lambda tab: tab.locator("#problem-2 image").count())  # ahead, for printing
    for figure in figures:
        figure.evaluate("figure => figure.scrollIntoView()")
        until(figure, lambda figure: figure.evaluate(DRAWN))
    assert set(tab.locator("h4").all_inner_texts()) >= {
        *("Error against time", "Error against samples", "Bias² against variance", "Coverage"),
        *("Claimed against true ESS", "The worst variables", "The network, coloured by error"),
        *("Traces", "Weights", "Value and bound against time", "Pictures", "Tracks"),
        *("Densities against the truth", "ESS over the steps", "Error against rows"),
        *("The best explanations", "Performance profile"),
    }
    words = drawn(tab, 1, "Error against samples").get_by_role("img").first
    assert "weighted, 100 samples: samples 100, error 0.0" in words.get_attribute("aria-label")


def test_names_stay_text_and_a_saved_figure_names_its_method(tab, kinds):
    tab.goto(kinds.as_uri())
    assert tab.locator("h1").inner_text() == MARKUP
    figure = drawn(tab, 1, "The network, coloured by error")
    figure.locator("select").select_option("weighted")
    file = saved(tab, figure.locator(".save"))
    assert file.suggested_filename.endswith("coloured-by-error-weighted.svg")
    assert {MARKUP, "weighted"} <= set(ElementTree.parse(file.path()).getroot().itertext())
    assert tab.locator("a[href='#x'], .plot a").count() == 0


def test_tables_sort_by_value_with_blanks_last(page):
    table = page.locator("#problem-2 .table")
    column = table.locator("th").all_text_contents().index("samples") + 1
    for expected in (["100"] * 2 + ["10,000"] * 2, ["10,000"] * 2 + ["100"] * 2):
        table.locator(f"th:nth-child({column}) button").press("Enter")
        assert table.locator(f"td:nth-child({column})").all_inner_texts() == [*expected, ""]


def test_the_filter_takes_whole_numbers_and_the_starts_of_words(page, study):
    table, rows = page.locator("#problem-1 .table"), study.summary.query("problem == 'coin'")
    assert list(rows.verdict).count("disagrees") == 2 and "agrees" in set(rows.verdict)
    counts = {"agrees": list(rows.verdict).count("agrees"), "disag": 2, "(": 0, "": 4}
    for typed, count in (counts | {"1000": 2, "1e3 FAIR": 1, "10,000 fair": 1}).items():
        table.locator("input").fill(typed)
        assert table.locator("tbody tr:visible").count() == count, typed


def test_the_rows_shown_are_saved_in_full_and_safe_in_a_spreadsheet(page, study):
    table = page.locator("#problem-1 .table")
    table.locator("input").fill("disagrees")
    with saved(page, table.locator(".csv")).path().open(encoding="utf-8", newline="") as file:
        rows = {row["budget"]: row for row in csv.DictReader(file)}
    expected = study.summary.query("problem == 'coin' and verdict == 'disagrees'")
    assert len(rows) == len(expected) == 2
    for true in expected.itertuples():
        row = rows[true.budget]
        assert (row["problem"], row["method"], row["answered"]) == ("coin", f"'{FORMULA}", "20")
        assert float(row["rmse"]) == pytest.approx(true.rmse, rel=1e-9)


def test_the_keyboard_isolates_a_method_in_every_chart_and_the_axes_stay(page):
    first = drawn(page, 1, "Error against time")
    before = ticks(first)
    first.locator(".plot").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert "only fair" in page.get_by_role("status").first.inner_text()
    for figure in (first, drawn(page, 2, "Error against samples")):
        assert set(until(figure, lambda figure: figure.evaluate(FADED))) == {ORANGE}
    assert ticks(first) == before
    assert drawn(page, 1, "The worst variables").locator("select").input_value() == "fair"
    page.keyboard.press("Escape")
    until(first, lambda figure: not figure.evaluate(FADED))
    first.get_by_role("button", name=FORMULA).click()
    assert set(until(first, lambda figure: figure.evaluate(FADED))) == {BLUE}


def test_an_axis_keeps_its_numbers_at_any_zoom(page):
    figure = drawn(page, 2, "Error against samples")
    whole, box = ticks(figure), figure.locator(".plot").bounding_box()
    page.mouse.move(box["x"] + 150, box["y"] + 60)
    page.mouse.down()
    page.mouse.move(box["x"] + 170, box["y"] + 75)
    page.mouse.up()
    until(figure, lambda figure: ticks(figure) != whole)
    assert all(100 < float(label.replace(",", "")) < 10_000 for label in ticks(figure)[0])
    figure.locator(".plot").press("0")
    until(figure, lambda figure: ticks(figure) == whole)
    seen = set()
    for key in ["+", "+", "ArrowRight"] * 6:
        figure.locator(".plot").press(key)
        for labels in ticks(figure):
            assert len(set(labels)) == len(labels) >= 2
            seen.add(tuple(labels))
    assert len(seen) > 12


def test_print_cuts_off_no_column_and_draws_every_chart(page):
    page.set_viewport_size({"width": 700, "height": 1000})  # an upright A4 page, within its margins
    titles = set(page.locator("#all th:not(.unseen)").all_text_contents())
    page.emulate_media(media="print")
    until(page, lambda page: page.locator("#all .printed").count() > 1)
    assert set(page.locator("#all th:visible").all_text_contents()) == titles
    for part in page.locator("#all .printed").all():
        assert "method" in part.locator("th").all_text_contents()
    until(page, lambda page: all(each.evaluate(DRAWN) for each in page.locator("figure").all()))
    ends = page.locator("table:visible").evaluate_all(
        "all => all.map(t => t.getBoundingClientRect().right)"
    )
    assert max(ends) <= 700


def test_on_a_phone_the_page_fits_and_rows_keep_their_method(page):
    page.set_viewport_size({"width": 360, "height": 700})
    drawn(page, 1, "Error against time")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    for place in ("#problem-1", "#all"):
        table = page.locator(f"{place} .scroll")
        table.scroll_into_view_if_needed()
        assert table.evaluate("box => { box.scrollLeft = 1e4; return box.scrollLeft }") > 500
        box = table.locator("bdi").first.bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] < 240


def test_firefox_draws_every_chart(kinds, tmp_path):
    """Playwright drives only its own build of Firefox, so this speaks Marionette."""
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("there is no firefox on PATH")
    settings = {"marionette.port": 0, "network.dns.disabled": True, "network.proxy.type": 0}
    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in settings.items())
    (tmp_path / "user.js").write_text("".join(lines))
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", tmp_path]
    with subprocess.Popen(command, env={"HOME": str(tmp_path)}, stderr=subprocess.DEVNULL) as run:
        try:
            file = tmp_path / "MarionetteActivePort"
            port = int(until(file, lambda file: file.exists() and file.read_text()))
            with socket.create_connection(("127.0.0.1", port), BACKSTOP_SECONDS) as connection:
                ask = marionette(connection.makefile("rwb"))
                ask("NewSession")
                ask("Navigate", url=kinds.as_uri())
                script = f"""const figures = [...document.querySelectorAll("figure")];
                    const next = figures.find(figure => !({DRAWN})(figure));
                    next?.scrollIntoView();
                    return next ? 0 : figures.length;"""
                count = until(script, lambda s: ask("ExecuteScript", script=s, args=[])["value"])
        finally:
            run.terminate()
    assert count > 25


def marionette(stream):
    def read():
        length = b"".join(iter(lambda: stream.read(1) or b":", b":"))
        return json.loads(stream.read(int(length)))

    def ask(command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        stream.write(b"%d:%s" % (len(message), message))
        stream.flush()
        *_, error, result = read()
        assert error is None
        return result

    read()
    return ask
