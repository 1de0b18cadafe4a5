"""Seeded two-layer noisy-OR networks, in the manner of QMR-DT."""

import numpy as np

from harness.errors import InputError
from harness.problems.discrete.model import DiscreteModel
from harness.problems.discrete.noisy_max import NoisyMax, noisy_network
from harness.problems.limits import MAX_GENERATED_STATES, check_size
from harness.problems.numbers import Count, Whole

PRIORS, LEAKS, STRENGTHS = (1e-3, 5e-2), (1e-3, 2e-2), (0.05, 0.95)
WRITTEN_OUT_ENTRIES = 2**20  # larger tables would take a noticeable time to make


def diagnosis(
    causes: Count = 100, findings: Count = 40, parents: Count = 8, seed: Whole = 0
) -> DiscreteModel:
    """Rare causes under noisy-OR findings, which is wide when many of those are `present`."""
    check_size("the model", causes + findings * parents, "causes and arcs", MAX_GENERATED_STATES)
    if parents > causes:
        raise InputError(f"diagnosis, parameter parents={parents}: there are {causes} causes.")
    rng = np.random.default_rng(seed)
    priors = np.exp(rng.uniform(*np.log(PRIORS), size=causes))
    leaks = np.exp(rng.uniform(*np.log(LEAKS), size=findings))
    chances = rng.uniform(*STRENGTHS, (findings, parents, 1)) * [1, 0]
    effects = np.stack((chances, 1 - chances), axis=-1)
    groups = [sorted(rng.choice(causes, parents, replace=False).tolist()) for _ in leaks]
    return noisy_network(
        "diagnosis",
        [f"cause{n}" for n in range(causes)] + [f"finding{n}" for n in range(findings)],
        [("present", "absent")] * (causes + findings),
        [[]] * causes + groups,
        [
            *np.column_stack((priors, 1 - priors)),
            *map(NoisyMax, np.column_stack((leaks, 1 - leaks)), effects),
        ],
        WRITTEN_OUT_ENTRIES,
    )
