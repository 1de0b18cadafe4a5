"""Names for a UAI file, which has no place for them: one comment, as JSON, after the tables."""

import json
import re
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from harness.problems.discrete.model import DiscreteModel
from harness.problems.formats.text import fault_at, read_text

MARK = "# pgm-harness names: "


def names_comment(model: DiscreteModel) -> str:
    return MARK + json.dumps(dict(zip(model.variables, model.states, strict=True)))


def with_names(model: DiscreteModel, path: Path) -> DiscreteModel:
    """Return the model that was read from this file, named as its comment says, if it has one."""
    text = read_text(path)
    if MARK not in text or not (found := re.search(f"^{MARK}(.*)", text, re.MULTILINE)):
        return model
    try:
        named = TypeAdapter(dict[str, tuple[str, ...]]).validate_json(found[1])
    except ValidationError:
        named = {}
    counts = [(len(states), len(set(states))) for states in named.values()]
    if counts != [(len(states),) * 2 for states in model.states]:
        message = "the comment must name each variable and each of its states once, in JSON."
        raise fault_at(path, text.count("\n", 0, found.start()) + 1, message)
    return replace(model, variables=tuple(named), states=tuple(named.values()))
