"""Turning results into a pass or a failure, as for continuous integration."""

from collections.abc import Iterable
from pathlib import Path

from harness.api.studies import Location, Results
from harness.errors import InputError
from harness.experiment.storage.publishing import opened, write_comparison
from harness.problems.formats.text import typed_path
from harness.report.failures import Failures, concerns_named, failures_of
from harness.report.gate import Gate, gate_of
from harness.scoring.regression import SPEED_MARGIN


def gate(
    base: Location | Results,
    new: Location | Results,
    *,
    speed_margin: float = SPEED_MARGIN,
    out: Location | None = None,
) -> Gate:
    """Test each problem, method and budget of `new` for a regression from `base`.

    Time counts only beyond `speed_margin` times the baseline's, and never if that is infinite.
    With `out`, the two studies' page is written to that file.
    """
    if not (isinstance(speed_margin, int | float) and speed_margin >= 1):
        raise InputError(
            f"the speed margin is a factor of 1 or more, such as 1.5, not {speed_margin!r}."
        )
    folders = [_folder(base), _folder(new)]
    with opened(folders) as studies:
        if out is not None:
            write_comparison(studies, folders[0], typed_path(out))
        return gate_of(studies, [scores.label for scores in studies], speed_margin)


def fail_on(results: Location | Results, words: str | Iterable[str]) -> Failures:
    """Find the rows of a study that meet any of these words, such as "disagrees"."""
    concerns = concerns_named(words)
    if isinstance(results, Results):
        return failures_of(results.scores, concerns)
    with opened([typed_path(results)]) as (scores,):
        return failures_of(scores, concerns)


def _folder(study: Location | Results) -> Path:
    return study.folder if isinstance(study, Results) else typed_path(study)
