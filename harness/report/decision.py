"""What both gates return: a verdict, its sentences and its exit status."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from harness.report.text import printable

PASS, FAIL, UNDECIDED = "pass", "fail", "undecided"
EXIT_STATUSES = {PASS: 0, FAIL: 1, UNDECIDED: 3}  # 2 is for bad input


class Decision(ABC):
    """A pass, a failure, or neither. It is true only for a pass."""

    @property
    @abstractmethod
    def verdict(self) -> str: ...

    @abstractmethod
    def sentences(self) -> Iterator[str]: ...

    @property
    def passed(self) -> bool:
        return self.verdict == PASS

    def __bool__(self) -> bool:
        return self.passed

    @property
    def exit_status(self) -> int:
        return EXIT_STATUSES[self.verdict]

    def __repr__(self) -> str:
        return f"{self.verdict.upper()}: " + "\n  ".join(map(printable, self.sentences()))

    def to_dict(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "passed": self.passed,
            "exit_status": self.exit_status,
            "findings": list(self.sentences()),
        }
