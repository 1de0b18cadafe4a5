"""Seeded evidence: drawn from the model, so that it is possible, or findings of given signs."""

from collections.abc import Collection, Mapping
from math import isfinite

import numpy as np

from harness.errors import InputError
from harness.estimate import Floats, Integers
from harness.problems.discrete.model import DiscreteModel

POOLS = ("leaves", "variables")
SIGNS = {"positive": 0, "negative": -1}  # the state of such a finding, as in a noisy-MAX node


def draw_evidence(
    model: DiscreteModel, request: Mapping[str, object], seed: int, spared: Collection[int] = ()
) -> dict[str, str]:
    """Observe a count or a share of the leaves, or of all variables, in one forward sample.

    With one seed, the evidence for a larger count extends that for a smaller one.
    """
    is_signed = request.keys() <= SIGNS.keys()
    if not request or not (is_signed or (len(request) == 1 and next(iter(request)) in POOLS)):
        raise InputError(
            "random_evidence is {leaves: N} or {variables: N}, or else {positive: N, negative: M}, "
            f"not {dict(request)}."
        )
    if not model.is_directed:
        raise InputError(
            f"random_evidence takes a forward sample, and {model.name} is no Bayesian network."
        )
    pool = "leaves" if is_signed else next(iter(request))
    size, rng = len(model.variables), np.random.default_rng(seed)
    uniform, shuffled = rng.random(size), rng.permutation(size)
    is_candidate = np.ones(size, bool)
    if pool == "leaves":
        is_candidate = np.bincount(model.factors.scope) == 1
    is_candidate[[*spared, *range(model.own_count, size)]] = False
    candidates = shuffled[is_candidate[shuffled]]
    counts = {key: _count(amount, len(candidates), key) for key, amount in request.items()}
    if (count := sum(counts.values())) > len(candidates):
        raise InputError(
            f"random_evidence asks for {count} {pool}, and {model.name} has {len(candidates)}"
            f"{' that are not asked about' if spared else ''}."
        )
    if is_signed:  # from the two ends, so that more of one sign leaves the other as it was
        ends = {"positive": candidates.tolist(), "negative": candidates[::-1].tolist()}
        return {
            model.variables[variable]: model.states[variable][SIGNS[sign]]
            for sign in counts
            for variable in ends[sign][: counts[sign]]
        }
    states = forward_samples(model, uniform[:, None])[:, 0]
    return {model.variables[v]: model.states[v][states[v]] for v in candidates[:count].tolist()}


def _count(amount: object, available: int, pool: str) -> int:
    text = str(amount).strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = -1.0
    is_percent = text.endswith("%")
    if 0 < number < 1 or (is_percent and 0 < number <= 100):
        return max(1, round(number * available / (100 if is_percent else 1)))
    if isfinite(number) and number >= 0 and number.is_integer() and not (is_percent and number):
        return int(number)
    raise InputError(
        f"random_evidence: {pool} is a count, or a share such as 0.1 or 10%, not {text!r}."
    )


def forward_samples(model: DiscreteModel, uniforms: Floats) -> Integers:
    """Turn uniforms (V, n) into draws (V, n) of a Bayesian network, parents before children."""
    assert model.order is not None
    factors, states = model.factors, np.zeros(uniforms.shape, np.int64)
    strides, table = factors.strides(), np.exp(factors.log_table)
    for child in model.order.tolist():
        arcs = slice(factors.first_arc[child], factors.first_arc[child + 1] - 1)
        rows = factors.first_entry[child] + strides[arcs] @ states[factors.scope[arcs]]
        running = table[rows + np.arange(factors.cardinality[child])[:, None]].cumsum(axis=0)
        states[child] = (running <= uniforms[child] * running[-1]).sum(axis=0)
    return states
