"""Draws that were made elsewhere, as a row of a study."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Self

import numpy as np
from numpy.random import SeedSequence
from pydantic import Field, PrivateAttr, model_validator

from harness.diagnostics.codes import Code
from harness.diagnostics.traces import MIN_DRAWS
from harness.errors import InputError, listed
from harness.estimate import Doubt, Estimate, Trace
from harness.methods.users.continuous import summarise_chains
from harness.problems.continuous.expectations import Expectations
from harness.problems.continuous.problem import ContinuousProblem
from harness.problems.continuous.stored_fit import StoredFit, read_fit
from harness.problems.digest import digest_of
from harness.problems.formats.text import typed_path
from harness.problems.tasks import Kind
from harness.problems.user_code.files import content_hash
from harness.running.budget import Budget
from harness.running.method import Guarantee, Method, Run, SingleCall, Trait


class StoredDraws(Method[ContinuousProblem]):
    """A fit that you already have, from the NetCDF file that PyMC or ArviZ wrote."""

    name = "stored-draws"
    guarantee = Guarantee.CONSISTENT
    kinds = (Kind.DENSITY,)
    traits = (Trait.DRAWS,)
    is_foreign = True

    file: str = ""
    sampling_seconds: float | None = Field(None, gt=0)  # in place of the time that the fit records

    # Read once, so that a worker needs no file and a later edit cannot reach the trial.
    _fit: StoredFit = PrivateAttr()
    _content: str = PrivateAttr("")

    @model_validator(mode="after")
    def _read(self) -> Self:
        if self.file:
            path = typed_path(self.file)
            self._fit = replace(read_fit(path), name=path.name)
            files = sorted(Path(path).rglob("*")) or [path]  # a Zarr store is a folder
            self._content = digest_of(list(map(content_hash, files)))
        return self

    @property
    def digest(self) -> str:
        return digest_of(self.name, self._content, self.sampling_seconds)

    @property
    def recorded_samples(self) -> int | None:
        return int(np.prod(self._fit.shape)) if self.file else None

    def declines(self, problem: ContinuousProblem) -> str | None:
        if not self.file:
            return "needs a file, as in file: fit.nc"
        if self._fit.shape[1] < MIN_DRAWS:
            return f"has chains of fewer than {MIN_DRAWS} draws"
        try:
            with problem.scope:
                self._fit.matched(problem.model)
        except InputError as error:
            return str(error)
        return None

    def prepare(self, problem: ContinuousProblem) -> None:
        import_module("arviz_stats.base")

    def start(self, problem: ContinuousProblem, budget: Budget, seed: SeedSequence) -> Run:
        run = SingleCall(lambda: self._estimate(problem))
        run.recorded_seconds = self.sampling_seconds or self._fit.seconds or np.nan
        return run

    def _estimate(self, problem: ContinuousProblem) -> Estimate:
        fit = self._fit.matched(problem.model)
        trace = Trace(np.nan_to_num(np.moveaxis(fit.values, 0, 2)), np.flatnonzero(fit.present))
        if fit.lacking:
            estimate = _of_part(problem, trace)
            text = f"The fit lacks {listed(fit.lacking)}."
            if np.isnan(estimate.values[problem.quantities.asked]).any():  # type: ignore[index]
                estimate = replace(
                    estimate, doubts=(*estimate.doubts, Doubt(Code.INCOMPLETE, text))
                )
        else:
            estimate = summarise_chains(problem, trace)
        if (diverging := self._fit.statistic("diverging")) is not None and diverging.any():
            text = f"The fit had {int(diverging.sum()):,} divergences."
            estimate = replace(estimate, doubts=(*estimate.doubts, Doubt(Code.DIVERGENCES, text)))
        if not (self.sampling_seconds or self._fit.seconds):
            text = "The fit records no sampling time. Give it as the option sampling_seconds."
            estimate = replace(estimate, notes=(text,))
        return replace(estimate, samples=fit.values[0].size)


def _of_part(problem: ContinuousProblem, trace: Trace) -> Estimate:
    """Leave out the variables that the trace lacks, and the expectations, which may need them."""
    plain = replace(problem, expectations=Expectations({}, problem.model.variables))
    estimate = summarise_chains(plain, trace)
    kept = np.flatnonzero(np.isin(plain.quantities.variable, trace.columns))

    def widened(numbers: np.ndarray | None) -> np.ndarray:
        assert numbers is not None
        wide = np.full((*numbers.shape[:-1], len(problem.quantities)), np.nan)
        wide[..., kept] = numbers[..., kept]
        return wide

    return replace(
        estimate,
        values=widened(estimate.values),
        standard_errors=widened(estimate.standard_errors),
        intervals=widened(estimate.intervals),
    )
