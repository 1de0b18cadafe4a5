"""A PyMC model's observations as shared variables, so that one compiling serves any data set."""

from collections.abc import Callable, Mapping
from math import prod
from typing import Any

import numpy as np

from harness.estimate import Floats

MARK = "replaceable observations of "  # copies of a graph keep a variable's name, not its identity


def is_replaceable(variable: Any) -> bool:
    return variable.owner is None and (variable.name or "").startswith(MARK)


def observed_arrays(model: Any) -> dict[str, Any]:
    """Return each observed variable's data, in the order of their names."""
    values = {seen.name: model.rvs_to_values[seen] for seen in model.observed_RVs}
    return {name: np.asarray(values[name].eval(mode="FAST_COMPILE")) for name in sorted(values)}


def split(vector: Floats, shapes: list[tuple[int, ...]]) -> list[Floats]:
    parts = np.split(vector, np.cumsum([prod(shape) for shape in shapes], dtype=int))
    return [part.reshape(shape).copy() for part, shape in zip(parts, shapes, strict=False)]


class SharedData:
    """The models of many data sets share these variables, and each fills them before a call."""

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        from pytensor import shared

        self._given = arrays
        self.variables = {
            name: shared(array, MARK + name, shape=array.shape) for name, array in arrays.items()
        }
        self._held: Floats | None = None

    def arrays(self, observations: Floats) -> dict[str, Any]:
        parts = split(observations, [array.shape for array in self._given.values()])
        pairs = zip(self._given.items(), parts, strict=True)
        return {name: part.astype(array.dtype) for (name, array), part in pairs}

    def hold(self, observations: Floats) -> None:
        if observations is not self._held:
            for name, array in self.arrays(observations).items():
                self.variables[name].set_value(array, borrow=True)
            self._held = observations


def unwrapped(compiled: Any) -> Callable[[Floats], Any]:
    """Return Numba's function itself: PyTensor's wrapper around it costs more than most densities.

    One that holds random streams, or a user's shared variables, keeps its wrapper.
    """
    if not all(is_replaceable(one.variable) for one in compiled.maker.inputs[1:]):
        return compiled
    function, cells = compiled.vm.jit_fn, [one.storage for one in compiled.input_storage[1:]]
    return (lambda point: function(point, *[cell[0] for cell in cells])) if cells else function
