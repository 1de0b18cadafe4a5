"""XML as elements that know their line. Tags are in lower case, without their namespace."""

from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from xml.sax import SAXParseException
from xml.sax.handler import ContentHandler
from xml.sax.xmlreader import AttributesImpl

from defusedxml import DefusedXmlException
from defusedxml.expatreader import DefusedExpatParser

from harness.errors import InputError
from harness.estimate import Floats
from harness.problems.formats.decimals import NumberError, parse_numbers
from harness.problems.formats.text import fault_at, read_bytes
from harness.problems.limits import MOST_NESTING


@dataclass(slots=True)
class Element:
    path: Path
    line: int
    tag: str
    attributes: dict[str, str]
    children: list["Element"] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.pieces).strip()

    def fault(self, message: str) -> InputError:
        return fault_at(self.path, self.line, message)

    def all(self, *tags: str) -> list["Element"]:
        return [child for child in self.children if child.tag in tags]

    def one(self, tag: str) -> "Element":
        if len(found := self.all(tag)) != 1:
            raise self.fault(f"<{self.tag}> needs one <{tag}>, and has {len(found)}.")
        return found[0]

    def attribute(self, name: str) -> str:
        if name not in self.attributes:
            raise self.fault(f"<{self.tag}> has no attribute {name!r}.")
        return self.attributes[name]

    def allow_only(self, *tags: str) -> None:
        """Refuse other children, since a mistyped tag would otherwise drop what it holds."""
        for child in self.children:
            if child.tag not in tags:
                raise child.fault(f"<{child.tag}> does not belong in <{self.tag}>.")

    def numbers(self) -> Floats:
        text = "".join(self.pieces)
        try:
            return parse_numbers(text)
        except NumberError as error:
            line = self.line + text.count("\n", 0, error.offset)
            raise fault_at(self.path, line, str(error)) from None


class _TreeBuilder(ContentHandler):
    def __init__(self, path: Path, parser: DefusedExpatParser) -> None:
        super().__init__()
        self._path, self._parser = path, parser
        self.stack = [Element(path, 1, "document", {})]

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        attributes = {key.lower(): value for key, value in attrs.items()}
        tag = name.rpartition(":")[2].lower()
        element = Element(self._path, self._parser.getLineNumber(), tag, attributes)
        if len(self.stack) > MOST_NESTING:
            raise element.fault(f"elements are nested more than {MOST_NESTING} deep.")
        self.stack[-1].children.append(element)
        self.stack.append(element)

    def endElement(self, name: str) -> None:
        self.stack.pop()

    def characters(self, content: str) -> None:
        self.stack[-1].pieces.append(content)


def read_xml(path: Path) -> Element:
    """Return the root. No entity is expanded, and nothing that the file names is fetched."""
    content, parser = read_bytes(path), DefusedExpatParser()
    builder = _TreeBuilder(path, parser)
    parser.setContentHandler(builder)
    try:
        parser.parse(BytesIO(content))
    except InputError:
        raise
    except SAXParseException as error:
        message = f"this is not well-formed XML: {error.getMessage()}."
        raise fault_at(path, error.getLineNumber() or 1, message) from None
    except DefusedXmlException:
        message = "XML entities and outside references are not allowed in a model file."
        raise fault_at(path, parser.getLineNumber(), message) from None
    except (LookupError, ValueError) as error:
        raise fault_at(path, 1, f"{error}. Save the file as UTF-8.") from None
    return builder.stack[0].children[0]
