"""The structure found in a PyMC graph, and the sums that rest on it, against brute force."""

from itertools import product

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from harness.problems.continuous.latents.joint import JointModel, joint_of
from harness.problems.continuous.latents.summed import SummedModel
from harness.problems.continuous.load import adopt

DATA = np.array([0.3, -1.2, 2.0, 0.7])


def labels(size=4):
    return pm.Categorical("z", [0.2, 0.5, 0.3], shape=size)


def scales_by_label(x):
    pm.Normal("y", x[labels()], pt.exp(x)[pm.Bernoulli("w", 0.4, shape=4)], observed=DATA)


def grouped_labels(x):
    pm.Normal("y", x[labels(3)][[2, 0, 0, 1]], observed=DATA)


def vectors_by_label(x):
    means = pt.stack([x, 2 * x], axis=1)[labels(2)]
    pm.MvNormal("y", means, [[1, 0.5], [0.5, 1]], observed=DATA.reshape(2, 2))


def columns_by_label(x):
    pm.Normal("y", pt.stack([x, 2 * x])[:, labels(2)], observed=DATA.reshape(2, 2))


def occupancy(x):
    pm.Binomial("y", 3, pm.Bernoulli("z", 0.5, shape=4) * pt.sigmoid(x[0]), observed=[0, 2, 0, 1])


def invalid_in_one_state(x):
    pm.Normal("y", x[0], labels(), observed=DATA)


def missing_predictor(x):
    known = pm.Bernoulli("g", pt.sigmoid(x[1]), observed=np.array([1, np.nan, 0, np.nan]))
    pm.Normal("y", x[0] * known, observed=DATA)


def chain(x):
    z = labels()
    pm.Potential(
        "steps",
        pm.logp(pm.Categorical.dist(pt.constant(0.2 + 0.4 * np.eye(3))[z[:-1]]), z[1:]).sum(),
    )
    pm.Normal("y", x[z], observed=DATA)


def spins(x):
    z = 2 * pm.Bernoulli("z", 0.5, shape=4) - 1
    pm.Potential("bonds", x[0] * (z[:2] * z[2:]).sum())


def quota(x):
    z = labels()
    pm.Potential("quota", pt.switch(z.sum() > 6, -np.inf, 0))
    pm.Normal("y", x[z], observed=DATA)


def running_total(x):
    pm.Normal("y", x[0] * pt.concatenate([labels(2).cumsum(), [0, 1]]), observed=DATA)


def two_change_points(x):
    k = pm.DiscreteUniform("k", 0, 3, shape=2)
    pm.Normal("y", x[(np.arange(4)[:, None] > k).sum(1)], observed=DATA)


def switches(x):
    is_late = np.arange(4) > pm.DiscreteUniform("k", -1, 3)
    mean, scale = pt.switch(is_late, x[0], x[1] * DATA), pt.switch(is_late, 1, pt.exp(x[2]))
    pm.Normal("y", mean, scale, observed=np.append(DATA[:3], np.nan))


def bounded_by_label(x):
    pm.Normal("y", pm.Uniform("u", 0, 1 + labels(4)) + x[0], observed=DATA)


def other_laws(x):
    shares = pm.Multinomial("m", [2, 1], [0.3, 0.7])
    pm.Normal("y", x[0] * shares[:, 0], observed=DATA[:2])
    count = pm.Truncated("t", pm.Poisson.dist(2), lower=1, upper=4)
    pm.Normal("w", x[1] * count, observed=1.0)


def sliced(x):
    k, data = pm.DiscreteUniform("k", 1, 3), pt.constant(DATA)
    pm.Potential("early", pm.logp(pm.Normal.dist(x[0]), data[:k]))
    pm.Potential("late", pm.logp(pm.Normal.dist(x[1]), data[k:]).mean())


def adopted(build):
    with pm.Model() as given:
        build(pm.Normal("x", shape=3))
    return given, adopt(given, build.__name__)


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning", "ignore:invalid value")
@pytest.mark.parametrize(
    ("build", "states"),
    [
        (scales_by_label, 6),
        (grouped_labels, 3),
        (vectors_by_label, 3),
        (columns_by_label, 3),
        (occupancy, 2),
        (invalid_in_one_state, 3),
        (missing_predictor, 2),
        (chain, 81),
        (spins, 4),
        (quota, 81),
        (running_total, 9),
        (two_change_points, 16),
        (switches, 5),
        (bounded_by_label, 3),
        (other_laws, 9),
    ],
)
def test_the_sum_is_the_brute_force_one_and_has_no_more_states_than_it_needs(build, states):
    given, model = adopted(build)
    assert isinstance(model, SummedModel) and len(model._states) == states
    joint, point = model.joint, np.random.default_rng(0).normal(size=model.dimension)
    density, whole = given.compile_logp(mode="FAST_COMPILE"), model._whole(point[:, None])[:, 0]
    logs = []
    for latents in product(*(range(int(low), int(high) + 1) for low, high in joint.bounds.T)):
        whole[joint.is_latent] = latents
        logs.append(density(joint.as_named(whole)))
    summed = model.pymc.compile_logp(mode="FAST_COMPILE")(model.as_named(point))
    assert_allclose(summed, logsumexp(logs), rtol=1e-6)


def test_a_chains_terms_link_only_neighbours():
    links = joint_of(adopted(chain)[1]).dependence.toarray()
    assert ((links.T @ links) == (np.abs(np.subtract.outer(range(4), range(4))) <= 1)).all()


def test_slices_that_end_at_a_latent_keep_it():
    assert isinstance(adopted(sliced)[1], JointModel)
