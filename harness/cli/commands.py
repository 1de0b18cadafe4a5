"""The commands. Each imports what it needs when it runs, which keeps `--help` quick."""

import json
import os
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from harness.cli import FAILED, lessons, studies
from harness.cli import arguments as shared
from harness.cli.arguments import NAMING, option, pairs, settings
from harness.errors import Declined, InputError, NoAnswer

if TYPE_CHECKING:
    from harness.estimate import Estimate

app = Typer(
    help="Compare and verify approximate inference methods against exact answers.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(studies.app)
app.add_typer(lessons.app)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"pgm-harness {version('pgm-harness')}")
        raise Exit


@app.callback()
def _before_any(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
def query(
    model: shared.Model,
    evidence: shared.Evidence = None,
    evidence_file: shared.EvidenceFile = None,
    task: shared.Task = "marginals",
    method: Annotated[
        str | None,
        option("--method", takes="NAME", help=f"{NAMING} By default, auto."),
    ] = None,
    options: shared.Options = None,
    samples: shared.Samples = None,
    seconds: shared.Seconds = None,
    precision: Annotated[
        str | None,
        option("--precision", takes="P", help="Sample until every 95% interval is this close."),
    ] = None,
    variables: shared.Variables = None,
    top: shared.Top = None,
    cases: Annotated[
        str | None, option("--cases", takes="FILE.csv", help="Answer each row of this table.")
    ] = None,
    out: Annotated[
        str | None, option("--out", takes="FILE.csv", help="Where the cases' answers go.")
    ] = None,
    parameters: shared.Parameters = None,
    expectations: shared.Expectations = None,
    seed: shared.Seed = 0,
    threads: Annotated[int, Option("--threads", metavar="N", min=1, help="For a sampler.")] = 1,
    no_check: Annotated[bool, Option("--no-check", help="Ask for no second opinion.")] = False,
    as_json: shared.AsJson = False,
) -> None:
    """Answer one question with one method."""
    # BLAS reads this as it loads, and would otherwise start a thread for every core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", str(threads))
    from harness.api.answer import Answer
    from harness.api.query import answer_with, method_for
    from harness.diagnostics.codes import Code
    from harness.estimate import Doubt, Estimate
    from harness.experiment.execution.progress import Progress
    from harness.kernels.compiler import on_first_compile
    from harness.problems.load import load_problem

    effort = {"samples": samples, "seconds": seconds, "seed": seed, "threads": threads}
    effort |= {"check": not no_check, "precision": precision}
    with Progress() as progress:
        on_first_compile(progress.compiling)
        problem = load_problem(
            model,
            evidence=pairs(evidence, "-e") or (None if cases is None else {}),
            evidence_file=evidence_file,
            task=task,
            variables=variables,
            expectations=expectations,
            top=top,
            parameters=settings(parameters, "--param"),
        )
        chosen = method_for(problem, method, settings(options, "--set"))
        if cases is not None:
            from harness.cli.cases import print_cases

            inputs = (model, evidence_file, method)
            raise Exit(print_cases(problem, chosen, cases, effort, out, inputs, as_json))
        if out is not None:
            raise InputError("--out is for the answers to --cases. To save one answer, use --json.")
        try:
            answer = answer_with(chosen, problem, effort, progress)
        except (Declined, NoAnswer) as error:
            if as_json:
                doubt = Doubt(Code.NO_ANSWER, str(error))
                nothing = Answer(chosen.name, problem, Estimate(doubts=(doubt,)))
                print(json.dumps(nothing.to_dict() | {"samples": None, "seconds": None}))
            raise NoAnswer(f"{chosen.name} has no answer: {error}") from None
    print(json.dumps(answer.to_dict(), allow_nan=False) if as_json else answer, flush=True)
    _tell_caveats(answer.estimate)


@app.command()
def show(
    model: shared.Model,
    variables: Annotated[
        list[str] | None, option("--variable", takes="VAR", help="Show only this, with its tables.")
    ] = None,
    parameters: shared.Parameters = None,
    as_json: shared.AsJson = False,
) -> None:
    """Show a model's variables, states, graph and tables."""
    from harness.api.show import show

    view = show(model, variables, parameters=settings(parameters, "--param"))
    print(json.dumps(view.to_dict()) if as_json else view)


def _tell_caveats(estimate: "Estimate") -> None:
    from harness.experiment.execution.progress import tell

    for doubt in estimate.doubts:
        tell(f"warning: {doubt}")
    for note in estimate.notes:
        tell(f"note: {note}")


@app.command()
def verify(
    methods: Annotated[
        list[str] | None,
        Argument(metavar="[METHOD]...", help=f"{NAMING} By default, all that are built in."),
    ] = None,
    options: shared.Options = None,
    model: Annotated[
        str | None,
        option("--model", takes="MODEL", help="Your own, to check and calibrate on too."),
    ] = None,
    evidence: shared.Evidence = None,
    evidence_file: shared.EvidenceFile = None,
    parameters: shared.Parameters = None,
    samples: Annotated[
        int | None, option("--samples", takes="N", help="For one call. By default, by its speed.")
    ] = None,
    seed: shared.Seed = 0,
    as_json: shared.AsJson = False,
) -> None:
    """Say whether a sampler's code is right."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from harness.api.verify import verify
    from harness.experiment.execution.progress import tell
    from harness.report.text import printable

    found = verify(
        *methods or (),
        options=settings(options, "--set"),
        seed=seed,
        samples=samples,
        model=model,
        evidence=pairs(evidence, "-e") or None,
        evidence_file=evidence_file,
        parameters=settings(parameters, "--param"),
        on_progress=lambda method: tell(f"Verifying {method}"),
    )
    text = "\n".join(map(printable, str(found).split("\n")))
    print(json.dumps(found.to_json()) if as_json else text)
    if not found.passed:
        raise Exit(FAILED)


@app.command()
def check(
    model: shared.Model,
    fit: Annotated[str, Argument(metavar="FIT.nc", help="Draws, as PyMC or ArviZ saved them.")],
    evidence: shared.Evidence = None,
    evidence_file: shared.EvidenceFile = None,
    parameters: shared.Parameters = None,
    seconds: Annotated[
        str | None, option("--seconds", takes="S", help="The most for the truth. By default, 60.")
    ] = None,
    as_json: shared.AsJson = False,
) -> None:
    """Say whether a fit is right. Exit status 0: right; 1: wrong; 3: cannot tell."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from harness.api.check import check

    found = check(
        model,
        fit,
        pairs(evidence, "-e") or None,
        seconds=seconds,
        evidence_file=evidence_file,
        parameters=settings(parameters, "--param"),
    )
    print(json.dumps(found.to_dict(), allow_nan=False) if as_json else found)
    raise Exit(found.exit_status)


@app.command()
def fit(
    structure: Annotated[
        str, Argument(metavar="STRUCTURE", help="A model, a file of edges, or edges as A-B,B-C.")
    ],
    data: Annotated[str, Argument(metavar="DATA.csv", help="A column for each variable.")],
    out: Annotated[str, option("--out", takes="MODEL", help="The .uai, .bif or .xml to write.")],
    method: Annotated[
        str, option("--method", takes="NAME", help="By default, pseudo-likelihood.")
    ] = "pseudo-likelihood",
    options: Annotated[
        list[str] | None, option("--set", takes="OPTION=VALUE", help="Such as penalty=1.")
    ] = None,
    seconds: Annotated[
        float | None, option("--seconds", takes="S", help="The most time to take. By default, 600.")
    ] = None,
) -> None:
    """Fit a Markov network of a given structure to data."""
    from harness.api.fit import fit

    chosen = settings(options, "--set")
    fitted = fit(structure, data, out=out, method=method, options=chosen, seconds=seconds)
    print(fitted, flush=True)
    _tell_caveats(fitted.estimate)


@app.command("list")
def list_names(
    what: Annotated[
        str | None, Argument(metavar="[methods | problems | METHOD]", help="By default, all.")
    ] = None,
) -> None:
    """List the methods with their options, and the catalog's models."""
    from harness.cli.listing import listing

    print(listing(what))
