"""pgmpy's discrete models to ours and back. Tables are matched by names, never by position."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from harness.errors import InputError
from harness.estimate import Floats
from harness.problems.discrete.model import DiscreteModel, bayesian_network, markov_network

_DIRECTED = {"DiscreteBayesianNetwork"}
_UNDIRECTED = {"DiscreteMarkovNetwork", "FactorGraph", "ClusterGraph"}
# These inherit from DiscreteBayesianNetwork, but hold no tables.
_NOT_DISCRETE = {"LinearGaussianBayesianNetwork", "FunctionalBayesianNetwork"}


def _classes(network: object) -> set[str]:
    return {base.__name__ for base in type(network).__mro__ if base.__module__.startswith("pgmpy.")}


def is_discrete(network: object) -> bool:
    classes = _classes(network)
    return bool(classes & (_DIRECTED | _UNDIRECTED)) and not classes & _NOT_DISCRETE


def from_pgmpy(network: Any, name: str = "model") -> DiscreteModel:
    """Take a Bayesian network, Markov network, factor graph or cluster graph. Names become text."""
    return (_directed if _classes(network) & _DIRECTED else _undirected)(network, name)


def _directed(network: Any, name: str) -> DiscreteModel:
    nodes, cpd_of = list(network.nodes), {cpd.variable: cpd for cpd in network.cpds}
    for node in nodes:
        if not hasattr(cpd_of.get(node), "state_names"):
            raise InputError(f"{name}: variable {str(node)!r} has no table. Add its TabularCPD.")
        given, arcs = cpd_of[node].variables[1:], list(network.predecessors(node))
        if set(given) != set(arcs):
            raise InputError(
                f"{name}: the table of {str(node)!r} is conditional on {given}, "
                f"but its parents in the graph are {arcs}."
            )
    states = {node: _state_names(cpd_of[node], node) for node in nodes}
    number = {node: index for index, node in enumerate(nodes)}
    return bayesian_network(
        name,
        list(map(str, nodes)),
        list(states.values()),
        [[number[parent] for parent in cpd_of[node].variables[1:]] for node in nodes],
        [np.moveaxis(_aligned(cpd_of[node], states, name), 0, -1) for node in nodes],
    )


def _undirected(network: Any, name: str) -> DiscreteModel:
    factors = list(network.factors)
    states: dict[Any, list[str]] = {}
    for factor in factors:
        for variable in factor.variables:
            states.setdefault(variable, _state_names(factor, variable))
    nodes = list(dict.fromkeys(_variable_nodes(network, name)))
    for node in nodes:
        if node not in states:
            raise InputError(f"{name}: variable {str(node)!r} is in no factor, so has no states.")
    number = {node: index for index, node in enumerate(dict.fromkeys([*nodes, *states]))}
    return markov_network(
        name,
        list(map(str, number)),
        [states[node] for node in number],
        [[number[variable] for variable in factor.variables] for factor in factors],
        [_aligned(factor, states, name) for factor in factors],
    )


def _variable_nodes(network: Any, name: str) -> Iterable[Any]:
    if "ClusterGraph" in _classes(network):
        return [variable for cluster in network.nodes for variable in cluster]
    added = set(map(id, network.factors))
    for node in network.nodes:
        if hasattr(node, "state_names") and id(node) not in added and node not in network.factors:
            raise InputError(
                f"{name}: the factor over {node.variables} is a node, but was never given to "
                "add_factors."
            )
    return [node for node in network.nodes if not hasattr(node, "state_names")]


def _state_names(factor: Any, variable: Any) -> list[str]:
    return [str(state) for state in factor.state_names[variable]]


def _aligned(factor: Any, states: dict[Any, list[str]], name: str) -> Floats:
    """Return the factor's table with every axis in the model's order of states."""
    table = np.asarray(factor.values, np.float64)
    for axis, variable in enumerate(factor.variables):
        own = _state_names(factor, variable)
        if own == states[variable]:
            continue
        if sorted(own) != sorted(states[variable]):
            raise InputError(
                f"{name}: variable {str(variable)!r} has the states {states[variable]}, but "
                f"{own} in the table over {factor.variables}. Give both the same state_names."
            )
        table = table.take([own.index(state) for state in states[variable]], axis)
    return table


def to_pgmpy(model: DiscreteModel) -> Any:
    """Return a DiscreteBayesianNetwork or a DiscreteMarkovNetwork.

    A Markov network gets one factor for each set of variables, as pgmpy counts equal factors once.
    """
    return _to_bayesian(model) if model.is_directed else _to_markov(model)


def _named_states(model: DiscreteModel, scope: Sequence[int]) -> dict[str, list[str]]:
    return {model.variables[variable]: list(model.states[variable]) for variable in scope}


def _to_bayesian(model: DiscreteModel) -> Any:
    from networkx import DiGraph
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork

    network = DiscreteBayesianNetwork()
    network.add_nodes_from(model.variables)
    for child, variable in enumerate(model.variables):
        scope, table = model.factors.scope_of(child).tolist(), model.factors.log_table_of(child)
        parents, count = [model.variables[parent] for parent in scope[:-1]], table.shape[-1]
        # pgmpy's own add_edge and add_cpds search the whole network at each call.
        DiGraph.add_edges_from(network, [(parent, variable) for parent in parents], weight=None)
        columns = np.exp(table).reshape(-1, count).T
        names = _named_states(model, scope)
        network.cpds.append(
            TabularCPD(variable, count, columns, parents, list(table.shape[:-1]), names)
        )
    return network


def _to_markov(model: DiscreteModel) -> Any:
    from pgmpy.factors.discrete import DiscreteFactor
    from pgmpy.models import DiscreteMarkovNetwork

    factors = model.factors
    log_tables: dict[tuple[int, ...], Any] = {}
    for factor in range(factors.factor_count):
        scope, table = factors.scope_of(factor), factors.log_table_of(factor)
        if not len(scope):
            scope, table = np.zeros(1, int), np.full(factors.cardinality[0], table)
        key = tuple(sorted(scope.tolist()))
        log_tables[key] = log_tables.get(key, 0.0) + table.transpose(np.argsort(scope))
    # pgmpy knows a variable's states only from a factor.
    for variable in np.setdiff1d(np.arange(factors.variable_count), factors.scope).tolist():
        log_tables.setdefault((variable,), np.zeros(factors.cardinality[variable]))
    network = DiscreteMarkovNetwork()
    network.add_nodes_from(model.variables)
    for key, log_table in log_tables.items():
        names = _named_states(model, key)
        finite = log_table[np.isfinite(log_table)]
        if np.abs(finite).max(initial=0) > np.log(np.finfo(float).max):
            raise InputError(
                f"{model.name}: the potentials over {', '.join(names)} are beyond the range of "
                "pgmpy's floats."
            )
        network.add_edges_from(combinations(names, 2))
        network.factors.append(
            DiscreteFactor(list(names), log_table.shape, np.exp(log_table), names)
        )
    return network
