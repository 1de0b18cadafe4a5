"""A user's subclass of `Method`, run with its own modules, and with its estimates checked."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from numpy.random import SeedSequence
from numpy.typing import NDArray

from harness.errors import InputError
from harness.estimate import Estimate
from harness.methods.users.calls import UserCode, UserMethod
from harness.methods.users.declaration import Declaration
from harness.methods.users.options import refuse_reserved
from harness.methods.users.validation import check_new_draws, validated
from harness.problems.problem import Problem
from harness.running.budget import Budget
from harness.running.costs import Cost
from harness.running.method import Method, NewDraws, Run


class UserSubclass(UserMethod):
    """The source is the class, or an instance whose options can still be changed."""

    @classmethod
    def around(cls, code: UserCode) -> Self:
        given = code.source.value
        own: Any = given if isinstance(given, type) else type(given)
        missing = [name for name in ("name", "guarantee") if name not in dir(own)]
        if missing := missing + sorted(own.__abstractmethods__):
            raise InputError(f"{code.label} must define `{'` and `'.join(missing)}`.")
        refuse_reserved(code.label, given.option_names())
        try:
            declared = Declaration.of(given.kinds, given.tasks, given.guarantee, given.traits)
        except InputError as error:
            raise InputError(f"{code.label}: {error}") from None
        return cls.of(code, declared)

    def headline(self) -> str:  # type: ignore[override]
        return self._code.source.value.headline()

    def option_names(self) -> list[str]:  # type: ignore[override]
        return self._code.source.value.option_names()

    def option_defaults(self) -> dict[str, Any]:  # type: ignore[override]
        return self._code.run(self._code.source.value.option_defaults)

    def with_options(self, options: Mapping[str, Any]) -> Self:
        given, method = self._code.source.value, self.model_copy()
        with self._code.source.scope:
            if not isinstance(given, Method):
                inner: Method = given.from_options(options, self.name)
            elif options:
                earlier = given.model_dump(exclude_unset=True)
                inner = given.from_options(earlier | dict(options), self.name)
            else:
                inner = given
            method._configured, method._option_sources = inner, inner.sources
            method._settings, method._set = (
                inner.option_values(),
                tuple(inner.option_values(only_set=True)),
            )
        return method

    @property
    def default_seconds(self) -> float:  # type: ignore[override]
        return self._configured.default_seconds

    @property
    def delegates(self) -> bool:  # type: ignore[override]
        return self._code.source.value.delegates

    @property
    def digest(self) -> str:
        return self._code.run(lambda: self._configured.digest)

    def declines(self, problem: Problem) -> str | None:
        return super().declines(problem) or self._code.run(self._configured.declines, problem)

    def cost(self, problem: Problem) -> Cost:
        return self._code.run(self._configured.cost, problem)

    def default_budgets(self, problem: Problem) -> tuple[float, ...]:
        return self._code.run(self._configured.default_budgets, problem)

    def includes(self, other: type[Method]) -> bool:
        return self._code.run(self._configured.includes, other)

    def prepare(self, problem: Problem) -> None:
        self._code.run(self._configured.prepare, problem)

    def step(self, problem: Problem, states: NDArray[Any], seed: SeedSequence) -> NDArray[Any]:
        return self._code.run(self._configured.step, problem, states, seed)

    def start(self, problem: Problem, budget: Budget, seed: SeedSequence) -> Run:
        run = self._code.run(self._configured.start, problem, budget, seed)
        if not isinstance(run, Run):
            raise self._code.fault(f"returned a {type(run).__name__} from `start`, not a Run.")
        return _CheckedRun(self._code, run, problem, budget)


class _CheckedRun(Run):
    def __init__(self, code: UserCode, run: Run, problem: Problem, budget: Budget) -> None:
        self._code, self._run, self._problem, self._budget = code, run, problem, budget
        self._follow()

    def _follow(self) -> None:
        run = self._run
        self.samples, self.finished = int(run.samples), run.finished
        self.summary_seconds = run.summary_seconds

    def advance(self, spent: float) -> None:
        before, limit = self.samples, self._budget.samples
        self._code.run(self._run.advance, spent)
        self._follow()
        if limit and limit <= before < self.samples and not self.finished:
            raise self._code.fault(
                f"went on past its {self._budget}. A run sets `finished` when it has used them."
            )

    def levels(self) -> Mapping[str, float]:
        return self._code.run(self._run.levels)

    def new_draws(self) -> Sequence[NewDraws]:
        stretches = self._code.run(self._run.new_draws)
        with self._code.checking_answer():
            check_new_draws(self._problem, stretches)
        return stretches

    def so_far(self) -> Estimate | None:
        estimate = self._code.run(self._run.so_far)
        return None if estimate is None else self._checked(estimate)

    def estimate(self) -> Estimate:
        estimate = self._code.run(self._run.estimate)
        self._follow()
        return self._checked(estimate)

    def _checked(self, estimate: object) -> Estimate:
        with self._code.checking_answer():
            if not isinstance(estimate, Estimate):
                raise InputError(
                    f"it is a {type(estimate).__name__}, not an Estimate. "
                    "`harness.estimate_of(problem, answer)` makes one of a mapping."
                )
            return validated(self._problem, estimate)
