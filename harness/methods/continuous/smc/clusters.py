"""Fitting a mixture of Student laws to weighted particles, by expectation-maximisation."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from harness.estimate import Floats
from harness.methods.continuous.laplace.mixture import MixtureComponent, MixtureFit

MAX_SPLIT_COMPONENTS = 24  # every move pays for each, and more gain little on one curved mode
MIN_SPLIT_ESS = 16  # for each dimension: halves fitted to fewer cling to their own particles
SPLIT_ITERATIONS = 3  # enough to judge a split; later temperatures refine it
MIN_VARIANCE = 0.01  # beside a component's last, so that copies of one particle keep a width
MIN_LOG_MASS = -12.0  # of a mode beside the whole: a few millionths move no answer
DEFENSIVE_SCALES, DEFENSIVE_SHARE = (1.5, 4.0), 0.04  # each; together they cost 4% in error
UNCOVERED = 2.0  # in logs: how far a mode must stand above a fit to need a component of its own


def student_around(centre: Floats, scales: Floats) -> MixtureFit:
    """Its tails are heavy, but less so in many dimensions, where they would waste most draws."""
    return MixtureFit((MixtureComponent(centre, np.diag(scales), 0.0),), 3 + len(centre) / 3)


def refitted(fit: MixtureFit, points: Floats, weights: Floats) -> MixtureFit:
    """Make one step. The weights sum to 1, and a component that holds no particle is dropped."""
    size, freedom, parts = fit.dimension, fit.degrees_of_freedom, []
    shares = [weights] if len(fit.parts) == 1 else responsibilities(fit.log_parts(points)) * weights
    for part, own in zip(fit.parts, shares, strict=True):
        if (mass := own.sum()) < 0.5 / len(weights):
            continue
        white, ess = part.whiten(points), mass**2 / (own @ own)
        own = own / (freedom + np.einsum("dn,dn->n", white, white))  # outliers count for less
        own /= own.sum()
        white -= (centre := white @ own)[:, None]
        scatter = (white * own) @ white.T
        # The last shape counts as D particles, which keeps the new one of full rank.
        scatter *= ess / (ess + size)
        scatter.flat[:: size + 1] += max(scatter.trace() / ess, MIN_VARIANCE * size / (ess + size))
        root = part.root @ np.linalg.cholesky(scatter)
        parts.append(MixtureComponent(part.centre + part.root @ centre, root, np.log(mass)))
    return _mixture(parts, fit)


def split(fit: MixtureFit, points: Floats, weights: Floats, rng: Generator) -> MixtureFit:
    """Halve each component that holds enough particles, where that gains 2 nats a parameter."""
    size, room = fit.dimension, MAX_SPLIT_COMPONENTS - len(fit.parts)
    parts: list[MixtureComponent] = []
    nearest = fit.log_parts(points).argmax(axis=0)
    for index, part in enumerate(fit.parts):
        own, shares = points[:, nearest == index], weights[nearest == index]
        halves = whole = _mixture([part], fit)
        if room > 0 and (ess := shares.sum() ** 2 / (shares @ shares)) > MIN_SPLIT_ESS * (size + 1):
            shares = shares / shares.sum()
            halves = _halved(whole, own, shares, rng)
            gain = ess * shares @ (halves.log_density(own) - whole.log_density(own))
            halves = halves if gain > (size + 1) * (size + 2) else whole
        room -= len(halves.parts) - 1
        parts += scaled_to(halves, part.log_mass).parts
    return _mixture(parts, fit)


def _halved(whole: MixtureFit, points: Floats, weights: Floats, rng: Generator) -> MixtureFit:
    """Start from a cut across the axis of most variance, or across that of the skew."""
    part = whole.parts[0]
    offsets = points - part.centre[:, None]
    units = offsets / np.linalg.norm(part.root, axis=1)[:, None] ** rng.integers(2)
    along = rng.standard_normal(len(units)) @ units
    for _ in range(3):  # of the power method
        along = (units @ (weights * along / np.abs(along).max())) @ units
    if rng.random() < 0.5:  # in a funnel, this is the axis along which it widens
        white = part.whiten(points)
        radii = np.log1p(np.einsum("dn,dn->n", white, white))
        along = (white @ (weights * (radii - weights @ radii))) @ white
    sides = [weights * (along > 0), weights * (along <= 0)]
    if not all(side.any() for side in sides):
        return whole
    parts = [refitted(whole, points, side / side.sum()).parts[0] for side in sides]
    halves = _mixture(parts, whole)
    for _ in range(SPLIT_ITERATIONS):
        halves = refitted(halves, points, weights)
    return halves


def joined(fit: MixtureFit, others: Iterable[MixtureComponent]) -> MixtureFit:
    """Add those that hold mass where no component reaches. All masses are on one scale."""
    for other in others:
        if not other.log_mass > log_total(fit) + MIN_LOG_MASS:
            continue
        peak = _mixture([other], fit).log_density(centre := other.centre[:, None])[0]
        if peak > (fit.log_parts(centre)[:, 0] - np.log(fit.shares)).max() + UNCOVERED:
            fit = _mixture([*fit.parts, other], fit)
    return fit


def defended(fit: MixtureFit) -> MixtureFit:
    """Add heavier tails and wide components, which bound the weights where the fit is too thin."""
    offsets = fit.centres - (centre := fit.centres @ fit.masses)[:, None]
    root = np.hstack(
        [
            offsets * fit.masses**0.5,
            *(part.root * mass**0.5 for part, mass in zip(fit.parts, fit.masses, strict=True)),
        ]
    )
    root = np.linalg.qr(root.T, mode="r").T
    log_mass = log_total(fit) + np.log(DEFENSIVE_SHARE)
    wide = [MixtureComponent(centre, scale * root, log_mass) for scale in DEFENSIVE_SCALES]
    return _mixture([*fit.parts, *wide], fit).widened(1.0, 2 + fit.dimension / 5)


def log_total(fit: MixtureFit) -> float:
    return float(np.logaddexp.reduce([part.log_mass for part in fit.parts]))


def scaled_to(fit: MixtureFit, log_mass: float) -> MixtureFit:
    shift = log_mass - log_total(fit)
    return _mixture([replace(part, log_mass=part.log_mass + shift) for part in fit.parts], fit)


def responsibilities(log_parts: Floats) -> Floats:
    terms = np.exp(log_parts - log_parts.max(axis=0))
    return terms / terms.sum(axis=0)


def _mixture(parts: Iterable[MixtureComponent], like: MixtureFit) -> MixtureFit:
    return MixtureFit(
        tuple(sorted(parts, key=lambda part: -part.log_mass)), like.degrees_of_freedom
    )
