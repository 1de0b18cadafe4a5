"""Hugin's NET language, as Hugin, SamIam, GeNIe, bnlearn and pgmpy write it."""

import re
from pathlib import Path

from harness.problems.discrete.model import DiscreteModel
from harness.problems.formats.decimals import NumberError, parse_numbers
from harness.problems.formats.network import NetworkBuilder
from harness.problems.formats.scanner import Scanner, pattern
from harness.problems.formats.text import plain_stem

_STRING = r'"(?:[^"\\]++|\\[\s\S])*+"'
# A string that never closes runs to the end, so that the search for its end is made only once.
_COMMENTS = re.compile(rf'({_STRING}|"[\s\S]*)|%.*|//.*')
_STATE = re.compile(rf'({_STRING})|([^\s(),"]++)')
_NET = pattern(r"net \{")
_NODE = pattern(r'((?:[a-z]++\s++){0,2}?)(node|decision|utility|function)\s++([^\s{}"]++) \{')
_CLASS = pattern(r"(class|instance)\s++([^\s{}:]++)")
_POTENTIAL = pattern(r"potential \( ([^\s|(){}]++) \|?([^|(){}]*+)\) \{")
_ATTRIBUTE = pattern(rf'([^\s={{}}";]++) =((?:{_STRING}|[^;"={{}}]++)*+);')
_CLOSE = pattern(r"\} ;?")
_NO_BRACKETS = str.maketrans("()", "  ")


def read_hugin(path: Path) -> DiscreteModel:
    scanner = Scanner(path, _COMMENTS, "% //")
    builder, potentials = NetworkBuilder(scanner.fault), []
    while not scanner.at_end:
        if head := scanner.accept(_POTENTIAL):
            potentials.append((head, _attributes(scanner)))
        elif head := scanner.accept(_NODE):
            kind = " ".join((head[1] + head[2]).lower().split())
            if kind not in ("node", "discrete node"):
                raise builder.unsupported(head.start(), head[3], kind)
            builder.declare(head.start(), head[3], _states(_attributes(scanner)))
        elif head := scanner.accept(_CLASS):
            message = f"{head[1]} {head[2]!r} is object-oriented. Save the network flat, as a net."
            raise scanner.fault(head.start(), message)
        else:
            scanner.expect(_NET, "`net {`, `node NAME {` or `potential (...) {`")
            _attributes(scanner)
    for head, attributes in potentials:
        if not (data := attributes.get("data")):
            message = f"the potential of {head[1]!r} has no `data`, and expressions cannot be read."
            raise scanner.fault(head.start(), message)
        try:
            table = parse_numbers(data[2].translate(_NO_BRACKETS))
        except NumberError as error:
            raise scanner.fault(data.start(2) + error.offset, str(error)) from None
        builder.define(head.start(), head[1], head[2].split(), table)
    return builder.build(plain_stem(path))


def _attributes(scanner: Scanner) -> dict[str, re.Match[str]]:
    attributes: dict[str, re.Match[str]] = {}
    while not scanner.accept(_CLOSE):
        found = scanner.expect(_ATTRIBUTE, "`NAME = VALUE;` or `}`")
        if (name := found[1].lower()) in attributes and name in ("data", "states"):
            raise scanner.fault(found.start(), f"`{name}` is given twice.")
        attributes[name] = found
    return attributes


def _states(attributes: dict[str, re.Match[str]]) -> list[str]:
    """Hugin may leave all labels empty. States are then named by their values, or numbered."""
    labels, values = (
        [bare or re.sub(r"\\(.)", r"\1", quoted[1:-1]) for quoted, bare in _STATE.findall(text)]
        for text in (
            attributes[key][2] if key in attributes else "" for key in ("states", "state_values")
        )
    )
    if any(labels):
        return labels
    return values if len(values) == len(labels) else [str(state) for state in range(len(labels))]
