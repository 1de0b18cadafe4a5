"""Which entries of a PyTensor graph depend on which entries of the discrete latents.

It is read from the graph, so it may find too much dependence, but never too little: all that comes
out of an operation that is not known here depends on all that went in.
"""

from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack

from harness.estimate import Flags, Integers
from harness.problems.continuous.pymc_data import is_replaceable

type Shape = tuple[int, ...]


class Dependence(NamedTuple):
    own: csr_array | None  # (entries, latents)
    shared: Flags  # (latents,) on which every entry depends
    is_ragged: bool = False  # its shape may depend on them too, as that of y[:k] does

    @property
    def whole(self) -> Flags:
        return self.shared if self.own is None else self.shared | (self.own.sum(axis=0) > 0)


def dependence_of(
    outputs: list[Any], latents: list[Any], point: Mapping[Any, Any]
) -> list[Dependence]:
    """`point` gives every input a value. The latents' entries are numbered one after another."""
    from pytensor import function
    from pytensor.compile import Mode
    from pytensor.graph.traversal import toposort
    from pytensor.tensor.shape import Shape as ShapeOf
    from pytensor.tensor.shape import Shape_i

    nodes = list(toposort(outputs))
    parts = [*point, *(one for node in nodes for one in (*node.inputs, *node.outputs))]
    parts = [one for one in dict.fromkeys(parts) if hasattr(one.type, "dtype")]
    evaluate = function([*point], parts, Mode("py", None), on_unused_input="ignore")
    values = dict(zip(parts, evaluate(*point.values()), strict=True))
    ends = np.cumsum([0, *(np.size(point[one]) for one in latents)])
    identity, none = eye_array(ends[-1], dtype=bool, format="csr"), np.zeros(ends[-1], bool)
    found = {
        one: Dependence(identity[ends[at] : ends[at + 1]], none) for at, one in enumerate(latents)
    }
    # Data that may be replaced could index any entry, as a latent could.
    found |= {one: Dependence(None, none) for one in parts if is_replaceable(one)}
    for node in nodes:
        given = [found[one] for one in node.inputs if one in found]
        is_ragged = any(one.is_ragged for one in given)
        if not given or (isinstance(node.op, ShapeOf | Shape_i) and not is_ragged):
            continue
        for output in node.outputs:
            traced = None if is_ragged else _Step(node, values, found).traced(output)
            if traced is None:
                whole = np.any([one.whole for one in given], axis=0)
                found[output] = Dependence(None, whole, None in getattr(output.type, "shape", ()))
            else:
                shared = np.any([one.shared for one in given], axis=0)
                found[output] = Dependence(sum(traced[1:], traced[0]) if traced else None, shared)
            if np.size(values.get(output, 0)) == 1:  # so that broadcasting it costs no memory
                found[output] = found[output]._replace(own=None, shared=found[output].whole)
    return [found.get(one, Dependence(None, none)) for one in outputs]


def _numbered(shape: Shape, into: Shape | None = None) -> Integers:
    return np.broadcast_to(np.arange(prod(shape)).reshape(shape), shape if into is None else into)


class _Step:
    """Follows the inputs' own dependence through one operation."""

    def __init__(self, node: Any, values: dict[Any, Any], found: dict[Any, Dependence]) -> None:
        self._node, self._values, self._found = node, values, found
        self._own = {one: found[one].own for one in node.inputs if one in found}

    def traced(self, output: Any) -> list[csr_array] | None:
        """Return what each input adds (entries, latents), or None for an unknown operation."""
        from pytensor.compile.ops import ViewOp
        from pytensor.tensor import basic, subtensor
        from pytensor.tensor.blockwise import Blockwise
        from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
        from pytensor.tensor.shape import Reshape, SpecifyShape

        operation, inputs = self._node.op, self._node.inputs
        first, into = inputs[0], self._shape(output)
        if isinstance(operation, Elemwise):
            return [self._merged(one, (), into) for one in self._sources(inputs)]
        if isinstance(operation, Blockwise) and None not in output.type.shape:
            batch = operation.batch_ndim(self._node)
            rows = _numbered(into[:batch] + (1,) * (len(into) - batch), into).ravel()
            return [
                self._merged(one, range(batch, one.ndim), into[:batch] + (1,) * (one.ndim - batch))[
                    rows
                ]
                for one in self._sources(inputs)
            ]
        if isinstance(operation, CAReduce):
            axes = range(first.ndim) if operation.axis is None else operation.axis
            return [self._merged(first, axes) for _ in self._sources(inputs)]
        if isinstance(operation, subtensor.AdvancedSubtensor) and self._own.keys() - {first}:
            return self._picked()
        if getattr(operation, "set_instead_of_inc", False):
            return self._moved(inputs[:2])
        if isinstance(operation, basic.Join):
            return self._moved([one for one in inputs if one.ndim])
        moves = DimShuffle, ViewOp, basic.Alloc, Reshape, SpecifyShape
        if isinstance(operation, (*moves, subtensor.Subtensor, subtensor.AdvancedSubtensor)):
            return self._moved([first])
        return None

    def _shape(self, variable: Any) -> Shape:
        return np.shape(self._values.get(variable, 0))

    def _sources(self, variables: list[Any]) -> list[Any]:
        return [one for one in variables if self._own.get(one) is not None]

    def _merged(self, variable: Any, axes: Any, into: Shape | None = None) -> csr_array:
        """Merge the entries along these axes, and broadcast what is left."""
        shape, own = self._shape(variable), self._own[variable]
        kept = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
        if kept != shape:
            own = (
                eye_array(prod(kept), dtype=bool, format="csc")[:, _numbered(kept, shape).ravel()]
                @ own
            )
        return csr_array(own)[_numbered(kept, into).ravel()]

    def _moved(self, data: list[Any]) -> list[csr_array] | None:
        """The operation only moves the data's entries, so run it on their numbers."""
        if self._own.keys() - set(data):
            return None
        if not (sources := self._sources(data)):
            return []
        numbers, count = {one: np.zeros(self._shape(one), int) for one in data}, 1
        for one in sources:
            numbers[one] = count + _numbered(self._shape(one))
            count += numbers[one].size
        node = self._node
        result: list[list[Any]] = [[None]]
        arguments = [numbers.get(one, self._values.get(one)) for one in node.inputs]
        node = node.op.make_node(*(one.astype(int) if one in data else one for one in node.inputs))
        node.op.perform(node, arguments, result)
        owns: list[Any] = [self._own[one] for one in sources]
        nothing = csr_array((1, owns[0].shape[1]), dtype=bool)
        return [vstack([nothing, *owns], "csr")[np.ravel(result[0][0])]]

    def _picked(self) -> list[csr_array] | None:
        """As in mu[z]: an entry depends on its index, and on all that the index could pick."""
        from pytensor.tensor.subtensor import unflatten_index_variables

        node, values = self._node, self._values
        source, *given = node.inputs
        indices = unflatten_index_variables(given, node.op.idx_list)
        arrays = {axis: one for axis, one in enumerate(indices) if not isinstance(one, slice)}
        is_masked = any(one.dtype == "bool" for one in arrays.values())
        if is_masked or self._own.keys() - {source, *arrays.values()}:
            return None
        at = list(unflatten_index_variables([values[one] for one in given], node.op.idx_list))
        places = np.broadcast_shapes(*map(self._shape, arrays.values()))
        shape, first = self._shape(source), min(arrays)
        axes = [axis for axis, one in arrays.items() if one in self._own]
        kept = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
        picks = _numbered(kept, shape)[tuple(at)].ravel()
        traced = [self._merged(source, axes)[picks] for _ in self._sources([source])]
        # Index an array of the places' numbers alike, to learn where NumPy puts each place.
        line = tuple(prod(places) if axis == first else 1 for axis in range(len(shape)))
        at[first] = _numbered(places)
        picks = _numbered(line, (*shape[:first], prod(places), *shape[first + 1 :]))[tuple(at)]
        for one in self._sources([*arrays.values()]):
            traced.append(self._merged(one, (), places)[picks.ravel()])
        return traced
