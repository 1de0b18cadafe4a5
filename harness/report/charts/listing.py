"""Which charts a study gets. Each maker yields nothing where the rows lack what it draws."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from harness.report.charts.calibration import calibration_charts
from harness.report.charts.cases import case_charts
from harness.report.charts.decoding import decoding_charts
from harness.report.charts.draws import density_charts, draw_charts
from harness.report.charts.errors import anytime_charts, error_charts
from harness.report.charts.figure import Chart, Looks, View
from harness.report.charts.tracks import track_charts
from harness.report.charts.variables import variable_charts
from harness.scoring.rows import ScoredProblem

type Maker = Callable[[ScoredProblem, Looks], Iterator[Chart]]

OF_OPTIMA: tuple[Maker, ...] = (decoding_charts,)
# A mean over cases is no one's posterior, so there are no charts of variables or draws.
OF_CASES: tuple[Maker, ...] = (error_charts, case_charts, calibration_charts)
OF_ESTIMATES: tuple[Maker, ...] = (
    anytime_charts,
    density_charts,
    track_charts,
    error_charts,
    calibration_charts,
    variable_charts,
    draw_charts,
)


def problem_charts(problem: ScoredProblem, looks: Looks) -> Iterator[Chart]:
    """Yield the problem's charts, the most telling first."""
    makers = OF_OPTIMA if problem.outline.task.is_optimum else OF_ESTIMATES
    for make in makers if problem.cases is None else OF_CASES:
        yield from make(problem, looks)


def as_one(charts: Sequence[tuple[str, Chart]]) -> Chart:
    """Return the first of the named charts, with a menu of all those that have its title."""
    first, views = charts[0][1], {}
    for name, chart in charts:
        if chart.title == first.title:
            view = next(iter(chart.views.values()), View([]))
            views[name] = View([*chart.marks, *view.marks], view.x or chart.x, view.y or chart.y)
    return replace(first, marks=[], views=views)
