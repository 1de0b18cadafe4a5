"""The contract that every method keeps: ours, other libraries' and users'."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from enum import StrEnum
from typing import Any, ClassVar, NamedTuple, Self

from numpy.random import SeedSequence
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, ValidationError

from harness.errors import InputError, did_you_mean
from harness.estimate import Estimate, Floats, Integers
from harness.problems.digest import digest_of
from harness.problems.problem import Problem
from harness.problems.tasks import Kind, Task
from harness.problems.user_code.objects import UserObject
from harness.running.budget import Budget
from harness.running.costs import Cost

REQUIRED = ...  # in place of the default of an option that has none

type Steps[R] = Generator[None, None, R]  # work that pauses after each stretch


class Guarantee(StrEnum):
    EXACT = "exact"
    CONSISTENT = "consistent"  # the error vanishes as the budget grows
    APPROXIMATE = "approximate"


class Trait(StrEnum):
    """What a method offers or needs. Checks and reports go by these, never by its name."""

    DRAWS = "draws"  # its estimates keep a trace of joint draws
    WEIGHTS = "weights"  # its draws are independent and weighted, and give the log evidence
    STEP = "step"  # it is a Markov chain, and `step` makes one transition
    TEMPERED = "tempered"  # it reaches the posterior through flatter laws, and so crosses modes
    BOUNDS = "bounds"  # it proves a lower or an upper bound
    # It gives the `top` best assignments, and sums out the auxiliary variables of noisy-MAX nodes.
    EXPLANATIONS = "explanations"
    GRADIENTS = "gradients"  # it needs the gradient of a density
    EXACT_ON_TREES = "exact-on-trees"
    EXACT_ON_GAUSSIANS = "exact-on-gaussians"  # in its means, once it has converged
    # It sees a pgmpy network or a log density, not the problem, and so may fail on a kind of model
    # that it was not written for. The error bars of any draws that it returns are the harness's.
    BLACK_BOX = "black-box"


class NewDraws(NamedTuple):
    """A stretch of a sampler's draws of `problem.streamed`, after any burn-in."""

    states: NDArray[Any]  # (n, variables)
    groups: Integers  # (n,) draws in different groups are independent, as different chains are
    log_weights: Floats | None = None  # (n,) all finite


class Run(ABC):
    """Work in progress. The driver calls `advance` until the run is finished or time is up."""

    samples: int = 0
    summary_seconds: float = 0.0  # what `estimate` will take, where that is worth setting aside
    recorded_seconds: float | None = None  # what its draws took, if they were made earlier
    finished: bool = False  # a run must set this itself once it has used a budget of samples

    @abstractmethod
    def advance(self, spent: float) -> None:
        """Do a short stretch of work. `spent` is the share of the budget used so far."""

    @abstractmethod
    def estimate(self) -> Estimate:
        """Return the answer so far, or raise NoAnswer."""

    def so_far(self) -> Estimate | None:
        """Return the values so far, for a curve, if that leaves the run as it is."""
        return None

    def new_draws(self) -> Sequence[NewDraws]:
        """Hand over the draws since the last call. With none, joints rest on the trace alone."""
        return ()

    def levels(self) -> Mapping[str, float]:
        """Return numbers to be plotted against time, such as "value" and "bound"."""
        return {}


class SingleCall(Run):
    """A run that is one call, which returns its own count of samples."""

    def __init__(self, call: Callable[[], Estimate]) -> None:
        self._call = call

    def advance(self, spent: float) -> None:
        self._estimate = self._call()
        self.samples, self.finished = self._estimate.samples, True

    def estimate(self) -> Estimate:
        return self._estimate


class Method[P: Problem](BaseModel, ABC):
    """A frozen set of options: the fields of a subclass. Its docstring's first line is listed."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False, serialize_by_alias=True
    )

    name: ClassVar[str]
    guarantee: ClassVar[Guarantee]
    kinds: ClassVar[tuple[Kind, ...]] = (Kind.NETWORK,)
    tasks: ClassVar[tuple[str, ...]] = ("marginals",)
    traits: ClassVar[tuple[Trait, ...]] = ()
    default_seconds: ClassVar[float] = 1.0  # for a query that names no budget
    is_foreign: ClassVar[bool] = False  # code that we cannot interrupt, so it needs a worker
    delegates: ClassVar[bool] = False  # it only runs other methods, each on the whole problem

    @classmethod
    def serves(cls, kind: Kind, task: Task) -> bool:
        return kind in cls.kinds and task.is_among(cls.tasks)

    @classmethod
    def option_names(cls) -> list[str]:
        """An option whose name is taken, such as `start`, is a field with that alias."""
        return [field.alias or name for name, field in cls.model_fields.items()]

    @classmethod
    def option_defaults(cls) -> dict[str, Any]:
        defaults = cls.model_construct().model_dump(mode="json")
        return {name: defaults.get(name, REQUIRED) for name in cls.option_names()}

    @classmethod
    def headline(cls) -> str:
        return inspect.cleandoc(cls.__doc__ or "").partition("\n")[0]

    @classmethod
    def from_options(cls, options: Mapping[str, Any], label: str) -> Self:
        """Return the method with its options checked. They may be given as text."""
        required = [f.alias or name for name, f in cls.model_fields.items() if f.is_required()]
        check_option_names(label, options, cls.option_names(), required)
        try:
            return cls(**options)
        except ValidationError as error:
            fault = error.errors()[0]
            where = f", option {fault['loc'][0]}={fault['input']!r}" if fault["loc"] else ""
            message = fault["msg"].removeprefix("Value error, ").rstrip(".")
            raise InputError(f"method {label!r}{where}: {message}.") from None

    def option_values(self, *, only_set: bool = False) -> dict[str, Any]:
        """Return the options as a config holds them."""
        return self.model_dump(mode="json", exclude_unset=only_set)

    def declines(self, problem: P) -> str | None:
        """Say quickly why the method does not apply. `start` may still raise Declined."""
        return None

    def cost(self, problem: P) -> Cost:
        """Say quickly what a run needs, so that a portfolio can give it enough, or skip it."""
        return Cost()

    def default_budgets(self, problem: P) -> tuple[float, ...]:
        """Return the seconds for a query that names no budget, and more if chains do not mix."""
        return (self.default_seconds,)

    def includes(self, other: type["Method"]) -> bool:
        """Say whether its runs ask that method already, so that a check would learn nothing."""
        return False

    def gives_draws(self, problem: P) -> bool:
        """Say whether its run gives draws of `problem.streamed`, from which joints are counted."""
        return Trait.DRAWS in self.traits or Trait.BLACK_BOX in self.traits

    def prepare(self, problem: P) -> None:
        """Do what is not timed: imports, and a peer's compiling, kept for the next replicate."""

    @abstractmethod
    def start(self, problem: P, budget: Budget, seed: SeedSequence) -> Run: ...

    def __str__(self) -> str:
        options = self.option_values(only_set=True)
        listed = ", ".join(f"{option}={value}" for option, value in options.items())
        return f"{self.name}({listed})" if listed else self.name

    @property
    def digest(self) -> str:
        """A hash of the name and all the options. Its trials' seeds come from this."""
        return digest_of(self.name, self.option_values())

    @property
    def recorded_samples(self) -> int | None:
        """The count of its draws if they were made earlier, so that it has one trial to give."""
        return None

    @property
    def sources(self) -> tuple[UserObject, ...]:
        """The users' code that it runs."""
        return ()


def check_option_names(
    label: str, given: Collection[str], known: Collection[str], required: Collection[str]
) -> None:
    for name in (name for name in given if name not in known):
        raise InputError(f"method {label!r} has no option {name!r}. {did_you_mean(name, known)}")
    for name in (name for name in required if name not in given):
        raise InputError(f"method {label!r} needs its option {name!r}, which has no default.")


class ChainMethod[P: Problem](Method[P]):
    """A Markov chain, whose transition can be checked apart from its mixing."""

    guarantee = Guarantee.CONSISTENT
    traits: ClassVar[tuple[Trait, ...]] = (Trait.DRAWS, Trait.STEP)

    @abstractmethod
    def step(self, problem: P, states: NDArray[Any], seed: SeedSequence) -> NDArray[Any]:
        """Move each row of states (rows, variables) by one sweep of the kernel that runs use."""
