"""The order of the trials on one problem's cases."""

from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any

from harness.experiment.execution.case_trials import carry_out_cases
from harness.experiment.execution.schedule import Batch, Schedule, Work

RUN_SECONDS = 0.5  # of the trials that are sent together: Ctrl-C loses no more than this
LEAD = 4  # a row is sent at most a quarter as many trials as it has had, so rows keep in step
FIRST_CASES = 8  # enough to rank on, so a row has these before the next method is compiled
SLOW = 4  # times its budget. Setting up on a large model makes a good method overrun by less
MAX_UNANSWERED = 3  # under a limit on the study's time, a row with no answer to so many is dropped


class CaseSchedule(Schedule):
    """Rows take turns, so that a study which is cut short still has them on the same cases."""

    def _candidates(self) -> Iterator[Batch]:
        self._begun += self._waiting
        self._waiting.clear()
        self._freed.clear()
        waiting = {batch: work for batch in self._begun if (work := batch.unfinished())}
        flying = {flight.batch for flight in self._flights.values()}

        def turn(batch: Batch) -> tuple[int, bool]:
            # Two workers that start on one method together would both compile it.
            return max(waiting[batch].next_replicate, FIRST_CASES - 1), batch in flying

        return iter(sorted(waiting, key=turn) if self._seconds_left() > 0 else ())

    def _batches(self, works: Iterator[Work]) -> Iterator[Batch]:
        return (Batch([work]) for work in works)

    def _submit(self, batch: Batch, work: Work) -> tuple[Future[Any], list[int]]:
        affordable = RUN_SECONDS / max(batch.trial_seconds or RUN_SECONDS, 1e-4)
        count = min(int(affordable), work.next_replicate // LEAD, work.left)
        numbers = [work.take() for _ in range(max(count, 1))]
        row = work.row
        order = self._order(batch, row, self._pickled(row.cases), numbers[0])
        future = self._pool.submit(carry_out_cases, order, numbers, threads=row.budget.threads)
        return future, numbers

    def _has_had_its_share(self, work: Work, slots: int) -> bool:
        """Under a limit on the study's time, no hopeless or slow row may hold up the others."""
        if self._deadline is None:
            return False
        is_hopeless = not work.answered and work.finished >= MAX_UNANSWERED
        is_slow = work.seconds > SLOW * work.finished * (work.row.budget.seconds or 0)
        has_had_more = work.seconds > self._allowed * slots / len(self._begun)
        return work.timed_out or is_hopeless or (is_slow and has_had_more)
