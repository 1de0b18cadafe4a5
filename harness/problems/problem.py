"""What every kind of problem offers to the code that runs, scores and reports it."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from harness.estimate import Floats, Integers, Quantities
from harness.problems.tasks import Kind, Task
from harness.problems.user_code.objects import UserObject


@dataclass(frozen=True, eq=False, kw_only=True)
class Outline:
    """All that a report needs to know of a problem, as plain data that is stored with results."""

    name: str
    kind: Kind
    task: Task
    description: str  # one line, such as "Bayesian network, 37 variables, 3 observed"
    digest: str
    quantities: Quantities
    edges: Integers | None = None  # (edges, 2) into quantities.variables
    picture: Floats | None = None  # (rows, columns) in [0, 1], when the variables are its pixels
    observations: Floats | None = None  # (steps,) of a time series, on its first state's scale
    rows: int | None = None  # of data, for learning


class Problem(ABC):
    """Immutable and picklable. The name is a label: it changes no number."""

    kind: ClassVar[Kind]
    name: str
    task: Task

    @cached_property
    def quantities(self) -> Quantities:
        return self.task.quantities(self)

    @property
    @abstractmethod
    def digest(self) -> str:
        """A hash, the same in every process, of its tables or of how its code behaves."""

    @property
    def asks_joints(self) -> bool:
        """Whether it asks of a network what needs several variables at once."""
        return False

    @property
    def stream_key(self) -> str:
        """What its trials' seeds come from. No edit to users' code changes it."""
        return self.digest

    @property
    def sources(self) -> tuple[UserObject, ...]:
        """The users' code that answering it runs."""
        return ()

    @property
    def scope(self) -> AbstractContextManager[None]:
        """Work on the problem within this, so that a user's model finds its own modules."""
        return self.sources[0].scope if self.sources else nullcontext()

    @abstractmethod
    def outline(self) -> Outline: ...
