"""What a user's function says of itself, as a subclass of `Method` does in its class attributes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from harness.errors import InputError, did_you_mean
from harness.problems.tasks import TASKS, Kind
from harness.running.method import Guarantee, Trait

type Words = str | Iterable[str]

_ATTRIBUTE = "__harness_declaration__"


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """What is left empty is not known."""

    kinds: tuple[Kind, ...] = ()
    tasks: tuple[str, ...] = ()
    guarantee: Guarantee | None = None
    traits: tuple[Trait, ...] = ()

    @classmethod
    def of(cls, kinds: Words, tasks: Words, guarantee: Words, traits: Words) -> "Declaration":
        return cls(
            kinds=_among(kinds, Kind, "kind"),
            tasks=_among(tasks, TASKS, "task"),
            guarantee=next(iter(_among(guarantee, Guarantee, "guarantee")), None),
            traits=_among(traits, Trait, "trait"),
        )


def _among[T](given: Words, choices: Iterable[T], noun: str) -> tuple[T, ...]:
    known = {str(choice): choice for choice in choices}
    words = [str(given)] if isinstance(given, str) else list(map(str, given))
    for word in words:
        if word not in known:
            raise InputError(f"there is no {noun} {word!r}. {did_you_mean(word, known)}")
    return tuple(known[word] for word in words)


def declare[F: Callable[..., Any]](
    *, kind: Words = (), task: Words = (), guarantee: Words = (), traits: Words = ()
) -> Callable[[F], F]:
    """A decorator that says what a function is for, so that nothing is guessed.

    `kind` is network, density or time-series. `task` is marginals, map, marginal-map, smoothing,
    or a list of them; marginals include joints. A function for time series that names no task is
    taken for a filter.
    `guarantee` is exact, consistent or approximate. The trait `step` marks one move of a chain.
    """
    declaration = Declaration.of(kind, task, guarantee, traits)

    def mark(function: F) -> F:
        setattr(function, _ATTRIBUTE, declaration)
        return function

    return mark


def declaration_of(function: Any) -> Declaration:
    while isinstance(function, partial) and not hasattr(function, _ATTRIBUTE):
        function = function.func
    call = getattr(type(function), "__call__", None)  # noqa: B004
    return getattr(function, _ATTRIBUTE, getattr(call, _ATTRIBUTE, Declaration()))
