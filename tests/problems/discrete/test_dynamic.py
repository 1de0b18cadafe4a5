import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DynamicBayesianNetwork
from pgmpy.models.DynamicBayesianNetwork import DynamicNode

import harness
from harness.errors import InputError
from harness.problems.formats.cases import read_cases
from harness.problems.load import load_problem

STATES = {"A": ["a", "b"], "B": ["p", "q"], "C": ["x", "y", "z"]}
# C's table lists its parents in another order than the graph does.
SCOPES = {
    ("A", 0): [],
    ("B", 0): [],
    ("C", 0): [("B", 0), ("A", 0)],
    ("A", 1): [("C", 0), ("A", 0)],
    ("B", 1): [("B", 0)],
}


def table(node, parents, rng, states=STATES):
    sizes = [len(states[stem]) for stem, _ in parents]
    columns = rng.integers(0, 4, (len(states[node[0]]), int(np.prod(sizes)))).astype(float)
    columns[rng.integers(len(columns), size=columns.shape[1]), np.arange(columns.shape[1])] += 1
    names = {each: states[each[0]] for each in (node, *parents)}
    return TabularCPD(node, len(columns), columns / columns.sum(0), parents, sizes, names)


def graph():
    edges = [(("A", 0), ("C", 0)), (("B", 0), ("C", 0))]
    edges += [(parent, node) for node in SCOPES if node[1] for parent in SCOPES[node]]
    return DynamicBayesianNetwork(edges)


def network(seed):
    rng, model = np.random.default_rng(seed), graph()
    model.add_cpds(*(table(node, parents, rng) for node, parents in SCOPES.items()))
    return model


def brute_force(cpds, steps, likelihoods):
    """Look up each entry by its states' names, so that no order of axes is assumed."""
    nodes = [(stem, step) for step in range(steps) for stem in STATES]
    tables, sums, total = {tuple(cpd.variable): cpd for cpd in cpds}, {}, 0.0
    for states in itertools.product(*(STATES[stem] for stem, _ in nodes)):
        taken = dict(zip(nodes, states, strict=True))
        mass = np.prod([row.get(taken[node], 0) for node, row in likelihoods.items()])
        for stem, step in nodes:
            cpd = tables.get((stem, min(step, 1))) or tables[stem, 0]
            scope = [
                (each, taken[each[0], step + each[1] - cpd.variable[1]]) for each in cpd.variables
            ]
            mass *= cpd.values[tuple(cpd.name_to_no[each][state] for each, state in scope)]
        total += mass
        for node, state in taken.items():
            sums[node, state] = sums.get((node, state), 0) + mass
    return {key: mass / total for key, mass in sums.items()}, np.log(total)


def assert_matches(model, cpds):
    soft = {("C", 2): {"x": 0.2, "y": 1.0, "z": 0.5}, ("A", 1): {"a": 0.3, "b": 0.3}}
    prior, _ = brute_force(cpds, 2, {})
    seen = max(STATES["C"], key=lambda state: prior[("C", 1), state])
    shares, log_evidence = brute_force(cpds, 3, soft | {("C", 1): {seen: 1}})
    answer = harness.query(model, soft | {DynamicNode("C", 1): seen}, parameters={"steps": 3})
    assert_allclose(answer.log_evidence, log_evidence)
    marginals = answer.to_dict()["marginals"]
    for ((stem, step), state), share in shares.items():
        if (stem, step) != ("C", 1):
            assert_allclose(marginals[f"{stem}[{step}]"][state], share, atol=1e-12)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("second", ["left out", "initialised", "given", "alone"])
def test_an_unrolled_network_matches_brute_force(seed, second):
    model, rng = network(seed), np.random.default_rng(seed + 10)
    cpds = list(model.cpds)
    if second == "initialised":
        model.initialize_initial_state()
        assert [stem for stem, _ in model.get_cpds(("C", 1)).variables] == ["C", "A", "B"]
    elif second != "left out":
        turned = {stem: states[::-1] for stem, states in STATES.items()}
        model.add_cpds(own := table(("C", 1), [("A", 1), ("B", 1)], rng, turned))
        cpds.append(own)
        if second == "alone":
            model.remove_cpds(cpds.pop(2))
            first = TabularCPD(
                ("C", 0), 3, own.get_values(), [("A", 0), ("B", 0)], [2, 2],
                {(stem, 0): states for stem, states in turned.items()},
            )  # fmt: skip
            cpds.append(first)
    assert_matches(model, cpds)


def test_a_fitted_network_matches_brute_force():
    rng, model = np.random.default_rng(0), graph()
    columns = {(stem, at): rng.choice(STATES[stem], 60) for at in range(3) for stem in STATES}
    data = pd.DataFrame(np.column_stack(list(columns.values())), columns=list(columns))
    model.fit(data)
    assert_matches(model, model.cpds)


def test_thousands_of_steps_match_forward_backward():
    steps, moves = 3000, np.array([[0.7, 0.3], [0.3, 0.7]])
    seen = np.random.default_rng(0).integers(2, size=steps)
    likelihoods = np.array([[0.9, 0.2], [0.1, 0.8]])[seen]
    forward, backward, log_evidence = np.empty((steps, 2)), np.ones((steps, 2)), 0.0
    for step in range(steps):
        joint = likelihoods[step] * (forward[step - 1] @ moves if step else 0.5)
        forward[step], log_evidence = joint / joint.sum(), log_evidence + np.log(joint.sum())
    for step in range(steps - 1, 0, -1):
        backward[step - 1] = moves @ (likelihoods[step] * backward[step] / backward[step].sum())
    evidence = {("Umbrella", step): ("yes", "no")[state] for step, state in enumerate(seen)}
    answer = harness.query("umbrella", evidence, parameters={"steps": steps}, variables=["rain"])
    assert answer.exact and log_evidence < -2000
    assert_allclose(answer.log_evidence, log_evidence)
    marginals = answer.to_dict()["marginals"]
    found = [marginals[f"Rain[{step}]"]["yes"] for step in range(steps)]
    assert_allclose(found, forward[:, 0] * backward[:, 0] / (forward * backward).sum(axis=1))


def test_evidence_comes_by_step_from_files_and_tables_of_cases(tmp_path):
    wanted = {"Umbrella[0]": "yes", "Umbrella[2]": "no"}
    files = {
        "days.csv": "date;Umbrella\n2024-01-01;yes\n2024-01-02;\n;\n2024-01-03;no\n",
        "alone.csv": "Umbrella\nyes\n\nno\n",
        "days.yaml": "Umbrella[0]: yes\nUmbrella[2]: no\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        problem = load_problem("umbrella", evidence_file=tmp_path / name)
        assert problem.named_evidence() == wanted
    with pytest.raises(InputError, match=r"has 3 steps.*at least 3"):
        load_problem("umbrella", evidence_file=tmp_path / "days.csv", parameters={"steps": 2})
    frame, model = (
        pd.DataFrame([["no"]], columns=[("Umbrella", 1)]),
        pickle.loads(pickle.dumps(problem.model)),
    )
    frame.to_csv(tmp_path / "cases.csv", index=False)
    for cases in (frame, tmp_path / "cases.csv"):
        assert read_cases(cases, model).states[0, :5].tolist() == [-1, -1, -1, 1, -1]


@pytest.mark.parametrize(
    ("parameters", "evidence", "message"),
    [
        ({}, {}, "--param steps=20"),
        ({"steps": 0}, {}, "from 1 up"),
        ({"steps": "1e9"}, {}, "fewer steps"),
        ({"step": 3}, {}, "only 'steps'"),
        ({"steps": 3}, {("C", 3): "x"}, "steps 0 to 2. Give `steps` of at least 4"),
        ({"steps": 3}, {"C": "x"}, r"as in 'C\[0\]'"),
        ({"steps": 3}, {"C[1]": "x", ("C", 1): "x"}, "twice"),
    ],
)
def test_a_slip_is_named(parameters, evidence, message):
    with pytest.raises(InputError, match=message):
        load_problem(network(0), parameters=parameters, evidence=evidence)


def test_a_table_that_is_missing_or_given_twice_is_refused():
    model = network(0)
    model.add_cpds(table(("B", 1), [("B", 0)], np.random.default_rng(5)))
    with pytest.raises(InputError, match="two different tables"):
        load_problem(model, parameters={"steps": 2})
    del model.cpds[-2:]
    with pytest.raises(InputError, match=r"\('B', 1\) has no table"):
        load_problem(model, parameters={"steps": 2})
