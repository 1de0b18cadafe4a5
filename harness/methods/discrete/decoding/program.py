"""The most probable assignment as a sparse linear program over indicators, and HiGHS at work on it.

The columns are the Q states, and then the entries that are not zeros, of each factor with several
variables. The rows say that each variable picks one state, and then, for each state of each arc,
that the factor's entries with that state add up to the state's own indicator.
"""

import threading
from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np

from harness.errors import Declined
from harness.estimate import Floats, Integers
from harness.kernels.local_moves import best_states, chosen_entries
from harness.methods.discrete.decoding.decoder import Decoder
from harness.methods.discrete.decoding.incumbent import DecodingRun, Incumbent
from harness.problems.discrete.factors import Factors, gather_runs, owners_of, starts_by, starts_of
from harness.problems.discrete.problem import DiscreteProblem
from harness.running.budget import Budget

# HiGHS's tolerances are absolute, so the costs are scaled up until they hardly matter.
LARGEST_COST = 2.0**16
BYTES_PER_NONZERO = 600
LONGEST_WAIT, WAITS = 0.05, 50  # seconds in one stretch, and the fewest stretches in a budget
MOST_COUNT = 2**31 - 1  # HiGHS counts in 32 bits


class Program(NamedTuple):
    """Minimise the costs. An assignment's log value is `ceiling` less its cost over `scale`."""

    costs: Floats  # (columns,)
    first_nonzero: Integers  # (columns + 1,)
    row: Integers
    coefficient: Floats
    row_sums: Floats  # (rows,)
    entries: Integers  # the table entry of each column after the states
    arcs: Integers  # those that have rows
    ceiling: float
    scale: float


def count_nonzeros(graph: Factors) -> int:
    arity = np.diff(graph.first_arc)
    entries = np.add.reduceat(graph.log_table > -np.inf, graph.first_entry[:-1], dtype=np.int64)
    return int(entries @ np.where(arity > 1, arity, 0) + 2 * graph.cardinality[graph.scope].sum())


def build_program(graph: Factors) -> Program:
    first_state, count = starts_of(graph.cardinality), graph.variable_count
    factor_of, is_joint = owners_of(graph.first_entry), np.diff(graph.first_arc) > 1
    maxima = np.maximum.reduceat(graph.log_table, graph.first_entry[:-1])
    losses = maxima[factor_of] - graph.log_table
    own_states, _ = gather_runs(first_state, graph.scope[graph.first_arc[:-1][~is_joint]])
    state_costs = np.bincount(own_states, losses[~is_joint[factor_of]], first_state[-1])

    has_rows = np.repeat(is_joint, np.diff(graph.first_arc))
    first_row = count + starts_of(graph.cardinality[graph.scope] * has_rows)
    row_states, _ = gather_runs(first_state, graph.scope[has_rows])
    state_of_nonzero = np.concatenate((np.arange(first_state[-1]), row_states))
    by_state = np.argsort(state_of_nonzero, kind="stable")
    state_rows = np.concatenate((owners_of(first_state), np.arange(count, first_row[-1])))[by_state]

    entries = np.flatnonzero(is_joint[factor_of] & (losses < np.inf))
    arcs, column = gather_runs(graph.first_arc, factor_of[entries])
    offsets = (entries - graph.first_entry[factor_of[entries]])[column]
    states = offsets // graph.strides()[arcs] % graph.cardinality[graph.scope[arcs]]

    costs = np.concatenate((state_costs, losses[entries]))
    scale = LARGEST_COST / 2.0 ** np.ceil(np.log2(max(costs.max(), 1e-9)))
    columns = np.concatenate((state_of_nonzero, first_state[-1] + column))
    return Program(
        costs=costs * scale,
        first_nonzero=starts_by(columns, len(costs)),
        row=np.concatenate((state_rows, first_row[arcs] + states)),
        coefficient=np.concatenate((np.where(state_rows < count, 1.0, -1.0), np.ones(len(arcs)))),
        row_sums=(np.arange(first_row[-1]) < count).astype(np.float64),
        entries=entries,
        arcs=np.flatnonzero(has_rows),
        ceiling=float(maxima.sum()),
        scale=float(scale),
    )


class ProgramDecoder(Decoder):
    default_seconds = 10.0

    def prepare(self, problem: DiscreteProblem) -> None:
        import highspy  # noqa: F401


class ProgramRun(DecodingRun):
    """HiGHS works in a thread of its own, so that the driver keeps the clock and Ctrl-C works."""

    def __init__(self, best: Incumbent, budget: Budget, *, is_integer: bool) -> None:
        import highspy

        super().__init__(best, budget)
        if (needed := BYTES_PER_NONZERO * count_nonzeros(best.graph)) > budget.memory:
            raise Declined(
                f"the program needs about {needed / 2**20:,.0f} MiB, and the limit is "
                f"{budget.memory / 2**20:,.0f} MiB; `dual-decomposition` gives the same kind of bound"
            )
        self.program, self.solver = build_program(best.graph), highspy.Highs()
        self.is_stopping, self._is_concluded = False, False
        self._thread = threading.Thread(target=self._solve, name="harness-highs", daemon=True)
        self.set(output_flag=False, random_seed=int(best.rng.integers(MOST_COUNT)))
        # Its search depends on the threads, which a budget of samples must not.
        self.set(threads=budget.threads if budget.seconds else 1)
        program, columns = self.program, len(self.program.costs)
        is_whole = np.arange(columns) < (best.uses.first_state[-1] if is_integer else 0)
        self.solver.passModel(
            *(columns, len(program.row_sums), len(program.row)),
            *(int(highspy.MatrixFormat.kColwise), int(highspy.ObjSense.kMinimize), 0.0),
            *(program.costs, np.zeros(columns), np.ones(columns)),
            *(program.row_sums, program.row_sums),
            *(program.first_nonzero.astype(np.int32), program.row.astype(np.int32)),
            *(program.coefficient, is_whole.astype(np.int32)),
        )

    def set(self, **options: Any) -> None:
        for name, value in options.items():
            status = self.solver.setOptionValue(name, value)
            assert status.name == "kOk", f"HiGHS refused {name}={value}"

    def indicators(self, states: Integers) -> Floats:
        first_state = self.best.uses.first_state
        of_states = np.zeros(first_state[-1])
        of_states[first_state[:-1] + states] = 1.0
        of_entries = np.isin(self.program.entries, chosen_entries(self.best.graph, states))
        return np.concatenate((of_states, of_entries))

    def rounded(self, columns: Any) -> Integers:
        first_state = self.best.uses.first_state
        return best_states(np.asarray(columns)[: first_state[-1]], first_state)

    @abstractmethod
    def collect(self, status: str) -> None:
        """Take in what HiGHS ended with. The status is the name of a HighsModelStatus."""

    def _solve(self) -> None:
        self.solver.run()
        self.solver.resetGlobalScheduler(True)

    def advance(self, spent: float) -> None:
        seconds = self.budget.seconds
        if self._thread.ident is None:
            if seconds:
                self.set(time_limit=seconds * (1 - spent))
            self._thread.start()
        try:
            self._thread.join(min(LONGEST_WAIT, seconds / WAITS) if seconds else LONGEST_WAIT)
        except BaseException:
            self.is_stopping = True
            raise
        if not self._thread.is_alive():
            self.conclude()

    def conclude(self) -> None:
        if self._is_concluded or self._thread.ident is None:
            return
        self.is_stopping = self.finished = self._is_concluded = True
        self._thread.join()
        status = self.solver.getModelStatus().name
        if status == "kInfeasible" and self.best.value == -np.inf:
            raise self.best.problem.impossible()
        self.collect(status)
