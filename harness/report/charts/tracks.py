"""A filter's or smoother's estimates, and its effective number of particles, step by step."""

import re
from collections.abc import Iterator

import numpy as np

from harness.estimate import Floats, Integers, Quantities, Statistic
from harness.problems.problem import Outline
from harness.problems.tasks import MARGINALS, Kind
from harness.report.charts.figure import (
    TRUTH,
    Axis,
    Chart,
    Look,
    Looks,
    Mark,
    View,
    log_axis,
    truth_line,
)
from harness.scoring.ranking import largest_budgets
from harness.scoring.rows import ScoredProblem

STEP_NAME = re.compile(r"(.*)\[(\d+)(.*)\]")  # level[99], or position[99, 0]
MAX_STEPS, MAX_TRACKS = 300, 3
STEPS = Axis("step", is_whole=True)


def track_charts(problem: ScoredProblem, looks: Looks) -> Iterator[Chart]:
    if not _has_steps(problem.outline):
        return
    truth, quantities = problem.truth, problem.outline.quantities
    examples = {row.method: row.example for row in largest_budgets(problem.rows) if row.example}
    views = {}
    for name, variables in list(_tracks(quantities).items())[:MAX_TRACKS]:
        steps = np.array(list(variables))[:: -(-len(variables) // MAX_STEPS)]
        shown = np.array([variables[step] for step in steps])
        true = []
        if truth and truth.values is not None:
            centre, deviation = _moments(quantities, truth.values, shown)
            edges = (centre + sign * 2 * deviation for sign in (-1, 1))
            true = [
                TRUTH.line(steps, edge, width=0.6, opacity=0.7, in_legend=False) for edge in edges
            ]
            true.append(truth_line(steps, centre))
        first = np.searchsorted(quantities.variable, shown[0])
        is_discrete = quantities.statistic[first] == Statistic.PROBABILITY
        title = f"P({name} = {quantities.state[first]})" if is_discrete else name
        for method, example in examples.items():
            if example.values is not None:
                own = _track(looks[method], steps, *_moments(quantities, example.values, shown))
                views[f"{name}: {method}"] = View(own + true, y=Axis(title), method=method)
    if views:
        is_filtered = (problem.outline.kind, problem.outline.task) == (Kind.TIME_SERIES, MARGINALS)
        yield Chart(
            "Tracks",
            f"One run's {'filtered' if is_filtered else 'smoothed'} mean at each step, with two of "
            "its standard deviations either side. The truth's mean is dashed, and its band's edges "
            "are thin. A band that closes up has run out of particles.",
            [],
            STEPS,
            views=views,
        )
    lines = [
        looks[method].line(series.x, series.y, width=1.3)
        for method, example in examples.items()
        if (series := example.series.get("ess"))
    ]
    if lines:
        yield Chart(
            "ESS over the steps",
            "Kish's effective number of particles in one run. Resampling restores it; without, "
            "it falls towards 1.",
            lines,
            STEPS,
            log_axis("ESS"),
        )


def _has_steps(outline: Outline) -> bool:
    """A time series has, and so has a network that was unrolled into `Rain[0]`, `Rain[1]`, ..."""
    matches = map(STEP_NAME.fullmatch, outline.quantities.variables)
    is_unrolled = outline.kind is Kind.NETWORK and all(m and not m[3] for m in matches)
    return is_unrolled or outline.kind is Kind.TIME_SERIES


def _tracks(quantities: Quantities) -> dict[str, dict[int, int]]:
    """Return, for each part of the state, its variable at each step."""
    tracks: dict[str, dict[int, int]] = {}
    for variable, name in enumerate(quantities.variables):
        if match := STEP_NAME.fullmatch(name):
            part = f"{match[1]}[t{match[3]}]" if match[3] else match[1]
            tracks.setdefault(part, {})[int(match[2])] = variable
    return tracks


def _moments(quantities: Quantities, values: Floats, variables: Integers) -> tuple[Floats, Floats]:
    """Return each variable's first quantity, its mean or a probability, and its deviation."""
    variances = np.full(len(quantities.variables), np.nan)
    is_variance = quantities.statistic == Statistic.VARIANCE
    variances[quantities.variable[is_variance]] = values[is_variance]
    return values[np.searchsorted(quantities.variable, variables)], np.sqrt(
        variances[variables].clip(0)
    )


def _track(look: Look, steps: Integers, centre: Floats, deviation: Floats) -> list[Mark]:
    line = look.line(steps, centre, width=2.6)
    if np.isnan(deviation).any():
        return [line]
    return [look.band(steps, centre - 2 * deviation, centre + 2 * deviation), line]
