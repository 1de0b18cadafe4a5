"""Where in the model a method's error lies."""

from collections.abc import Iterator, Mapping

import numpy as np

from harness.estimate import Floats, Quantities, Statistic
from harness.report.charts.drawing import shortened
from harness.report.charts.figure import PLAIN, Axis, Chart, Look, Looks, View, truth_line
from harness.report.charts.graph_layout import neighbourhood, positions
from harness.report.text import figure
from harness.scoring.accuracy import Moments
from harness.scoring.ranking import best_first, largest_budgets
from harness.scoring.rows import ScoredProblem

WORST_SHOWN = 10
MAX_NODES, MAX_NAMED_NODES = 200, 16  # among more, only the worst is named
HEAT = ("#f6e3b4", "#f3b95f", "#dd7a33", "#b03a22", "#5c1237")
LINK, UNSCORED = Look("", "#c4cad3"), Look("", "#8f98a5")


def variable_charts(problem: ScoredProblem, looks: Looks) -> Iterator[Chart]:
    outline, truth = problem.outline, problem.truth
    moments = {
        row.method: row.moments
        for row in reversed(best_first(problem, largest_budgets(problem.rows)))
        if truth and row.moments and row.number("rmse") > truth.precision
    }
    if not moments:
        return
    yield Chart(
        "The worst variables",
        "The quantities with the largest root mean squared error, which stands at the right, at "
        "the method's largest budget. Each is the mean of the replicates less the truth, with two "
        "standard deviations of one run either side.",
        [],
        views={
            method: _worst(outline.quantities, m, looks[method]) for method, m in moments.items()
        },
    )
    if outline.edges is not None and len(outline.edges):
        errors = {method: _errors(outline.quantities, m) for method, m in moments.items()}
        yield _network(outline.quantities, outline.edges, errors)


def _errors(quantities: Quantities, moments: Moments) -> Floats:
    """Return each variable's largest root mean squared error; NaN where it is not scored."""
    errors = np.full(len(quantities.variables), np.nan)
    np.fmax.at(errors, quantities.variable[moments.index], np.sqrt(moments.mse) / moments.scale)
    return errors


def _worst(quantities: Quantities, moments: Moments, look: Look) -> View:
    errors = np.sqrt(moments.mse) / moments.scale
    order = np.argsort(-errors, kind="stable")[: np.isfinite(errors).sum()]
    _, firsts = np.unique(quantities.variable[moments.index[order]], return_index=True)
    # One for each variable, unless there is only one, as in a joint law.
    worst = (order[np.sort(firsts)] if len(firsts) > 1 else order)[:WORST_SHOWN]
    index, places = moments.index[worst], np.arange(len(worst))
    mean, truth, spread = (
        moments.mean[worst],
        moments.truth[worst],
        np.sqrt(moments.variance[worst]),
    )
    texts = [
        f"{quantities.describe(quantity)}: {seen:.5g}, truth {true:.5g}"
        for quantity, seen, true in zip(index, mean, truth, strict=True)
    ]
    is_discrete = (quantities.statistic[index] == Statistic.PROBABILITY).all()
    joint = " = " if is_discrete else ": "
    names = [
        f"{quantities.variables[quantities.variable[i]]}{joint}{quantities.state[i]}" for i in index
    ]
    across = "estimate − truth"
    if len(quantities.variables) == 1:  # its name would crowd out the states of a joint law
        names, across = [quantities.state[i] for i in index], f"{quantities.variables[0]}: {across}"
    # Small errors would vanish on an axis of the values themselves.
    scale = moments.scale[worst]
    gaps, reach = (mean - truth) / scale, 2 * spread / scale
    marks = [
        look.segments(np.column_stack((gaps - reach, gaps + reach)), places.repeat(2)),
        look.points(gaps, places, texts),
        truth_line([0, 0], [-1, len(worst)]),
    ]
    unit = "" if (scale == 1).all() else ", in deviations"
    up = Axis("error", names=names, notes=[figure(error) for error in errors[worst]])
    return View(marks, Axis(across + unit), up, look.label)


def _network(quantities: Quantities, edges: np.ndarray, errors: Mapping[str, Floats]) -> Chart:
    worst = np.nan_to_num(np.fmax.reduce(list(errors.values())), nan=-1.0)
    nodes, links = neighbourhood(edges, worst, MAX_NODES)
    x, y = positions(links, len(nodes)).T
    is_named = len(nodes) <= MAX_NAMED_NODES
    names, size = [quantities.variables[node] for node in nodes], 12 if is_named else 7
    views = {}
    for method, error in errors.items():
        limits = np.linspace(0, np.nanmax(error), len(HEAT) + 1)
        shades = np.where(np.isnan(error), -1, np.digitize(error, limits[1:-1]))[nodes]
        marks = [
            Look(f"to {figure(limit)}", colour).points(
                x[shades == shade], y[shades == shade], size=size, tips=None
            )
            for shade, (colour, limit) in enumerate(zip(HEAT, limits[1:], strict=True))
        ]
        named = range(len(nodes)) if is_named else [np.nan_to_num(error[nodes], nan=-1.0).argmax()]
        marks.append(PLAIN.texts(x[named], y[named], [shortened(names[n], 20) for n in named]))
        views[method] = View(marks, method=method)
    part = f" These are the {len(nodes)} nearest the worst." if len(nodes) < len(worst) else ""
    across, up = (Axis(is_hidden=True, ends=_around(along)) for along in (x, y))
    return Chart(
        "The network, coloured by error",
        f"Each unobserved variable's largest error; hollow ones are not scored.{part}",
        [
            LINK.segments(x[links], y[links], width=1),
            UNSCORED.points(x, y, names, size=size + 1, hollow=True),
        ],
        across,
        up,
        views,
    )


def _around(along: Floats) -> tuple[float, float]:
    """Leave room for the names of the outermost nodes."""
    margin = 0.1 * max(np.ptp(along), 1)
    return along.min() - margin, along.max() + margin
