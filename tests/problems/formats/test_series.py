import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import harness
from harness.errors import InputError
from harness.problems.load import load_problem

VALUES = [1120.5, np.nan, -3.25, 7.0]
MODEL = """
import numpy as np
model = {
    "first_state": lambda rng, count: rng.normal(size=count),
    "transition": lambda rng, states, step: rng.normal(states),
    "observation_log_density": lambda seen, states, step:
        -0.5 * np.nansum((np.atleast_1d(seen) - states[:, None]) ** 2, axis=1),
}
"""


def load(folder, text, model="local-level", **parameters):
    (path := folder / "series.csv").write_text(text, newline="")
    return load_problem(model, evidence_file=path, parameters=parameters, folder=folder)


@pytest.mark.parametrize(
    "text",
    [
        "1120.5\n\n-3.25\n7\n",
        "flow\r\n1120.5\r\nNA\r\n−3.25\r\n7\r\n\r\n",
        'The river\n\nflow\n1120.5\n""\n-3.25\n7',
        "flow\n1120,5\n\n-3,25\n7\n",
        "1120,5\n\n-3,25\n7\n",
        ",0\n0,1120.5\n1,\n2,-3.25\n3,7.0\n",
        "1871,1120.5\n1872,\n1873,-3.25\n1874,7\n",
        "The river\n1871,1120.5\n1872,\n1873,-3.25\n1874,7\n",
        'The river,\nyear,flow\n1871,"1,120.5"\n1872,#N/A\n,\n\n1873,-3.25\n1874,7\n',
        "\ufeffDatum;Abfluss\n30.01.2024;1.120,5\n31.01.2024;\n01.02.2024;-3,25\n02.02.2024;7\n",
        "flow\twhen\tnote\n1120.5\t2024-01\t\n\t2024-02\tice\n-3.25\t2024-03\t\n7\t2024-04\t\n",
        "year,month,flow,\n2023,11,1120.5,\n2023,12,,\n2024,1,-3.25,\n2024,2,7,\n",
        "date,time,y\n20240131,22:00,1120.5\n20240131,23:00,\n20240201,0:00,-3.25\n20240201,1:00,7",
        "Jan,1120.5\nFeb,\nMar,-3.25\nApr,7\n",
    ],
)
def test_a_series_is_read_however_it_was_saved(tmp_path, text):
    assert_array_equal(load(tmp_path, text).model.observations, VALUES)


@pytest.mark.parametrize(
    "text",
    [
        "flow\n\n2.5\n",
        "NA\n2.5\n",
        "date,flow\n2024-01-01,\n2024-01-02,2.5\n",
        "m,y\nJan,\nFeb,2.5\n",
    ],
)
def test_a_first_observation_may_be_missing(tmp_path, text):
    assert_array_equal(load(tmp_path, text).model.observations, [np.nan, 2.5])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("flow,rain\n1.5,2\n2.5,9\n", "Choose from 'flow' and 'rain', with `--param column=NAME`"),
        ("12,5\n3,25\n7,5\n", "decimal commas"),
        ("year,flow\n1873,1\n1872,2.5\n1871,3\n", "row 3: '1872' follows '1873'"),
        ("date,flow\n2024-01-02,1\n2024-01-01,5\n", "earliest first"),
        ("year,flow\n1871,1\n1872,5\n1873,2\nTotal,8\n", "row 5.*a total"),
        ("year,flow\n1871,1,5\n1872,2,5\n", "row 2.*3 cells.*decimal commas"),
        ('flow\n"1,120"\n963\n', "thousands separator"),
        ("year;flow\n1871;1.120\n1872;963\n", "thousands separator"),
        ("flow\n1l20\n963\n12\n", "row 2, column 'flow': '1l20' is not a plain number"),
        ("flow\n1\nice\n12\n", "row 3.*'ice'"),
        ("year,flow\n1871,ice\n1872,dry\n1873,ice\n", "none of the columns 'year' and 'flow'"),
        ("year,flow\n1871,\n1872,\n1873,\n", "none of the columns"),
        ("flow\nabout 12\n3\n4\n", "row 2.*'about 12'"),
        ("y\n1,5\n2,7\n3,1\n", "an index and an observation, or one number"),
        (",date,y\n0,2024-01-03,1.5\n1,2024-01-02,7\n2,2024-01-01,2\n", "earliest first"),
        ("year,month,y\n2024,3,1.5\n2024,2,3\n2024,1,9\n", "earliest first"),
        ("inf\n3\n4\n", "row 1.*'inf'"),
        ("flow\n\n1\n\n2\n\n3\n", "every second line"),
        ("0\n1.5\n2.5\n", "may be a header"),
        ("flow\n", "no column of numbers"),
        ("", "empty"),
    ],
)
def test_what_could_be_misread_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)


def test_a_gap_in_the_times_is_told(tmp_path, caplog):
    load(tmp_path, "year,flow\n1871,1\n1872,5\n1873,2\n1876,8\n")
    assert "'1876' follows '1873'" in caplog.text


def test_columns_are_chosen_by_name_or_number(tmp_path):
    text = "year,flow,rain\n1871,1.5,2\n1872,,9\n"
    (tmp_path / "mine.py").write_text(MODEL)
    assert_array_equal(load(tmp_path, text, column="Rain").model.observations, [2, 9])
    assert_array_equal(load(tmp_path, text, column=3).model.observations, [2, 9])
    both = load(tmp_path, text, "mine.py:model", column=["rain", "flow"])
    assert_array_equal(both.model.observations, [[2, 1.5], [9, np.nan]])
    with pytest.raises(InputError, match="has no `observations`"):
        load_problem("mine.py:model", folder=tmp_path)


@pytest.mark.parametrize("model", ["nile", "mine.py:model"])
def test_the_least_edit_makes_another_problem_here_and_in_a_worker(tmp_path, model):
    (tmp_path / "mine.py").write_text(MODEL)
    first, again, edited = (
        load(tmp_path, f"y\n0.5\n{last}\n", model) for last in ("1.5", "1.50", "1.500000000000001")
    )
    assert first.digest == again.digest != edited.digest
    sent = pickle.loads(pickle.dumps(edited.model))
    assert sent.digest == edited.model.digest
    assert_array_equal(sent.observations, edited.model.observations)


def test_a_file_gives_the_answer_that_its_numbers_do(tmp_path):
    (path := tmp_path / "series.csv").write_text("y\n0.5\n\n1.5\n")
    typed = harness.query("local-level", parameters={"observations": [0.5, None, 1.5]})
    assert harness.query("local-level", evidence_file=path).means == typed.means


@pytest.mark.parametrize("text", ["0,\n1,\n2,\n3,\n", "1871;\n1872;\n1873;\n", "1,,\n2,,\n3,,\n"])
def test_an_index_beside_an_empty_column_is_not_taken_for_the_observations(tmp_path, text):
    with pytest.raises(InputError, match="counts the rows, and the next is empty"):
        load(tmp_path, text)
    assert (np.diff(load(tmp_path, text, column=1).model.observations) == 1).all()
