"""One estimate from its parts, in the order of the problem's quantities."""

from dataclasses import replace

import numpy as np

from harness.diagnostics.intervals import student_intervals
from harness.estimate import Estimate, Floats


def assembled(run: Estimate, cells: Estimate | None, expectations: Estimate | None) -> Estimate:
    """Cells take the place of a run's marginals, and expectations follow. The rest is the run's."""
    parts = [cells or run, *filter(None, [expectations])]
    freedoms = [part.degrees_of_freedom for part in parts if part.degrees_of_freedom]
    has_errors = any(part.standard_errors is not None for part in parts)
    scales = None
    if expectations and expectations.scales is not None:
        deviations = np.where(expectations.scales > 0, expectations.scales, 1.0)
        scales = np.append(np.ones(len(_values(parts[0]))), deviations)
    return replace(
        run,
        values=np.concatenate([_values(part) for part in parts]),
        standard_errors=np.concatenate([_errors(part) for part in parts]) if has_errors else None,
        intervals=np.hstack([_intervals(part) for part in parts]) if has_errors else None,
        degrees_of_freedom=min(freedoms, default=None),
        scales=scales,
    )


def _values(part: Estimate) -> Floats:
    assert part.values is not None
    return part.values


def _errors(part: Estimate) -> Floats:
    if part.standard_errors is None:
        return np.full(len(_values(part)), 0.0 if part.exact else np.nan)
    return part.standard_errors


def _intervals(part: Estimate) -> Floats:
    if part.intervals is not None:
        return part.intervals
    ends = student_intervals(_values(part), _errors(part), part.degrees_of_freedom or np.inf)
    return ends.clip(0, 1) if part.scales is None else ends  # only expectations have scales
