"""What a chart is made of: marks in a method's look, two axes, and a menu of views.

A chart's file yields `Chart`s and is listed in `listing.py`. Names go in as they are, since
nothing that draws them reads markup. NaN, or a number that a log axis cannot show, leaves a gap.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from harness.estimate import Floats
from harness.report.comparison import Comparison

# Okabe and Ito's colours, then some of Tol's. Markers differ too, so colour is never the only cue.
COLOURS = (
    "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9",
    "#332288", "#999933", "#882255", "#44aa99", "#661100", "#aa4499",
)  # fmt: skip
SYMBOLS = ("circle", "square", "diamond", "up", "down", "cross", "saltire", "hourglass")
SOLID, DOTTED = (), (1.5, 3)
DASHES = (SOLID, (7, 3), (8, 3, 2, 3), (3, 3))
INK, GUIDE = "#1c2430", "#7b8594"


@dataclass(frozen=True)
class Axis:
    title: str = ""
    is_log: bool = False
    ends: tuple[float, float] | None = None  # by default, just beyond the marks
    is_share: bool = False  # labelled in per cent
    is_whole: bool = False  # it counts, so no tick lies between two whole numbers
    is_hidden: bool = False
    names: Sequence[str] = ()  # in place of numbers: at 0, 1, 2, ... from the top
    notes: Sequence[str] = ()  # one for each name, at the right, where `title` then stands


def log_axis(title: str) -> Axis:
    return Axis(title, is_log=True)


@dataclass(frozen=True, eq=False)
class Mark:
    look: "Look"
    x: Floats
    y: Floats
    style: Mapping[str, Any]
    low: Floats | None = None  # the other edge of a band
    in_legend: bool = True


@dataclass(frozen=True)
class Look:
    label: str
    colour: str
    symbol: str = "circle"
    dash: tuple[float, ...] = SOLID
    is_method: bool = False  # so that it can be isolated
    number: int | None = None  # written at its lines' ends, where colours are too few
    remark: str = ""  # after its label, in the legend

    def line(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        width: float = 2,
        dash: tuple[float, ...] | None = None,
        steps: bool = False,
        opacity: float = 1,
        in_legend: bool = True,
    ) -> Mark:
        style = {"width": width, "dash": self.dash if dash is None else dash, "steps": steps}
        return self._mark(x, y, style | {"opacity": opacity}, in_legend)

    def points(
        self,
        x: ArrayLike,
        y: ArrayLike,
        tips: Sequence[str] | None = (),
        *,
        size: float | Sequence[float] = 8,
        hollow: bool | Sequence[bool] = False,
        symbol: str | Sequence[str] | None = None,
        in_legend: bool = True,
    ) -> Mark:
        """Pointing shows `tips`, or with None those beneath. A style may be given a point."""
        style = {"symbol": symbol or self.symbol, "size": size, "hollow": hollow, "tips": tips}
        return self._mark(x, y, style | {"inert": tips is None}, in_legend)

    def curve(
        self,
        x: ArrayLike,
        y: ArrayLike,
        tips: Sequence[str] = (),
        size: float | Sequence[float] = 8,
    ) -> Mark:
        """Return a line with a marker at each point."""
        return self._mark(
            x, y, {**self.line(x, y).style, **self.points(x, y, tips, size=size).style}
        )

    def band(self, x: ArrayLike, low: ArrayLike, high: ArrayLike) -> Mark:
        return Mark(
            self,
            _floats(x),
            _floats(high),
            {"faint": bool(self.number)},
            _floats(low),
            in_legend=False,
        )

    def segments(self, x: ArrayLike, y: ArrayLike, width: float = 2, opacity: float = 1) -> Mark:
        """Return separate strokes, such as error bars. `x` and `y` are (strokes, 2)."""
        x, y = (
            np.pad(_floats(v).reshape(-1, 2), ((0, 0), (0, 1)), constant_values=np.nan)
            for v in (x, y)
        )
        return self.line(x, y, width=width, dash=SOLID, opacity=opacity, in_legend=False)

    def texts(self, x: ArrayLike, y: ArrayLike, texts: Sequence[str]) -> Mark:
        """Return words, each just above its point."""
        return self._mark(x, y, {"texts": texts}, in_legend=False)

    def _mark(
        self, x: ArrayLike, y: ArrayLike, style: Mapping[str, Any], in_legend: bool = True
    ) -> Mark:
        return Mark(self, _floats(x), _floats(y), style, in_legend=in_legend)


def _floats(values: ArrayLike) -> Floats:
    return np.asarray(values, np.float64).ravel()


@dataclass(frozen=True)
class View:
    """One choice of a chart's menu. Its axes replace the chart's, and must be as logarithmic."""

    marks: Sequence[Mark]
    x: Axis | None = None
    y: Axis | None = None
    method: str = ""  # the one that it is about, if any: isolating that method turns to it


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    marks: Sequence[Mark]
    x: Axis = Axis()
    y: Axis = Axis()
    views: Mapping[str, View] = field(default_factory=dict)  # each is drawn over `marks`
    aspect: float | None = None  # height over width, for a picture


type Looks = Mapping[str, Look]

TRUTH, PLAIN = Look("truth", INK), Look("", INK)


def looks_of(comparison: Comparison) -> Looks:
    """A method has one colour and marker on the whole page, and each study its kind of line."""
    methods = list(dict.fromkeys(method for method, _ in comparison.origins.values()))
    is_crowded = len(comparison.origins) > len(COLOURS)
    looks = {}
    for place, (label, (method, study)) in enumerate(comparison.origins.items()):
        index = methods.index(method)
        dash = study if len(comparison.studies) > 1 else index // len(COLOURS)
        looks[label] = Look(
            label,
            COLOURS[index % len(COLOURS)],
            SYMBOLS[place % len(SYMBOLS)],
            DASHES[dash % len(DASHES)],
            is_method=True,
            number=place + 1 if is_crowded else None,
        )
    return looks


def truth_line(x: ArrayLike, y: ArrayLike) -> Mark:
    """Thin and dashed, and to be listed last, so that a method that meets it shows beneath."""
    return TRUTH.line(x, y, width=1.3, dash=(4, 3))


def guide(label: str, x: ArrayLike, y: ArrayLike) -> Mark:
    return Look(label, GUIDE, dash=DOTTED).line(x, y, width=1.5)
