"""The outcomes that users get as a message, never as a traceback, and phrases for them."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

MAX_CHOICES_SHOWN = 12


class HarnessError(Exception):
    """Its message is written for the user."""


class InputError(HarnessError, ValueError):
    """Bad input. The message says where, what, and what to do."""


class ImpossibleEvidence(InputError):
    """The evidence is proven to have probability zero."""


class Improper(InputError):
    """The density's integral is infinite, so nothing that is asked of it exists."""


class Declined(HarnessError):
    """The method does not apply to this problem, or cannot fit its budget."""

    doubts: tuple[Any, ...] = ()  # what it learnt first, which holds of any other method's answer


class NoAnswer(HarnessError):
    """The method ran and has nothing to report. The message says what to try."""


class Voided(NoAnswer, InputError):
    """The run showed that the method's options do not suit this problem. In a study, it is a row
    with no answer; in a query, bad input."""


def listed(items: Iterable[str], most: int = 8) -> str:
    """Return "a, b and c", or "a, b and 5 more"."""
    shown = list(items)
    if (more := len(shown) - most) > 1:
        shown[most:] = [f"{more:,} more"]
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the nearest choice or, failing that, lists the first few."""
    known = list(choices)
    by_folded = {choice.casefold(): choice for choice in known}
    if nearest := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    if not known:
        return "There are none."
    shown = ", ".join(map(repr, known[:MAX_CHOICES_SHOWN]))
    return f"Choose from {shown}{', ...' if len(known) > MAX_CHOICES_SHOWN else '.'}"
