"""Paths in configs: variables, globs, and moving them from one folder to another."""

import glob
import os
import re
from pathlib import Path

from harness.errors import InputError
from harness.methods.users.command_files import is_installed, with_paths
from harness.problems.formats.text import typed_path
from harness.problems.user_code.recipe import MODULE_REFERENCE, is_module_reference, is_reference

FIT_SUFFIXES = (".nc", ".nc4", ".zarr")  # of stored draws
_VARIABLE = re.compile(r"\$\{(\w+)\}")


def with_variables(path: str, *, for_glob: bool = False) -> str:
    """Replace each ${NAME} by that environment variable, and a leading ~ by the home folder."""

    def setting(found: re.Match[str]) -> str:
        if not (text := os.environ.get(found[1])):
            raise InputError(
                f"the path {path!r} needs the environment variable {found[1]}. "
                f"Set it, as in {found[1]}=/some/folder harness run ..."
            )
        # A folder that is typed in a shell is relative to that shell, not to the config.
        text = str(typed_path(text).absolute()) if found.start() == 0 else text
        return glob.escape(text) if for_glob else text

    expanded = _VARIABLE.sub(setting, path)
    return str(typed_path(expanded)) if expanded.startswith("~/") else expanded


def matching(pattern: str, folder: Path) -> list[str] | None:
    """Return the files that a glob names, in order, or None if it is no glob."""
    if not re.search(r"[*?[]", pattern) or _is_file(folder / with_variables(pattern)):
        return None
    found = glob.glob(with_variables(pattern, for_glob=True), root_dir=folder, recursive=True)  # noqa: PTH207
    if not (files := sorted(name for name in found if _is_file(folder / name))):
        raise InputError(f"no file matches {str(folder / with_variables(pattern))!r}.")
    return files


def _is_file(path: Path) -> bool:
    # Unlike Path.is_file, this takes any text, however long.
    return os.path.isfile(path)  # noqa: PTH113


def rebased(setting: object, folder: Path, onto: Path | None = None) -> object:
    """Make a file's path, or FILE.py:NAME, absolute or relative to `onto`. Leave all else alone."""
    if not isinstance(setting, str | Path):
        return setting
    text = str(setting)
    file = text.rpartition(":")[0] if is_reference(text) else text
    name = text.removeprefix(file)
    if "." not in file or not _is_file(folder / file):
        return setting
    path = (folder / file).parent.resolve() / Path(file).name
    if onto is None or path.anchor != onto.resolve().anchor:
        return f"{path}{name}"
    return f"{Path(os.path.relpath(path, onto.resolve())).as_posix()}{name}"


def names_fit(setting: object) -> bool:
    return isinstance(setting, str | Path) and Path(setting).suffix.lower() in FIT_SUFFIXES


def rebased_option(name: str, setting: object, folder: Path, onto: Path | None = None) -> object:
    """`run` is a command line, in which any word may name a file."""
    if name == "file" and names_fit(setting):  # it may be a folder, or missing
        path = (folder / with_variables(str(setting))).resolve()
        return Path(os.path.relpath(path, onto.resolve())).as_posix() if onto else str(path)
    if name != "run" or not isinstance(setting, list | tuple):
        return rebased(setting, folder, onto)

    def place(path: Path) -> object:
        if onto is None or is_installed(path):
            return path
        return f"./{os.path.relpath(path, onto.resolve())}".replace("./../", "../", 1)

    return with_paths(setting, folder, place)


def rebased_method(given: object, folder: Path, onto: Path) -> object:
    """A module that lies in the config's folder, or the working one, is given its folder."""
    if not (isinstance(given, str) and is_module_reference(given)):
        return rebased(given, folder, onto)
    found = MODULE_REFERENCE.fullmatch(with_variables(given))
    assert found
    package = found["module"].partition(".")[0]
    for root in (folder / (found["folder"] or ""), Path()):
        if _is_file(root / f"{package}.py") or any((root / package).rglob("*.py")):
            way = Path(os.path.relpath(root.resolve(), onto.resolve())).as_posix()
            return f"{way}/{found['module']}:{found['name']}"
    return given
