"""Is a granted reference within its stated precision? Withhold exact answers, and count.

python configs/references.py [SECONDS] [SEED]
"""

import sys
from unittest.mock import patch

import numpy as np
from numpy.random import SeedSequence

from harness.checking.routes import as_on_a_wide_model
from harness.kernels.compiler import working_seconds
from harness.methods.discrete.exact import Exact
from harness.problems.load import load_problem
from harness.problems.problem import Problem
from harness.running.budget import Budget
from harness.running.driver import drive
from harness.running.method import Method
from harness.truth.wide import reference
from harness.truth.wide.structure import by_structure, may_have_structure

MEMORY = 2**31
PROBLEMS = [  # a model, its parameters, and its random evidence
    *(("spin-glass", {"size": 10, "field": 0.3, "coupling": j}, None) for j in (0.5, 1, 1.5, 6)),
    *(("potts", {"size": 6, "states": 4, "coupling": j}, None) for j in (1, 2, 5)),
    *(("dense-potts", {"size": 30, "states": 4, "coupling": j}, None) for j in (2, 3.5, 6, 15)),
    *(("dense-spins", {"size": 40, "coupling": j}, None) for j in (0.7, 1.5, 5)),
    ("planar-glass", {"size": 24, "coupling": 0.4}, None),
    *(("ldpc", {"size": 36, "noise": noise}, None) for noise in (0.03, 0.1)),
    *(("diagnosis", {}, {"positive": count, "negative": 5}) for count in (8, 18)),
    *(
        ("random-network", {"size": 100, "parents": 3, "width": 12, "concentration": c}, evidence)
        for c in (0.03, 0.2)
        for evidence in ({"variables": 30}, {"positive": 4})
    ),
    *((name, {}, {"positive": 8}) for name in ("alarm", "hepar2", "win95pts", "andes")),
]


def main(seconds: float = 4, seed: float = 0) -> None:
    named = reference.named_method
    for name, parameters, evidence in PROBLEMS:
        seeded = parameters | {"seed": int(seed)} if parameters or name == "diagnosis" else None
        problem = load_problem(name, parameters=seeded, random_evidence=evidence, seed=int(seed))
        true = may_have_structure(problem) and by_structure(problem, 60, MEMORY).truth
        true = true or drive(Exact(), problem, Budget(seconds=60), SeedSequence(0))

        def narrowed(method: str, problem: Problem = problem) -> Method:
            return as_on_a_wide_model(named(method), problem)

        started = working_seconds()
        with patch.object(reference, "named_method", narrowed):
            truth, reason, (lower, upper) = reference.seek_reference(problem, seconds, MEMORY)
        print(f"{name} {parameters} {evidence or ''} in {working_seconds() - started:.1f} s")
        if truth:
            error = np.nanmax(np.abs(truth.values - true.values))
            log_error = abs(truth.log_evidence - true.log_evidence)
            holds = error <= truth.precision and log_error <= truth.log_evidence_precision
            print(
                f"  {'right' if holds else 'WRONG'}: off by {error:.2g} of {truth.precision:.2g}, "
                f"and in ln Z by {log_error:.2g} of {truth.log_evidence_precision:.2g}"
                f" ({truth.route})"
            )
        else:
            holds = lower - 1e-6 <= true.log_evidence <= upper + 1e-6
            print(f"  {'none' if holds else 'WRONG BOUNDS'}: {reason}")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
