"""The verdict of the gate against regressions, in sentences and as JSON."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from math import inf, isfinite, isnan
from typing import Any

from harness.errors import listed
from harness.report.decision import FAIL, PASS, UNDECIDED, Decision
from harness.report.differences import differences
from harness.report.text import counted, duration, figure, percent
from harness.scoring.changes import FALSE_ALARMS, POWER
from harness.scoring.checks import Check, Outcome
from harness.scoring.regression import SPARE_SECONDS, SPEED_MARGIN, regression_checks
from harness.scoring.tables import Scores

SUSPICIOUS = 1.5  # an error that grew this many times is mentioned, though it passed
MAX_NAMED = 3  # rows in a sentence. Of more, only the methods and the problems are named
NOUNS = {
    "rmse": "error",
    "standardised_error": "error with the quantities' correlation taken out",
    "log_evidence_error": "error in ln Z",
    "map_gap": "gap to the optimum",
    "map_log_value": "log value",
    "brier": "Brier score",
    "seconds": "time",
    "answers": "share of runs with an answer",
}


@dataclass(frozen=True, kw_only=True, repr=False)
class Gate(Decision):
    """A new study held against a baseline. docs/gate.md defines the fields."""

    base: str
    new: str
    checks: Sequence[Check]
    unfinished: Sequence[str]
    differences: Sequence[str]  # of the studies' questions and settings
    speed_margin: float

    def having(self, outcome: Outcome) -> list[Check]:
        return [check for check in self.checks if check.outcome is outcome]

    @property
    def regressions(self) -> list[Check]:
        return self.having(Outcome.REGRESSED) if self._shares_a_row else []

    @property
    def _shares_a_row(self) -> bool:
        return any(check.measure != "row" for check in self.checks)

    @property
    def compared(self) -> list[Check]:
        """The errors whose tests could have shown a regression, or that did not change at all."""
        main = [check for check in self.checks if check.is_main]
        return [check for check in main if check.detectable < inf or check.is_identical]

    @property
    def verdict(self) -> str:
        if self.regressions:
            return FAIL
        is_open = self.unfinished or self.having(Outcome.UNDECIDED) or not self.compared
        return UNDECIDED if is_open else PASS

    @property
    def detectable(self) -> float:
        """The growth in error that would have been caught on any row that was tested."""
        return max((check.detectable for check in self._tested("ratio")), default=inf)

    def _tested(self, scale: str) -> list[Check]:
        return [c for c in self.checks if c.is_main and c.scale == scale and not isnan(c.level)]

    def sentences(self) -> Iterator[str]:
        yield self._headline()
        for outcome in (Outcome.REGRESSED, Outcome.UNDECIDED):
            if self._shares_a_row:
                yield from _described(self.having(outcome))
        for name in self.unfinished:
            yield f"{name} is unfinished. Run it again to resume."
        if not self.passed:  # they may well be the cause
            yield from self.differences
        if not self.regressions:
            yield from self._sensitivity()
        grown = [c for c in self._tested("ratio") if c.outcome is Outcome.PASSED]
        if grown := [check for check in grown if check.change > SUSPICIOUS]:
            worst = _measured(max(grown, key=lambda check: check.change))
            yield f"{worst} Chance could explain that, and more replicates would tell."
        yield from _described(self.having(Outcome.IMPROVED))
        if self._shares_a_row:
            yield from _described(self.having(Outcome.NOT_COMPARED))
        if self.passed:
            yield from self.differences

    def _headline(self) -> str:
        if found := self.regressions:
            worse = len({_named(check) for check in found if check.measure != "row"})
            lacked = sum(check.measure == "row" for check in found)
            faults = [f"is worse than {self.base} on {counted(worse, 'row')}"] * bool(worse)
            faults += [f"lacks {counted(lacked, 'row')} that {self.base} has"] * bool(lacked)
            return f"{self.new} {', and '.join(faults)}."
        if self.passed:
            rows = counted(len(self.compared), "row")
            return f"No regression from {self.base} to {self.new} was found, in {rows} compared."
        cause = ""
        if not self.compared:
            cause = "no error could be tested"
            if not self._shares_a_row:
                cause = "they have no problem, method and budget in common"
        start = f"It cannot be told whether {self.new} is worse than {self.base}"
        return f"{start}, since {cause}." if cause else f"{start}."

    def _sensitivity(self) -> Iterator[str]:
        often = f"{percent(POWER)} of the time"
        ratios = self._tested("ratio")
        if seen := [check for check in ratios if check.detectable < inf]:
            worst = max(seen, key=lambda check: check.detectable)
            others = "other " if len(seen) < len(ratios) else ""
            yield (
                f"An error {figure(worst.detectable, 3)} times as large on any one {others}row "
                f"would have been caught {often}. The hardest row is {_named(worst)}."
            )
        if blind := [check for check in ratios if check.detectable == inf]:
            yield (
                f"The replicates of {_all_named(blind)} are too few or too scattered to be "
                "sure of catching a regression of any size. Run more of them."
            )
        for measure, unit in (("map", "nats in a log value"), ("brier", "in a Brier score")):
            if sizes := [c.detectable for c in self._tested("difference") if measure in c.measure]:
                yield f"A loss of {figure(max(sizes))} {unit} would have been caught {often}."
        if same := sum(check.is_identical for check in self.compared):
            yield f"The numbers of {counted(same, 'row')} are exactly those of the baseline."

    def __repr__(self) -> str:
        speed = "Time is not tested."
        if self.speed_margin < inf:
            speed = (
                f"Time counts only beyond {self.speed_margin:g} times the baseline's, plus "
                f"{duration(SPARE_SECONDS)}."
            )
        design = (
            f"The chance of a false alarm over the whole study is 1 in {1 / FALSE_ALARMS:.0f}, "
            f"and each interval is as wide as that needs. {speed}"
        )
        return f"{super().__repr__()}\n  {design}"

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "base": self.base,
            "new": self.new,
            "false_alarm_rate": FALSE_ALARMS,
            "power": POWER,
            "detectable": _plain(self.detectable),
            "speed_margin": _plain(self.speed_margin),
            "compared": len(self.compared),
            "regressions": list(map(_record, self.regressions)),
            "checks": list(map(_record, self.checks)),
        }


def gate_of(
    studies: Sequence[Scores], names: Sequence[str], speed_margin: float = SPEED_MARGIN
) -> Gate:
    base, new = studies
    return Gate(
        base=names[0],
        new=names[1],
        checks=regression_checks(base, new, speed_margin),
        unfinished=[n for n, s in zip(names, studies, strict=True) if not s.study.is_complete],
        differences=list(differences(studies, names)),
        speed_margin=speed_margin,
    )


def _plain(value: Any) -> Any:
    return None if isinstance(value, float) and not isfinite(value) else value


def _record(check: Check) -> dict[str, Any]:
    return {name: _plain(value) for name, value in asdict(check).items()}


def _named(check: Check) -> str:
    return f"{check.method} on {check.problem} at {check.budget}"


def _all_named(checks: Sequence[Check]) -> str:
    if len(checks) <= MAX_NAMED:
        return listed([_named(check) for check in checks])
    methods = listed(list(dict.fromkeys(check.method for check in checks)), most=4)
    problems = listed(list(dict.fromkeys(check.problem for check in checks)), most=4)
    return f"{counted(len(checks), 'row')} ({methods}, on {problems})"


def _described(checks: Sequence[Check]) -> Iterator[str]:
    """Give each measured change a sentence, and the rows that share a reason one between them."""
    reasons = defaultdict(list)
    for check in checks:
        if check.reason:
            reasons[check.outcome, check.measure, check.reason].append(check)
    measured = [check for check in checks if not check.reason]
    yield from map(_measured, sorted(measured, key=lambda check: not check.is_main))
    for (outcome, measure, reason), alike in reasons.items():
        rows = _all_named(alike)
        if outcome is Outcome.NOT_COMPARED or measure == "row":
            what = "Nothing was" if measure in ("row", "answers") else f"No {NOUNS[measure]} was"
            yield f"{what} compared for {rows}: {reason}."
        else:
            what = "a regression" if outcome is Outcome.REGRESSED else "no decision"
            yield f"There is {what} for {rows}: {reason}."


def _measured(check: Check) -> str:
    show = {"seconds": duration, "answers": percent}.get(check.measure)
    digits = 7 if check.measure in ("map_log_value", "brier") else 3
    before, after = (show(v) if show else figure(v, digits) for v in (check.base, check.new))
    start = f"For {_named(check)}, the {NOUNS[check.measure]}"
    if check.measure == "answers":
        return f"{start} went from {before} to {after}."
    start += f" went from {before} to {after}, which is" if before else " is"
    size, low, high = (figure(value, 3) for value in (check.change, check.low, check.high))
    interval = "" if low == high else f" (interval {low} to {high})"
    if check.scale == "ratio":
        return f"{start} {size} times as large{interval}."
    return f"{start} a change for the worse of {size}{interval}."
