"""A study's trials in one SQLite file. Each is committed as soon as it ends."""

import shlex
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.errors import HarnessError, InputError
from harness.experiment.storage.records import UNREADABLE, Contents, KnownTruth, packed, unpacked
from harness.running.trial import Status, Trial
from harness.scoring.study import StoredCases, StoredProblem, StoredRow, Study

FORMAT = 2  # it has every record of format 1, and some that the first release cannot read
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


# A store without this table is whole too: its truths are sought again.
_TRUTHS = "CREATE TABLE IF NOT EXISTS truths (key TEXT PRIMARY KEY, record BLOB NOT NULL)"


class Damaged(InputError):
    def __init__(self, path: Path, cause: object) -> None:
        folder = shlex.quote(str(path.parent))
        super().__init__(
            f"{path} is damaged: {cause}. Run the study again, as in `harness run "
            f"{folder}/config.yaml --out {folder}`. That keeps every trial that can be read."
        )


class Store:
    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection, self._path = connection, path

    def contents(self) -> Contents | None:
        found = self._connection.execute("SELECT contents FROM study").fetchone()
        return found and self._unpacked(found[0])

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
        self.add_all(key, [trial], time_limit)

    def add_all(self, key: str, trials: Iterable[Trial], time_limit: float) -> None:
        rows = ((key, t.replicate, t.status.value, time_limit, packed(t)) for t in trials)
        self.insert("trials", rows)

    def truths(self) -> dict[str, KnownTruth | StoredCases]:
        found = self._connection.execute("SELECT key, record FROM truths")
        return {key: self._unpacked(record) for key, record in found}

    def add_truths(self, truths: Mapping[str, KnownTruth | StoredCases]) -> None:
        self.insert("truths", ((key, packed(known)) for key, known in truths.items()))

    def insert(self, table: str, rows: Iterable[tuple[Any, ...]]) -> int:
        """Add rows as they are stored, and return how many there were."""
        added = 0
        with self._connection:
            for added, row in enumerate(rows, 1):  # noqa: B007
                places = ", ".join("?" * len(row))
                self._connection.execute(f"INSERT OR REPLACE INTO {table} VALUES ({places})", row)
        return added

    def check(self) -> None:
        """Raise Damaged unless all of the file can be read."""
        if (verdict := self._connection.execute("PRAGMA integrity_check(1)").fetchone()) != ("ok",):
            raise Damaged(self._path, verdict[0])
        tables = {name for (name,) in self._connection.execute("SELECT name FROM sqlite_master")}
        for table in tables & {"study", "truths", "trials"}:
            for *_, record in self._connection.execute(f"SELECT * FROM {table}"):
                try:
                    zlib.decompress(record)
                except UNREADABLE as error:
                    raise Damaged(self._path, error) from None

    def forget_if(self, key: str, replicates: int, is_stale: Callable[[Trial], bool]) -> None:
        """Drop those of a row's first trials that are stale."""
        stale = [
            (key, trial.replicate) for trial in self._stored(key, replicates) if is_stale(trial)
        ]
        with self._connection:
            self._connection.executemany(
                "DELETE FROM trials WHERE key = ? AND replicate = ?", stale
            )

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
        problems = [
            replace(problem, rows=tuple(filter(self._has_trials, self._rows_of(problem))))
            for problem in contents.problems
        ]
        return Study(
            name=contents.name,
            problems=[problem for problem in problems if problem.rows],
            load_trials=self._trials,
            config_text=contents.config_text,
            manifest=contents.manifest,
            tolerance=contents.tolerance,
            relative_tolerance=contents.relative_tolerance,
            is_complete=bool(found[0]),
        )

    def _rows_of(self, problem: StoredProblem) -> Iterator[StoredRow]:
        """Cases are paired by their places, so a row's trials end at its first gap."""
        for row in problem.rows:
            if problem.cases is not None and not row.skip_reason:
                gaps = set(range(row.replicates + 1)) - self.replicates(row.key)
                row = replace(row, replicates=min(gaps, default=row.replicates))
            yield row

    def _records(self, key: str, replicates: int) -> sqlite3.Cursor:
        return self._connection.execute(
            "SELECT record FROM trials WHERE key = ? AND replicate < ? ORDER BY replicate",
            (key, replicates),
        )

    def _stored(self, key: str, replicates: int) -> list[Trial]:
        return [self._unpacked(record) for (record,) in self._records(key, replicates)]

    def _has_trials(self, row: StoredRow) -> bool:
        return bool(row.skip_reason) or any(self._records(row.key, row.replicates))

    def _trials(self, row: StoredRow) -> list[Trial]:
        if row.skip_reason:
            return [
                Trial(replicate=replicate, status=Status.SKIPPED, reason=row.skip_reason)
                for replicate in range(row.replicates)
            ]
        return self._stored(row.key, row.replicates)

    def _unpacked(self, record: bytes) -> Any:
        try:
            return unpacked(record)
        except UNREADABLE as error:
            raise Damaged(self._path, error) from None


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
                connection.execute(_TRUTHS)
                connection.execute(f"PRAGMA user_version = {FORMAT}")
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
    if kind.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
        return Damaged(path, error)
    return InputError(f"{path} cannot be used as a store of results: {error}.")
