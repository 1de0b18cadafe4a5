"""Summing one cause into a table with a bit for each finding, which says whether it is lit."""

from numba import uint64

from harness.estimate import Floats, Integers
from harness.kernels.compiler import kernel

ROW_BITS = 8  # a few rows of this length stay in the first cache


@kernel(inline="always")
def _fire(cells: Floats, size: int, stride: int, fails: float, fires: float) -> None:
    for block in range(size // (2 * stride)):
        for offset in range(stride):
            dark = uint64(2 * stride * block + offset)
            lit = dark + uint64(stride)
            cells[lit] += fires * cells[dark]
            cells[dark] *= fails


@kernel(fastmath={"contract"}, _nrt=False)
def _fire_link(cells: Floats, size: int, stride: int, fails: float, fires: float) -> None:
    # A short stride is vectorised only if it is a constant.
    if stride == 1:
        _fire(cells, size, 1, fails, fires)
    elif stride == 2:
        _fire(cells, size, 2, fails, fires)
    elif stride == 4:
        _fire(cells, size, 4, fails, fires)
    elif stride == 8:
        _fire(cells, size, 8, fails, fires)
    else:
        for start in range(0, size, 2 * stride):
            dark, lit = cells[start : start + stride], cells[start + stride : start + 2 * stride]
            for i in range(stride):
                lit[i] += fires * dark[i]
                dark[i] *= fails


@kernel(inline="always")
def _bits_in(mask: int) -> int:
    count = 0
    while mask:
        mask, count = mask & (mask - 1), count + 1
    return count


@kernel(fastmath={"contract"}, _nrt=False)
def sum_cause(
    table: Floats, absent: float, present: float, bits: Integers, chances: Floats, scratch: Floats
) -> None:
    """Mix the table with what it becomes when each link may light its bit, in one pass.

    The rows that differ only in those bits are gathered in `scratch`, and changed there.
    """
    length, mask = min(len(table), 1 << ROW_BITS), 0
    for bit in bits:
        mask |= 1 << bit
    mask &= -length
    size = length << _bits_in(mask)
    for base in range(0, len(table), length):
        if base & mask:
            continue
        offset = 0
        for start in range(0, size, length):
            row, copy = table[base + offset : base + offset + length], scratch[start:]
            for i in range(length):
                copy[i] = row[i]
            offset = (offset - mask) & mask  # the next subset of the mask
        for link in range(len(bits)):
            stride = 1 << bits[link]
            if stride >= length:
                stride = length << _bits_in(mask & (stride - 1))
            _fire_link(scratch, size, stride, chances[link, 0], chances[link, 1])
        for start in range(0, size, length):
            row, copy = table[base + offset : base + offset + length], scratch[start:]
            for i in range(length):
                row[i] = absent * row[i] + present * copy[i]
            offset = (offset - mask) & mask


@kernel(_nrt=False)
def close_finding(table: Floats, bit: int, dark: float, lit: float) -> None:
    """Weigh and sum over one bit, into the first half of the table."""
    high = uint64(-(1 << bit))
    for cell in range(len(table) // 2):
        source = uint64(cell) + (uint64(cell) & high)
        table[uint64(cell)] = dark * table[source] + lit * table[source - high]
