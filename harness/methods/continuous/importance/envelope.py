"""The bound M of an envelope M q ≥ p̃: searching for it, and refusing one that is broken."""

import numpy as np

from harness.errors import Voided
from harness.estimate import Floats
from harness.methods.continuous.importance.proposals import PROBES, Proposal
from harness.methods.continuous.laplace.mixture import OVERFLOW_DISTANCE
from harness.methods.continuous.laplace.modes import Surface, find_modes

ROUNDING = 1e-9  # of a log weight that meets its bound exactly
SLACK = 1e-3  # added to a log bound found by search, which stops a little short of the top
UNBOUNDED_RISE = 25.0  # under a log bound this far above the centre's, nothing would be accepted
HEAVIER = "a proposal with heavier tails, or a method that needs no bound, such as `importance`."


def log_bound_for(proposal: Proposal, given: float | None) -> float:
    """Return ln M: the one that is given, once a search has not refuted it, or the search's own."""
    highest, where = _highest_weight(proposal)
    mode = proposal.fit.parts[0]
    is_far = np.abs(mode.whiten(where[:, None])).max() > OVERFLOW_DISTANCE
    if is_far and np.inf > highest > proposal.log_weights(mode.centre[:, None])[0] + UNBOUNDED_RISE:
        raise Voided(
            "The envelope is broken whatever the bound: target / proposal keeps growing, "
            f"out to {proposal.model.name_point(where)}. Use {HEAVIER}"
        )
    log_bound = highest + SLACK if given is None else given
    check_envelope(proposal, log_bound, where[:, None], np.array([highest]))
    return log_bound


def check_envelope(
    proposal: Proposal, log_bound: float, points: Floats, log_weights: Floats
) -> None:
    worst, where = int(log_weights.argmax()), proposal.model.name_point
    if log_weights[worst] == np.inf:
        raise Voided(
            f"The envelope is broken: the proposal's density is zero at "
            f"{where(points[:, worst])}, and the target's is not. "
            "Use a proposal that covers the whole support."
        )
    if log_weights[worst] > log_bound + ROUNDING:
        raise Voided(
            f"The envelope is broken, so no draw is valid: at {where(points[:, worst])}, "
            f"ln(target / proposal) is {log_weights[worst]:.6g}, above the log bound of "
            f"{log_bound:.6g}. Set `log_bound` above that, or use {HEAVIER}"
        )


def _highest_weight(proposal: Proposal) -> tuple[float, Floats]:
    """Search for the top of p̃ / q, from the proposal's own draws and from all over the target."""
    wide = proposal.fit.widened(2.0, 3.0).draw(proposal.noise, PROBES // 2)[0]
    points = np.hstack((proposal.draw(PROBES // 2)[0], wide))
    log_weights = np.nan_to_num(
        proposal.log_weights(points), nan=-np.inf, posinf=np.inf, neginf=-np.inf
    )
    best = np.argsort(-log_weights)[:64]
    if not np.isfinite(log_weights[best[0]]):
        return float(log_weights[best[0]]), points[:, best[0]]
    surface = Surface(proposal.log_weights)
    modes = find_modes(surface, points[:, best[np.isfinite(log_weights[best])]], max_climbs=4)
    top = max((mode.centre for mode in modes), key=surface.height)
    return surface.height(top), top
