"""Drawing a PyMC model's free variables and its data together, and why that may be impossible."""

from typing import Any

import numpy as np
from numpy.random import Generator

from harness.estimate import Floats
from harness.problems.continuous.model import JointDraw
from harness.problems.continuous.pymc_data import observed_arrays
from harness.problems.continuous.pymc_edits import reseed
from harness.problems.continuous.pymc_prior import has_default_transform, own_nodes

# A run of counts that changes value less often may be in a covariate by chance. Of real numbers,
# any two values will do.
MIN_CHANGES = 8
ROUND_TRIP = 1e-4  # what a transform and its inverse may lose in single precision


def why_not_drawn(model: Any) -> str | None:
    for potential in model.potentials:
        return f"the Potential {potential.name!r} is part of its density, and no draw follows it"
    for variable in model.basic_RVs:
        for node in own_nodes(model, variable):
            if fault := _fault_in(node.op):
                return f"{variable.name!r} {fault}"
    constants = _constants_of_laws(model)
    for name, data in observed_arrays(model).items():
        if _is_shared(model, name, constants) or _is_copied(data, constants):
            return (
                f"the observations of {name!r} are also used as covariates, as in an "
                "autoregression, where new ones would not take their place. Use the variable "
                f"{name!r} in place of its data, or pm.AR"
            )
    return None


def _fault_in(operation: Any) -> str | None:
    from pymc.distributions.continuous import FlatRV, HalfFlatRV
    from pymc.distributions.custom import CustomDistRV
    from pymc.distributions.multivariate import ICARRV
    from pymc.variational.minibatch_rv import MinibatchRandomVariable

    if isinstance(operation, FlatRV | HalfFlatRV | ICARRV):
        return "has a flat or improper prior, which cannot be drawn from"
    if isinstance(operation, MinibatchRandomVariable):
        return "has a total_size, which scales its density and not its draws"
    if isinstance(operation, CustomDistRV) and _is_stand_in(operation._random_fn):
        return "is a CustomDist with no `random` function"
    return None


def _is_stand_in(function: Any) -> bool:
    return getattr(function, "__module__", "") == "pymc.distributions.custom"


def _constants_of_laws(model: Any) -> list[Any]:
    """Return the constants in the laws' parameters, but for those that only lend their shape."""
    from pytensor.graph.traversal import ancestors
    from pytensor.tensor.shape import Shape, Shape_i

    graphs = model.basic_RVs
    shapes = [v for v in ancestors(graphs) if v.owner and isinstance(v.owner.op, Shape | Shape_i)]
    return [one for one in ancestors(graphs, blockers=shapes) if hasattr(one, "data")]


def _is_shared(model: Any, name: str, constants: list[Any]) -> bool:
    """Tell whether the observations are a `pm.Data` that is among the constants too."""
    source = model.rvs_to_values[model[name]]
    while source.owner and len(source.owner.inputs) == 1:  # such as a cast, or a logarithm
        source = source.owner.inputs[0]
    return source.name in model.named_vars and source.name in {one.name for one in constants}


def _is_copied(data: Any, constants: list[Any]) -> bool:
    """Look among the constants for the first part of the data, which a lagged copy holds.

    One that escapes this is held fixed, as any covariate is, so the draws still match the density.
    """
    arrays = [one.data for one in constants]
    tables = [a.astype(float) for a in arrays if isinstance(a, np.ndarray) and a.size > 1]
    if not data.size:
        return False
    for series in (data.ravel(), np.atleast_2d(data)[0].ravel()):
        run = series[: 3 * len(series) // 4].astype(float)
        changes = np.count_nonzero(np.diff(run))
        if changes >= (MIN_CHANGES if (run == run.round()).all() else 1):
            wanted = run.tobytes()
            if any(wanted in table.tobytes() or wanted in table.T.tobytes() for table in tables):
                return True
    return False


class JointSampler:
    """A draw outside a transform's range, or with invalid parameters, has a density of zero.

    Leaving it out is rejection sampling from the model as PyMC states it, and so is exact.
    """

    def __init__(self, model: Any, reported: list[Any]) -> None:
        import pytensor.tensor as pt
        from pymc.pytensorf import compile

        point, is_inside = [], [pt.constant(True)]
        for variable in model.free_RVs:
            transform, inputs = model.rvs_to_transforms[variable], variable.owner.inputs
            point.append(transform.forward(variable, *inputs) if transform else variable)
            if not has_default_transform(variable, transform):
                back = transform.backward(point[-1], *inputs)
                is_inside.append(pt.isclose(back, variable, ROUND_TRIP, ROUND_TRIP).all())
        given = observed_arrays(model)
        self._shapes = [array.shape for array in given.values()]
        outputs = [
            pt.all(is_inside),
            _joined(reported),
            _joined(point),
            *map(model.__getitem__, given),
        ]
        self._compiled = compile([], outputs, 0, "FAST_COMPILE")

    def __call__(self, rng: Generator) -> JointDraw | None:
        reseed(self._compiled, rng)
        try:
            is_inside, values, point, *data = self._compiled()
        except ValueError:  # NumPy's and SciPy's refusal of parameters
            return None
        if [np.shape(one) for one in data] != self._shapes:
            raise TypeError("an observed variable's draws have another shape than its data")
        observations: Floats = np.concatenate([np.empty(0), *map(np.ravel, data)])
        return JointDraw(values, point, {"observations": observations}) if is_inside else None


def _joined(arrays: list[Any]) -> Any:
    import pytensor.tensor as pt

    return pt.concatenate([one.ravel().astype("float64") for one in arrays])
