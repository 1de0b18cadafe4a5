"""The Bayesian Interchange Format, as bnlearn, JavaBayes, aGrUM and pgmpy write it."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import product, repeat
from math import isnan, prod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harness.errors import did_you_mean
from harness.estimate import Floats, Integers
from harness.problems.discrete.model import DiscreteModel
from harness.problems.formats.decimals import NumberError, parse_numbers
from harness.problems.formats.network import NetworkBuilder
from harness.problems.formats.scanner import Scanner, pattern

_STRING = r'"[^"\n]*+"'
# The slashes of an address in a property start no comment.
_COMMENTS = re.compile(rf"({_STRING})|/(?<!:/)/.*|/\*(?s:.*?)(?:\*/|\Z)")
_NAME = re.compile(r'"([^"\n]*+)"|([^\s,|"]++)')
_TITLE = rf'((?:{_STRING}|[^{{}}";\n]++)*+)'
_LIST = rf'((?:{_STRING}|[^(){{}}";]++)*+)'
_NETWORK = pattern(rf"network\b{_TITLE} \{{")
_VARIABLE = pattern(rf"variable\b{_TITLE} \{{")
_TYPE = pattern(rf'type discrete \[ (\d{{1,18}}) \] =? \{{((?:{_STRING}|[^{{}}";]++)*+)\}} ;?')
_OTHER_TYPE = pattern(r"type\s++(?!discrete)(\w+)")
# With no semicolon, a property ends with its line or its block.
_PROPERTY = pattern(rf"property\b((?:{_STRING}|[^;\n])*+;|(?:{_STRING}|[^;\n}}])*+)")
_PROBABILITY = pattern(rf"probability \({_LIST}\) \{{")
_ROW = pattern(rf"\({_LIST}\)([^;(){{}}]*+);")
_ROWS = pattern(rf"(?:\({_LIST}\)[^;(){{}}]*+; )++")
_TABLE = pattern(r"(table|default)\b([^;(){}]*+);")
_CLOSE = pattern(r"\} ;?")

type States = tuple[tuple[str, ...], ...]  # of each parent


class _Block(NamedTuple):
    place: int
    head: str
    rows: list[re.Match[str]]  # each is a run of rows
    tables: list[re.Match[str]]  # `table` and `default` lines


def read_bif(path: Path) -> DiscreteModel:
    return _Reader(path).read()


def _words(text: str) -> list[str]:
    return [quoted or bare for quoted, bare in _NAME.findall(text)]


def _names(text: str, count: int) -> list[str]:
    """Split at commas if that gives the right count, since pgmpy leaves spaces unquoted."""
    if '"' not in text and len(names := text.split(",")) == count:
        return list(map(str.strip, names))
    return _words(text)


def _order(labels: tuple[str, ...], states: States) -> Integers | None:
    """Return where each row of the table stands among the labels, if all are there."""
    places = dict(zip(map(str.strip, labels), range(len(labels)), strict=True))
    separator = ", " if ", " in labels[0] else "," if "," in labels[0] else " "
    order = list(map(places.pop, map(separator.join, product(*states)), repeat(None)))
    return None if None in order else np.array(order)


class _Reader:
    def __init__(self, path: Path) -> None:
        self._scanner = Scanner(path, _COMMENTS, "// /*")
        self._fault = self._scanner.fault
        self._network = NetworkBuilder(path, self._fault)
        self._states: dict[str, tuple[str, ...]] = {}
        self._order = cache(_order)  # many tables have parents of the same states

    def read(self) -> DiscreteModel:
        # Variables and tables may follow the network's block, or stand inside it.
        scanner, blocks, in_network = self._scanner, [], False
        while in_network or not scanner.at_end:
            if found := scanner.accept(_VARIABLE):
                self._read_variable(found.start(), found[1].strip().strip('"'))
            elif found := scanner.accept(_PROBABILITY):
                blocks.append(self._read_block(found))
            elif not in_network:
                scanner.expect(_NETWORK, "`network`, `variable NAME {` or `probability (...) {`")
                in_network = True
            elif not scanner.accept(_PROPERTY):
                scanner.expect(
                    _CLOSE, "`property`, `variable NAME {`, `probability (...) {` or `}`"
                )
                in_network = False
        for block in blocks:
            self._define(block)
        return self._network.build()

    def _read_variable(self, place: int, variable: str) -> None:
        scanner = self._scanner
        while not (found := scanner.accept(_TYPE)):
            if other := scanner.accept(_OTHER_TYPE):
                raise self._network.unsupported(place, variable, other[1])
            self._read_property(variable, f"`type discrete [ N ] {{ ... }};` for {variable!r}")
        count = int(found[1])
        states = _names(found[2], count)
        if len(states) != count or not all(states):
            listed = sum(map(bool, states))
            message = f"variable {variable!r} declares {count} states and lists {listed}."
            raise self._fault(found.start(), message)
        self._network.declare(place, variable, states)
        self._states[variable] = tuple(states)
        while not scanner.accept(_CLOSE):
            self._read_property(variable, "`property ...;` or `}`")

    def _read_property(self, variable: str, expected: str) -> None:
        text = self._scanner.expect(_PROPERTY, expected)[1]
        self._network.note_property(variable, text.removesuffix(";"))

    def _read_block(self, head: re.Match[str]) -> _Block:
        scanner, block = self._scanner, _Block(head.start(), head[1], [], [])
        while True:
            if rows := scanner.accept(_ROWS):
                block.rows.append(rows)
            if scanner.accept(_CLOSE):
                return block
            if table := scanner.accept(_TABLE):
                block.tables.append(table)
            else:
                scanner.expect(_PROPERTY, "`(STATES) NUMBERS;`, `table NUMBERS;` or `}`")

    def _define(self, block: _Block) -> None:
        family = list(map(str.strip, block.head.replace("|", ",").split(",")))
        if not all(map(self._states.__contains__, family)):
            family = _words(block.head) or [""]
        child, *parents = family
        shape = self._network.shape_of(block.place, child, parents)
        table = None
        if len(block.rows) == 1 and not block.tables:
            table = self._plain_table(block.rows[0][0], parents, shape)
        elif len(block.tables) == 1 and not block.rows and block.tables[0][1] == "table":
            table = self._whole_table(block.tables[0], child, shape)
        if table is None:
            table = self._table_by_lines(block, child, parents, shape)
        self._network.define_sized(block.place, child, parents, table)

    def _plain_table(self, rows: str, parents: Sequence[str], shape: list[int]) -> Floats | None:
        """Read all the rows at once. Return None unless each is there once, plainly written."""
        pieces = rows.replace("(", ")").split(")")
        labels, count, width = tuple(pieces[1::2]), len(pieces) // 2, shape[-1]
        states = tuple(map(self._states.__getitem__, parents))
        if (
            '"' in rows
            or count * width != prod(shape)
            or (order := self._order(labels, states)) is None
        ):
            return None
        try:  # A NaN marks each row's end, so a row of the wrong length moves one into the table.
            numbers = parse_numbers("".join(pieces[::2]).replace(",", " ").replace(";", " nan "))
        except NumberError:
            return None
        if len(numbers) != count * (width + 1):
            return None
        table = numbers.reshape(count, -1).take(order, axis=0)[:, :-1].ravel()
        return None if isnan(table[table.argmax()]) else table

    def _whole_table(self, line: re.Match[str], child: str, shape: list[int]) -> Floats:
        # Unlike in every other format, the child changes slowest here.
        return self._numbers(line, prod(shape), child).reshape(shape[-1], -1).T

    def _table_by_lines(
        self, block: _Block, child: str, parents: Sequence[str], shape: list[int]
    ) -> Floats:
        """Read a table in any layout, or say what is wrong with it."""
        text = self._scanner.text
        rows = [row for run in block.rows for row in _ROW.finditer(text, *run.span())]
        table = np.empty((prod(shape[:-1]), shape[-1]))
        listed = self._row_numbers(rows, child, parents)
        for number, row in zip(listed, rows, strict=True):
            table[number] = self._numbers(row, shape[-1], child)
        is_missing = np.ones(len(table), bool)
        is_missing[listed] = False
        for line in block.tables:
            is_whole = line[1].lower() == "table"
            if line is not block.tables[0] or (is_whole and block.rows):
                raise self._fault(line.start(), f"the table of {child!r} is given twice.")
            if is_whole:
                table = self._whole_table(line, child, shape)
            else:
                table[is_missing] = self._numbers(line, shape[-1], child)
        if not block.tables and len(listed) < len(table):
            seen = np.unravel_index(is_missing.argmax(), shape[:-1])
            given = ", ".join(
                self._states[parent][state] for parent, state in zip(parents, seen, strict=True)
            )
            raise self._fault(block.place, f"the table of {child!r} has no row for ({given}).")
        return table

    def _row_numbers(
        self, rows: Sequence[re.Match[str]], child: str, parents: Sequence[str]
    ) -> list[int]:
        states = [self._network.states_of(0, parent) for parent in parents]
        numbers: dict[int, None] = {}
        for row in rows:
            labels, number = _names(row[1], len(parents)), 0
            if len(labels) != len(parents):
                message = f"{child!r} has {len(parents)} parents, and this row names {len(labels)}."
                raise self._fault(row.start(), message)
            for label, known, parent in zip(labels, states, parents, strict=True):
                if label not in known:
                    message = f"{parent!r} has no state {label!r}. {did_you_mean(label, known)}"
                    raise self._fault(row.start(), message)
                number = number * len(known) + known[label]
            if number in numbers:
                raise self._fault(row.start(), f"this row of {child!r} is given twice.")
            numbers[number] = None
        return list(numbers)

    def _numbers(self, line: re.Match[str], count: int, child: str) -> Floats:
        numbers = self._scanner.numbers(line, 2, ",")
        if len(numbers) != count:
            message = f"{child!r} needs {count} numbers here, and has {len(numbers)}."
            raise self._fault(line.start(), message)
        return numbers
