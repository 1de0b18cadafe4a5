"""A method walks all that it is handed, and must find nothing of the truth."""

import gc
import json
from pathlib import Path, PurePath
from types import FunctionType, ModuleType

import numpy as np
import pytest
from scipy import stats

import harness
from harness.estimate import Estimate
from harness.problems.continuous.summaries import CDF_LEVELS
from harness.problems.load import load_problem
from harness.problems.tasks import PAIRS, TASKS, Kind
from harness.running.method import Guarantee, Method, SingleCall
from harness.truth.blinding import blinded
from harness.truth.finder import find_truth
from harness.verification.battery import battery
from tests.real_support import solved

CHAIN = "MARKOV 2  2 2  1  2 0 1  4 1.7 0.3 0.9 2.9"
PROBLEMS = [
    {"model": "sprinkler", "evidence": {"WetGrass": "true"}},
    {"model": "denoising", "task": "map", "size": 3},
    {"model": "clutter"},
    {"model": "clutter", "task": "map", "name": "mode"},
    {"model": "stochastic-volatility", "steps": 4},
    {"model": "potts", "task": "learning", "size": 2, "rows": 30},
]


def reachable(*roots):
    """Return the real numbers, and the kinds of object, that references lead to."""
    numbers, kinds, seen, waiting = [], set(), {}, list(roots)
    while waiting:
        if id(item := waiting.pop()) in seen or isinstance(item, type | ModuleType):
            continue
        seen[id(item)] = item
        is_file = isinstance(item, PurePath | str) and str(item).endswith("/chain.uai")
        kinds.add("Path" if is_file else type(item).__name__)
        if isinstance(item, float | np.floating | np.ndarray):
            numbers += np.ravel(item).tolist() if np.asarray(item).dtype.kind == "f" else []
            waiting.append(getattr(item, "base", None))
        elif isinstance(item, FunctionType):  # its globals are the whole program
            waiting += [item.__closure__, item.__defaults__]
        else:
            waiting += gc.get_referents(item)
    return numbers, sorted(kinds)


class Spy(Method):
    """Writes down what it can reach, whenever it is called."""

    name = "spy"
    guarantee = Guarantee.APPROXIMATE
    kinds = tuple(Kind)
    tasks = tuple(TASKS)

    log: str
    alias: int = 0

    def _note(self, call, problem, *more):
        found = reachable(problem, problem.outline(), getattr(problem, "summaries", None), *more)
        data = problem.digest if problem.kind is Kind.DATA else None
        with Path(self.log).open("a") as file:
            print(json.dumps([call, [problem.kind, problem.task.name], data, *found]), file=file)

    def declines(self, problem):
        self._note("declines", problem)

    def prepare(self, problem):
        self._note("prepare", problem)

    def start(self, problem, budget, seed):
        self._note("start", problem, budget, seed)
        return SingleCall(lambda: Estimate(log_evidence=0.0))


def secrets_of(problem, truth):
    """Return the true numbers that no model could hold by chance."""
    found = [truth.log_evidence, truth.map_log_value]
    found += [] if truth.values is None else list(truth.values)
    if truth.cdf_knots is not None:
        owners, values, scores = truth.cdf_knots
        for variable in np.unique(owners):
            own = owners == variable
            found += list(np.interp(stats.norm.ppf(CDF_LEVELS), scores[own], values[own]))
    if problem.kind is Kind.DATA:
        found += list(problem.model.factors.log_table)
    found = np.array(found, float)
    return found[np.abs(found - found.round(2)) > 1e-4]


def leaks(numbers, secrets):
    return secrets[np.isclose(secrets[:, None], numbers, rtol=2e-6, atol=0).any(axis=1)].tolist()


def assert_blind(log, truths):
    calls = [json.loads(line) for line in log.read_text().splitlines()]
    for problem, truth in truths:
        own = [call for call in calls if call[1] == [problem.kind, problem.task.name]]
        assert {call[0] for call in own} == {"declines", "prepare", "start"}
        assert not {"Truth", "KnownModel", "Path"} & {kind for call in own for kind in call[4]}
        numbers = np.unique([number for call in own for number in call[3]])
        assert not leaks(numbers, secrets_of(problem, truth)), problem.name
    return calls


def test_the_walk_finds_a_truth_that_is_planted():
    known = load_problem("potts", task="learning", parameters={"size": 2})
    assert leaks(reachable(known)[0], secrets_of(known, find_truth(known).truth))
    problem, truth = solved(load_problem("beta-bernoulli"))
    quantile = problem.model.posterior().ppf(0.25)
    vars(problem)["planted"] = lambda: quantile
    assert leaks(reachable(problem)[0], secrets_of(problem, truth))


def test_a_study_hands_a_method_nothing_of_the_truth(tmp_path):
    (model := tmp_path / "chain.uai").write_text(CHAIN)
    (tmp_path / "chain.uai.PR").write_text(f"PR {np.log10(5.8):.6f}")
    log, entries = tmp_path / "log", [*PROBLEMS, {"model": str(model)}]
    methods = [{"method": Spy, "log": str(log), "alias": {"grid": [0, 1]}}]
    study = {"replicates": 2, "budget": {"samples": 10}, "problems": entries, "methods": methods}
    scored = harness.run(study, out=tmp_path / "out", jobs=1, progress=False).scores.problems
    assert "the published solution agrees" in scored[-1].truth.origin
    truths = []
    for entry, each in zip(entries, scored, strict=True):
        question = {key: entry[key] for key in ("task", "evidence") if key in entry}
        parameters = {key: entry[key] for key in ("size", "steps", "rows") if key in entry}
        truths.append((load_problem(entry["model"], parameters=parameters, **question), each.truth))
    calls = assert_blind(log, truths)
    # Both methods met each replicate's data, and the two replicates' data differ.
    assert len({data for call, _, data, *_ in calls if data and call == "start"}) == 2


def test_verify_hands_a_method_nothing_of_the_truth(tmp_path):
    harness.verify(Spy(log=str(log := tmp_path / "log")))
    # Of each kind the first, since some later Gaussians are defined by their means.
    cases = [battery(*pair)[0] for pair in PAIRS]
    assert_blind(log, [(case.problem, case.truth) for case in cases])


@pytest.mark.parametrize("model", ["linear-gaussian", "growth", "stochastic-volatility"])
def test_a_simulated_series_keeps_only_its_observations(model):
    short, long = (blinded(load_problem(model, parameters={"steps": n})) for n in (10, 110))
    assert len(set(reachable(long)[0])) - len(set(reachable(short)[0])) == 100


def test_a_picture_is_the_noisy_one_that_the_model_is_given():
    model = load_problem("denoising", task="map", parameters={"size": 8}).model
    fields = [model.factors.log_table_of(pixel) for pixel in range(64)]
    assert (np.argmax(fields, axis=1) == model.picture.ravel()).all()
