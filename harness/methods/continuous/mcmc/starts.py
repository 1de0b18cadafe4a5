"""Where chains over real numbers start: on the modes of a fit, which is judged by a pilot."""

import numpy as np

from harness.diagnostics.weights import WeightSums
from harness.estimate import Floats
from harness.kernels.sampling.normals import LaneNoise
from harness.methods.continuous.base import ContinuousMethod, require_proper, survey
from harness.methods.continuous.laplace.mixture import MixtureComponent, MixtureFit, checked
from harness.methods.continuous.laplace.modes import scattered_starts
from harness.methods.continuous.mcmc.initial import Initial, given_starts
from harness.problems.continuous.model import ContinuousModel
from harness.problems.continuous.problem import ContinuousProblem
from harness.running.budget import Budget
from harness.running.chains import ChainOptions
from harness.running.method import ChainMethod

PILOT_DRAWS = 256  # which tell an efficiency to within about 0.05
MAX_NUMBERS = 2**21  # held at once, in a pilot or a window of adaptation: 16 MiB
GOOD_EFFICIENCY = 0.4  # of the fit as an importance proposal, above which it needs no tuning
# Beyond it, jumps from a poor fit are seldom accepted even once it has been refitted.
MAX_JUMPED_DIMENSION = 15
# Beyond it a posterior is nearly always a hierarchy, whose mode lies far from its mass.
MAX_SEARCHED_DIMENSION = 100
START_SPREAD = 0.6  # the deviation of PyMC's own jitter


def efficiency_of(model: ContinuousModel, fit: MixtureFit, noise: LaneNoise) -> float:
    """Return the ESS of importance sampling from the fit, as a share of its draws."""
    count = min(PILOT_DRAWS, max(MAX_NUMBERS // model.dimension, 16))
    points, log_proposal = fit.draw(noise, count)
    log_weights = checked(model, model.log_density(points), points, fit) - log_proposal
    return WeightSums.of(log_weights).ess / count


def possible_starts(
    model: ContinuousModel, fit: MixtureFit, noise: LaneNoise, count: int
) -> Floats:
    """Return starts on every mode, drawn in towards the modes where they fall off the support."""
    points = fit.spread_over_modes(noise, count)
    for halvings in range(60):
        if (is_possible := np.isfinite(model.log_density(points))).all():
            break
        nearer = fit.widened(0.5**halvings, np.inf).spread_over_modes(noise, count)
        points = np.where(is_possible, points, nearer)
    return points


def unstarted_modes(model: ContinuousModel, fit: MixtureFit, count: int) -> Floats | None:
    """Return the modes (V, modes), on the original scale, that so few starts do not cover."""
    if not len(left := fit.seeded[count:]):
        return None
    return model.constrain(np.column_stack([fit.parts[index].centre for index in left]))


def mixing_advice(fit: MixtureFit, *, has_paths: bool) -> str:
    """Name a method that suits what the search found, and is not of the kind that just failed."""
    if len(fit.seeded) > 1:
        return "Try a larger budget, or `sequential-monte-carlo`, which weighs separate modes."
    return "Try a larger budget." if has_paths else "Try a larger budget, or `nuts`."


def is_searched(model: ContinuousModel) -> bool:
    """Tell whether to climb to the modes. Of a black box, nothing else says where to start."""
    return model.dimension <= MAX_SEARCHED_DIMENSION or not model.has_natural_scale


def fit_around_start(model: ContinuousModel, noise: LaneNoise) -> MixtureFit:
    """Return a law from which to draw starts, with no search."""
    centre = getattr(model, "start", np.zeros(model.dimension))
    if not np.isfinite(model.log_density(centre[:, None])[0]):
        centre = scattered_starts(model, noise.rng)[:, 0]
    spread = np.full((model.dimension, 1), START_SPREAD)
    return MixtureFit((MixtureComponent(centre, spread, 0.0),), np.inf)


def starting_fit(model: ContinuousModel, budget: Budget, noise: LaneNoise) -> MixtureFit:
    """Return the law of the starts of chains that do not take their shape from it."""
    if is_searched(model):
        return survey(model, budget, noise.rng)[0]
    require_proper(model, budget)
    return fit_around_start(model, noise)


class StartedChains(ChainOptions, ContinuousMethod, ChainMethod[ContinuousProblem]):
    """A method whose chains start on the modes of a fit, or where the user says."""

    initial: Initial | None = None

    def starts(
        self, model: ContinuousModel, fit: MixtureFit, noise: LaneNoise, count: int
    ) -> tuple[Floats, Floats | None]:
        """Return the points (D, count), and the modes that may have none of them."""
        points = possible_starts(model, fit, noise, count)
        if not self.initial:
            return points, unstarted_modes(model, fit, count)
        modes = unstarted_modes(model, fit, 0) if len(fit.seeded) > 1 else None
        return given_starts(model, self.initial, points), modes
