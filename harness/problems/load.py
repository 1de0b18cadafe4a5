"""From whatever a user calls a model, and the question about it, to a checked problem."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from importlib import import_module
from operator import methodcaller
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import TypeAdapter, ValidationError

from harness.errors import InputError, did_you_mean
from harness.problems import catalog
from harness.problems.discrete.dynamic import DynamicNetwork, UnrolledNetwork
from harness.problems.discrete.expectations import StateFunctions
from harness.problems.discrete.model import DiscreteModel
from harness.problems.discrete.problem import pose
from harness.problems.discrete.random_evidence import draw_evidence
from harness.problems.discrete.virtual_evidence import plain_evidence
from harness.problems.formats.evidence import file_beside, query_beside, read_evidence
from harness.problems.formats.models import read_model
from harness.problems.formats.text import format_suffix, read_text, typed_path
from harness.problems.numbers import Count
from harness.problems.over_time import evidence_by_step, is_series_file, with_series
from harness.problems.problem import Problem
from harness.problems.tasks import LEARNING, MARGINAL_MAP, TASKS, Kind, Task, described, task_named
from harness.problems.user_code.objects import UserObject
from harness.problems.user_code.recipe import is_reference

_PACKAGES = {Kind.DENSITY: "continuous", Kind.TIME_SERIES: "sequential", Kind.DATA: "learning"}
NO_EVIDENCE_FILE = "none"


def load_problem(
    model: object,
    *,
    name: str | None = None,
    evidence: Mapping[Any, Any] | None = None,
    evidence_file: str | PathLike[str] | None = None,
    random_evidence: Mapping[str, object] | None = None,
    seed: int = 0,
    task: str | Task = "marginals",
    variables: Iterable[object] | None = None,
    expectations: Any = None,
    parameters: Mapping[str, Any] | None = None,
    top: object = None,
    folder: Path = Path(),
) -> Problem:
    """`model` is a catalog name, a path, FILE.py:NAME or an object. Paths start from `folder`.

    `seed` draws the random evidence. A generator has a seed of its own, among its parameters.
    """
    asked, parameters = task_named(task), dict(parameters or {})
    rows = parameters.pop("rows", None) if asked == LEARNING else None
    column = parameters.pop("column", None)  # of a series file
    kind, loaded = load_model(model, parameters, folder)
    evidence, variables = as_evidence(evidence), as_variables(variables)
    has_file = evidence_file is not None and str(evidence_file) != NO_EVIDENCE_FILE
    path = folder / typed_path(evidence_file or "") if has_file else None
    if path and is_series_file(loaded, path):
        loaded, path = with_series(loaded, path, column, parameters), None
    elif column is not None:
        raise InputError("`column` needs a state-space model, and a table as the evidence file.")
    _check_question(loaded.name, kind, asked, top, random_evidence)

    if asked == LEARNING:
        if evidence or evidence_file or random_evidence or variables or expectations:
            raise InputError(
                "learning draws whole rows, so it takes no evidence, variables or expectations."
            )
        return _kind_module(Kind.DATA).pose(loaded, rows, name=name)

    if evidence is None and evidence_file is None and not random_evidence:
        seen = _evidence_beside(loaded)
    else:
        seen = _with_file(evidence or {}, path, loaded)
    if kind is not Kind.NETWORK:
        asks = {"task": asked, "variables": variables or None, "expectations": expectations}
        return _kind_module(kind).pose(loaded, seen, **asks, name=name, folder=folder)

    variables = _asked_variables(loaded, asked, variables)
    if random_evidence:
        if seen:
            raise InputError("give evidence or random_evidence: together they may be impossible.")
        spared = [loaded.names.find(variable) for variable in variables]
        seen = draw_evidence(loaded, random_evidence, seed, spared)
    return pose(
        loaded,
        seen,
        task=asked,
        variables=variables,
        name=name,
        top=_as_top(top),
        expectations=StateFunctions.of(expectations, loaded, folder) if expectations else None,
    )


def _check_question(name: str, kind: Kind, task: Task, top: object, random_evidence: Any) -> None:
    """Refuse what cannot be asked of a model of this kind."""
    tasks = [each for each in TASKS.values() if kind in each.kinds]
    if kind is Kind.NETWORK:
        tasks.append(LEARNING)  # which is asked of the data that a network gives
    if task not in tasks:
        listed = " or ".join(map(str, tasks))
        raise InputError(f"{name} cannot take the task {task}. Ask it for {listed}.")
    if top is not None and not (kind is Kind.NETWORK and task.is_optimum):
        raise InputError(
            "`top` asks for the best explanations of a network, so it needs a discrete model and "
            f"the task map or marginal-map. This is {described(kind, task)}."
        )
    if random_evidence and kind is not Kind.NETWORK:
        raise InputError(f"random_evidence needs a discrete model, and {name} is not one.")


def _asked_variables(network: DiscreteModel, task: Task, named: list[Any]) -> list[Any]:
    if task == MARGINAL_MAP and not named:
        return query_beside(network)
    return network.with_all_steps(named) if isinstance(network, UnrolledNetwork) else named


def _as_top(given: object) -> int:
    try:
        return 1 if given is None else TypeAdapter(Count).validate_python(given)
    except ValidationError:
        raise InputError(f"`top` must be a whole number from 1 up, not {given!r}.") from None


def as_evidence(given: Any) -> dict[Any, Any] | None:
    """Take a mapping, its items, a row of a DataFrame, or pgmpy's list of virtual evidence."""
    try:
        return None if given is None else plain_evidence(given)
    except InputError:
        raise
    except (TypeError, ValueError):
        raise InputError(
            f"evidence maps variables to states, as in {{'Rain': 'true'}}, and {given!r} does not."
        ) from None


def as_variables(given: object) -> list[Any]:
    """Take one name, or any collection of names, such as a DataFrame's columns."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        return list(given)
    return [] if given is None else [given]


def load_model(
    model: object, parameters: Mapping[str, Any] | None = None, folder: Path = Path()
) -> tuple[Kind, Any]:
    is_name = isinstance(model, str) and not Path(model).suffix
    if is_name and (entry := catalog.find_entry(str(model))):
        return entry.kind, entry.build(parameters or {})
    if not isinstance(model, str | PathLike):
        found = _from_python(model, None, folder)
    elif is_reference(str(model)):
        found = _from_python(str(model), str(model).rpartition(":")[2], folder)
    else:
        found = _from_file(str(model), folder)
    if isinstance(found, DynamicNetwork):
        return Kind.NETWORK, found.unrolled_by(parameters or {})
    for parameter in parameters or ():
        raise InputError(
            f"{parameter!r} is no setting of a problem, and only the catalog's generators "
            "and dynamic networks take parameters."
        )
    return Kind.NETWORK if isinstance(found, DiscreteModel) else found.kind, found


def _kind_module(kind: Kind) -> ModuleType:
    return import_module(f"harness.problems.{_PACKAGES[kind]}.load")


def _from_file(reference: str, folder: Path) -> DiscreteModel:
    path = folder / typed_path(reference)
    if not path.suffix and not path.is_file():
        advice = did_you_mean(reference, [entry.name for entry in catalog.entries()])
        raise InputError(f"{reference!r} is neither in the catalog nor a file. {advice}")
    return read_model(path)


def _from_python(given: object, name: str | None, folder: Path) -> Any:
    adopt = partial(_adopted, name=name)
    return UserObject.of(given, folder, adopt=adopt, probe=methodcaller("probe")).value


def _adopted(value: object, name: str | None) -> Any:
    if isinstance(value, DiscreteModel):
        return replace(value, name=name) if name else value
    if any(base.__module__.startswith("pgmpy.") for base in type(value).__mro__):
        from harness.problems.discrete.pgmpy_models import from_pgmpy, is_discrete

        if is_discrete(value):
            return from_pgmpy(value, name or "model")
    for kind in (Kind.TIME_SERIES, Kind.DENSITY):
        if (adopted := _kind_module(kind).adopt(value, name or "model")) is not None:
            return adopted
    raise InputError(
        f"{name or 'the model'} is a {type(value).__name__}. A model is a catalog name, a file, "
        "or an object of pgmpy, PyMC or the harness."
    )


def _with_file(typed: Mapping[Any, Any], path: Path | None, model: object) -> dict[Any, Any]:
    if path is None:
        return dict(typed)
    if not read_text(path).strip():
        raise InputError(f"{path} is empty. To observe nothing, give no evidence file.")
    if (from_file := evidence_by_step(model, path)) is None:
        from_file = read_evidence(path, model)
    for variable in from_file.keys() & set(map(str, typed)):
        raise InputError(f"{path} and the other evidence both name variable {variable!r}.")
    return from_file | dict(typed)


def _evidence_beside(model: object) -> dict[str, Any]:
    """A UAI instance is its model and its `.evid` file, and its published answers assume both."""
    source = model.source if isinstance(model, DiscreteModel) else None
    if not source or format_suffix(source) != ".uai" or not (path := file_beside(source, ".evid")):
        return {}
    if seen := read_evidence(path, model):
        logging.getLogger(__name__).warning(
            "Using the %d observations in %s, which lies beside the model. To observe nothing, "
            "give `%s` as the evidence file.", len(seen), path.name, NO_EVIDENCE_FILE,
        )  # fmt: skip
    return seen
