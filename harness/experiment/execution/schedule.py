"""The order in which trials are handed to a pool, and storing each as it comes back."""

import time
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import groupby
from math import inf
from typing import Any

from harness.errors import HarnessError, ImpossibleEvidence
from harness.estimate import Estimate
from harness.experiment.config.plan import PlannedRow
from harness.experiment.execution.pools import Pool
from harness.experiment.execution.progress import Progress
from harness.experiment.execution.reuse import changed_files
from harness.experiment.execution.trials import Order, carry_out, pickled, without_answer
from harness.experiment.storage.store import Store
from harness.running.checkpoints import SHORTENING
from harness.running.trial import Status, Trial
from harness.running.workers import LimitExceeded

WAKE_SECONDS = 0.5
MIN_REPLICATES = 2  # for a variance, even when the study's time is short
# The shorter runs for a trial's curves lengthen its wait by up to this factor.
CHECKPOINTED_WAIT = SHORTENING / (SHORTENING - 1)


@dataclass(eq=False)
class Work:
    """What is left of a row."""

    row: PlannedRow
    settled: set[int]
    next_replicate: int = 0
    left: int = field(init=False)
    dropped: int = 0  # trials that it gave up, to keep to the study's time
    seconds: float = 0.0  # that its trials took, apart from compiling
    finished: int = 0
    answered: int = 0
    timed_out: bool = False

    def __post_init__(self) -> None:
        self.left = self.row.trials - sum(done < self.row.trials for done in self.settled)

    def take(self) -> int:
        while self.next_replicate in self.settled:
            self.next_replicate += 1
        self.next_replicate, self.left = self.next_replicate + 1, self.left - 1
        return self.next_replicate - 1


@dataclass(eq=False)
class Batch:
    """One method's rows on one problem. A slot stays with them, to reuse what it compiled."""

    works: list[Work]
    set_up_seconds: float | None = None
    trial_seconds: float = 0.0

    @cached_property
    def pickled_method(self) -> bytes:
        return pickled(self.works[0].row.method)

    def unfinished(self) -> Work | None:
        return next((work for work in self.works if work.left), None)

    def is_worth_sharing(self) -> bool:
        """Tell whether a second slot would help, though a peer must then compile again."""
        method = self.works[0].row.method
        if method.sources or not method.is_foreign:
            return True
        work_ahead = self.trial_seconds * sum(work.left for work in self.works)
        return self.set_up_seconds is not None and work_ahead > self.set_up_seconds


@dataclass(frozen=True)
class _Flight:
    batch: Batch
    work: Work
    replicates: Sequence[int]
    started: float


def _wait_for(estimate: Estimate) -> float:
    return estimate.seconds * (CHECKPOINTED_WAIT if estimate.checkpoints else 1)


class Schedule:
    def __init__(
        self,
        pool: Pool,
        store: Store,
        progress: Progress,
        *,
        deadline: float | None,
        with_truth: Collection[str],
        scored: Collection[str],
        share: float,
    ) -> None:
        """The `scored` problems have a truth, and those `with_truth` one that we worked out.

        `share` is how much of the time until the deadline these rows should take.
        """
        self._scored, self._started = scored, time.monotonic()
        self._allowed = inf if deadline is None else share * (deadline - self._started)
        self._pool, self._store, self._progress = pool, store, progress
        self._deadline, self._with_truth = deadline, with_truth
        self._flights: dict[Future[Any], _Flight] = {}
        self._waiting: deque[Batch] = deque()
        self._begun: list[Batch] = []
        self._freed: list[Batch] = []
        self._is_changed: dict[object, bool] = {}  # many rows read the same, perhaps large, files
        self._pickled = lru_cache(maxsize=4)(pickled)

    def run(self, rows: Sequence[PlannedRow], *, fresh: bool) -> int:
        """Return how many trials there was no time for.

        With `fresh`, a stored trial stays until its new run has ended and takes its place.
        """
        # Rows that differ only in their labels share their trials.
        longest = {r.key: r for r in sorted(rows, key=lambda r: r.trials)}
        for row in longest.values():
            self._store.forget_unsettled(row.key, row.time_limit)
            if row.sources:
                self._forget_stale(row)
        distinct = (row for row in rows if longest.get(row.key) is row)
        works = [Work(row, set() if fresh else self._store.replicates(row.key)) for row in distinct]
        total, left = sum(work.row.trials for work in works), sum(work.left for work in works)
        self._progress.begin("trials", total, done=total - left)
        if left < total:
            self._progress.tell(f"{total - left:,} of {total:,} trials are already stored.")
        for threads in sorted({work.row.budget.threads for work in works}):
            chosen = (work for work in works if work.left and work.row.budget.threads == threads)
            self._waiting = deque(self._batches(chosen))
            self._drain(threads)
        if self._is_overdue():
            self._pool.cancel()
        self._close_unreached([work for work in works if not work.finished])
        # More time would not help a row that was tried and never answered.
        hopeful = [work for work in works if work.answered or not work.finished]
        return sum(work.left + work.dropped for work in hopeful)

    def _batches(self, works: Iterator[Work]) -> Iterator[Batch]:
        by_pair = groupby(works, lambda work: (work.row.name, work.row.label))
        return (Batch(list(group)) for _, group in by_pair)

    def _forget_stale(self, row: PlannedRow) -> None:
        """A trial can read files that no probe does, so each keeps its own list."""

        def is_stale(trial: Trial) -> bool:
            if (read := (row.sources, repr(trial.files))) not in self._is_changed:
                self._is_changed[read] = bool(changed_files(row.sources, trial.files))
            return self._is_changed[read]

        self._store.forget_if(row.key, row.trials, is_stale)

    def _seconds_left(self) -> float:
        """Return what is left of these rows' share of the study's time."""
        return self._started + self._allowed - time.monotonic()

    def _is_overdue(self) -> bool:
        return self._deadline is not None and time.monotonic() > self._deadline

    def _drain(self, threads: int) -> None:
        while not self._is_overdue():
            slots = self._pool.slots(threads)
            while len(self._flights) < slots and (batch := next(self._candidates(), None)):
                self._launch(batch)
            if not self._flights:
                return
            done, _ = wait(self._flights, WAKE_SECONDS, FIRST_COMPLETED)
            for future in done:
                self._record(future, slots)

    def _candidates(self) -> Iterator[Batch]:
        """Yield batches with work left: one that just freed a slot, a new one, or any other."""
        while self._freed:
            if (batch := self._freed.pop()).unfinished():
                yield batch
        self._begun = [batch for batch in self._begun if batch.unfinished()]
        if self._waiting:
            self._begun.append(self._waiting.popleft())
            yield self._begun[-1]
        flying = {flight.batch for flight in self._flights.values()}
        yield from (b for b in self._begun if b not in flying or b.is_worth_sharing())

    def _launch(self, batch: Batch) -> None:
        work = batch.unfinished()
        assert work is not None
        future, replicates = self._submit(batch, work)
        self._flights[future] = _Flight(batch, work, replicates, time.monotonic())
        self._progress.describe(f"{work.row.name}: {work.row.label}")

    def _submit(self, batch: Batch, work: Work) -> tuple[Future[Any], list[int]]:
        order = self._order(batch, work.row, self._pickled(work.row.problem), work.take())
        return self._pool.submit(carry_out, order, threads=order.budget.threads), [order.replicate]

    def _order(self, batch: Batch, row: PlannedRow, problem: bytes, replicate: int) -> Order:
        return Order(
            problem=problem,
            method=batch.pickled_method,
            budget=row.budget,
            check=row.check,
            seed=row.seed,
            replicate=replicate,
            seconds=row.time_limit,
            memory=row.limits.memory,
            has_truth=row.name in self._scored,
        )

    def _record(self, future: Future[Any], slots: int) -> None:
        flight = self._flights.pop(future)
        batch, work = flight.batch, flight.work
        trials = self._outcome(future, flight)
        self._store.add_all(work.row.key, trials, work.row.time_limit)
        self._progress.advance(len(trials))
        elapsed = (time.monotonic() - flight.started) / len(trials)
        seconds = sum(_wait_for(trial.estimate) if trial.estimate else elapsed for trial in trials)
        batch.trial_seconds = seconds / len(trials)
        if batch.set_up_seconds is None:
            batch.set_up_seconds = elapsed - batch.trial_seconds
        work.seconds += seconds
        work.finished += len(trials)
        work.answered += sum(trial.status is Status.OK for trial in trials)
        work.timed_out |= any(trial.status is Status.TIMEOUT for trial in trials)
        if self._has_had_its_share(work, slots):
            self._progress.advance(work.left)
            work.dropped, work.left = work.left, 0
        self._freed.append(batch)

    def _outcome(self, future: Future[Any], flight: _Flight) -> list[Trial]:
        try:
            return [found] if isinstance(found := future.result(), Trial) else found
        except ImpossibleEvidence as error:
            if flight.work.row.name not in self._with_truth:
                raise
            return [without_answer(replicate, error) for replicate in flight.replicates]
        except HarnessError:
            raise
        except Exception as error:
            return [without_answer(replicate, error) for replicate in flight.replicates]

    def _has_had_its_share(self, work: Work, slots: int) -> bool:
        """Under a limit on the study's time, slow rows get fewer replicates."""
        if self._deadline is None:
            return False
        rows = sum(w.left > 0 for batch in (*self._begun, *self._waiting) for w in batch.works)
        share = self._seconds_left() * min(1, slots / max(rows, 1))
        return work.timed_out or (work.next_replicate >= MIN_REPLICATES and work.seconds > share)

    def _close_unreached(self, works: Sequence[Work]) -> None:
        """Give a reason to each row that has no trial. Any later run will try it again."""
        for work in works:
            if not self._store.replicates(work.row.key):
                limit = work.row.limits.study_seconds
                error = LimitExceeded(f"was not finished within the whole study's {limit:g} s")
                self._store.add(work.row.key, without_answer(0, error), time_limit=0)
