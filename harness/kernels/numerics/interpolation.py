"""The interpolative decomposition: a matrix as combinations of a few of its own rows.

A singular value decomposition is accurate only beside the largest entry. Gaussian elimination errs
in each entry only beside the terms that made it, so entries of e⁻¹⁰⁰ keep their digits.
"""

import numpy as np

from harness.estimate import Floats, Integers
from harness.kernels.compiler import kernel

CANCELLED = 1e-13  # what is left of a difference, beside its terms, when it is only rounding
TINY = 1e-200  # beside the largest entry; its product with a table's entry is still a normal double
BALANCING_SWEEPS = 3  # pivots need only the order of magnitude


@kernel
def rescaled(array: Floats) -> tuple[Floats, float]:
    """Return a flat array over its largest entry, and the log of that.

    An entry that is about to underflow is held at TINY. Should it come to matter after all, two
    computations will then disagree, where they would else both have lost it.
    """
    largest, scaled = 0.0, np.zeros(len(array))
    for value in array:
        largest = max(largest, abs(value))
    for i, value in enumerate(array):
        if value != 0:
            scaled[i] = np.copysign(max(abs(value) / largest, TINY), value)
    return scaled, np.log(largest) if largest else 0.0


@kernel(fastmath={"reassoc", "nsz", "contract"})
def balance(matrix: Floats, environment: Floats) -> tuple[Floats, Floats]:
    """Return scales for the rows and the columns, which the environment's are to be divided by.

    They leave the two matrices' inner product as it is, and make the product of their norms least.
    An error that is small beside the scaled matrix is then small beside that inner product.
    """
    rows, columns = matrix.shape
    row_scales, column_scales = np.ones(rows), np.ones(columns)
    for _ in range(BALANCING_SWEEPS):
        ours, theirs, inverses = np.full(columns, TINY), np.full(columns, TINY), 1 / column_scales
        for i in range(rows):
            our_row = their_row = TINY
            for j in range(columns):
                our_row += abs(matrix[i, j]) * column_scales[j]
                their_row += abs(environment[i, j]) * inverses[j]
            row_scales[i] = scale = np.sqrt(their_row) / np.sqrt(our_row)
            for j in range(columns):
                ours[j] += abs(matrix[i, j]) * scale
                theirs[j] += abs(environment[i, j]) * (1 / scale)
        column_scales = np.sqrt(theirs) / np.sqrt(ours)
    return row_scales, column_scales


@kernel(fastmath={"nnan", "nsz", "reassoc", "contract"})
def interpolate(
    matrix: Floats, row_scales: Floats, column_scales: Floats, rank: int
) -> tuple[Floats, Integers, bool]:
    """Return a basis and rows with `matrix ≈ basis @ matrix[rows]`, and whether that is exact.

    Gauss-Jordan elimination, with complete pivoting on the scaled matrix. After k pivots, the first
    k columns of the work hold the basis, and the others the residual.
    """
    rows, columns = matrix.shape
    work, terms, scales = matrix.copy(), np.abs(matrix), column_scales.copy()
    is_chosen, chosen = np.zeros(rows, np.bool_), np.zeros(rows, np.int64)
    k = 0
    while True:
        row, best = -1, 0.0
        for i in range(rows):
            if not is_chosen[i]:
                largest = _largest(work[i, k:], scales[k:])
                if largest > 0 and (row < 0 or largest * row_scales[i] > best):
                    row, best = i, largest * row_scales[i]
        if row < 0 or k == rank:
            break
        column, best = k, 0.0
        for j in range(k, columns):
            if abs(work[row, j]) * scales[j] > best:
                column, best = j, abs(work[row, j]) * scales[j]
        is_chosen[row], chosen[k], scales[column] = True, row, scales[k]
        pivot, pivot_row = work[row, column], work[row].copy()
        pivot_row[column] = pivot_row[k]
        for i in range(rows):
            if not is_chosen[i]:
                multiple = work[i, column] / pivot
                work[i, column], terms[i, column] = work[i, k], terms[i, k]
                if multiple != 0:
                    _subtract(work[i], terms[i], multiple, pivot_row)
                work[i, k], terms[i, k] = multiple, abs(multiple)
        k += 1
    basis = np.zeros((rows, max(k, 1)))  # a matrix of zeros keeps one row, so that shapes hold
    for i in range(rows):
        if not is_chosen[i]:
            for j in range(k):
                basis[i, j] = work[i, j]
    for j in range(k):
        basis[chosen[j], j] = 1.0
    return basis, chosen[: max(k, 1)], row < 0


@kernel(_nrt=False, fastmath=True)
def _largest(values: Floats, scales: Floats) -> float:
    largest = 0.0
    for j in range(len(values)):
        size = abs(values[j]) * scales[j]
        largest = size if size > largest else largest
    return largest


@kernel(_nrt=False, fastmath={"nnan", "nsz", "contract"})
def _subtract(values: Floats, terms: Floats, multiple: float, other: Floats) -> None:
    """Rounding left in a large entry would be taken for a pivot before a true small entry."""
    for j in range(len(values)):
        term = multiple * other[j]
        left, size = values[j] - term, terms[j] + abs(term)
        values[j], terms[j] = (left if abs(left) > CANCELLED * size else 0.0), size
