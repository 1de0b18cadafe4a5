"""Writing into a user's folder, where only what an earlier export left untouched is replaced."""

import json
import os
import re
import unicodedata
from collections.abc import Mapping
from itertools import count
from pathlib import Path

from harness.problems.digest import digest_of

RECORD_NAME = ".harness-export.json"  # the hash of each file, as it was written
LONGEST_PART = 50  # of a name, which has at most four parts


def slug(words: str) -> str:
    """Keep only what is safe in LaTeX, in a shell, and on any file system."""
    plain = unicodedata.normalize("NFKD", words).encode("ascii", "ignore").decode().lower()
    plain = re.sub(r"(?<=\d),(?=\d{3})", "", plain)
    return "-".join(re.findall(r"[a-z0-9]+", plain))[:LONGEST_PART].rstrip("-")


class Folder:
    def __init__(self, path: Path) -> None:
        path.mkdir(parents=True, exist_ok=True)
        self.path, self.written = path, list[Path]()
        try:
            self._hashes = dict(json.loads((path / RECORD_NAME).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            self._hashes = {}

    def free_stem(self, parts: list[str], *endings: str) -> str:
        """Return a name made of the parts, with a number added if a user's file has it."""
        base = "-".join(filter(None, map(slug, parts)))
        stems = (base if number == 1 else f"{base}-{number}" for number in count(1))
        return next(stem for stem in stems if all(self._is_free(stem + end) for end in endings))

    def _is_free(self, name: str) -> bool:
        path = self.path / name
        if not os.path.lexists(path):
            return True
        is_plain = path.is_file() and not path.is_symlink() and path not in self.written
        return is_plain and self._hashes.get(name) == digest_of(path.read_bytes())

    def write(self, files: Mapping[str, bytes]) -> None:
        for name, content in files.items():
            (self.path / name).write_bytes(content)
            self._hashes[name] = digest_of(content)
            self.written.append(self.path / name)
        (self.path / RECORD_NAME).write_text(json.dumps(self._hashes, indent=0), "utf-8")
