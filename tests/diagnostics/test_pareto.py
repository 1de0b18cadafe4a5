import numpy as np
import pytest
from arviz_stats.base import array_stats

from harness.diagnostics.pareto import largest, pareto_k


@pytest.mark.parametrize("shape", [0.2, 0.8])
def test_the_tail_alone_gives_arvizs_k_for_the_whole_sample(shape):
    values = np.random.default_rng(0).pareto(1 / shape, 100_000)
    whole = array_stats.pareto_khat(values[None], r_eff=1.0, tail="right")
    assert pareto_k(largest(values), len(values)) == pytest.approx(float(whole), abs=1e-9)
    assert whole == pytest.approx(shape, abs=4 * (1 + shape) / np.sqrt(950))


def test_a_tied_tail_has_no_k_where_arviz_raises():
    with pytest.raises(ValueError, match="same"):
        array_stats.pareto_khat(np.ones((1, 1000)), r_eff=1.0, tail="right")
    assert pareto_k(np.ones(1000), 1000) is None
