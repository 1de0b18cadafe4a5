"""Results as bytes: a line of JSON, then arrays in NumPy's own format.

Nothing is pickled, so a record that a colleague sends can hold data only.
"""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from enum import Enum
from io import BytesIO
from itertools import zip_longest
from typing import Any

import numpy as np

from harness.estimate import Doubt, Estimate, Explanation, Floats, Quantities, Series, Trace, Truth
from harness.problems.problem import Outline
from harness.problems.tasks import TASKS, Kind
from harness.problems.user_code.objects import FileHashes
from harness.running.budget import Budget
from harness.running.method import Guarantee
from harness.running.trial import Status, Trial
from harness.scoring.study import StoredCases, StoredProblem, StoredRow


@dataclass(frozen=True, eq=False, kw_only=True)
class Contents:
    """Which of a store's trials make up the study as it was last run."""

    name: str
    config_text: str
    manifest: Mapping[str, Any]
    tolerance: float | None
    problems: tuple[StoredProblem, ...]
    config_file: str = ""  # relative to the study's folder; empty if there was none
    relative_tolerance: float | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class KnownTruth:
    """A truth as numbers, with what shows whether users' code still has that truth."""

    truth: Truth
    files: tuple[FileHashes, ...] = ()  # that each of the problem's sources read
    density: str = ""  # a hash of the model's density, where the truth has its mass
    reached: Floats | None = None  # (V, n) values at which trials found mass that it lacks


UNREADABLE = (zlib.error, ValueError, KeyError, TypeError, MemoryError)  # from a damaged record


# The first release wrote an outline's kind and task as one word, its "job".
_JOBS = {
    "marginals": (Kind.NETWORK, "marginals"),
    "map": (Kind.NETWORK, "map"),
    "continuous": (Kind.DENSITY, "marginals"),
    "mode": (Kind.DENSITY, "map"),
    "sequential": (Kind.TIME_SERIES, "marginals"),
    "learning": (Kind.DATA, "learning"),
}
# These tags and the types' field names are the stored format. A new field needs a default.
_TYPES: dict[str, Any] = {
    "budget": Budget,
    "cases": StoredCases,
    "contents": Contents,
    "estimate": Estimate,
    "explanation": Explanation,
    "guarantee": Guarantee,
    "kind": Kind,
    "known": KnownTruth,
    "outline": Outline,
    "problem": StoredProblem,
    "quantities": Quantities,
    "row": StoredRow,
    "series": Series,
    "status": Status,
    "trace": Trace,
    "trial": Trial,
    "truth": Truth,
}
_TAGS = {kind: tag for tag, kind in _TYPES.items()}


def packed(record: object) -> bytes:
    return zlib.compress(encode(record), level=1)


def unpacked(content: bytes) -> Any:
    return decode(zlib.decompress(content))


def _stored(tag: str, items: dict[str, Any]) -> dict[str, Any]:
    if tag == "outline":
        items["task"] = items["task"].name
    if tag == "estimate":
        items["doubt_codes"] = [doubt.code for doubt in items["doubts"]]
    return items


def _restored(tag: str, items: dict[str, Any]) -> dict[str, Any]:
    if tag == "outline":
        kind, task = items.get("job") or (items["kind"], items["task"])
        items["kind"], items["task"] = kind, TASKS[task]
    if tag == "estimate":
        pairs = zip_longest(items.get("doubt_codes", ()), items["doubts"], fillvalue="")
        items["doubts"] = tuple(Doubt(code, text) for code, text in pairs)
    return items


def encode(record: object) -> bytes:
    arrays = BytesIO()

    def plain(value: Any) -> Any:
        if tag := _TAGS.get(type(value)):
            if isinstance(value, Enum):
                return {tag: value.value}
            items = {part.name: getattr(value, part.name) for part in fields(value)}
            return {tag: {name: plain(item) for name, item in _stored(tag, items).items()}}
        if isinstance(value, np.ndarray):
            start = arrays.tell()
            np.save(arrays, value, allow_pickle=False)
            return {"array": start}
        if isinstance(value, Mapping):
            return {"mapping": {str(key): plain(item) for key, item in value.items()}}
        if isinstance(value, tuple):
            return {"tuple": [plain(item) for item in value]}
        if isinstance(value, list):
            return [plain(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    return json.dumps(plain(record)).encode() + b"\n" + arrays.getvalue()


def decode(content: bytes) -> Any:
    line, _, rest = content.partition(b"\n")
    arrays = BytesIO(rest)

    def rebuilt(value: Any) -> Any:
        if isinstance(value, list):
            return [rebuilt(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((tag, inner),) = value.items()
        if tag == "array":
            arrays.seek(inner)
            return np.lib.format.read_array(arrays, allow_pickle=False)
        if tag == "job":
            return _JOBS[inner]
        if tag == "tuple":
            return tuple(rebuilt(inner))
        if not isinstance(inner, dict):
            return _TYPES[tag](inner)
        items = {key: rebuilt(item) for key, item in inner.items()}
        if tag == "mapping":
            return items
        items = _restored(tag, items)
        known = {part.name for part in fields(_TYPES[tag])}
        return _TYPES[tag](**{name: item for name, item in items.items() if name in known})

    return rebuilt(json.loads(line))
