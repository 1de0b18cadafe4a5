"""The truths of a study's problems: recalled where that is safe, else sought in the pool."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from harness.errors import InputError
from harness.estimate import Floats
from harness.experiment.config.plan import Plan
from harness.experiment.config.problem_entries import PlannedProblem
from harness.experiment.environment import software
from harness.experiment.execution.case_truths import judge_cases, pooled_finding
from harness.experiment.execution.pools import Pool, call_in
from harness.experiment.execution.progress import Progress
from harness.experiment.execution.reuse import changed_files
from harness.experiment.storage import shared_truths
from harness.experiment.storage.records import KnownTruth
from harness.experiment.storage.store import Store
from harness.problems.digest import digest_of
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.formats.published import read_published
from harness.problems.problem import Problem
from harness.problems.tasks import MARGINALS
from harness.problems.user_code.objects import FileHashes
from harness.running.workers import LimitExceeded, WorkerDied
from harness.scoring.study import WITHHELD, StoredCases
from harness.truth.challenge import can_be_challenged, lacking, redone
from harness.truth.finder import find_truth
from harness.truth.finding import Finding
from harness.truth.real.nodes import density_at_nodes, has_nodes
from harness.truth.real.peaks import places_reached


class Sought(NamedTuple):
    finding: Finding
    key: str
    known: KnownTruth | None  # what is to be stored
    cases: StoredCases | None = None

    @property
    def has_case_truths(self) -> bool:
        return self.cases is not None and self.cases.truth is not None


def find_truths(
    plan: Plan, pool: Pool, progress: Progress, stored: Mapping[str, Any] | None
) -> list[Sought]:
    """`stored` holds the study's earlier truths. With None, every truth is sought afresh."""
    allowed = _allowed(plan)
    # Here, since it runs users' code, which takes over this process's imports meanwhile.
    keys = [_key(planned.problem, allowed, plan.installed) for planned in plan.problems]

    def find(planned: PlannedProblem, key: str) -> Sought:
        progress.describe(planned.name)
        problem, known = planned.problem, None
        if planned.cases:
            with plan.source.blaming(planned.key):
                sought = _judged_cases(planned, key, stored or {}, pool, allowed)
            progress.advance()
            return sought
        if planned.truth or not planned.seeks_truth:
            progress.advance()
            return Sought(Finding(planned.truth, "" if planned.truth else WITHHELD), key, None)
        with plan.source.blaming(planned.key):
            if stored is not None:
                known = stored.get(key) or (shared_truths.load(key) if planned.is_public else None)
            if known and _still_holds(known, problem, pool, allowed):
                finding = Finding(known.truth)
            else:
                finding, known = _seek(problem, pool, allowed)
                if known and planned.is_public:
                    shared_truths.save(key, known)
            sought = Sought(finding, key, known)
            if known and known.reached is not None:
                sought = _challenged(sought, planned, known.reached, pool, allowed)
        progress.advance()
        return sought

    progress.begin("truths", len(plan.problems))
    try:
        with ThreadPoolExecutor(pool.slots(1)) as threads, pool.cancelling_on_error():
            return list(threads.map(find, plan.problems, keys))
    finally:
        shared_truths.tidy()


def _judged_cases(
    planned: PlannedProblem, key: str, stored: Mapping[str, Any], pool: Pool, allowed: Any
) -> Sought:
    assert planned.cases
    # The request also holds the sweeps, which change the outcomes but not the cases.
    key = digest_of(key, planned.cases.digest, repr(getattr(planned.cases, "request", "")))
    # Nothing here could see that users' code still has the truths that it had.
    known = stored.get(key) if planned.seeks_truth and not planned.problem.sources else None
    cases = known or judge_cases(planned.cases, pool, allowed, planned.seeks_truth)
    finding = pooled_finding(cases) if planned.seeks_truth else Finding(None, WITHHELD)
    return Sought(finding, key, None, cases)


def challenge_truths(
    plan: Plan, sought: Sequence[Sought], store: Store, pool: Pool
) -> list[Sought]:
    """Redo or withdraw each truth that lacks mass which a stored trial reached."""
    allowed, study, found = _allowed(plan), store.study(), []
    rows = {problem.outline.name: problem.rows for problem in study.problems}
    with ThreadPoolExecutor(pool.slots(1)) as threads, pool.cancelling_on_error():
        for planned, each in zip(plan.problems, sought, strict=True):
            values = np.empty(0)
            if (
                each.known
                and each.finding.truth
                and can_be_challenged(planned.problem, each.finding.truth)
            ):
                # In this thread, which is the store's.
                trials = chain.from_iterable(map(study.load_trials, rows.get(planned.name, ())))
                values = places_reached(planned.problem, (trial.estimate for trial in trials))
            found.append(threads.submit(_challenged, each, planned, values, pool, allowed))
        return [future.result() for future in found]


def _challenged(
    sought: Sought, planned: PlannedProblem, values: Floats, pool: Pool, allowed: Any
) -> Sought:
    """The first truth stays stored, as the trials' keys rest on it, with the places that it lacks.

    So each run judges those again, by the density as it then is.
    """
    (finding, key, known, _), problem = sought, planned.problem
    if not (known and values.size):
        return sought
    try:
        places = call_in(pool, lacking, problem, finding.truth, values, **allowed)
    except (InputError, LimitExceeded, WorkerDied):  # a wrong method may go anywhere
        return sought
    if not places.size:
        return sought
    if values is not known.reached:
        earlier = places[:, :0] if known.reached is None else known.reached
        known = replace(known, reached=np.hstack((earlier, places)))
        if planned.is_public:
            shared_truths.save(key, known)
    arguments = problem, known.truth, known.reached, allowed["seconds"]
    try:
        finding = call_in(pool, redone, *arguments, **allowed)
    except (InputError, LimitExceeded, WorkerDied) as error:
        finding = Finding(
            None, f"a trial reached mass that it lacked, and redoing it failed: {error}"
        )
    return Sought(finding, key, known)


def _allowed(plan: Plan) -> dict[str, Any]:
    return {"seconds": plan.config.limits.truth_seconds, "memory": plan.config.limits.memory}


def _key(problem: Problem, allowed: Mapping[str, float], installed: str) -> str:
    is_published = isinstance(problem, DiscreteProblem) and problem.task == MARGINALS
    published = read_published(problem) if is_published else None  # type: ignore[arg-type]
    return digest_of(
        problem.digest,
        [(source.digest, installed) for source in problem.sources],
        *map(Path.read_bytes, published.files if published else ()),
        dict(allowed),
        software(with_peers=False),
    )


def _still_holds(known: KnownTruth, problem: Problem, pool: Pool, allowed: Any) -> bool:
    if changed_files(problem.sources, known.files):
        return False
    return known.density == _density(problem, known, pool, allowed)


def _density(problem: Problem, known: KnownTruth, pool: Pool, allowed: Any) -> str:
    if not has_nodes(problem):
        return ""
    try:
        return call_in(pool, density_at_nodes, problem, known.truth, **allowed)
    except (InputError, LimitExceeded, WorkerDied) as error:
        return type(error).__name__


def _seek(problem: Problem, pool: Pool, allowed: Any) -> tuple[Finding, KnownTruth | None]:
    read: list[FileHashes] = []

    def call(function: Any, *arguments: Any, **limits: Any) -> Any:
        work = partial(function, *arguments)
        result, read[:] = call_in(pool, _noting_files, problem, work, **limits)
        return result

    finding = find_truth(problem, call=call, **allowed)
    if finding.truth is None:
        return finding, None
    known = KnownTruth(truth=finding.truth, files=tuple(read))
    return finding, replace(known, density=_density(problem, known, pool, allowed))


def _noting_files(problem: Problem, work: Any) -> tuple[Any, Sequence[FileHashes]]:
    return work(), [source.files() for source in problem.sources]
