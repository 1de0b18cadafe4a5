"""Two of the catalog's targets, as a user would give them in PyMC."""

import numpy as np
import pymc as pm


def gaussian() -> pm.Model:
    index = np.arange(10)
    with pm.Model() as model:
        pm.MvNormal("x", np.zeros(10), cov=0.9 ** np.abs(index[:, None] - index))
    return model


def logistic() -> pm.Model:
    rng = np.random.default_rng(0)
    features, coefficients = rng.standard_normal((200, 5)), rng.standard_normal(5)
    outcomes = features @ coefficients + rng.logistic(size=200) > 0
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 2.5, shape=5)
        pm.Bernoulli("y", logit_p=features @ beta, observed=outcomes)
    return model
