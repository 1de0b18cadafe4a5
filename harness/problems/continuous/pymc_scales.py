"""Which variables of a PyMC model are centred: drawn with a scale that is itself unknown."""

from collections.abc import Iterator
from typing import Any

# For each family whose scale can be factored out, the scale's place among its parameters.
SCALE_AT = {
    **dict.fromkeys(("Normal", "LogNormal", "LogitNormal", "StudentT", "Cauchy", "Laplace"), -1),
    **dict.fromkeys(("Logistic", "Gumbel", "MvNormal", "PrecisionMvNormal", "MvStudentT"), -1),
    **dict.fromkeys(("TruncatedNormal", "SkewNormal", "AutoRegressive"), 1),
    "ZeroSumNormal": 0,
}


def centred_variables(model: Any) -> tuple[tuple[str, str], ...]:
    """Return the name of each such free variable, with that of a free variable in its scale."""
    from pytensor.graph.traversal import ancestors

    found = []
    for variable in model.free_RVs:
        above = set(ancestors(list(_scales(variable, model)), blockers=model.basic_RVs))
        found += [(variable.name, one.name) for one in model.free_RVs if one in above][:1]
    return tuple(found)


def _scales(variable: Any, model: Any) -> Iterator[Any]:
    from pymc.distributions.distribution import SymbolicRandomVariable
    from pytensor.tensor.random.op import RandomVariable

    node = variable.owner
    if not isinstance(node.op, RandomVariable | SymbolicRandomVariable):
        return
    family = type(node.op).__name__.removesuffix("RV")
    if family == "AutoRegressive":  # it declares no parameters, and has no inputs before them
        yield node.inputs[SCALE_AT[family]]
    elif family in SCALE_AT:
        yield node.op.dist_params(node)[SCALE_AT[family]]
    elif family == "RandomWalk" and node.inputs[1] not in model.basic_RVs:
        yield from _scales(node.inputs[1], model)  # the law of its steps
