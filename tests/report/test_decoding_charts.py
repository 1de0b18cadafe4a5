import pytest

from harness.estimate import Estimate
from harness.problems.tasks import MAP, Kind
from harness.report.charts.decoding import _progress
from harness.report.charts.figure import looks_of
from harness.report.comparison import Comparison
from tests.scoring.studies import quantities_of, scored, stored_problem, stored_row


@pytest.mark.parametrize("gap", [0.0, 1e-14, 1e-9, 2.0])
def test_the_near_view_holds_the_values_and_is_wider_than_rounding(gap):
    rows = [stored_row([Estimate(map_log_value=-40.0 - gap, seconds=1.0)])]
    decoding = stored_problem(
        rows, None, "map", quantities_of({}), (Kind.NETWORK, MAP), map_log_value=-40.0
    )
    comparison = Comparison([scored(decoding)])
    chart = _progress(list(comparison.problems[0].rows), -40.0, looks_of(comparison))
    low, high = chart.views["near the end"].y.ends
    assert low < -40.0 - gap - 1e-4 < -40.0 + 1e-4 < high
