"""A function's keyword-only parameters as options. Configs and the command line give only text."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from functools import partial
from pathlib import PurePath
from typing import Any, get_type_hints

import numpy as np
from pydantic import PydanticUserError, TypeAdapter, ValidationError

from harness.errors import InputError

# The keys of a config's method entry, and the keywords of `query`.
RESERVED = frozenset(
    {"method", "label", "budget", "replicates", "threads", "problems", "check"}
    | {"model", "evidence", "evidence_file", "options", "samples", "seconds", "seed", "task"}
    | {"variables", "parameters", "expectations", "precision", "top", "cases", "out"}
)
_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NULLS = ("null", "none", "~")
_NUMBER = re.compile(r"[+-]?((\d[\d_]*\.?\d*|\.\d+)(e[+-]?\d+)?|\.?inf)")


class NotPlain(Exception):
    """A value has no form in a config."""


@dataclass(frozen=True)
class Option:
    default: Any  # inspect.Parameter.empty if it must be set
    annotation: TypeAdapter[Any] | None

    def value(self, given: Any) -> Any:
        """Convert by the annotation, else by the default's type, or raise ValueError."""
        if self.annotation:
            return None if _guessed(given) is None is self.default else _as(self.annotation, given)
        try:
            return _like(self.default, given)
        except ValueError:
            if _guessed(given) is None:
                return None
            if isinstance(given, str | list | dict) and given == _as_text(given):
                raise
            return given  # an object from Python is no misprint

    def saved_default(self) -> Any:
        """Return the default as a config holds it. Raise NotPlain unless it would be read back."""
        with suppress(ValueError):
            if (saved := plain(self.value(_as_text(plain(self.default))))) == plain(self.default):
                return saved
        raise NotPlain


def options_of(function: Callable[..., Any]) -> dict[str, Option]:
    parameters, fixed = inspect.signature(function).parameters.values(), set[str]()
    while isinstance(function, partial):
        fixed |= RESERVED & function.keywords.keys()
        function = function.func
    written = inspect.unwrap(function if inspect.isroutine(function) else type(function).__call__)
    return {
        parameter.name: Option(parameter.default, _adapter(parameter.annotation, written))
        for parameter in parameters
        if parameter.kind is parameter.KEYWORD_ONLY and parameter.name not in fixed
    }


def _adapter(annotation: Any, function: Any) -> TypeAdapter[Any] | None:
    """Return None for an annotation that says nothing about text, or cannot be evaluated."""
    holder = type("Holder", (), {"__annotations__": {"option": annotation}})
    with suppress(NameError, AttributeError, TypeError, SyntaxError, PydanticUserError):
        names = getattr(function, "__globals__", {})
        hint = get_type_hints(holder, names, names, include_extras=True)["option"]
        if hint not in (inspect.Parameter.empty, Any, object, list, tuple, dict):
            return TypeAdapter(hint)
    return None


def _as(adapter: TypeAdapter[Any], given: Any) -> Any:
    """Try the text as numbers, then as it is, and then as a list with no brackets."""
    readings = [_guessed(given, {}), given]
    if isinstance(given, str):
        readings += [_guessed(_listed(given), {}), _listed(given)]
    faults = []
    for reading in readings:
        try:
            return adapter.validate_python(reading)
        except ValidationError as error:
            faults.append(error.errors()[0]["msg"])
    raise ValueError(faults[1].partition(", unable")[0])


def _like(default: Any, given: Any) -> Any:
    if isinstance(default, bool | str | Enum | PurePath):
        return _as(TypeAdapter(type(default)), given)
    if isinstance(default, int | float | np.number):
        if not isinstance(number := _guessed(given, {}), int | float | np.number):
            raise ValueError(f"Input should be a number, as the default {default} is")
        return float(number) if isinstance(default, float) else number
    if isinstance(default, list | tuple | np.ndarray) and isinstance(given, list | tuple | str):
        items = _listed(given) if isinstance(given, str) else given
        example = default[0] if len({type(item) for item in default}) == 1 else None
        values = [_like(example, item) for item in items]
        if isinstance(default, np.ndarray):
            return np.array(values)
        return values if isinstance(default, list) else tuple(values)
    return _guessed(given)


def _guessed(given: Any, words: Mapping[str, bool] = _WORDS) -> Any:
    """Read text as YAML would, but 1e3 as the whole number that a budget of 1e3 is."""
    if type(given) is dict:
        return {key: _guessed(item, words) for key, item in given.items()}
    if type(given) is list:
        return [_guessed(item, words) for item in given]
    if not isinstance(given, str):
        return given
    if _NUMBER.fullmatch(text := given.strip().lower()):
        with suppress(ValueError):
            return int(text)
        number = float(text.replace(".inf", "inf"))
        return int(number) if number.is_integer() and "." not in text else number
    return None if text in _NULLS else words.get(text, given)


def _listed(text: str) -> list[str]:
    return [part.strip() for part in text.split(",")]


def _as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_text(item) for key, item in value.items()}
    return list(map(_as_text, value)) if isinstance(value, list) else str(value)


def plain(value: Any) -> Any:
    """Return the value in JSON's types, or raise NotPlain."""
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, PurePath):
        return str(value)
    if value is None or isinstance(value, int | float | str):
        return value
    raise NotPlain


def refuse_reserved(label: str, names: Iterable[str]) -> None:
    for name in sorted(RESERVED.intersection(names)):
        advice = "Take all randomness from `rng`." if name == "seed" else "Rename it."
        raise InputError(
            f"{label} cannot have an option named {name!r}: configs and `query` already use that "
            f"name. {advice}"
        )
