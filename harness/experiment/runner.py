"""A study from its plan to its files."""

import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from harness.errors import InputError
from harness.experiment.description import describe
from harness.experiment.folder import (
    STORE_NAME,
    check_vacant,
    claimed,
    default_folder,
)
from harness.experiment.plan import Plan
from harness.experiment.pools import LocalPool, Pool
from harness.experiment.progress import Progress
from harness.experiment.publishing import REPORT_NAME, begin, publish
from harness.experiment.schedule import Schedule
from harness.experiment.truths import find_truths
from harness.problems.formats.text import typed_path

if TYPE_CHECKING:
    from harness.scoring.tables import Scores


@dataclass(frozen=True, kw_only=True)
class Placement:
    """Where a study runs and is kept. None of this changes its numbers."""

    out: str | PathLike[str] | None = None
    jobs: int | None = None
    scheduler: str | None = None
    fresh: bool = False

    def __post_init__(self) -> None:
        if self.jobs is not None and not (isinstance(self.jobs, int) and self.jobs >= 1):
            raise InputError(f"jobs must be a whole number from 1 up, not {self.jobs!r}.")


def run_study(plan: Plan, placement: Placement, progress: Progress) -> tuple["Scores", Path]:
    """Run what is not yet stored, and write the files. On Ctrl-C, write them and raise it again."""
    allowed = plan.config.limits.study_seconds
    deadline = time.monotonic() + allowed if allowed else None
    folder = typed_path(placement.out) if placement.out else default_folder(plan.name)
    check_vacant(folder)
    with ExitStack() as held:
        # A new folder is made only once the evidence is known to be possible.
        store = held.enter_context(claimed(folder, plan.name)) if _has_store(folder) else None
        pool = held.enter_context(closing(_pool_for(plan, placement, progress)))
        findings = find_truths(plan, pool, progress)
        plan = plan.with_problems([finding.problem for finding in findings])
        store = store or held.enter_context(claimed(folder, plan.name))
        begin(store, describe(plan, findings, folder), folder)
        for row in plan.rows if placement.fresh else ():
            store.forget(row.key)
        with_truth = {q.name for q, f in zip(plan.questions, findings, strict=True) if f.truth}
        try:
            Schedule(pool, store, progress, deadline=deadline, with_truth=with_truth).run(plan.rows)
        except KeyboardInterrupt:
            pool.cancel()
            if (study := store.study()).subjects:
                progress.tell("Interrupted. Writing a report of the trials that have finished.")
                publish(study, folder)
                progress.tell(f"Wrote {folder / REPORT_NAME}. Run the same command to resume.")
            raise
        store.mark_complete()
        progress.begin("report", 1)
        return publish(store.study(), folder), folder


def _has_store(folder: Path) -> bool:
    return (folder / STORE_NAME).exists()


def _pool_for(plan: Plan, placement: Placement, progress: Progress) -> Pool:
    if placement.scheduler is None:
        pool = LocalPool(placement.jobs, progress.compiling)
        if placement.jobs and pool.slots(1) < placement.jobs:
            progress.tell(f"Running {pool.slots(1)} jobs, one a core, to keep the timing fair.")
        return pool
    from harness.experiment.cluster import ClusterPool

    with_peers = any(row.method.is_foreign and not row.skip_reason for row in plan.rows)
    return ClusterPool(placement.scheduler, placement.jobs, progress, with_peers=with_peers)
