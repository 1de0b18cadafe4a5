"""Field types for numbers as users type them in configs and options."""

from contextlib import suppress
from typing import Annotated

from pydantic import BeforeValidator, Field


def _allow_exponent(typed: object) -> object:
    if isinstance(typed, str) and "e" in typed.lower():
        with suppress(ValueError):
            return float(typed)
    return typed


# 1e6 is as good as 1000000.
Whole = Annotated[int, BeforeValidator(_allow_exponent), Field(ge=0)]
Count = Annotated[Whole, Field(ge=1)]
