"""The solutions that the UAI competitions publish beside a model."""

from dataclasses import dataclass
from math import floor, isfinite, log, log10
from pathlib import Path

import numpy as np

from harness.estimate import Floats, Integers
from harness.problems.discrete.model import ROW_SUM_TOLERANCE, DiscreteModel
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.formats.evidence import file_beside, read_evid, read_pairs
from harness.problems.formats.uai import NumberFile

DIGITS = 6


@dataclass(frozen=True, eq=False)
class Published:
    files: tuple[Path, ...]
    marginals: Floats | None  # (Q,) in the order of the problem's quantities, to 6 digits
    log_evidence: float | None  # a natural log
    log_evidence_precision: float  # one unit of the last digit, in nats


def read_published(problem: DiscreteProblem) -> Published | None:
    """Return what `.MAR` and `.PR` files beside the model say, if they answer this question.

    They hold only for the evidence in the `.evid` file beside it, or for none without that file.
    """
    model, (mar, pr) = problem.model, _files_for(problem, ".MAR", ".PR")
    if not (mar or pr):
        return None
    marginals = None
    if mar:
        is_free = np.isin(np.arange(len(model.variables)), problem.free)
        marginals = _read_marginals(mar, model)[np.repeat(is_free, model.factors.cardinality)]
    log_evidence, precision = _read_log_evidence(pr) if pr else (None, 0.0)
    return Published(tuple(filter(None, (mar, pr))), marginals, log_evidence, precision)


def read_published_assignment(problem: DiscreteProblem) -> tuple[Path, Integers] | None:
    """Return the `.MMAP` file beside the model and its states, if it is for these variables."""
    (path,) = _files_for(problem, ".MMAP")
    if not path:
        return None
    file, model = NumberFile(path, "MMAP"), problem.model
    states = read_pairs(file, model, "query variables", "a query variable", "listed")
    if sorted(states) != list(problem.wanted or ()):
        return None
    return path, np.array([states.get(variable, -1) for variable in problem.free.tolist()])


def _files_for(problem: DiscreteProblem, *suffixes: str) -> list[Path | None]:
    """Find each beside the model, or none of them if the evidence is not the published one."""
    model, nothing = problem.model, list[Path | None]([None] * len(suffixes))
    if model.source is None or problem.likelihoods:
        return nothing
    evid, *files = (file_beside(model.source, suffix) for suffix in (".evid", *suffixes))
    is_same = any(files) and dict(problem.evidence) == (read_evid(evid, model) if evid else {})
    return files if is_same else nothing


def _read_marginals(path: Path, model: DiscreteModel) -> Floats:
    file, size, rows = NumberFile(path, "MAR"), len(model.variables), []
    if len(file.numbers) == 2 + size + model.factors.cardinality.sum():
        file.whole("the number of cases", 1, 1)
    file.whole("the number of variables", size, size)
    for variable, states in enumerate(model.states):
        file.whole(f"the number of states of variable {variable}", len(states), len(states))
        rows.append(file.take(len(states), "the rest of a marginal"))
        if not (rows[-1].min() >= 0 and abs(rows[-1].sum() - 1) <= ROW_SUM_TOLERANCE):
            message = f"the marginal of variable {variable} is not a distribution."
            raise file.fault(file.taken - 1, message)
    file.finish()
    return np.concatenate(rows)


def _read_log_evidence(path: Path) -> tuple[float, float]:
    file = NumberFile(path, "PR")
    if len(file.numbers) == 2:
        file.whole("the number of cases", 1, 1)
    value = file.take(1, "log10 of the partition function").item()
    file.finish()
    if not isfinite(value):
        raise file.fault(0, f"log10 of the partition function must be finite, not {value}.")
    return value * log(10), 10 ** (floor(log10(max(abs(value), 1))) + 1 - DIGITS) * log(10)
