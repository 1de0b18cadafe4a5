"""Cases of a posterior over real numbers: the unknowns from their prior, and data given them."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
from numpy.random import Generator

from harness.errors import InputError
from harness.estimate import Floats
from harness.problems.continuous.latents.joint import joint_of
from harness.problems.continuous.model import ContinuousModel, JointDraw
from harness.problems.continuous.problem import ContinuousProblem
from harness.problems.continuous.pymc_model import PymcModel
from harness.truth.simulation.case import SimulatedCase, Simulator, real_outcomes
from harness.truth.simulation.matching import is_mismatched

# Enough to show a width that is wrong by half. Each coordinate of a draw adds to the evidence.
MIN_TRIAL_DRAWS, MAX_TRIAL_DRAWS, TRIAL_NUMBERS = 256, 1024, 2**13
MIN_KEPT_SHARE, MAX_ROUNDED_SHARE = 0.02, 0.01
MAX_ATTEMPTS = 2000  # for one case: at the least share that is kept, enough for ever
# Beyond it, rounding in a law's log density grows to a nat or so. Leaving out cases by their data
# alone changes no posterior.
MAX_DATUM = 1e13
MAX_DIRECTIONS = 32  # coordinates that the draws are moved along
MOVES = np.outer([1, -1], np.geomspace(1e-3, 1, 7)).ravel()  # in units of the prior's spread

_reasons: WeakKeyDictionary[ContinuousModel, str | None] = WeakKeyDictionary()


def why_not_simulated(problem: ContinuousProblem) -> str | None:
    model = problem.model
    if model not in _reasons:
        with problem.scope, np.errstate(all="ignore"):
            try:
                _reasons[model] = model.why_not_simulated() or _fault_in_trial(model)
            except InputError as error:
                _reasons[model] = str(error).splitlines()[0].rstrip(".")
    return _reasons[model]


class DensitySimulator(Simulator):
    def __init__(self, problem: ContinuousProblem, seed: int) -> None:
        super().__init__(seed)
        self.problem = problem

    @np.errstate(all="ignore")
    def case(self, index: int) -> SimulatedCase:
        given, rng = self.problem, self.rng(index)
        with given.scope:
            for _ in range(MAX_ATTEMPTS):
                if (draw := _drawn(given.model, rng)) and np.isfinite(draw.point).all():
                    model = given.model.replaced(draw.data)
                    if np.isfinite(log_likelihood := _log_likelihood(model, draw)):
                        break
            else:
                raise InputError(f"{given.name}: no case of positive density could be simulated.")
        problem = replace(given, model=model)
        means = problem.expectations.appended(draw.values[:, None])[:, 0]
        return SimulatedCase(
            problem=problem,
            draw=draw.values,
            outcomes=real_outcomes(problem, means),
            log_likelihood=log_likelihood,
        )


def _drawn(model: ContinuousModel, rng: Generator) -> JointDraw | None:
    try:
        draw = model.draw_joint(rng)
    except InputError:
        raise
    except ValueError:  # NumPy's refusal of a rate that is too large
        return None
    arrays = [one for one in draw.data.values() if isinstance(one, np.ndarray)] if draw else []
    return draw if all((np.abs(array) < MAX_DATUM).all() for array in arrays) else None


def _log_likelihood(model: ContinuousModel, draw: JointDraw) -> float:
    return float((joint_of(model) or model).log_likelihood(draw.point[:, None])[0])


def _fault_in_trial(model: ContinuousModel) -> str | None:
    """PyMC does not promise that a model's draws follow its density. The catalog's are tested."""
    if not isinstance(model, PymcModel):
        return None
    rng = np.random.default_rng(0)
    count = int(np.clip(TRIAL_NUMBERS // model.dimension, MIN_TRIAL_DRAWS, MAX_TRIAL_DRAWS))
    draws = [draw for _ in range(count) if (draw := _drawn(model, rng))]
    finite = [draw for draw in draws if np.isfinite(draw.point).all()]
    if len(draws) - len(finite) > MAX_ROUNDED_SHARE * len(draws):
        return (
            "its prior is so vague that draws from it overflow, or round to the edge of its range"
        )
    if len(finite) < MIN_KEPT_SHARE * count:
        return "almost all of its draws overflow, are invalid, or lie outside a transform's range"
    whole = joint_of(model) or model
    assert isinstance(whole, PymcModel)
    if not follows_density(model, finite, whole.first_coordinates()):
        return (
            "its forward draws do not follow its log density. If it has a CustomDist, check that "
            "`random` and `logp` are one law"
        )
    return None


def follows_density(model: ContinuousModel, draws: list[JointDraw], firsts: list[int]) -> bool:
    """Move the draws along those coordinates, and along others that are evenly spread."""
    points = np.array([draw.point for draw in draws])
    spread = np.linspace(0, points.shape[1] - 1, MAX_DIRECTIONS).astype(int).tolist()
    axes = np.array([*dict.fromkeys(firsts + spread)])
    is_latent = joint.is_latent if (joint := joint_of(model)) else np.zeros(points.shape[1], bool)
    axes = axes[~is_latent[axes]][:MAX_DIRECTIONS]
    widths = np.subtract(*np.quantile(points[:, axes], [0.84, 0.16], axis=0))
    offsets = np.zeros((points.shape[1], len(axes), len(MOVES)))
    offsets[axes, np.arange(len(axes))] = np.outer(widths, MOVES)
    moved = np.column_stack((np.zeros(len(offsets)), offsets.reshape(len(offsets), -1)))

    def around(draw: JointDraw) -> Floats:
        given = model.replaced(draw.data)
        return (joint_of(given) or given).log_density(draw.point[:, None] + moved)

    heights = np.array([around(draw) for draw in draws])
    heights = heights[np.isfinite(heights[:, 0])]
    rises = (heights[:, 1:] - heights[:, :1]).reshape(len(heights), len(axes), len(MOVES))
    return len(rises) >= MIN_KEPT_SHARE * len(draws) and not is_mismatched(rises, np.sign(MOVES))
