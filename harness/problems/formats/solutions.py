"""What a solver writes by the UAI competitions' rules: a task's name, and then solutions."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from math import isfinite, log
from pathlib import Path

import numpy as np

from harness.errors import HarnessError
from harness.estimate import Floats, Integers
from harness.problems.discrete.explanations import is_maximised
from harness.problems.discrete.factors import starts_of
from harness.problems.discrete.model import ROW_SUM_TOLERANCE
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.formats.text import shown

NUMBER_BYTES, SPARE_BYTES = 64, 2**16  # a double takes 24 bytes; the rest is for padding
_NUMBERS = rb"((?:[-+.\de\s]++|nan|inf(?:inity)?)*+)"
_LINE = re.compile(rb"\s*+(MAR|PR|MPE|MMAP|MAP|-BEGIN-)?(?!\B\w)" + _NUMBERS, re.IGNORECASE)


class BadSolution(HarnessError):
    """The message completes "its solution ..."."""


class CutOff(BadSolution):
    """It is right as far as it goes."""


@dataclass
class _Solution:
    text: bytearray = field(default_factory=bytearray)
    next_line: bytes = b""  # that was not numbers, and so ended it


class Solutions:
    """Keeps the last two solutions of each task, from output of any length, with logs in it."""

    def __init__(self, problem: DiscreteProblem) -> None:
        self._problem = problem
        cardinality = problem.model.factors.cardinality
        self._max_bytes = SPARE_BYTES + NUMBER_BYTES * int(len(cardinality) + cardinality.sum())
        self._by_task: dict[str, list[_Solution]] = {}
        self._task, self._unfinished = "", bytearray()
        self._open: _Solution | None = None
        self.was_cut = False  # `last` has passed over a solution that was not whole

    def feed(self, chunk: bytes) -> None:
        *lines, rest = chunk.split(b"\n")
        if lines:
            lines[0], self._unfinished = bytes(self._unfinished) + lines[0], bytearray()
        for line in lines:
            self._take(line)
        if len(self._unfinished) <= self._max_bytes:
            self._unfinished += rest

    def feed_file(self, path: Path, task: str) -> None:
        """Of a long file, read the heading, and an end that holds two whole solutions."""
        if path.is_file():
            with path.open("rb") as file:
                head = file.read(self._max_bytes)
                if re.match(rb"\s*-?\d", head):  # toulbar2's -w, for one, writes no heading
                    self._take(task.encode())
                self.feed(head)
                if (tail := path.stat().st_size - 3 * self._max_bytes) > file.tell():
                    self._open, self._unfinished = None, bytearray(b"...")
                    file.seek(tail)
                self.feed(file.read(3 * self._max_bytes))

    def finish(self) -> None:
        """Only the writer's own exit shows that a line with no end is not cut within a number."""
        self.feed(b"\n")

    def _take(self, line: bytes) -> None:
        if not (found := _LINE.fullmatch(line)):
            if self._open:
                self._open.next_line, self._open = line, None
            return
        if marker := (found[1] or b"").decode().upper():
            self._task = {"-BEGIN-": self._task, "MAP": "MPE"}.get(marker, marker)
            self._open = _Solution()
            earlier = [each for each in self._by_task.get(self._task, ()) if each.text]
            self._by_task[self._task] = [*earlier[-1:], self._open]
        if self._open and found[2].strip() and len(self._open.text) <= self._max_bytes:
            self._open.text += found[2] + b" "

    @property
    def tasks(self) -> list[str]:
        """Those that it has begun to answer."""
        return list(filter(None, self._by_task))

    def last(self, task: str) -> Floats | Integers | float:
        """Return the last whole solution: ln Z, or the free variables' marginals or states."""
        *earlier, latest = self._by_task[task]
        try:
            return self._read(task, latest)
        except CutOff:
            if not earlier or latest.next_line:  # more was written, so that was no cut
                raise
            self.was_cut = True
            return self._read(task, earlier[0])

    def _read(self, task: str, solution: _Solution) -> Floats | Integers | float:
        try:
            numbers = np.array(solution.text.decode().split(), np.float64)
        except ValueError:
            raise CutOff("holds a word that is not a whole number or a decimal") from None
        if np.isnan(numbers).any():
            raise BadSolution("holds NaN")
        try:
            if not len(numbers):
                raise CutOff("is cut off before its first number")
            return _READERS[task](numbers, self._problem)
        except CutOff as error:
            for word in solution.next_line.split():
                if not re.fullmatch(_NUMBERS, word, re.IGNORECASE):
                    text = shown(word.decode(errors="replace"))
                    raise CutOff(f"{error}, by a line with {text}") from None
            raise


def _log_evidence(numbers: Floats, problem: DiscreteProblem) -> float:
    if len(numbers) > 1 + (numbers[0] == 1):  # older solvers put a count of cases first
        raise BadSolution(f"has {len(numbers):,} numbers, and PR is one: log10 Z")
    if not isfinite(numbers[-1]):
        raise BadSolution(f"is {numbers[-1]}, and log10 Z must be finite")
    return float(numbers[-1]) * log(10)


def _marginals(numbers: Floats, problem: DiscreteProblem) -> Floats:
    sizes = problem.model.factors.cardinality
    starts = 1 + starts_of(sizes + 1)
    if len(numbers) == starts[-1] + 1 and numbers[0] == 1 and numbers[1] == len(sizes):
        numbers = numbers[1:]
    _check_count(numbers[0], len(sizes))
    counts = numbers[starts[:-1][starts[:-1] < len(numbers)]]
    for variable in np.flatnonzero(counts != sizes[: len(counts)])[:1]:
        raise BadSolution(
            f"gives {counts[variable]:g} states for {_named(problem, variable)}, "
            f"which has {sizes[variable]}"
        )
    _check_length(numbers, starts[-1])
    entries, first = np.delete(numbers, [0, *starts[:-1]]), starts_of(sizes)[:-1]
    sums, least = np.add.reduceat(entries, first), np.minimum.reduceat(entries, first)
    for variable in np.flatnonzero((least < 0) | ~(np.abs(sums - 1) <= ROW_SUM_TOLERANCE))[:1]:
        raise BadSolution(
            f"is no distribution for {_named(problem, variable)}: its entries sum to "
            f"{sums[variable]:.6g}, and the least is {least[variable]:.6g}"
        )
    for variable, state in problem.evidence.items():
        if entries[first[variable] + state] < 1 - ROW_SUM_TOLERANCE:
            raise _contradiction(problem, variable)
    is_free = np.isin(np.arange(len(sizes)), problem.free)
    return (entries / np.repeat(sums, sizes))[np.repeat(is_free, sizes)]


def _explanation(numbers: Floats, problem: DiscreteProblem) -> Integers:
    sizes = problem.model.factors.cardinality
    if len(numbers) == len(sizes) + 2 and numbers[0] == 1:
        numbers = numbers[1:]
    if len(numbers) != len(sizes) or numbers[0] >= sizes[0]:  # then the first is a count
        if len(numbers) < len(sizes) and numbers[0] < sizes[0]:
            raise CutOff(f"is cut off, or has {len(numbers):,} variables for {len(sizes):,}")
        _check_count(numbers[0], len(sizes))
        _check_length(numbers, 1 + len(sizes))
        numbers = numbers[1:]
    return _free_states(numbers, problem)


def _query_states(numbers: Floats, problem: DiscreteProblem) -> Integers:
    """Marginal MAP: pairs of a query variable and its state. A summed variable gets -1."""
    query = problem.free[maximised := is_maximised(problem)]
    _check_count(numbers[0], len(query))
    _check_length(numbers, 1 + 2 * len(query))
    variables, states = numbers[1::2], np.zeros(len(problem.model.variables))
    if not np.array_equal(np.sort(variables), query):
        raise BadSolution("names other variables than those of the query")
    states[variables.astype(int)] = numbers[2::2]
    states[list(problem.evidence)] = list(problem.evidence.values())
    return np.where(maximised, _free_states(states, problem), -1)


def _free_states(states: Floats, problem: DiscreteProblem) -> Integers:
    sizes = problem.model.factors.cardinality
    for variable in np.flatnonzero((states < 0) | (states >= sizes) | (states != states.round())):
        raise BadSolution(
            f"gives the state {states[variable]:g} to {_named(problem, variable)}, "
            f"whose states are 0 to {sizes[variable] - 1}"
        )
    for observed, state in problem.evidence.items():
        if states[observed] != state:
            raise _contradiction(problem, observed)
    return states[problem.free].astype(np.int64)


_READERS: dict[str, Callable[[Floats, DiscreteProblem], Floats | Integers | float]] = {
    "PR": _log_evidence,
    "MAR": _marginals,
    "MPE": _explanation,
    "MMAP": _query_states,
}


def _check_count(count: float, expected: int) -> None:
    if count != expected:
        raise BadSolution(f"counts {count:g} variables, and there are {expected:,}")


def _check_length(numbers: Floats, expected: int) -> None:
    if len(numbers) < expected:
        raise CutOff(f"is cut off after {len(numbers):,} of {expected:,} numbers")
    if len(numbers) > expected:
        raise BadSolution(f"has more than its {expected:,} numbers")


def _named(problem: DiscreteProblem, variable: int | np.integer) -> str:
    name = problem.model.variables[variable]
    return f"variable {variable}" + (f" ({name})" if name != str(variable) else "")


def _contradiction(problem: DiscreteProblem, variable: int) -> BadSolution:
    state = problem.evidence[variable]
    return BadSolution(
        f"contradicts the evidence, which puts {_named(problem, variable)} in state {state}"
    )
