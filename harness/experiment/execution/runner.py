"""A study from its plan to its files."""

import logging
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.errors import InputError
from harness.experiment.config.plan import Plan
from harness.experiment.execution.fallback import with_simulated_cases
from harness.experiment.execution.phases import phases
from harness.experiment.execution.pools import LocalPool, Pool
from harness.experiment.execution.progress import Progress
from harness.experiment.execution.reuse import changed_files, with_behaviour, with_software
from harness.experiment.execution.truths import challenge_truths, find_truths
from harness.experiment.storage.description import describe
from harness.experiment.storage.folder import (
    STORE_NAME,
    check_vacant,
    claimed,
    default_folder,
)
from harness.experiment.storage.ownership import check_owner, config_file_of
from harness.experiment.storage.publishing import REPORT_NAME, begin, publish
from harness.experiment.storage.salvage import salvage
from harness.experiment.storage.store import Store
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
        if mended := salvage(folder):
            logging.getLogger(__name__).warning(mended)
        # A new folder is made only once the evidence is known to be possible.
        store = _claim(held, plan, folder, placement) if (folder / STORE_NAME).exists() else None
        pool = held.enter_context(closing(_pool_for(plan, placement, progress)))
        plan = with_software(plan, fresh=placement.fresh)
        stored = None if placement.fresh else store.truths() if store else {}
        sought = find_truths(plan, pool, progress, stored)
        if plan.may_simulate:
            plan, sought = with_simulated_cases(plan, sought[0], pool, progress)
        names = [planned.name for planned in plan.problems]
        densities = {n: s.known.density for n, s in zip(names, sought, strict=True) if s.known}
        densities |= {n: "known" for n, s in zip(names, sought, strict=True) if s.has_case_truths}
        # Probes run here even for a cluster, since they show which files must be sent to it.
        with closing(LocalPool(placement.jobs, progress.compiling)) as here:
            plan = with_behaviour(plan, densities, here, progress)
        store = store or _claim(held, plan, folder, placement)
        store.add_truths({each.key: each.known for each in sought if each.known})
        store.add_truths({s.key: s.cases for s in sought if s.cases and s.has_case_truths})
        config_file = config_file_of(plan, folder, store.contents())
        begin(store, describe(plan, sought, folder, config_file), folder)
        scored = {name for name, each in zip(names, sought, strict=True) if each.finding.truth}
        shared: dict[str, Any] = {"deadline": deadline, "with_truth": densities, "scored": scored}
        try:
            left_out = sum(
                kind(pool, store, progress, share=share, **shared).run(rows, fresh=placement.fresh)
                for kind, rows, share in phases(plan)
            )
        except KeyboardInterrupt:
            pool.cancel()
            if (study := store.study()).problems:
                progress.tell("Interrupted. Writing a report of the trials that have finished.")
                publish(study, folder)
                progress.tell(f"Wrote {folder / REPORT_NAME}. Run the same command to resume.")
            raise
        if left_out:
            progress.tell(
                f"{left_out:,} trials were left out, to keep to the study's time. "
                "Run it again for more, or raise the limits in its config.yaml."
            )
        # In a pool of its own, since the trials' is cancelled when the study's time runs out.
        with closing(LocalPool(placement.jobs, progress.compiling)) as here:
            judged = challenge_truths(plan, sought, store, here)
        if judged != sought:
            store.add_truths({each.key: each.known for each in judged if each.known})
            store.begin(describe(plan, judged, folder, config_file))
        store.mark_complete()
        _warn_of_edits(plan)
        progress.begin("report", 1)
        return publish(store.study(), folder), folder


def _claim(held: ExitStack, plan: Plan, folder: Path, placement: Placement) -> Store:
    store = held.enter_context(claimed(folder))
    check_owner(plan, folder, store.contents(), is_chosen=bool(placement.out))
    return store


def _warn_of_edits(plan: Plan) -> None:
    sources = list({source: None for row in plan.rows for source in row.sources})
    for name in dict.fromkeys(changed_files(sources, [source.files() for source in sources])):
        logging.getLogger(__name__).warning(
            "%s changed while the study ran. Run the study again to take that in.", name
        )


def _pool_for(plan: Plan, placement: Placement, progress: Progress) -> Pool:
    if placement.scheduler is None:
        pool = LocalPool(placement.jobs, progress.compiling)
        if placement.jobs and pool.slots(1) < placement.jobs:
            progress.tell(f"Running {pool.slots(1)} jobs, one a core, to keep the timing fair.")
        return pool
    from harness.experiment.execution.cluster import ClusterPool

    with_peers = any(row.method.is_foreign and not row.skip_reason for row in plan.rows)
    return ClusterPool(placement.scheduler, placement.jobs, progress, with_peers=with_peers)
