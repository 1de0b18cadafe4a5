"""Runs of numbers in a file."""

import re

import numpy as np

from harness.errors import InputError
from harness.estimate import Floats
from harness.problems.formats.text import shown

_WORD = re.compile(r"\S+", re.ASCII)
_NUMBER = re.compile(r"[+-]?(?:\d++\.?\d*+|\.\d++)(?:e[+-]?\d++)?", re.IGNORECASE | re.ASCII)
_TINY_EXPONENT = re.compile(r"-(?<=[eE]-)\d{3,}")


class NumberError(InputError):
    def __init__(self, message: str, offset: int) -> None:
        super().__init__(message)
        self.offset = offset  # into the text


def parse_numbers(text: str) -> Floats:
    """Return the numbers that white space parts."""
    try:
        numbers = np.fromstring(text, sep=" ") if text.strip() else np.empty(0)
    except ValueError:
        word = next(word for word in _WORD.finditer(text) if not _NUMBER.fullmatch(word[0]))
        advice = " Decimals are written with a point." if "," in word[0] else ""
        raise NumberError(f"{shown(word[0])} is not a number.{advice}", word.start()) from None
    for exponent in _TINY_EXPONENT.finditer(text):
        word_text = text[max(exponent.start() - 400, 0) : exponent.end()].split()[-1]
        if float(word_text) == 0 and float(word_text.lower().partition("e")[0]) != 0:
            message = f"{shown(word_text)} is too small for a 64-bit float, and would become zero."
            raise NumberError(message, exponent.start())
    return numbers
