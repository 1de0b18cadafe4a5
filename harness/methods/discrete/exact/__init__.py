"""Exact inference by a junction tree: marginals, joints, explanations and independent draws."""

from harness.methods.discrete.exact.method import Exact, exact_draws

__all__ = ["Exact", "exact_draws"]
