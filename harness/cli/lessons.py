"""The command `lesson`, which runs one of the scripts in harness/lessons and hands over a copy."""

import ast
import runpy
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Argument, Typer

from harness.cli.arguments import option
from harness.errors import InputError, did_you_mean

# In the order of a course.
LESSONS = (
    "sprinkler", "weight-collapse", "burn-in", "rejection", "resampling", "propagation",
    "relaxation",
)  # fmt: skip

app = Typer()


@app.command()
def lesson(
    name: Annotated[
        str | None, Argument(metavar="[NAME]", help="With no name, list the lessons.")
    ] = None,
    out: Annotated[
        str, option("--out", takes="DIR", help="Where its files go. By default, results/lessons.")
    ] = "results/lessons",
) -> None:
    """Run a short lesson, and write its figure and its script."""
    from harness.experiment.execution.progress import Progress, tell
    from harness.kernels.compiler import on_first_compile
    from harness.report.paper.folder import Folder

    if name is None:
        for each in LESSONS:
            summary = (ast.get_docstring(ast.parse(_script(each))) or "").partition("\n")[0]
            print(f"{each:<17}{summary}")
        print("\nRun one with `harness lesson NAME`.")
        return
    if name not in LESSONS:
        raise InputError(f"there is no lesson {name!r}. {did_you_mean(name, LESSONS)}")
    if (path := Path(out).expanduser()).is_file():
        raise InputError(f"--out takes a folder, and {out} is a file.")
    folder = Folder(path)
    on_first_compile(Progress().compiling)
    with TemporaryDirectory() as scratch:
        script, figure = Path(scratch, "lesson.py"), Path(scratch, "figure.png")
        script.write_text(_saving_to(name, str(figure)), "utf-8")
        runpy.run_path(str(script))
        picture = figure.read_bytes()
    stem = folder.free_stem([name], ".py", ".png")
    folder.write({f"{stem}.png": picture, f"{stem}.py": _saving_to(name, f"{stem}.png").encode()})
    if stem != name:
        tell(f"note: your own {name}.py or {name}.png is in that folder, and was left as it is.")
    print("\nFigure: {}\nScript: {} (alter it, and run it with python)".format(*folder.written))


def _script(name: str) -> str:
    return files("harness.lessons").joinpath(f"{name.replace('-', '_')}.py").read_text("utf-8")


def _saving_to(name: str, figure: str) -> str:
    """Each copy names its own figure, so that running one never replaces another's."""
    return _script(name).replace(f'"{name}.png"', repr(figure))
