"""A PyMC model's functions as vector code, where every operation in them has such a form."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from harness.estimate import Floats
from harness.problems.continuous.lanes.machine_code import Program
from harness.problems.continuous.lanes.tracing import compile_lanes

TRIAL_SCALES = (0.1, 0.3, 1.0)  # distances from the start, at which the code is held to PyTensor's
TOLERANCE = 1e-7  # sums are taken in another order, and a gradient's terms may cancel


def vector_code(
    function: str, graph: Any, inputs: list[Any], start: Mapping[str, Floats]
) -> Program | None:
    """Return code that agrees with PyTensor's own evaluation of the graph, or else None."""
    try:
        outputs = _rewritten(function, graph, inputs)
        program = compile_lanes(inputs, [start[one.name].shape for one in inputs], outputs)
        _require_agreement(program, inputs, outputs, start)
    except Exception:  # PyTensor's own compiler then takes the graph, and reports any fault in it
        logging.getLogger(__name__).debug("No vector code for %s", function, exc_info=True)
        return None
    return program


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
    from pymc.pytensorf import compile
    from pytensor.compile import Mode

    reference = compile(inputs, outputs, mode=Mode("py", None), on_unused_input="ignore")
    rng = np.random.default_rng(0)
    for scale in TRIAL_SCALES:
        given = [np.asarray(rng.normal(start[one.name], scale)) for one in inputs]
        expected = np.concatenate([np.ravel(one) for one in reference(*given)])
        found = program(np.concatenate([np.ravel(one) for one in given])[:, None])[:, 0]
        size = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        np.testing.assert_allclose(found, expected, TOLERANCE, TOLERANCE**2 * size + 1e-10)
