"""Reading the files that users give, and saying where in them a fault lies."""

import gzip
import os
import zlib
from pathlib import Path

from harness.errors import InputError
from harness.problems.limits import MAX_FILE_BYTES

MAX_CHARACTERS_SHOWN = 40


def format_suffix(path: Path) -> str:
    """Return the suffix that names the format, such as ".bif" for `Alarm.BIF.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def plain_stem(path: Path) -> str:
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def read_bytes(path: Path, most: int = MAX_FILE_BYTES) -> bytes:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(most + 1)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot be read: {reason}.") from None
    if len(content) > most:
        raise InputError(f"{path}: its content is larger than the limit of {most >> 20} MiB.")
    return content


def read_text(path: Path | str, most: int = MAX_FILE_BYTES) -> str:
    """Return a UTF-8 file's text, with every line end as a newline."""
    content = read_bytes(Path(path), most)
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise fault_at(path, line, "this is not UTF-8 text. Save the file as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def fault_at(path: Path | str, line: int, message: str) -> InputError:
    return InputError(f"{path}, line {line}: {message}")


def shown(text: str) -> str:
    """Quote a piece of a file for a message."""
    return repr(text[:MAX_CHARACTERS_SHOWN]) + ("..." if len(text) > MAX_CHARACTERS_SHOWN else "")


def typed_path(given: str | os.PathLike[str]) -> Path:
    """Expand a leading ~. Path.expanduser would crash on a file that is named ~draft.bif."""
    return Path(os.path.expanduser(given))  # noqa: PTH111
