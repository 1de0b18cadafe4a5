"""A cursor over a text, which moves by regular expressions and knows its line."""

import re
from pathlib import Path

from harness.errors import InputError
from harness.estimate import Floats
from harness.problems.formats.decimals import NumberError, parse_numbers
from harness.problems.formats.text import fault_at, read_text, shown

ESCAPED_STRING = r'"(?:[^"\\]++|\\(?s:.))*+"'
_SPACE = re.compile(r"\s*+")


def unquoted(word: str) -> str:
    """Return what an `ESCAPED_STRING` holds, or a bare word as it is."""
    return re.sub(r'\\(["\\])', r"\1", word[1:-1]) if word.startswith('"') else word


def pattern(expression: str) -> re.Pattern[str]:
    """Compile a step, which takes any white space after it. A space stands for any, or none."""
    return re.compile(f"(?:{expression}) ".replace(" ", r"\s*+"), re.IGNORECASE)


class Scanner:
    def __init__(self, path: Path, strings_and_comments: re.Pattern[str], marks: str) -> None:
        """The pattern's first group is a string, in which the `marks` start no comment."""
        self.path = path
        self.text = self.with_comments = read_text(path)
        # One character is sought many times faster than two.
        if any(mark[0] in self.text and mark in self.text for mark in marks.split()):
            self.text = strings_and_comments.sub(
                lambda found: found[1] or " " + "\n" * found[0].count("\n"), self.text
            )
        self.position = 0
        self.accept(_SPACE)

    @property
    def at_end(self) -> bool:
        return self.position == len(self.text)

    def accept(self, step: re.Pattern[str]) -> re.Match[str] | None:
        if found := step.match(self.text, self.position):
            self.position = found.end()
        return found

    def expect(self, step: re.Pattern[str], what: str) -> re.Match[str]:
        if found := self.accept(step):
            return found
        raise self.unexpected(what)

    def numbers(self, found: re.Match[str], group: int, separators: str, zero: str = "") -> Floats:
        """Return the numbers in a group of a step. `zero` is a word that stands for 0."""
        text = found[group].replace(zero, "0".ljust(len(zero))) if zero else found[group]
        for separator in separators:
            text = text.replace(separator, " ")
        try:
            return parse_numbers(text)
        except NumberError as error:
            raise self.fault(found.start(group) + error.offset, str(error)) from None

    def unexpected(self, what: str) -> InputError:
        rest = self.text[self.position : self.position + 100].partition("\n")[0]
        found = f"found {shown(rest)}" if rest else "the file ends"
        return self.fault(self.position, f"expected {what}, but {found}.")

    def fault(self, position: int, message: str) -> InputError:
        position = min(position, len(self.text.rstrip()))
        return fault_at(self.path, self.text.count("\n", 0, position) + 1, message)
