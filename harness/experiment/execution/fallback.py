"""What `compare` does when its question has no exact answer: it simulates cases like it."""

from dataclasses import replace

from harness.errors import InputError
from harness.experiment.config.cases import plan_cases
from harness.experiment.config.plan import Plan, PlannedRow, make_plan
from harness.experiment.config.problem_entries import PlannedProblem
from harness.experiment.config.schema import Simulation
from harness.experiment.execution.pools import Pool
from harness.experiment.execution.progress import Progress
from harness.experiment.execution.truths import Sought, find_truths
from harness.problems.tasks import Kind
from harness.running.workers import LimitExceeded, WorkerDied
from harness.truth.simulation import why_not_simulated

# As many cases as a dozen methods can answer in two minutes. So few need their draws smoothed well.
SIMULATION = Simulation(simulate=40, sweeps=1000)
OWN_REPLICATES = 2  # with no truth, the user's own case shows only the answers and their spread
NO_TIME = "was left out, to leave time for the simulated cases. Name it with --method to run it"


def with_simulated_cases(
    plan: Plan, own: Sought, pool: Pool, progress: Progress
) -> tuple[Plan, list[Sought]]:
    """Return the plan as it should now be, and what is known of each of its problems."""
    (planned,), truth = plan.problems, own.finding.truth
    is_sampled = truth and planned.problem.kind is Kind.NETWORK and truth.origin.startswith("refer")
    if truth and truth.values is not None and not is_sampled:
        return plan, [own]
    if not (reason := why_not_simulated(planned.problem)):
        try:
            longer = _with_cases(plan, planned)
            progress.tell("There is no exact answer, so methods are judged on simulated cases.")
            only = replace(longer, problems=longer.problems[1:])
            return longer, [own, *find_truths(only, pool, progress, None)]
        except (InputError, LimitExceeded, WorkerDied) as error:
            reason = f"that failed: {error}"
    told = f"{own.finding.reason.rstrip('.')}. No case can be simulated from it, as {reason}"
    return plan, [own if truth else own._replace(finding=own.finding._replace(reason=told))]


def _with_cases(plan: Plan, planned: PlannedProblem) -> Plan:
    config, problem = plan.config, planned.problem
    name = f"cases like {planned.name}"
    entry = {"cases": SIMULATION.model_dump(exclude_none=True), "truth": "none", "replicates": 1}
    cases = plan_cases(problem, SIMULATION, config.seed, plan.source.folder)
    pooled = replace(planned, name=name, entry={**planned.entry, **entry}, cases=cases)
    own = replace(planned, entry={**planned.entry, "replicates": OWN_REPLICATES})
    longer = make_plan(config, plan.source, [own, pooled])

    def is_left_out(row: PlannedRow) -> bool:
        """Peers compile each case afresh, and on a wide network even one can take minutes."""
        is_peer = plan.chose_methods and row.method.is_foreign and not row.method.sources
        return is_peer and (row.cases is not None or problem.kind is Kind.NETWORK)

    rows = [replace(row, skip_reason=NO_TIME) if is_left_out(row) else row for row in longer.rows]
    return replace(plan, problems=longer.problems, methods=longer.methods, rows=rows)
