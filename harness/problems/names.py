"""Matching the names that users type to a model's own spelling."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property

from harness.errors import InputError, did_you_mean
from harness.problems.arrays import other_spellings

# With no leading zero: 007 is a code, and not the number 7.
_NUMBER = re.compile(r"[+-]?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:e[+-]?[0-9]{1,3})?")


def _folded(name: str) -> str | Decimal:
    folded = unicodedata.normalize("NFC", name).strip().casefold()
    folded = folded.replace(", ", ",") if folded.endswith("]") else folded  # ArviZ's w[0, 1]
    return Decimal(folded) if _NUMBER.fullmatch(folded) else folded


class Names:
    """Finds a name by its exact spelling, else the one that is the same in another letter case or
    as a number, such as 2.0 for 2. An array's labelled entry is also found by its position."""

    def __init__(self, names: Sequence[str], owner: str, noun: str) -> None:
        self._position = {name: index for index, name in enumerate(names)}
        self._owner, self._noun = owner, noun

    @cached_property
    def _spellings(self) -> dict[str, int]:
        listed = self._position.items()
        return {
            other: at for name, at in listed for other in other_spellings(name)
        } | self._position

    @cached_property
    def _alike(self) -> dict[str | Decimal, dict[int, str]]:
        alike: dict[str | Decimal, dict[int, str]] = {}
        for name, position in self._spellings.items():
            alike.setdefault(_folded(name), {})[position] = name
        return alike

    def find(self, typed: object) -> int:
        name = str(typed)
        if name in self._position:
            return self._position[name]
        if name in self._spellings:
            return self._spellings[name]
        if len(alike := self._alike.get(_folded(name), {})) == 1:
            return next(iter(alike))
        advice = (
            f"It could be {' or '.join(map(repr, alike.values()))}."
            if alike
            else did_you_mean(name, self._position)
        )
        raise InputError(f"{self._owner} has no {self._noun} {name!r}. {advice}")
