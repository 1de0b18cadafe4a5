"""A log density as a sum of the smallest terms, each with the latents that it depends on."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from harness.problems.continuous.latents.dependence import dependence_of

MAX_SHARED = 16  # latents on which all of a term's entries depend, past which it is one entry


class Term(NamedTuple):
    graph: Any  # a vector
    latents: csr_array  # (entries, latents)


def uses(graph: Any, variables: Iterable[Any]) -> bool:
    from pytensor.graph.traversal import ancestors

    return not set(variables).isdisjoint(ancestors([graph]))


def terms_of(densities: list[Any], latents: list[Any], point: Mapping[Any, Any]) -> list[Term]:
    from pymc.logprob.utils import local_check_parameter_to_ninf_switch
    from pytensor.graph import rewrite_graph
    from pytensor.graph.rewriting.basic import in2out

    graphs = [part for density in densities for part in _summands(density, latents)]
    as_switches = in2out(local_check_parameter_to_ninf_switch)
    graphs = list(rewrite_graph(graphs, (), as_switches, clone=False))
    terms = []
    for graph, found in zip(graphs, dependence_of(graphs, latents, point), strict=True):
        if found.own is None or found.shared.sum() > MAX_SHARED:
            terms.append(Term(graph.sum()[None], csr_array(found.whole[None])))
        else:
            shared = csr_array(found.shared[None])[np.zeros(found.own.shape[0], int)]
            terms.append(Term(graph.ravel(), csr_array(found.own + shared)))
    return terms


def _summands(graph: Any, latents: list[Any]) -> Iterator[Any]:
    """Yield arrays whose entries add up to the graph's."""
    import pytensor.tensor as pt
    from pymc.logprob.utils import CheckParameterValue
    from pytensor.scalar import Add, Mul
    from pytensor.tensor.elemwise import Elemwise
    from pytensor.tensor.math import Sum

    operation, inputs = (graph.owner.op, graph.owner.inputs) if graph.owner else (None, [])
    scalar = operation.scalar_op if isinstance(operation, Elemwise) else None
    sums = [one for one in inputs if one.owner and isinstance(one.owner.op, Sum)]
    inputs = inputs[:1] if (is_copy := _is_copy(graph)) else inputs
    is_split = isinstance(operation, Sum) or (
        (is_copy or isinstance(scalar, Add))
        and all(one.broadcastable == graph.broadcastable for one in inputs)
    )
    if not uses(graph, latents):
        yield graph
    elif is_split:
        for one in inputs:
            yield from _summands(one, latents)
    elif isinstance(scalar, Mul) and not graph.ndim and len(sums) == 1:
        yield pt.mul(*(one.owner.inputs[0] if one is sums[0] else one for one in inputs))
    elif isinstance(operation, CheckParameterValue) and operation.can_be_replaced_by_ninf:
        # PyMC checks a whole array's parameters at once, which would couple all of its entries.
        parts = list(_summands(inputs[0], latents))
        checks = validity(graph)
        if coupling := [check for check in checks if uses(check, latents)]:
            parts = [pt.switch(pt.isnan(part), -np.inf, part) for part in parts]
        for check in (check for check in checks if check not in coupling):
            parts = [pt.switch(pt.eq(check.sum(), 0), part, -np.inf) for part in parts]
        yield from (*parts, *coupling)
    else:
        yield graph


def validity(density: Any) -> list[Any]:
    """Return terms that are 0 where a law's parameters are valid, and else minus infinity."""
    import pytensor.tensor as pt
    from pymc.logprob.utils import CheckParameterValue

    while _is_copy(density):
        density = density.owner.inputs[0]
    if not (density.owner and isinstance(density.owner.op, CheckParameterValue)):
        return []
    conditions = [part for one in density.owner.inputs[1:] for part in _conditions(one)]
    return [pt.switch(condition, 0.0, -np.inf) for condition in conditions]


def _is_copy(graph: Any) -> bool:
    """Whether it only repeats the entries of its first input."""
    from pytensor.compile.ops import ViewOp
    from pytensor.scalar import Identity
    from pytensor.tensor.basic import Alloc
    from pytensor.tensor.shape import SpecifyShape

    operation = graph.owner and getattr(graph.owner.op, "scalar_op", graph.owner.op)
    return isinstance(operation, Alloc | Identity | SpecifyShape | ViewOp)


def _conditions(condition: Any) -> list[Any]:
    from pytensor.tensor.basic import MakeVector, ScalarFromTensor
    from pytensor.tensor.math import All

    if condition.owner and isinstance(condition.owner.op, All | MakeVector | ScalarFromTensor):
        return [part for one in condition.owner.inputs for part in _conditions(one)]
    return [condition]
