import numpy as np
import pytest
from arviz_stats.base import array_stats

from harness.diagnostics.traces import diagnose, shortened, to_arviz
from harness.estimate import Estimate, Statistic, Trace
from tests.scoring.studies import quantities_of


def sticky(stay, chains=4, length=2000):
    """Three-state chains, a column for each chance of not being redrawn."""
    rng = np.random.default_rng(0)
    draws = rng.integers(3, size=(chains, length, len(stay)), dtype=np.uint8)
    for step in range(1, length):
        stays = rng.random((chains, len(stay))) < stay
        draws[:, step][stays] = draws[:, step - 1][stays]
    return draws


def diagnosed(draws, asked=None):
    quantities = quantities_of({f"x{i}": "abc" for i in range(draws.shape[2])}, asked=asked)
    return diagnose(Estimate(trace=Trace(draws, np.arange(draws.shape[2]))), quantities)


def test_the_worst_quantity_is_found_among_many():
    draws = sticky(np.where(np.arange(40) == 17, 0.95, 0.3))
    indicators = np.moveaxis(draws[..., None] == np.arange(3), (0, 1), (-2, -1)).astype(float)
    assert diagnosed(draws) == pytest.approx(
        (array_stats.ess(indicators).min(), array_stats.rhat(indicators, method="split").max(), 8e3)
    )


def test_only_asked_variables_are_diagnosed():
    assert diagnosed(sticky([0.99, 0.0]), asked=[False] * 3 + [True] * 3).ess > 6000


def test_chains_stuck_together_get_no_ess_where_arviz_gives_a_full_one():
    assert array_stats.ess(np.ones((4, 100))) == 400
    assert diagnosed(np.ones((4, 100, 2), np.uint8)) == (None, None, 400)


def test_chains_stuck_apart_have_an_infinite_r_hat():
    found = diagnosed(np.arange(4, dtype=np.uint8).repeat(100).reshape(4, 100, 1) % 2)
    assert found.r_hat == np.inf
    assert found.ess < 8


def test_one_chain_gets_an_r_hat_where_arviz_gives_nan():
    drifting = np.linspace(0, 9, 501) + np.random.default_rng(0).normal(size=501)
    assert np.isnan(array_stats.rhat(drifting[None]))
    quantities = quantities_of({"mu": ["mean"]}, Statistic.MEAN)
    trace = Trace(drifting[None, :, None], np.arange(1))
    assert diagnose(Estimate(trace=trace), quantities).r_hat > 1.5


@pytest.mark.parametrize("length", [0, 1, 7, 8, 9])
def test_very_short_traces_raise_nothing(length):
    assert (diagnosed(sticky([0.0], length=length)).ess is None) == (length < 8)


def test_a_stored_trace_is_small_and_keeps_the_stickiest_variable():
    draws = sticky(np.where(np.arange(40) == 17, 0.99, 0.3), chains=8)
    kept = shortened(Trace(draws, np.arange(40)), quantities_of(dict.fromkeys(range(40), "abc")))
    assert (kept.draws.shape, kept.columns[0]) == ((4, 500, 6), 17)


def test_arviz_gets_indicators_and_the_weights_are_applied():
    draws = np.arange(1000, dtype=np.uint8).reshape(1, -1, 1) % 2
    trace = Trace(draws, np.arange(1), np.log(1.0 + 2 * draws[..., 0]))
    tree = to_arviz(trace, quantities_of({"a/b": ["no", "yes"]}))
    shares = tree.posterior["a∕b"].mean(("chain", "draw")).to_series()
    assert shares.to_dict() == pytest.approx(
        {"no": 0.25, "yes": 0.75}, abs=4 * np.sqrt(0.25 * 0.75 / 1000)
    )
