"""What every adapter of users' code shares: its scope, its options, and whose fault an error is."""

import pickle
import sys
import traceback
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from typing import Any, Self

import cloudpickle
import numpy as np
from pydantic import PrivateAttr

from harness.errors import Declined, HarnessError, ImpossibleEvidence, InputError, NoAnswer
from harness.estimate import Floats
from harness.methods.users.declaration import Declaration
from harness.problems.tasks import JOINT, PAIRS, TASKS, Kind, Task, described
from harness.problems.user_code.objects import UserObject
from harness.running.method import Guarantee, Method, Trait


class UserFault(HarnessError):
    """Users' code raised, or returned what it may not."""


class FaultyAnswer(UserFault):
    """It returned an answer, and not draws, and that answer is not valid."""


@dataclass(frozen=True)
class UserCode:
    source: UserObject
    label: str

    def run[R](self, function: Callable[..., R], /, *arguments: Any, **options: Any) -> R:
        """Call a part of it, with its own modules in place."""
        try:
            # Standard output is for tables and JSON.
            with self.source.scope, redirect_stdout(sys.stderr):
                return function(*arguments, **options)
        except (Declined, NoAnswer, ImpossibleEvidence):
            raise
        except (Exception, SystemExit) as error:
            theirs = error.__traceback__ and error.__traceback__.tb_next
            frames = "".join(traceback.format_tb(theirs)).rstrip()
            raise self.fault(f"raised {type(error).__name__}: {error}\n{frames}") from None

    def fault(self, what: str) -> UserFault:
        return UserFault(f"{self.label} {what}")

    @contextmanager
    def checking_answer(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise FaultyAnswer(f"{self.label} returned a faulty answer: {error}") from None

    def log_weights(self, weights: Any) -> Floats:
        try:
            checked = np.asarray(weights, np.float64)
        except (TypeError, ValueError):
            raise self.fault("returned a `_weight` that is not a number.") from None
        for bad in checked[~(np.isfinite(checked) & (checked >= 0))][:1]:
            raise self.fault(
                f"returned the weight {bad}: weights are finite, not negative, and not logs."
            )
        with np.errstate(divide="ignore"):
            return np.log(checked)


class UserMethod(Method[Any]):
    """One class stands for many users' methods, so what they declare is the instance's."""

    is_foreign = True

    _code: UserCode = PrivateAttr()
    _declared: Declaration = PrivateAttr()
    _settings: dict[str, Any] = PrivateAttr(default_factory=dict)  # the options, as JSON
    _set: tuple[str, ...] = PrivateAttr(())  # those that were given
    _option_sources: tuple[UserObject, ...] = PrivateAttr(())
    _configured: Any = PrivateAttr(None)  # the options as objects, whose classes may be the user's
    _keeps_all_draws: bool = PrivateAttr(False)

    @classmethod
    def of(cls, code: UserCode, declared: Declaration) -> Self:
        method = cls()
        method._code, method._declared = code, declared
        return method

    @abstractmethod
    def with_options(self, options: Mapping[str, Any]) -> Self:
        """Return a copy that can run, with its options checked. They may be given as text."""

    def is_for_task_of(self, problem: Any) -> bool:
        """Tell whether it answers that task, which a function may show only when it is called."""
        return True

    def keeping_all_draws(self) -> Self:
        """Rows may come in any order, sorted too, so the first of them do not show their law."""
        method = self.model_copy()
        method._keeps_all_draws = True
        return method

    @property
    def name(self) -> str:  # type: ignore[override]
        return self._code.label

    @property
    def guarantee(self) -> Guarantee:  # type: ignore[override]
        return self._declared.guarantee or Guarantee.CONSISTENT

    @property
    def kinds(self) -> tuple[Kind, ...]:  # type: ignore[override]
        return self._declared.kinds

    @property
    def tasks(self) -> tuple[str, ...]:  # type: ignore[override]
        # The task `joint` is for a method that works out the table itself.
        return self._declared.tasks or tuple(name for name in TASKS if name != JOINT.name)

    @property
    def traits(self) -> tuple[Trait, ...]:  # type: ignore[override]
        return self._declared.traits

    @property
    def sources(self) -> tuple[UserObject, ...]:
        return (self._code.source, *self._option_sources)

    def serves(self, kind: Kind, task: Task) -> bool:  # type: ignore[override]
        return kind in self.kinds and task.is_among(self.tasks)

    def declines(self, problem: Any) -> str | None:
        if self.serves(problem.kind, problem.task):
            return None
        return f"is for {' and '.join(described(*pair) for pair in PAIRS if self.serves(*pair))}"

    def option_values(self, *, only_set: bool = False) -> dict[str, Any]:
        return {k: v for k, v in self._settings.items() if k in self._set or not only_set}

    def __getstate__(self) -> dict[Any, Any]:
        with self._code.source.scope:
            packed = {"_configured": cloudpickle.dumps(self._configured)}
        state = super().__getstate__()
        return state | {"__pydantic_private__": state["__pydantic_private__"] | packed}

    def __setstate__(self, state: dict[Any, Any]) -> None:
        super().__setstate__(state)
        with self._code.source.scope:
            self._configured = pickle.loads(self._configured)
