"""What a study says of itself: the config that repeats it, and its manifest."""

import platform
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import yaml

from harness.checking.second_opinion import Check
from harness.experiment.config.method_entries import PlannedMethod
from harness.experiment.config.paths import rebased_method, rebased_option
from harness.experiment.config.plan import Plan
from harness.experiment.config.problem_entries import PlannedProblem
from harness.experiment.config.schema import Config
from harness.experiment.environment import processor, software
from harness.experiment.execution.truths import Sought
from harness.experiment.storage.records import Contents
from harness.problems.digest import digest_of
from harness.problems.discrete.model import DiscreteModel
from harness.running.threads import cores
from harness.scoring.study import StoredProblem, StoredRow
from harness.truth.finding import Finding

MANIFEST_FORMAT = 1


def describe(plan: Plan, sought: Sequence[Sought], folder: Path, config_file: str) -> Contents:
    findings = [each.finding for each in sought]
    rows = defaultdict(list)
    for row in plan.rows:
        rows[row.name].append(
            StoredRow(
                method=row.label,
                guarantee=row.method.guarantee,
                budget=row.budget,
                key=row.key,
                replicates=row.trials,
                skip_reason=row.skip_reason,
                built_in="" if row.method.sources else row.method.name,
            )
        )
    problems = tuple(
        StoredProblem(
            outline=replace((planned.cases or planned.problem).outline(), name=planned.name),
            truth=each.finding.truth,
            no_truth_reason=each.finding.reason,
            rows=tuple(rows[planned.name]),
            cases=each.cases,
            bounds=each.finding.bounds,
        )
        for planned, each in zip(plan.problems, sought, strict=True)
    )
    text = config_text(plan, folder)
    return Contents(
        name=plan.name,
        config_text=text,
        manifest=_manifest(plan, findings) | {"config_hash": digest_of(text)},
        tolerance=plan.config.tolerance,
        relative_tolerance=plan.config.relative_tolerance,
        problems=problems,
        config_file=config_file,
    )


def _manifest(plan: Plan, findings: Sequence[Finding]) -> dict[str, Any]:
    return {
        "format": MANIFEST_FORMAT,
        "name": plan.name,
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": software(with_peers=True) | {"python": platform.python_version()},
        "hardware": {
            "processor": processor(),
            "cores": cores(),
            "memory_bytes": psutil.virtual_memory().total,
            "system": f"{platform.system()} {platform.machine()}",
        },
        "problems": [
            {
                "name": planned.name,
                **_model_hashes(planned),
                "problem_hash": (planned.cases or planned.problem).digest,
                "truth": finding.truth.origin if finding.truth else None,
                "no_truth_reason": None if finding.truth else finding.reason,
            }
            for planned, finding in zip(plan.problems, findings, strict=True)
        ],
    }


def _model_hashes(planned: PlannedProblem) -> dict[str, str]:
    model = getattr(planned.problem, "model", planned.problem)
    hashes = {"model_hash": getattr(model, "digest", planned.problem.digest)}
    if isinstance(model, DiscreteModel):
        hashes["unrounded_model_hash"] = model.unrounded_digest
    return hashes


def config_text(plan: Plan, folder: Path) -> str:
    """Return the config with grids and globs multiplied out, to be read from `folder`."""

    def moved(entry: Mapping[str, Any]) -> dict[str, Any]:
        return {
            key: value
            if key in ("name", "label")
            else rebased_option(key, value, plan.source.folder, folder)
            for key, value in entry.items()
        }

    def method_entry(planned: PlannedMethod) -> dict[str, Any]:
        """A default is no path of the config's, even if a file has its name."""
        entry = _method_entry(planned, config)
        given = moved({name: entry[name] for name in planned.options})
        return (
            entry | given | {"method": rebased_method(entry["method"], plan.source.folder, folder)}
        )

    config = plan.config
    time_limits = {row.time_limit for row in plan.rows}
    document = config.model_dump(exclude={"problems", "methods"}, exclude_none=True)
    document["limits"]["memory"] = _size_text(config.limits.memory)
    if len(time_limits) == 1:
        document["limits"]["seconds"] = time_limits.pop()
    document["problems"] = [moved({"name": q.name, **q.entry}) for q in plan.problems]
    document["methods"] = list(map(method_entry, plan.methods))
    return yaml.safe_dump(
        _plain({"name": plan.name} | document),
        sort_keys=False,
        allow_unicode=True,
        default_flow_style=None,
        width=100,
    )


def _size_text(size: int) -> str:
    units = {"GiB": 2**30, "GB": 10**9, "MiB": 2**20, "MB": 10**6, "B": 1}
    return next(f"{size // unit}{name}" for name, unit in units.items() if size % unit == 0)


def _method_entry(planned: PlannedMethod, config: Config) -> dict[str, Any]:
    """What a method shares with the study is written once, so that one edit changes it."""
    entry = {"method": planned.given, "label": planned.label}
    if planned.budgets != config.budget:
        entry["budget"] = planned.budgets.model_dump(exclude_none=True)
    if planned.replicates != config.replicates:
        entry["replicates"] = planned.replicates
    if planned.threads != config.threads:
        entry["threads"] = planned.threads
    if planned.check is not Check.NONE:
        entry["check"] = planned.check is Check.ANY or planned.check.value
    if planned.only:
        entry["problems"] = sorted(planned.only)
    # One name can be a different algorithm for each kind and task, with defaults of its own.
    first, *others = (method.option_values() for method in planned.methods.values())
    shared = {
        name: value
        for name, value in first.items()
        if all(name in other and other[name] == value for other in others)
    }
    return entry | shared | {k: v for k, v in planned.options.items() if k not in shared}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, str | Path):
        return str(value)
    if value is None or isinstance(value, int | float):
        return value
    return f"<Python object {getattr(value, '__name__', type(value).__name__)}>"
