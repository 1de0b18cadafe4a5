"""What verification found, for people, for scripts and for pytest."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from textwrap import indent
from typing import Any

UNCHECKED = "applies"  # the name of the check that fails when no other could be made
NOTE = "Note: "


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str


def note(name: str, detail: str) -> Check:
    """Worth knowing, and no fault."""
    return Check(name, True, NOTE + detail)


@dataclass(frozen=True)
class MethodOutcome:
    method: str
    job: str  # the task, and the kind of model
    checks: Sequence[Check]

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def __str__(self) -> str:
        failed = {check.name for check in self.checks if not check.passed}
        word = "NOT VERIFIED" if failed == {UNCHECKED} else "FAILED" if failed else "passed"
        lines = [f"{self.method} ({self.job}): {word}"]
        for check in self.checks:
            first, _, rest = check.detail.removeprefix(NOTE).partition("\n")
            mark = "note" if check.detail.startswith(NOTE) else "ok  " if check.passed else "FAIL"
            lines.append(f"  {mark} {check.name}: {first}")
            lines += [indent(rest, " " * 7)] if rest else []
        return "\n".join(lines)


@dataclass(frozen=True, repr=False)
class Verification:
    outcomes: Sequence[MethodOutcome]

    @property
    def passed(self) -> bool:
        return all(outcome.passed for outcome in self.outcomes)

    def __bool__(self) -> bool:
        """So that a bare `assert verify(...)` cannot pass a wrong sampler."""
        return self.passed

    def assert_passed(self) -> None:
        __tracebackhide__ = True  # pytest then shows the user's line, not this one
        if not self.passed:
            raise AssertionError("\n".join(str(o) for o in self.outcomes if not o.passed))

    def to_json(self) -> list[dict[str, Any]]:
        return [asdict(outcome) | {"passed": outcome.passed} for outcome in self.outcomes]

    def __repr__(self) -> str:
        return "\n".join(map(str, self.outcomes))
