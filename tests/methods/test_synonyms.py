"""A textbook's word for a method is answered with our name for it, on the model at hand."""

import pytest

import harness
from harness.methods.registry import names
from harness.methods.synonyms import SYNONYMS


@pytest.mark.parametrize(
    ("word", "model", "task", "advice"),
    [
        ("mcmc", "sprinkler", "marginals", "Did you mean 'gibbs'?"),
        ("MH", "mixture", "marginals", "Did you mean 'metropolis-hastings'?"),
        ("Importance Sampling", "sprinkler", "marginals", "Did you mean 'likelihood-weighting'?"),
        ("importance", "sprinkler", "marginals", "Did you mean 'likelihood-weighting'?"),
        ("importance_sampling", "mixture", "marginals", "Did you mean 'importance'?"),
        ("smc", "mixture", "marginals", "Did you mean 'sequential-monte-carlo'?"),
        ("smc", "local-level", "marginals", "Did you mean 'particle-filter'?"),
        ("pf", "local-level", "smoothing", "Did you mean 'particle-smoother'?"),
        ("varational", "sprinkler", "marginals", "Did you mean 'mean-field'?"),
        ("viterbi", "umbrella", "marginals", "Did you mean 'exact', with the task map?"),
        ("ilp", "sprinkler", "map", "Did you mean 'integer-program'?"),
        ("ilp", "sprinkler", "marginals", "'integer-program' is for map on a network, and this"),
        ("zzz", "local-level", "marginals", "Choose from 'auto', 'kalman-filter'"),
    ],
)
def test_a_query_suggests_the_method_for_its_kind_of_model(word, model, task, advice):
    with pytest.raises(harness.InputError) as refusal:
        harness.query(model, task=task, method=word)
    assert advice in str(refusal.value)


def test_a_study_suggests_the_method_for_its_problems(tmp_path):
    with pytest.raises(harness.InputError, match="Did you mean 'importance'"):
        harness.compare("mixture", methods=["lw"], samples=100, out=tmp_path)


def test_every_suggestion_is_a_method():
    assert set(" ".join(SYNONYMS.values()).split()) <= set(names())
