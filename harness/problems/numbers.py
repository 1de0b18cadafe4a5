"""Field types for numbers as users type them in configs and options."""

from math import inf
from typing import Annotated

from pydantic import BeforeValidator, Field


def _whole(typed: object) -> object:
    """1e6 is as good as 1000000."""
    if not isinstance(typed, str | float) or str(typed).strip().isdecimal():
        return typed
    try:
        number = float(typed)
    except ValueError:
        number = inf
    if not number.is_integer():
        raise ValueError(f"must be a whole number, such as 20 or 1e6, not {typed!r}")
    if abs(number) >= 2**63:
        raise ValueError("is too large")
    return int(number)


Whole = Annotated[int, BeforeValidator(_whole), Field(ge=0)]
Count = Annotated[Whole, Field(ge=1, lt=2**63)]  # a kernel can take it; a seed may be larger
