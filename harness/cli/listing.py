"""What `harness list` prints."""

import json
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from itertools import groupby
from textwrap import fill
from typing import Any

from harness.errors import InputError, did_you_mean

WIDTH, NAME_WIDTH = 100, 32
OPTIONS_NOTE = (
    "Set an option with --set NAME=VALUE. Where the default is null, the method chooses for itself "
    "or goes without. The manual's page for each family of methods explains its options."
)


def listing(what: str | None) -> str:
    parts = {"methods": _methods, "problems": _problems}
    if what is None or what in parts:
        return "\n".join(
            line for name in ([what] if what else parts) for line in parts[name]()
        ).strip()
    if get_close_matches(what, parts):
        raise InputError(f"cannot list {what!r}. {did_you_mean(what, parts)}")
    return "\n".join(_methods(what)).strip()


def _item(name: str, description: str, defaults: Mapping[str, Any]) -> Iterator[str]:
    margin = " " * NAME_WIDTH
    style: dict[str, Any] = {"subsequent_indent": margin, "break_on_hyphens": False}
    yield fill(description, WIDTH, initial_indent=f"  {name} ".ljust(NAME_WIDTH), **style)
    if defaults:
        listed = " ".join(f"{key}={_typed(value)}" for key, value in defaults.items())
        yield fill(listed, WIDTH, initial_indent=margin, **style)


def _typed(value: object) -> str:
    if value is ...:
        return "(required)"
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _methods(named: str | None = None) -> Iterator[str]:
    from harness.experiment.config.choices import resolve
    from harness.experiment.execution.progress import tell
    from harness.methods.plugins import working_plugins
    from harness.methods.registry import method_classes
    from harness.problems.tasks import JOINT, MARGINALS, PAIRS, Kind, described

    others = list(filter(None, [resolve(named).adapter]) if named else working_plugins(tell))
    for kind, task in PAIRS:
        if task == JOINT:  # every method for a network's marginals answers it
            continue
        pair = kind, task
        ours = [method for method in method_classes(*pair) if named in (None, method.name)]
        listed: list[tuple[Any, str]] = [(method, method.guarantee) for method in ours]
        if listed := listed + [(other, "not built in") for other in others if other.serves(*pair)]:
            also = " (and joint)" if pair == (Kind.NETWORK, MARGINALS) else ""
            yield f"\nMethods for {described(*pair)}{also}, with their options:"
        for method, remark in listed:
            defaults = (
                dict.fromkeys(method.option_names(), "(an object)") | method.option_defaults()
            )
            yield from _item(method.name, f"{method.headline()} ({remark})".lstrip(), defaults)
    yield f"\n{fill(OPTIONS_NOTE, WIDTH)}"


def _problems() -> Iterator[str]:
    from harness.problems.catalog import entries

    for kind, group in groupby(entries(), lambda entry: entry.kind):
        yield f"\n{kind.capitalize()} models, with their parameters:"
        for entry in group:
            yield from _item(entry.name, entry.description, entry.parameters)
