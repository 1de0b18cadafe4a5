"""Small problems, each built to expose one kind of fault, smallest first."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from harness.estimate import Floats
from harness.problems.continuous.networks import Conditional, linear_network
from harness.problems.continuous.posteriors import BetaBernoulli
from harness.problems.discrete.model import DiscreteModel, bayesian_network, markov_network
from harness.problems.discrete.problem import pose
from harness.problems.load import load_problem
from harness.problems.tasks import JOINT, MAP, MARGINAL_MAP, MARGINALS, Kind, Task
from harness.verification.cases import Case, Role, case_of
from harness.verification.explanations import further_problems

# A variable's states, its parents, and a row for each state of those, last parent fastest.
type Node = tuple[str, str, Sequence[Any]]

TINY = 1e-60  # below any single-precision number, though its square is a double
RUNGS = 48  # of the ladder, which so ends below them too


def _binary(*firsts: float) -> list[list[float]]:
    return [[first, 1 - first] for first in firsts]


def _numbered(prefix: str, count: int) -> str:
    return " ".join(f"{prefix}{number}" for number in range(1, count + 1))


def _jagged(rows: int, states: int, last: float = 1) -> Sequence[Any]:
    """Neighbouring states differ, so a slip shows, but there is no slope for a chain to climb."""
    table = np.random.default_rng(rows).uniform(0.4, 1.6, (rows, states))
    table *= np.resize([1, 2.5, 1.5], states)
    table[:, -1] *= last
    return list(table / table.sum(1, keepdims=True))


NETWORKS: Mapping[str, tuple[str, Mapping[str, str], Mapping[str, Node]]] = {
    "leaf": (
        "evidence on a leaf overturns the prior",
        {"Test": "positive"},
        {
            "Illness": ("none mild grave", "", [0.75, 0.15, 0.1]),
            "Test": ("negative positive", "Illness", _binary(0.99, 0.4, 0.05)),
        },
    ),
    "prior": (
        "no evidence",
        {},
        {
            "A": ("yes no", "", [0.35, 0.65]),
            "B": ("low mid high", "A", [[0.6, 0.37, 0.03], [0.15, 0.3, 0.55]]),
        },
    ),
    "explaining-away": (
        "two causes of one observed effect",
        {"Alarm": "on"},
        {
            "Burglar": ("yes no", "", [0.25, 0.75]),
            "Quake": ("no yes", "", [0.65, 0.35]),
            "Alarm": ("on off", "Burglar Quake", _binary(0.85, 0.95, 0.1, 0.55)),
        },
    ),
    "ruled-out": (
        "the evidence rules out a joint state",
        {"Wet": "yes"},
        {
            "Rain": ("yes no", "", [0.4, 0.6]),
            "Hose": ("yes no", "", [0.5, 0.5]),
            "Wet": ("no yes", "Rain Hose", _binary(0.02, 0.2, 0.4, 1.0)),
        },
    ),
    "root": (
        "evidence on a root and in the middle of a chain",
        {"A": "off", "C": "on"},
        {
            "A": ("on off", "", [0.6, 0.4]),
            "B": ("on off", "A", _binary(0.85, 0.3)),
            "C": ("off on", "B", _binary(0.2, 0.65)),
            "D": ("on off", "C", _binary(0.1, 0.75)),
        },
    ),
    "parents": (
        "asymmetric tables of several parents, declared out of order",
        {"E": "1"},
        {
            "E": ("1 0", "D A", _binary(0.8, 0.45, 0.15, 0.6)),
            "D": ("1 0", "C A B", _binary(0.85, 0.3, 0.6, 0.2, 0.45, 0.75, 0.15, 0.5)),
            "B": ("0 1", "A", _binary(0.7, 0.35)),
            "C": ("1 0", "", [0.3, 0.7]),
            "A": ("0 1", "", [0.6, 0.4]),
        },
    ),
    "states": (
        "unequal numbers of states, and two observed leaves",
        {"Y": "c", "Z": "up"},
        {
            "X": (
                "d c b a",
                "W",
                [[0.1, 0.2, 0.3, 0.4], [0.45, 0.3, 0.15, 0.1], [0.25, 0.1, 0.5, 0.15]],
            ),
            "Z": ("down up", "W", _binary(0.15, 0.7, 0.45)),
            "W": ("b a c", "", [0.2, 0.5, 0.3]),
            "Y": (
                "a b c",
                "X",
                [[0.5, 0.3, 0.2], [0.1, 0.1, 0.8], [0.3, 0.2, 0.5], [0.05, 0.3, 0.65]],
            ),
        },
    ),
    "zeros": (
        "zeros at the start, middle and end of rows",
        {"C": "yes"},
        {
            "A": ("x y z", "", [0.3, 0.45, 0.25]),
            "B": ("x y z", "A", [[0.0, 0.6, 0.4], [0.5, 0.0, 0.5], [0.35, 0.65, 0.0]]),
            "C": ("yes no", "B", _binary(0.3, 0.8, 0.55)),
        },
    ),
    "many-states": (
        "variables of 6 and 20 states",
        {"C": "c20"},
        {
            "A": (_numbered("a", 6), "", _jagged(1, 6)[0]),
            "B": (_numbered("b", 20), "A", _jagged(6, 20)),
            # The observed state is likely, so that rejection keeps enough draws.
            "C": (_numbered("c", 20), "B", _jagged(20, 20, last=20)),
        },
    ),
    "rare": (
        "evidence of probability 0.0004",
        {"C": "seen"},
        {
            "A": ("yes no", "", [0.3, 0.7]),
            "B": ("yes no", "A", _binary(0.75, 0.3)),
            "C": ("seen unseen", "B", _binary(0.0008, 0.0001)),
        },
    ),
    "trap": (
        "a deterministic table",
        {"D": "yes"},
        {
            "A": ("yes no", "", [0.3, 0.7]),
            "B": ("yes no", "", [0.4, 0.6]),
            "Either": ("yes no", "A B", _binary(1, 1, 1, 0)),
            "D": ("yes no", "Either", _binary(0.8, 0.3)),
        },
    ),
    "noisy-or": (
        "noisy-OR findings that share their causes",
        {"Fever": "yes", "Cough": "yes"},
        {
            "Flu": ("yes no", "", [0.2, 0.8]),
            "Cold": ("no yes", "", [0.7, 0.3]),
            "Fever": ("yes no", "Flu Cold", _binary(0.84, 0.92, 0.2, 0.6)),
            "Cough": ("no yes", "Flu Cold", _binary(0.45, 0.135, 0.75, 0.225)),
        },
    ),
}

# The catalog's name, its parameters, and the purpose.
type Entries = Sequence[tuple[str, Mapping[str, Any], str]]

# The first two are given to black boxes.
_CONTINUOUS: Entries = [
    ("beta-bernoulli", {"successes": 1, "trials": 5}, "a skewed law with bounds"),
    (
        "multivariate-normal",
        {"mean": (1, -0.5), "covariance": ((1, 0.4), (0.4, 0.5))},
        "correlation",
    ),
    ("normal-mean", {}, "a posterior with a Gaussian site for each reading"),
    ("gaussian-field", {"size": 2}, "a loop"),
]
_SEQUENTIAL: Entries = [
    ("linear-gaussian", {"steps": 5, "missing": (2,)}, "a missing observation"),
    ("hidden-markov", {"steps": 5}, "discrete states"),
    ("local-level", {"steps": 5}, "a state of one real number, with its densities"),
]
CATALOG_CASES: Mapping[Kind, Entries] = {
    Kind.DENSITY: _CONTINUOUS,
    Kind.TIME_SERIES: _SEQUENTIAL,
    Kind.DATA: [("potts", {"size": 2, "rows": 4000}, "a loop of variables with several states")],
}


@cache
def battery(kind: Kind, task: Task, *, is_black_box: bool = False) -> list[Case]:
    if kind is Kind.NETWORK:
        return NETWORK_CASES[task](task, is_black_box)
    # A black box is spared the densities that are there for their structure.
    cases = [
        case_of(
            load_problem(name, parameters=parameters, task=task, expectations=_crossed(name, task)),
            purpose,
            is_easy=True,
        )
        for name, parameters, purpose in CATALOG_CASES[kind][: 2 if is_black_box else None]
    ]
    if (kind, task) != (Kind.DENSITY, MARGINALS):
        return cases
    return [*cases, _faint_density() if is_black_box else _gaussian_network()]


def _plain(task: Task, is_black_box: bool) -> list[Case]:
    cases = [
        case_of(pose(_network(name, nodes), evidence, task=task), purpose)
        for name, (purpose, evidence, nodes) in NETWORKS.items()
    ]
    return [*cases, *(replace(case, is_optional=is_black_box) for case in _wider_cases(task))]


def _marginals(task: Task, is_black_box: bool) -> list[Case]:
    return [*_plain(task, is_black_box), faint(TINY), ladder()]


def _optima(task: Task, is_black_box: bool) -> list[Case]:
    plain = _plain(MAP, is_black_box)
    further = [
        replace(case_of(problem, purpose), is_optional=is_black_box and not problem.is_directed)
        for problem, purpose in further_problems([case.problem for case in plain], task)
    ]
    return [*plain, *further] if task == MAP else further


def _joints(task: Task, is_black_box: bool) -> list[Case]:
    """Its methods are those for marginals, so this checks only the way from one to the other."""
    cases = []
    for name, asked in {"prior": "A B", "ruled-out": "Rain Hose", "noisy-or": "Flu Cold"}.items():
        purpose, evidence, nodes = NETWORKS[name]
        problem = pose(_network(name, nodes), evidence, task=task, variables=asked.split())
        cases.append(case_of(problem, purpose))
    return cases


# A new task on networks brings its line.
NETWORK_CASES: Mapping[Task, Callable[[Task, bool], list[Case]]] = {
    MARGINALS: _marginals,
    JOINT: _joints,
    MAP: _optima,
    MARGINAL_MAP: _optima,
}


@cache
def faint(scale: float) -> Case:
    """The posterior is the same at any scale of the evidence's probability."""
    nodes: Mapping[str, Node] = {
        "A": ("x y z", "", [0.6, 0.25, 0.15]),
        "B": ("seen unseen", "A", _binary(0.1 * scale, 4 * scale, 0.8 * scale)),
    }
    problem = pose(_network("faint" if scale == TINY else f"faint-{scale:g}", nodes), {"B": "seen"})
    return replace(case_of(problem, f"weights near {scale:g}"), role=Role.FAINT)


def ladder() -> Case:
    likelihoods = 0.9 * 0.1 ** np.arange(RUNGS)
    states = " ".join(f"1e-{rung}" for rung in range(RUNGS))
    # The first rung holds most of the posterior, and is drawn often enough to steady the others.
    nodes: Mapping[str, Node] = {
        "Weight": (states, "", [0.2] + [0.8 / (RUNGS - 1)] * (RUNGS - 1)),
        "B": ("seen unseen", "Weight", _binary(*likelihoods)),
    }
    problem = pose(_network("ladder", nodes), {"B": "seen"})
    return replace(case_of(problem, "weights that fall by tens"), role=Role.LADDER)


class _FaintBetaBernoulli(BetaBernoulli):
    name = "faint"

    def log_likelihood(self, points: Floats) -> Floats:
        return super().log_likelihood(points) + np.log(TINY)


def _faint_density() -> Case:
    """It has the first density's shape, so a sampler that is tuned to that one still mixes."""
    problem = load_problem(_FaintBetaBernoulli(1, 4, (1.0, 1.0)))
    return replace(case_of(problem, f"a density near {TINY:g}", is_easy=True), role=Role.FAINT)


@cache
def discrete_latent() -> Case:
    """It is kept out of the battery, since it waits for PyMC to compile."""
    import pymc as pm

    with pm.Model() as model:
        source = pm.Categorical("source", [0.5, 0.3, 0.2])
        pm.Normal("reading", pm.Normal("level", source - 1, 1), 1, observed=0.8)
    return case_of(load_problem(model), "a discrete latent", is_easy=True)


def _gaussian_network() -> Case:
    conditionals = {
        "effect": Conditional(0.5, {"second": -0.4, "first": 0.7}, 2.0),
        "first": Conditional(1.0, {}, 0.5),
        "second": Conditional(-2.0, {"first": 0.3}, 1.5),
    }
    problem = load_problem(linear_network("gaussian-network", conditionals))
    return case_of(problem, "parents declared after their child", is_easy=True)


def _crossed(name: str, task: Task) -> Mapping[str, Any] | None:
    """Marginals alone would pass a sampler that loses the correlation."""
    if (name, task) != ("multivariate-normal", MARGINALS):
        return None
    return {"(x[0] - 1) (x[1] + 0.5)": lambda draws: (draws["x[0]"] - 1) * (draws["x[1]"] + 0.5)}


def _network(name: str, nodes: Mapping[str, Node]) -> DiscreteModel:
    variables = list(nodes)
    states = [names.split() for names, _, _ in nodes.values()]
    parents = [[variables.index(p) for p in group.split()] for _, group, _ in nodes.values()]
    return bayesian_network(name, variables, states, parents, [rows for *_, rows in nodes.values()])


def _wider_cases(task: Task) -> Iterator[Case]:
    soft = {"Y": [0.2, 1.5, 0.7], "X": [1.0, 0.0, 2.0, 0.5]}
    yield case_of(pose(_network("soft", NETWORKS["states"][2]), soft, task=task), "soft evidence")
    rng, sizes = np.random.default_rng(0), np.array([2, 3, 2, 3, 2])
    states = [[str(state) for state in range(size)] for size in sizes]
    tree = [[1, 0], [1, 3, 2], [4, 3], [2]]
    for name, scopes in (("tree", tree), ("loops", [*tree, [0, 4], [2, 0], [0, 1]])):
        tables = [np.exp(rng.normal(1, 0.6, sizes[scope])) for scope in scopes]
        model = markov_network(name, list("ABCDE"), states, scopes, tables)
        yield case_of(pose(model, task=task), "a Markov network")
