"""Rows of planted errors, and how often each verdict falls on them.

`python -m tests.scoring.simulated` prints the rates that docs/metrics.md quotes.
"""

from collections import Counter
from functools import cache
from itertools import product

import numpy as np

from harness.estimate import Estimate, Truth
from harness.scoring.accuracy import Replicates
from harness.scoring.bias import BiasTest
from tests.scoring.studies import quantities_of

TOLERANCE = 0.01
NOISES = {
    "independent": lambda rng, r, j: rng.normal(size=(r, j)),
    "perfectly correlated": lambda rng, r, j: rng.normal(size=(r, 1)) * np.ones(j),
    "partly correlated": lambda rng, r, j: rng.normal(size=(r, 1)) + rng.normal(0, 0.3, (r, j)),
    "a few far noisier": lambda rng, r, j: rng.normal(
        0, np.where(np.arange(j) % 30, 0.1, 1), (r, j)
    ),
    "heavy tails": lambda rng, r, j: rng.standard_t(2, (r, j)),
    "wild replicates": lambda rng, r, j: rng.normal(size=(r, j)) / abs(rng.normal(size=(r, 1))),
}


@cache
def _quantities(count):
    return quantities_of({f"x{index}": "a" for index in range(count)})


def replicates_of(values, true, samples=10**9, claimed=None):
    errors = None if claimed is None else np.full(values.shape[1], claimed)
    estimates = [Estimate(values=row, standard_errors=errors, samples=samples) for row in values]
    truth = Truth(origin="planted", values=np.full(values.shape[1], true))
    return Replicates(estimates, _quantities(values.shape[1]), truth)


def rates(draw, rows, true=0.5, **claims):
    """Return the share of `rows` rows, each of values (R, J) from `draw`, with each verdict."""
    found = Counter()
    for _ in range(rows):
        values = draw()
        test = BiasTest(replicates_of(values, true, **claims), np.full(values.shape[1], TOLERANCE))
        found["agrees"] += test.is_within().all() / rows
        found["disagrees"] += test.is_beyond().any() / rows
    return found


def planted(rng, noise, replicates, bias, deviation):
    """`bias` (J,) and `deviation` are in tolerances."""
    return lambda: 0.5 + TOLERANCE * (bias + deviation * NOISES[noise](rng, replicates, len(bias)))


def at_the_tolerance(rng, replicates):
    """Yield rows on which either verdict is an error, by the kind of noise."""
    biases = np.ones(1), np.ones(100), np.eye(100)[0]
    for noise, bias, deviation in product(NOISES, biases, (0.1, 0.8, 10)):
        yield noise, planted(rng, noise, replicates, bias, deviation), {}
    for true, samples, size in product((0, 0.02, 0.5), (100, 1000), (1, 100)):

        def counts(true=true, samples=samples, size=size):
            return rng.binomial(samples, true + TOLERANCE, (replicates, size)) / samples

        yield "counts", counts, {"true": true, "samples": samples}

    def chains():
        """Each of a run's 64 chains is stuck in one of two modes, and its errors say so."""
        return rng.binomial(64, 0.5 + TOLERANCE, (replicates, 1)) / 64

    yield "stuck chains", chains, {"claimed": 1 / 16}
    for chance in (0.1, 0.5):

        def stuck(chance=chance):
            is_stuck = rng.random((replicates, 1)) < chance
            return 0.5 + TOLERANCE * (is_stuck / chance + rng.normal(0, 0.05, (replicates, 1)))

        yield f"{chance:.0%} of runs stuck", stuck, {}


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    for count in (2, 3, 4, 5, 10, 30):
        worst = {}
        for name, row, claims in at_the_tolerance(generator, count):
            worst[name] = worst.get(name, Counter()) | rates(row, 2000, **claims)
        for name, each in worst.items():
            print(f"{count:2} {name:22} {each['agrees']:.1%} {each['disagrees']:.1%}")
