"""How much a method may spend."""

from dataclasses import dataclass, replace
from math import isfinite
from typing import Self

from harness.errors import Declined, InputError
from harness.running.costs import OPERATIONS_PER_SECOND, STRETCH_OPERATIONS

MIN_STRETCHES = 40  # so that stopping between two misses the limit by about 1%
UNNOTICED_SECONDS = 0.5  # a wait that is better than no answer, however small the budget


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Either samples or seconds. Under `samples`, no choice may rest on the clock or threads."""

    samples: int | None = None
    seconds: float | None = None
    threads: int = 1
    memory: int = 2 * 2**30  # bytes
    solving_seconds: float = 10.0  # under `samples`, the work allowed to a method that draws none

    def __post_init__(self) -> None:
        if (self.samples is None) == (self.seconds is None):
            raise InputError("a budget is either samples or seconds: give one of them.")
        for name in ("samples", "seconds", "threads", "memory"):
            value = getattr(self, name)
            if value is not None and not (isfinite(value) and value > 0):
                raise InputError(f"{name} must be a positive number, not {value}.")

    def __str__(self) -> str:
        return f"{self.seconds:g} s" if self.samples is None else f"{self.samples} samples"

    def expected_samples(self, operations_per_sample: float) -> float:
        """Return the samples that the budget buys: a rough guess, when it is in seconds."""
        if self.seconds is None:
            return float(self.samples or 0)
        return self.seconds * OPERATIONS_PER_SECOND / max(operations_per_sample, 1.0)

    def operations(self, operations_per_sample: float) -> float:
        """Return the operations that the budget buys. On a network, pass `sweep_operations`."""
        return self.expected_samples(operations_per_sample) * max(operations_per_sample, 1.0)

    def part(self, share: float) -> Self:
        """Return that share of the budget, for a run within a run."""
        if self.seconds is None:
            return replace(self, samples=max(round(share * (self.samples or 0)), 1))
        return replace(self, seconds=float(f"{share * self.seconds:.3g}"))  # messages print it

    def require_set_up(self, operations: float) -> None:
        """Decline when setting up alone would overrun the time, by enough for a user to notice."""
        needed = operations / OPERATIONS_PER_SECOND
        if self.seconds and needed > max(self.seconds, UNNOTICED_SECONDS):
            raise Declined(f"needs about {needed:.2g} s to set up for this model, and has {self}")

    def require_memory(self, needed: float, purpose: str, advice: str) -> None:
        """Decline before making arrays of that many bytes, if they would not fit."""
        if needed > self.memory:
            raise Declined(
                f"needs about {needed / 2**20:,.0f} MiB for {purpose}, and the limit is "
                f"{self.memory / 2**20:,.0f} MiB. {advice}"
            )

    def samples_per_stretch(self, operations_per_sample: float) -> int:
        """Return how many samples make one `advance` short beside the budget and to a user."""
        operations = STRETCH_OPERATIONS
        if self.seconds is not None:
            operations = min(operations, self.seconds * OPERATIONS_PER_SECOND / MIN_STRETCHES)
        return max(1, int(operations / max(operations_per_sample, 1.0)))
