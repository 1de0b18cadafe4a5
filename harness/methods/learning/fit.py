"""Fitting users' own data: from a structure and rows, as they give them, to a model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from numpy.random import SeedSequence

from harness.errors import InputError
from harness.estimate import Estimate
from harness.methods.learning.directed import as_bayesian_network
from harness.problems.catalog import find_entry
from harness.problems.discrete.model import DiscreteModel
from harness.problems.formats.data import States, frame_data, read_data
from harness.problems.formats.edges import checked_edges, read_edges
from harness.problems.formats.models import FORMATS
from harness.problems.formats.text import format_suffix, typed_path
from harness.problems.formats.writing import bif_text, uai_text, xmlbif_text
from harness.problems.learning.problem import Dataset
from harness.problems.learning.structure import Structure, scopes_of
from harness.problems.load import load_model
from harness.problems.tasks import Kind
from harness.problems.user_code.recipe import is_reference
from harness.running.budget import Budget
from harness.running.driver import drive
from harness.running.method import Method

WRITERS: dict[str, Callable[[DiscreteModel], str]] = {
    "uai": uai_text,
    "bif": lambda model: bif_text(as_bayesian_network(model)),
    "xmlbif": lambda model: xmlbif_text(as_bayesian_network(model)),
}


class Fitted(NamedTuple):
    data: Dataset
    estimate: Estimate


class _Outline(NamedTuple):
    variables: Sequence[str]
    states: States | None  # None where the data are to tell
    scopes: Sequence[Sequence[int]]


def fit_model(structure: object, data: Any, method: Method, budget: Budget) -> Fitted:
    """`structure` is a model or a list of edges, or a file of either; `data`, a CSV or a frame."""
    variables, states, scopes = _outline_of(structure)
    if isinstance(data, str | PathLike):
        table = read_data(typed_path(data), variables, states)
    elif hasattr(data, "itertuples"):
        table = frame_data(data, variables, states)
    else:
        raise InputError(f"data must be a CSV file or a DataFrame, not a {type(data).__name__}.")
    dataset = Dataset.of(Structure.of(variables, table.states, scopes), table.columns)
    if reason := method.declines(dataset):
        raise InputError(f"{method.name} {reason}.")
    estimate = drive(method, dataset, budget, SeedSequence(0))
    return Fitted(dataset, replace(estimate, notes=(*table.notes, *estimate.notes)))


def writer_for(path: Path) -> Callable[[DiscreteModel], str]:
    if (writer := WRITERS.get(FORMATS.get(path.suffix.lower(), ""))) is None:
        raise InputError(
            f"{path}: a fitted model's file must end in .uai or, to hold it as a Bayesian network "
            "of the same distribution, in .bif or .xml."
        )
    return writer


def _outline_of(given: Any) -> _Outline:
    if _is_model(given):
        kind, model = load_model(given)
        if kind is not Kind.NETWORK:
            raise InputError(
                f"the structure must be a discrete model, and {model.name} is not one."
            )
        if reason := model.lacks_tables("a fit"):
            raise InputError(f"{reason}. Give a structure with fewer parents.")
        return _Outline(model.variables, model.states, scopes_of(model.factors))
    if isinstance(given, str | PathLike):
        path = typed_path(given)
        is_typed = "-" in str(given) and not set("./\\") & set(str(given)) and not path.exists()
        typed = [edge.split("-") for edge in str(given).split(",")]
        edges = checked_edges(typed, repr(str(given))) if is_typed else read_edges(path)
    else:
        edges = checked_edges(_groups_of(given), "the structure")
    variables = dict.fromkeys(name for edge in edges for name in edge)
    number = {name: index for index, name in enumerate(variables)}
    return _Outline(list(variables), None, [[number[name] for name in edge] for edge in edges])


def _is_model(given: Any) -> bool:
    if not isinstance(given, str | PathLike):
        return isinstance(given, DiscreteModel) or any(
            getattr(given, tables, None) for tables in ("factors", "cpds")
        )
    name = str(given)
    is_named = not Path(name).suffix and find_entry(name) is not None
    return is_named or format_suffix(Path(name)) in FORMATS or is_reference(name)


def _groups_of(given: Any) -> Any:
    """Take a NetworkX graph, or a pgmpy network with no tables. Arcs give families."""
    if not hasattr(given, "is_directed"):
        return given
    if given.is_directed():
        return [[node, *given.predecessors(node)] for node in given.nodes]
    return [*([node] for node in given.nodes), *given.edges()]
