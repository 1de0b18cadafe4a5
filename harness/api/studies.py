"""Running studies, and rebuilding their reports."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.errors import InputError
from harness.experiment.config.comparison import plan_comparison
from harness.experiment.config.plan import Plan, make_plan
from harness.experiment.config.schema import read_config
from harness.experiment.execution.progress import Progress
from harness.experiment.execution.runner import Placement, run_study
from harness.experiment.storage.publishing import REPORT_NAME, rebuild
from harness.problems.formats.text import typed_path
from harness.problems.load import as_evidence, as_variables

if TYPE_CHECKING:
    import pandas as pd

    from harness.scoring.tables import Scores

type Location = str | PathLike[str]


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """A study's tables, as in its CSV files."""

    scores: "Scores"
    folder: Path

    @property
    def summary(self) -> "pd.DataFrame":
        return self.scores.summary

    @property
    def trials(self) -> "pd.DataFrame":
        return self.scores.trials

    @property
    def quantities(self) -> "pd.DataFrame":
        return self.scores.quantities

    @property
    def ranking(self) -> "pd.DataFrame":
        return self.scores.ranking

    @property
    def curves(self) -> "pd.DataFrame":
        return self.scores.curves

    @property
    def manifest(self) -> Mapping[str, Any]:
        return self.scores.study.manifest

    @property
    def report(self) -> Path:
        return self.folder / REPORT_NAME

    def __repr__(self) -> str:
        return repr(self.summary)

    def _repr_html_(self) -> str:
        return self.summary.to_html(max_rows=100, notebook=True, na_rep="")


def run(
    config: Location | Mapping[str, Any],
    *,
    out: Location | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    fresh: bool = False,
    progress: bool = True,
) -> Results:
    """Run a YAML file's study, or a dict's, and write its folder. Stored trials are reused."""
    placement = Placement(out=out, jobs=jobs, scheduler=scheduler, fresh=fresh)
    return _carried_out(make_plan(*read_config(config)), placement, progress)


def compare(
    model: object,
    evidence: Mapping[Any, Any] | None = None,
    *,
    methods: Any = (),
    options: Mapping[str, Any] | None = None,
    samples: float | str | None = None,
    seconds: float | str | None = None,
    task: str = "marginals",
    variables: Iterable[object] | None = None,
    seed: int | str = 0,
    evidence_file: Location | None = None,
    parameters: Mapping[str, Any] | None = None,
    expectations: Any = None,
    top: int | str | None = None,
    reference: Location | None = None,
    truth_seconds: float | str | None = None,
    cases: Any = None,
    truth: str = "auto",
    out: Location | None = None,
    jobs: int | None = None,
    progress: bool = True,
    **more_options: Any,
) -> Results:
    """Run a study of one question. With no `methods`, take all that apply.

    A method is named as for `query`, or is a dict as in a config. Each of `options`, and each
    further keyword, goes to all the methods that have it. `truth_seconds` limits the search for a
    truth, and `reference` names a file of summaries to take in its place. `cases` and `truth` are
    as in a config. With no exact answer, the methods are also judged on simulated cases.
    """
    entry = {
        **(parameters or {}),
        "model": model,
        "evidence": as_evidence(evidence),
        "evidence_file": evidence_file,
        "task": task,
        "variables": [str(variable) for variable in as_variables(variables)] or None,
        "expectations": expectations,
        "top": top,
        "reference": reference,
        "cases": cases,
        "truth": truth,
    }
    listed = methods if isinstance(methods, list | tuple) else [methods]
    placement = Placement(out=out, jobs=jobs)
    options = {**(options or {}), **more_options}
    plan = plan_comparison(
        entry,
        listed,
        options=options,
        samples=samples,
        seconds=seconds,
        seed=seed,
        truth_seconds=truth_seconds,
    )
    return _carried_out(plan, placement, progress)


def _carried_out(plan: Plan, placement: Placement, shown: bool) -> Results:
    with Progress(shown=shown) as progress:
        return Results(*run_study(plan, placement, progress))


def write_report(*folders: Location, out: Location | None = None) -> Path:
    """Rebuild a study's page and tables, or set several studies side by side. Return the page."""
    if not folders:
        raise InputError("name at least one folder of results.")
    page = None if out is None else typed_path(out)
    return rebuild([typed_path(folder) for folder in folders], page)
