"""Draws that a user already has, in ArviZ's layout, and how they line up with a model."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from harness.errors import InputError, listed
from harness.estimate import Floats
from harness.problems.arrays import (
    Array,
    label_of,
    members,
    node_name,
    other_spellings,
    whole_array,
)
from harness.problems.continuous.model import ContinuousModel
from harness.problems.continuous.pymc_model import PymcModel
from harness.problems.continuous.users_density import UserDensity
from harness.problems.formats.text import typed_path

SAMPLE_DIMS = ("chain", "draw")
DATA_GROUPS = ("observed_data", "constant_data")
SAVING = "Save what pm.sample returns with its to_netcdf method"


class OtherFit(InputError):
    """The fit is of another model, or of other data."""


@dataclass(frozen=True, eq=False)
class Matched:
    values: Floats  # (V, chains, draws), NaN for the variables that the fit lacks
    lacking: list[str]  # the model's arrays that it lacks
    extra: list[str]  # its arrays that the model lacks

    @property
    def present(self) -> Any:
        return ~np.isnan(self.values[:, 0, 0])

    def spread_out(self, count: int) -> Floats:
        """Return at most that many draws (V, n), from all the chains."""
        rows = self.values.reshape(len(self.values), -1)
        return rows[:, :: -(-rows.shape[1] // count)]


@dataclass(frozen=True, eq=False)
class StoredFit:
    name: str
    posterior: Any  # a Dataset, whose arrays all begin with the chain and the draw
    groups: Mapping[str, Any]  # sample_stats and the data, as Datasets

    @property
    def shape(self) -> tuple[int, int]:
        return self.posterior.sizes["chain"], self.posterior.sizes["draw"]

    @property
    def seconds(self) -> float | None:
        """The time that PyMC's samplers record, with tuning."""
        attributes = getattr(self.groups.get("sample_stats"), "attrs", {}) | self.posterior.attrs
        seconds = attributes.get("sampling_time", attributes.get("_t_sampling"))
        return None if seconds is None else float(seconds)

    def statistic(self, *names: str) -> Floats | None:
        """Return the first of these in sample_stats (chains, draws), thinned as the draws are."""
        stats = self.groups.get("sample_stats", {})
        for array in (stats[name] for name in names if name in stats):
            if array.dims == SAMPLE_DIMS and all(
                dim in self.posterior.indexes for dim in array.dims
            ):
                try:
                    kept = array.sel({dim: self.posterior[dim].values for dim in SAMPLE_DIMS})
                except (LookupError, ValueError):
                    return None
                return kept.values.astype(float) if kept.shape == self.shape else None
        return None

    def matched(self, model: ContinuousModel) -> Matched:
        """Arrays go by name, and entries by position or by their coordinates. Raises OtherFit."""
        given = {str(name): array for name, array in self.posterior.items()}
        values = np.full((len(model.variables), *self.shape), np.nan)
        lacking = []
        for name, rows in members(model.variables).items():
            array = whole_array([model.variables[row] for row in rows])
            if array and (key := node_name(name)) in given:
                values[rows] = self._entries(model, array, given.pop(key))
                continue
            for row in rows:  # a scalar, or an array that is stored entry by entry
                entry = model.variables[row]
                for key in given.keys() & map(node_name, (entry, *other_spellings(entry))):
                    values[row] = self._entries(model, Array(key, (), (), ()), given.pop(key))
            lacking += [name] * bool(np.isnan(values[rows, 0, 0]).any())
        if np.isnan(values[:, 0, 0]).all():
            columns = [self._numbers(array).reshape(*self.shape, -1) for array in given.values()]
            # A log density has no names of its own, so any will do.
            if isinstance(model, UserDensity) and sum(c.shape[2] for c in columns) == len(values):
                return Matched(np.moveaxis(np.concatenate(columns, axis=2), 2, 0), [], [])
            raise self._other(model, f"it has {listed(given)}, and not {listed(lacking)}")
        # PyMC's names for transformed variables end so.
        extra = [name for name in given if not name.endswith("__")]
        if extra and not has_point(model, values[:, 0, :1]):
            raise self._other(model, f"it has {listed(extra)}, and not {listed(lacking)}")
        if isinstance(model, PymcModel):
            self._refuse_other_data(model)
        return Matched(values, lacking, extra)

    def _entries(self, model: ContinuousModel, array: Array, stored: Any) -> Floats:
        names = [dim for dim in array.dims if dim in stored.dims]
        if len(set(names)) == stored.ndim - 2:
            stored = stored.transpose(*SAMPLE_DIMS, *names)
        if (shape := stored.shape[2:]) != array.shape and not prod(shape) == prod(array.shape) == 1:
            shapes = f"{shape} in the fit, and {array.shape} in the model"
            raise self._other(model, f"the shape of {array.name} is {shapes}")
        for dim, wanted in zip(stored.dims[2:], array.coords, strict=False):
            if wanted is None or dim not in stored.indexes:
                continue
            own, wanted = list(map(label_of, stored[dim].values)), list(map(label_of, wanted))
            if own != wanted and len(set(own)) == len(own) and set(own) == set(wanted):
                places = {label: place for place, label in enumerate(own)}
                stored = stored.isel({dim: [places[label] for label in wanted]})
        return np.moveaxis(self._numbers(stored).reshape(*self.shape, -1), 2, 0)

    def _numbers(self, stored: Any) -> Floats:
        if stored.dtype.kind not in "biuf":
            raise InputError(f"{self.name}: the draws of {stored.name} are not real numbers.")
        if count := int((~np.isfinite(stored.values)).sum()):
            raise InputError(
                f"{self.name}: {stored.name} is NaN or infinite {count:,} times. If sampling was "
                "interrupted, keep the draws that all the chains have. Else drop that variable."
            )
        return stored.values.astype(float)

    def _refuse_other_data(self, model: PymcModel) -> None:
        own = model.data()
        for group in DATA_GROUPS:
            for name, array in self.groups.get(group, {}).items():
                if name not in own or array.dtype.kind not in "biuf":
                    continue
                theirs, ours = np.ravel(array.values), np.ravel(own[name])
                if theirs.size != ours.size:
                    fault = f"has {theirs.size:,} values, and the model's has {ours.size:,}"
                # Rows in another order may leave the posterior as it is.
                elif not _are_same(np.sort(theirs), np.sort(ours)).all():
                    differs = ~_are_same(theirs, ours)
                    at = differs.argmax()
                    fault = (
                        f"differs from the model's in {differs.sum():,} of {ours.size:,} values, "
                        f"such as {theirs[at]:g} for {ours[at]:g}"
                    )
                else:
                    continue
                raise OtherFit(
                    f"{self.name} is a fit of other data than {model.name}'s: {name} in its "
                    f"{group} {fault}. Give the model with the data that were fitted."
                )

    def _other(self, model: ContinuousModel, reason: str) -> OtherFit:
        return OtherFit(
            f"{self.name} is a fit of another model than {model.name}: {reason}. "
            "Give the model that was fitted."
        )


def _are_same(first: Any, second: Any) -> Any:
    """Up to single precision, in which either may have been stored."""
    return np.isclose(first.astype(float), second.astype(float), 2e-7, 0, equal_nan=True)


def has_point(model: ContinuousModel, values: Floats) -> bool:
    """Say whether values (V, n) with some rows of NaN still fix every free variable."""
    with np.errstate(all="ignore"):
        return not np.isnan(values).any() or bool(np.isfinite(model.unconstrain(values)).all())


def read_fit(given: Any) -> StoredFit:
    """Take a file, a DataTree or InferenceData, its posterior, or a mapping of names to draws."""
    import xarray as xr

    name, wanted = "the fit", ("posterior", "sample_stats", *DATA_GROUPS)
    if isinstance(given, str | PathLike):
        name, groups = str(given), _read_groups(typed_path(given), wanted)
    elif isinstance(given, xr.Dataset):
        groups = {"posterior": given}
    elif isinstance(given, xr.DataTree):
        groups = _groups_of(given, wanted)
    elif hasattr(given, "posterior"):
        groups = {group: getattr(given, group) for group in wanted if hasattr(given, group)}
    elif isinstance(given, Mapping):
        groups = {"posterior": _as_dataset(given)}
    else:
        raise InputError(
            f"the fit is a {type(given).__name__}. Give what pm.sample or an approximation's "
            "sample method returns, the file of its to_netcdf, or a dict of arrays."
        )
    if "posterior" not in groups:
        raise InputError(f"{name} has no posterior group. {SAVING}.")
    return StoredFit(name, _by_chain_and_draw(groups.pop("posterior"), name), groups)


def _as_dataset(arrays: Mapping[Any, Any]) -> Any:
    import xarray as xr

    def labelled(name: str, draws: Any) -> tuple[list[str], Any]:
        return [*SAMPLE_DIMS, *(f"{name} {axis}" for axis in range(np.ndim(draws) - 2))], draws

    try:
        return xr.Dataset({str(name): labelled(name, np.asarray(a)) for name, a in arrays.items()})
    except ValueError:
        raise InputError(
            "the fit's arrays must each have the shape (chains, draws, ...), with the same "
            "chains and draws."
        ) from None


def _groups_of(tree: Any, wanted: tuple[str, ...]) -> dict[str, Any]:
    groups = {name: tree[name].to_dataset() for name in wanted if name in tree.children}
    # A posterior may have been saved alone.
    return ({"posterior": tree.to_dataset()} if tree.data_vars else {}) | groups


def _read_groups(path: Path, wanted: tuple[str, ...]) -> dict[str, Any]:
    import xarray as xr

    if not path.exists():
        raise InputError(f"there is no file {str(path)!r}. {SAVING}.")
    try:
        # Only these groups are loaded: the log likelihood and the predictions can be far larger.
        with xr.open_datatree(path, decode_timedelta=False) as tree:
            return {name: group.load() for name, group in _groups_of(tree, wanted).items()}
    except (OSError, ValueError, LookupError, RuntimeError, TypeError, ImportError) as error:
        is_unknown = "did not find a match" in str(error)
        reason = "it is not a NetCDF file" if is_unknown else str(error).partition("\n")[0]
        raise InputError(f"{path} cannot be read: {reason.rstrip('.')}. {SAVING}.") from None


def _by_chain_and_draw(posterior: Any, name: str) -> Any:
    if "sample" in posterior.dims and "draw" not in posterior.dims:  # as arviz.extract leaves it
        stacked = posterior.drop_vars(["sample", *SAMPLE_DIMS], errors="ignore")
        posterior = stacked.rename_dims(sample="draw")
    posterior = posterior[[key for key, array in posterior.items() if "draw" in array.dims]]
    if not posterior.data_vars or not (posterior.sizes["draw"] and posterior.sizes.get("chain", 1)):
        raise InputError(f"{name} has no draws: its posterior needs the dimensions chain and draw.")
    if "chain" not in posterior.dims:
        posterior = posterior.expand_dims("chain")
    posterior = posterior[[key for key, array in posterior.items() if "chain" in array.dims]]
    return posterior.transpose(*SAMPLE_DIMS, ...)
