"""The answers to a table of cases: in memory, and as the rows of CSV files."""

import csv
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from io import StringIO
from math import isfinite, nan
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from pydantic_core import to_json

from harness.errors import HarnessError, listed
from harness.estimate import Flags, Floats
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.formats.cases import CaseTable, Fault
from harness.problems.formats.tables import counted
from harness.report.files import as_text
from harness.report.text import duration, printable

if TYPE_CHECKING:
    import pandas as pd

type Label = tuple[str, str]  # a variable and a state

MARGINAL_COLUMNS = ("case", "variable", "state", "probability", "standard_error")
MAP_COLUMNS = ("case", "variable", "state", "rank", "map_log_value")
SUMMARY_COLUMNS = (
    "case", "row", "method", "exact", "reliable", "checked_by", "log_evidence",
    "log_evidence_standard_error", "error", "warnings",
)  # fmt: skip
MAX_LINES_SHOWN = 10


class Numbers(NamedTuple):
    """Each is (cases, labels)."""

    values: Floats  # NaN where there is no answer
    errors: Floats | None  # None for exact answers
    is_listed: Flags  # a variable that a case observes is listed only if it was asked for


class Block(NamedTuple):
    """Consecutive cases that were answered together, or that have no answer."""

    first: int
    log_evidence: Floats  # (cases,) NaN where it is not known
    fields: dict[str, Any]  # those of `query --json` that the cases share
    numbers: Numbers | None = None
    cause: str | None = None  # why there is no answer

    @property
    def cases(self) -> range:
        return range(self.first, self.first + len(self.log_evidence))


@dataclass(frozen=True, eq=False, repr=False)
class CaseAnswers:
    """Cases count from 0, in the table's order. `answers[case]` is as `query --json` prints it."""

    problem: DiscreteProblem  # with the evidence that the cases share
    table: CaseTable
    labels: Sequence[Label]
    blocks: list[Block]
    seconds: float = 0.0
    is_written: bool = False  # the probabilities went to a file, and were not kept

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, case: int) -> dict[str, Any]:
        case = range(len(self))[case]
        blocks = self._whole_blocks()
        return self.record(blocks[bisect_right(blocks, case, key=lambda b: b.first) - 1], case)

    @property
    def exact(self) -> bool:
        """Whether all the answers are. A case with no answer is among the `faults`."""
        answered = [block.fields["exact"] for block in self.blocks if not block.cause]
        return bool(answered) and all(answered)

    @property
    def reliable(self) -> bool:
        """Whether every case has an answer, and no answer is in doubt."""
        return all(block.fields["reliable"] for block in self.blocks)

    @property
    def faults(self) -> list[Fault]:
        failed = ((block.first, block.cause) for block in self.blocks)
        return [self.table.fault(case, cause) for case, cause in failed if cause]

    @property
    def warnings(self) -> list[str]:
        """What was made of the table, each fault, and what was said of the unreliable answers."""
        faults = (f"{self.table.origin}, {fault}" for fault in self.faults)
        return [*self.table.notes, *faults, *self._remarks(is_reliable=False)]

    @property
    def notes(self) -> list[str]:
        """What was said of the reliable answers."""
        return list(self._remarks(is_reliable=True))

    @cached_property
    def log_evidence(self) -> Floats:
        """(cases,) minus infinity for an impossible case, and NaN where it is not known."""
        return np.concatenate([block.log_evidence for block in self.blocks])

    @cached_property
    def probabilities(self) -> "pd.DataFrame | None":
        """A row for each case, and a column for each variable and state."""
        import pandas as pd

        if self.problem.task.is_optimum:
            return None
        values = np.full((len(self), len(self.labels)), nan)
        for block in self._whole_blocks():
            if block.numbers:
                values[block.first : block.cases.stop] = block.numbers.values
        cases = pd.RangeIndex(len(self), name="case")
        return pd.DataFrame(values, cases, self._label_index(), copy=False)

    @cached_property
    def marginals(self) -> "pd.DataFrame | None":
        """`probability` and `standard_error`, by case, variable and state."""
        import pandas as pd

        if self.problem.task.is_optimum:
            return None
        parts = [
            _entries(each.first, each.numbers) for each in self._whole_blocks() if each.numbers
        ]
        empty = (np.empty(0, dtype) for dtype in (int, int, float, float))
        cases, places, *numbers = map(np.concatenate, zip(empty, *parts, strict=True))
        labels = self._label_index()[places]
        levels, codes = [range(len(self)), *labels.levels], [cases, *labels.codes]
        index = pd.MultiIndex(levels, codes, names=MARGINAL_COLUMNS[:3])
        return pd.DataFrame(dict(zip(MARGINAL_COLUMNS[3:], numbers, strict=True)), index)

    @cached_property
    def summary(self) -> "pd.DataFrame":
        """A row for each case: who answered, whether exactly, the log evidence, and any error."""
        import pandas as pd

        rows = [row for block in self.blocks for row in self.summary_rows(block)]
        return pd.DataFrame(rows, columns=SUMMARY_COLUMNS).set_index("case")

    def to_frame(self) -> "pd.DataFrame":
        """Return what `--out` writes."""
        import pandas as pd

        if self.marginals is not None:
            return self.marginals.reset_index()
        rows = [row for block in self._whole_blocks() for row in _map_rows(block)]
        return pd.DataFrame(rows, columns=MAP_COLUMNS)

    def to_dict(self) -> dict[str, Any]:
        """Return what `query --cases --json` prints."""
        return {"cases": [self[case] for case in range(len(self))], **self.totals()}

    def totals(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("exact", "reliable", "seconds", "warnings")}

    def record(self, block: Block, case: int) -> dict[str, Any]:
        log_evidence = float(block.log_evidence[case - block.first])
        record: dict[str, Any] = {
            "case": case,
            "row": self.table.row_of(case),
            "error": block.cause,
        }
        record |= block.fields | {"log_evidence": log_evidence if isfinite(log_evidence) else None}
        if block.numbers and "joint" not in record:
            values, errors, is_listed = block.numbers
            place = case - block.first
            record["marginals"] = self._nested(values[place], is_listed[place])
            if errors is not None and record["standard_errors"] is not None:
                record["standard_errors"] = self._nested(errors[place], is_listed[place])
        return record

    def summary_rows(self, block: Block) -> Iterator[tuple[Any, ...]]:
        fields = block.fields
        shared = [fields[name] for name in SUMMARY_COLUMNS[2:6]]
        error, said = fields["log_evidence_standard_error"], " ".join(fields["warnings"])
        for case, log_evidence in zip(block.cases, block.log_evidence.tolist(), strict=True):
            row = self.table.row_of(case)
            yield (
                case,
                row,
                *shared,
                log_evidence,
                error,
                block.cause,
                said,
            )

    @property
    def heading(self) -> str:
        counts, methods = Counter[str](), dict[str, None]()
        for block in self.blocks:
            standing = "exact" if block.fields["exact"] else "approximate"
            standing += "" if block.fields["reliable"] else " and NOT RELIABLE"
            counts["with no answer" if block.cause else standing] += len(block.cases)
            methods |= {} if block.cause else {block.fields["method"]: None}
        by = f" by {listed(list(methods))}" if methods else ""
        parts = ", ".join(f"{count:,} {standing}" for standing, count in counts.items())
        title = f"{self.problem.name}{by}, {counted(len(self), 'case')}"
        return f"{title}: {parts}, {duration(self.seconds)}"

    def __repr__(self) -> str:
        said = self.warnings + self.notes
        more = [f"... and {len(said) - MAX_LINES_SHOWN:,} more."] * (len(said) > MAX_LINES_SHOWN)
        return "\n".join(map(printable, [self.heading, *said[:MAX_LINES_SHOWN], *more]))

    def _remarks(self, is_reliable: bool) -> Iterator[str]:
        """Yield each text once, with the first case that it was said of."""
        cases: dict[str, list[int]] = {}
        for block in self.blocks:
            for text in block.fields["warnings"] if block.fields["reliable"] == is_reliable else ():
                cases.setdefault(text, []).append(block.first)
        for text, (first, *more) in cases.items():
            also = f" The same holds for {counted(len(more), 'more case')}." if more else ""
            yield f"{self.table.origin}, {self.table.fault(first, text + also)}"

    def _label_index(self) -> "pd.MultiIndex":
        """Its levels keep the model's order, so that pandas finds a variable without sorting."""
        import pandas as pd

        names = np.array(self.labels, object).reshape(-1, 2).T
        codes, levels = zip(*map(pd.factorize, names), strict=True)
        return pd.MultiIndex(levels, codes, names=MARGINAL_COLUMNS[1:3])

    def _nested(self, numbers: Floats, is_listed: Flags) -> dict[str, dict[str, float | None]]:
        nested: dict[str, dict[str, float | None]] = {}
        places = np.flatnonzero(is_listed)
        for place, number in zip(places.tolist(), numbers[places].tolist(), strict=True):
            variable, state = self.labels[place]
            nested.setdefault(variable, {})[state] = number if isfinite(number) else None
        return nested

    def _whole_blocks(self) -> list[Block]:
        if self.is_written:
            raise HarnessError("The answers went to `out`, and only their `summary` was kept.")
        return self.blocks


class AnswerRows:
    """The text of answers.csv, a block at a time. `spell` is applied to each name."""

    def __init__(self, answers: CaseAnswers, spell: Any = str, ending: str = "\r\n") -> None:
        self._is_map, self._spell, self._ending = answers.problem.task.is_optimum, spell, ending
        self.header = self._text([MAP_COLUMNS if self._is_map else MARGINAL_COLUMNS])
        pairs = (self._text([label]).removesuffix(ending) for label in answers.labels)
        self._labels = np.array([f",{pair}," for pair in pairs], object)

    def of(self, block: Block) -> str:
        if self._is_map or not block.numbers:
            return self._text(_map_rows(block))
        # Joined by columns, since a call for each row would cost far more than the inference.
        cases, places, values, errors = _entries(0, block.numbers)
        pieces = np.empty((len(cases), 4), object)
        pieces[:, 0] = np.array(list(map(str, block.cases)), object)[cases]
        pieces[:, 1], pieces[:, 2] = self._labels[places], _digits(values)
        if block.numbers.errors is None:
            pieces[:, 3] = f",0{self._ending}"
        else:
            pieces[:, 3] = [f",{error}{self._ending}" for error in _digits(errors)]
        return "".join(pieces.ravel().tolist())

    def _text(self, rows: Iterable[Sequence[Any]]) -> str:
        return csv_text(rows, self._spell, self._ending)


def csv_text(rows: Iterable[Sequence[Any]], spell: Any = str, ending: str = "\r\n") -> str:
    """Names stay text in a spreadsheet, and NaN is a blank."""
    text = StringIO()
    csv.writer(text, lineterminator=ending).writerows(
        [as_text(spell(c)) if isinstance(c, str) else c if c == c else None for c in row]
        for row in rows
    )
    return text.getvalue()


def _digits(numbers: Floats) -> list[str]:
    """The shortest digits that read back exactly, as `repr` gives them but several times faster."""
    return to_json(numbers.tolist()).decode()[1:-1].replace("NaN", "").split(",")[: len(numbers)]


def _entries(first: int, numbers: Numbers) -> tuple[Any, Any, Floats, Floats]:
    """Return the case, the label's place, the value and the standard error of each listed one."""
    values, errors, is_listed = numbers
    cases, places = np.nonzero(is_listed)
    listed_errors = np.zeros(len(cases)) if errors is None else errors[is_listed]
    return first + cases, places, values[is_listed], listed_errors


def _map_rows(block: Block) -> Iterator[tuple[Any, ...]]:
    for rank, each in enumerate(block.fields.get("explanations", ()), 1):
        for variable, state in each["map"].items():
            yield block.first, variable, state, rank, each["map_log_value"]
