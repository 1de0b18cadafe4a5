"""Whether a PyMC model's prior is normalised, and whether forward draws follow it.

PyMC promises neither: a variable's draws and its log density are separate code. They are trusted
only where every part of the prior is one of PyMC's own normalised laws, under its own transform.
"""

from collections.abc import Iterator
from typing import Any

from harness.errors import InputError


def why_no_evidence(model: Any) -> str | None:
    """Say why the density's integral may not be the probability of the data."""
    for variable in model.free_RVs:
        if fault := _fault_in(model, variable):
            return f"the prior of {variable.name!r} {fault}"
    for variable in model.observed_RVs:
        if any(_is_unnormalised(node.op) for node in own_nodes(model, variable)):
            return f"the law of {variable.name!r} is not normalised"
    if model.potentials and model.observed_RVs:
        # With no observed variable, the Potentials are all the likelihood that there is.
        name = model.potentials[0].name
        return f"the Potential {name!r} may be part of the prior, which is then not normalised"
    return None


def can_be_drawn(model: Any) -> bool:
    """Whether each free variable's term in the density is the law of its forward draws."""
    return all(follows_its_draws(model, one) for one in model.free_RVs)


def follows_its_draws(model: Any, variable: Any) -> bool:
    return not (_fault_in(model, variable) or _shares_term(variable))


def refuse_point_masses(name: str, model: Any) -> None:
    """A sampler of a density never lands on a single point, and would leave out its mass."""
    from pymc.distributions.censored import CensoredRV
    from pymc.distributions.distribution import DiracDeltaRV
    from pymc.distributions.mixture import _HurdleRV
    from pytensor.scalar import Clip

    for variable in (one for one in model.free_RVs if one.dtype.startswith("float")):
        nodes = list(own_nodes(model, variable))
        is_clipped = any(
            isinstance(getattr(node.op, "scalar_op", None), Clip)
            and node.outputs[0] in getattr(outer.op, "inner_outputs", ())
            for outer in nodes
            if _is_random(outer.op)
            for node in _inner_nodes(outer.op)
        )
        kinds = CensoredRV | DiracDeltaRV | _HurdleRV
        if is_clipped or any(isinstance(node.op, kinds) for node in nodes):
            raise InputError(
                f"{name}: the free variable {variable.name!r} has a point mass, as a censored or "
                "hurdle law does, so it has no density. Make the uncensored variable free and "
                "clip it in a Deterministic; if it stands for missing data, leave those out."
            )


def _fault_in(model: Any, variable: Any) -> str | None:
    for operation in (node.op for node in own_nodes(model, variable) if _is_random(node.op)):
        if _is_unnormalised(operation):
            return "is flat, or not normalised"
        if not _has_pymcs_density(operation):
            return "has a log density of your own, which may not be normalised"
    if not has_default_transform(variable, model.rvs_to_transforms[variable]):
        return "has a transform that may cut off part of it, and PyMC does not renormalise the rest"
    return None


def _is_unnormalised(operation: Any) -> bool:
    from pymc.distributions.continuous import FlatRV, HalfFlatRV
    from pymc.distributions.multivariate import CARRV, ICARRV

    # CAR is proper, but PyMC leaves out its constant.
    return isinstance(operation, FlatRV | HalfFlatRV | CARRV | ICARRV)


def _has_pymcs_density(operation: Any) -> bool:
    from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV

    if isinstance(operation, CustomSymbolicDistRV):
        return operation.inline_logprob  # it is then derived from the graph that draws
    is_theirs = type(operation).__module__.startswith(("pymc.", "pytensor."))
    return is_theirs and not isinstance(operation, CustomDistRV)


def has_default_transform(variable: Any, transform: Any) -> bool:
    from pymc.distributions.transforms import _default_transform
    from pytensor.graph.basic import equal_computations

    if transform is None:
        return True
    default = _default_transform(variable.owner.op, variable)
    # Two intervals are of one type, and may differ in their ends.
    return type(transform) is type(default) and equal_computations(
        *([one.forward(variable, *variable.owner.inputs)] for one in (transform, default))
    )


def _shares_term(variable: Any) -> bool:
    """The missing entries of a vector have no term of their own: the observed ones hold it."""
    from pymc.distributions.distribution import PartialObservedRV

    return isinstance(variable.owner.op, PartialObservedRV) and variable.owner.op.ndim_supp != 0


def _is_random(operation: Any) -> bool:
    from pymc.logprob.abstract import MeasurableOp

    return isinstance(operation, MeasurableOp)


def own_nodes(model: Any, variable: Any) -> Iterator[Any]:
    """Yield all that draws a variable given its parents, such as a mixture's components."""
    from pytensor.graph.traversal import toposort

    parents = [other for other in model.basic_RVs if other is not variable]
    for node in toposort([variable], blockers=parents):
        yield node
        yield from _inner_nodes(node.op)


def _inner_nodes(operation: Any) -> Iterator[Any]:
    from pytensor.graph.traversal import toposort

    for node in toposort(getattr(operation, "inner_outputs", ())):
        yield node
        yield from _inner_nodes(node.op)
