"""XMLBIF, as JavaBayes, Weka, AISpace and pgmpy write it."""

from pathlib import Path

from harness.problems.discrete.model import DiscreteModel
from harness.problems.formats.network import NetworkBuilder
from harness.problems.formats.text import plain_stem
from harness.problems.formats.xml_file import XmlFile, text_of


def read_xmlbif(path: Path) -> DiscreteModel:
    file = XmlFile(path)
    network, body = NetworkBuilder(file.fault), file.only(file.root, "network")
    for element in body.findall("variable"):
        line, variable = file.line[element], text_of(file.only(element, "name"))
        if (kind := element.get("type", "nature")).lower() not in ("nature", "chance", "discrete"):
            raise network.unsupported(line, variable, kind)
        states = [text_of(part) for part in element if part.tag in ("outcome", "value")]
        network.declare(line, variable, states)
    for element in body:
        if element.tag in ("definition", "probability"):
            child, table = text_of(file.only(element, "for")), file.only(element, "table")
            parents = list(map(text_of, element.findall("given")))
            network.define(file.line[element], child, parents, file.numbers(table))
    return network.build(plain_stem(path))
