"""A centred PyMC model in non-centred coordinates. Its variables and posterior are the same."""

from typing import Any

import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pymc.model.transform.optimization import freeze_dims_and_data

from harness.problems.arrays import members
from harness.problems.continuous.pymc_edits import declared_in_order, with_transforms
from harness.problems.continuous.pymc_model import PymcModel
from harness.problems.continuous.pymc_precision import floatx

# Their last two parameters are a location and a scale.
FAMILIES = ("Normal", "StudentT", "Cauchy", "Laplace", "Logistic", "Gumbel")


class Standardised(Transform):
    name = "standardised"

    def forward(self, value: Any, *inputs: Any) -> Any:
        return (value - inputs[-2]) / inputs[-1]

    def backward(self, value: Any, *inputs: Any) -> Any:
        return inputs[-2] + inputs[-1] * value

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.log(inputs[-1]) + pt.zeros_like(value)


def noncentred(model: PymcModel) -> PymcModel | None:
    """Return None if no variable of those families has an unknown scale."""
    if not model.centred or model.given.discrete_value_vars:
        return None
    with floatx(model.given.free_RVs[0].dtype):
        given = freeze_dims_and_data(model.given)  # a copy
        transforms = {
            variable: Standardised()
            for variable in (given[name] for name, _ in model.centred)
            if type(variable.owner.op).__name__.removesuffix("RV") in FAMILIES
            and given.rvs_to_transforms[variable] is None
        }
        if not transforms:
            return None
        changed = with_transforms(given, transforms, "support_point")
    return PymcModel(model.name, declared_in_order(changed, members(model.variables)))
