"""A method's calls on fresh simulated data sets, which grow until they can be judged."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count

from numpy.random import SeedSequence

from harness.errors import InputError, NoAnswer
from harness.estimate import Estimate
from harness.methods.users.adapter import MAX_CELLS
from harness.problems.digest import keyed_seed
from harness.running.budget import Budget
from harness.running.driver import drive
from harness.running.method import Method
from harness.truth.blinding import blinded
from harness.truth.simulation import SimulatedCase, Simulator
from harness.verification.inquiry import Evidence

CHECK = "calibration"
GROWTH, MAX_SAMPLES = 2, 2**17
MAX_CALL_SECONDS = 2.5  # calls grow no longer than this, since a verdict takes dozens
# By how many the data sets that cannot be judged must lead, before calls grow, or it is given up.
MISSES_TO_GROW, MAX_MISSES = 2, 6

type Call = Callable[..., Estimate]  # it may be given fewer samples than the current calls have


@dataclass(eq=False)
class Trials:
    method: Method
    source: Simulator
    first_samples: int
    rate: float  # of false alarms
    clock: Callable[[], float]  # of processor time

    def __post_init__(self) -> None:
        self.samples = self.first_samples
        self._cases, self._streams = count(), count()
        self.seconds = 0.0  # of the latest call
        self._most = min(MAX_SAMPLES, MAX_CELLS // max(len(self.source.case(0).draw), 1))

    def stream(self) -> SeedSequence:
        return keyed_seed(self.source.seed, CHECK, next(self._streams))

    def next_case(self) -> SimulatedCase:
        return self.source.case(next(self._cases))

    def results[T](
        self, judge: Callable[[SimulatedCase, Call], T | None], multiple: int = 1
    ) -> Iterator[T]:
        """Yield what `judge` makes of each data set, until it has returned None for most.

        It must choose None by the calls alone. They never see the hidden draw, so leaving out
        those data sets biases nothing.
        """
        while self.samples < multiple * self.first_samples and self._grows():
            pass
        misses = 0
        while misses < MAX_MISSES:
            case, result = self.next_case(), None
            with suppress(NoAnswer, InputError):  # extreme data may overflow the density
                result = judge(case, partial(self._call, case))
            misses = misses + 1 if result is None else max(misses - 1, 0)
            if result is not None:
                yield result
            elif misses >= MISSES_TO_GROW and self._grows():
                misses = 0

    def _call(self, case: SimulatedCase, samples: int | None = None) -> Estimate:
        problem = blinded(case.problem)
        if not self.method.declines(problem):
            self.method.prepare(problem)
        started, budget = self.clock(), Budget(samples=samples or self.samples)
        try:
            return drive(self.method, problem, budget, self.stream())
        finally:
            self.seconds = self.seconds if samples else self.clock() - started

    def _grows(self) -> bool:
        if GROWTH * self.seconds > MAX_CALL_SECONDS or GROWTH * self.samples > self._most:
            return False
        self.samples, self.seconds = GROWTH * self.samples, GROWTH * self.seconds
        return True

    def too_slow(self) -> Evidence:
        return Evidence(
            CHECK,
            note=f"It cannot be judged here: on most simulated data sets, {self.samples:,} samples "
            "gave too few draws, unmixed chains, uneven weights or unsteady answers. Slow is not "
            "wrong, so this is no fault. Raise `samples` to judge it.",
        )
