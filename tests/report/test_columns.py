from dataclasses import replace

import numpy as np
import pytest
from rich.console import Console

from harness.estimate import Doubt, Estimate
from harness.report.page import write_page
from harness.report.terminal import summary_table
from harness.running.method import Guarantee
from tests.scoring.studies import scored, stored_problem, stored_row

BARE = Estimate(values=np.array([0.3, 0.7]), samples=10, seconds=1.0)


@pytest.mark.parametrize(
    ("fields", "shown"),
    [
        ({}, "converged"),
        ({"doubts": (Doubt("not-converged", "It stopped."),)}, "not converged"),
        ({"standard_errors": np.full(2, 0.1)}, "100%"),
        ({"checked_by": "exact", "checked_error": 0.001}, "100%"),
    ],
)
def test_only_a_claim_of_accuracy_is_shown_as_reliable(fields, shown, tmp_path):
    row = stored_row([replace(BARE, **fields)], "method", Guarantee.APPROXIMATE)
    scores = scored(stored_problem([row], [0.9, 0.1]))
    console = Console(width=200, record=True)
    console.print(summary_table(scores))
    (line,) = (line for line in console.export_text().splitlines() if "approximate" in line)
    assert line.split("0.6")[1].split() == [*shown.split(), "approximate"]
    write_page([scores], tmp_path / "report.html")
    assert f">{shown}</td>" in (tmp_path / "report.html").read_text()
    assert scores.trials.checked_by[0] == fields.get("checked_by", "")
