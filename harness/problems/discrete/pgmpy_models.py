"""Models from pgmpy's objects, and back. Tables are matched by the names of their states."""

import logging
from itertools import combinations
from typing import Any

import numpy as np
from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
from pgmpy.models import (
    DiscreteBayesianNetwork,
    DiscreteMarkovNetwork,
    DynamicBayesianNetwork,
    FactorGraph,
    FunctionalBayesianNetwork,
)

from harness.errors import InputError
from harness.estimate import Floats
from harness.problems.discrete.dynamic import DynamicNetwork, at_steps
from harness.problems.discrete.model import DiscreteModel, bayesian_network, markov_network


def is_discrete(value: object) -> bool:
    kinds = DiscreteBayesianNetwork, DiscreteMarkovNetwork, DynamicBayesianNetwork, FactorGraph
    return isinstance(value, kinds) and not isinstance(value, FunctionalBayesianNetwork)


def from_pgmpy(network: Any, name: str) -> DiscreteModel | DynamicNetwork:
    try:
        if isinstance(network, DynamicBayesianNetwork):
            return _from_dynamic(network, name)
        if isinstance(network, DiscreteBayesianNetwork):
            return _from_directed(network, name)
        return _from_undirected(network, name)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _from_directed(network: Any, name: str) -> DiscreteModel:
    number = {node: index for index, node in enumerate(network.nodes)}
    table_of = {cpd.variable: cpd for cpd in network.cpds}
    for node in number:
        if node not in table_of:
            raise InputError(f"variable {str(node)!r} has no table. Add it with `add_cpds`.")
        if set(table_of[node].variables[1:]) != set(network.predecessors(node)):
            raise InputError(f"the table of {str(node)!r} is not over its parents in the graph.")
    states = {node: list(table_of[node].state_names[node]) for node in number}
    parents = [[number[parent] for parent in table_of[node].variables[1:]] for node in number]
    tables = [np.moveaxis(_aligned(table_of[node], states), 0, -1) for node in number]
    return bayesian_network(name, *_as_text(states), parents, tables)


def _from_dynamic(network: Any, name: str) -> DynamicNetwork:
    """A variable with no parent in the step before needs a table in only one of the slices."""
    given = _tables_by_node(network, name)
    # `add_node(("Rain", 0))` makes a stray node, whose name is that whole pair.
    stems = [stem for stem, at in network.nodes if not at and stem not in network.nodes]
    nodes = [(stem, at) for at in (0, 1) for stem in stems]
    sources = []
    for stem, at in nodes:
        parents = {tuple(parent) for parent in network.pred.get((stem, at), ())}
        own, twin = given.get((stem, at)), given.get((stem, 1 - at))
        is_shared = all(then == 1 for _, then in network.pred.get((stem, 1), ()))
        if own is None and (twin is None or not is_shared):
            raise InputError(f"variable {(stem, at)} has no table. Add it with `add_cpds`.")
        cpd: Any = own or twin
        scope = [(each, then if own else at) for each, then in cpd.variables]
        if set(scope[1:]) != parents:
            raise InputError(
                f"the table of {tuple(cpd.variable)} is not over its parents in the graph."
            )
        sources.append((cpd, scope))
    states = {scope[0][0]: list(cpd.state_names[cpd.variable]) for cpd, scope in sources[::-1]}
    by_node = {node: states[node[0]] for cpd, _ in sources for node in cpd.variables}
    number, names = {node: index for index, node in enumerate(nodes)}, tuple(map(str, stems))
    slices = bayesian_network(
        name,
        at_steps(names, range(2)),
        [list(map(str, states[stem])) for stem, _ in nodes],
        [[number[parent] for parent in scope[1:]] for _, scope in sources],
        [np.moveaxis(_aligned(cpd, by_node), 0, -1) for cpd, _ in sources],
    )
    return DynamicNetwork(name, names, slices)


def _tables_by_node(network: Any, name: str) -> dict[tuple[Any, int], Any]:
    """Leave out the copies that `initialize_initial_state` made. It keeps a table's numbers, but
    labels their axes with the parents in the graph's order, which need not be the table's."""
    given: dict[tuple[Any, int], Any] = {}
    for cpd in network.cpds:
        stem, at = cpd.variable
        if (earlier := given.get((stem, at))) is not None and earlier != cpd:
            raise InputError(
                f"variable {(stem, at)} has two different tables, since `add_cpds` and `fit` "
                "replace none. Take the old one out with `remove_cpds`."
            )
        twin = given.get((stem, 1 - at))
        # Only its copies have a DynamicNode as their variable, and the other slice's state names.
        if (
            twin is not None
            and not isinstance(cpd.variable, tuple)
            and twin.variable in cpd.state_names
            and {then for _, then in cpd.variables} == {at}
            and {then for _, then in twin.variables} == {1 - at}
            and np.array_equal(cpd.values, twin.values)
        ):
            if [each for each, _ in cpd.variables] != [each for each, _ in twin.variables]:
                logging.getLogger(__name__).warning(
                    "%s: `initialize_initial_state` mixed up the parents in its copy of the table "
                    "of %s. Using the table that you gave.", name, tuple(twin.variable),
                )  # fmt: skip
            continue
        given[stem, at] = cpd
    return given


def _from_undirected(network: Any, name: str) -> DiscreteModel:
    found: dict[Any, list[Any]] = {}
    for factor in network.factors:
        found = {
            variable: list(factor.state_names[variable]) for variable in factor.variables
        } | found
    nodes = [node for node in network.nodes if not isinstance(node, DiscreteFactor)]
    for node in nodes:
        if node not in found:
            raise InputError(f"variable {str(node)!r} is in no factor, so its states are unknown.")
    states = {variable: found[variable] for variable in (*nodes, *found)}
    number = {variable: index for index, variable in enumerate(states)}
    scopes = [[number[variable] for variable in factor.variables] for factor in network.factors]
    tables = [_aligned(factor, states) for factor in network.factors]
    return markov_network(name, *_as_text(states), scopes, tables)


def _aligned(factor: Any, states: dict[Any, list[Any]]) -> Floats:
    """Return the factor's table with each axis in the model's order of states."""
    table = np.asarray(factor.values, np.float64)
    for axis, variable in enumerate(factor.variables):
        own = list(factor.state_names[variable])
        if own != states[variable]:
            if len(own) != len(states[variable]) or set(own) != set(states[variable]):
                raise InputError(
                    f"variable {str(variable)!r} has the states {states[variable]} in one table, "
                    f"and {own} in another."
                )
            table = table.take([own.index(state) for state in states[variable]], axis)
    return table


def _as_text(states: dict[Any, list[Any]]) -> tuple[list[str], list[list[str]]]:
    return list(map(str, states)), [list(map(str, names)) for names in states.values()]


def to_pgmpy(model: DiscreteModel) -> Any:
    """Return a DiscreteBayesianNetwork or a DiscreteMarkovNetwork, with the model's names."""
    factors = model.factors
    network = DiscreteBayesianNetwork() if model.is_directed else DiscreteMarkovNetwork()
    network.name = model.name
    network.add_nodes_from(model.variables)
    # In pgmpy, a variable has states only through a factor.
    alone = np.setdiff1d(np.arange(factors.variable_count), factors.scope)
    tables = [(factors.scope_of(f), factors.log_table_of(f)) for f in range(factors.factor_count)]
    tables += [(scope, np.zeros(factors.cardinality[scope])) for scope in alone[:, None]]
    for scope, log_table in tables:
        names = {model.variables[variable]: list(model.states[variable]) for variable in scope}
        members, table = list(names), np.exp(log_table)
        if model.is_directed:
            *parents, child = members
            network.add_edges_from([(parent, child) for parent in parents])
            columns = table.reshape(-1, table.shape[-1]).T
            shape = list(table.shape[:-1])
            network.add_cpds(TabularCPD(child, len(columns), columns, parents, shape, names))
        elif members:
            network.add_edges_from(list(combinations(members, 2)))
            network.add_factors(DiscreteFactor(members, table.shape, table, names))
    return network
