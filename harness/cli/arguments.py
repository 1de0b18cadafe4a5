"""Arguments that several commands share. Numbers stay text here: the schema converts them."""

from collections.abc import Iterable
from typing import Annotated, Any

from typer import Argument, Option

from harness.errors import InputError

NAMING = "A name, FILE.py:NAME or package.module:NAME."


def option(*flags: str, takes: str, help: str) -> Any:
    return Option(*flags, metavar=takes, help=help, show_default=False)


Model = Annotated[
    str, Argument(metavar="MODEL", help="A catalog name, a model file, or FILE.py:NAME.")
]
Evidence = Annotated[
    list[str] | None,
    option("-e", "--evidence", takes="VAR=STATE", help="An observation. Repeat it for more."),
]
EvidenceFile = Annotated[
    str | None,
    option("--evidence-file", takes="F", help="UAI .evid, JSON or YAML, or a CSV of steps."),
]
Task = Annotated[
    str,
    option(
        "--task", takes="T", help="marginals (the default), joint, map, marginal-map or smoothing."
    ),
]
Top = Annotated[str | None, option("--top", takes="K", help="Give the K best explanations.")]
Samples = Annotated[str | None, option("--samples", takes="N", help="The budget, such as 1e6.")]
Seconds = Annotated[str | None, option("--seconds", takes="S", help="The budget in time instead.")]
Variables = Annotated[
    list[str] | None,
    option("--variable", takes="VAR", help="A variable to report. By default, all unobserved."),
]
Parameters = Annotated[
    list[str] | None,
    option("--param", takes="NAME=VALUE", help="Of a catalog's model, or a network's steps."),
]
Expectations = Annotated[
    str | None,
    option("--expectations", takes="FILE.py:NAME", help="Functions whose means are wanted."),
]
Options = Annotated[
    list[str] | None, option("--set", takes="OPTION=VALUE", help="An option of the method.")
]
Seed = Annotated[int, Option("--seed", metavar="N", min=0, help="The seed of all randomness.")]
Out = Annotated[
    str | None, option("--out", takes="DIR", help="Where results go. By default, results/NAME.")
]
Jobs = Annotated[
    int | None, option("--jobs", takes="N", help="Trials at once. By default, one a core.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON instead of text.")]


def pairs(typed: Iterable[str] | None, flag: str) -> dict[str, str]:
    """Split at the first `=`, so that a state may be `>=7.5`."""
    found: dict[str, str] = {}
    for text in typed or ():
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals):
            raise InputError(f"{flag} takes NAME=VALUE, not {text!r}.")
        if found.setdefault(name, value) != value:
            raise InputError(f"{flag} gives {name!r} twice: as {found[name]!r} and {value!r}.")
    return found


def settings(typed: Iterable[str] | None, flag: str) -> dict[str, Any]:
    """A value in brackets or braces is a list or a mapping, written as in a config."""
    return {
        name: _structure(value, f"{flag} {name}") if value.startswith(("[", "{")) else value
        for name, value in pairs(typed, flag).items()
    }


def _structure(text: str, origin: str) -> Any:
    from harness.problems.formats.yaml_text import parse_yaml

    return parse_yaml(text, origin)
