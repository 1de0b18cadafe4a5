"""`harness.fit`: a Markov network of a given structure, fitted to the user's data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from math import isnan
from os import PathLike
from pathlib import Path
from shutil import copy2
from typing import Any

import numpy as np

from harness.api.answer_text import aligned
from harness.errors import InputError
from harness.estimate import Estimate
from harness.experiment.config.choices import resolve
from harness.methods.learning.fit import fit_model, writer_for
from harness.problems.discrete.model import DiscreteModel
from harness.problems.formats.text import typed_path
from harness.problems.learning.structure import Structure
from harness.problems.tasks import LEARNING, Kind
from harness.report.text import duration
from harness.running.budget import Budget

DEFAULT_SECONDS = 600.0


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    method: str
    rows: int
    structure: Structure
    estimate: Estimate

    @property
    def reliable(self) -> bool:
        return self.estimate.reliable

    @property
    def warnings(self) -> list[str]:
        return [*self.estimate.doubts, *self.estimate.notes]

    @cached_property
    def model(self) -> DiscreteModel:
        """The fitted Markov network, which `query`, `compare` and `run` take as it is."""
        assert self.estimate.values is not None
        return self.structure.model(self.estimate.values, "fitted")

    @property
    def parameters(self) -> Any:
        """A DataFrame of log potentials and their standard errors, by variables and states."""
        import pandas as pd

        columns = ["variables", "states", "value", "standard_error"]
        return pd.DataFrame(self._entries(), columns=columns).set_index(columns[:2])

    def _entries(self) -> list[tuple[str, str, float, float]]:
        quantities, values = self.structure.quantities, self.estimate.values
        assert values is not None
        errors = self.estimate.standard_errors
        errors = np.full(len(values), np.nan) if errors is None else errors
        terms = [quantities.variables[term] for term in quantities.variable.tolist()]
        return list(zip(terms, quantities.state, values.tolist(), errors.tolist(), strict=True))

    def to_pgmpy(self) -> Any:
        from harness.problems.discrete.pgmpy_models import to_pgmpy

        return to_pgmpy(self.model)

    def save(self, path: str | PathLike[str]) -> Path | None:
        """Write .uai or, as a Bayesian network of the same distribution, .bif or .xml.

        A different file that stood there is kept beside it, and its new path returned.
        """
        from harness.report.files import write_whole

        target = typed_path(path)
        text = writer_for(target)(self.model)
        target.parent.mkdir(parents=True, exist_ok=True)
        kept = None
        if target.is_file() and target.read_bytes() not in (b"", text.encode(errors="replace")):
            names = (target.with_name(f"{target.name}.{number}.bak") for number in count(1))
            copy2(target, kept := next(name for name in names if not name.exists()))
        write_whole(target, text)
        return kept

    def __repr__(self) -> str:
        standing = "" if self.reliable else ", NOT RELIABLE"
        heading = (
            f"fitted by {self.method}{standing}: {self.structure.parameter_count:,} parameters, "
            f"{self.rows:,} rows, {duration(self.estimate.seconds)}"
        )
        rows = [
            [term, states, f"{value:.6g}", "" if isnan(error) else f"± {error:.2g}"]
            for term, states, value, error in self._entries()
        ]
        titles = ["variables", "states", "log potential", "standard error"]
        return "\n".join([heading, "", *aligned([titles, *rows])])


def fit(
    structure: Any,
    data: Any,
    *,
    out: str | PathLike[str] | None = None,
    method: Any = "pseudo-likelihood",
    options: Mapping[str, Any] | None = None,
    seconds: float | None = None,
    **more_options: Any,
) -> Fit:
    """Fit a Markov network, and write it to `out` if that is given.

    `structure` is a model, a list of edges, or a file of either. `data` is a CSV file or a
    DataFrame, with a column for each variable. `method` is named as for `query`, so it may be the
    user's own. Other keywords are the method's, such as `penalty`.
    """
    learner = resolve(method).make(Kind.DATA, LEARNING, {**(options or {}), **more_options})
    if out is not None:
        _check_target(typed_path(out), structure, data)
    budget = Budget(seconds=DEFAULT_SECONDS if seconds is None else seconds)
    dataset, estimate = fit_model(structure, data, learner, budget)
    fitted = Fit(learner.name, dataset.rows, dataset.structure, estimate)
    if out is not None and (kept := fitted.save(out)):
        notes = (*estimate.notes, f"The earlier {out} is kept as {kept}.")
        return replace(fitted, estimate=replace(estimate, notes=notes))
    return fitted


def _check_target(target: Path, *inputs: Any) -> None:
    writer_for(target)
    paths = [typed_path(given) for given in inputs if isinstance(given, str | PathLike)]
    if target.exists() and any(path.exists() and target.samefile(path) for path in paths):
        raise InputError(f"{target} is an input of this fit. Write the model to another file.")
