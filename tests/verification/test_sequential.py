import numpy as np
import pytest

from harness.verification import sequential
from harness.verification.sequential import ROUNDS, Expected, Observed, examine

LAW = np.array([0.02, 0.18, 0.3, 0.5])


def examined(seed, law, rate, variances=LAW * (1 - LAW)):
    rng = np.random.default_rng(seed)

    def observe(number):
        calls, draws = ROUNDS[number][0], 1000 * ROUNDS[number][1]
        return Observed(rng.multinomial(draws, law, calls) / draws, draws)

    return examine(observe, Expected(LAW, variances), rate)


@pytest.mark.parametrize("screening", [sequential.SCREENING_LEVEL, 7.9])
def test_false_alarms_stay_under_a_nominal_rate_whatever_is_screened(monkeypatch, screening):
    monkeypatch.setattr(sequential, "SCREENING_LEVEL", screening)
    alarms = sum(bool(examined(seed, LAW, 0.05, np.zeros(4)).fault) for seed in range(1000))
    assert alarms <= 0.05 * 1000


def test_a_bias_of_the_stated_sensitivity_is_caught():
    size = examined(0, LAW, 1e-6).sensitivity
    biased = LAW + size * np.array([0, 0, -1, 1])
    assert size < 0.025
    assert sum(bool(examined(seed, biased, 1e-6).fault) for seed in range(200)) >= 190
