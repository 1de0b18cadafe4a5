"""The commands that run studies, and that turn their results into reports."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from harness.cli import FAILED
from harness.cli import arguments as shared
from harness.cli.arguments import NAMING, option, pairs, settings

if TYPE_CHECKING:
    from harness.api.studies import Results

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
) -> None:
    """Run a study and write its report. Run it again to resume."""
    from harness.api import studies

    _conclude(studies.run(config, out=out, jobs=jobs, scheduler=scheduler, fresh=fresh))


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
    parameters: shared.Parameters = None,
    expectations: shared.Expectations = None,
    truth_seconds: Annotated[
        str | None, option("--truth-seconds", takes="S", help="The time allowed for the truth.")
    ] = None,
    reference: Annotated[
        str | None,
        option("--reference", takes="F", help="Posterior summaries, in CSV or JSON, as the truth."),
    ] = None,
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
        seed=seed,
        evidence_file=evidence_file,
        parameters=settings(parameters, "--param"),
        expectations=expectations,
        reference=reference,
        truth_seconds=truth_seconds,
        out=out,
        jobs=jobs,
    )
    _conclude(results)


def _conclude(results: "Results") -> None:
    from rich.console import Console

    from harness.experiment.execution.progress import tell
    from harness.report.terminal import summary_table
    from harness.report.text import printable

    console = Console()
    if not console.is_terminal:
        console.width = max(console.width, 120)
    console.print(summary_table(results.scores))
    print(f"Report: {printable(str(results.report))}")
    failed = results.trials[results.trials["status"] == "failed"]
    for first in failed.drop_duplicates("method").itertuples():
        tell(f"{first.method} failed on {first.problem}: {first.reason}")
    if len(failed):
        raise Exit(FAILED)


@app.command()
def report(
    folders: Annotated[list[str], Argument(metavar="DIR...", help="Folders of results.")],
    out: Annotated[
        str | None, option("--out", takes="FILE", help="Write the page to this new file instead.")
    ] = None,
) -> None:
    """Rebuild a study's report, or set several side by side."""
    from harness.api.studies import write_report
    from harness.report.text import printable

    print(f"Report: {printable(str(write_report(*folders, out=out)))}")
