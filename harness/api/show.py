"""`harness.show`: what a model holds."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, product
from math import exp, inf
from typing import Any

import numpy as np
from numpy.random import SeedSequence

from harness.api.answer_text import aligned
from harness.errors import listed
from harness.kernels.elimination.neighbours import neighbours_of
from harness.kernels.elimination.order_search import LOG_HOPELESS, find_order
from harness.kernels.interpreter import promptly
from harness.problems.continuous.summaries import asked_among
from harness.problems.discrete.model import DiscreteModel
from harness.problems.formats.tables import counted
from harness.problems.load import as_variables, load_model
from harness.problems.tasks import Kind
from harness.report.text import figure, printable

SEARCH_OPERATIONS, SEARCH_OPERATIONS_PER_ENTRY = 2e8, 100.0  # a fifth of a second at most
MAX_VARIABLES, MAX_NAMES, MAX_TABLE_LINES = 120, 8, 400  # a few screens
MAX_ASKED_LINES = 5000  # for variables that were named


def show(
    model: object,
    variables: Iterable[object] | None = None,
    *,
    parameters: Mapping[str, Any] | None = None,
) -> "NetworkView | ModelView":
    """Describe a model, or only some of its variables. Print the result, or take its `to_dict`."""
    kind, loaded = load_model(model, parameters)
    wanted = as_variables(variables)
    if kind is Kind.NETWORK:
        own = loaded.variables[: loaded.own_count]
        chosen = np.flatnonzero(asked_among(own, wanted, loaded.name))
        return NetworkView(loaded, chosen.tolist(), bool(wanted))
    names = loaded.components if kind is Kind.TIME_SERIES else loaded.variables
    chosen = np.flatnonzero(asked_among(names, wanted, loaded.name))
    return ModelView(loaded, [str(names[place]) for place in chosen], bool(wanted))


@dataclass(frozen=True, eq=False, repr=False)
class NetworkView:
    model: DiscreteModel
    chosen: Sequence[int]
    is_asked: bool

    @cached_property
    def size(self) -> dict[str, Any]:
        """Of the best elimination order found, with nothing observed; None if it is hopeless."""
        return promptly(self._searched_size)

    def _searched_size(self) -> dict[str, Any]:
        factors = self.model.factors
        graph = factors.sliced(np.where(factors.cardinality == 1, 0, -1))
        graph = graph.subset(np.diff(graph.first_arc) > 0)
        search = SEARCH_OPERATIONS_PER_ENTRY
        order = find_order(graph, SEARCH_OPERATIONS, SeedSequence(0), effort_per_entry=search)
        if order.log_largest == inf:
            return {"width": None, "largest_table": None}
        width = order.tree(neighbours_of(graph)).width.max(initial=0)
        return {"width": int(width), "largest_table": round(exp(order.log_largest))}

    def to_dict(self) -> dict[str, Any]:
        """Return what `show --json` prints. It cuts nothing short."""
        model, factors = self.model, self.model.factors
        tables = [
            {
                "variables": self._names(factors.scope_of(factor).tolist()),
                "values": _rounded(np.exp(factors.log_table_of(factor))),
            }
            for factor in self._tables()
        ]
        variables = [
            {"name": model.variables[v], "states": list(model.states[v]), **self._links(v)}
            for v in self.chosen
        ]
        heading = {"name": model.name, "kind": Kind.NETWORK, "directed": model.is_directed}
        return heading | self.size | {"variables": variables, "tables": tables}

    def __repr__(self) -> str:
        model = self.model
        most = MAX_ASKED_LINES if self.is_asked else MAX_NAMES
        shown = self.chosen[: MAX_ASKED_LINES if self.is_asked else MAX_VARIABLES]
        titles = (
            ["parents", "children"][: 1 + self.is_asked] if model.is_directed else ["neighbours"]
        )
        rows = [["variable", "states", *titles]]
        for variable in shown:
            lists = [model.states[variable], *map(self._links(variable).get, titles)]
            rows.append([model.variables[variable], *(_joined(each, most) for each in lists)])
        parts = [list(self._heading()), aligned(rows) + _more(len(self.chosen) - len(shown))]
        return "\n\n".join("\n".join(lines) for lines in [*parts, *self._table_texts()])

    def _heading(self) -> Iterator[str]:
        model, factors = self.model, self.model.factors
        kind = "Bayesian" if model.is_directed else "Markov"
        # Each link of a noisy-MAX chain adds a table and an arc that users do not know of.
        arcs = len(factors.scope) - factors.factor_count - len(model.owners)
        links = (
            counted(arcs, "arc") if model.is_directed else counted(factors.factor_count, "table")
        )
        yield printable(
            f"{model.name}: {kind} network, {counted(model.own_count, 'variable')}, {links}, "
            f"{len(factors.log_table):,} table entries"
        )
        if self.size["width"] is None:
            limit = figure(exp(LOG_HOPELESS))
            yield f"It is very wide: every elimination order tried needs over {limit} entries."
        else:
            yield (
                f"The best elimination order found has width {self.size['width']}, and its largest "
                f"table has {self.size['largest_table']:,} entries."
            )
        if model.owners:
            yield "Its noisy-MAX nodes are too large for one table, and are held as chains of them."

    def _table_texts(self) -> Iterator[list[str]]:
        tables, room = self._tables(), MAX_ASKED_LINES if self.is_asked else MAX_TABLE_LINES
        for done, factor in enumerate(tables):
            heading, rows, count = self._table(factor)
            if count > room and not (self.is_asked and room > 0):
                left = counted(len(tables) - done, "more table" if done else "table")
                yield [f"Not shown: {left}. Name a variable with --variable, or use --json."]
                return
            cut = [f"... and {count - room:,} more rows, which --json gives."] * (count > room)
            yield [printable(heading), *aligned(list(islice(rows, room + 1))), *cut]
            room -= count + 3

    def _table(self, factor: int) -> tuple[str, Iterator[list[str]], int]:
        """Return a title, a header and then rows with a column for each last state, and a count."""
        model, scope = self.model, self.model.factors.scope_of(factor).tolist()
        names, states = (
            self._names(scope),
            [model.states[variable] for variable in scope] or [("",)],
        )
        table = np.exp(model.factors.log_table_of(factor)).reshape(-1, len(states[-1]))

        def rows() -> Iterator[list[str]]:
            yield [*names[:-1], *(f"{names[-1]}={s}" if scope else "value" for s in states[-1])]
            for given, row in zip(product(*states[:-1]), table, strict=True):
                yield [*given, *(f"{entry:.6g}" for entry in row)]

        if not model.is_directed:
            return f"Potential over {', '.join(names) or 'no variable'}", rows(), len(table)
        given = f" | {', '.join(names[:-1])}" if len(names) > 1 else ""
        return f"P({names[-1]}{given})", rows(), len(table)

    def _tables(self) -> Sequence[int]:
        if not self.model.is_directed and not self.is_asked:
            return range(self.model.factors.factor_count)
        return list(dict.fromkeys(table for v in self.chosen for table in self._tables_of(v)))

    def _tables_of(self, variable: int) -> list[int]:
        if self.model.is_directed:
            return [*self._chains.get(variable, ()), variable]
        return self._tables_with(variable)

    def _tables_with(self, variable: int) -> list[int]:
        first, tables = self._uses
        return tables[first[variable] : first[variable + 1]].tolist()

    @cached_property
    def _uses(self) -> tuple[Any, Any]:
        first, arcs = self.model.factors.arcs_by_variable()
        return first, np.searchsorted(self.model.factors.first_arc, arcs, "right") - 1

    @cached_property
    def _chains(self) -> dict[int, list[int]]:
        chains: dict[int, list[int]] = {}
        for link, owner in enumerate(self.model.owners, self.model.own_count):
            chains.setdefault(owner, []).append(link)
        return chains

    def _links(self, variable: int) -> dict[str, list[str]]:
        model, own = self.model, self.model.own_count
        scopes = (model.factors.scope_of(table).tolist() for table in self._tables_of(variable))
        near = dict.fromkeys(v for scope in scopes for v in scope if v != variable and v < own)
        if not model.is_directed:
            return {"neighbours": self._names(near)}
        below = (v if v < own else model.owners[v - own] for v in self._tables_with(variable))
        children = [child for child in below if child != variable]
        return {"parents": self._names(near), "children": self._names(children)}

    def _names(self, variables: Iterable[int]) -> list[str]:
        return [self.model.variables[variable] for variable in variables]


@dataclass(frozen=True, eq=False, repr=False)
class ModelView:
    """A density or a time series. It is code, and so has no tables to show."""

    model: Any
    variables: list[str]
    is_asked: bool

    def to_dict(self) -> dict[str, Any]:
        model = self.model
        fields = {"name": model.name, "kind": model.kind, "description": model.description}
        if model.kind is Kind.TIME_SERIES:
            fields |= {"steps": model.steps, "observed_steps": int(model.is_seen.sum())}
        else:
            fields["dimension"] = model.dimension
        return fields | {"variables": [{"name": name} for name in self.variables]}

    def __repr__(self) -> str:
        fields = self.to_dict()
        if "steps" in fields:
            size = f"{counted(fields['steps'], 'step')}, {fields['observed_steps']:,} observed"
        else:
            size = counted(fields["dimension"], "free real dimension")
        arrays = Counter(
            name if self.is_asked else name.partition("[")[0] for name in self.variables
        )
        rows = [[name, f"{count:,}"] for name, count in islice(arrays.items(), MAX_VARIABLES)]
        title = "variable at each step" if "steps" in fields else "variable"
        heading = printable(f"{fields['name']}: {fields['description']}, {size}")
        table = aligned([[title, "entries"], *rows]) + _more(len(arrays) - len(rows))
        return "\n".join([heading, "", *table])


def _joined(names: Any, most: int) -> str:
    return ", ".join(names) if len(names) <= most else listed(names, most)


def _more(count: int) -> list[str]:
    return [f"... and {counted(count, 'more variable')}, which --json lists."] if count else []


def _rounded(table: Any) -> Any:
    """Tables are held in logs, from which 0.1 would come back as 0.10000000000000002."""
    entries = [float(f"{entry:.14g}") for entry in table.ravel().tolist()]
    return np.reshape(entries, table.shape).tolist()
