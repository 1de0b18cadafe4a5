"""Users' samplers and steps on discrete networks, which see pgmpy's objects and states' names."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator, SeedSequence

from harness.diagnostics.marginals import chain_estimate, uncertain_states, weighted_estimate
from harness.diagnostics.weights import RatioSums, WeightSums
from harness.errors import HarnessError, InputError, NoAnswer, did_you_mean
from harness.estimate import Estimate, Floats, Integers, Trace
from harness.kernels.compiler import untimed
from harness.kernels.search.constraints import find_states, possible_states
from harness.methods.discrete.kept import MAX_CELLS
from harness.methods.peers.latest import Latest
from harness.methods.users.adapter import FunctionMethod, chain_draws
from harness.methods.users.answers import FIELDS
from harness.methods.users.calls import UserCode
from harness.methods.users.explanations import question_for, question_parameters
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.tasks import MARGINAL_MAP
from harness.running.chains import MIN_CHAINS
from harness.running.method import Trait

BATCHES = 20  # of consecutive rows, which may depend on each other
MIN_ROWS = 4  # two halves of two batches
WEIGHT = "_weight"
ADVICE = "Try more samples."
ONE_CALL = "The error bars come from batches of one call, and cannot show a mode that it missed."

EDITED = "It changed the model that it was given, so each of its calls gets a new copy."


class _LentNetwork:
    """pgmpy's network of a problem, for one function. Building it for each call would be slow."""

    def __init__(self, problem: DiscreteProblem) -> None:
        self._model = problem.model
        self.was_edited = False
        self._build()

    def _build(self) -> None:
        from harness.problems.discrete.pgmpy_models import to_pgmpy

        self.network = to_pgmpy(self._model)
        self._layout, self._tables = _content(self.network)

    def restore(self) -> bool:
        """Undo any edit to the network, and tell whether there was one."""
        with untimed():
            layout, tables = _content(self.network)
            # Normalising a table again changes only its rounding.
            if is_edited := layout != self._layout or not np.allclose(
                tables, self._tables, 1e-9, 0
            ):
                self.was_edited = True
                self._build()
        return is_edited


def _content(network: Any) -> tuple[str, Floats]:
    tables = network.cpds if hasattr(network, "cpds") else network.factors
    names = [(table.variables, table.state_names, table.values.shape) for table in tables]
    numbers = np.concatenate([[], *(np.ravel(table.values) for table in tables)])
    return repr((list(network.nodes), list(network.edges), names)), numbers


_networks: Latest[_LentNetwork] = Latest()
_gives_draws: Latest[bool] = Latest()


class _DiscreteUser(FunctionMethod):
    def declines(self, problem: DiscreteProblem) -> str | None:
        reason = super().declines(problem) or problem.model.lacks_tables("pgmpy's network")
        return reason or ("cannot be given soft evidence" if problem.likelihoods else None)

    def prepare(self, problem: DiscreteProblem) -> None:
        self._lent(problem).restore()  # a call that raised may have left an edit behind

    def _lent(self, problem: DiscreteProblem) -> _LentNetwork:
        return _networks.get(
            (problem.model.digest, self._code.source), lambda: _LentNetwork(problem)
        )

    def summarise(self, problem: DiscreteProblem, trace: Trace) -> Estimate:
        chains, length, width = trace.draws.shape
        is_uncertain = uncertain_states(problem.quantities, possible_states(problem.graph))
        if length < (MIN_ROWS if trace.log_weights is None else 2):
            raise NoAnswer(f"Too few draws for error bars: {length}. {ADVICE}")
        most = max(MAX_CELLS // max(chains * width, 1), 1)
        kept = np.s_[:, : length if self._keeps_all_draws or problem.streamed else most]
        if trace.log_weights is None:
            groups = chains if chains > 1 else min(BATCHES, length // 2)
            totals, sums = _batch_sums(problem, trace, np.ones(chains * length), 2 * groups)
            shares = (sums / totals[:, None]).reshape(groups // chains, chains, 2, -1)
            halves, draws = np.moveaxis(shares, 2, 0), chains * length // groups
            estimate = chain_estimate(halves, draws, problem.quantities, is_uncertain, ADVICE)
            # Batches may differ in length by a row, and every row is to count the same.
            estimate = replace(estimate, values=sums.sum(0) / totals.sum())
            short = Trace(trace.draws[kept], trace.columns)
        else:
            log_weights = trace.log_weights.ravel()
            relative, weights = np.exp(log_weights - log_weights.max()), WeightSums.of(log_weights)
            totals, sums = _batch_sums(problem, trace, relative, min(BATCHES, length))
            with np.errstate(divide="ignore", invalid="ignore"):
                ratios = RatioSums.of(np.log(totals), sums / totals[:, None])
            estimate = weighted_estimate(
                ratios,
                weights,
                weights.ess,
                1 / weights.sums[0],
                is_uncertain,
                weights.doubts(ADVICE),
            )
            # The weights may have any scale, so their mean is not the evidence.
            estimate = replace(estimate, log_evidence=None, log_evidence_standard_error=None)
            short = Trace(trace.draws[kept], trace.columns, trace.log_weights[kept])
        notes = (ONE_CALL,) * (chains == 1) + (EDITED,) * self._lent(problem).was_edited
        return replace(estimate, trace=short, notes=notes)


class UserSampler(_DiscreteUser):
    """sampler(model, evidence, samples, rng) returns an answer, or a table of states."""

    def declines(self, problem: DiscreteProblem) -> str | None:
        is_told = "variables" in question_parameters(self._code.source.value)
        if problem.task == MARGINAL_MAP and not (is_told or self._declared.tasks):
            return "has no parameter `variables` after `rng`, which marginal MAP needs"
        return super().declines(problem)

    def gives_draws(self, problem: DiscreteProblem) -> bool:
        """Unless it declares so, only a short call can tell."""

        def probe() -> bool:
            first = None
            with untimed(), suppress(HarnessError):  # a sampler may need more than so short a call
                first = self.first_result(problem, 0)
            return not isinstance(first, Estimate) or first.trace is not None

        key = problem.model.digest, self._code.source, self.digest
        return Trait.DRAWS in self.traits or _gives_draws.get(key, probe)

    def call(self, problem: DiscreteProblem, samples: int, rng: Generator) -> Any:
        (lent := self._lent(problem)).restore()  # a generator may have left an edit behind
        question = question_for(self._code.source.value, problem)
        returned = self.function(lent.network, problem.named_evidence(), samples, rng, **question)
        lent.restore()
        return returned

    def read_answer(self, problem: DiscreteProblem, answer: Mapping[str, Any]) -> Estimate:
        if answer.keys() & problem.model.variables and not answer.keys() & FIELDS:
            raise self._code.fault(
                "returned a dict, not a DataFrame of draws. An answer goes under a field's name, "
                "as in {'marginals': ...} or {'map': ...}."
            )
        return super().read_answer(problem, answer)

    def read_draws(self, problem: DiscreteProblem, returned: Any) -> Trace:
        import pandas as pd

        code = self._code
        if not isinstance(returned, pd.DataFrame):
            raise code.fault(f"returned a {type(returned).__name__}, not a DataFrame or a mapping.")
        table = returned.rename(columns=str)
        for name in table.columns[table.columns.duplicated()]:
            raise code.fault(f"returned two columns named {name!r}.")
        log_weights = None
        if WEIGHT in table and WEIGHT not in problem.model.variables:
            log_weights = code.log_weights(table.pop(WEIGHT))
            table, log_weights = table[log_weights > -np.inf], log_weights[log_weights > -np.inf]
        columns = {name: pd.factorize(table[name], use_na_sentinel=False) for name in table}
        draws = _numbered(code, problem, columns, len(table))
        weights = None if log_weights is None else log_weights[None]
        return Trace(draws[None], np.arange(draws.shape[1]), weights)


class UserStep(_DiscreteUser):
    """step(model, evidence, state, rng) returns the next {variable: state}."""

    def call(self, problem: DiscreteProblem, samples: int, rng: Generator) -> Trace:
        starts = find_states(problem, MIN_CHAINS, SeedSequence(int(rng.integers(2**63))))
        trace = chain_draws(lambda states: self._moved(problem, states, rng), starts, samples)
        self._refuse_edits(problem)
        return trace

    def step(self, problem: DiscreteProblem, states: Integers, seed: SeedSequence) -> Integers:
        moved = self._moved(problem, states, np.random.default_rng(seed))
        self._refuse_edits(problem)
        return moved

    def _refuse_edits(self, problem: DiscreteProblem) -> None:
        if self._lent(problem).restore():
            raise self._code.fault(
                "changed the model that it was given, which its later steps then saw. "
                "Work on `model.copy()`, or give pgmpy `inplace=False`."
            )

    def _moved(self, problem: DiscreteProblem, states: Integers, rng: Generator) -> Integers:
        code, model, evidence = self._code, self._lent(problem).network, problem.named_evidence()
        free = [(problem.model.variables[v], problem.model.states[v]) for v in problem.free]
        moved = []
        for row in states.tolist():
            state = {name: names[held] for (name, names), held in zip(free, row, strict=True)}
            after = self.function(model, dict(evidence), state | evidence, rng)
            if not isinstance(after, Mapping):
                raise code.fault(f"returned a {type(after).__name__}, not the next state's dict.")
            moved.append(evidence | dict(after))
        columns = {}
        for name in dict.fromkeys(name for after in moved for name in after):
            seen: dict[str, int] = {}
            codes = [seen.setdefault(str(after.get(name)), len(seen)) for after in moved]
            columns[str(name)] = np.array(codes), list(seen)
        return _numbered(code, problem, columns, len(moved))


def _numbered(
    code: UserCode, problem: DiscreteProblem, columns: Mapping[str, tuple[Any, Any]], rows: int
) -> Integers:
    """Return (rows, free variables), from each column's codes and the values behind them."""
    model = problem.model
    draws = np.empty((rows, len(problem.free)), np.int64)
    if not rows:
        return draws
    position = {name: variable for variable, name in enumerate(model.variables)}
    for name in columns.keys() - position.keys():
        advice = did_you_mean(name, [*model.variables, WEIGHT])
        raise code.fault(f"returned a column {name!r}, which is no variable. {advice}")
    for name in (name for name in problem.quantities.variables if name not in columns):
        raise code.fault(f"returned no column for the variable {name!r}.")
    for name, (codes, values) in columns.items():
        variable = position[name]
        try:
            states = np.array([model.state_names(variable).find(value) for value in values])
        except InputError as error:
            raise code.fault(f"returned a state that does not exist: {error}") from None
        if variable not in problem.evidence:
            draws[:, np.searchsorted(problem.free, variable)] = states[codes]
        elif (states != problem.evidence[variable]).any():
            observed = model.states[variable][problem.evidence[variable]]
            raise code.fault(
                f"returned draws that contradict the evidence {name}={observed}: it is ignored, "
                "or drawn again."
            )
    return draws


def _batch_sums(
    problem: DiscreteProblem, trace: Trace, weights: Floats, batches: int
) -> tuple[Floats, Floats]:
    """Return the weight (batches,) of each run of consecutive rows, and of each state in it."""
    states = trace.draws.reshape(len(weights), -1).astype(np.int64) + problem.first_state[:-1]
    edges = np.arange(batches + 1) * len(weights) // batches
    sums = [
        np.bincount(rows.ravel(), part.repeat(rows.shape[1]), len(problem.quantities))
        for rows, part in zip(
            np.split(states, edges[1:-1]), np.split(weights, edges[1:-1]), strict=True
        )
    ]
    return np.add.reduceat(weights, edges[:-1]), np.array(sums)
