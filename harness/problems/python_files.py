"""Objects from users' Python files, loaded so that workers get them by value."""

import re
import sys
import traceback
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from harness.errors import InputError, did_you_mean
from harness.problems.digest import digest_of
from harness.problems.formats.text import read_bytes, typed_path

_REFERENCE = re.compile(r"(.+\.py)(?::(.*))?", re.IGNORECASE)


class UserObject(NamedTuple):
    value: Any
    digest: str  # of the name, the file, and the modules beside it that it imports


def is_reference(text: str) -> bool:
    return _REFERENCE.fullmatch(text) is not None


def load_object(reference: str, folder: Path = Path()) -> UserObject:
    """Run FILE.py and return its NAME. The file may import modules that lie beside it."""
    found = _REFERENCE.fullmatch(reference)
    if not found or not found[2]:
        raise InputError(f"{reference}: name an object in a Python file, as FILE.py:NAME.")
    path, name = folder / typed_path(found[1]), found[2].strip()
    source = read_bytes(path)
    module, neighbours = _run(path, source)
    if not hasattr(module, name):
        public = [known for known in vars(module) if not known.startswith("_")]
        raise InputError(f"{path} defines no {name!r}. {did_you_mean(name, public)}")
    return UserObject(getattr(module, name), digest_of(name, source, *neighbours))


def failure_in(path: Path, error: BaseException) -> InputError:
    """Describe an exception in a user's file, at the last line of that file that it passed."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(path)]
    if isinstance(error, SyntaxError) and not lines:
        lines = [error.lineno]
    where = f"{path}, line {lines[-1]}" if lines else str(path)
    return InputError(f"{where}: {type(error).__name__}: {error}")


def _run(path: Path, source: bytes) -> tuple[ModuleType, list[bytes]]:
    """Return the module, and the source of each module beside it that it imported."""
    module, home = ModuleType(f"_harness_user_{digest_of(source)[:12]}"), path.resolve().parent
    module.__file__ = str(path)
    known = set(sys.modules)
    # Dataclasses look their module up while they are made.
    sys.modules[module.__name__] = module
    sys.path.insert(0, str(home))
    try:
        # Standard output is for tables and JSON.
        with redirect_stdout(sys.stderr):
            exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise failure_in(path, error) from None
    finally:
        sys.path.remove(str(home))
        # What cannot be imported again is pickled by value, and is read afresh by the next load.
        del sys.modules[module.__name__]
        names = sorted(name for name in sys.modules.keys() - known if _lies_in(home, name))
        neighbours = [sys.modules.pop(name) for name in names]
    return module, [Path(str(neighbour.__file__)).read_bytes() for neighbour in neighbours]


def _lies_in(home: Path, name: str) -> bool:
    file, stem = getattr(sys.modules[name], "__file__", None), home.joinpath(*name.split("."))
    return file in (f"{stem}.py", str(stem / "__init__.py"))
