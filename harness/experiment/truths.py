"""The truths of a study's problems, sought side by side in the pool that will run its trials."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from harness.experiment.plan import Plan
from harness.experiment.pools import Pool
from harness.experiment.progress import Progress
from harness.experiment.questions import Question
from harness.running.workers import Watch, call_limited
from harness.truth.finder import find_truth
from harness.truth.finding import Finding


def _limited_task(
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
    seconds: float,
    memory: float,
    watch: Watch,
) -> Any:
    return call_limited(function, *arguments, seconds=seconds, memory=memory, watch=watch)


def find_truths(plan: Plan, pool: Pool, progress: Progress) -> list[Finding]:
    limits = plan.config.limits

    def call(function: Callable[..., Any], *arguments: Any, seconds: float, memory: float) -> Any:
        return pool.submit(_limited_task, function, arguments, seconds, memory).result()

    def find(question: Question) -> Finding:
        progress.describe(question.name)
        with plan.source.blaming(question.key):
            finding = find_truth(
                question.problem, seconds=limits.truth_seconds, memory=limits.memory, call=call
            )
        progress.advance()
        return finding

    progress.begin("truths", len(plan.questions))
    with ThreadPoolExecutor(pool.slots(1)) as threads:
        try:
            return list(threads.map(find, plan.questions))
        except BaseException:
            pool.cancel()
            raise
