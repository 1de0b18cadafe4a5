import numpy as np
import pytest

from harness.diagnostics.warned_traces import stored_trace
from harness.estimate import Doubt, Estimate, Statistic, Trace
from tests.scoring.studies import quantities_of

NAMES = ["z", *(f"z[{index}]" for index in range(20))]
QUANTITIES = quantities_of(dict.fromkeys(NAMES, ("mean",)), Statistic.MEAN)
TRACE = Trace(np.broadcast_to(np.arange(21.0), (4, 900, 21)), np.arange(21))


@pytest.mark.parametrize(("replicate", "kept"), [(0, [0, 1, 2, 3, 4, 5, 13]), (3, [13])])
def test_the_variable_that_a_warning_names_is_kept(replicate, kept):
    doubt = Doubt("not-mixed", "R-hat for the mean of z[12] is 2.4.")
    trace = stored_trace(Estimate(trace=TRACE, doubts=(doubt,)), QUANTITIES, replicate)
    assert trace.columns.tolist() == trace.draws[0, 0].tolist() == kept


def test_a_later_replicate_with_no_warning_keeps_nothing():
    assert stored_trace(Estimate(trace=TRACE), QUANTITIES, 1) is None


def test_the_chain_that_stands_apart_is_among_those_kept():
    draws = np.zeros((8, 1000, 1))
    draws[6] = 5
    doubt = Doubt("not-mixed", "R-hat for the mean of z is infinite.")
    estimate = Estimate(trace=Trace(draws, np.arange(1)), doubts=(doubt,))
    assert stored_trace(estimate, QUANTITIES, 0).draws[:, 0, 0].tolist() == [0, 0, 0, 5]
