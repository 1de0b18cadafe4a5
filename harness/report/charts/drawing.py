"""A chart as the plain data that Vega draws: logs taken, ends found, and numbers rounded."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import replace
from io import BytesIO
from math import floor, log10
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from harness.estimate import Floats
from harness.report.charts.figure import PLAIN, Axis, Chart, Mark, View
from harness.report.text import printable

type Drawing = dict[str, Any]

MARGIN = 0.05  # of an axis, beyond the marks at each end
DIGITS = 4  # kept below an axis's span: enough for a zoom of twenty times
LONGEST_NAME, LONGEST_LABEL = 28, 56  # characters that fit beside an axis, and across a column
LARGEST = 1e300  # of a chain that diverged: the span of larger numbers would overflow
NUMBER_SPACING = 0.05  # of an axis: about a line of type


def drawing(chart: Chart) -> Drawing:
    """Return the marks that all views share, and for each view its axes, marks and legend."""
    views = chart.views or {"": View([])}
    first = next(iter(views.values()))
    shared = [_placed(mark, first.x or chart.x, first.y or chart.y) for mark in chart.marks]
    drawn = []
    for name, view in views.items():
        x, y = view.x or chart.x, view.y or chart.y
        own = [_placed(mark, x, y) for mark in view.marks]
        marks = shared + own
        heights = [mark.y for mark in marks] + [m.low for m in marks if m.low is not None]
        axes = {"x": _axis(x, [mark.x for mark in marks]), "y": _axis(y, heights)}
        across = axes["x"]["ends"]
        numbers = _numbers(marks, across, axes["y"]["ends"])
        if numbers:
            last = max(float(number.x[0]) for number in numbers)
            across[1] = max(across[1], last + NUMBER_SPACING * (across[1] - across[0]))
        own += numbers
        drawn.append(
            {"name": printable(name), "method": printable(view.method), **axes}
            | {"marks": [_written(mark, [axes]) for mark in own], "legend": _legend(marks)}
        )
    marks_written = [_written(mark, drawn) for mark in shared]
    return {"marks": marks_written, "views": drawn, "aspect": chart.aspect}


def picture(pixels: ArrayLike, x: tuple[float, float], y: tuple[float, float]) -> Mark:
    """Return (rows, columns, 3) bytes as a mark, from left to right and from top to bottom."""
    file = BytesIO()
    Image.fromarray(np.asarray(pixels, np.uint8)).save(file, "png")
    address = f"data:image/png;base64,{b64encode(file.getvalue()).decode()}"
    return Mark(PLAIN, np.array(x, float), np.array(y, float), {"image": address}, in_legend=False)


def shortened(text: str, longest: int) -> str:
    """Cut from the middle, since names that begin alike often differ at the end."""
    text = printable(text)
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"


def _along(values: Floats, axis: Axis) -> Floats:
    if axis.is_log:
        return np.log10(np.where(values > 0, values, np.nan))
    return np.where(np.abs(values) < LARGEST, values, np.nan)


def _placed(mark: Mark, x: Axis, y: Axis) -> Mark:
    low = None if mark.low is None else _along(mark.low, y)
    return replace(mark, x=_along(mark.x, x), y=_along(mark.y, y), low=low)


def _axis(axis: Axis, values: Sequence[Floats]) -> Drawing:
    if axis.names:
        ends = [len(axis.names) - 0.5, -0.5]
    elif axis.ends:
        ends = _along(np.array(axis.ends, float), axis).tolist()
    else:
        every = np.concatenate([*values, []])
        known = every[np.isfinite(every)]
        low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 1.0)
        margin = MARGIN * (high - low)
        if margin <= 1e-12 * abs(high):
            margin = 0.3 if axis.is_log else abs(high) / 10 or 1.0
        ends = [low - margin, high + margin]
    return {
        "title": shortened(axis.title, LONGEST_LABEL),
        "ends": ends,
        "log": axis.is_log,
        "share": axis.is_share,
        "whole": axis.is_whole,
        "hidden": axis.is_hidden,
        "names": [shortened(name, LONGEST_NAME) for name in axis.names],
        "notes": list(axis.notes),
    }


def _numbers(marks: Sequence[Mark], across: list[float], up: list[float]) -> list[Mark]:
    """Write each numbered method's number at its last point, or right of those in its way."""
    ends = {}
    for mark in marks:
        known = np.flatnonzero(np.isfinite(mark.x + mark.y))
        if mark.look.number and mark.in_legend and "width" in mark.style and len(known):
            ends[mark.look] = mark.x[known[-1]], mark.y[known[-1]]
    width, height = (NUMBER_SPACING * (high - low) for low, high in (across, up))
    written: list[Mark] = []
    for look, (x, y) in sorted(ends.items(), key=lambda end: end[1][0]):
        for taken in sorted(m.x[0] for m in written if abs(y - m.y[0]) < abs(height)):
            if abs(x - taken) < width:
                x = taken + width
        written.append(Mark(look, np.array([x]), np.array([y]), {"number": look.number}))
    return written if len(written) > 1 else []


def _legend(marks: Sequence[Mark]) -> list[Drawing]:
    entries: dict[str, Drawing] = {}
    for mark in marks:
        if mark.in_legend and (look := mark.look).label:
            text = f"{look.number}. " * bool(look.number) + shortened(look.label, LONGEST_LABEL)
            entry = entries.setdefault(look.label, _identity(mark) | {"text": text + look.remark})
            if "width" in mark.style:
                entry["dash"] = mark.style["dash"]
            if "symbol" in mark.style:
                entry["symbol"] = look.symbol
    return sorted(entries.values(), key=lambda entry: not entry["method"])


def _identity(mark: Mark) -> Drawing:
    look = mark.look
    return {"label": printable(look.label), "colour": look.colour, "method": look.is_method}


def _written(mark: Mark, views: Sequence[Drawing]) -> Drawing:
    style = {**mark.style, "listed": mark.in_legend and bool(mark.look.label)}
    written = _identity(mark) | {name: value for name, value in style.items() if value}
    for name in {"tips", "texts"} & written.keys():
        written[name] = [printable(text) for text in written[name]]
    for name, axis, values in (("x", "x", mark.x), ("y", "y", mark.y), ("low", "y", mark.low)):
        if values is not None:
            span = min(abs(view[axis]["ends"][1] - view[axis]["ends"][0]) for view in views)
            rounded = values.round(min(DIGITS - floor(log10(span)), 300))
            # JSON has no NaN or infinity.
            written[name] = np.where(np.isfinite(rounded), rounded, None).tolist()  # type: ignore[call-overload]
    return written
