"""What `compare` does when its question has no exact answer: it simulates cases like it."""

from dataclasses import replace

from harness.errors import InputError
from harness.experiment.config.cases import plan_cases
from harness.experiment.config.plan import Plan, make_plan
from harness.experiment.config.problem_entries import PlannedProblem
from harness.experiment.config.schema import SWEEPS, Simulation
from harness.experiment.execution.pools import Pool
from harness.experiment.execution.progress import Progress
from harness.experiment.execution.truths import Sought, find_truths
from harness.problems.discrete.problem import DiscreteProblem
from harness.running.costs import sweep_operations
from harness.running.workers import LimitExceeded, WorkerDied
from harness.truth.finding import Finding
from harness.truth.simulation import why_not_simulated

CASES_PER_REPLICATE = 4  # 40 by default, which a dozen methods can answer within two minutes
# So few cases tell good methods apart only if their draws are well smoothed: for a second or two.
MAX_SWEEPS, CHAIN_OPERATIONS = 2000, 1e9
OWN_REPLICATES = 2  # with no truth, the user's own case shows only the answers and their spread
NO_TRUTH = "each case comes instead with one exact posterior draw, which no method sees"


def with_simulated_cases(
    plan: Plan, own: Sought, pool: Pool, progress: Progress
) -> tuple[Plan, list[Sought]]:
    """Return the plan as it should now be, and what is known of each of its problems."""
    (planned,), truth = plan.problems, own.finding.truth
    # A network's sampled reference is too coarse to rank good methods. A density's must serve.
    is_network = isinstance(planned.problem, DiscreteProblem)
    is_sampled = truth and is_network and truth.origin.startswith("reference")
    if truth and truth.values is not None and not is_sampled:
        return plan, [own]
    if not (reason := why_not_simulated(planned.problem)):
        try:
            longer = _with_cases(plan, planned)
            progress.tell("There is no exact answer, so methods are judged on simulated cases.")
            only = replace(longer, problems=longer.problems[1:])
            (cases,) = find_truths(only, pool, progress, None)
            return longer, [own, cases._replace(finding=Finding(None, NO_TRUTH))]
        except (InputError, LimitExceeded, WorkerDied) as error:
            reason = f"that failed: {error}"
    told = f"{own.finding.reason.rstrip('.')}. No case can be simulated from it, as {reason}"
    return plan, [own if truth else own._replace(finding=own.finding._replace(reason=told))]


def _with_cases(plan: Plan, planned: PlannedProblem) -> Plan:
    count = CASES_PER_REPLICATE * plan.config.replicates
    problem, request = planned.problem, Simulation(simulate=count)
    if isinstance(problem, DiscreteProblem):
        sweeps = int(CHAIN_OPERATIONS / count / sweep_operations(problem.graph))
        request = Simulation(
            simulate=count,
            observe=None if problem.has_evidence else [],
            sweeps=min(max(sweeps, SWEEPS), MAX_SWEEPS),
        )
    entry = {"cases": request.model_dump(exclude_none=True), "truth": "none", "replicates": 1}
    pooled = replace(
        planned,
        name=f"cases like {planned.name}",
        entry={**planned.entry, **entry},
        cases=plan_cases(problem, request, plan.config.seed, plan.source.folder),
    )
    own = replace(planned, entry={**planned.entry, "replicates": OWN_REPLICATES})
    # Peers compile each case afresh, and on a wide network even one case can take them minutes.
    peers = {row.label for row in plan.rows if row.method.is_foreign and not row.method.sources}
    entries = []
    for each in plan.config.methods:
        if not (plan.chose_methods and each.method in peers):
            entries.append(each)
        elif not isinstance(problem, DiscreteProblem):
            entries.append(each.model_copy(update={"problems": [own.name]}))
    config = plan.config.model_copy(update={"methods": entries})
    longer = make_plan(config, plan.source, [own, pooled])
    return replace(longer, name=plan.name, installed=plan.installed)
