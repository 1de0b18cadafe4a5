"""Each test needs a process that has compiled nothing."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import harness

ROOT = Path(__file__).parents[2]
AGAINST_BRUTE_FORCE = """
import json
import numpy as np
from harness.kernels import interpreter
from harness.methods.discrete.exact import Exact
from harness.problems.tasks import MAP, MARGINAL_MAP
from harness.methods.discrete.decoding.auto import AutoDecoding
from tests.methods.discrete.decoding.test_explanations import assert_best, seeded
from tests.support import answer, brute_force, enumerate_model, random_problem
import harness

interpreter._interpreter.seconds_left = 1e6
for seed in range(150):
    shape = {"directed": seed % 2 == 0, "zeros": 0.3 * (seed % 3 == 0), "soft": seed % 5 == 0}
    problem = random_problem(seed, size=3 + seed % 6, **shape)
    found = interpreter.promptly(lambda: answer(Exact(), problem, seconds=100))
    values, log_evidence = brute_force(problem)
    assert np.allclose(found.values, values, 0, 1e-12), seed
    assert abs(found.log_evidence - log_evidence) < 1e-12, seed
    problem = random_problem(seed, size=3 + seed % 6, task=MAP, **shape)
    found = interpreter.promptly(lambda: answer(Exact(), problem, seconds=100))
    assert abs(found.map_log_value - enumerate_model(problem)[1].max()) < 1e-12, seed
for seed in range(30):
    problem = seeded(seed, (MAP, MARGINAL_MAP)[seed % 4 > 1], top=1 + 4 * (seed % 3))
    found = interpreter.promptly(lambda: answer(AutoDecoding(), problem, seconds=100))
    assert_best(problem, found)
print(json.dumps([harness.query(**question).to_dict() for question in QUESTIONS]))
"""
QUESTIONS = [
    {"model": "alarm", "evidence": {"BP": "LOW"}},
    {"model": "hepar2", "evidence": {"fatigue": "present"}},
    {"model": "ising", "parameters": {"size": 6, "coupling": 200}},  # too large for plain products
]


def run_cold(script, cache):
    environment = os.environ | {"HARNESS_CACHE": str(cache), "PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


def test_small_exact_answers_compile_nothing_and_are_the_same(tmp_path):
    answers = run_cold(f"QUESTIONS = {QUESTIONS}\n{AGAINST_BRUTE_FORCE}", tmp_path)
    assert list(tmp_path.rglob("*.nbi")) == []
    for question, interpreted in zip(QUESTIONS, answers, strict=True):
        compiled = harness.query(**question).to_dict()
        assert interpreted["exact"]
        assert interpreted["details"] == compiled["details"]
        assert interpreted["log_evidence"] == pytest.approx(compiled["log_evidence"], rel=1e-12)
        for variable, states in compiled["marginals"].items():
            assert interpreted["marginals"][variable] == pytest.approx(states, abs=1e-12)


def test_work_that_takes_too_long_is_compiled_and_started_again(tmp_path):
    script = """
import json
import numpy as np
from harness.kernels import interpreter
from harness.kernels.search.constraints import possible_states
from harness.problems.load import load_problem

graph, starts = load_problem("asia", evidence={"either": "no"}).graph, []
interpreter._interpreter.seconds_left = 1e-12
found = interpreter.promptly(lambda: (starts.append(1), possible_states(graph))[1])
print(json.dumps([len(starts), int(np.count_nonzero(~found))]))
"""
    assert run_cold(script, tmp_path) == [2, 2]  # neither tub nor lung can be yes
    assert list(tmp_path.rglob("*.nbi"))
