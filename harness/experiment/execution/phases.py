"""Which of a study's rows run together, in what order, and with what share of its time."""

from collections.abc import Iterator

from harness.experiment.config.plan import Plan, PlannedRow
from harness.experiment.execution.case_schedule import CaseSchedule
from harness.experiment.execution.schedule import Schedule
from harness.running.method import Trait

# A trial outside the cases counts as this many of theirs, so that its time has a margin. Rows on
# cases can be scored on fewer of them, but a plain row that is not reached has nothing to show.
PLAIN_WEIGHT = 3


def phases(plan: Plan) -> Iterator[tuple[type[Schedule], list[PlannedRow], float]]:
    """Yield the rows that are scheduled together, and their share of the time that is left.

    Cases come first, since a recommendation may rest on them alone.
    """
    pooled = [planned.name for planned in plan.problems if planned.cases]
    rows = [row for row in plan.rows if not row.skip_reason]
    if plan.config.limits.study_seconds:
        places = {planned.name: place for place, planned in enumerate(plan.problems)}
        rows.sort(key=lambda row: (places[row.name], _lateness(row)))
    groups: list[tuple[type[Schedule], list[PlannedRow]]] = [
        *((CaseSchedule, [row for row in rows if row.name == name]) for name in pooled),
        (Schedule, [row for row in rows if not row.cases]),
    ]
    left = sum(map(_weight, rows))
    for kind, group in groups:
        if weight := sum(map(_weight, group)):
            yield kind, group, weight / left
            left -= weight


def _weight(row: PlannedRow) -> int:
    return row.trials * (1 if row.cases else PLAIN_WEIGHT)


def _lateness(row: PlannedRow) -> tuple[bool, ...]:
    """Order the methods so that a study which runs out of time loses least.

    The user's own come first. On models with no exact answer, message passing and chains tend to
    beat weighted draws. A portfolio must compile all its members, and a peer the model itself.
    """
    method = row.method
    return (
        not method.sources,
        method.is_foreign,
        method.delegates,
        Trait.WEIGHTS in method.traits,
        Trait.DRAWS in method.traits,
    )
