import pandas as pd
import pytest

from harness.errors import InputError
from harness.problems.formats.data import frame_data, read_data
from harness.problems.formats.edges import read_edges

CLEAN = "a,b\nNA,01\nNone,1\nNA,1\n"
STATES = [["NA", "None"], ["01", "1"]]


def saved(tmp_path, text, name="data.csv"):
    (tmp_path / name).write_bytes(text.encode())
    return tmp_path / name


@pytest.mark.parametrize("states", [STATES, None])
@pytest.mark.parametrize(
    ("text", "note"),
    [
        (CLEAN, ""),
        (CLEAN.replace(",", ";"), ""),
        (CLEAN.replace(",", "\t"), ""),
        (CLEAN.replace(",", " , "), ""),
        (CLEAN.replace("\n", ",\r\n"), ""),
        ("\ufeff" + CLEAN.strip(), ""),
        ('B,A\n"01","NA"\n1,None\n1,NA\n', ""),
        (CLEAN.replace("\nNone", "\n\n,\nNone"), "skipped 2 empty rows"),
        ("Survey; 2026, spring\n\n" + CLEAN, "skipped 1 row above the header"),
        ("id,a,b\n1,NA,01\n2,None,1\n,NA,1\n", "lacks: 'id'"),
    ],
)
def test_files_as_people_save_them(tmp_path, text, note, states):
    table = read_data(saved(tmp_path, text), ["a", "b"], states)
    assert table.states == STATES
    assert table.columns.tolist() == [[0, 1, 0], [0, 1, 1]]
    assert note in " ".join(table.notes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "NA,\n", "row 5: the cell of 'b' is empty"),
        ("Title\n" + CLEAN + "Nonne,1\n", "row 6: variable 'a' has no state 'Nonne'. Did you mean"),
        (CLEAN.replace("b", "bb"), "row 1: the header has no column 'b'"),
        ("a,b,a\nNA,1,NA\n", "two columns are named 'a'"),
        (CLEAN + "NA\n", "row 5 has 1 cell, and the header 2"),
        (CLEAN + "NA,1,1\n", "row 5 has 3 cells"),
        (CLEAN + CLEAN, "row 5 repeats the header"),
        ("NA,1\n" + CLEAN, "row 1: this looks like data"),
        ('a,b,c\nNA,1,"x\nNA,1,y\n', "row 2: a quotation mark is never closed"),
        ("a,b\n", "no rows"),
        ("\n", "empty"),
    ],
)
def test_a_fault_is_named_with_its_row(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_data(saved(tmp_path, text), ["a", "b"], STATES)


def test_a_row_of_totals_does_not_become_states(tmp_path):
    path = saved(tmp_path, "a,b\n" + "0,1\n1,0\n" * 15 + "15,15\n")
    with pytest.raises(InputError, match=r"row 32: .* units or totals"):
        read_data(path, ["a", "b"], None)


def test_found_states_are_sorted_and_doubtful_ones_are_noted(tmp_path):
    table = read_data(saved(tmp_path, "a,b\n10,yes\n9,Yes\n9,NA\n"), ["a", "b"], None)
    assert table.states == [["9", "10"], ["NA", "Yes", "yes"]]
    assert ["missing value" in table.notes[0], "different states" in table.notes[1]] == [True] * 2


def test_a_frame_is_read_as_text_and_its_missing_cells_are_refused(tmp_path):
    path = saved(tmp_path, CLEAN)
    frame = pd.read_csv(path, dtype=str, keep_default_na=False)
    assert frame_data(frame, ["b", "a"], None).columns.tolist() == [[0, 1, 1], [0, 1, 0]]
    with pytest.raises(InputError, match="row 0: the cell of 'a' is missing"):
        frame_data(pd.read_csv(path), ["a", "b"], None)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("edges.txt", "# a chain\na b\n\nb   01\n"),
        ("edges.txt", "a -- b\nb -- 01"),
        ("edges.edgelist", "a b {}\nb 01 {'weight': 2, 'x': 1}\n"),
        ("edges.csv", '\ufeff"from","to"\r\na, b\r\nb,01\r\n'),
        ("edges.csv", "a;b\nb;01\n;\n"),
        ("edges.json", '[["a", "b"], ["b", "01"]]'),
        ("edges.yaml", "edges:\n- [a, b]\n- [b, 01]\n"),
    ],
)
def test_edge_lists(tmp_path, name, text):
    assert read_edges(saved(tmp_path, text, name)) == [["a", "b"], ["b", "01"]]


@pytest.mark.parametrize(
    ("text", "message"), [("[]", "no edges"), ("[[a, a]]", "itself"), ("[a, b]", "is no edge")]
)
def test_bad_edge_lists(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_edges(saved(tmp_path, text, "edges.yaml"))


def one_column(tmp_path, cells):
    (path := tmp_path / "dose.csv").write_text("\n".join(["dose", *cells]), encoding="utf-8")
    return read_data(path, ["dose"], None)


def test_numbers_are_sorted_by_value_however_they_are_written(tmp_path):
    table = one_column(tmp_path, ["1.5E+03", "2", ".7", "5E-01"])
    assert (table.states, table.notes) == ([["5E-01", ".7", "2", "1.5E+03"]], [])


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["0.5", "2", "０．５"], "has both"),
        (["high", "low", "high."], "has both"),
        (["a b", "a a", "a\u200b  b"], "has both"),
        (["low", "high", "#DIV/0!"], "not as a missing value"),
        (["1", "2", "about 2"], "whose others are numbers"),
    ],
)
def test_a_stray_cell_that_becomes_a_state_is_pointed_out(tmp_path, cells, words):
    (note,) = one_column(tmp_path, cells).notes
    assert words in note
