"""Edits to PyMC's models and compiled functions."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.random import Generator


def reseed(compiled: Any, rng: Generator) -> None:
    for shared, stream in zip(own := compiled.get_shared(), rng.spawn(len(own)), strict=True):
        if isinstance(shared.get_value(borrow=True), Generator):
            shared.set_value(stream, borrow=True)


def with_bounded_angles(model: Any) -> Any:
    """PyMC's circular transform repeats the density for ever, which leaves it no integral."""
    from pymc.distributions.transforms import CircularTransform, Interval

    angles = {
        variable: Interval(-np.pi, np.pi)
        for variable, transform in model.rvs_to_transforms.items()
        if isinstance(transform, CircularTransform)
    }
    # An angle's usual start may be π, which is now an edge.
    return with_transforms(model, angles, "prior") if angles else model


def with_transforms(model: Any, transforms: Mapping[Any, Any], start: str) -> Any:
    """Return a copy, in which those variables start so. `model` loses its initial values."""
    from pymc.model.transform.conditioning import change_value_transforms

    # PyMC cannot copy a model that has initial values.
    starts = {variable.name: at for variable, at in model.rvs_to_initial_values.items()}
    starts |= {variable.name: start for variable in transforms}
    model.rvs_to_initial_values = dict.fromkeys(model.rvs_to_initial_values)
    changed = change_value_transforms(model, transforms)
    for name, at in starts.items():
        changed.set_initval(changed[name], at)
    return changed


def with_observed(model: Any, value_of: Callable[[str], Any]) -> Any:
    """Return a copy, in which each observed variable has the value that its name gives."""
    from pymc.model.transform.optimization import freeze_dims_and_data

    changed = freeze_dims_and_data(model)
    for seen in changed.observed_RVs:
        changed.values_to_rvs.pop(changed.rvs_to_values[seen], None)
        changed.rvs_to_values[seen] = value = value_of(seen.name)
        changed.values_to_rvs[value] = seen
    return changed


def declared_in_order(model: Any, names: Iterable[str]) -> Any:
    """A copy of a model has its variables in another order. Put these last, in theirs."""
    for name in names:
        model.named_vars[name] = model.named_vars.pop(name)
    return model
