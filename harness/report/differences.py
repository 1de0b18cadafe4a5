"""What two studies asked and set differently, from the configs that they stored."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import yaml

from harness.errors import listed
from harness.scoring.matching import hashed_alike, model_hash, recognised, twin_of
from harness.scoring.tables import Scores

type Entry = Mapping[str, Any]

MAX_SPELT_OUT = 4  # problems whose differences are given one by one
MAX_VALUE_LENGTH = 120


def differences(studies: Sequence[Scores], names: Sequence[str]) -> Iterator[str]:
    studies = [studies[0], recognised(studies[1], studies[0])]
    configs = [yaml.safe_load(scores.study.config_text) or {} for scores in studies]
    yield from _of_problems(studies, names, [_by("name", c.get("problems")) for c in configs])
    methods = [_by("label", config.get("methods")) for config in configs]
    for name, own, other in ((names[0], *methods), (names[1], *methods[::-1])):
        if alone := [label for label in own if label not in other]:
            yield f"Only {name} runs {listed(alone)}. Methods are matched by their labels."
    for label in filter(methods[1].__contains__, methods[0]):
        if found := _contrasts(methods[0][label], methods[1][label], names, set()):
            yield f"The settings of {label} differ: {found}."
    settings = [c | {f"limits.{k}": v for k, v in c.get("limits", {}).items()} for c in configs]
    apart = {"name", "problems", "methods", "limits"}
    if found := _contrasts(settings[0], settings[1], names, apart):
        yield f"The studies' settings differ: {found}."
    for part, noun in (("versions", "software"), ("hardware", "hardware")):
        first, second = (scores.study.manifest.get(part, {}) for scores in studies)
        if found := _contrasts(first, second, names, {"harness-source", "memory_bytes"}):
            yield f"The {noun} differs: {found}."


def _by(key: str, entries: Sequence[Entry] | None) -> dict[str, Entry]:
    """A method that is listed twice under one label, for other problems, goes by its last entry."""
    return {entry[key]: _unmoved(entry) for entry in entries or () if key in entry}


def _unmoved(entry: Entry) -> Entry:
    """A stored path leads from the study's own folder, so the way up from there means nothing."""
    return {
        key: re.sub(r"^(\.\./)+", "", value) if isinstance(value, str) else value
        for key, value in entry.items()
    }


def _of_problems(
    studies: Sequence[Scores], names: Sequence[str], entries: Sequence[Mapping[str, Entry]]
) -> Iterator[str]:
    first, second = (
        [p.outline.name for p in own.problems if not twin_of(p, other.problems)]
        for own, other in (studies, studies[::-1])
    )
    changed = [name for name in first if name in second]
    for name in changed[:MAX_SPELT_OUT]:
        pair = [each.get(name, {}) for each in entries]
        hashes = {model_hash(scores, name) for scores in studies}
        found = _contrasts(pair[0], pair[1], names, {"model"})
        causes = [_model_change(studies, name)] if len(hashes) > 1 else []
        cause = "; ".join(filter(None, [*causes, found]))
        cause = cause or "its evidence or its cases differ, though its entry is the same"
        sentence = f"{name} is not the same question in both studies: {cause}."
        if "random_evidence" in pair[0] or "cases" in pair[0]:
            sentence += " To keep random evidence the same, give the problem a `seed` of its own."
        yield sentence
    if rest := changed[MAX_SPELT_OUT:]:
        yield f"The question also differs on {listed(rest)}."
    for name, unshared in zip(names, (first, second), strict=True):
        if alone := [problem for problem in unshared if problem not in changed]:
            yield f"Only {name} has {listed(alone)}."
    for one, other in _namesakes(studies, first, second, changed)[:MAX_SPELT_OUT]:
        pair = [entries[0].get(one, {}), entries[1].get(other, {})]
        if found := _contrasts(pair[0], pair[1], names, {"name", "model"}):
            yield f"{one} and {other} have the same model, but {found}."


def _model_change(studies: Sequence[Scores], name: str) -> str:
    first, second = studies
    kind = next(p.outline.kind for p in first.problems if p.outline.name == name)
    if hashed_alike(first, second, kind):
        return "the model itself differs"
    return "another version or processor read its model, and no truth shows it to be the same"


def _namesakes(
    studies: Sequence[Scores], first: Sequence[str], second: Sequence[str], changed: Sequence[str]
) -> list[tuple[str, str]]:
    """Pair the unshared problems that have other names and the same model."""
    models = {model_hash(studies[1], name): name for name in second if name not in changed}
    hashes = {name: model_hash(studies[0], name) for name in first if name not in changed}
    return [(name, models[model]) for name, model in hashes.items() if model and model in models]


def _contrasts(first: Entry, second: Entry, names: Sequence[str], ignored: set[str]) -> str:
    return "; ".join(
        f"`{key}` is {_shown(first.get(key))} in {names[0]} and {_shown(second.get(key))} in "
        f"{names[1]}"
        for key in {**first, **second}
        if key not in ignored and first.get(key) != second.get(key)
    )


def _shown(value: Any) -> str:
    if value is None or value == {}:
        return "not set"
    if isinstance(value, Mapping):
        text = ", ".join(f"{key} = {_shown(item)}" for key, item in value.items())
    else:
        text = ", ".join(map(_shown, value)) if isinstance(value, list) else str(value)
    return text if len(text) <= MAX_VALUE_LENGTH else f"{text[:MAX_VALUE_LENGTH]}…"
