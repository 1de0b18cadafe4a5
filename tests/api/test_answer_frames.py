"""An answer's draws and proposals, under the model's own names."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import harness

RUN = {"samples": 1000, "check": False}


def test_weighted_draws_give_the_answer_back_by_their_states_names():
    answer = harness.query("alarm", {"BP": "LOW"}, method="likelihood-weighting", **RUN)
    draws = answer.draws
    assert "BP" not in draws and draws.index.names == ["chain", "draw"]
    assert np.log(draws.weight.sum() / 1000) == pytest.approx(answer.log_evidence)
    assert answer.ess == pytest.approx(draws.weight.sum() ** 2 / (draws.weight**2).sum(), 1e-5)
    for (variable, state), probability in answer.marginals.probability.items():
        share = np.average(draws[variable] == state, weights=draws.weight)
        assert share == pytest.approx(probability, abs=1e-5)


@pytest.mark.parametrize(("chains", "sweeps"), [(1, 3), (1, 11), (1, 21), (4, 5)])
def test_a_counting_chain_answers_with_the_plain_count_of_its_draws(chains, sweeps):
    options = {"chains": chains, "burn_in": 0, "tally": "count", "check": False}
    answer = harness.query("sprinkler", method="gibbs", samples=chains * sweeps, **options)
    assert len(answer.draws) == chains * sweeps
    for (variable, state), probability in answer.marginals.probability.items():
        assert probability == pytest.approx((answer.draws[variable] == state).mean())


def test_a_variable_named_weight_keeps_its_column(tmp_path):
    (tmp_path / "scale.bif").write_text(
        """network scale {}
        variable weight { type discrete [2] { light, heavy }; }
        variable creak { type discrete [2] { yes, no }; }
        probability ( weight ) { table 0.5, 0.5; }
        probability ( creak | weight ) { (light) 0.2, 0.8; (heavy) 0.7, 0.3; }"""
    )
    model = tmp_path / "scale.bif"
    draws = harness.query(model, {"creak": "yes"}, method="likelihood-weighting", **RUN).draws
    assert_allclose(draws.weight_, np.where(draws.weight == "heavy", 0.7, 0.2), 1e-6)


def test_what_a_method_does_not_keep_is_none():
    exact = harness.query("sprinkler")
    chains = harness.query("sprinkler", method="gibbs", **RUN)
    assert exact.draws is None and chains.proposals is None and chains.ess is None
    assert "weight" not in chains.draws


def test_proposals_outside_the_support_are_never_given_other_values():
    proposal = stats.norm(0.3, 0.4)
    answer = harness.query("beta-bernoulli", method="rejection", proposal=proposal, **RUN)
    tried = answer.proposals
    values = tried.iloc[:, 0]
    outside = proposal.cdf(0) + proposal.sf(1)
    assert stats.binomtest(int(values.isna().sum()), 1000, outside).pvalue > 1e-3
    assert not tried.accepted[values.isna()].any()
    ratios = (tried.chance * proposal.pdf(values) / stats.beta(9, 15).pdf(values)).dropna()
    assert_allclose(ratios, ratios.iloc[0], 1e-6)
