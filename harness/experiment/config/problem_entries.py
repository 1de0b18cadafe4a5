"""A config's problem entries, multiplied out, loaded and given names that differ."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.estimate import Truth
from harness.experiment.config.cases import Cases, plan_cases
from harness.experiment.config.grids import MAX_GRID_POINTS, axes_of, points_of, qualified
from harness.experiment.config.paths import matching, with_variables
from harness.experiment.config.schema import Config, ProblemEntry, Simulation, Source
from harness.problems.catalog import Entry, find_entry
from harness.problems.formats.text import typed_path
from harness.problems.load import load_problem
from harness.problems.problem import Problem
from harness.truth.real.published import from_summaries


@dataclass(frozen=True, eq=False)
class PlannedProblem:
    name: str
    problem: Problem
    key: str  # its entry's place in the config
    entry: Mapping[str, Any]  # an entry that gives this one problem
    truth: Truth | None = None  # from the entry's file of reference summaries
    cases: Cases | None = None  # if given, the trials are on these, and not on `problem`

    @cached_property
    def example(self) -> Problem:
        """What a method is asked whether it can answer."""
        return self.cases.problem(0) if self.cases else self.problem

    @property
    def seeks_truth(self) -> bool:
        return self.entry.get("truth") != "none"

    @property
    def is_public(self) -> bool:
        """Tell whether its model is the catalog's, with no list of a user's data."""
        if not (found := _in_catalog(self.entry["model"])):
            return False
        defaults = found.parameters.items()
        given = [self.entry[name] for name, d in defaults if self.entry.get(name, d) is not d]
        return all(isinstance(value, str | int | float) for value in given)


@dataclass(frozen=True)
class _Variant:
    key: str
    name: str | None
    is_globbed: bool
    varied: Mapping[str, Any]  # what sets it apart from the others of its entry
    arguments: Mapping[str, Any]
    parameters: Mapping[str, Any]
    entry: Mapping[str, Any]
    cases: object


def count_problems(config: Config, source: Source) -> int:
    """Count the problems without loading any."""
    return len(_all_variants(config, source))


def plan_problems(config: Config, source: Source) -> list[PlannedProblem]:
    variants, problems = _all_variants(config, source), []
    for variant in variants:
        with source.blaming(variant.key):
            problems.append(_loaded(variant, source.folder))
    return _named_apart(problems, variants, source)


def _all_variants(config: Config, source: Source) -> list[_Variant]:
    variants: list[_Variant] = []
    for index, entry in enumerate(config.problems):
        with source.blaming(key := f"problems[{index}]"):
            variants += _variants(entry, key, config.seed, source.folder)
            if len(variants) > MAX_GRID_POINTS:
                raise InputError(f"a study can have at most {MAX_GRID_POINTS:,} problems.")
    return variants


def _variants(entry: ProblemEntry, key: str, seed: int, folder: Path) -> Iterator[_Variant]:
    parameters = entry.model_extra or {}
    is_path = isinstance(entry.model, str | Path)
    files = matching(str(entry.model), folder) if is_path else None
    models = files or [with_variables(str(entry.model)) if is_path else entry.model]
    defaults, observed = _defaults(entry.model), entry.random_evidence or {}
    axes: dict[str, list[Any]] = {"model": list(models), "seed": entry.seed or [seed]}
    reference = {"reference": entry.reference and with_variables(str(entry.reference))}
    if entry.reference and (entry.cases is not None or entry.truth == "none"):
        raise InputError("`reference` is the truth of one problem. Leave out `cases` and `truth`.")
    cases = with_variables(str(entry.cases)) if isinstance(entry.cases, str | Path) else entry.cases
    judging = {
        "cases": cases.model_dump(exclude_none=True) if isinstance(cases, Simulation) else cases,
        "truth": None if entry.truth == "auto" else entry.truth,
        "replicates": entry.replicates,
    }
    axes |= observed | axes_of(parameters)
    for point in points_of(axes):
        arguments = {
            "model": point["model"],
            "evidence": entry.evidence,
            "evidence_file": entry.evidence_file and with_variables(str(entry.evidence_file)),
            "random_evidence": {kind: point[kind] for kind in observed} or None,
            "task": entry.task,
            "variables": entry.variables,
            "expectations": entry.expectations,
            "top": entry.top,
            "seed": point["seed"],
        }
        varied = {name: point[name] for name in axes if name != "model" and len(axes[name]) > 1}
        chosen = {name: point.get(name, setting) for name, setting in parameters.items()}
        if entry.seed and "seed" in defaults:
            chosen["seed"] = point["seed"]
        # A seed is written only if given: the study's seed draws evidence, but no model.
        filled = {
            name: value
            for name, value in (arguments | reference | judging | defaults | chosen).items()
            if value is not None and (name != "seed" or entry.seed)
        }
        is_globbed = files is not None
        yield _Variant(key, entry.name, is_globbed, varied, arguments, chosen, filled, cases)


def _defaults(model: object) -> dict[str, Any]:
    """Return the parameters of a model in the catalog."""
    return found.parameters if (found := _in_catalog(model)) else {}


def _in_catalog(model: object) -> Entry | None:
    return find_entry(model) if isinstance(model, str) and not Path(model).suffix else None


def _loaded(variant: _Variant, folder: Path) -> PlannedProblem:
    try:
        problem = load_problem(
            **variant.arguments,
            name=None if variant.is_globbed else variant.name,
            parameters=variant.parameters or None,
            folder=folder,
        )
    except InputError as error:
        for name in variant.parameters:
            if name in str(error) and (keys := get_close_matches(name, ProblemEntry.model_fields)):
                raise InputError(f"{error} Is {name!r} meant as the key {keys[0]!r}?") from None
        raise
    name = variant.name or problem.name
    if variant.is_globbed and variant.name:
        name = f"{variant.name}/{problem.name}"
    unshown = {key: value for key, value in variant.varied.items() if f"{key}=" not in name}
    reference = variant.entry.get("reference")
    truth = from_summaries(problem, folder / typed_path(reference)) if reference else None
    cases = None
    if variant.cases is not None:
        cases = plan_cases(problem, variant.cases, variant.arguments["seed"], folder)
    name = qualified(name, unshown)
    return PlannedProblem(name, problem, variant.key, variant.entry, truth, cases)


def _named_apart(
    problems: Sequence[PlannedProblem], variants: Sequence[_Variant], source: Source
) -> list[PlannedProblem]:
    """Number the problems that would share a name, unless the user chose that name."""
    taken, uses = {planned.name for planned in problems}, Counter[str]()
    named = []
    for planned, variant in zip(problems, variants, strict=True):
        name = planned.name
        uses[planned.name] += 1
        if uses[planned.name] > 1:
            if variant.name and not variant.is_globbed:
                with source.blaming(variant.key):
                    raise InputError(f"two problems are named {name!r}. Give each its own name.")
            while (name := f"{planned.name} #{uses[planned.name]}") in taken:
                uses[planned.name] += 1
        named.append(replace(planned, name=name))
    return named
