"""Gibbs sweeps in which each lane has the temperature of its rung, with swaps between them.

On a rung, each entry of the log tables is raised to a floor, and then multiplied by a power.
"""

from typing import NamedTuple

from harness.estimate import Floats, Integers
from harness.kernels.compiler import kernel
from harness.kernels.sampling.ladders import Ladders, swap
from harness.kernels.sampling.lane_step import Lanes, draw_by_chances, find_rows
from harness.kernels.sampling.lane_tables import States, softmax
from harness.kernels.sampling.lanes import fill_uniform
from harness.kernels.sampling.step_plan import Steps


class Tally(NamedTuple):
    """What L ladders have seen in one segment of a run."""

    chances: Floats  # (Q, L) the sums of the conditionals on the top rung
    stones: Floats


@kernel(_nrt=False, forceinline=True)
def _tempered_terms(
    steps: Steps, step: int, lanes: Lanes, powers: Floats, floors: Floats, logs: Floats
) -> None:
    """Write the step's logs (its variable's states, lanes), given each lane's power and floor."""
    rows, width = lanes.rows, len(lanes.rows)
    for i in range(steps.states[step] * width):
        logs[i] = 0.0
    for term in range(steps.first_term[step], steps.first_term[step + 1]):
        find_rows(steps.rows, term, lanes.states, rows)
        for state in range(steps.states[step]):
            table, out = steps.log_table[state * steps.stride[term] :], logs[state * width :]
            for i in range(width):
                entry = table[rows[i]]
                out[i] += powers[i] * (entry if entry > floors[i] else floors[i])


@kernel(_nrt=False)
def scan_ladders(
    blankets: Steps,
    product: Steps,
    path: Floats,
    lanes: Lanes,
    ladders: Ladders,
    scratch: Floats,
    scans: int,
    tally: Tally,
    kept_columns: Integers,
    kept_draws: States,
) -> None:
    """A scan sweeps every lane, and then offers swaps. `path` (2, rungs) has powers and floors."""
    width, top = len(lanes.rows), ladders.lane[len(ladders.lane) - 1]
    powers, floors, next_powers, next_floors = scratch[0], scratch[1], scratch[2], scratch[3]
    gains, rows = lanes.log_weights, lanes.rows
    for scan in range(scans):
        for i in range(width):
            own, partner = ladders.rung[i], ladders.partner[i]
            powers[i], floors[i], gains[i] = path[0, own], path[1, own], 0.0
            next_powers[i], next_floors[i] = path[0, partner], path[1, partner]
        for step in range(len(blankets.variable)):
            states, first = blankets.states[step], blankets.first_state[step]
            _tempered_terms(blankets, step, lanes, powers, floors, lanes.chances)
            softmax(lanes.chances, states, lanes.log_sums, lanes.uniform)
            draw_by_chances(lanes, blankets.variable[step], states, width)
            for state in range(states):
                sums, chances = tally.chances[first + state], lanes.chances[state * width :]
                for ladder in range(len(top)):
                    sums[ladder] += chances[top[ladder]]
        if scan < kept_draws.shape[1]:
            for ladder in range(len(kept_draws)):
                for column, variable in enumerate(kept_columns):
                    kept_draws[ladder, scan, column] = lanes.states[variable, top[ladder]]
        for term in range(len(product.stride)):
            find_rows(product.rows, term, lanes.states, rows)
            for i in range(width):
                entry = product.log_table[rows[i]]
                here = powers[i] * (entry if entry > floors[i] else floors[i])
                there = next_powers[i] * (entry if entry > next_floors[i] else next_floors[i])
                gains[i] += there - here
        fill_uniform(lanes.generator, lanes.uniform)
        swap(ladders, gains, lanes.uniform, tally.stones)
