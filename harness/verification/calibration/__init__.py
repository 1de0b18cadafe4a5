"""Simulation-based calibration: checks on a model of any size, which need no exact answer.

A data set that is simulated from the model comes with one exact draw from its posterior.
"""

from collections.abc import Iterator

from harness.running.method import Trait
from harness.verification.calibration.means import answer_checks, drift_checks
from harness.verification.calibration.ranks import rank_checks
from harness.verification.calibration.statistics import has_whole_draws
from harness.verification.calibration.trials import CHECK, Trials
from harness.verification.inquiry import Evidence


def calibration_checks(trials: Trials) -> Iterator[Evidence]:
    if {Trait.BLACK_BOX, Trait.STEP} <= {*trials.method.traits}:  # the rest of its run is our code
        yield drift_checks(trials)
    elif (first := next(trials.results(lambda case, call: call()), None)) is None:
        yield trials.too_slow()
    elif has_whole_draws(trials.source.case(0).problem, first):
        yield rank_checks(trials)
    elif first.values is not None:
        yield answer_checks(trials)
    else:
        yield Evidence(CHECK, note="It gives neither draws nor marginals to calibrate.")
