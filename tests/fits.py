"""Fits whose faults are known, and a check that needs no worker."""

import numpy as np
from scipy.signal import lfilter

from harness.api.check import FitCheck
from harness.checking.fits.verdict import judge
from harness.problems.continuous.stored_fit import read_fit
from harness.problems.load import load_problem


def normal_chains(seed, *shape, correlation=0.0):
    """Return stationary AR(1) standard normals (chains, draws, ...)."""
    shocks = np.random.default_rng(seed).standard_normal(shape)
    shocks[:, 1:] *= np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], shocks, axis=1)


def in_process(function, *arguments, **limits):
    return function(*arguments)


def checked(model, fit, **parameters):
    problem = load_problem(model, parameters=parameters)
    return FitCheck("fit", judge(problem, read_fit(fit), 60.0, in_process))
