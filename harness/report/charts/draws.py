"""One run's draws: its chains, its weights, and its densities against the truth."""

from collections.abc import Iterator, Mapping

import numpy as np

from harness.diagnostics.warned_traces import is_named
from harness.estimate import Floats, Quantities, Statistic, Trace
from harness.problems.tasks import Kind
from harness.report.charts.drawing import picture
from harness.report.charts.figure import (
    COLOURS,
    TRUTH,
    Axis,
    Chart,
    Look,
    Looks,
    Mark,
    View,
    guide,
    log_axis,
    truth_line,
)
from harness.report.text import budget_text
from harness.scoring.ranking import best_first, largest_budgets
from harness.scoring.rows import ScoredProblem

CHAINS_SHOWN, POINTS_SHOWN, DENSITIES_SHOWN, BINS = 4, 250, 6, 36
TRACES_SHOWN = 2  # variables of a run, beside those that a warning names
STATE_COLOURS = ("#dfe5ee", "#1c2c4c", *COLOURS)
STRIP = 0.4  # half the height of a chain's strip


def _traces(problem: ScoredProblem) -> dict[str, Trace]:
    return {
        row.method: row.example.trace
        for row in reversed(best_first(problem, largest_budgets(problem.rows)))
        if row.example and row.example.trace and row.example.trace.draws.size
    }


def density_charts(problem: ScoredProblem, looks: Looks) -> Iterator[Chart]:
    is_density = problem.outline.kind is Kind.DENSITY
    if is_density and (views := _densities(problem, _traces(problem), looks)):
        yield Chart(
            "Densities against the truth",
            "A histogram of up to 2,000 kept draws of one run, so it is rougher than the run's "
            "answer. A method that draws nothing is shown as the normal law of its moments.",
            [],
            y=Axis("density"),
            views=views,
        )


def draw_charts(problem: ScoredProblem, looks: Looks) -> Iterator[Chart]:
    if problem.outline.kind is Kind.TIME_SERIES:  # its draws are the last step's particles
        return
    if views := _chain_views(problem):
        yield Chart(
            "Traces",
            "Evenly spaced draws of one run, after burn-in. Chains that mix look alike, with no "
            "long flat stretches. The variables that warnings name come first, each from the run "
            "that warned.",
            [],
            Axis("kept draw", is_whole=True),
            views=views,
        )
    lines = [
        _weight_curve(trace.log_weights, looks[method])
        for method, trace in _traces(problem).items()
        if trace.log_weights is not None and np.isfinite(trace.log_weights).any()
    ]
    if lines:
        even = np.geomspace(min(line.x[0] for line in lines), 1, 40)
        yield Chart(
            "Weights",
            "How much of the total weight the heaviest of one run's kept draws hold. A curve that "
            "starts high means that a few draws decide the answer.",
            [guide("equal weights", even, even), *lines],
            log_axis("heaviest share of the draws"),
            Axis("share of the weight", ends=(0, 1.03), is_share=True),
        )


def _weights(log_weights: Floats) -> Floats:
    weights = np.exp(log_weights.ravel() - log_weights.max())
    return weights / weights.sum()


def _weight_curve(log_weights: Floats, look: Look) -> Mark:
    held = np.cumsum(np.sort(_weights(log_weights))[::-1])
    counts = np.unique(np.geomspace(1, len(held), 50).round().astype(int))
    return look.line(counts / len(held), held[counts - 1])


def _chain_views(problem: ScoredProblem) -> dict[str, View]:
    quantities, largest = problem.outline.quantities, largest_budgets(problem.rows)
    warned, others = dict[str, tuple](), dict[str, tuple]()
    worst_first = best_first(problem, problem.rows)[::-1]
    for row in sorted(worst_first, key=lambda row: row not in largest):
        for run in filter(None, (row.warned, row.example)):
            trace = run.trace
            if not trace or trace.log_weights is not None or not trace.draws.size:
                continue
            named = np.flatnonzero(is_named(run, trace, quantities))
            is_usual = (
                run is row.example and len(trace.draws) > 1 and (row in largest or run.doubts)
            )
            for column in [*named, *range(min(TRACES_SHOWN, len(trace.columns)) * bool(is_usual))]:
                variable = quantities.variables[trace.columns[column]]
                title = f"{row.method}, {budget_text(row.budget)}: {variable}"
                if column in named:
                    warned.setdefault(f"{title} (warned of)", (trace, column, row.method))
                elif f"{title} (warned of)" not in warned:
                    others[title] = trace, column, row.method
    return {title: _chains(quantities, *shown) for title, shown in (warned | others).items()}


def _chains(quantities: Quantities, trace: Trace, column: int, method: str) -> View:
    draws = trace.draws[:CHAINS_SHOWN, :: -(-trace.draws.shape[1] // POINTS_SHOWN), column]
    variable, length = trace.columns[column], draws.shape[1]
    labels = [f"chain {chain + 1}" for chain in range(len(draws))]
    if draws.dtype.kind == "f":
        lines = [
            Look(label, colour).line(range(length), chain, width=1)
            for label, colour, chain in zip(labels, COLOURS, draws, strict=False)
        ]
        return View(lines, y=Axis(quantities.variables[variable]), method=method)
    first = np.searchsorted(quantities.variable, variable)
    seen, shades = np.unique(draws, return_inverse=True)
    palette = np.array([list(bytes.fromhex(colour[1:])) for colour in STATE_COLOURS])
    marks = [
        picture(palette[chain[None] % len(palette)], (0, length), (place - STRIP, place + STRIP))
        for place, chain in enumerate(shades.reshape(draws.shape))
    ]
    if len(seen) <= len(STATE_COLOURS):
        marks += [
            Look(quantities.describe(first + int(state))[2:-1], colour, "square").points([], [])
            for state, colour in zip(seen, STATE_COLOURS, strict=False)
        ]
    return View(marks, y=Axis(names=labels), method=method)


def _densities(
    problem: ScoredProblem, traces: Mapping[str, Trace], looks: Looks
) -> dict[str, View]:
    quantities, truth = problem.outline.quantities, problem.truth
    real = {method: trace for method, trace in traces.items() if trace.draws.dtype.kind == "f"}
    known = truth.densities if truth else {}
    drawn = [quantities.variables[column] for trace in real.values() for column in trace.columns]
    views = {}
    for name in list(dict.fromkeys([*known, *drawn]))[:DENSITIES_SHOWN]:
        variable = quantities.variables.index(name)
        samples = {
            method: (
                trace.draws[..., trace.columns == variable].astype(float).ravel(),
                trace.log_weights,
            )
            for method, trace in real.items()
            if variable in trace.columns
        }
        marks, true = [], []
        if name in known:
            x, y = known[name].x, known[name].y
            ends, true = x[[0, -1]], [TRUTH.band(x, np.zeros(len(x)), y), truth_line(x, y)]
        else:
            kept = [_resolved(draws, log_weights) for draws, log_weights in samples.values()]
            ends = np.quantile(np.concatenate(kept), [0.002, 0.998])
        if not ends[0] < ends[1]:
            continue
        edges = np.linspace(ends[0], ends[1], BINS + 1)
        centres = (edges[1:] + edges[:-1]) / 2
        for method, (draws, log_weights) in samples.items():
            weights = _weights(np.zeros(len(draws)) if log_weights is None else log_weights)
            heights = np.histogram(draws, edges, weights=weights)[0] / np.diff(edges)
            marks.append(looks[method].line(centres, heights, width=1.5))
        marks += _normal_fits(problem, variable, np.linspace(ends[0], ends[1], 4 * BINS), looks)
        views[name] = View(marks + true, Axis(name))
    return views


def _resolved(draws: Floats, log_weights: Floats | None) -> Floats:
    """Drop the draws too light to show, which could lie anywhere."""
    return draws if log_weights is None else draws[_weights(log_weights) * len(draws) > 0.01]


def _normal_fits(problem: ScoredProblem, variable: int, x: Floats, looks: Looks) -> Iterator[Mark]:
    quantities = problem.outline.quantities
    is_moment = np.isin(quantities.statistic, (Statistic.MEAN, Statistic.VARIANCE))
    index = np.flatnonzero((quantities.variable == variable) & is_moment)
    for row in largest_budgets(problem.rows):
        if row.is_sampler or not row.example or row.example.values is None or len(index) != 2:
            continue
        mean, variance = row.example.values[index[np.argsort(quantities.statistic[index])]]
        if variance > 0:
            density = np.exp(-np.square(x - mean) / (2 * variance)) / np.sqrt(2 * np.pi * variance)
            yield looks[row.method].line(x, density)
