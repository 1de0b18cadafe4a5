"""What is asked, what a method answers, and what is true, in one shape for every kind of problem.

A problem lists its Q quantities once. Estimates and the truth are arrays in that order, with NaN
for a quantity that they leave out.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Self

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Integers = NDArray[np.int64]
type Flags = NDArray[np.bool_]

# In the units of pooled errors: a probability, or else a posterior deviation.
PROBABILITY_TOLERANCE, DEVIATION_TOLERANCE = 0.01, 0.05
ROUNDING = 1e-6  # single precision, which samplers and peers may use


class Statistic(IntEnum):
    PROBABILITY = 0  # an entry of a marginal
    MEAN = 1
    VARIANCE = 2
    CDF = 3
    EXPECTATION = 4
    PARAMETER = 5
    MODE = 6


@dataclass(frozen=True, eq=False)
class Quantities:
    """The numbers that a problem asks for. Those of one variable stand together."""

    variables: tuple[str, ...]
    variable: Integers  # (Q,) into variables, never falling
    state: tuple[str, ...]  # (Q,) a state's name, or a statistic's, such as "mean"
    statistic: NDArray[np.int8]  # (Q,) of Statistic
    asked: Flags  # (Q,) those that are reported and scored

    def __len__(self) -> int:
        return len(self.variable)

    @property
    def is_probability(self) -> Flags:
        """Flag those that have no units, so that their errors can be compared."""
        return (self.statistic == Statistic.PROBABILITY) | (self.statistic == Statistic.CDF)

    @property
    def tolerances(self) -> Floats:
        return np.where(self.is_probability, PROBABILITY_TOLERANCE, DEVIATION_TOLERANCE)

    def describe(self, index: int) -> str:
        variable, state = self.variables[self.variable[index]], self.state[index]
        if self.statistic[index] == Statistic.PROBABILITY:
            return f"P({variable} = {state})"
        return f"the {state} of {variable}"


@dataclass(frozen=True, eq=False)
class Trace:
    """A bounded number of a run's joint draws, consecutive and after any burn-in."""

    draws: NDArray[np.generic]  # (chains, draws, columns): state numbers, or real values
    columns: Integers  # (columns,) into Quantities.variables
    log_weights: Floats | None = None  # (chains, draws), for a weighted sampler
    # (points, columns + 2) the first that rejection tried: values, chance of acceptance, uniform
    proposals: Floats | None = None


@dataclass(frozen=True, eq=False)
class Series:
    """A bounded curve for the report, such as a bound against time."""

    axis: str  # what x counts: "seconds", "step"
    x: Floats
    y: Floats


@dataclass(frozen=True, eq=False)
class Explanation:
    """One of the best few assignments."""

    assignment: Integers  # as an estimate's
    log_value: float


class Doubt(str):
    """A diagnostic that failed: a sentence that says what to try, and a code to group it by."""

    code: str  # one of diagnostics.codes.Code, or a method's own

    def __new__(cls, code: str, text: str) -> Self:
        doubt = super().__new__(cls, text)
        doubt.code = str(code)
        return doubt

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return self.code, str(self)


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimate:
    values: Floats | None = None  # (Q,)
    standard_errors: Floats | None = None  # (Q,)
    intervals: Floats | None = None  # (2, Q) the ends of the method's own 95% intervals
    degrees_of_freedom: float | None = None  # of standard errors that rest on a few groups
    scales: Floats | None = None  # (Q,) as a truth's, from a method that knows them
    cdf_points: Floats | None = None  # (V, levels) where it took each CDF: near those quantiles
    log_evidence: float | None = None
    log_evidence_standard_error: float | None = None
    assignment: Integers | None = None  # a state for each variable, or -1 if it is summed out
    map_log_value: float | None = None
    explanations: tuple[Explanation, ...] = ()  # best first, when more than one was asked for
    lower_bound: float | None = None  # proven, on map_log_value or log_evidence as the task is
    upper_bound: float | None = None
    exact: bool = False
    doubts: tuple[Doubt, ...] = ()  # failed diagnostics, each with what to try
    notes: tuple[str, ...] = ()  # worth telling, but no cause for doubt
    ess: float | None = None  # Kish's over all the draws, for weights
    trace: Trace | None = None
    series: Mapping[str, Series] = field(default_factory=dict)
    checkpoints: tuple["Estimate", ...] = ()  # its earlier answers, bare, in the order of time
    details: Mapping[str, object] = field(default_factory=dict)  # a method's own findings, as JSON
    answered_by: str | None = None  # the method that `auto` chose
    checked_by: str | None = None  # the independent route that gave a second opinion
    checked_error: float | None = None  # the largest gap to it, in the units of pooled errors
    samples: int = 0  # the driver fills in this and the next
    seconds: float = 0.0

    @property
    def reliable(self) -> bool:
        return not self.doubts

    def has_doubt(self, code: str) -> bool:
        return any(doubt.code == code for doubt in self.doubts)


@dataclass(frozen=True, eq=False, kw_only=True)
class Truth:
    origin: str  # "pgmpy, confirmed by exact", "closed form", "reference: ..."
    values: Floats | None = None  # (Q,)
    draw_variances: Floats | None = None  # (Q,) N times the variance of a mean of N exact draws
    scales: Floats | None = None  # (Q,) units of error: 1 for probabilities, else a deviation
    cdf_knots: Floats | None = None  # (3, K) each variable's whole CDF; see truth/cdfs.py
    precision: float = 1e-9  # how far the values may be off, in those units
    log_evidence: float | None = None
    log_evidence_precision: float = 0.0  # of a sampled log evidence, in nats
    # The density's integral over what a search found, or a bound on it. None if it needed none.
    log_mass: float | None = None
    route: str = (
        ""  # the methods whose own code gave it, joined by ", ", if none exact confirmed it
    )
    assignment: Integers | None = None
    map_log_value: float | None = None
    explanations: tuple[Explanation, ...] = ()
    densities: Mapping[str, Series] = field(default_factory=dict)  # of a few variables, to plot
