"""Compare and verify approximate inference methods against exact answers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from harness.errors import Declined, HarnessError, ImpossibleEvidence, InputError, NoAnswer

if TYPE_CHECKING:
    from harness.api.answer import Answer
    from harness.api.fit import Fit, fit
    from harness.api.query import query
    from harness.api.studies import Results, compare, run, write_report
    from harness.api.verify import verify

# Imported on first use, so that `harness --help` and each worker start quickly.
_HOMES = {
    "Answer": "answer",
    "Fit": "fit",
    "fit": "fit",
    "query": "query",
    "Results": "studies",
    "compare": "studies",
    "run": "studies",
    "write_report": "studies",
    "verify": "verify",
}

__all__ = [
    "Answer",
    "Declined",
    "Fit",
    "HarnessError",
    "ImpossibleEvidence",
    "InputError",
    "NoAnswer",
    "Results",
    "compare",
    "fit",
    "query",
    "run",
    "verify",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    return getattr(import_module(f"harness.api.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
