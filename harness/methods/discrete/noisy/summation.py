"""Exact marginals of a two-layer noisy-OR network, in time exponential in its positive findings.

The causes are summed one at a time into a table of which findings are lit so far. Nothing is
subtracted, so nothing cancels as it does in Quickscore. A finding has a bit only from its first
cause to its last.

Each marginal is a query: one more bit, which takes over the links under a gate, or which a cause
lights surely. Causes can be summed in any order, so a set of queries shares the sum over all the
causes that they treat alike. The set is then halved, and each half goes on from that table.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial, reduce
from math import log
from operator import and_, or_
from typing import NamedTuple

import numpy as np

from harness.estimate import Flags, Floats
from harness.kernels.elimination.bucket_plan import CELL_BYTES
from harness.kernels.elimination.junction_tree import Work
from harness.kernels.elimination.lit_findings import close_finding, sum_cause
from harness.methods.discrete.noisy.structure import NONE
from harness.methods.discrete.noisy.two_layer import TwoLayer
from harness.running.costs import LAST_CACHE_BYTES

MIN_EVIDENCE = 1e-250  # the tables hold plain probabilities, and what underflows must not matter
OPERATIONS_PER_CELL, OPERATIONS_PER_STEP = 0.09, 1e4  # in one pass, and for the interpreter
OPERATIONS_PER_CHOICE = 1e3  # to weigh one cause as the next
MEMORY_PASSES = 3  # what waiting for a table that is not in the cache adds

type _Step = Callable[[Floats], None]  # on the top of the stack


class TooCostly(Exception):
    """The plan has passed one of its limits."""


class _Query(NamedTuple):
    row: int  # among the causes and the gates
    links: int  # as a set of bits
    finding: int  # that those links belong to


class _Cause(NamedTuple):
    prior: tuple[float, float]
    links: list[tuple[int, float, float]]  # the finding, and the chances to fail and to fire
    findings: int  # as a set of bits


class Summation:
    """A plan, as a list of steps on a stack of tables. Making it raises TooCostly past a limit."""

    def __init__(
        self, network: TwoLayer, asked: Flags, operations: float, memory: float, max_table: float
    ) -> None:
        self._network, self._limits = network, (operations, memory, max_table)
        self.operations, self.bytes, self.width, self._cells = 0.0, 0, 0, 1
        self._steps: list[tuple[_Step, int, int, float]] = []  # with its cells and its operations
        # Findings that share causes are positively correlated, which bounds the evidence.
        dark, lit = network.weights.T
        if np.maximum(np.minimum(dark, lit), lit * network.prior_chances()).prod() < MIN_EVIDENCE:
            raise TooCostly
        self._query_bit, count = len(network.weights), len(network.links.cause)
        if len(network.quantities) * count > min(operations, memory):  # for the sets of links
            raise TooCostly
        # After the real links, each cause has one that only its own query uses.
        causes = len(network.priors)
        self._targets = network.links.finding.tolist() + [NONE] * causes
        self._chances = network.links.chances.tolist() + [[0.0, 1.0]] * causes
        self._priors = network.priors.tolist()
        self._links_of = [[count + cause] for cause in range(causes)]
        for link, cause in enumerate(network.links.cause.tolist()):
            if cause:
                self._links_of[cause].append(link)
            else:  # the leaks are independent, so each can be summed apart
                self._links_of.append([link])
                self._priors.append([0.0, 1.0])
        self._link_sets = [_as_set(links) for links in self._links_of]
        self._plain = [self._cause(cause, 0) for cause in range(len(self._priors))]
        self._plan(self._queries(asked), list(range(len(self._priors))), [], 0)

    def _queries(self, asked: Flags) -> list[list[_Query]]:
        """Return a group for the causes, and one for the gates of each finding."""
        network, causes = self._network, len(self._network.priors)
        asked, (hung, anchors, _) = np.append(asked, False), network.appendages
        asked[anchors[asked[hung]]] = True
        is_asked = asked[network.quantities[:, 0]]
        rows = sorted(
            np.flatnonzero(is_asked[:causes]).tolist(), key=lambda row: self._plain[row].findings
        )
        count = len(network.links.cause)
        groups = [[_Query(row, 1 << (count + row), NONE) for row in rows or [0]]]
        for row, (parent, finding, first, end) in enumerate(
            np.transpose(network.gates).tolist(), causes
        ):
            groups += [[]] if parent == NONE else []
            groups[-1] += [_Query(row, (1 << end) - (1 << first), finding)] * int(is_asked[row])
        return [group for group in groups if group]

    def _cause(self, cause: int, queried: int) -> _Cause:
        links = [
            (target, self._chances[link][0], self._chances[link][1])
            for link in self._links_of[cause]
            if (target := self._query_bit if queried >> link & 1 else self._targets[link]) != NONE
        ]
        return _Cause(self._priors[cause], links, _as_set(link[0] for link in links))

    def _plan(
        self, groups: list[list[_Query]], causes: list[int], axes: list[int], held: int
    ) -> None:
        """Answer the queries from the top table, over `axes`, with `held` cells beneath it."""
        queries = [query for group in groups for query in group]
        shared = reduce(and_, (query.links for query in queries))
        disputed = reduce(or_, (query.links for query in queries)) & ~shared
        later = [cause for cause in causes if self._link_sets[cause] & disputed]
        now = [
            self._cause(cause, shared) if self._link_sets[cause] & shared else self._plain[cause]
            for cause in causes
            if not self._link_sets[cause] & disputed
        ]
        kept = _as_set({self._query_bit} | {query.finding for query in queries} - {NONE})
        kept = reduce(or_, (self._plain[cause].findings for cause in later), kept)
        self._sum([cause for cause in now if cause.links], kept, axes, held)
        if len(queries) == 1:
            for finding in sorted({queries[0].finding, self._query_bit} - {NONE, *axes}):
                self._open(finding, axes, held)
            self._add(partial(self._answer, queries[0], axes[0] == self._query_bit), axes, held)
            return
        if len(groups) > 1:
            halves = groups[: len(groups) // 2], groups[len(groups) // 2 :]
        else:
            halves = [queries[: len(queries) // 2]], [queries[len(queries) // 2 :]]
        self._add(_duplicate, axes, held, span=2)
        self._plan(halves[0], later, axes.copy(), held + (1 << len(axes)))
        self._plan(halves[1], later, axes, held)

    def _sum(self, causes: list[_Cause], kept: int, axes: list[int], held: int) -> None:
        """Sum these causes, opening findings late and closing those not `kept` early."""
        causes = _merged(causes)
        while True:
            needed = reduce(or_, (cause.findings for cause in causes), kept)
            for finding in [finding for finding in axes if not needed >> finding & 1]:
                self._add(partial(self._close, axes.index(finding), finding), axes, held)
                axes.remove(finding)
            if not causes:
                return
            self.operations += OPERATIONS_PER_CHOICE * len(causes)
            is_new, by_finding = ~_as_set(axes), defaultdict(list)
            for cause in causes:
                for finding, _, _ in cause.links:
                    if not kept >> finding & 1:
                        by_finding[finding].append(cause.findings)
            # Work towards closing the finding that needs the fewest others opened.
            aim = min(
                by_finding.values(),
                key=lambda sets: ((reduce(or_, sets) & is_new).bit_count(), len(sets)),
                default=[cause.findings for cause in causes],
            )
            lacking = [findings & is_new for findings in aim if findings & is_new]
            ready = {c.findings for c in causes if not c.findings & is_new} if lacking else set(aim)
            for cause in (cause for cause in causes if cause.findings in ready):
                bits = [axes.index(finding) for finding, _, _ in cause.links]
                self._add(partial(self._mix, cause, bits), axes, held, passes=2 + len(bits))
            causes = [cause for cause in causes if cause.findings not in ready]
            opened = min(lacking, key=int.bit_count, default=0)
            for finding in (bit for bit in range(opened.bit_length()) if opened >> bit & 1):
                self._open(finding, axes, held)

    def _add(self, step: _Step, axes: list[int], held: int, passes: int = 2, span: int = 1) -> None:
        """Add a step on `span` tables' worth of the stack, above `held` cells."""
        cells = span << len(axes)
        passes += MEMORY_PASSES * (CELL_BYTES * cells > LAST_CACHE_BYTES)
        operations = OPERATIONS_PER_STEP + OPERATIONS_PER_CELL * passes * cells
        self._steps.append((step, held, held + cells, operations))
        self.operations += operations + 2 * OPERATIONS_PER_STEP  # planning it costs more still
        self.width, self._cells = max(self.width, len(axes)), max(self._cells, held + cells)
        self.bytes = CELL_BYTES * (self._cells + (1 << self.width))
        used = self.operations, self.bytes, 1 << self.width
        if any(amount > limit for amount, limit in zip(used, self._limits, strict=True)):
            raise TooCostly

    def _open(self, finding: int, axes: list[int], held: int) -> None:
        axes.append(finding)
        self._add(lambda table: table[len(table) // 2 :].fill(0.0), axes, held)

    def run(self) -> Work[tuple[float, Floats]]:
        """Return the log evidence and the problem's marginals, with NaN for some not asked."""
        stack, self._scratch = np.empty(self._cells), np.empty(1 << self.width)
        # The system can be slow to find fresh memory, which would be taken for a slow pace.
        for part in np.array_split(stack, 1 + stack.nbytes // LAST_CACHE_BYTES):
            part.fill(0.0)
            yield 0.0
        stack[0], self._sums = 1.0, np.full(self._network.quantities.shape, np.nan)
        for step, start, end, operations in self._steps:
            step(stack[start:end])
            yield operations
        totals = self._sums.sum(1, keepdims=True)
        log_evidence = self._network.log_constant + log(np.nanmax(totals))
        return log_evidence, self._network.marginals(self._sums / totals)

    def _close(self, bit: int, finding: int, table: Floats) -> None:
        close_finding(table, bit, *self._network.weights[finding])

    def _mix(self, cause: _Cause, bits: list[int], table: Floats) -> None:
        chances = np.array([link[1:] for link in cause.links])
        sum_cause(table, *cause.prior, np.array(bits), chances, self._scratch)

    def _answer(self, query: _Query, is_lowest: bool, table: Floats) -> None:
        if query.finding != NONE:  # a lit gate lights its finding
            weights = self._network.weights[query.finding]
            dark, lit = table.reshape(2, 2).T if is_lowest else table.reshape(2, 2)
            table = np.array([dark @ weights, lit.sum() * weights[1]])
        self._sums[query.row] = table


def _duplicate(cells: Floats) -> None:
    cells[len(cells) // 2 :] = cells[: len(cells) // 2]


def _as_set(members: Iterable[int]) -> int:
    return reduce(or_, (1 << member for member in members), 0)


def _merged(causes: list[_Cause]) -> list[_Cause]:
    """Make one leak of all the causes that have a single link to the same finding."""
    leaks: dict[int, tuple[float, float]] = {}
    for (absent, present), [(finding, fails, fires)], _ in (c for c in causes if len(c.links) == 1):
        dark, lit = leaks.get(finding, (1.0, 0.0))
        leaks[finding] = dark * (absent + present * fails), lit + dark * present * fires
    merged = [_Cause((0.0, 1.0), [(at, *chances)], 1 << at) for at, chances in leaks.items()]
    return merged + [cause for cause in causes if len(cause.links) > 1]
