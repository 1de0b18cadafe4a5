"""A noisy-MAX node with too many parents for a table, as users meet it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import harness
from harness.errors import HarnessError, InputError
from harness.problems.load import load_problem

PARENTS = 200
PRIORS = np.random.default_rng(0).uniform(0.001, 0.02, PARENTS)
EFFECTS = np.random.default_rng(1).dirichlet([1, 1, 2], PARENTS)
LEAK = np.array([0.01, 0.02, 0.97])
NAMES = [f"c{number}" for number in range(PARENTS)]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    causes = "".join(
        f'<cpt id="{name}"><state id="no"/><state id="yes"/>'
        f"<probabilities>{1 - prior} {prior}</probabilities></cpt>"
        for name, prior in zip(NAMES, PRIORS, strict=True)
    )
    rows = [*(number for effect in EFFECTS for number in (*effect, 0, 0, 1)), *LEAK]
    path = tmp_path_factory.mktemp("noisy") / "fever.xdsl"
    path.write_text(
        f'<smile version="1.0" id="n"><nodes>{causes}<noisymax id="fever"><state id="high"/>'
        f'<state id="low"/><state id="none"/><parents>{" ".join(NAMES)}</parents>'
        f"<strengths>{'1 0 ' * PARENTS}</strengths>"
        f"<parameters>{' '.join(map(str, rows))}</parameters></noisymax></nodes></smile>"
    )
    return path


def fever_law(priors):
    """The chances of being at most a level multiply."""
    at_most = 1 - priors[:, None] + priors[:, None] * EFFECTS[:, ::-1].cumsum(1)
    return np.diff(at_most.prod(0) * LEAK[::-1].cumsum(), prepend=0)[::-1]


def test_200_parents_are_answered_exactly_and_only_the_files_variables_appear(path):
    prior = harness.query(path).to_dict()
    assert prior["exact"] and list(prior["marginals"]) == [*NAMES, "fever"]
    assert_allclose(list(prior["marginals"]["fever"].values()), fever_law(PRIORS), rtol=1e-10)
    answer = harness.query(path, evidence={"fever": "low"}).to_dict()
    assert answer["log_evidence"] == pytest.approx(np.log(fever_law(PRIORS)[1]), abs=1e-10)
    for cause in (0, 77, 199):
        joint = PRIORS[cause] * fever_law(np.where(np.arange(PARENTS) == cause, 1, PRIORS))[1]
        expected = joint / fever_law(PRIORS)[1]
        assert answer["marginals"][NAMES[cause]]["yes"] == pytest.approx(expected, rel=1e-10)


def test_a_sampler_answers_and_traces_only_the_files_variables(path):
    answer = harness.query(
        path, evidence={"fever": "low"}, method="likelihood-weighting", samples=20_000
    )
    error = 4 * answer.log_evidence_standard_error
    assert answer.log_evidence == pytest.approx(np.log(fever_law(PRIORS)[1]), abs=error)
    assert list(answer.to_arviz()["posterior"].data_vars) == NAMES


def test_evidence_and_outlines_know_only_the_files_variables(path):
    problem = load_problem(path)
    with pytest.raises(InputError, match="has no variable"):
        load_problem(path, evidence={problem.model.variables[-1]: "low"})
    seen = load_problem(path, random_evidence={"variables": "100%"}).named_evidence()
    assert sorted(seen) == sorted([*NAMES, "fever"])
    outline = problem.outline()
    assert "201 variables" in outline.description
    assert outline.edges.tolist() == [[cause, PARENTS] for cause in range(PARENTS)]


def test_what_needs_the_full_table_is_refused(path):
    with pytest.raises(InputError, match="'fever', are too large"):
        load_problem(path, task="learning")
    with pytest.raises(HarnessError, match="'fever', are too large"):
        harness.query(path, task="map", method="simulated-annealing", samples=10)
    with pytest.raises(HarnessError, match="'fever', are too large"):
        harness.query(path, method=lambda model, evidence, samples, rng: None, samples=10)


def test_diagnosis_takes_evidence_of_given_signs():
    request = {"positive": 5, "negative": 3}
    problem = load_problem("diagnosis", parameters={"parents": 30}, random_evidence=request)
    seen = problem.named_evidence()
    assert all(name.startswith("finding") for name in seen)
    assert sorted(seen.values()) == ["absent"] * 3 + ["present"] * 5
