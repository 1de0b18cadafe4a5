"""A study's tables and figures, for a paper."""

from os import PathLike
from pathlib import Path

from harness.errors import InputError
from harness.experiment.storage.publishing import opened
from harness.problems.formats.text import typed_path


def export(*folders: str | PathLike[str], out: str | PathLike[str]) -> list[Path]:
    """Write LaTeX tables, and PDF and SVG figures, to `out`. Several studies stand side by side.

    Return the files. The first is a LaTeX document that shows the chief ones. A file of yours is
    never replaced: ours then gets a number in its name.
    """
    from harness.report.paper.export import write_paper

    if not folders:
        raise InputError("name at least one folder of results.")
    if (path := typed_path(out)).exists() and not path.is_dir():
        raise InputError(f"{path} is a file. Give --out a folder.")
    with opened([typed_path(folder) for folder in folders]) as studies:
        try:
            return write_paper(studies, path)
        except OSError as error:
            raise InputError(f"cannot write to {path}: {error.strerror}.") from None
