"""A question put to a discrete model: the evidence, the task, and the variables of interest."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from harness.errors import ImpossibleEvidence, InputError
from harness.estimate import Flags, Floats, Integers, Quantities, Statistic
from harness.problems.digest import digest_of
from harness.problems.discrete.expectations import StateFunctions
from harness.problems.discrete.factors import Factors, log_of, owners_of, pack_factors, starts_of
from harness.problems.discrete.joint import cells_of, require_small_joint, with_expectations
from harness.problems.discrete.model import DiscreteModel
from harness.problems.problem import Outline, Problem
from harness.problems.tasks import JOINT, MARGINALS, Kind, Task
from harness.problems.user_code.objects import UserObject


@dataclass(frozen=True, eq=False, kw_only=True)
class DiscreteProblem(Problem):
    """Made by `pose`. Methods work on `graph`; peers take the model and the evidence instead.

    The quantities are the states of the graph's variables, in order.
    """

    kind = Kind.NETWORK

    name: str
    model: DiscreteModel
    evidence: Mapping[int, int]  # a state for each observed variable of the model
    likelihoods: Mapping[int, Floats]  # soft evidence; these variables stay free
    task: Task
    wanted: tuple[int, ...] | None  # variables of the model; None for all that are free
    free: Integers  # (V,) the model's number for each of the graph's variables
    graph: Factors  # the evidence sliced out, the likelihoods added, and no empty scope
    log_constant: float  # ln of the factors that the evidence fixes wholly
    child: Integers  # (F,) the graph's variable whose conditional table a factor is, or -1
    top: int = 1  # how many of the best assignments are asked for
    expectations: StateFunctions | None = None
    streamed: tuple[int, ...] = ()  # the graph's variables of which a sampler hands over every draw

    @property
    def is_directed(self) -> bool:
        return self.model.is_directed

    @property
    def has_evidence(self) -> bool:
        return bool(self.evidence or self.likelihoods)

    @property
    def is_own(self) -> Flags:
        """(V,) flag the graph's variables that are not auxiliary. Only those are ever asked."""
        return self.free < self.model.own_count

    @property
    def is_asked(self) -> Flags:
        return np.isin(self.free, self.wanted) if self.wanted else self.is_own

    @cached_property
    def first_state(self) -> Integers:
        """(V + 1,) where each of the graph's variables starts among the quantities."""
        return starts_of(self.graph.cardinality)

    @cached_property
    def order(self) -> Integers:
        """The graph's variables, with parents before children in a Bayesian network."""
        if self.model.order is None:
            return np.arange(len(self.free))
        return np.argsort(np.argsort(self.model.order)[self.free])

    @cached_property
    def marginals(self) -> Quantities:
        free, variable = self.free.tolist(), owners_of(self.first_state)
        return Quantities(
            variables=tuple(map(self.model.variables.__getitem__, free)),
            variable=variable,
            state=tuple(chain.from_iterable(map(self.model.states.__getitem__, free))),
            statistic=np.full(len(variable), Statistic.PROBABILITY, np.int8),
            asked=self.is_asked[variable],
        )

    @cached_property
    def cells(self) -> Quantities:
        return cells_of(self.model, self.wanted or ())

    @cached_property
    def quantities(self) -> Quantities:
        own = self.task.quantities(self)
        return with_expectations(own, self.expectations.names) if self.expectations else own

    @property
    def asks_joints(self) -> bool:
        return self.task == JOINT or self.expectations is not None

    @property
    def function_scopes(self) -> list[tuple[int, ...]]:
        """The model's unobserved variables that each expectation reads."""
        scopes = self.expectations.scopes if self.expectations else []
        return [tuple(v for v in scope if v not in self.evidence) for scope in scopes]

    @cached_property
    def without_joints(self) -> "DiscreteProblem":
        return replace(self, task=MARGINALS, expectations=None)

    @cached_property
    def for_draws(self) -> "DiscreteProblem":
        """The question of marginals whose draws answer this one."""
        wanted = self.wanted and tuple(sorted({*self.wanted, *chain(*self.function_scopes)}))
        plain = replace(self.without_joints, wanted=wanted)
        return replace(plain, streamed=tuple(np.flatnonzero(plain.is_asked).tolist()))

    def asking(
        self, task: Task, variables: Iterable[int], given: Mapping[int, int] | None = None
    ) -> "DiscreteProblem":
        """Return another question about the model's variables, given these further states."""
        plain = replace(self.without_joints, task=task, wanted=tuple(variables))
        if not given:
            return plain
        soft = {v: row for v, row in self.likelihoods.items() if v not in given}
        return _sliced(plain.model, {**self.evidence, **given}, soft, task, plain.wanted, self.name)

    def in_case(self, seen: Mapping[str, str]) -> "DiscreteProblem":
        """Return the same question, with a case's observations beside the problem's own."""
        names = self.model.variables
        evidence: dict[str, Any] = {**seen, **self.named_evidence()}
        evidence |= {names[variable]: row for variable, row in self.likelihoods.items()}
        wanted = [names[variable] for variable in self.wanted or ()]
        if self.task == MARGINALS:
            wanted = [name for name in wanted if name not in seen]
        for name in seen.keys() & set(wanted):
            # As a likelihood, the observation leaves its variable in the joint or the assignment.
            states = self.model.states[self.model.names.find(name)]
            evidence[name] = [float(state == seen[name]) for state in states]
        task, name, top = self.task, self.name, self.top
        return pose(self.model, evidence, task=task, variables=wanted, name=name, top=top)

    def cells_at(self, columns: Sequence[int], states: Integers) -> Integers:
        """Return the joint's cell for each draw (..., columns) of the graph's variables."""
        asked, cells = np.flatnonzero(self.is_asked), np.zeros(states.shape[:-1], np.int64)
        for variable, column in zip(asked, np.searchsorted(columns, asked), strict=True):
            cells = cells * self.graph.cardinality[variable] + states[..., column]
        return cells

    def functions_at(self, columns: Sequence[int], states: Integers) -> Iterator[Floats]:
        """Yield each expectation's function at the draws (n, columns) of the graph's variables."""
        for index, scope in enumerate(self.function_scopes):
            assert self.expectations
            own = states[:, np.searchsorted(columns, np.searchsorted(self.free, scope))]
            yield self.expectations.evaluate(index, scope, own, self.evidence)

    def function_on_table(self, index: int, table: Floats) -> tuple[Integers, Floats]:
        """Return the possible cells of the joint of a function's scope, and its values there."""
        assert self.expectations
        scope, cells = self.function_scopes[index], np.flatnonzero(table > 0)
        states = np.empty((len(cells), 0), np.int64)
        if scope:
            shape = self.model.factors.cardinality[list(scope)]
            states = np.column_stack(np.unravel_index(cells, shape))
        return cells, self.expectations.evaluate(index, scope, states, self.evidence)

    def outcomes(self, assignment: Integers) -> Floats:
        """Return (Q,) what each quantity comes to at one assignment of the graph's variables."""
        every, values = range(len(self.free)), np.zeros(len(self.task.quantities(self)))
        is_joint = self.task == JOINT
        values[
            self.cells_at(every, assignment) if is_joint else self.first_state[:-1] + assignment
        ] = 1
        return np.concatenate([values, *self.functions_at(every, assignment[None])])

    @property
    def sources(self) -> tuple[UserObject, ...]:
        return (self.expectations.source,) if self.expectations else ()

    @cached_property
    def digest(self) -> str:
        if self.expectations:
            return digest_of(self.stream_key, self.expectations.digest)
        return self.stream_key

    @cached_property
    def stream_key(self) -> str:
        soft = sorted((variable, row.tolist()) for variable, row in self.likelihoods.items())
        hard = sorted(self.evidence.items())
        return digest_of(self.model.digest, hard, soft, self.task.name, self.wanted, self.top)

    def named_evidence(self) -> dict[str, str]:
        variables, states = self.model.variables, self.model.states
        return {variables[index]: states[index][seen] for index, seen in self.evidence.items()}

    def log_value(self, assignment: Integers) -> float:
        """Return ln of the product of all the model's factors, given the free variables' states."""
        return self.graph.log_value(assignment) + self.log_constant

    def impossible(self) -> ImpossibleEvidence:
        """Return the refusal to raise on a proof that no assignment has positive probability."""
        if not self.has_evidence:
            return ImpossibleEvidence(f"{self.name}: every assignment has probability zero.")
        named = [f"{variable}={state}" for variable, state in self.named_evidence().items()]
        named += [f"the likelihoods of {self.model.variables[index]}" for index in self.likelihoods]
        listed = ", ".join(named[:10]) + (", ..." if len(named) > 10 else "")
        return ImpossibleEvidence(
            f"{self.name}: the evidence is impossible: it has probability zero ({listed})."
        )

    def outline(self) -> Outline:
        graph, kind = self.graph, "Bayesian" if self.is_directed else "Markov"
        # An auxiliary variable's arcs are drawn to its node, or left out if that is observed.
        place = np.full(len(self.model.variables), -1)
        place[self.free] = np.arange(len(self.free))
        place[self.model.own_count :] = place[list(self.model.owners)]
        scope = place[self.free[graph.scope]]
        last = scope[graph.first_arc[owners_of(graph.first_arc) + 1] - 1]
        edges = np.column_stack((scope, last))[(scope != last) & (scope >= 0) & (last >= 0)]
        soft = f", {len(self.likelihoods)} with soft evidence" if self.likelihoods else ""
        return Outline(
            name=self.name,
            kind=self.kind,
            task=self.task,
            description=f"{kind} network, {self.model.own_count:,} variables, "
            f"{len(self.evidence):,} observed{soft}",
            digest=self.digest,
            quantities=self.quantities,
            edges=None if self.task == JOINT else np.unique(edges, axis=0),
            picture=None if self.evidence or self.asks_joints else self.model.picture,
        )


def pose(
    model: DiscreteModel,
    evidence: Mapping[Any, Any] | None = None,
    *,
    task: Task = MARGINALS,
    variables: Iterable[object] | None = None,
    name: str | None = None,
    top: int = 1,
    expectations: StateFunctions | None = None,
) -> DiscreteProblem:
    """Check the names and apply the evidence: a state, or a likelihood for each state."""
    hard, soft = _numbered_evidence(model, evidence or {})
    wanted = tuple(sorted({model.names.find(variable) for variable in variables or ()})) or None
    if task.needs_variables and not wanted:
        raise InputError(
            f"the task {task} needs its variables. Name each with --variable, or list them in "
            "`variables`."
        )
    for variable in hard.keys() & set(wanted or ()):
        raise InputError(
            f"variable {model.variables[variable]!r} is observed, so there is nothing to estimate."
        )
    if task == JOINT:
        require_small_joint(model, wanted or ())
    if expectations and not task.is_expectation:
        raise InputError(f"expectations are means, so they cannot go with the task {task}.")
    problem = _sliced(model, hard, soft, task, wanted, name or model.name)
    return replace(problem, top=top, expectations=expectations)


def _sliced(
    model: DiscreteModel,
    hard: Mapping[int, int],
    soft: Mapping[int, Floats],
    task: Task,
    wanted: tuple[int, ...] | None,
    name: str,
) -> DiscreteProblem:
    states = np.full(len(model.variables), -1)
    states[list(hard)] = list(hard.values())
    factors = model.factors.joined(
        pack_factors(model.factors.cardinality, [(v,) for v in soft], map(log_of, soft.values()))
    ).sliced(states)
    is_constant = np.diff(factors.first_arc) == 0
    free = np.flatnonzero(states < 0)
    child = np.full(factors.factor_count, -1)
    if model.is_directed:
        child[free] = np.arange(len(free))
    problem = DiscreteProblem(
        name=name,
        model=model,
        evidence=hard,
        likelihoods=soft,
        task=task,
        wanted=wanted,
        free=free,
        graph=factors.subset(~is_constant),
        log_constant=float(factors.log_table[factors.first_entry[:-1][is_constant]].sum()),
        child=child[~is_constant],
    )
    if np.isneginf(factors.log_maxima()).any():
        raise problem.impossible()
    return problem


def _numbered_evidence(
    model: DiscreteModel, evidence: Mapping[Any, Any]
) -> tuple[dict[int, int], dict[int, Floats]]:
    hard: dict[int, int] = {}
    soft: dict[int, Floats] = {}
    for name, seen in evidence.items():
        variable = model.names.find(name)
        if variable in hard or variable in soft:
            raise InputError(f"the evidence names variable {model.variables[variable]!r} twice.")
        if hasattr(seen, "items") or isinstance(seen, list) or getattr(seen, "shape", None):
            soft[variable] = _likelihoods(model, variable, seen)
        else:
            hard[variable] = model.state_names(variable).find(seen)
    return dict(sorted(hard.items())), dict(sorted(soft.items()))


def _likelihoods(model: DiscreteModel, variable: int, given: Any) -> Floats:
    states = model.states[variable]
    where = f"the soft evidence on {model.variables[variable]!r}"
    if hasattr(given, "items"):  # a pandas Series too, by its labels
        given = dict(given)
        names = model.state_names(variable)
        places, numbers = [names.find(state) for state in given], list(given.values())
    else:
        places, numbers = list(range(len(given))), list(given)
    if sorted(places) != list(range(len(states))):
        raise InputError(f"{where} needs one likelihood for each of {', '.join(states)}.")
    try:
        row = np.array([float(number) for number in numbers])[np.argsort(places)]
    except (TypeError, ValueError):
        raise InputError(f"{where} must be numbers, not {numbers}.") from None
    if not (np.isfinite(row) & (row >= 0)).all():
        raise InputError(f"{where} must be finite and not negative, not {numbers}.")
    return row
