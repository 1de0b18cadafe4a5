"""Compare and verify approximate inference methods against exact answers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from harness.errors import Declined, HarnessError, ImpossibleEvidence, InputError, NoAnswer

if TYPE_CHECKING:
    from harness.api.answer import Answer
    from harness.api.case_answers import CaseAnswers
    from harness.api.check import FitCheck, check
    from harness.api.export import export
    from harness.api.fit import Fit, fit
    from harness.api.gates import fail_on, gate
    from harness.api.query import query
    from harness.api.show import show
    from harness.api.studies import Results, compare, run, write_report
    from harness.api.verify import verify
    from harness.estimate import Doubt, Estimate, Trace
    from harness.methods.users.answers import estimate_of
    from harness.methods.users.declaration import declare
    from harness.problems.problem import Problem
    from harness.problems.tasks import Kind
    from harness.report.failures import Failures
    from harness.report.gate import Gate
    from harness.running.budget import Budget
    from harness.running.method import ChainMethod, Guarantee, Method, Run, SingleCall, Trait

# Imported on first use, so that `harness --help` and each worker start quickly.
_EXPORTS = {
    "api.answer": ("Answer",),
    "api.case_answers": ("CaseAnswers",),
    "api.check": ("FitCheck", "check"),
    "api.export": ("export",),
    "api.fit": ("Fit", "fit"),
    "api.gates": ("fail_on", "gate"),
    "api.query": ("query",),
    "api.show": ("show",),
    "api.studies": ("Results", "compare", "run", "write_report"),
    "api.verify": ("verify",),
    "estimate": ("Doubt", "Estimate", "Trace"),
    "methods.users.answers": ("estimate_of",),
    "methods.users.declaration": ("declare",),
    "problems.problem": ("Problem",),
    "problems.tasks": ("Kind",),
    "report.failures": ("Failures",),
    "report.gate": ("Gate",),
    "running.budget": ("Budget",),
    "running.method": ("ChainMethod", "Guarantee", "Method", "Run", "SingleCall", "Trait"),
}

__all__ = [
    "Answer",
    "Budget",
    "CaseAnswers",
    "ChainMethod",
    "Declined",
    "Doubt",
    "Estimate",
    "Failures",
    "Fit",
    "FitCheck",
    "Gate",
    "Guarantee",
    "HarnessError",
    "ImpossibleEvidence",
    "InputError",
    "Kind",
    "Method",
    "NoAnswer",
    "Problem",
    "Results",
    "Run",
    "SingleCall",
    "Trace",
    "Trait",
    "check",
    "compare",
    "declare",
    "estimate_of",
    "export",
    "fail_on",
    "fit",
    "gate",
    "query",
    "run",
    "show",
    "verify",
    "write_report",
]


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"harness.{module}"), name)
    raise AttributeError(f"module 'harness' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
