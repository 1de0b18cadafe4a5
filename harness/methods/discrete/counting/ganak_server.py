"""The server that counts a formula's models with Ganak, for `model_counting`.

It imports nothing of the harness, so that it starts quickly.
"""

import os
import sys
from collections.abc import Callable, Iterator
from math import exp, inf, log
from typing import Any

import pyganak
from pysat.solvers import Minisat22

LOG_RANGE = 690.0  # of a double, which is what a weighted count comes back as


def serve(receive: Callable[[], Any], send: Callable[[object], None]) -> None:
    """Send ln Z, then how many more counts are needed, and then each Boolean's probability."""
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    sys.set_int_max_str_digits(0)  # an unweighted count is handed over as text
    booleans, clauses, log_weights, (low, high), asked = receive()

    def log_count(units: list[list[int]], centre: float) -> float:
        """With weights, it is infinite if it lies beyond LOG_RANGE of the centre."""
        counter = pyganak.WeightedCounter() if log_weights else pyganak.Counter()
        # Booleans that are always true carry the scale, which no single double could.
        scales = int(abs(centre) / LOG_RANGE) + 1 if log_weights else 0
        extra = dict.fromkeys(range(booleans + 1, booleans + scales + 1), -centre / max(scales, 1))
        counter.new_vars(booleans + scales)
        counter.add_clauses([*clauses, *units, *([each] for each in extra)])
        for literal, log_weight in (log_weights | extra | {-each: 0.0 for each in extra}).items():
            counter.set_lit_weight(literal, exp(log_weight))
        found = log(count) if (count := counter.count()) else -inf
        if not log_weights:
            return found
        return found + centre if abs(found) <= LOG_RANGE else found * inf

    while abs(log_total := log_count([], centre := (low + high) / 2)) == inf:
        if high - low < LOG_RANGE:
            raise ArithmeticError("Ganak's count lies outside the proven bounds")
        low, high = (centre, high) if log_total > 0 else (low, centre)
    send(log_total)
    twins = dict(_equivalents(booleans + 1, clauses, asked))
    needed = {abs(twin) for twin in twins.values()} - {booleans + 1}
    send(len(needed))
    shares = {booleans + 1: 1.0, -booleans - 1: 0.0}
    for boolean in needed:
        shares[boolean] = min(exp(log_count([[boolean]], log_total) - log_total), 1.0)
        shares[-boolean] = 1 - shares[boolean]
    send({boolean: shares[twin] for boolean, twin in twins.items()})
    receive()  # until it is ended


def _equivalents(
    true: int, clauses: list[list[int]], asked: list[int]
) -> Iterator[tuple[int, int]]:
    """Pair each Boolean with the first literal that equals it in every model: often itself."""
    solver, firsts = Minisat22([*clauses, [true]]), [true, -true]
    solver.solve()
    models = [set(solver.get_model())]
    for boolean in asked:
        alike = firsts
        for model in models:
            alike = [each for each in alike if (each in model) == (boolean in model)]
        # The models so far tell the first literals apart, so at most one is left.
        if alike and any(solver.solve([sign * boolean, -sign * alike[0]]) for sign in (1, -1)):
            models.append(set(solver.get_model()))
            alike = []
        if not alike:
            firsts += [boolean, -boolean]
        yield boolean, alike[0] if alike else boolean
