"""A reference for a network with no exact answer: long runs of two families that agree.

Its precision holds if either of the two is right within its error bars. Where no reference can be
earned, the runs still prove bounds on ln Z.
"""

from contextlib import suppress
from itertools import combinations
from math import inf, log, sqrt
from typing import NamedTuple

import numpy as np
from numpy.random import SeedSequence

from harness.diagnostics.agreement import name_of_number, numbers_of, welch_test
from harness.errors import Declined, NoAnswer
from harness.estimate import ROUNDING, Estimate, Floats, Truth
from harness.kernels.compiler import untimed, working_seconds
from harness.methods.discrete.bounds import crude_bounds
from harness.methods.registry import make_method
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.tasks import MARGINALS, Kind
from harness.running.budget import Budget
from harness.running.costs import OPERATIONS_PER_SECOND
from harness.running.driver import drive
from harness.running.method import Method, Trait
from harness.running.workers import LimitExceeded, WorkerDied
from harness.truth.finding import GRACE, Finding, LimitedCall, probability_truth

# Each family looks for the mass in its own way, and gives ln Z, which shows what it has missed.
# Mini-buckets stand for importance sampling, since they can overrate a mode but not overlook it.
FAMILIES = {
    "importance sampling": ("mini-bucket-importance",),
    "tempering": ("noisy-or-annealing", "parallel-tempering"),
    "compression": ("compressed-elimination",),
}
# Draws from the prior miss a narrow mode, as tempering does. A plain chain starts from importance
# draws and moves as tempering does. So these serve only where weights prove that nothing is missed.
PRIOR, CHAIN = "likelihood-weighting", "block-gibbs"
BOUNDERS = ("mean-field", "mini-bucket-importance", "tree-reweighted")
# Of the time. A method that needs more than the longest pilot to start would gain too little after.
BOUND_SHARE, PILOT_SHARE, MAX_PILOT_SHARE, LONG_SHARE = 0.02, 0.05, 0.15, 0.4
MAX_PRECISION = 0.03  # three times the usual tolerance: a coarser truth would tell little
DEVIATIONS = 3
LOG_WIDENING = 5 / 3  # ln Z has no largest gap among many to add to its margin, and may have no gap
MAX_ERROR = MAX_PRECISION / (2 * DEVIATIONS)  # the gap between two runs adds about as many again
AMPLE_ERROR = 5e-4  # for a precision well within the usual tolerance
CHANCE = 1e-3  # of finding that two sound runs disagree, over all the quantities at once


class Witness(NamedTuple):
    method: Method
    estimate: Estimate
    values: Floats  # the probabilities, and then ln Z; NaN where it gives none
    errors: Floats

    @classmethod
    def of(cls, method: Method, estimate: Estimate, problem: DiscreteProblem) -> "Witness":
        values, errors = numbers_of(estimate, problem.quantities)
        is_asked = np.append(problem.quantities.asked, True)
        numbers = np.where(is_asked, (values, np.maximum(errors, ROUNDING)), np.nan)
        return cls(method, estimate, *numbers)

    @property
    def error(self) -> float:
        """The largest of a marginal, or infinity if the run doubts itself or lost its ln Z."""
        is_whole = self.method.name == CHAIN or np.isfinite(self.values[-1] + self.errors[-1])
        largest = float(np.fmax.reduce(self.errors[:-1], initial=0))
        return largest if largest and is_whole and self.estimate.reliable else inf

    def has_no_blind_spot(self, log_bound: float | None) -> bool:
        """If no weight exceeds U, a share m of the mass gets at least m Z / U of the draws."""
        if log_bound is None:
            return False
        draws = (self.estimate.ess or 0) * np.exp(self.values[-1] - log_bound)
        return bool(draws * MAX_ERROR > -log(CHANCE))


def with_reference(
    failure: Finding, problem: DiscreteProblem, *, seconds: float, memory: int, call: LimitedCall
) -> Finding:
    """Go on from a failed search for the exact marginals, or the exact joint."""
    try:
        found = call(
            seek_reference, problem, seconds, memory, seconds=GRACE * seconds, memory=memory
        )
    except (LimitExceeded, WorkerDied) as error:
        found = Finding(None, str(error).rstrip("."))
    if found.truth:
        return found
    return found._replace(reason=f"{failure.reason}; a reference: {found.reason}")


def seek_reference(problem: DiscreteProblem, seconds: float, memory: int) -> Finding:
    runs = _Runs(problem, seconds, memory)
    try:
        pair = runs.lengthened(runs.best_pilots())
        runs.prove_bounds(BOUNDERS[:1])
        return Finding(agreed_truth(problem, pair, runs.witnesses, runs.bounds()))
    except NoAnswer as reason:
        runs.prove_bounds(BOUNDERS)
        return Finding(None, str(reason), runs.bounds())


class _Runs:
    def __init__(self, problem: DiscreteProblem, seconds: float, memory: int) -> None:
        self._problem, self._seconds, self._memory = problem, seconds, memory
        self._started = working_seconds()
        self._crude = crude_bounds(problem, BOUND_SHARE * seconds * OPERATIONS_PER_SECOND)
        self._bounds: list[tuple[float | None, float | None]] = [self._crude]
        self.witnesses: list[Witness] = []

    def _left(self) -> float:
        return 1 - (working_seconds() - self._started) / self._seconds

    def _estimate(self, method: Method, problem: DiscreteProblem, share: float) -> Estimate:
        """Return an empty one if the method has no answer."""
        with suppress(Declined, NoAnswer):
            if (seconds := min(share, self._left()) * self._seconds) > 0:
                budget = Budget(seconds=seconds, memory=self._memory)
                found = drive(method, problem, budget, SeedSequence(len(self.witnesses)))
                self._bounds.append((found.lower_bound, found.upper_bound))
                return found
        return Estimate()

    def _run(self, method: Method, share: float) -> Witness:
        estimate = self._estimate(method, self._problem, share)
        self.witnesses.append(Witness.of(method, estimate, self._problem))
        return self.witnesses[-1]

    def _affordable(self, *names: str) -> list[tuple[Method, float]]:
        """Return those that apply, each with the share of the time that its pilot needs."""
        found, problem = [], self._problem
        for method in (each for each in map(named_method, names) if not each.declines(problem)):
            share = method.cost(problem).operations / OPERATIONS_PER_SECOND / self._seconds
            if share <= MAX_PILOT_SHARE:
                found.append((method, max(share, PILOT_SHARE)))
        return found

    def _promising(self, methods: list[tuple[Method, float]]) -> Witness | None:
        """Return the first pilot whose long run should be precise enough."""
        for method, share in methods:
            pilot = self._run(method, share)
            if pilot.error * sqrt(share / LONG_SHARE) <= MAX_ERROR:
                return pilot
        return None

    def _seconded(self, pilot: Witness, log_bound: float | None) -> list[Witness]:
        chain = pilot.has_no_blind_spot(log_bound) and self._promising(self._affordable(CHAIN))
        return [pilot, chain] if chain else []

    def best_pilots(self) -> list[Witness]:
        """Return those of two families. Give up as soon as there can be no two that will do."""
        prior = self._promising(self._affordable(PRIOR))
        if prior and (pair := self._seconded(prior, self._crude[1])):
            return pair
        hopes, pilots = {family: self._affordable(*FAMILIES[family]) for family in FAMILIES}, []
        for family in FAMILIES:
            if not (pilot := self._promising(hopes[family])):
                hopes[family] = []
            elif pair := self._seconded(pilot, pilot.estimate.upper_bound):
                return pair
            else:
                pilots.append(pilot)
            if len(failed := [each for each in FAMILIES if not hopes[each]]) > len(FAMILIES) - 2:
                raise NoAnswer(
                    f"it takes two families of methods, and {self._seconds:g} s are too few for a "
                    f"reliable and precise answer by {' or by '.join(failed)}"
                )
        return sorted(pilots, key=lambda each: each.error)[:2]

    def lengthened(self, pilots: list[Witness]) -> list[Witness]:
        """The more precise comes first, and leaves to the other any time that it does not need."""
        _require_agreement(self._problem, self.witnesses)
        found: list[Witness] = []
        for pilot in sorted(pilots, key=lambda each: each.error):
            spent = pilot.estimate.seconds / self._seconds
            wanted = spent * (pilot.error / AMPLE_ERROR) ** 2
            share = min(wanted, (self._left() - 2 * BOUND_SHARE) / (len(pilots) - len(found)))
            found.append(self._run(pilot.method, share) if share > spent else pilot)
        return found

    def prove_bounds(self, names: tuple[str, ...]) -> None:
        done = {each.method.name for each in self.witnesses}
        for name in (name for name in names if name not in done):
            self._estimate(named_method(name), self._problem.without_joints, BOUND_SHARE)

    def bounds(self) -> tuple[float, float]:
        lower, upper = np.array(self._bounds, float).T
        return float(np.fmax.reduce(lower, initial=-inf)), float(np.nanmin(upper))


def named_method(name: str) -> Method:
    with untimed():
        return make_method(name, Kind.NETWORK, MARGINALS)


def agreed_truth(
    problem: DiscreteProblem, pair: list[Witness], every: list[Witness], bounds: tuple[float, float]
) -> Truth:
    """Pool the pair, or raise NoAnswer if anything that any of the runs found speaks against it."""
    names = [each.estimate.answered_by or each.method.name for each in pair]
    for failed in (each for each in pair if each.error == inf):
        raise NoAnswer(f"the long run of {failed.method.name} failed its own checks")
    _require_agreement(problem, every)
    runs, errors = np.array([(each.values, each.errors) for each in pair]).swapaxes(0, 1)
    # One weight for all of a run's marginals, so that each variable's still sum to 1.
    values = np.average(runs, axis=0, weights=[each.error**-2 for each in pair])
    has_log = np.isfinite(runs[:, -1])
    values[-1] = np.average(runs[has_log, -1], weights=errors[has_log, -1] ** -2)
    errors[:, -1] *= LOG_WIDENING
    reach = np.fmax(*(np.abs(runs - values) + DEVIATIONS * errors))
    if not (precision := float(np.nanmax(reach[:-1]))) <= MAX_PRECISION:
        raise NoAnswer(f"{' and '.join(names)} confirm each other only to {precision:.2g}")
    # By Markov's inequality, even a run whose weights collapsed seldom overstates Z by much.
    weighted = [
        each.values[-1] + log(CHANCE) for each in every if Trait.WEIGHTS in each.method.traits
    ]
    lower, upper = np.nanmax([bounds[0], *weighted]), bounds[1]
    if not lower - reach[-1] <= values[-1] <= upper + reach[-1]:
        raise NoAnswer(
            f"{' and '.join(names)} agree on ln Z = {values[-1]:.6g}, but other runs show that it "
            f"lies between {lower:.6g} and {upper:.6g}"
        )
    truth = Truth(
        origin=f"reference: long runs of {' and '.join(names)}, which agree",
        route=", ".join(names),
        values=values[:-1],
        precision=precision,
        log_evidence=float(values[-1]),
        log_evidence_precision=float(reach[-1]),
    )
    return probability_truth(truth)


def _require_agreement(problem: DiscreteProblem, witnesses: list[Witness]) -> None:
    """Every run that trusts itself has a say, a pilot too."""
    for one, other in combinations([each for each in witnesses if each.error < inf], 2):
        gaps, variances = np.abs(one.values - other.values), np.square([one.errors, other.errors])
        _, chances = welch_test(gaps, variances, (one.estimate, other.estimate))
        if chances[worst := int(np.nanargmin(chances))] < CHANCE / len(chances):
            what = name_of_number(worst, problem.quantities)
            raise NoAnswer(
                f"{one.method.name} and {other.method.name} disagree on {what}: "
                f"{one.values[worst]:.6g} against {other.values[worst]:.6g}"
            )
