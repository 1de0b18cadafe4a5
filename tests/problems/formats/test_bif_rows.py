"""A table's rows are read at once where they are plain, and that must hide no fault."""

from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose

from harness.errors import InputError
from harness.problems.formats.bif import read_bif

HEAD = """network n {}
variable a { type discrete [2] {x, y}; } variable b { type discrete [2] {y, x}; }
variable c { type discrete [2] {u, v}; }
probability (a) { table 0.5, 0.5; } probability (b) { table 0.5, 0.5; }
probability (c | a, b) {
"""
ROWS = ["(x, y) 0.1, 0.9;", "(x, x) 0.2, 0.8;", "(y, y) 0.3, 0.7;", "(y, x) 0.4, 0.6;"]


def table_from(tmp_path, rows):
    (path := tmp_path / "n.bif").write_text(HEAD + "\n".join(rows) + "}")
    return np.exp(read_bif(path).factors.log_table_of(2))


@pytest.mark.parametrize("separator", [", ", ",", " ", " , "])
def test_rows_are_placed_by_their_labels_in_any_order(tmp_path, separator):
    for rows in permutations(row.replace(", ", separator) for row in ROWS):
        assert_allclose(table_from(tmp_path, rows)[..., 0], [[0.1, 0.2], [0.3, 0.4]])


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("(x, y) 0.1;", "(x, x) 0.9, 0.2, 0.8;", "line 6: 'c' needs 2 numbers here, and has 1"),
        ("(x, y) 0.1, 0.9, nan, 0.2;", "(x, x) ;", "line 6: 'c' needs 2 numbers here, and has 4"),
        ("(x, y) 0.1, 0.9;", "(x, y) 0.2, 0.8;", "line 7: this row of 'c' is given twice"),
        ("(x, y) 0.1, 0.9;", "(x, x) 0.2, O.8;", "line 7: 'O.8' is not a number"),
    ],
)
def test_faults_that_keep_the_count_of_numbers_are_found(tmp_path, first, second, message):
    with pytest.raises(InputError, match=message):
        table_from(tmp_path, [first, second, *ROWS[2:]])
