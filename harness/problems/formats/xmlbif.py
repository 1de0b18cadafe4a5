"""XMLBIF 0.3, as JavaBayes, Weka, AIspace, aGrUM and pgmpy write it."""

from functools import partial
from pathlib import Path

from harness.problems.discrete.model import DiscreteModel
from harness.problems.formats.network import NetworkBuilder
from harness.problems.formats.text import fault_at, plain_stem
from harness.problems.formats.xml_tree import read_xml


def read_xmlbif(path: Path) -> DiscreteModel:
    root, builder = read_xml(path), NetworkBuilder(partial(fault_at, path))
    if root.tag != "bif":
        advice = " The name of a GeNIe file must end in .xdsl." if root.tag == "smile" else ""
        raise root.fault(f"an XMLBIF file starts with <BIF>, not <{root.tag}>.{advice}")
    network = root.one("network")
    network.allow_only("name", "property", "variable", "definition", "probability")
    for variable in network.all("variable"):
        name, kind = variable.one("name").text, variable.attributes.get("type", "nature")
        if kind.lower() not in ("nature", "chance", "discrete"):
            raise builder.unsupported(variable.line, name, kind)
        variable.allow_only("name", "outcome", "property")
        builder.declare(variable.line, name, [state.text for state in variable.all("outcome")])
    for definition in network.all("definition", "probability"):
        definition.allow_only("for", "given", "table", "property")
        parents = [parent.text for parent in definition.all("given")]
        table = definition.one("table").numbers()
        builder.define(definition.line, definition.one("for").text, parents, table)
    return builder.build(plain_stem(path))
