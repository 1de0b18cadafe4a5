"""Running a PyTensor graph on lazy arrays. Whatever rests on the data alone is worked out now."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from harness.problems.continuous.lanes import algebra
from harness.problems.continuous.lanes.algebra import part
from harness.problems.continuous.lanes.loops import Array, Loops, Unsupported, Varying
from harness.problems.continuous.lanes.machine_code import Program
from harness.problems.continuous.lanes.scalars import FOLDED, elementwise

MAX_TRACED = 200_000  # operations, with scans unrolled: about a quarter of a minute
# By the names of PyTensor's classes.
UNCHANGED = {
    "SpecifyShape",
    "ScalarFromTensor",
    "TensorFromScalar",
    "DeepCopyOp",
    "SpecifyAssumptions",
}
REARRANGING = {"DimShuffle", "Reshape", "Subtensor", "AdvancedSubtensor", "ExtractDiag", "Split"}
REARRANGING |= {"JoinDims", "SplitDims", "Repeat"}
NEUTRAL = {"add": 0.0, "mul": 1.0, "max": -np.inf, "min": np.inf}


@np.errstate(all="ignore")
def compile_lanes(
    inputs: list[Any], shapes: list[tuple[int, ...]], outputs: list[Any], held: int = 0
) -> Program:
    """Return the map from the inputs to the outputs, each raveled and joined.

    The last `held` numbers of the inputs are no part of a point, but are given to `holding`.
    """
    tracer = _Tracer()
    loops = tracer.loops
    given = [loops.at(loops.allocate(prod(shape)).reshape(shape)) for shape in shapes]
    size = loops.size - held
    results = [loops.slots(one).ravel() for one in tracer.run(inputs, outputs, given)]
    return Program(loops, size, np.concatenate(results))


def _performed(node: Any, arrays: Sequence[Any]) -> list[Any]:
    from pytensor.scalar import ScalarType

    scalars = [isinstance(one.type, ScalarType) for one in node.inputs]
    given = [one[()] if is_scalar else one for one, is_scalar in zip(arrays, scalars, strict=True)]
    results: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, given, results)
    return [np.asarray(result) for (result,) in results]


class _Tracer:
    def __init__(self) -> None:
        self.loops, self._traced = Loops(), 0
        self._orders: dict[tuple[Any, ...], list[Any]] = {}

    def run(
        self, inputs: Sequence[Any], outputs: Sequence[Any], given: Sequence[Array]
    ) -> list[Array]:
        from pytensor.graph.traversal import toposort

        known = dict(zip(inputs, given, strict=True))

        def value(variable: Any) -> Array:
            if variable in known:
                return known[variable]
            if not hasattr(variable, "data"):
                raise Unsupported("a shared variable")
            return np.asarray(variable.data)

        if (key := tuple(outputs)) not in self._orders:
            self._orders[key] = list(toposort(outputs, blockers=inputs))
        for node in self._orders[key]:
            self._traced += 1
            if self._traced > MAX_TRACED:
                raise Unsupported("too long a scan")
            results = self._apply(node, [value(one) for one in node.inputs])
            results = results if isinstance(results, list) else [results]
            known.update(zip(node.outputs, results, strict=True))
        return [value(one) for one in outputs]

    def _apply(self, node: Any, arrays: list[Any]) -> Any:
        from pytensor.compile.builders import OpFromGraph
        from pytensor.tensor.elemwise import CAReduce

        op, loops, name = node.op, self.loops, type(node.op).__name__
        varying = [isinstance(one, Varying) for one in arrays]
        if isinstance(op, OpFromGraph):
            return self.run(op.inner_inputs, op.inner_outputs, arrays)
        if name == "Scan":
            return self._scan(op, arrays)
        if name == "Blockwise":
            return self._blockwise(node, arrays)
        if name == "AllocEmpty":
            return np.zeros([int(size) for size in arrays], op.dtype)
        if not any(varying):
            return _performed(node, arrays)
        first = arrays[0]
        if name in UNCHANGED or (name in ("Assert", "CheckAndRaise") and not any(varying[1:])):
            return first
        if name in REARRANGING and not any(varying[1:]):
            order = np.arange(prod(first.shape)).reshape(first.shape)
            orders = _performed(node, [order, *arrays[1:]])
            return [loops.moved(lambda _, moved=one: moved, first) for one in orders]  # type: ignore[misc]
        if isinstance(op, CAReduce) and (combine := FOLDED.get(type(op.scalar_op).__name__)):
            axes = tuple(range(len(first.shape))) if op.axis is None else op.axis
            first = loops.apply("ne", first, 0) if name in ("All", "Any") else first
            return loops.reduce(combine, NEUTRAL[combine], first, axes)
        match name:
            case "Elemwise" if len(node.outputs) == 1:
                return elementwise(loops, op.scalar_op, node.outputs[0].dtype, arrays)
            case "CheckParameterValue":  # as PyMC compiles it
                for condition in arrays[1:]:
                    first = loops.apply("select", condition, first, -np.inf)
                return first
            case "Shape":
                return np.array(first.shape, np.int64)
            case "Shape_i":
                return np.array(first.shape[op.i], np.int64)
            case "Alloc" if not any(varying[1:]):
                return loops.moved(
                    partial(np.broadcast_to, shape=tuple(map(int, arrays[1:]))), first
                )
            case "MakeVector":
                return algebra.stacked(loops, arrays)
            case "Join":
                return loops.at(np.concatenate([loops.slots(one) for one in arrays], op.axis))
            case "IncSubtensor" | "AdvancedIncSubtensor" if not any(varying[2:]):
                return self._updated(op, *arrays)
            case "CumOp":
                turned = partial(loops.moved, partial(np.swapaxes, axis1=0, axis2=op.axis))
                return turned(algebra.cumulative(loops, op.mode, turned(first)))
        return self._linear_algebra(op, arrays)

    def _linear_algebra(self, op: Any, arrays: list[Array]) -> Array:
        loops, first, last = self.loops, arrays[0], arrays[-1]
        transposed = partial(loops.moved, np.transpose)
        match type(op).__name__:
            case "Dot":
                return algebra.dot(loops, first, last)
            case "Cholesky" if op.lower:
                return algebra.cholesky(loops, first)
            case "SolveTriangular" if not op.unit_diagonal:
                return algebra.solve_triangular(loops, first, last, op.lower)
            case "CholeskySolve":
                lower = first if op.lower else transposed(first)
                halfway = algebra.solve_triangular(loops, lower, last, True)
                return algebra.solve_triangular(loops, transposed(lower), halfway, False)
        raise Unsupported(str(op))

    def _updated(self, op: Any, array: Array, change: Array, *indices: Any) -> Array:
        from pytensor.tensor.subtensor import unflatten_index_variables

        loops, index = self.loops, tuple(unflatten_index_variables(indices, op.idx_list))
        slots = loops.slots(array).flatten()
        places = np.asarray(np.arange(len(slots)).reshape(array.shape)[index])
        change = loops.moved(partial(np.broadcast_to, shape=places.shape), change)
        touched, owners = np.unique(places.ravel(), return_inverse=True)
        if op.set_instead_of_inc:
            slots[places] = loops.slots(change)
        elif len(touched) == places.size or getattr(op, "ignore_duplicates", False):
            if isinstance(array, Varying) or array[index].any():
                change = loops.apply("add", part(loops, array, index), change)
            slots[places] = loops.slots(change)
        else:
            totals = loops.allocate(len(touched))
            loops.write(loops.at(slots[touched]), totals)
            loops.write(change, totals[owners], "add")
            slots[touched] = totals
        return loops.at(slots.reshape(array.shape))

    def _stacked(self, arrays: list[Array]) -> Array:
        is_known = not any(isinstance(one, Varying) for one in arrays)
        return np.array(arrays) if is_known else algebra.stacked(self.loops, arrays)

    def _blockwise(self, node: Any, arrays: list[Array]) -> list[Array]:
        loops, depth = self.loops, node.op.batch_ndim(node)
        batch = np.broadcast_shapes(*(one.shape[:depth] for one in arrays))
        self._traced += prod(batch)
        core, results = node.op._create_dummy_core_node(node.inputs), []
        for index in np.ndindex(batch):
            own = [part(loops, one, tuple(np.mod(index, one.shape[:depth]))) for one in arrays]
            result = self._apply(core, own)
            results.append(result if isinstance(result, list) else [result])
        return [
            loops.moved(lambda rows: rows.reshape(batch + rows.shape[1:]), self._stacked(list(one)))
            for one in zip(*results, strict=True)
        ]

    def _scan(self, op: Any, arrays: list[Any]) -> list[Array]:
        """Unroll it. A recurrence is a list of rows, read at its taps and written at others."""
        info, loops, steps = op.info, self.loops, arrays[0]
        if info.as_while or isinstance(steps, Varying):
            raise Unsupported("a scan of unknown length")
        if int(steps) * len(op.fgraph.apply_nodes) > MAX_TRACED:
            raise Unsupported("too long a scan")

        def rows(array: Array) -> list[Array]:
            if isinstance(array, Varying):
                return [loops.at(row) for row in loops.slots(array)]
            return [np.asarray(row) for row in array]

        reads = [*info.mit_mot_in_slices, *info.mit_sot_in_slices, *info.sit_sot_in_slices]
        writes = [
            *info.mit_mot_out_slices,
            *[(0,)] * (len(reads) - info.n_mit_mot + info.n_nit_sot),
        ]
        sequences = [rows(one) for one in op.outer_seqs(arrays)]
        recurrences = [*op.outer_mitmot(arrays), *op.outer_mitsot(arrays), *op.outer_sitsot(arrays)]
        buffers = [rows(one) for one in recurrences]
        buffers += [[np.zeros(0)] * int(length) for length in op.outer_nitsot(arrays)]
        origins = [-min(taps) for taps in reads] + [0] * info.n_nit_sot
        carried = list(op.outer_untraced_sit_sot(arrays))
        if any(len(kept) < origin + steps for kept, origin in zip(buffers, origins, strict=True)):
            raise Unsupported("a scan that keeps only its last steps")
        for step in range(int(steps)):
            given = [sequence[step] for sequence in sequences]
            for kept, origin, taps in zip(buffers, origins, reads, strict=False):
                given += [kept[origin + step + tap] for tap in taps]
            given += [*carried, *op.outer_non_seqs(arrays)]
            results = (
                loops.at(loops.slots(one)) if isinstance(one, Varying) else one
                for one in self.run(op.inner_inputs, op.inner_outputs, given)
            )
            for kept, origin, taps in zip(buffers, origins, writes, strict=True):
                for tap in taps:
                    kept[origin + step + tap] = next(results)
            carried = list(results)
        return [*map(self._stacked, buffers), *carried]
