"""The commands that run studies, and that turn their results into reports."""

import json
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from harness.cli import FAILED
from harness.cli import arguments as shared
from harness.cli.arguments import NAMING, option, pairs, settings
from harness.errors import InputError

if TYPE_CHECKING:
    from harness.api.studies import Results
    from harness.report.failures import Failures
    from harness.report.gate import Gate

FailOn = Annotated[
    list[str] | None,
    option(
        "--fail-on",
        takes="WORD",
        help="Exit with status 1 if any row is so: disagrees, inconclusive, approximate, far-off, "
        "wrong, overconfident, unreliable, failed, timeout, no-answer or skipped.",
    ),
]

app = Typer()


@app.command()
def run(
    config: Annotated[str, Argument(metavar="CONFIG", help="A YAML file.")],
    out: shared.Out = None,
    jobs: shared.Jobs = None,
    scheduler: Annotated[
        str | None, option("--scheduler", takes="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    fresh: Annotated[bool, Option("--fresh", help="Reuse no stored trial or truth.")] = False,
    fail_on: FailOn = None,
    as_json: shared.AsJson = False,
) -> None:
    """Run a study and write its report. Run it again to resume."""
    from harness.api import studies
    from harness.report.failures import concerns_named, failures_of

    words = concerns_named(fail_on) if fail_on else []
    results = studies.run(config, out=out, jobs=jobs, scheduler=scheduler, fresh=fresh)
    if not as_json:
        _show(results)
    if words or as_json:
        _decide(failures_of(results.scores, words), as_json)
    _fail_on_crashes(results)


@app.command()
def compare(
    model: shared.Model,
    evidence: shared.Evidence = None,
    evidence_file: shared.EvidenceFile = None,
    task: shared.Task = "marginals",
    methods: Annotated[
        list[str] | None,
        option("--method", takes="NAME", help=f"{NAMING} By default, all that apply."),
    ] = None,
    options: shared.Options = None,
    samples: shared.Samples = None,
    seconds: shared.Seconds = None,
    variables: shared.Variables = None,
    top: shared.Top = None,
    parameters: shared.Parameters = None,
    expectations: shared.Expectations = None,
    truth_seconds: Annotated[
        str | None, option("--truth-seconds", takes="S", help="The time allowed for the truth.")
    ] = None,
    reference: Annotated[
        str | None,
        option("--reference", takes="F", help="Posterior summaries, in CSV or JSON, as the truth."),
    ] = None,
    cases: Annotated[
        str | None,
        option("--cases", takes="F|N", help="A CSV file of cases, or how many cases to simulate."),
    ] = None,
    truth: Annotated[
        str, option("--truth", takes="none", help="Look for no exact answer.")
    ] = "auto",
    seed: shared.Seed = 0,
    out: shared.Out = None,
    jobs: shared.Jobs = None,
) -> None:
    """Compare methods on one question, with no config to write."""
    from harness.api import studies

    results = studies.compare(
        model,
        pairs(evidence, "-e") or None,
        methods=list(dict.fromkeys(methods or ())),
        options=settings(options, "--set"),
        samples=samples,
        seconds=seconds,
        task=task,
        variables=variables,
        top=top,
        cases=cases,
        truth=truth,
        seed=seed,
        evidence_file=evidence_file,
        parameters=settings(parameters, "--param"),
        expectations=expectations,
        reference=reference,
        truth_seconds=truth_seconds,
        out=out,
        jobs=jobs,
    )
    _show(results)
    _fail_on_crashes(results)


def _show(results: "Results") -> None:
    from rich.console import Console

    from harness.report.terminal import summary_table
    from harness.report.text import printable

    console = Console()
    if not console.is_terminal:
        console.width = max(console.width, 120)
    with console.capture() as captured:
        console.print(summary_table(results.scores))
    for line in captured.get().splitlines():
        print(line.rstrip())  # Rich pads each line to the full width
    print(f"Report: {printable(str(results.report))}")


def _decide(found: "Gate | Failures", as_json: bool) -> None:
    print(json.dumps(found.to_dict(), allow_nan=False) if as_json else found)
    raise Exit(found.exit_status)


def _fail_on_crashes(results: "Results") -> None:
    from harness.experiment.execution.progress import tell

    failed = results.trials[results.trials["status"] == "failed"]
    for first in failed.drop_duplicates("method").itertuples():
        tell(f"{first.method} failed on {first.problem}: {first.reason}")
    if len(failed):
        raise Exit(FAILED)


@app.command()
def report(
    folders: Annotated[list[str], Argument(metavar="DIR...", help="Folders of results.")],
    out: Annotated[
        str | None, option("--out", takes="FILE", help="Write the page to this file instead.")
    ] = None,
    is_gate: Annotated[
        bool,
        Option(
            "--fail-on-regression",
            help="Test the second study against the first. Exit status 0: no regression; "
            "1: a regression; 3: cannot tell.",
        ),
    ] = False,
    speed_margin: Annotated[
        float | None,
        option(
            "--speed-margin",
            takes="X",
            help="Time counts only beyond this factor. By default, 1.5; inf ignores it.",
        ),
    ] = None,
    as_json: shared.AsJson = False,
) -> None:
    """Rebuild a study's report, set several side by side, or test one against a baseline."""
    from harness.api.studies import write_report
    from harness.report.text import printable

    if is_gate:
        from harness.api.gates import gate
        from harness.scoring.regression import SPEED_MARGIN

        if len(folders) != 2:
            raise InputError(
                "--fail-on-regression takes two folders: the baseline, and then the new study."
            )
        margin = SPEED_MARGIN if speed_margin is None else speed_margin
        _decide(gate(folders[0], folders[1], out=out, speed_margin=margin), as_json)
    if as_json or speed_margin is not None:
        raise InputError("--json and --speed-margin go with --fail-on-regression. Add that too.")
    print(f"Report: {printable(str(write_report(*folders, out=out)))}")


@app.command()
def export(
    folders: Annotated[list[str], Argument(metavar="DIR...", help="Folders of results.")],
    out: Annotated[str, option("--out", takes="FOLDER", help="Where the files go.")],
) -> None:
    """Write a study's tables as LaTeX, and its figures as PDF and SVG."""
    from harness.api.export import export
    from harness.report.text import printable

    paths = export(*folders, out=out)
    hint = f"To see the chief ones, run pdflatex on {paths[0].name} there."
    print(printable(f"Wrote {len(paths)} files to {paths[0].parent}. {hint}"))
