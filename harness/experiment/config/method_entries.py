"""A config's method entries, multiplied out and checked for every kind and task that they meet."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from harness.checking.second_opinion import Check
from harness.errors import InputError, did_you_mean
from harness.experiment.config.choices import Choice, resolve
from harness.experiment.config.grids import axes_of, points_of, qualified
from harness.experiment.config.problem_entries import PlannedProblem
from harness.experiment.config.schema import Budgets, Config, MethodEntry, Source
from harness.problems.tasks import Pair, described
from harness.running.method import Method


@dataclass(frozen=True, eq=False, kw_only=True)
class PlannedMethod:
    label: str
    key: str  # its entry's place in the config
    given: Any  # the name, reference or function
    options: Mapping[str, Any]  # as they were given
    methods: Mapping[Pair, Method]  # for those that it meets and serves, or else for one other
    budgets: Budgets
    replicates: int
    threads: int
    check: Check
    only: frozenset[str] | None  # the names of the problems that it meets; None for all

    def meets(self, planned: PlannedProblem) -> bool:
        return self.only is None or planned.name in self.only


def plan_methods(
    config: Config, problems: Sequence[PlannedProblem], source: Source
) -> list[PlannedMethod]:
    methods: list[PlannedMethod] = []
    for index, entry in enumerate(config.methods):
        with source.blaming(key := f"methods[{index}]"):
            methods += _variants(entry, key, config, problems, source.folder)
    return methods


def _variants(
    entry: MethodEntry, key: str, config: Config, problems: Sequence[PlannedProblem], folder: Path
) -> Iterator[PlannedMethod]:
    only = _chosen_names(entry.problems, problems) if entry.problems else None
    pairs = list(
        dict.fromkeys(
            (q.problem.kind, q.problem.task) for q in problems if only is None or q.name in only
        )
    )
    choice = resolve(entry.method, folder, pairs)
    served = choice.pairs
    pairs = [pair for pair in pairs if pair in served] or served[:1]
    settings, thread_counts = entry.model_extra or {}, entry.threads or [config.threads]
    for point in points_of({**axes_of(settings), "threads": thread_counts, "check": entry.check}):
        threads, check = point.pop("threads"), point.pop("check")
        options = {**settings, **point}
        methods = _checked_methods(choice, pairs, options)
        if entry.label:
            label = qualified(entry.label, point)
        else:
            label = _default_label(choice.label, methods[pairs[0]], options)
        shows_threads = len(thread_counts) > 1 or (threads != config.threads and not entry.label)
        shows_check = len(entry.check) > 1 or (check is not Check.NONE and not entry.label)
        shown: dict[str, object] = {"threads": threads} if shows_threads else {}
        recorded = methods[pairs[0]].recorded_samples
        yield PlannedMethod(
            label=qualified(label, shown | ({"check": check.value} if shows_check else {})),
            key=key,
            given=entry.method,
            options=options,
            methods=methods,
            budgets=Budgets(samples=[recorded]) if recorded else entry.budget or config.budget,
            replicates=1 if recorded else entry.replicates or config.replicates,
            threads=threads,
            check=check,
            only=only,
        )


def _checked_methods(
    choice: Choice, pairs: Sequence[Pair], options: Mapping[str, Any]
) -> dict[Pair, Method]:
    methods = {}
    for pair in pairs:
        try:
            methods[pair] = choice.make(*pair, options)
        except InputError as error:
            message = f"for {described(*pair)}, {error}" if len(pairs) > 1 else str(error)
            for name in options:
                keys = get_close_matches(name, MethodEntry.model_fields, cutoff=0.8)
                if keys and repr(name) in message:
                    message += f" Is {name!r} meant as the key {keys[0]!r}?"
            raise InputError(message) from None
    return methods


def _default_label(label: str, method: Method, options: Mapping[str, Any]) -> str:
    # Numbers are shown as they were understood, and files as they were typed.
    understood = method.option_values()
    shown = {
        name: options[name] if isinstance(value, str) and "." in value else value
        for name, value in understood.items()
        if name in options
    }
    if isinstance(shown.get("run"), list):  # a command line, less its placeholders
        typed = (str(word) for word in options["run"] if not isinstance(word, Mapping))
        shown["run"] = " ".join(word for word in typed if not re.fullmatch(r"\{\w+\}", word))
    return qualified(label, shown)


def _chosen_names(patterns: Sequence[str], problems: Sequence[PlannedProblem]) -> frozenset[str]:
    names, chosen = [planned.name for planned in problems], set()
    for pattern in patterns:
        found = {pattern} if pattern in names else {n for n in names if fnmatchcase(n, pattern)}
        if not found:
            raise InputError(f"no problem is named {pattern!r}. {did_you_mean(pattern, names)}")
        chosen |= found
    return frozenset(chosen)
