"""A query's answer, by the model's own names."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import isfinite
from typing import TYPE_CHECKING, Any

import numpy as np

from harness.api.answer_frames import draws_frame, named_series, proposals_frame
from harness.api.answer_text import (
    Entry,
    answer_text,
    assignment_table,
    expectation_table,
    explanation_table,
    joint_table,
    quantity_table,
)
from harness.errors import HarnessError
from harness.estimate import Estimate, Floats, Integers, Statistic
from harness.problems.arrays import ByName
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.problem import Problem
from harness.problems.tasks import JOINT, MAP, Kind

if TYPE_CHECKING:
    import pandas as pd


def _finite(number: float | None) -> float | None:
    return float(number) if number is not None and isfinite(number) else None


@dataclass(frozen=True, eq=False, repr=False)
class Answer:
    """What a method does not estimate is None."""

    method: str  # the method that answered; under `auto`, the one chosen
    problem: Problem
    estimate: Estimate

    @property
    def exact(self) -> bool:
        return bool(self.estimate.exact)

    @property
    def reliable(self) -> bool:
        return self.estimate.reliable

    @property
    def checked_by(self) -> str | None:
        """The independent route that gave a second opinion."""
        return self.estimate.checked_by

    @property
    def checked_error(self) -> float | None:
        """The largest gap to that route: in probability, posterior deviations or, for MAP, nats."""
        return _finite(self.estimate.checked_error)

    @property
    def warnings(self) -> list[str]:
        return [*self.estimate.doubts, *self.estimate.notes, *filter(None, [self.map_note])]

    @property
    def map_note(self) -> str | None:
        """Say what `map` is when it holds only some variables: it is easily taken for their own."""
        problem, quantities = self.problem, self.problem.quantities
        count = problem.is_own.sum() if isinstance(problem, DiscreteProblem) else len(quantities)
        if problem.task != MAP or self.map is None:
            return None
        if len(np.unique(quantities.variable[quantities.asked])) == count:
            return None
        whole = "joint optimum" if self.exact else "best joint assignment found"
        return (
            f"This is not marginal MAP. It is part of the {whole}, over all {count:,} unobserved "
            "variables: the others are maximised, not summed out. "
            "The log value is that of the whole assignment. To sum them out, ask for the task "
            "marginal-map."
        )

    @property
    def details(self) -> dict[str, Any]:
        """The method's own findings, such as its chains, or a relaxation's integral variables."""
        found = self.estimate.details.items()
        return {key: _finite(value) if isinstance(value, float) else value for key, value in found}

    @property
    def log_evidence(self) -> float | None:
        return _finite(self.estimate.log_evidence)

    @property
    def log_evidence_standard_error(self) -> float | None:
        return _finite(self.estimate.log_evidence_standard_error)

    @property
    def map_log_value(self) -> float | None:
        return _finite(self.estimate.map_log_value)

    @property
    def lower_bound(self) -> float | None:
        return _finite(self.estimate.lower_bound)

    @property
    def upper_bound(self) -> float | None:
        return _finite(self.estimate.upper_bound)

    @property
    def ess(self) -> float | None:
        """Kish's effective sample size of all the weighted draws; for a filter, its lowest."""
        return _finite(self.estimate.ess)

    @property
    def samples(self) -> int:
        return int(self.estimate.samples)

    @property
    def seconds(self) -> float:
        return float(self.estimate.seconds)

    @property
    def map(self) -> dict[str, Any] | None:
        """The asked variables' part of the most probable joint assignment, or of the mode."""
        if (assignment := self.estimate.assignment) is None:
            return self._by_variable(self.estimate.values, Statistic.MODE)
        return self._named(assignment)

    @property
    def explanations(self) -> list[dict[str, Any]] | None:
        """The best assignments of a network, best first: as many as `top` asked for, or exist."""
        found: list[tuple[Integers, float | None]] = [
            (each.assignment, each.log_value) for each in self.estimate.explanations
        ]
        if not found and self.estimate.assignment is not None:
            found = [(self.estimate.assignment, self.estimate.map_log_value)]
        return [
            {"map": self._named(assignment), "map_log_value": _finite(log_value)}
            for assignment, log_value in found
        ] or None

    def _named(self, assignment: Integers) -> dict[str, str]:
        quantities = self.problem.quantities
        firsts = np.searchsorted(quantities.variable, np.arange(len(assignment)))
        return {
            quantities.variables[quantities.variable[place]]: quantities.state[place]
            for place in (firsts + assignment)[quantities.asked[firsts]].tolist()
        }

    @cached_property
    def marginals(self) -> "pd.DataFrame | None":
        """`probability` and `standard_error`, by variable and state."""
        return None if self._joined else self._frame("probability", Statistic.PROBABILITY)

    @cached_property
    def joint(self) -> "pd.DataFrame | None":
        """`probability` and `standard_error` of each cell, with a level for each variable."""
        import pandas as pd

        if not self._joined or (cells := self._frame("probability", Statistic.PROBABILITY)) is None:
            return None
        levels = list(self._joined.values())
        return cells.set_axis(pd.MultiIndex.from_product(levels, names=list(self._joined)))

    @cached_property
    def _joined(self) -> dict[str, tuple[str, ...]]:
        """The states of each variable of a joint."""
        if not isinstance(problem := self.problem, DiscreteProblem) or problem.task != JOINT:
            return {}
        return {problem.model.variables[v]: problem.model.states[v] for v in problem.wanted or ()}

    def _cells(self) -> Iterator[tuple[tuple[str, ...], float, float | None]]:
        entries = self.entries(Statistic.PROBABILITY)
        for states, (*_, value, error) in zip(
            product(*self._joined.values()), entries, strict=False
        ):
            yield states, value, error

    @property
    def expectations(self) -> dict[str, float | None] | None:
        return self._by_variable(self.estimate.values, Statistic.EXPECTATION)

    @cached_property
    def quantities(self) -> "pd.DataFrame | None":
        """`value` and `standard_error` of all that was estimated, for any kind of problem."""
        return self._frame("value", *Statistic)

    @property
    def means(self) -> dict[str, float | None] | None:
        return self._by_variable(self.estimate.values, Statistic.MEAN)

    @property
    def variances(self) -> dict[str, float | None] | None:
        return self._by_variable(self.estimate.values, Statistic.VARIANCE)

    @property
    def standard_errors(self) -> dict[str, Any] | None:
        """Those of the means, or else of the marginals or parameters, as in `to_dict`."""
        errors = None if self._joined else self.estimate.standard_errors
        return self._by_variable(errors, Statistic.MEAN) or self._by_state(
            errors, Statistic.PROBABILITY, Statistic.PARAMETER
        )

    @cached_property
    def draws(self) -> "pd.DataFrame | None":
        """The kept draws, by chain and draw, with `weight` and `log_weight` if they have any."""
        return draws_frame(self.estimate.trace, self.problem.quantities)

    @cached_property
    def proposals(self) -> "pd.DataFrame | None":
        """The first points that `rejection` tried on a density, and whether each was `accepted`."""
        return proposals_frame(self.estimate.trace, self.problem.quantities)

    @cached_property
    def series(self) -> "dict[str, pd.Series]":
        """The run's curves by name, such as a filter's `ess` at each step."""
        return named_series(self.estimate.series)

    def to_arviz(self) -> Any:
        """Return the kept draws as a DataTree, ready for any ArviZ function."""
        from harness.diagnostics.traces import to_arviz

        if self.estimate.trace is None:
            raise HarnessError(f"{self.method} kept no draws. Name a sampler, such as gibbs.")
        quantities, kept = self.problem.quantities, len(self.estimate.trace.columns)
        asked = np.count_nonzero(quantities.asked & (quantities.statistic == Statistic.MEAN))
        if self.problem.kind is Kind.DENSITY and kept < asked:
            warnings.warn(
                f"The draws of only the first {kept:,} variables were kept. "
                "Name those that you need in `variables`.",
                stacklevel=2,
            )
        return to_arviz(self.estimate.trace, quantities)

    def to_dict(self) -> dict[str, Any]:
        """Return what `query --json` prints."""
        fields = {
            "method": self.method,
            "exact": self.exact,
            "reliable": self.reliable,
            "checked_by": self.checked_by,
            "checked_error": self.checked_error,
            **self._values(),
            "standard_errors": self.standard_errors,
            "log_evidence": self.log_evidence,
            "log_evidence_standard_error": self.log_evidence_standard_error,
            "map": self.map,
            "map_log_value": self.map_log_value,
            **({"explanations": found} if (found := self.explanations) else {}),
            "lower_bound": self.lower_bound,
            "upper_bound": self.upper_bound,
            "samples": self.samples,
            "seconds": _finite(self.seconds),
            "warnings": self.warnings,
            "details": self.details,
        }
        return {key: dict(of) if isinstance(of, ByName) else of for key, of in fields.items()}

    def __repr__(self) -> str:
        if len(self.estimate.explanations) > 1:
            table = explanation_table(self.explanations or [], self.log_evidence)
        elif self.estimate.assignment is not None:
            table = assignment_table(self.map or {})
        elif self._joined:
            table = joint_table(self._joined, self._cells(), self.exact)
        else:
            is_network = self.problem.kind is Kind.NETWORK
            shown = [Statistic.PROBABILITY] if is_network else list(Statistic)
            titles = ("state", "probability") if is_network else ("quantity", "value")
            table = quantity_table(self.entries(*shown), titles, self.exact)
        tables = [table]
        if self.problem.kind is Kind.NETWORK:
            tables.append(expectation_table(self.entries(Statistic.EXPECTATION), self.exact))
        title = f"{self.problem.name} by {self.method}"
        return answer_text(title, self.estimate, tables, self.map_note)

    def entries(self, *statistics: Statistic) -> Iterator[Entry]:
        """Yield the variable, state, value and standard error of each estimated quantity."""
        quantities, errors = self.problem.quantities, self.estimate.standard_errors
        if (values := self.estimate.values) is None:
            return
        for index in self._estimated(*statistics):
            yield (
                str(quantities.variables[quantities.variable[index]]),
                quantities.state[index],
                float(values[index]),
                None if errors is None else _finite(errors[index]),
            )

    def _values(self) -> dict[str, Any]:
        values, errors = self.estimate.values, self.estimate.standard_errors
        if self.problem.kind is Kind.DATA:
            return {"parameters": self._by_state(values, Statistic.PARAMETER)}
        marginals = None if self._joined else self._by_state(values, Statistic.PROBABILITY)
        extras = {
            "marginals": marginals,
            "joint": self._joined
            and [
                {
                    "states": dict(zip(self._joined, states, strict=True)),
                    "probability": value,
                    "standard_error": error,
                }
                for states, value, error in self._cells()
            ],
            "cdfs": self._by_state(values, Statistic.CDF),
            "expectations": self.expectations,
            "expectation_standard_errors": self._by_variable(errors, Statistic.EXPECTATION),
        }
        present = {name: found for name, found in extras.items() if found}
        if self.problem.kind is not Kind.NETWORK:
            return {"means": self.means, "variances": self.variances} | present
        # With every variable observed there is an answer, and it is empty.
        return {"marginals": {} if values is not None and not len(values) else None} | present

    def _estimated(self, *statistics: Statistic) -> list[int]:
        """Return the asked quantities of these statistics, unless the method gave none of them."""
        quantities, values = self.problem.quantities, self.estimate.values
        chosen = np.flatnonzero(quantities.asked & np.isin(quantities.statistic, statistics))
        return chosen.tolist() if values is not None and np.isfinite(values[chosen]).any() else []

    def _by_state(self, numbers: Floats | None, *statistics: Statistic) -> dict[str, Any] | None:
        if numbers is None:
            return None
        quantities, listed = self.problem.quantities, numbers.tolist()
        owners = quantities.variable.tolist()
        nested: dict[str, dict[str, float | None]] = {}
        for index in self._estimated(*statistics):
            states = nested.setdefault(quantities.variables[owners[index]], {})
            states[quantities.state[index]] = _finite(listed[index])
        return ByName(nested.items()) or None

    def _by_variable(self, numbers: Floats | None, statistic: Statistic) -> dict[str, Any] | None:
        if numbers is None:
            return None
        quantities = self.problem.quantities
        pairs = (
            (quantities.variables[quantities.variable[index]], _finite(numbers[index]))
            for index in self._estimated(statistic)
        )
        return ByName(pairs) or None

    def _frame(self, column: str, *statistics: Statistic) -> "pd.DataFrame | None":
        import pandas as pd

        if not (rows := list(self.entries(*statistics))):
            return None
        frame = pd.DataFrame(rows, columns=["variable", "state", column, "standard_error"])
        return frame.set_index(["variable", "state"]).astype(float)
