"""Annealing sweeps for any factors. The lanes are restarts, which share the temperature."""

from numba import uint32, uint64

from harness.estimate import Floats, Integers
from harness.kernels.compiler import kernel
from harness.kernels.numerics.elementary import lane_log
from harness.kernels.sampling.lane_step import Lanes, find_rows
from harness.kernels.sampling.lane_tables import States
from harness.kernels.sampling.lanes import fill_words
from harness.kernels.sampling.step_plan import Steps


@kernel(_nrt=False)
def lane_sweeps(
    blankets: Steps, lanes: Lanes, temperatures: Floats, best: Integers, record: Floats
) -> None:
    """Offer each variable one of its other states, once at each temperature.

    `log_weights` holds each lane's log value. A lane that ends a sweep above record[0] is copied to
    `best`. record[1] counts the sweeps since then. No entry may be a zero.
    """
    width, rows, words, gains = len(lanes.rows), lanes.rows, lanes.words, lanes.log_sums
    offered: States = lanes.offered
    for temperature in temperatures:
        for step in range(len(blankets.variable)):
            held, count = lanes.states[blankets.variable[step]], uint32(blankets.states[step])
            if count > 2:
                fill_words(lanes.generator, words)
            for i in range(width):
                skip = uint32(uint64(words[i]) * uint64(count - 1) >> uint64(32))
                state = uint32(held[i] + uint32(skip + 1))
                offered[i], gains[i] = uint32(state - count) if state >= count else state, 0.0
            for term in range(blankets.first_term[step], blankets.first_term[step + 1]):
                find_rows(blankets.rows, term, lanes.states, rows)
                stride, table = uint32(blankets.stride[term]), blankets.log_table
                for i in range(width):
                    after = table[uint32(rows[i] + uint32(offered[i] * stride))]
                    gains[i] += after - table[uint32(rows[i] + uint32(held[i] * stride))]
            fill_words(lanes.generator, words)
            for i in range(width):
                is_taken = gains[i] > temperature * lane_log((words[i] + 0.5) * 2.0**-32)
                held[i] = offered[i] if is_taken else held[i]
                lanes.log_weights[i] += gains[i] if is_taken else 0.0
        leader = 0
        for i in range(width):
            leader = i if lanes.log_weights[i] > lanes.log_weights[leader] else leader
        record[1] += 1
        if lanes.log_weights[leader] > record[0]:
            record[0], record[1] = lanes.log_weights[leader], 0
            for variable in range(len(best)):
                best[variable] = lanes.states[variable, leader]
