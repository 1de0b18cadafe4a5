"""Linear algebra on lanes. Large matrices that depend on the point are left to LAPACK."""

from math import prod

import numpy as np

from harness.problems.continuous.lanes.loops import MAX_UNROLLED, Array, Loops, Unsupported, Varying
from harness.problems.continuous.lanes.scalars import divide

MAX_FACTORISED = 48  # rows: beyond it the matrices of all the lanes leave the cache


def part(loops: Loops, array: Array, index: object) -> Array:
    return loops.moved(lambda entries: entries[index], array)


def stacked(loops: Loops, arrays: list[Array]) -> Array:
    return loops.at(np.stack([loops.slots(one) for one in arrays]))


def dot(loops: Loops, left: Array, right: Array) -> Array:
    shape, inner = left.shape[:-1] + right.shape[1:], right.shape[0]
    left = loops.moved(lambda entries: entries.reshape(-1, inner), left)
    right = loops.moved(lambda entries: entries.reshape(inner, -1), right)
    if inner <= MAX_UNROLLED:
        total = None
        for at in range(inner):
            term = loops.apply("mul", part(loops, left, np.s_[:, [at]]), part(loops, right, [at]))
            total = term if total is None else loops.apply("add", total, term)
    elif not isinstance(left, Varying) and len(left) > MAX_UNROLLED:
        total = loops.at(np.array([loops.product(left, one) for one in loops.slots(right).T]).T)
    elif not isinstance(right, Varying) and len(right.T) > MAX_UNROLLED:
        total = loops.at([loops.product(right.T, one) for one in loops.slots(left)])
    elif prod(shape) <= MAX_UNROLLED:  # each is a sum over the rows of data, and joins their loop
        pairs = np.ndindex(left.shape[0], right.shape[1])
        terms = [
            loops.apply("mul", part(loops, left, row), part(loops, right, np.s_[:, column]))
            for row, column in pairs
        ]
        total = stacked(loops, [loops.reduce("add", 0.0, one, (0,)) for one in terms])
    else:
        columns = loops.moved(lambda entries: entries.T[:, :, None], left)
        products = loops.apply("mul", columns, part(loops, right, np.s_[:, None]))
        total = loops.reduce("add", 0.0, products, (0,))
    assert total is not None
    return loops.moved(lambda entries: entries.reshape(shape), total)


def _require_small(matrix: Array) -> int:
    if matrix.shape[0] > MAX_FACTORISED:
        raise Unsupported("a large matrix that depends on the point")
    return matrix.shape[0]


def cholesky(loops: Loops, rest: Array) -> Array:
    """Return the lower factor, which has NaN in it if the matrix is not positive definite."""
    size = _require_small(rest)
    factor = loops.slots(np.zeros((size, size)))
    for at in range(size):
        root = loops.apply("sqrt", part(loops, rest, np.s_[:1, 0]))
        column = divide(loops, part(loops, rest, np.s_[:, 0]), root)
        factor[at:, at] = loops.slots(column)
        outer = loops.apply(
            "mul", part(loops, column, np.s_[1:, None]), part(loops, column, np.s_[1:])
        )
        rest = loops.apply("sub", part(loops, rest, np.s_[1:, 1:]), outer)
    return loops.at(factor)


def solve_triangular(loops: Loops, matrix: Array, rest: Array, is_lower: bool) -> Array:
    if not isinstance(matrix, Varying):
        return dot(loops, np.linalg.inv(np.tril(matrix) if is_lower else np.triu(matrix)), rest)
    if not is_lower:
        matrix, rest = part(loops, matrix, np.s_[::-1, ::-1]), part(loops, rest, np.s_[::-1])
        return part(loops, solve_triangular(loops, matrix, rest, True), np.s_[::-1])
    solved, spread = [], (None,) * (len(rest.shape) - 1)
    for at in range(_require_small(matrix)):
        solved.append(divide(loops, part(loops, rest, 0), part(loops, matrix, (at, at))))
        known = loops.apply("mul", part(loops, matrix, (np.s_[at + 1 :], at, *spread)), solved[-1])
        rest = loops.apply("sub", part(loops, rest, np.s_[1:]), known)
    return stacked(loops, solved)


def cumulative(loops: Loops, op: str, array: Array) -> Array:
    """Along the first axis. The loop reads what its earlier iterations wrote."""
    totals = loops.allocate(prod(array.shape)).reshape(array.shape)
    start = loops.slots(np.full(totals[:1].shape, float(op == "mul")))
    loops.write(loops.apply(op, loops.at(np.concatenate((start, totals[:-1]))), array), totals)
    return loops.at(totals)
