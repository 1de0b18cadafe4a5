"""A study's tables as LaTeX floats, each in as many parts as it needs to fit a page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from math import ceil, isnan

import numpy as np

from harness.report.charts.ranking import telling
from harness.report.columns import COLUMNS, measure
from harness.report.glossary import ranking_note
from harness.report.paper import latex
from harness.report.text import budget_text, duration
from harness.scoring.leads import each_run, not_shown_worse
from harness.scoring.ranking import by_budget, largest_budgets
from harness.scoring.rows import ScoredProblem, ScoredRow
from harness.scoring.standings import Ranking, is_yardstick

# What fits the text of the article class, in \footnotesize.
MAX_COLUMNS, MAX_LINES = 7, 38
HEADING_WIDTH, NAME_WIDTH = 10, 18  # characters
MAX_WAITING_FLOATS = 10  # LaTeX stops when too many have found no page
MARKS = {
    r"\dag": "It is shown to disagree with the truth.",
    r"\ddag": "Some replicates gave no answer.",
}

type Cell = list[str]  # its lines, as LaTeX
type Block = list[tuple[ScoredProblem, list[ScoredRow]]]


@dataclass(frozen=True)
class Table:
    name: str
    caption: str  # as LaTeX
    headings: Sequence[str]
    rows: Sequence[tuple[str, Sequence[Cell]]]
    align: str = ""  # of the columns after the first; right by default


def tables(problems: Sequence[ScoredProblem], rankings: Sequence[Ranking]) -> Iterator[Table]:
    for budget, block in _blocks(problems).items():
        for column in dict.fromkeys(measure(problem) for problem, _ in block):
            yield _errors([each for each in block if measure(each[0]) == column], column, budget)
        # Equal samples are not equal time.
        if any(row.budget.samples for _, rows in block for row in rows):
            yield _times(block, budget)
    yield from map(_ranking, telling(rankings))


def _blocks(problems: Sequence[ScoredProblem]) -> dict[str, Block]:
    """Group rows by budget. Where methods' largest budgets differ, those stand together too."""
    blocks: dict[str, Block] = {}
    largest = [(p, largest_budgets(p.rows)) for p in problems if p.rows]
    if any(len(by_budget(rows)) > 1 for _, rows in largest):
        blocks["each method's largest budget"] = largest
    for problem in problems:
        for rows in by_budget(problem.rows).values():
            blocks.setdefault(budget_text(rows[0].budget), []).append((problem, rows))
    return blocks


def _grid(name: str, caption: str, block: Block, cells: dict[ScoredRow, Cell]) -> Table:
    methods = list(dict.fromkeys(row.method for _, rows in block for row in rows))
    body = []
    for problem, rows in block:
        known = {row.method: cells[row] for row in rows}
        body.append((problem.outline.name, [known.get(method, [""]) for method in methods]))
    return Table(name, caption, ["problem", *methods], body)


def _errors(block: Block, column: str, budget: str) -> Table:
    cells: dict[ScoredRow, Cell] = {}
    for problem, rows in block:
        best = not_shown_worse(problem, rows)
        inexact = not_shown_worse(problem, (row for row in rows if not is_yardstick(problem, row)))
        styles = dict.fromkeys(inexact, r"\underline") | dict.fromkeys(best, r"\textbf")
        cells |= {row: _cell(row, column, styles.get(row)) for row in rows}
    title, written = COLUMNS[column].title, "\n".join(" ".join(cell) for cell in cells.values())
    notes = {
        r"\pm": "Beneath each is its standard error.",
        r"\textbf": "Bold marks the best of a row, and those not shown to be worse.",
        r"\underline": "Underlining marks the same among the answers that are not exact.",
        "--": "A dash means no answer.",
    } | {mark: f"{mark}~{meaning}" for mark, meaning in MARKS.items()}
    caption = latex.text(f"{title[0].upper()}{title[1:]} at {budget}. {COLUMNS[column].meaning}")
    caption = " ".join([caption, *(note for sign, note in notes.items() if sign in written)])
    return _grid(f"{title} {budget}", caption, block, cells)


def _cell(row: ScoredRow, column: str, style: str | None) -> Cell:
    if isnan(value := row.number(column)):
        return ["n/a" if row.summary["answered"] else "--"]
    digits = 7 if column == "map_log_value" else 2
    shown, error = latex.with_error(value, standard_error(row, column), digits)
    verdict = row.summary.get("verdict")
    if verdict == "exact" and column in ("rmse", "log_evidence_error"):
        shown, error = "exact", ""  # its error is the truth's own, or rounding
    marks = r"\dag" * (verdict == "disagrees") + r"\ddag" * (not row.is_whole)
    shown = f"{style}{{{shown}}}" if style else shown
    shown = rf"\textsuperscript{{{marks}}}{shown}" if marks else shown
    return [shown, rf"{{\scriptsize {error}}}"] if error else [shown]


def standard_error(row: ScoredRow, column: str) -> float:
    """Return that of a mean over replicates or, by the delta method, of a root mean square."""
    if column == "excess_mse":
        return row.number("excess_mse_standard_error")
    each = each_run(row, column)
    if column == "map_log_value" or len(each) < 2 or not each.any():
        return np.nan
    if column != "map_gap":
        each = np.square(each) / (2 * np.sqrt(np.square(each).mean()))
    return float(each.std(ddof=1) / np.sqrt(len(each)))


def _times(block: Block, budget: str) -> Table:
    every = (row for _, rows in block for row in rows)
    cells = {row: [duration(row.number("seconds")) or "--"] for row in every}
    caption = latex.text(f"Time at {budget}. {COLUMNS['seconds'].meaning}")
    return _grid(f"time {budget}", caption, block, cells)


def _ranking(ranking: Ranking) -> Table:
    places = {each.method: place for place, each in enumerate(ranking.standings, 1)}
    best, rows = ranking.standings[0], []
    for place, each in enumerate(ranking.standings, 1):
        rank = f"{each.mean_rank:.2f}"
        beaten = ", ".join(str(places[method]) for method in each.beats)
        cells = [[rank if each.mean_rank > best.mean_rank else rf"\textbf{{{rank}}}"]]
        cells += [[str(each.wins)], [str(each.answered)], latex.lines(beaten, 2 * NAME_WIDTH)]
        rows.append((f"{place}. {each.method}", cells))
    budget = budget_text(ranking.budget)
    caption = f"Ranking at {budget}. {ranking_note(ranking)}"
    headings = ["method", "mean rank", "wins", "answered", "beats"]
    return Table(f"ranking {budget}", latex.text(caption), headings, rows, "rrrl")


def written(table: Table, label: str) -> str:
    """Return the file's text. Its parts are labelled `label`, `label-2`, and so on."""
    count = len(table.headings) - 1
    groups = batched(range(count), ceil(count / ceil(count / MAX_COLUMNS)))
    width = 2 * NAME_WIDTH if count <= MAX_COLUMNS // 2 + 1 else NAME_WIDTH
    rows = [(_name(name, width), cells) for name, cells in table.rows]
    parts = [
        (columns, page)
        for columns in groups
        for page in _pages([row for row in rows if any(any(row[1][at]) for at in columns)])
    ]
    floats = []
    for number, (columns, page) in enumerate(parts, 1):
        caption = table.caption + f" Part {number} of {len(parts)}." * (len(parts) > 1)
        names = [table.headings[0], *(table.headings[1 + column] for column in columns)]
        aligns = "l" + (table.align or "r" * len(columns))
        body = [[name, *(cells[column] for column in columns)] for name, cells in page]
        is_tall = any(len(cell) > 1 for cells in body for cell in cells)
        spacing = "\n\\addlinespace[2pt]\n" if is_tall else "\n"
        floats += [
            r"\begin{table}[htbp]",
            rf"\caption[{latex.text(table.name)}]{{{caption}}}",
            rf"\label{{tab:{label}{f'-{number}' * (number > 1)}}}",
            r"\centering\footnotesize\setlength{\tabcolsep}{4pt}\medskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{@{{}}{aligns}@{{}}}}",
            r"\toprule",
            _line([_name(name, HEADING_WIDTH) for name in names], aligns, "b"),
            r"\midrule",
            spacing.join(_line(cells, aligns, "t") for cells in body),
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}" + "\n\\clearpage" * (number % MAX_WAITING_FLOATS == 0),
        ]
    return latex.file(floats, "Needs the packages booktabs and graphicx.")


def _name(name: str, width: int) -> Cell:
    return [latex.text(line) for line in latex.lines(name, width)]


def _pages[R: tuple[Cell, Sequence[Cell]]](rows: Sequence[R]) -> list[list[R]]:
    pages: list[list[R]] = [[]]
    used = 0
    for row in rows:
        height = max(map(len, [row[0], *row[1]]))
        if used and used + height > MAX_LINES:
            pages.append([])
            used = 0
        pages[-1].append(row)
        used += height
    return pages


def _line(cells: Sequence[Cell], aligns: str, anchor: str) -> str:
    shown = (latex.stacked(cell, align, anchor) for cell, align in zip(cells, aligns, strict=True))
    return " & ".join(shown) + r" \\"
