"""The one Vega specification, which draws any view of any chart, in the page and for export.

All that differs between charts is data in its first signal, so users' text never becomes code.
That signal holds `chart`, from `drawing`; `view`, an index; `width` and `font`, in pixels or
points; `heading`, as lines; and `legend`, which the page draws itself, as buttons.
"""

from functools import cache
from typing import Any

from harness.report.charts.figure import INK

type Spec = dict[str, Any]

SHAPES = {
    "circle": "M-.9,0a.9,.9 0 1 0 1.8,0a.9,.9 0 1 0 -1.8,0Z",
    "square": "M-.8,-.8H.8V.8H-.8Z",
    "diamond": "M0,-1.15L1.15,0L0,1.15L-1.15,0Z",
    "up": "M0,-1.1L1.1,.85H-1.1Z",
    "down": "M0,1.1L1.1,-.85H-1.1Z",
    "left": "M-1.1,0L.85,1.1V-1.1Z",
    "right": "M1.1,0L-.85,1.1V-1.1Z",
    "cross": "M-.35,-1H.35V-.35H1V.35H.35V1H-.35V.35H-1V-.35H-.35Z",
    "saltire": "M-.5,-1L0,-.5L.5,-1L1,-.5L.5,0L1,.5L.5,1L0,.5L-.5,1L-1,.5L-.5,0L-1,-.5Z",
    "hourglass": "M-.9,-.95H.9L-.9,.95H.9Z",
}
FONT = "Helvetica, Arial, Liberation Sans, sans-serif"
GRID, FRAME = "#e6eaef", "#aab2bd"

# Lengths are in ems, so that a figure for a paper is the page's figure at a smaller size.
LAYOUT = {
    "view": "given.chart.views[given.view]",
    "em": "given.font",
    "letter": "0.56 * em",
    "width": "given.width",
    "top": "em * (0.7 + 1.35 * length(given.heading))",
    "left": "view.y.hidden ? 2 : min(0.42 * width, letter * longest_y + em * (named ? 0.6 : 2.2))",
    "named": "length(view.y.names)",
    "longest_y": "extent(pluck(data('y_ticks'), 'size'))[1] || 0",
    "across": "width - left - em * (length(view.y.notes) ? 5.6 : 1.4)",
    "up": "given.chart.aspect ? given.chart.aspect * (width - 2 - 1.4 * em) "
    ": named ? em * max(12, 1.55 * named) : clamp(0.56 * width, 17 * em, 26 * em)",
    "bottom": "top + up + em * (view.x.hidden ? 0.6 : 3.2)",
    "entry": "letter * (extent(pluck(data('legend'), 'size'))[1] || 0) + 2.6 * em",
    "columns": "max(1, floor(width / entry))",
    "rows": "ceil(length(data('legend')) / columns)",
    "height": "ceil(bottom + 1.25 * em * rows + 0.2 * em)",
}
SHOWN = "(!datum.method || !length(isolated) || indexof(isolated, datum.label) >= 0)"


@cache
def specification() -> Spec:
    signals = [
        {"name": "given", "value": None},
        {"name": "isolated", "value": []},
        {"name": "zoom", "value": {}},
        {"name": "shapes", "value": SHAPES},
        *(
            {"name": name, "update": update}
            for name, update in (LAYOUT | _tick_rule("x") | _tick_rule("y")).items()
        ),
    ]
    plot = {"x": "left", "y": "top", "width": "across", "height": "up"}
    return {
        "$schema": "https://vega.github.io/schema/vega/v6.json",
        "autosize": "none",
        "background": "white",
        "config": {"text": {"font": FONT, "fill": INK}, "mark": {"aria": False}},
        "signals": signals,
        "data": [*_data(), _ticks("x"), _ticks("y")],
        "scales": [
            {"name": name, "domain": {"signal": f"{name}_ends"}, "range": {"signal": to}}
            | {"zero": False}
            for name, to in (("x", "[0, across]"), ("y", "[up, 0]"))
        ],
        "marks": [
            _mark("group", **plot) | {"marks": [*_axes(), *_layers()]},
            _text(text="given.heading", x="0", y="em", lineHeight="1.35 * em", fontWeight="'bold'"),
            *_legend(),
        ],
    }


def _mark(kind: str, data: str = "", name: str = "", **encoding: str) -> Spec:
    update = {channel: {"signal": signal} for channel, signal in encoding.items()}
    mark: Spec = {"type": kind, "encode": {"update": update}}
    return mark | ({"from": {"data": data}} if data else {}) | ({"name": name} if name else {})


def _text(data: str = "", name: str = "", **encoding: str) -> Spec:
    return _mark("text", data, name, **{"fontSize": "em"} | encoding)


def _formulas(**formulas: str) -> list[Spec]:
    return [{"type": "formula", "as": name, "expr": expr} for name, expr in formulas.items()]


def _kept(test: str) -> Spec:
    return {"type": "filter", "expr": test}


def _data() -> list[Spec]:
    def each(style: str) -> str:
        return f"isArray(datum.{style}) ? datum.{style}[datum.i] : datum.{style}"

    points = [
        {"type": "identifier", "as": "id"},
        {"type": "flatten", "fields": ["x"], "as": ["at"], "index": "i"},
        *_formulas(
            to="datum.y[datum.i]",
            known="isValid(datum.at) && isValid(datum.to) "
            "&& (!datum.low || isValid(datum.low[datum.i]))",
            shape=each("symbol"),
            diameter=each("size"),
            open=each("hollow"),
        ),
    ]
    layers = {
        "images": "datum.image && datum.i == 0",
        "bands": "datum.low",
        "lines": "datum.width",
        "markers": "datum.symbol && datum.known && !datum.inert",
        "overlay": "datum.symbol && datum.known && datum.inert",
        "words": "datum.texts && datum.known",
        "numbers": "datum.number && inrange(datum.at, x_ends) "
        "&& (!zoom.y || inrange(datum.to, y_ends))",
    }
    return [
        {"name": "shared", "values": {"signal": "given.chart.marks"}},
        {"name": "own", "values": {"signal": "view.marks"}},
        {"name": "points", "source": ["shared", "own"], "transform": points},
        *(
            {"name": name, "source": "points", "transform": [_kept(t)]}
            for name, t in layers.items()
        ),
        {
            "name": "legend",
            "values": {"signal": "given.legend ? view.legend : []"},
            "transform": [
                _kept(SHOWN),
                {"type": "window", "ops": ["row_number"], "as": ["place"]},
                *_formulas(size="length(datum.text)"),
            ],
        },
    ]


def _tick_rule(a: str) -> dict[str, str]:
    """Decades on a long log axis, then 1, 2 and 5, then even steps: always two ticks or more."""
    count = "clamp(width / (5.5 * em), 5, 8)" if a == "x" else "6"
    return {
        f"{a}_ends": f"zoom.{a} || view.{a}.ends",
        f"{a}_decades": f"view.{a}.log ? span({a}_ends) : 0",
        f"{a}_plain": f"view.{a}.log ? [pow(10, {a}_ends[0]), pow(10, {a}_ends[1])] : {a}_ends",
        f"{a}_least": f"max(abs(span({a}_plain)) / (view.{a}.log ? 5 : {count}), "
        f"view.{a}.whole ? 0.9 : 0)",
        f"{a}_unit": f"pow(10, floor(log({a}_least) / LN10))",
        f"{a}_step": f"{a}_decades > 2 ? ceil({a}_decades / {count}) : {a}_unit * "
        f"({a}_least > 5 * {a}_unit ? 10 : {a}_least > 2 * {a}_unit ? 5 : 2)",
    }


def _ticks(a: str) -> Spec:
    names, k = f"view.{a}.names", "datum.data"
    size = f"({a}_decades > 0.8 ? datum.value : max(abs({a}_plain[0]), abs({a}_plain[1])))"
    formulas = _formulas(
        value=f"length({names}) ? {k} "
        f": {a}_decades > 2 ? pow(10, (floor({a}_ends[0] / {a}_step) + {k}) * {a}_step) "
        f": {a}_decades > 0.8 ? [1, 2, 5][{k} % 3] * pow(10, floor({a}_ends[0]) + floor({k} / 3)) "
        f": (floor({a}_plain[0] / {a}_step) + {k}) * {a}_step",
        at=f"view.{a}.log ? log(datum.value) / LN10 : datum.value",
        text=f"length({names}) ? {names}[{k}] : view.{a}.share ? format(datum.value, '.8~%') "
        f": datum.value && ({size} < 0.00099 || {size} > 99999) "
        "? replace(format(datum.value, '.11~e'), 'e+', 'e') : format(datum.value, ',.12~r')",
        size="length(datum.text)",
    )
    return {
        "name": f"{a}_ticks",
        "transform": [
            {"type": "sequence", "start": 0, "stop": {"signal": f"length({names}) || 12"}},
            *formulas,
            _kept(f"!view.{a}.hidden && inrange(datum.at, {a}_ends)"),
        ],
    }


def _axes() -> list[Spec]:
    x, y = "scale('x', datum.at)", "scale('y', datum.at)"
    grid = {"stroke": repr(GRID), "strokeWidth": "em / 12"}
    centred, middle = {"align": "'center'"}, {"y": y, "baseline": "'middle'"}
    return [
        _mark("rule", "x_ticks", x=x, y="0", y2="up", **grid),
        _mark("rule", "y_ticks", y=y, x="0", x2="across", **grid),
        _mark(
            "rect",
            width="across",
            height="up",
            stroke=repr(FRAME),
            strokeWidth="view.x.hidden ? 0 : em / 16",
        ),
        _text("x_ticks", "x_tick", text="datum.text", x=x, y="up + 1.2 * em", **centred),
        _text(
            "y_ticks",
            "y_tick",
            text="datum.text",
            x="-0.4 * em",
            align="'right'",
            limit="left - 0.4 * em",
            **middle,
        ),
        _text("y_ticks", text="view.y.notes[datum.data] || ''", x="across + 0.4 * em", **middle),
        _text(text="view.x.title", x="across / 2", y="up + 2.55 * em", limit="width", **centred),
        _text(
            text="view.y.title",
            x="named ? across + 5.2 * em : em - left",
            y="up / 2",
            angle="-90",
            limit="up + 2 * em",
            **centred,
        ),
    ]


def _layers() -> list[Spec]:
    at = {"x": "scale('x', datum.at)", "y": "scale('y', datum.to)"}
    faded = {"opacity": f"{SHOWN} ? datum.opacity || 1 : 0.07"}
    tip = "datum.tips ? datum.tips[datum.i] : datum.label || null"

    def joined(kind: str, data: str, **encoding: str) -> Spec:
        mark = _mark(kind, "one", defined="datum.known", **at, **faded, **encoding)
        facet = {"facet": {"name": "one", "data": data, "groupby": "id"}}
        return {"type": "group", "from": facet, "marks": [mark]}

    corner = {"x2": "scale('x', datum.x[1])", "y2": "scale('y', datum.y[1])"}
    halo = {"stroke": "'white'", "strokeWidth": "em / 4", "strokeJoin": "'round'"}
    word = {"text": "datum.texts[datum.i]", "dy": "-0.65 * em", "align": "'center'", **at}
    word |= {"fontSize": "0.9 * em"}
    inert = {"interactive": False}
    inside = [
        _mark("image", "images", url="datum.image", aspect="false", smooth="false", **at, **corner),
        joined(
            "area",
            "bands",
            y2="scale('y', datum.low[datum.i])",
            fill="datum.colour",
            fillOpacity="datum.faint && !length(isolated) ? 0.04 : 0.13",
        ),
        joined(
            "line",
            "lines",
            interpolate="datum.steps ? 'step-after' : 'linear'",
            tooltip="datum.label || null",
            **_stroke("datum.width"),
        ),
        _mark(
            "symbol",
            "markers",
            tooltip=tip,
            **at,
            **faded,
            **_marker("datum.shape", "datum.diameter"),
        ),
        _mark("symbol", "overlay", **at, **_marker("datum.shape", "datum.diameter")) | inert,
        _text("words", **word, **halo) | inert,
        _text("words", **word) | inert,
    ]
    number = {"text": "datum.number", "dx": "0.45 * em", "baseline": "'middle'", **at, **faded}
    number |= {"fontSize": "0.85 * em", "fontWeight": "'bold'"}
    return [
        _mark("group", width="across", height="up", clip="true") | {"marks": inside},
        _text("numbers", **number, **halo),
        _text("numbers", fill="datum.colour", **number),
    ]


def _stroke(width: str) -> dict[str, str]:
    dash = "datum.dash || []"
    return {"stroke": "datum.colour", "strokeWidth": f"{width} * em / 13", "strokeDash": dash}


def _marker(shape: str, diameter: str) -> dict[str, str]:
    return {
        "shape": f"shapes[{shape}]",
        "size": f"pow({diameter} * em / 13, 2)",
        "fill": "datum.open ? 'white' : datum.colour",
        "fillOpacity": "datum.open ? 0.3 : 1",
        "stroke": "datum.colour",
        "strokeWidth": "em / 11",
    }


def _legend() -> list[Spec]:
    x = "floor((datum.place - 1) / rows) * entry + 0.2 * em"
    y = "bottom + ((datum.place - 1) % rows + 0.6) * 1.25 * em"
    return [
        _mark("rule", "legend", x=x, x2=f"{x} + 1.9 * em", y=y, **_stroke("(datum.dash ? 2 : 0)")),
        _mark(
            "symbol",
            "legend",
            x=f"{x} + 0.95 * em",
            y=y,
            opacity="datum.symbol ? 1 : 0",
            **_marker("datum.symbol || 'circle'", "8"),
        ),
        _text(
            "legend",
            text="datum.text",
            x=f"{x} + 2.2 * em",
            y=y,
            baseline="'middle'",
            limit="width - 2.4 * em",
        ),
    ]
