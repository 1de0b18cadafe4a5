from io import StringIO

import numpy as np
import pandas as pd
import pytest

from harness.errors import InputError
from harness.problems.discrete.model import markov_network
from harness.problems.formats.cases import PANDAS_MISSING, read_cases
from harness.problems.formats.tables import read_sheet

STATES = {
    "rain": ("true", "false"),
    "dose": ("01", "02"),
    "kind": ("NA", "None", "some"),
    "code": ("1", "1.0"),
    "smoker": ("yes", "no"),
}
CLEAN = "rain,dose\ntrue,02\n,01\nfalse,\n"
CODED = [[0, 1], [-1, 0], [1, -1]]


def model_of(states):
    return markov_network("m", list(states), list(states.values()), [], [])


@pytest.fixture
def read(tmp_path):
    def call(text, states=STATES):
        (tmp_path / "cases.csv").write_bytes(text.encode())
        return read_cases(tmp_path / "cases.csv", model_of(states))

    return call


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (CLEAN, ""),
        (CLEAN.replace(",", ";"), ""),
        (CLEAN.replace(",", "\t"), ""),
        (CLEAN.replace(",", " , "), ""),
        ("\ufeff" + CLEAN.replace("\n", ",,\r\n") + "\r\n\r\n", ""),
        ("Dose,RAIN\n2,TRUE\n1.0,\n,FALSE", ""),
        ("rain,dose\ntrue,'02\n,'01\nfalse,\n", ""),
        ("rain;dose\ntrue;2,0\n;1,00\nfalse;\n", ""),
        ("rain\n\n" + CLEAN, "skipped 1 row above"),
        (CLEAN.replace("\n,", "\n\n,"), "skipped 1 empty line"),
        (",rain,dose\n1,true,02\n2,,01\n1,false,\n", "no variable: 'column 1'"),
        ("Patient ID,rain,dose\n1,true,02\n1,,01\n1,false,\n", "no variable: 'Patient ID'"),
        ('rain,dose,remark\ntrue,02,"a,\nb"\n,01,\nfalse,,\n', "no variable: 'remark'"),
        ("rain,dose\ntrue,02\n?,01\nfalse,NA\n", "took '?' and 'NA' as unobserved"),
    ],
)
def test_files_as_people_save_them(read, text, note):
    table = read(text)
    assert (table.states[:, :2].tolist(), table.faults) == (CODED, ())
    assert note in " ".join(table.notes)
    assert bool(note) == bool(table.notes)


def test_a_state_s_own_name_comes_before_any_other_meaning(read):
    table = read("kind,code,rain\nNA,1.0,NA\nNone,1,\n")
    assert table.states[:, [2, 3, 0]].tolist() == [[0, 1, -1], [1, 0, -1]]
    assert "'NA' is a state of 'kind'" in table.notes[-1]
    assert "a spreadsheet saves alike" in read("code\n1\n1\n").notes[0]
    assert read("rain\nrain\n", {"rain": ("dry", "rain")}).states.tolist() == [[1]]


def test_blank_cases_keep_their_places(read):
    assert read("rain,dose\n,\ntrue,\n,\n").states[:, 0].tolist() == [-1, 0, -1]
    single = read('rain\n\ntrue\n""\nfalse\n\n')
    assert single.states[:, 0].tolist() == [-1, 0, -1, 1]
    assert "skipped 1 empty line at the end" in single.notes[0]


def test_a_row_of_data_is_not_taken_for_a_header_of_numbers(read):
    table = read("id,2\n0,1\n1,0\n", dict.fromkeys("012", ("0", "1")))
    assert table.states.tolist() == [[-1, -1, 1], [-1, -1, 0]]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("ture,01", "no state 'ture'. Did you mean 'true'?"),
        ("None,01", "no state 'None'"),
        ("true", "has 1 cell, and the header 2"),
        ("true,01,02", "has 3 cells"),
        ("rain,dose", "repeats the header"),
    ],
)
def test_a_faulty_row_is_named_and_the_others_are_kept(read, row, cause):
    table = read(f"Title\n{CLEAN}{row}\ntrue,01\n")
    assert table.states[:, :2].tolist() == [*CODED, [-1, -1], [0, 0]]
    (fault,) = table.faults
    assert str(fault).startswith("row 6 (case 3): ")
    assert cause in fault.cause


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rain,Rain\ntrue,true\n", "two columns are named 'rain'"),
        ("rain,rain.1\ntrue,true\n", "two columns are named 'rain'"),
        ("rain,smokr\ntrue,Y\n", "Did you mean 'smoker'"),
        ("rain,tobacco\ntrue,yes\n", "no variable 'tobacco'"),
        ("true,02\nfalse,01\n", "no column is named for a variable"),
        ("true,02\n" + CLEAN, "row 1: this looks like data"),
        ("rain,dose\n", "no rows"),
        ("\n", "empty"),
    ],
)
def test_a_faulty_table_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_frame_is_read_however_pandas_typed_it():
    frame = pd.read_csv(StringIO(CLEAN))
    assert frame["dose"].tolist()[0] == 2.0
    for given in (frame, frame.convert_dtypes(), frame.astype("category"), frame.set_index("rain")):
        assert read_cases(given, model_of(STATES)).states[:, :2].tolist() == CODED


def test_what_pandas_has_made_ambiguous_is_not_guessed():
    model, text = model_of(STATES), "kind,rain\nNone,true\nsome,\n,false\n"
    with pytest.raises(InputError, match="keep_default_na=False"):
        read_cases(pd.read_csv(StringIO(text)), model)
    kept = pd.read_csv(StringIO(text), dtype=str, keep_default_na=False)
    for given in (kept, kept.replace("", np.nan)):
        assert read_cases(given, model).states[:, 2].tolist() == [1, 2, -1]
    (fault,) = read_cases(pd.DataFrame({"code": [1.0]}, index=["first"]), model).faults
    assert str(fault) == "row first (case 0): 1.0 could be '1' or '1.0' of 'code'."
    assert pd.read_csv(StringIO("\n".join(["a", *PANDAS_MISSING])))["a"].isna().all()


@pytest.mark.parametrize(
    ("text", "header"),
    [("Flow, by year\nyear;flow\n1;2,5\n2;3,5\n", ["year", "flow"]), ("y\n1\n\n2\n", ["y"])],
)
def test_with_no_names_to_go_by_the_header_is_found_by_its_width(tmp_path, text, header):
    (tmp_path / "series.csv").write_text(text)
    assert read_sheet(tmp_path / "series.csv").header.cells == header
