"""A PyMC model's functions as vector code, where every operation in them has such a form."""

import logging
from collections.abc import Callable, Mapping
from math import prod
from typing import Any, NamedTuple

import numpy as np

from harness.estimate import Floats
from harness.problems.continuous.lanes.machine_code import Program
from harness.problems.continuous.lanes.tracing import compile_lanes
from harness.problems.continuous.pymc_data import is_replaceable

TRIAL_SCALES = (0.1, 0.3, 1.0)  # distances from the start, at which the code is held to PyTensor's
TOLERANCE = 1e-7  # sums are taken in another order, and a gradient's terms may cancel


class OpenProgram(NamedTuple):
    """Code for any data set. What rests on the data alone is worked out once for each."""

    program: Program
    from_data: Callable[[], list[Any]]

    @np.errstate(all="ignore")
    def with_present_data(self) -> Program:
        return self.program.holding(np.concatenate([*map(np.ravel, self.from_data())], dtype=float))


def vector_code(
    function: str, graph: Any, inputs: list[Any], start: Mapping[str, Floats]
) -> Program | OpenProgram | None:
    """Return code that agrees with PyTensor's own evaluation of the graph, or else None."""
    try:
        outputs = _rewritten(function, graph, inputs)
        shapes = [start[one.name].shape for one in inputs]
        code: Program | OpenProgram
        if held := _of_data_alone(inputs, outputs):
            from_data = _interpreted([], held)
            sizes = [np.shape(one) for one in from_data()]
            program = compile_lanes(inputs + held, shapes + sizes, outputs, sum(map(prod, sizes)))
            code = OpenProgram(program, from_data)
            program = code.with_present_data()
        else:
            code = program = compile_lanes(inputs, shapes, outputs)
        _require_agreement(program, inputs, outputs, start)
    except Exception:  # PyTensor's own compiler then takes the graph, and reports any fault in it
        logging.getLogger(__name__).debug("No vector code for %s", function, exc_info=True)
        return None
    return code


def _of_data_alone(inputs: list[Any], outputs: list[Any]) -> list[Any]:
    """Return the last variables in the graph that rest on replaceable data and not on the point."""
    from pytensor.graph.traversal import graph_inputs, toposort

    of_point, of_data = set(inputs), set(filter(is_replaceable, graph_inputs(outputs)))
    used = list(outputs)
    for node in toposort(outputs) if of_data else ():
        if not of_point.isdisjoint(node.inputs):
            of_point.update(node.outputs)
            used += node.inputs
        elif not of_data.isdisjoint(node.inputs):
            of_data.update(node.outputs)
    return [one for one in dict.fromkeys(used) if one in of_data]


def _interpreted(inputs: list[Any], outputs: list[Any]) -> Any:
    from pymc.pytensorf import compile
    from pytensor.compile import Mode

    return compile(inputs, outputs, mode=Mode("py", None), on_unused_input="ignore")


def _rewritten(function: str, graph: Any, inputs: list[Any]) -> list[Any]:
    from pymc.pytensorf import rewrite_pregrad
    from pytensor import grad
    from pytensor.graph.replace import clone_replace
    from pytensor.graph.rewriting.utils import rewrite_graph

    outputs = [graph := rewrite_pregrad(clone_replace(graph))]
    if "gradient" in function:
        slopes = grad(graph, inputs, disconnected_inputs="ignore")
        outputs = slopes if function == "gradient" else [graph, *slopes]
    stages = ("canonicalize", "stabilize", "specialize")
    return list(rewrite_graph(outputs, include=stages, exclude=("blas_opt",), clone=False))


@np.errstate(all="ignore")
def _require_agreement(
    program: Program, inputs: list[Any], outputs: list[Any], start: Mapping[str, Floats]
) -> None:
    reference, rng = _interpreted(inputs, outputs), np.random.default_rng(0)
    for scale in TRIAL_SCALES:
        given = [np.asarray(rng.normal(start[one.name], scale)) for one in inputs]
        expected = np.concatenate([np.ravel(one) for one in reference(*given)])
        found = program(np.concatenate([np.ravel(one) for one in given])[:, None])[:, 0]
        size = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        np.testing.assert_allclose(found, expected, TOLERANCE, TOLERANCE**2 * size + 1e-10)
