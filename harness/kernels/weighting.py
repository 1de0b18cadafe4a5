"""Weighted forward sampling on lanes: drawing blocks, tallying them, and resampling from them."""

import numpy as np

from harness.estimate import Floats, Integers
from harness.kernels.compiler import kernel
from harness.kernels.elementary import lane_exp, lane_log
from harness.kernels.lane_tables import States
from harness.kernels.lanes import fill_uniform
from harness.kernels.stepping import (
    FEW_STATES,
    Lanes,
    add_terms,
    draw_by_chances,
    draw_tabulated,
    find_chances,
)
from harness.kernels.steps import WEIGH, Steps


@kernel(_nrt=False)
def draw_block(steps: Steps, lanes: Lanes, width: int, rejects: bool) -> int:
    """Draw `width` samples with their log weights, and return how many lanes now hold them.

    Those of zero weight may have been dropped. If it `rejects`, each factor of the weight is
    instead the chance that the draw is kept.
    """
    log_weights = lanes.log_weights
    for i in range(width):
        log_weights[i] = 0.0
    for step in range(len(steps.variable)):
        if steps.variable[step] == WEIGH:
            add_terms(steps, step, lanes.states, lanes.rows[:width], log_weights)
            if rejects:
                fill_uniform(lanes.generator, lanes.uniform[:width])
                for i in range(width):
                    is_kept = lanes.uniform[i] <= lane_exp(log_weights[i])
                    log_weights[i] = 0.0 if is_kept else -np.inf
            width = _drop_dead(steps.variable[:step], lanes, width)
            if width == 0:
                break
        elif steps.is_tabulated[step]:
            draw_tabulated(steps, step, lanes, lanes.states[steps.variable[step], :width])
            for i in range(width if steps.is_weighted[step] else 0):
                log_weights[i] += steps.log_sums[lanes.rows[i]]
        else:
            find_chances(steps, step, lanes, width)
            draw_by_chances(lanes, steps.variable[step], steps.states[step], width)
            for i in range(width if steps.is_weighted[step] else 0):
                log_weights[i] += lanes.log_sums[i]
    return width


@kernel(_nrt=False)
def _drop_dead(drawn: Integers, lanes: Lanes, width: int) -> int:
    """Close up the lanes of positive weight, once the others are most of the block."""
    alive = 0
    for i in range(width):
        alive += lanes.log_weights[i] > -np.inf
    if 2 * alive > width:
        return width
    alive = 0
    for i in range(width):
        lanes.rows[alive], lanes.log_weights[alive] = i, lanes.log_weights[i]
        alive += lanes.log_weights[i] > -np.inf
    for variable in drawn:
        if variable != WEIGH:
            states = lanes.states[variable]
            for i in range(alive):
                states[i] = states[lanes.rows[i]]
    return alive


@kernel(_nrt=False)
def largest_weight(lanes: Lanes, width: int, so_far: float) -> float:
    for i in range(width):
        so_far = max(so_far, lanes.log_weights[i])
    return so_far


@kernel(_nrt=False, fastmath={"reassoc"})
def weigh_states(states: States, first_state: Integers, weights: Floats, totals: Floats) -> None:
    """Write the weight that each state has in the first len(weights) lanes to totals (Q,)."""
    for variable in range(len(first_state) - 1):
        drawn, out = states[variable], totals[first_state[variable] : first_state[variable + 1]]
        if len(out) <= FEW_STATES:
            for state in range(len(out)):
                total = 0.0
                for i in range(len(weights)):
                    total += weights[i] if drawn[i] == state else 0.0
                out[state] = total
        else:
            for state in range(len(out)):
                out[state] = 0.0
            for i in range(len(weights)):
                out[drawn[i]] += weights[i]


@kernel(_nrt=False, fastmath={"reassoc"})
def _add_powers(weights: Floats, sums: Floats) -> float:
    first = second = fourth = 0.0
    for i in range(len(weights)):
        square = weights[i] * weights[i]
        first, second, fourth = first + weights[i], second + square, fourth + square * square
    sums[0], sums[1], sums[2] = sums[0] + first, sums[1] + second, sums[2] + fourth
    sums[3] += first * first
    return first


@kernel(_nrt=False)
def tally_blocks(
    steps: Steps,
    lanes: Lanes,
    count: int,
    rejects: bool,
    first_state: Integers,
    sums: Floats,
    totals: Floats,
    kept_columns: Integers,
    kept_draws: States,
    kept_weights: Floats,
) -> tuple[float, int]:
    """Draw `count` samples. Return their largest log weight, and how many were kept whole.

    In units of that weight, sums (4,) gets those of the weights, their squares and fourth powers,
    and the squares of the blocks' weights. totals (4, Q) gets those of `RatioSums`, and scratch.
    """
    top, kept, block_size = -np.inf, 0, len(lanes.rows)
    for done in range(0, count, block_size):
        width = draw_block(steps, lanes, min(block_size, count - done), rejects)
        new_top = largest_weight(lanes, width, top)
        if new_top == -np.inf:
            continue
        if new_top > top:
            shrink, top = np.exp(top - new_top), new_top
            square = shrink * shrink
            sums[0], sums[1], sums[3] = sums[0] * shrink, sums[1] * square, sums[3] * square
            sums[2] *= square * square
            for state in range(totals.shape[1]):
                totals[0, state] *= shrink
                totals[1, state] *= square
                totals[2, state] *= square
        weights = lanes.uniform[:width]
        for i in range(width):
            weights[i] = lane_exp(lanes.log_weights[i] - top)
        weight = _add_powers(weights, sums)
        weigh_states(lanes.states, first_state, weights, totals[3])
        for state in range(totals.shape[1]):
            total = totals[3, state]
            totals[0, state] += total
            totals[1, state] += total * total
            totals[2, state] += total * weight
        for i in range(width if kept < len(kept_weights) else 0):
            if kept < len(kept_weights) and lanes.log_weights[i] > -np.inf:
                for column in range(len(kept_columns)):
                    kept_draws[kept, column] = lanes.states[kept_columns[column], i]
                kept_weights[kept] = lanes.log_weights[i]
                kept += 1
    return top, kept


@kernel(_nrt=False)
def resample_pools(
    steps: Steps, lanes: Lanes, blocks: int, rejects: bool, chosen: Integers, worth: Floats
) -> None:
    """Fill each row of chosen (pools, V) with one draw, picked by weight from its own pool.

    worth (pools,) gets each pool's effective size: 0 when it has no draw to pick.
    """
    for pool in range(len(chosen)):
        top, total, squares = -np.inf, 0.0, 0.0
        for _ in range(blocks):
            width = draw_block(steps, lanes, len(lanes.rows), rejects)
            new_top, picked = largest_weight(lanes, width, top), -1
            shrink, top = lane_exp(top - new_top), new_top
            total, squares = total * shrink, squares * shrink * shrink
            fill_uniform(lanes.generator, lanes.uniform[:width])
            for i in range(width):
                lanes.log_sums[i] = lane_exp(lanes.log_weights[i] - top)
            for i in range(width):
                weight = lanes.log_sums[i]
                total, squares = total + weight, squares + weight * weight
                picked = i if lanes.uniform[i] * total < weight else picked
            for variable in range(chosen.shape[1] if picked >= 0 else 0):
                chosen[pool, variable] = lanes.states[variable, picked]
        worth[pool] = total * total / squares if total > 0 else 0.0


@kernel(_nrt=False)
def explore_block(steps: Steps, lanes: Lanes, daring: float, log_ratios: Floats) -> None:
    """Draw a block in which each step, with probability `daring`, picks any possible state.

    The log weights are those that `draw_block` would give these draws. `log_ratios` gets ln of
    their probability there over their probability here.
    """
    width, chances, possible = len(log_ratios), lanes.chances, lanes.words
    left, chance = lanes.uniform, lanes.log_sums
    for i in range(width):
        lanes.log_weights[i] = log_ratios[i] = 0.0
    for step in range(len(steps.variable)):
        find_chances(steps, step, lanes, width)
        for i in range(width):
            lanes.log_weights[i] += lanes.log_sums[i]
            possible[i] = 0
        if steps.variable[step] == WEIGH:
            continue
        count, drawn = steps.states[step], lanes.states[steps.variable[step]]
        for state in range(count):
            row = chances[state * width :]
            for i in range(width):
                possible[i] += row[i] > 0
        fill_uniform(lanes.generator, lanes.uniform[:width])
        for i in range(width):
            drawn[i], chance[i] = 0, 1.0
        for state in range(count):
            row = chances[state * width :]
            for i in range(width):
                is_reached = (left[i] > 0) & (row[i] > 0)
                drawn[i] = state if is_reached else drawn[i]
                chance[i] = row[i] if is_reached else chance[i]
                left[i] -= (1 - daring) * row[i] + daring / possible[i] if is_reached else 0.0
        for i in range(width):
            log_ratios[i] += lane_log(chance[i] / ((1 - daring) * chance[i] + daring / possible[i]))
