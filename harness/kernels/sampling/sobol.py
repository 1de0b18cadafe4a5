"""Scrambled Sobol points, for integrals whose error is the spread between the scrambles."""

from collections.abc import Iterable

import numpy as np

from harness.estimate import Floats

SCRAMBLES, MAX_SOBOL_DIMENSION = 8, 20_000


def even_uniforms(dimension: int, max_numbers: int = 2**21) -> Iterable[Floats]:
    """Yield independent sets of points (dimension, n) that each fill the unit cube evenly."""
    from scipy.stats.qmc import Sobol

    rng, power = np.random.default_rng(0), int(np.clip(np.log2(max_numbers / dimension), 4, 17))
    for _ in range(SCRAMBLES):
        if dimension > MAX_SOBOL_DIMENSION:
            rows = rng.random((2**power, dimension))
        else:
            rows = Sobol(dimension, bits=52, rng=rng).random_base2(power)
        yield np.maximum(rows.T, 2.0**-53)
