"""What all charts share: their shape, each method's look, and safe text and short numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from harness.report.comparison import Comparison
from harness.report.text import printable

type Spec = dict[str, Any]

# Okabe and Ito's colours, then some of Tol's. Markers differ too, so colour is never the only cue.
COLOURS = (
    "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9",
    "#332288", "#999933", "#882255", "#44aa99", "#661100", "#aa4499",
)  # fmt: skip
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "star")
DASHES = ("solid", "dash", "dashdot", "longdash")
INK, GUIDE = "#1c2430", "#8a94a3"
LONGEST_LABEL = 48


@dataclass(frozen=True)
class View:
    """One choice of a chart's menu."""

    data: list[Spec]
    layout: Spec = field(default_factory=dict)


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    data: list[Spec]
    layout: Spec
    views: Mapping[str, View] = field(default_factory=dict)  # each is drawn over `data`

    def spec(self) -> Spec:
        views = [vars(view) for view in self.views.values()]
        return {"title": self.title, "data": self.data, "layout": self.layout, "views": views}


@dataclass(frozen=True)
class Look:
    label: str
    colour: str
    symbol: str = "circle"
    dash: str = "solid"

    def line(self, x: ArrayLike, y: ArrayLike, digits: int = 4, **spec: Any) -> Spec:
        """Return a curve in this look. A `line` or `marker` in `spec` adds to the look's own."""
        return {
            "x": numbers(x, digits),
            "y": numbers(y, digits),
            "name": plain(self.label, LONGEST_LABEL),
            "legendgroup": plain(self.label),
            "mode": "lines+markers",
            **spec,
            "line": {"color": self.colour, "dash": self.dash, "width": 2} | spec.get("line", {}),
            "marker": {"color": self.colour, "symbol": self.symbol, "size": 8}
            | spec.get("marker", {}),
        }

    def band(self, x: ArrayLike, low: ArrayLike, high: ArrayLike) -> Spec:
        return self.line(
            np.concatenate((x, np.flip(x))),
            np.concatenate((low, np.flip(high))),
            mode="none",
            fill="toself",
            fillcolor=f"{self.colour}26",
            showlegend=False,
            hoverinfo="skip",
        )


type Looks = Mapping[str, Look]

TRUTH = Look("truth", INK, "line-ns-open")


def looks_of(comparison: Comparison) -> Looks:
    """A method has one colour on the whole page. Lines differ by study, and once colours repeat."""
    methods = list(dict.fromkeys(method for method, _ in comparison.origins.values()))
    return {
        label: Look(
            label,
            COLOURS[methods.index(method) % len(COLOURS)],
            SYMBOLS[place % len(SYMBOLS)],
            DASHES[(study + methods.index(method) // len(COLOURS)) % len(DASHES)],
        )
        for place, (label, (method, study)) in enumerate(comparison.origins.items())
    }


def guide(label: str, x: ArrayLike, y: ArrayLike, digits: int = 4) -> Spec:
    look = Look(label, GUIDE, dash="dot")
    return look.line(x, y, digits, mode="lines", hoverinfo="skip", legendrank=2000)


def plain(text: str, longest: int | None = None) -> str:
    """Plotly reads tags and entities in every label, so users' names are escaped for it."""
    text = printable(text)
    if longest and len(text) > longest:
        text = f"{text[: longest // 2]}…{text[-(longest // 2 - 1) :]}"
    return escape(text, quote=False)


def numbers(values: ArrayLike, digits: int = 4) -> list[float | None]:
    """Round, to keep the page small. JSON has no NaN or infinity: they become gaps."""
    flat = np.asarray(values, np.float64).ravel().tolist()
    return [float(f"{value:.{digits}g}") if isfinite(value) else None for value in flat]


def axis(title: str, **spec: Any) -> Spec:
    return {"title": {"text": title}, **spec}


def log_axis(title: str, **spec: Any) -> Spec:
    return axis(title, type="log", exponentformat="power", **spec)


def name_axis(names: Sequence[str]) -> Spec:
    """List names from the top down, at 0, 1, 2: as categories, `01` and `1` would be one."""
    return {
        "tickvals": list(range(len(names))),
        "ticktext": [plain(name, 26) for name in names],
        "range": [len(names) - 0.5, -0.5],
    }
