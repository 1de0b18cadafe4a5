"""A study's trials in one SQLite file. Each is committed as soon as it ends."""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from harness.errors import HarnessError, InputError
from harness.experiment.records import Contents, StoredRow, decode, encode
from harness.running.trial import Status, Trial
from harness.scoring.study import Cell, Study, Subject

FORMAT = 1
LOCK_SECONDS = 0.5
APPLICATION_ID = int.from_bytes(b"pgmh")
_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE study (name TEXT NOT NULL, is_complete INTEGER NOT NULL, contents BLOB NOT NULL);
CREATE TABLE trials (
    key TEXT NOT NULL,
    replicate INTEGER NOT NULL,
    status TEXT NOT NULL,
    time_limit REAL NOT NULL,
    record BLOB NOT NULL,
    PRIMARY KEY (key, replicate)
);
COMMIT;
"""


def packed(record: Trial | Contents) -> bytes:
    return zlib.compress(encode(record), level=1)


class Store:
    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection, self._path = connection, path

    def name(self) -> str | None:
        found = self._connection.execute("SELECT name FROM study").fetchone()
        return found[0] if found else None

    def begin(self, contents: Contents) -> None:
        with self._connection:
            self._connection.execute("DELETE FROM study")
            self._connection.execute(
                "INSERT INTO study VALUES (?, 0, ?)", (contents.name, packed(contents))
            )

    def mark_complete(self) -> None:
        with self._connection:
            self._connection.execute("UPDATE study SET is_complete = 1")

    def add(self, key: str, trial: Trial, time_limit: float) -> None:
        with self._connection:
            self._connection.execute(
                "INSERT OR REPLACE INTO trials VALUES (?, ?, ?, ?, ?)",
                (key, trial.replicate, trial.status.value, time_limit, packed(trial)),
            )

    def forget(self, key: str) -> None:
        with self._connection:
            self._connection.execute("DELETE FROM trials WHERE key = ?", (key,))

    def forget_unsettled(self, key: str, time_limit: float) -> None:
        """Drop the trials that deserve another try.

        A failure may have been the machine's, and a timeout may pass under a longer limit.
        """
        with self._connection:
            self._connection.execute(
                "DELETE FROM trials "
                "WHERE key = ? AND (status = ? OR (status = ? AND time_limit < ?))",
                (key, Status.FAILED.value, Status.TIMEOUT.value, time_limit),
            )

    def replicates(self, key: str) -> set[int]:
        found = self._connection.execute("SELECT replicate FROM trials WHERE key = ?", (key,))
        return {replicate for (replicate,) in found}

    def study(self) -> Study:
        """Return the study as it stands. Its trials can be loaded while the store is open."""
        found = self._connection.execute("SELECT is_complete, contents FROM study").fetchone()
        if found is None:
            raise InputError(f"{self._path.parent} holds no results yet.")
        contents: Contents = self._unpacked(found[1])
        subjects = [
            Subject(
                outline=problem.outline,
                truth=problem.truth,
                no_truth_reason=problem.no_truth_reason,
                cells=[self._cell(row) for row in problem.rows if self._has_trials(row)],
            )
            for problem in contents.problems
        ]
        return Study(
            name=contents.name,
            subjects=[subject for subject in subjects if subject.cells],
            config_text=contents.config_text,
            manifest=contents.manifest,
            tolerance=contents.tolerance,
            is_complete=bool(found[0]),
        )

    def _cell(self, row: StoredRow) -> Cell:
        return Cell(
            method=row.method,
            guarantee=row.guarantee,
            budget=row.budget,
            load_trials=partial(self._trials, row),
        )

    def _records(self, row: StoredRow) -> sqlite3.Cursor:
        return self._connection.execute(
            "SELECT record FROM trials WHERE key = ? AND replicate < ? ORDER BY replicate",
            (row.key, row.replicates),
        )

    def _has_trials(self, row: StoredRow) -> bool:
        return bool(row.skip_reason) or self._records(row).fetchone() is not None

    def _trials(self, row: StoredRow) -> list[Trial]:
        if row.skip_reason:
            return [
                Trial(replicate=replicate, status=Status.SKIPPED, reason=row.skip_reason)
                for replicate in range(row.replicates)
            ]
        return [self._unpacked(record) for (record,) in self._records(row)]

    def _unpacked(self, record: bytes) -> Any:
        try:
            return decode(zlib.decompress(record))
        except (zlib.error, ValueError, KeyError, TypeError, MemoryError) as error:
            raise InputError(f"{self._path} is damaged: {error}.") from None


@contextmanager
def open_store(path: Path, *, writing: bool) -> Iterator[Store]:
    """Open the file, and hold SQLite's lock on it, which the system frees if we are killed."""
    try:
        with closing(sqlite3.connect(path, timeout=LOCK_SECONDS)) as connection:
            # With one holder the log needs no shared memory, so it works on network drives too.
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            connection.execute("PRAGMA trusted_schema = OFF")
            if writing:
                connection.executescript("BEGIN EXCLUSIVE; COMMIT;")
            _check_format(connection, path, writing=writing)
            if writing:
                connection.execute("PRAGMA journal_mode = WAL")
                connection.execute("PRAGMA synchronous = NORMAL")
            try:
                yield Store(connection, path)
            finally:
                # Fold the log back in, which leaves one file. On a full disk the log stays.
                if writing:
                    with suppress(sqlite3.OperationalError):
                        connection.execute("PRAGMA journal_mode = DELETE")
    except sqlite3.DatabaseError as error:
        raise _explained(error, path) from None


def _check_format(connection: sqlite3.Connection, path: Path, *, writing: bool) -> None:
    if writing and connection.execute("SELECT count(*) FROM sqlite_master").fetchone() == (0,):
        connection.executescript(_SCHEMA)
    if connection.execute("PRAGMA application_id").fetchone() != (APPLICATION_ID,):
        raise InputError(f"{path} is not a store of results.")
    if (found := connection.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
        raise InputError(f"{path} is in format {found}. Upgrade pgm-harness to open it.")


def _explained(error: sqlite3.DatabaseError, path: Path) -> HarnessError:
    kind = getattr(error, "sqlite_errorname", "")
    if kind.startswith("SQLITE_BUSY"):
        return InputError(f"another run is using {path.parent}. Wait for it to end.")
    if kind.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
        return HarnessError(
            f"could not write to {path}: {error}. Is the disk full? "
            "The finished trials are kept: make room, and run the same command again."
        )
    return InputError(f"{path} cannot be used as a store of results: {error}.")
