"""Models as the text of a UAI, BIF or XMLBIF file, and problems as a UAI solver's input."""

import re
from collections.abc import Iterator
from itertools import chain, pairwise, product
from math import ceil
from typing import NamedTuple
from xml.sax.saxutils import escape

import numpy as np

from harness.errors import Declined, InputError
from harness.estimate import Floats
from harness.problems.discrete.explanations import is_maximised
from harness.problems.discrete.factors import Factors, log_of, pack_factors
from harness.problems.discrete.model import DiscreteModel
from harness.problems.discrete.problem import DiscreteProblem
from harness.problems.formats.uai_names import names_comment

MAX_LOG_POTENTIAL = 700.0  # a float ends near exp(709)
MAX_ROOTS = 1000  # of one table, each of which is written out
# The names that pgmpy reads back unchanged. Its BIF reader finds blocks by their keywords.
_BIF_NAME = re.compile(
    r"(?!.*(?:variable|probability|network|property|table|default))[\w.-]+", re.A
)
_XML_NAME = re.compile(r"(?!\s)[^\x00-\x1f\ufffe\uffff]+(?<!\s)")


def uai_text(model: DiscreteModel) -> str:
    factors = model.factors
    if np.abs(factors.log_table[np.isfinite(factors.log_table)]).max() > MAX_LOG_POTENTIAL:
        raise InputError("the potentials are beyond the range of a float. Try a `penalty`.")
    # No exponents, which pgmpy misreads.
    entries = [np.format_float_positional(entry, trim="-") for entry in np.exp(factors.log_table)]
    return f"{_uai_tables('MARKOV', factors, entries)}\n{names_comment(model)}\n"


class UaiInstance(NamedTuple):
    texts: dict[str, str]  # by what follows the model's file name: "", ".evid" and ".query"
    log_constant: float  # the problem's ln Z, less that of these files


def uai_instance(problem: DiscreteProblem) -> UaiInstance:
    """Return a problem for a solver: no comments, and soft evidence as factors."""
    given, soft = problem.model.factors, problem.likelihoods
    # Solvers tend to drop a variable that no factor holds, and to refuse a factor of none.
    lonely = np.setdiff1d(np.arange(given.variable_count), given.scope).tolist()
    singles = {variable: np.ones(given.cardinality[variable]) for variable in lonely} | dict(soft)
    factors = given.joined(
        pack_factors(given.cardinality, [(v,) for v in singles], map(log_of, singles.values()))
    )
    is_constant = np.diff(factors.first_arc) == 0
    log_constant = float(factors.log_maxima()[is_constant].sum())
    kind = "BAYES" if problem.is_directed and not soft else "MARKOV"
    factors = factors.subset(~is_constant)
    if np.abs(factors.log_table[np.isfinite(factors.log_table)]).max() > MAX_LOG_POTENTIAL:
        log_constant += float(factors.log_maxima().sum())
        kind, factors = "MARKOV", _within_range(factors)
    query = problem.free[is_maximised(problem)].tolist() if problem.task.is_optimum else []
    evidence = chain.from_iterable(problem.evidence.items())
    texts = {
        "": _uai_tables(kind, factors, [f"{x:.15g}" for x in np.exp(factors.log_table).tolist()]),
        ".evid": " ".join(map(str, [len(problem.evidence), *evidence])) + "\n",
        ".query": " ".join(map(str, [len(query), *query])) + "\n",
    }
    return UaiInstance(texts, log_constant)


def _within_range(factors: Factors) -> Factors:
    """Divide each table by its largest entry. One that would underflow becomes k kth roots."""
    scopes, tables = [], []
    for factor, largest in enumerate(factors.log_maxima()):
        table = factors.log_table_of(factor) - largest
        span = -table[np.isfinite(table)].min()
        if (roots := max(ceil(span / MAX_LOG_POTENTIAL), 1)) > MAX_ROOTS:
            raise Declined(f"cannot write a table whose logs span {span:.3g} as a UAI file")
        scopes += [factors.scope_of(factor).tolist()] * roots
        tables += [table / roots] * roots
    return pack_factors(factors.cardinality, scopes, tables)


def _uai_tables(kind: str, factors: Factors, entries: list[str]) -> str:
    lines = [
        kind,
        str(factors.variable_count),
        " ".join(map(str, factors.cardinality)),
        str(factors.factor_count),
        *_counted(list(map(str, factors.scope.tolist())), factors.first_arc.tolist()),
        "",
        *_counted(entries, factors.first_entry.tolist()),
    ]
    return "\n".join(lines) + "\n"


def _counted(words: list[str], starts: list[int]) -> Iterator[str]:
    return (" ".join([str(end - start), *words[start:end]]) for start, end in pairwise(starts))


def bif_text(model: DiscreteModel) -> str:
    _check_names(model, _BIF_NAME, "BIF", ".xml or .uai")
    lines = ["network fitted {", "}"]
    for variable, states in zip(model.variables, model.states, strict=True):
        kind = f"  type discrete [ {len(states)} ] {{ {', '.join(states)} }};"
        lines += [f"variable {variable} {{", kind, "}"]
    for variable, parents, rows in _conditionals(model):
        given = f" | {', '.join(model.variables[parent] for parent in parents)}" if parents else ""
        lines.append(f"probability ( {variable}{given} ) {{")
        for seen, row in zip(product(*[model.states[p] for p in parents]), rows, strict=True):
            label = f"({', '.join(seen)})" if parents else "table"
            lines.append(f"  {label} {', '.join(map(repr, row.tolist()))};")
        lines.append("}")
    return "\n".join(lines) + "\n"


def xmlbif_text(model: DiscreteModel) -> str:
    _check_names(model, _XML_NAME, "XMLBIF", ".uai")
    lines = ['<?xml version="1.0" encoding="UTF-8"?>', '<BIF VERSION="0.3">', "<NETWORK>"]
    lines.append(_element("NAME", "fitted"))
    for variable, states in zip(model.variables, model.states, strict=True):
        outcomes = "".join(_element("OUTCOME", state) for state in states)
        lines.append(f'<VARIABLE TYPE="nature">{_element("NAME", variable)}{outcomes}</VARIABLE>')
    for variable, parents, rows in _conditionals(model):
        given = "".join(_element("GIVEN", model.variables[parent]) for parent in parents)
        table = _element("TABLE", " ".join(map(repr, rows.ravel().tolist())))
        lines.append(f"<DEFINITION>{_element('FOR', variable)}{given}{table}</DEFINITION>")
    return "\n".join([*lines, "</NETWORK>", "</BIF>", ""])


def _element(tag: str, text: str) -> str:
    return f"<{tag}>{escape(text)}</{tag}>"


def _conditionals(model: DiscreteModel) -> Iterator[tuple[str, list[int], Floats]]:
    for child, variable in enumerate(model.variables):
        rows = np.exp(model.factors.log_table_of(child)).reshape(-1, len(model.states[child]))
        yield variable, model.factors.scope_of(child)[:-1].tolist(), rows


def _check_names(model: DiscreteModel, allowed: re.Pattern[str], kind: str, others: str) -> None:
    for name in chain(model.variables, *model.states):
        if not allowed.fullmatch(name):
            raise InputError(
                f"a {kind} file cannot keep the name {name!r}. Write {others} instead."
            )
