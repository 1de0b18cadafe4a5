"""Print how often the gate raises a false alarm, and how often it catches a doubled error.

    python gate_rates.py [METHOD ...]

Real methods answer ten networks many times over, in studies that share no replicate. The
planted regression is a quarter of the samples, which doubles the error of independent draws.
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np

from harness.api.query import method_for
from harness.problems.load import load_problem
from harness.report.gate import gate_of
from harness.running.budget import Budget
from harness.running.driver import drive, trial_seed
from harness.running.method import Method
from harness.running.trial import Status, Trial
from harness.scoring.rows import ScoredProblem
from harness.scoring.study import StoredProblem, StoredRow, Study
from harness.scoring.tables import Scores, score
from harness.truth.finder import find_truth

NETWORKS = {
    "sprinkler": {"Sprinkler": "true", "WetGrass": "true"},
    "earthquake": {"JohnCalls": "True", "MaryCalls": "True"},
    "cancer": {"Xray": "positive"},
    "asia": {"dysp": "yes"},
    "survey": {"T": "train"},
    "sachs": {"Akt": "HIGH"},
    "child": {"Grunting": "yes"},
    "insurance": {"Age": "Senior"},
    "alarm": {"HRBP": "HIGH", "BP": "LOW"},
    "hepar2": {"fatigue": "present"},
}
METHODS = ("likelihood-weighting", "rejection", "gibbs")
SAMPLES, REPLICATES = 8000, 30
STUDIES, WORSE_STUDIES = 40, 20
RERUNS, PLANTINGS = 200, 100

type Drawn = tuple[list[Scores], list[ScoredProblem]]


def draw(network: str, names: Sequence[str]) -> Drawn:
    """Return one network's part of each fair study, and of each worse one."""
    problem = load_problem(network, evidence=NETWORKS[network])
    truth = find_truth(problem).truth
    methods = {name: method_for(problem, name, {}) for name in names}

    def trial(method: Method, samples: int, seed: int, replicate: int) -> Trial:
        budget = Budget(samples=samples)
        estimate = drive(
            method, problem, budget, trial_seed(seed, problem, method, budget, replicate)
        )
        return Trial(replicate=replicate, status=Status.OK, estimate=replace(estimate, trace=None))

    def scored(samples: int, seed: int) -> Scores:
        rows = [
            StoredRow(
                method=name,
                guarantee=method.guarantee,
                budget=Budget(samples=SAMPLES),
                key=name,
                replicates=REPLICATES,
                skip_reason=None,
            )
            for name, method in methods.items()
        ]
        stored = StoredProblem(
            outline=problem.outline(), truth=truth, no_truth_reason="", rows=rows
        )
        study = Study(
            name="rates",
            problems=[stored],
            load_trials=lambda row: [
                trial(methods[row.key], samples, seed, each) for each in range(REPLICATES)
            ],
            config_text="",
            manifest={},
        )
        return score(study)

    return (
        [scored(SAMPLES, seed) for seed in range(STUDIES)],
        [scored(SAMPLES // 4, STUDIES + seed).problems[0] for seed in range(WORSE_STUDIES)],
    )


def joined(parts: Sequence[Scores]) -> Scores:
    study = replace(parts[0].study, problems=[part.study.problems[0] for part in parts])
    return replace(parts[0], study=study, problems=[part.problems[0] for part in parts])


def planted(study: Scores, at: int, worse: ScoredProblem, method: str) -> Scores:
    """Return the study with one method's row on one network replaced."""
    problems = list(study.problems)
    rows = zip(problems[at].rows, worse.rows, strict=True)
    problems[at] = replace(worse, rows=[bad if bad.method == method else own for own, bad in rows])
    return replace(study, problems=problems)


def measure(drawn: Sequence[Drawn], names: Sequence[str]) -> None:
    rng = np.random.default_rng(0)
    studies = [joined(parts) for parts in zip(*(fair for fair, _ in drawn), strict=True)]
    pairs = rng.permutation(list(permutations(range(STUDIES), 2)))
    gates = [gate_of([studies[a], studies[b]], "ab") for a, b in pairs[:RERUNS]]
    print(f"{sum(not gate.passed for gate in gates)} false alarms in {RERUNS} reruns.")
    print(
        f"The median pass would have caught {np.median([g.detectable for g in gates]):.2f} times."
    )
    for at, (network, (fair, worse)) in enumerate(zip(NETWORKS, drawn, strict=True)):
        for place, method in enumerate(names):
            before, after = (
                np.mean([problem.rows[place].number("rmse") ** 2 for problem in group])
                for group in ([scores.problems[0] for scores in fair], worse)
            )
            caught = 0
            for turn, (a, b) in enumerate(pairs[:PLANTINGS]):
                new = planted(studies[b], at, worse[turn % WORSE_STUDIES], method)
                found = gate_of([studies[a], new], "ab", np.inf).regressions
                caught += any((c.problem, c.method) == (network, method) for c in found)
            grew = f"the error grew {np.sqrt(after / before):.2f} times"
            print(f"{network}, {method}: {grew}, caught {caught / PLANTINGS:.0%} of the time.")


if __name__ == "__main__":
    chosen = sys.argv[1:] or METHODS
    measure([draw(network, chosen) for network in NETWORKS], chosen)
