"""Is a fit right? The call behind `harness check`."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import isfinite
from os import PathLike
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np

from harness.api.answer import Answer
from harness.api.answer_text import NOTE_WIDTH, aligned
from harness.checking.fits.faults import faults_of
from harness.checking.fits.marginal import Marginal
from harness.checking.fits.verdict import Judgement, Verdict, judge
from harness.errors import InputError
from harness.experiment.config.schema import Effort, Source, checked
from harness.problems.continuous.problem import ContinuousProblem
from harness.problems.continuous.stored_fit import read_fit
from harness.problems.load import load_problem
from harness.report.text import printable
from harness.truth.finder import DEFAULT_SECONDS

if TYPE_CHECKING:
    import pandas as pd

MAX_ROWS = 20  # of the printed table
EXIT_STATUSES = {Verdict.RIGHT: 0, Verdict.WRONG: 1, Verdict.CANNOT_TELL: 3}


@dataclass(frozen=True, eq=False, repr=False)
class FitCheck:
    title: str
    judgement: Judgement

    @property
    def verdict(self) -> str:
        """`right`, `wrong` or `cannot tell`."""
        return self.judgement.verdict.value

    @property
    def exit_status(self) -> int:
        return EXIT_STATUSES[self.judgement.verdict]

    @property
    def passed(self) -> bool:
        return self.judgement.verdict is Verdict.RIGHT

    def assert_passed(self) -> None:
        if not self.passed:
            raise AssertionError(str(self))

    @property
    def variables(self) -> "pd.DataFrame":
        """A row for each variable that was held against a truth."""
        import pandas as pd

        return pd.DataFrame.from_dict(self.to_dict()["variables"], orient="index")

    def to_dict(self) -> dict[str, Any]:
        """Return what `check --json` prints."""
        found = self.judgement
        r_hat, ess, divergences = found.diagnostics or (np.nan, np.nan, None)
        return {
            "verdict": self.verdict,
            "reason": found.reason,
            "findings": list(found.findings),
            "notes": list(found.notes),
            "truth": found.truth and found.truth.origin,
            "off": [marginal.name for marginal in found.marginals if marginal.is_off],
            "missing_modes": [mode._asdict() for mode in found.missing_modes],
            "label_switching": found.label_switching,
            "other_density": found.other_density,
            **_finite(r_hat=r_hat, ess=ess),
            "divergences": divergences,
            "diagnostics_truthful": found.diagnostics_truthful,
            "variables": {marginal.name: _row(marginal) for marginal in found.marginals},
        }

    def __repr__(self) -> str:
        found = self.judgement
        heading = [f"{self.title}: {self.verdict.upper()}", found.reason]
        heading += [f"Truth: {found.truth.origin}."] if found.truth else []
        parts = [
            [fill(printable(line), NOTE_WIDTH) for line in heading],
            [
                fill(printable(line), NOTE_WIDTH, initial_indent="- ", subsequent_indent="  ")
                for line in (*found.findings, *found.notes)
            ],
            self._table(),
        ]
        return "\n\n".join("\n".join(lines) for lines in parts if lines)

    def _table(self) -> list[str]:
        marginals = list(self.judgement.marginals)
        if (hidden := len(marginals) - MAX_ROWS) > 0:
            marginals.sort(key=lambda one: (not one.is_off, -one.error_bound))
        columns = ("mean", "true_mean", "deviation", "true_deviation")
        headings = (column.replace("_", " ") for column in columns)
        rows = [["variable", *headings, "ESS of centre and spread", "verdict"]]
        for marginal in marginals[:MAX_ROWS]:
            row = _row(marginal)
            numbers = ("" if row[key] is None else f"{row[key]:.5g}" for key in columns)
            rows.append([marginal.name, *numbers, f"{row['ess']:,.0f}", row["verdict"]])
        rest = [f"These are the worst. --json has the other {hidden:,}."] if hidden > 0 else []
        return aligned(rows) + rest if marginals else []


def _finite(**numbers: float) -> dict[str, float | None]:
    return {name: float(number) if isfinite(number) else None for name, number in numbers.items()}


@np.errstate(all="ignore")
def _row(marginal: Marginal) -> dict[str, Any]:
    true, mean, deviation = marginal.true, marginal.draws.mean(), marginal.draws.std()
    is_close = marginal.is_close and not marginal.has_stray_draws
    unrefuted = Verdict.RIGHT if is_close else Verdict.CANNOT_TELL
    return {
        "verdict": (Verdict.WRONG if marginal.is_off else unrefuted).value,
        **_finite(
            mean=mean,
            true_mean=true.mean,
            deviation=deviation,
            true_deviation=true.deviation,
            mean_error=(mean - true.mean) / true.deviation,
            deviation_ratio=deviation / true.deviation,
            ess=marginal.ess.min(),
        ),
        "faults": faults_of(marginal) if marginal.is_off else [],
    }


def check(
    model: object,
    fit: Any,
    evidence: Mapping[Any, Any] | None = None,
    *,
    seconds: float | str | None = None,
    evidence_file: str | PathLike[str] | None = None,
    parameters: Mapping[str, Any] | None = None,
) -> FitCheck:
    """Hold draws that you already have against an exact truth, or a reference run of our own.

    `model` is a continuous one, named as for `query`. `fit` is what pm.sample returns, the file
    of its `to_netcdf`, an `Answer`, or a dict of arrays (chains, draws, ...). `seconds` is the
    most time that the truth may take.

    Raises InputError for bad input, such as a fit with other variables or data than the model's.
    """
    allowed = checked(Effort, {"seconds": seconds}, Source("", Path())).seconds or DEFAULT_SECONDS
    stored = read_fit(fit.to_arviz() if isinstance(fit, Answer) else fit)
    problem = load_problem(
        model, evidence=evidence, evidence_file=evidence_file, parameters=parameters
    )
    if not isinstance(problem, ContinuousProblem):
        raise InputError(
            f"check takes a continuous model, such as one of PyMC, and {problem.name} is not one. "
            "To test a sampler on it, use `harness verify` or `harness compare`."
        )
    chains, draws = stored.shape
    title = f"{stored.name} ({chains:,} × {draws:,} draws) for {problem.name}"
    return FitCheck(title, judge(problem, stored, allowed))
