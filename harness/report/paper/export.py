"""Everything that `harness export` writes, and the document that shows it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import vl_convert

from harness.report.charts.across import across_charts
from harness.report.charts.drawing import drawing
from harness.report.charts.figure import Chart, looks_of
from harness.report.charts.listing import problem_charts
from harness.report.charts.ranking import profile_charts
from harness.report.charts.vega import specification
from harness.report.comparison import Comparison
from harness.report.paper import latex
from harness.report.paper.folder import Folder, slug
from harness.report.paper.tables import MAX_WAITING_FLOATS, tables, written
from harness.report.text import printable
from harness.scoring.tables import Scores

COLUMN_WIDTH, FONT = 240, 8  # points: a column of a two-column paper, and its footnotes' type
MAX_PROBLEMS_IN_FULL = 12  # of more, only each one's first chart: a figure takes 0.1 s
PREAMBLE = r"""\documentclass{article}
\usepackage{iftex}
\ifPDFTeX\usepackage[T1]{fontenc}\IfFileExists{lmodern.sty}{\usepackage{lmodern}}{}\fi
\usepackage{booktabs,graphicx}
\begin{document}"""


def write_paper(studies: Sequence[Scores], path: Path) -> list[Path]:
    """Return the files written, with the document that includes the chief ones first."""
    comparison, folder = Comparison(studies), Folder(path)
    study = slug(" ".join(comparison.study_names))
    body = []
    for table in tables(comparison.problems, comparison.rankings):
        stem = folder.free_stem([study, table.name], ".tex")
        folder.write({f"{stem}.tex": written(table, stem).encode()})
        body.append(rf"\input{{{stem}}}")
    floats = []
    for problem, chart, is_chief in _figures(comparison):
        view = next(iter(chart.views), "")
        stem = folder.free_stem([study, problem, chart.title, view], ".pdf", ".svg")
        svg = _svg(chart)
        folder.write({f"{stem}.svg": _in_points(svg), f"{stem}.pdf": vl_convert.svg_to_pdf(svg)})
        if is_chief:
            floats.append(_float(stem, [chart.title, problem, view], chart.caption))
    document = [PREAMBLE]
    for number, part in enumerate(body + floats, 1):
        document.append(part + "\n\\clearpage" * (number % MAX_WAITING_FLOATS == 0))
    text = latex.file([*document, r"\end{document}"], "Compile it with pdflatex.")
    folder.write({f"{folder.free_stem(['main'], '.tex')}.tex": text.encode()})
    return [folder.written[-1], *folder.written[:-1]]


def _figures(comparison: Comparison) -> Iterator[tuple[str, Chart, bool]]:
    """Yield a problem's name or none, a chart to be drawn in its first view, and if it is chief."""
    looks, problems = looks_of(comparison), comparison.problems
    for chart in (*profile_charts(comparison, looks), *across_charts(problems, looks)):
        each = [replace(chart, views={name: view}) for name, view in chart.views.items()]
        yield from (("", one, True) for one in each or [chart])
    most = None if len(problems) <= MAX_PROBLEMS_IN_FULL else 1
    for problem in problems:
        for place, chart in enumerate(islice(problem_charts(problem, looks), most)):
            first = dict(islice(chart.views.items(), 1))
            yield problem.outline.name, replace(chart, views=first), place == 0


def _svg(chart: Chart) -> str:
    # A title is the caption's job, but a figure of one method must name it.
    heading = [printable(name) for name, view in chart.views.items() if view.method]
    given = {"chart": drawing(chart), "view": 0, "width": COLUMN_WIDTH, "font": FONT}
    given |= {"heading": heading, "legend": True}
    spec = specification()
    signals = [{"name": "given", "value": given}, *spec["signals"][1:]]
    return vl_convert.vega_to_svg(spec | {"signals": signals})


def _in_points(svg: str) -> bytes:
    """Give the SVG the PDF's size. With no unit it would be in pixels, a quarter smaller."""
    return re.sub(r'\b(width|height)="([\d.]+)"', r'\1="\2pt"', svg, count=2).encode()


def _float(stem: str, names: list[str], caption: str) -> str:
    title = latex.text(", ".join(filter(None, names)))
    return "\n".join(
        [
            r"\begin{figure}[htbp]\centering",
            rf"\includegraphics{{{stem}.pdf}}",
            rf"\caption{{{title}. {latex.text(caption)}}}\label{{fig:{stem}}}",
            r"\end{figure}",
        ]
    )
