"""PyTensor graphs in double precision, whatever `floatX` they were built with."""

from contextlib import AbstractContextManager, suppress
from copy import copy
from typing import Any


def floatx(dtype: str = "float64") -> AbstractContextManager[Any]:
    """PyTensor reads this setting whenever it builds a graph, and each process has its own."""
    from pytensor import config

    return config.change_flags(floatX=dtype)


def floatx_of(model: Any) -> str:
    """Return the setting with which a PyMC model was built."""
    return "float32" if any(one.dtype == "float32" for one in model.free_RVs) else "float64"


def in_double(outputs: list[Any], inputs: list[Any]) -> tuple[list[Any], list[Any]]:
    """Rebuild graphs in float64, and return them with their new inputs.

    In float32, a log density of 1e6 moves in steps of 0.06, and differences of it are noise.
    """
    from pytensor.graph.traversal import toposort

    rebuilt = {one: _widened(one).type(one.name) for one in inputs}
    for node in toposort(outputs, blockers=inputs):
        arguments = [_widened(rebuilt.get(one, one)) for one in node.inputs]
        rebuilt.update(zip(node.outputs, _applied(node, arguments), strict=True))
    return [_widened(rebuilt.get(one, one)) for one in outputs], [rebuilt[one] for one in inputs]


def _widened(variable: Any) -> Any:
    is_single = getattr(variable.type, "dtype", None) == "float32"
    return variable.astype("float64") if is_single else variable


def _applied(node: Any, arguments: list[Any]) -> list[Any]:
    from pytensor.graph.op import HasInnerGraph
    from pytensor.scalar import Cast

    operation = node.op
    scalar = getattr(operation, "scalar_op", None)
    if isinstance(scalar, Cast) and node.outputs[0].dtype == "float32":
        return [arguments[0].astype("float64")]
    if getattr(operation, "dtype", None) == "float32":
        operation = copy(operation)
        operation.dtype = "float64"
    if type(operation).__module__.startswith(("pytensor.", "pymc.")):
        with suppress(TypeError, ValueError):
            if not isinstance(operation, HasInnerGraph):
                return operation.make_node(*arguments).outputs
    # A scan, or a user's operation, takes only the types that it was made for.
    narrowed = [
        new.astype(old.dtype) if getattr(old.type, "dtype", None) == "float32" else new
        for new, old in zip(arguments, node.inputs, strict=True)
    ]
    return node.clone_with_new_inputs(narrowed, strict=False).outputs
