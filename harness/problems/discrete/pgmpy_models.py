"""Models from pgmpy's objects, and back. Tables are matched by the names of their states."""

from itertools import combinations
from typing import Any

import numpy as np
from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
from pgmpy.models import (
    DiscreteBayesianNetwork,
    DiscreteMarkovNetwork,
    FactorGraph,
    FunctionalBayesianNetwork,
)

from harness.errors import InputError
from harness.estimate import Floats
from harness.problems.discrete.model import DiscreteModel, bayesian_network, markov_network


def is_discrete(value: object) -> bool:
    kinds = DiscreteBayesianNetwork, DiscreteMarkovNetwork, FactorGraph
    return isinstance(value, kinds) and not isinstance(value, FunctionalBayesianNetwork)


def from_pgmpy(network: Any, name: str) -> DiscreteModel:
    try:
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
