"""Whether a filter has lost the state: a state far from its particles explains the data far better.

Under a heavy-tailed observation density, distant particles all weigh about the same, so nothing
in the weights shows it. The check needs only the filter's track, and the model's simulators.
"""

from typing import NamedTuple

import numpy as np

from harness.diagnostics.codes import Code
from harness.errors import InputError
from harness.estimate import Doubt, Flags, Floats
from harness.problems.sequential.model import Noise, StateSpaceModel

LADDER = np.outer((-1, 1), np.geomspace(1, 1e4, 42)).ravel()  # displacements, in deviations
REACHES = np.geomspace(1 / 8, 2**0.5, 8)  # the shares of a displacement that are followed
PARTICLE_STEPS_A_SEARCH = 5e5  # so that the searches take a few percent of the time
MIN_SEARCHES = 3  # one for each way of choosing
WINDOW = 4  # steps over which mild surprises are added up, in choosing where to search
MAX_FOLLOWED = 50  # steps each way
# Gains, in nats. A right filter is beaten by c with a chance of about exp(-c) at each step.
MIN_GAIN, MAX_GAIN, GIVE_UP = 3.0, 10.0, 3.0
# Where selection has left under 100 ancestors, a smaller gain already means a lag.
STRONG_SELECTION, MAX_SELECTED_GAIN = 0.01, 6.0
MIN_DISTANCE = 3.0  # in deviations: nearer states have particles, and the weights judge those
TAIL_DRAWS = (2**14, 2**17)  # between these, as many as would show the least chance that matters
TAIL_COUNTS = np.array([1300, 130, 13])  # of draws beyond the points to which a tail is fitted
MIN_VISITORS = 20  # particles that would have to reach a state for its weight to be known
MAX_MISSED_VARIANCE = 0.05  # as a share of the filter's own


class Track(NamedTuple):
    medians: Floats  # (steps, K)
    deviations: Floats  # (steps, K)
    is_whole: Flags  # (K,) the components that are whole numbers
    is_seen: Flags  # (steps,)
    log_predictives: Floats  # (steps,) of each observation, given those before
    selection: Floats  # (steps,) as `Genealogy` measures it
    particles: int


class Rival(NamedTuple):
    """A state at some step, and what a path through it gains over the filter at nearby steps."""

    step: int
    state: Floats
    first: int
    gains: Floats


def lost_state_doubts(model: StateSpaceModel, track: Track, noise: Noise) -> tuple[Doubt, ...]:
    rivals: list[Rival] = []
    searches = MIN_SEARCHES + int(track.particles * model.steps / PARTICLE_STEPS_A_SEARCH)
    for step in _most_surprising(track, searches):
        if (rival := _rival_at(model, track, step)) is None:
            continue
        # One observation alone may be an outlier, so the largest gain is left out.
        limit = MAX_SELECTED_GAIN if track.selection[step] > STRONG_SELECTION else MAX_GAIN
        if rival.gains.sum() - rival.gains.max() > limit:
            return (_doubt(model, track, rival, "The filter has lost the state"),)
        rivals.append(rival)
    rivals.sort(key=lambda rival: -rival.gains.sum())
    for rival in rivals[: searches // MIN_SEARCHES]:
        if _is_one_jump_away(model, track, rival, noise):
            return (_doubt(model, track, rival, "The filter may have missed a rare jump"),)
    return ()


def _most_surprising(track: Track, count: int) -> list[int]:
    """Take in turn the least expected observations: of all, under selection, and in a stretch."""
    if not len(seen := np.flatnonzero(track.is_seen)):
        return []
    surprises = np.median(track.log_predictives[seen]) - track.log_predictives[seen]
    stretches = np.convolve(surprises, np.ones(WINDOW))[: len(seen)]
    selected = np.lexsort((-surprises, -track.selection[seen]))
    order = np.column_stack(
        (np.argsort(-surprises), selected, np.argsort(-stretches - surprises / WINDOW))
    )
    return list(dict.fromkeys(seen[order[:count].ravel()].tolist()))[:count]


def _log_likelihoods(model: StateSpaceModel, states: Floats, step: int) -> Floats:
    """These states are made up, so the model may refuse some, as an index out of range."""
    try:
        logs = model.log_observation(states, step)
    except (InputError, IndexError):
        if states.shape[1] == 1:
            return np.full(1, -np.inf)
        parts = np.array_split(states, 2, axis=1)
        return np.concatenate([_log_likelihoods(model, part, step) for part in parts])
    return np.where(logs < np.inf, logs, -np.inf)


def _rival_at(model: StateSpaceModel, track: Track, step: int) -> Rival | None:
    """Find the state that best explains this observation, and follow it both ways in time."""
    median, is_whole = track.medians[step], track.is_whole
    units = np.where(is_whole, np.maximum(track.deviations[step], 1), track.deviations[step])
    seen, state = np.ravel(model.observations[step])[: len(LADDER)], median
    for component in [*range(len(median))] * min(len(median), 2):
        values = np.concatenate(
            (state[[component]], median[component] + units[component] * LADDER, seen[seen == seen])
        )
        values = values.round() if is_whole[component] else values
        # Of equally good states, the first and so the nearest is taken.
        values = values[np.argsort(np.abs(values - state[component]))]
        states = state[:, None].repeat(len(values), axis=1)
        states[component] = values
        logs = _log_likelihoods(model, states, step)
        state = states[:, logs.argmax()]
    is_selected = track.selection[step] > STRONG_SELECTION
    least = track.log_predictives[step] + (MIN_GAIN / 2 if is_selected else MIN_GAIN)
    if not logs.max() > least or (state == median).all():
        return None
    shifts = np.outer(state - median, REACHES)
    shifts[is_whole] = shifts[is_whole].round()
    offsets = np.hstack((np.zeros((len(median), 1)), shifts, median[:, None] + shifts))
    moves = np.arange(offsets.shape[1]) <= len(REACHES)  # the first path is the filter's own

    def gains_at(at: int) -> Floats:
        """For paths that keep their distance from the filter's, and for paths that stand still."""
        if not track.is_seen[at]:
            return np.zeros(2 * len(REACHES))
        logs = _log_likelihoods(model, track.medians[at, :, None] * moves + offsets, at)
        return logs[1:] - max(logs[0], track.log_predictives[at])

    # A slow lag shows only on the nearest paths, which take long to rule out.
    patience = len(REACHES) * (2 if is_selected else 1.1)

    def followed(steps: range) -> Floats:
        total = best = np.zeros(2 * len(REACHES))
        rows = [total]
        for at in steps[:MAX_FOLLOWED]:
            rows.append(gains_at(at))
            total = total + rows[-1]
            best = np.maximum(best, total)
            if np.count_nonzero(total < best - GIVE_UP) >= patience:
                break
        return np.array(rows)

    here = gains_at(step)
    before, after = followed(range(step - 1, -1, -1)), followed(range(step + 1, model.steps))
    earlier, later = before.cumsum(axis=0), after.cumsum(axis=0)
    path = int((earlier.max(axis=0) + here + later.max(axis=0)).argmax())
    back, ahead = earlier[:, path].argmax(), later[:, path].argmax()
    gains = np.concatenate((before[back:0:-1, path], here[[path]], after[1 : ahead + 1, path]))
    return Rival(step, median + shifts[:, path % len(REACHES)], step - int(back), gains)


def _is_one_jump_away(model: StateSpaceModel, track: Track, rival: Rival, noise: Noise) -> bool:
    """Tell whether the transition's tail reaches the rival too rarely to be seen, yet matters."""
    shift = rival.state - track.medians[rival.step]
    scaled = np.where(shift == 0, 0, np.abs(shift) / track.deviations[rival.step])
    component, distance, gain = scaled.argmax(), min(scaled.max(), 1e3), rival.gains.sum()
    # The least chance of the jump at which its share of the variance would matter.
    least = MAX_MISSED_VARIANCE * np.exp(-gain) / distance**2
    if distance < MIN_DISTANCE or least > MIN_VISITORS / track.particles:
        return False
    step = rival.first + int(np.argmax(rival.gains > rival.gains.max() / 2))
    count = int(np.clip(0.1 / least, *TAIL_DRAWS))
    try:
        parents = track.medians[step - 1, :, None].repeat(count, axis=1)
        draws = model.transition(noise, parents, step) if step else model.first(noise, count)
    except InputError:  # the components' medians need not make a state together
        return False
    target = track.medians[step, component] + shift[component]
    chance = _tail_chance(np.sign(shift[component]) * (draws[component] - target))
    if track.is_whole[component] and gain - rival.gains.max() > MAX_GAIN / 2:
        chance = max(chance, 1 / count)  # whole numbers have no tail to go by
    return bool(least < chance < MIN_VISITORS / track.particles)


def _tail_chance(draws: Floats) -> float:
    """Return the chance of zero or more. Beyond the draws, fit a generalised Pareto tail."""
    if (reached := np.count_nonzero(draws >= 0)) > 1:
        return reached / len(draws)
    largest = np.partition(draws, -TAIL_COUNTS[0])[-TAIL_COUNTS[0] :]
    low, middle, high = np.sort(largest)[-TAIL_COUNTS]
    if not low < middle < high:
        return reached / len(draws)
    shape = max(np.log10((high - middle) / (middle - low)), 1e-3)
    excess = (10**shape - 1) * -middle / (high - middle)
    return float(TAIL_COUNTS[1] / len(draws) * (1 + excess) ** (-1 / shape))


def _doubt(model: StateSpaceModel, track: Track, rival: Rival, cause: str) -> Doubt:
    median, last = track.medians[rival.step], rival.first + len(rival.gains) - 1
    at = int(np.nan_to_num(np.abs(rival.state - median) / track.deviations[rival.step]).argmax())
    what = f"the observations at steps {rival.first} to {last} lie"
    what = what if last > rival.first else f"the observation at step {last} lies"
    return Doubt(
        Code.LOST_STATE,
        f"{cause}: {what} far in the tail of what it predicts. Its particles put "
        f"{model.components[at]}[{rival.step}] near {median[at]:.4g}, but a path through "
        f"{rival.state[at]:.4g} has a log likelihood that is higher by {rival.gains.sum():.0f}. "
        f"More particles may not help. {lost_state_advice(model)}",
    )


def lost_state_advice(model: StateSpaceModel) -> str:
    check = "check whether the model lets the state move that fast."
    if model.has_densities:
        return f"Use grid-filter, and {check}"
    if len(model.components) == 1 and (model.cdf_points is None):
        needs = "If the state is a real number, give first_log_density and transition_log_density"
        return f"{needs}, so that grid-filter applies. Also {check}"
    return check.capitalize()
