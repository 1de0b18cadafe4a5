"""The one reader of users' CSV tables: it finds the delimiter and the header, and gives text."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from harness.errors import InputError, listed
from harness.problems.formats.text import format_suffix, read_text, shown

DELIMITERS = ",;\t|"
WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
MAX_TITLE_ROWS = 100
# With a spreadsheet's errors, such as #N/A and #DIV/0!.
MISSING_MARK = re.compile(r"#?n/a|na|<na>|nan|null|\?|#[a-z/0]+[!?]", re.IGNORECASE)


class Row(NamedTuple):
    number: int  # of the line where it starts, from 1
    cells: list[str]  # none at all for an empty line

    @property
    def is_blank(self) -> bool:
        return not any(map(str.strip, self.cells))


class Sheet(NamedTuple):
    origin: str
    delimiter: str
    above: list[Row]  # titles: the rows above the header that are not blank
    header: Row
    rows: Iterator[Row]  # below the header, blank ones too. They can be read once

    def where(self, row: Row) -> str:
        return f"{self.origin}, row {row.number}"

    @property
    def width(self) -> int:
        """The header's columns, less any unnamed ones at its end."""
        return max(place + 1 for place, name in enumerate(self.header.cells) if name.strip())

    def title_notes(self, states: Collection[str], fewest: int = 2) -> list[str]:
        """Say what was skipped, and refuse a title that holds that many states."""
        for row in self.above:
            if sum(cell.strip() in states for cell in row.cells) >= fewest:
                raise InputError(
                    f"{self.where(row)}: this looks like data, but stands above the header."
                )
        skipped = f"{self.origin}: skipped {counted(len(self.above), 'row')} above the header."
        return [skipped] if self.above else []


def read_sheet(path: Path, names: Collection[str] = ()) -> Sheet:
    """The header is the row that holds the most of these names, which settles the delimiter too.

    If no row holds any, it is the first that is as wide as most rows are. It may then be data.
    """
    if format_suffix(path) in WORKBOOKS:
        raise InputError(f"{path}: a workbook cannot be read. Save the sheet as CSV in UTF-8.")
    text = read_text(path)
    tops = {mark: list(islice(_rows(path, text, mark), MAX_TITLE_ROWS)) for mark in DELIMITERS}
    if any(all(row.is_blank for row in top) for top in tops.values()):
        raise InputError(f"{path}: the file is empty.")
    delimiter, skipped = _header_by_names(tops, names) or _header_by_shape(tops)
    rows = _rows(path, text, delimiter)
    above = [row for row in islice(rows, skipped) if not row.is_blank]
    return Sheet(str(path), delimiter, above, next(rows), rows)


def misfit(cells: list[str], header: list[str], width: int) -> str | None:
    """Say what keeps a row from lining up with the header, as the end of a sentence about it."""
    if len(cells) < width or any(map(str.strip, cells[len(header) :])):
        return f"has {counted(len(cells), 'cell')}, and the header {width}."
    if cells == header and not all(name.strip().isdigit() for name in cells):
        return "repeats the header. Remove it."
    return None


def _rows(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    # A StringIO would copy the text, at four bytes a character.
    lines = map(re.Match.group, re.finditer(r"[^\n]*\n|[^\n]+", text))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line, is_unbalanced = 1, text.count('"') % 2
    try:
        for cells in reader:
            if reader.line_num > line and is_unbalanced:
                raise csv.Error("a quotation mark is never closed")
            yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, row {line}: {error}.") from None


def _header_by_names(tops: dict[str, list[Row]], names: Collection[str]) -> tuple[str, int] | None:
    wanted, most, best = set(map(folded, names)) - {""}, 0, None
    for delimiter, top in tops.items():
        for place, row in enumerate(top):
            matched = len(wanted.intersection(map(folded, row.cells)))
            if matched > most:
                most, best = matched, (delimiter, place)
            # Where names are numbers, a later row of data could hold more of them than the header.
            if matched and len(row.cells) >= max(len(later.cells) for later in top[place:][:3]):
                break
    return best


def _header_by_shape(tops: dict[str, list[Row]]) -> tuple[str, int]:
    # The comma comes last, since beside another delimiter it is a decimal mark.
    for delimiter in reversed(DELIMITERS):
        widths = [0 if row.is_blank else len(row.cells) for row in tops[delimiter]]
        usual = Counter(filter(None, reversed(widths))).most_common(1)[0][0]
        if usual > 1:
            break
    return delimiter, widths.index(usual)


def folded(name: str) -> str:
    return normalize("NFKC", name).strip().casefold()


def number_or_text(cell: str) -> tuple[bool, float, str]:
    """Spellings that look alike, or stand for one number, have one key."""
    seen = "".join(filter(str.isprintable, " ".join(folded(cell).split())))
    if re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", seen):
        return False, float(seen), ""
    return True, 0.0, seen


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def quoted(names: Sequence[str]) -> str:
    return listed(map(shown, names))
