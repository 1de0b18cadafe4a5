import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

from harness.errors import InputError
from harness.estimate import Estimate
from harness.report.paper import latex
from harness.report.paper.export import write_paper
from harness.report.paper.tables import Table, standard_error, tables, written
from tests.clock import BACKSTOP_SECONDS
from tests.report.kinds import every_kind
from tests.scoring.studies import counted, scored, stored_problem, stored_row

LAW = [0.3, 0.7]
NAMES = ["a_b%c&d", "#$^~{}", r"\input{x}", "<|>", "[x]", "*y", "a--b", 'é"ñ', "ąþ", "αΩ", "网Ж🙂"]


def coins(problems, methods, name="toy"):
    rng = np.random.default_rng(0)

    def rows():
        return [stored_row(counted(rng, LAW, 1000, 3), method) for method in methods]

    return scored(*(stored_problem(rows(), LAW, problem) for problem in problems), name=name)


def compiled(document):
    """Return the PDF's text, once LaTeX has found that all of it fits."""
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("there is no pdflatex or pdftotext on PATH")
    run = {"cwd": document.parent, "capture_output": True, "timeout": BACKSTOP_SECONDS}
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", document.name], **run)
    log = done.stdout.decode(errors="replace")
    assert done.returncode == 0 and not re.search("Overfull|too large", log), log[-3000:]
    return subprocess.run(["pdftotext", f"{document.stem}.pdf", "-"], **run).stdout.decode()


@pytest.fixture
def first_charts_only(monkeypatch):
    monkeypatch.setattr("harness.report.paper.export.MAX_PROBLEMS_IN_FULL", 0)


def test_names_stay_text_and_compile(tmp_path, first_charts_only):
    files = write_paper([coins([*NAMES[4:6], "../..", "网"], NAMES, name="../x y%")], tmp_path)
    assert set(files) == set(tmp_path.glob("[a-z]*")) and len(set(files)) == len(files)
    assert all(re.fullmatch(r"[a-z0-9-]+\.(tex|pdf|svg)", file.name) for file in files)
    for file in tmp_path.glob("*.svg"):
        assert set(NAMES) <= set(ElementTree.parse(file).getroot().itertext())
    table = compiled(files[0]).partition("Ranking at")[0]
    assert all(name in table for name in [*NAMES[:8], "[U+7F51]"])


def test_a_table_compiles_in_a_document_with_only_the_two_packages(tmp_path, first_charts_only):
    write_paper([coins(["p"], NAMES)], tmp_path)
    (tmp_path / "own.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
        r"\input{toy-error-1000-samples}\end{document}"
    )
    assert "Part 2 of 2" in compiled(tmp_path / "own.tex")


def test_a_hundred_problems_and_long_names_fit_their_pages(tmp_path, monkeypatch):
    monkeypatch.setattr("harness.report.paper.export._figures", lambda *_: [])
    methods = [f"parallel-tempering(levels={n}, {'x' * 50})" for n in range(9)]
    files = write_paper([coins([f"network{n}x" for n in range(100)], methods)], tmp_path)
    assert len(set(re.findall(r"network\d+x", compiled(files[0])))) == 100


def test_every_kind_of_chart_is_a_column_wide_and_compiles(tmp_path):
    files = write_paper([scored(*every_kind(np.random.default_rng(0)))], tmp_path)
    figures = [ElementTree.parse(file).getroot() for file in files if file.suffix == ".svg"]
    assert len(figures) > 25 and {figure.get("width") for figure in figures} == {"240pt"}
    sizes = [
        float(e.get("font-size")[:-2]) for f in figures for e in f.iter() if e.get("font-size")
    ]
    assert min(sizes) >= 7
    assert "Performance profile" in compiled(files[0])


def test_bold_is_the_best_and_those_not_shown_worse():
    def row(method, size):
        runs = [Estimate(values=np.add(LAW, [e, -e])) for e in size * np.linspace(-2, 2, 20)]
        return stored_row(runs, method)

    rows = [row("far", 0.1), row("best", 0.01), row("near", 0.0105)]
    errors, _ = tables(scored(stored_problem(rows, LAW)).problems, [])
    shown = [cell[0] for cell in errors.rows[0][1]]
    assert shown == ["0.12", r"\textbf{0.012}", r"\textbf{0.013}"]


def test_a_part_of_a_table_has_no_empty_row():
    cells = [["1"]] * 4, [[""]] * 4
    rows = [("first", cells[0] + cells[1]), ("second", cells[1] + cells[0])]
    text = written(Table("", "", list("pabcdefgh"), rows), "label")
    assert "Part 2 of 2" in text and text.count("first") == text.count("second") == 1


def test_the_standard_error_is_the_spread_of_the_error_between_studies():
    rng = np.random.default_rng(0)
    stored = [stored_row(counted(rng, LAW, 1000, 30), str(n)) for n in range(100)]
    rows = scored(stored_problem(stored, LAW)).problems[0].rows
    claimed = np.mean([standard_error(row, "rmse") for row in rows])
    # A hundred studies give a deviation to 7%.
    assert claimed == pytest.approx(np.std([row.number("rmse") for row in rows]), rel=0.25)


@pytest.mark.parametrize(
    ("value", "error", "expected"),
    [
        (0.01234, 0.0021, ("0.012", r"$\pm$0.002")),
        (0.01234, 0.00021, ("0.0123", r"$\pm$0.0002")),
        (0.0012, 0.031, ("0.001", r"$\pm$0.031")),
        (0.0996, np.nan, ("0.10", "")),
        (-0.5, 1e-17, ("$-$0.50", "")),
        (3.14e-9, np.nan, (r"3.1$\cdot$10\textsuperscript{$-$9}", "")),
    ],
)
def test_a_number_and_its_error_end_at_the_same_place(value, error, expected):
    assert latex.with_error(value, error) == expected


def test_only_untouched_files_of_an_earlier_export_are_replaced(tmp_path, first_charts_only):
    scores, out = coins(["p"], ["m"]), tmp_path / "paper"
    first = write_paper([scores], out)
    assert write_paper([scores], out) == first
    table, drawn = first[1], first[-1]
    for file in (first[0], table, tmp_path / "linked"):
        file.write_text("mine")
    drawn.unlink()
    drawn.symlink_to(tmp_path / "linked")
    main, *_ = write_paper([scores], out)
    assert {file.read_text() for file in (first[0], table, drawn)} == {"mine"}
    assert main.name == "main-2.tex"
    assert f"{table.stem}-2}}" in main.read_text() and f"{drawn.stem}-2.pdf" in main.read_text()


def test_a_stored_study_is_exported_and_a_bad_folder_is_refused(tmp_path, first_charts_only):
    import harness
    from harness.api.export import export

    study = tmp_path / "study"
    harness.compare("sprinkler", methods="likelihood-weighting", samples=100, out=study, jobs=1)
    assert {file.suffix for file in export(study, out=tmp_path / "paper")} == {
        ".tex",
        ".pdf",
        ".svg",
    }
    with pytest.raises(InputError, match="is a file"):
        export(study, out=study / "summary.csv")
    with pytest.raises(InputError, match="does not exist"):
        export(tmp_path / "none", out=tmp_path / "other")
    assert not (tmp_path / "other").exists()
