"""Where importance and rejection samplers draw from: the prior, a fit, or a user's distribution."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from pydantic import field_serializer, field_validator

from harness.errors import InputError
from harness.estimate import Floats
from harness.kernels.sampling.normals import LaneNoise
from harness.methods.continuous.base import ContinuousMethod, survey
from harness.methods.continuous.laplace.mixture import MixtureFit, checked
from harness.methods.continuous.mcmc.metropolis_hastings import MixedChains
from harness.methods.continuous.mcmc.moves import FittedTarget
from harness.methods.continuous.mcmc.starts import GOOD_EFFICIENCY, efficiency_of, possible_starts
from harness.problems.continuous.model import PROBED_POINTS, ContinuousModel, Positive
from harness.problems.continuous.problem import ContinuousProblem
from harness.problems.continuous.users_code import as_numbers, call, member, one_each
from harness.problems.digest import digest_of
from harness.problems.user_code.objects import UserObject
from harness.running.budget import Budget
from harness.running.chains import MIN_CHAINS
from harness.running.method import Trait
from harness.running.phases import PILOT_SHARE

BUILT_IN = ("auto", "prior", "student", "normal")
TUNING_CHAINS, TUNING_MOVES = 64, 110  # enough for a few rounds of refitting a covariance
MAX_WIDENED_DIMENSION = 20  # at which a scale of 1.5 costs a normal law 97% of its ESS
PROBES = 2000  # draws in a search for where a proposal is thin: they meet 0.1% of the mass twice


class Proposal(ABC):
    """A normalised proposal q. Log weights are ln(p̃ / q)."""

    def __init__(self, model: ContinuousModel, fit: MixtureFit, noise: LaneNoise) -> None:
        self.model, self.fit, self.noise = model, fit, noise

    @abstractmethod
    def draw(self, count: int) -> tuple[Floats, Floats]:
        """Return points and their log weights."""

    @abstractmethod
    def log_weights(self, points: Floats) -> Floats:
        """Return them unchecked, at any points: +∞ where q is zero and the target is not."""

    def _log_target(self, points: Floats) -> Floats:
        return checked(self.model, self.model.log_density(points), points, self.fit)


class PriorProposal(Proposal):
    def draw(self, count: int) -> tuple[Floats, Floats]:
        points = self.model.draw_prior(self.noise.rng, count)
        return points, checked(self.model, self.log_weights(points), points, self.fit)

    def log_weights(self, points: Floats) -> Floats:
        return self.model.log_likelihood(points)


class FittedProposal(Proposal):
    def __init__(
        self, model: ContinuousModel, fit: MixtureFit, noise: LaneNoise, used: MixtureFit
    ) -> None:
        super().__init__(model, fit, noise)
        self._used = used

    def draw(self, count: int) -> tuple[Floats, Floats]:
        points, log_proposal = self._used.draw(self.noise, count)
        return points, self._log_target(points) - log_proposal

    def log_weights(self, points: Floats) -> Floats:
        return self.model.log_density(points) - self._used.log_density(points)


class UserProposal(Proposal):
    """An object with SciPy's `rvs` and `logpdf`, over the variables on their original scale."""

    def __init__(
        self, model: ContinuousModel, fit: MixtureFit, noise: LaneNoise, law: UserObject
    ) -> None:
        super().__init__(model, fit, noise)
        self._law = law

    def _call(self, function: str, *arguments: Any, **options: Any) -> Any:
        what = f"the proposal's {function}"
        with self._law.scope:
            return call(what, member(self._law.value, function), *arguments, **options)

    def draw(self, count: int) -> tuple[Floats, Floats]:
        what, size = "the proposal's rvs", self.model.dimension
        rows = self._call("rvs", size=count, random_state=self.noise.rng)
        if (rows := as_numbers(what, rows)).size != count * size or np.isnan(rows).any():
            raise InputError(f"{what} must give {count} rows of {size} numbers, not {rows.shape}.")
        values = rows.reshape(count, size).T
        if not np.isfinite(log_proposal := self._log_proposal(values)).all():
            raise InputError("the proposal's logpdf is NaN or infinite at one of its own draws.")
        points = self.model.unconstrain(values)
        is_inside = np.isfinite(points).all(axis=0)
        points = np.where(is_inside, points, self.fit.parts[0].centre[:, None])
        log_target = self._log_target(points) - self.model.log_jacobian(points)
        return points, np.where(is_inside, log_target - log_proposal, -np.inf)

    def log_weights(self, points: Floats) -> Floats:
        log_target = self.model.log_density(points) - self.model.log_jacobian(points)
        return log_target - self._log_proposal(self.model.constrain(points)[: len(points)])

    def _log_proposal(self, values: Floats) -> Floats:
        what, rows = "the proposal's logpdf", values[0] if len(values) == 1 else values.T
        return one_each(what, self._call("logpdf", rows), values.shape[1])


def _probe_proposal(law: Any) -> list[Floats]:
    what, rng = "the proposal", np.random.default_rng(0)
    draws = as_numbers(what, call(what, member(law, "rvs"), size=PROBED_POINTS, random_state=rng))
    return [draws, as_numbers(what, call(what, member(law, "logpdf"), draws))]


class ProposalMethod(ContinuousMethod):
    """A method that draws from a proposal."""

    traits = (Trait.DRAWS, Trait.WEIGHTS)

    proposal: Any = "auto"  # one of BUILT_IN, FILE.py:NAME, or the object itself
    scale: Positive = 1.0  # widens a fitted proposal
    degrees_of_freedom: Positive | None = None  # of the fitted Student law

    @field_validator("proposal")
    @classmethod
    def _check_proposal(cls, given: Any) -> Any:
        if isinstance(given, str) and given in BUILT_IN:
            return given
        if isinstance(given, str) and ".py:" not in given:
            raise ValueError(f"choose from {', '.join(BUILT_IN)}, or give FILE.py:NAME")
        law = UserObject.of(given, probe=_probe_proposal)
        if not all(callable(member(law.value, function)) for function in ("rvs", "logpdf")):
            raise ValueError("a proposal needs `rvs` and `logpdf`, as SciPy's distributions have")
        return law

    @field_serializer("proposal")
    def _label(self, proposal: Any) -> str:
        return proposal if isinstance(proposal, str) else proposal.label

    @property
    def is_users(self) -> bool:
        return not isinstance(self.proposal, str)

    @property
    def sources(self) -> tuple[UserObject, ...]:
        return (self.proposal,) if self.is_users else ()

    @property
    def digest(self) -> str:
        """A proposal of the user's goes by its name, wherever its file lies."""
        named = {"proposal": self.proposal.name} if self.is_users else {}
        return digest_of(self.name, self.model_dump(mode="json") | named)

    def declines(self, problem: ContinuousProblem) -> str | None:
        model = problem.model
        if self.proposal == "prior" and not model.has_prior:
            return "has no prior to draw from here; try proposal=student"
        if self.is_users and not model.has_density_of_values:
            return "cannot use your proposal: the variables are tied by a constraint"
        return super().declines(problem)

    def prepare(self, problem: ContinuousProblem) -> None:
        super().prepare(problem)
        if self.is_users:
            problem.model.prepare("log_jacobian")
        elif self.proposal == "prior":
            problem.model.prepare("draw_prior", "log_likelihood")

    def proposal_for(
        self, model: ContinuousModel, budget: Budget, noise: LaneNoise
    ) -> tuple[Proposal, float]:
        """Return the proposal, a fitted Student law for `auto`, and the cost of a draw."""
        fit, operations = survey(model, budget, noise.rng)
        fit = _tuned(
            model, fit, noise, budget.expected_samples(operations) if budget.seconds else np.inf
        )
        operations += 60 + 10 * model.dimension + 0.1 * fit.parts[0].root.size
        if self.is_users:
            return UserProposal(model, fit, noise, self.proposal), 3 * operations
        if self.proposal == "prior":
            return PriorProposal(model, fit, noise), 2 * operations
        # Tails as light as the chains' would leave the weights with no bound on many targets.
        freedom = self.degrees_of_freedom or heavy_tails(model)
        used = fit.widened(self.scale, np.inf if self.proposal == "normal" else freedom)
        return FittedProposal(model, fit, noise, used), operations


def heavy_tails(model: ContinuousModel) -> float:
    """Return degrees of freedom for a Student law. In many dimensions, few would waste draws."""
    return 3 + model.dimension / 4


def _tuned(
    model: ContinuousModel, fit: MixtureFit, noise: LaneNoise, affordable: float
) -> MixtureFit:
    """Where Laplace's fit is poor, let a short burn-in of Markov chains refit it."""
    if fit.parts[0].root.shape[1] < model.dimension or (
        (efficiency := efficiency_of(model, fit, noise)) >= GOOD_EFFICIENCY
    ):
        return fit
    count = int(np.clip(PILOT_SHARE * affordable / TUNING_MOVES, MIN_CHAINS, TUNING_CHAINS))
    starts = possible_starts(model, fit, noise, count)
    chains = MixedChains(FittedTarget(model, fit, False, model.operations), starts, noise)
    chains.burn_in(TUNING_MOVES)
    return chains.fit if efficiency_of(model, chains.fit, noise) > efficiency / 2 else fit


def advice_on(model: ContinuousModel, otherwise: str) -> str:
    """In many dimensions a wider proposal only makes the weights worse."""
    if model.dimension <= MAX_WIDENED_DIMENSION:
        return otherwise
    return f"Proposals seldom fit in {model.dimension:,} dimensions. Try `nuts`."
