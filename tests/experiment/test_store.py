import pickle
import shutil
import sqlite3
from contextlib import closing
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import harness
from harness.estimate import Doubt, Estimate, Trace
from harness.experiment.storage.publishing import opened
from harness.experiment.storage.records import decode, encode
from harness.report.comparison import Comparison
from harness.running.trial import Status, Trial

# Written by version 0.1.0. Never regenerate it: every later version must open it as it is.
FORMAT_1 = Path(__file__).parent / "format-1"


def test_a_record_comes_back_as_it_went_in():
    estimate = Estimate(
        values=np.array([0.1, np.nan]),
        log_evidence=-np.inf,
        exact=np.True_,
        doubts=(Doubt("drift", "line\nbreak é"),),
        trace=Trace(np.arange(6, dtype=np.uint8).reshape(1, 3, 2), np.arange(2)),
        details={"array": [np.int64(1), {"trial": None}]},
    )
    trial = decode(encode(Trial(replicate=2, status=Status.OK, estimate=estimate)))
    assert trial.status is Status.OK
    assert trial.estimate.has_doubt("drift")
    assert_array_equal(trial.estimate.values, estimate.values, strict=True)
    assert_array_equal(trial.estimate.trace.draws, estimate.trace.draws, strict=True)
    for name in ("log_evidence", "exact", "doubts", "details"):
        assert getattr(trial.estimate, name) == getattr(estimate, name)


def test_a_record_that_holds_a_pickle_is_not_loaded():
    np.save(content := BytesIO(), np.array([pickle.loads], object), allow_pickle=True)
    with pytest.raises(ValueError, match="allow_pickle"):
        decode(b'{"array": 0}\n' + content.getvalue())


def test_a_format_1_folder_opens_and_gives_its_numbers(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "old", ignore=shutil.ignore_patterns("*.csv"))
    assert "likelihood-weighting" in harness.write_report(folder).read_text()
    for name, columns in {
        "summary.csv": ["problem", "method", "replicates", "status", "samples", "seconds"],
        "quantities.csv": ["variable", "state", "truth", "mean", "variance"],
    }.items():
        rebuilt, original = (pd.read_csv(where / name)[columns] for where in (folder, FORMAT_1))
        pd.testing.assert_frame_equal(rebuilt, original)


def test_a_format_1_study_and_its_rerun_share_their_problems(tmp_path):
    old = shutil.copytree(FORMAT_1, tmp_path / "old")
    harness.run(old / "config.yaml", out=tmp_path / "new")
    with opened([old, tmp_path / "new"]) as studies:
        names = [problem.outline.name for problem in Comparison(studies).problems]
    assert names == ["sprinkler", "decoded", "gaussian"]


@pytest.mark.parametrize(("off_the_optimum", "problems"), [("0.99 0.01", 1), ("0.7 0.3", 2)])
def test_beside_a_format_1_study_the_same_optimum_does_not_hide_an_edit(
    tmp_path, off_the_optimum, problems
):
    old = shutil.copytree(FORMAT_1, tmp_path / "old")
    (tmp_path / "sprinkler.net").write_text(
        "".join(
            f'node {name} {{ states = ("true" "false"); }}\n'
            for name in ("Cloudy", "Sprinkler", "Rain", "WetGrass")
        )
        + "potential (Cloudy) { data = (0.5 0.5); }\n"
        + "potential (Sprinkler | Cloudy) { data = (0.1 0.9 0.5 0.5); }\n"
        + "potential (Rain | Cloudy) { data = (0.8 0.2 0.2 0.8); }\n"
        + "potential (WetGrass | Sprinkler Rain) "
        + f"{{ data = ({off_the_optimum} 0.9 0.1 0.9 0.1 0 1); }}\n"
    )
    (tmp_path / "new.yaml").write_text(
        "problems: [{name: decoded, model: sprinkler.net, task: map}]\nmethods: [exact]\n"
    )
    harness.run(tmp_path / "new.yaml", out=tmp_path / "new")
    with opened([old, tmp_path / "new"]) as studies:
        decoded = [p for p in Comparison(studies).problems if p.outline.task.is_optimum]
    assert [p.truth.map_log_value for p in decoded] == pytest.approx([np.log(0.324)] * problems)


def test_studies_side_by_side_leave_their_own_files_alone(tmp_path):
    folders = [shutil.copytree(FORMAT_1, tmp_path / name) for name in ("before", "after")]
    page = harness.write_report(*folders)
    assert page == folders[0] / "comparison.html"
    assert page.stat().st_size
    assert (folders[0] / "summary.csv").read_bytes() == (FORMAT_1 / "summary.csv").read_bytes()
    with pytest.raises(harness.InputError, match="exists"):
        harness.write_report(*folders, out=folders[1] / "config.yaml")


@pytest.mark.parametrize(
    ("damage", "words"),
    [("PRAGMA user_version = 3", "Upgrade"), ("UPDATE trials SET record = x'00'", "damaged")],
)
def test_a_store_that_cannot_be_read_is_refused(damage, words, tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "old")
    with closing(sqlite3.connect(folder / "study.sqlite")) as connection, connection:
        connection.execute(damage)
    with pytest.raises(harness.InputError, match=words):
        harness.write_report(folder)
