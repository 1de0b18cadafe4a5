import csv
import io

import numpy as np
from rich.console import Console

from harness.report.files import write_tables
from harness.report.terminal import summary_table
from tests.scoring.studies import counted, quantities_of, scored, stored_problem, stored_row

ORDINARY = ["NA", "01", "-1", "-2.5e-3", "+1", "-", "None", "a=b", "x\ry", 'é,"\n', "<5"]
FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1"]


def named(states, **names):
    law = np.full(len(states), 1 / len(states))
    rows = [stored_row(counted(np.random.default_rng(0), law, 100, 3), names.get("method", "m"))]
    quantities = quantities_of({"x": states})
    return scored(stored_problem(rows, law, names.get("problem", "p"), quantities))


def test_formulas_become_text_and_ordinary_names_stay(tmp_path):
    scores = named(ORDINARY + FORMULAS, problem="=p", method="@m")
    write_tables(scores, tmp_path)
    tables = {}
    for path in tmp_path.iterdir():
        with path.open(newline="", encoding="utf-8") as file:
            tables[path.name] = list(csv.DictReader(file))
    assert [row["method"] for row in tables.pop("ranking.csv")] == ["'@m"]
    del tables["curves.csv"]
    assert set(tables) == {"summary.csv", "trials.csv", "quantities.csv"}
    assert {(r["problem"], r["method"]) for t in tables.values() for r in t} == {("'=p", "'@m")}
    rows = tables["quantities.csv"]
    assert [row["state"] for row in rows] == ORDINARY + [f"'{name}" for name in FORMULAS]
    assert [float(row["bias"]) for row in rows] == list(scores.quantities.bias)


def test_names_stay_text_in_the_terminal():
    console = Console(file=io.StringIO(), width=120)
    console.print(summary_table(named(["a", "b"], problem="\x1b[2J:smile:", method="[/red]m")))
    shown = console.file.getvalue()
    assert "\x1b" not in shown
    assert "\\x1b[2J:smile:" in shown
    assert "[/red]m" in shown
