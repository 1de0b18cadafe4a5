"""A PyMC model with its discrete latents summed out: a density like any other.

Latents that share a term form a block. Blocks are independent given the real variables, so one
table holds them all, with a row for each joint state. A barren latent, on which nothing observed
depends, sums to 1 however many states it has; an imputed count is one. `constrain` draws the
latents from their law given the point, so that the values are draws of the whole model.
"""

from contextlib import suppress
from typing import Any, Self
from zlib import crc32

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array, vstack
from scipy.sparse.csgraph import connected_components

from harness.estimate import Floats, Integers
from harness.problems.continuous.latents.joint import JointModel
from harness.problems.continuous.latents.terms import Term, uses
from harness.problems.continuous.model import JointDraw, log_normal
from harness.problems.continuous.pymc_compiled import vector_code
from harness.problems.continuous.pymc_data import SharedData
from harness.problems.continuous.pymc_edits import reseed
from harness.problems.continuous.pymc_model import PymcModel
from harness.problems.continuous.pymc_precision import floatx
from harness.problems.continuous.pymc_prior import follows_its_draws

FEW_STATES = 16  # a sum over so few costs little more than a sweep of Gibbs moves would
MAX_WORK = 2**16  # states times data, at each point: about a third of a millisecond
MAX_WORK_ONCE = 2**22  # where there is no real variable, so that the table is made only once
BLOCK_NUMBERS = 2**20  # of the tables that are held at once


def with_latents(name: str, given: Any) -> PymcModel:
    joint = JointModel(name, given)
    barren = _barren(joint)
    terms = joint.terms_without(barren)
    values = joint._model.discrete_value_vars
    sizes = [joint._start[one.name].size for one in values]
    is_summed = np.repeat([one not in barren for one in values], sizes)
    blocks = _blocks_of(terms, len(is_summed))
    counts = np.where(is_summed, np.diff(joint.bounds, axis=0)[0] + 1, 1)
    states = np.exp(min(np.bincount(blocks, np.log(counts)).max(), 50)).round()
    work = states * (joint._data_size + len(counts))
    if states > FEW_STATES and work > (MAX_WORK_ONCE if joint.is_latent.all() else MAX_WORK):
        return joint
    # PyTensor cannot stack every graph over the states: a slice that ends at a latent, for one.
    with suppress(NotImplementedError, ValueError, TypeError, IndexError):
        return SummedModel(joint, barren, terms, blocks, counts.astype(np.int64))
    return joint


def _blocks_of(terms: list[Term], latents: int) -> Integers:
    """Return the number of each latent's block."""
    links = vstack([csr_array((1, latents)), *(term.latents for term in terms)], "csr")
    # Linking each term's latents in a row joins the same blocks as linking all of their pairs.
    is_inner = np.isin(np.arange(1, links.nnz), links.indptr, invert=True)
    pairs = links.indices[:-1][is_inner], links.indices[1:][is_inner]
    graph = csr_array((np.ones(len(pairs[0])), pairs), shape=(latents, latents))
    return connected_components(graph, directed=False)[1]


def _barren(joint: JointModel) -> list[Any]:
    model = joint._model
    densities = joint.densities()
    barren = [
        one
        for one in model.discrete_value_vars
        if follows_its_draws(model, model.values_to_rvs[one])
    ]
    while True:
        kept = [density for owner, density in densities if owner not in barren]
        if not (used := [one for one in barren if any(uses(term, [one]) for term in kept)]):
            return barren
        barren = [one for one in barren if one not in used]


def _flat_name(value: Any) -> str:
    """PyMC takes a name that ends in two underscores for a transform of another variable."""
    return f"{value.name}value"


class SummedModel(PymcModel):
    """Its PyMC model is flat variables and a Potential. The user's own is that of `joint`."""

    has_mode = False

    def __init__(
        self,
        joint: JointModel,
        barren: list[Any],
        terms: list[Term],
        blocks: Integers,
        counts: Integers,
    ) -> None:
        vars(self).update(vars(joint))  # its names, and all that it knows of the values
        self.joint, self._barren, self._blocks, self._compiled = joint, barren, blocks, {}
        self._floatx, self._is_plain = "float64", False
        model, latents = joint._model, joint._model.discrete_value_vars
        reals = [one for one in model.value_vars if one not in latents]
        # With no real variable, a standard normal one that nothing reports makes it a density.
        starts = {_flat_name(one): joint._start[one.name] for one in reals}
        self._start = starts or {"none": np.zeros(())}
        self.start = self.as_point(self._start)
        self._sizes, strides = np.ones(blocks.max() + 1, np.int64), np.empty_like(counts)
        for latent, block in enumerate(blocks):
            strides[latent] = self._sizes[block]
            self._sizes[block] *= counts[latent]
        lowest = np.where(counts > 1, joint.bounds[0], joint.start[joint.is_latent])
        self._states = lowest + np.arange(self._sizes.max())[:, None] // strides % counts
        self._model = self._summed_model(terms)
        self._function(lambda: [self._model.logp()], "FAST_COMPILE")(self.start)
        with floatx(joint._floatx):
            self.has_prior &= bool(reals) and not uses(self._prior_graph(), latents)

    def _prior_graph(self) -> Any:
        model = self.joint._model
        return model.logp([model.values_to_rvs[one] for one in model.continuous_value_vars])

    def _summed_model(self, terms: list[Term]) -> Any:
        import pymc as pm
        import pytensor.tensor as pt
        from pytensor.gradient import disconnected_grad
        from pytensor.graph.replace import graph_replace, vectorize_graph

        joint, count, width = self.joint, len(self._states), len(self._sizes)
        graphs, inputs = PymcModel._in_double(joint, lambda: [term.graph for term in terms])
        latents = [one for one in inputs if one.dtype != "float64"]
        ends = np.cumsum([joint._start[one.name].size for one in latents])
        stacked = {
            one: pt.constant(part.reshape(count, *joint._start[one.name].shape).astype(one.dtype))
            for one, part in zip(latents, np.split(self._states, ends[:-1], axis=1), strict=True)
        }
        with floatx(), pm.Model(model=None) as model:
            flat = {at: pm.Flat(at, shape=x.shape, initval=x) for at, x in self._start.items()}
            density = pt.constant(0.0, dtype="float64")
            if joint.is_latent.all():
                density += log_normal(flat["none"], 0.0, 1.0)
            table = pt.constant(np.where(np.arange(count)[:, None] < self._sizes, 0.0, -np.inf))
            for term, graph in zip(terms, vectorize_graph(graphs, stacked), strict=True):
                graph = graph if graph.ndim == 2 else graph[None]
                owners = term.latents.multiply(self._blocks + 1).max(axis=1).toarray() - 1
                if (owners < 0).any():
                    density += graph[0, np.flatnonzero(owners < 0)].sum()
                    graph, owners = graph[:, np.flatnonzero(owners >= 0)], owners[owners >= 0]
                if len(owners) == width and (owners == np.arange(width)).all():
                    table += graph
                elif len(owners):
                    table = table[:, owners].inc(graph)
            top = disconnected_grad(pt.maximum(table.max(axis=0), np.finfo(float).min))
            density += (pt.log(pt.exp(table - top).sum(axis=0)) + top).sum()
            pairs = {one: flat[_flat_name(one)] for one in inputs if one not in latents}
            density, self._table = graph_replace([density, table], pairs, strict=False)
            pm.Potential("density", density)
        return model

    @property
    def has_density_of_values(self) -> bool:
        return False

    @property
    def free_rows(self) -> Integers:
        return self.joint.free_rows

    @property
    def operations(self) -> float:
        repeats = 1 if self.joint.is_latent.all() else len(self._states)
        return self.joint.operations + 10.0 * (repeats - 1) * (self._data_size + len(self._blocks))

    def probe(self) -> list[Floats]:
        return self.joint.probe()

    def why_not_simulated(self) -> str | None:
        return self.joint.why_not_simulated()

    def draw_joint(self, rng: Generator) -> JointDraw | None:
        """Its point is one of `joint`."""
        return self.joint.draw_joint(rng)

    def _adopted(self, given: Any) -> PymcModel:
        return with_latents(self.name, given)

    def _observing(self, observations: Floats, shared: SharedData) -> Self:
        model = super()._observing(observations, shared)
        model.joint = self.joint._observing(observations, shared)
        return model

    def _build(self, function: str) -> Any:
        import pytensor.tensor as pt
        from pymc.logprob.utils import replace_rvs_by_values

        joint, model = self.joint, self.joint._model
        if function == "table":
            graphs = self._model.replace_rvs_by_values([self._table.ravel()])
            with floatx():
                if program := vector_code(function, graphs[0], self._model.value_vars, self._start):
                    return program
            compiled = self._function(lambda: graphs, "NUMBA")
            compiled(self.start)
            return compiled
        if function == "constrain":
            self._get("table")
            known = {rv: one for rv, one in model.rvs_to_values.items() if one not in self._barren}
            values = replace_rvs_by_values(
                joint._reported(), rvs_to_values=known, rvs_to_transforms=model.rvs_to_transforms
            )
            compiled = joint.compiled(pt.concatenate([one.ravel() for one in values]))
            with suppress(ValueError):
                compiled(joint.start)
            return compiled
        if function in ("log_prior", "log_likelihood"):
            with floatx(joint._floatx):
                return self._compiled.get("log_prior") or joint.compiled(self._prior_graph())
        if function in ("draw_prior", "scatter", "log_jacobian", "unconstrain"):
            return joint.prepare(function)
        return super()._build(function)

    def _whole(self, points: Floats) -> Floats:
        """Return the joint model's points, with the latents as they start."""
        whole, is_real = self.joint.start[:, None].repeat(points.shape[1], 1), ~self.joint.is_latent
        whole[is_real] = points[: is_real.sum()]
        return whole

    def _real_part(self, whole: Floats) -> Floats:
        if self.joint.is_latent.all():
            return np.zeros((1, whole.shape[1]))
        return np.ascontiguousarray(whole[~self.joint.is_latent])

    def log_prior(self, points: Floats) -> Floats:
        return self._each("log_prior", self._whole(points))

    def log_likelihood(self, points: Floats) -> Floats:
        density = self.log_density(points)
        return np.where(density == -np.inf, -np.inf, density - self.log_prior(points))

    def log_jacobian(self, points: Floats) -> Floats:
        return self.joint.log_jacobian(self._whole(points))

    def draw_prior(self, rng: Generator, count: int) -> Floats:
        return self._real_part(self.joint.draw_prior(rng, count))

    def scatter(self, rng: Generator, count: int) -> Floats:
        if self.joint.is_latent.all():
            return rng.standard_normal((1, count))
        return self._real_part(self.joint.scatter(rng, count))

    def unconstrain(self, values: Floats) -> Floats:
        return self._real_part(self.joint.unconstrain(values))

    def constrain(self, points: Floats) -> Floats:
        """The points seed the draws, so that a run repeats."""
        data = np.ascontiguousarray(points).tobytes()
        rng = np.random.default_rng([crc32(data), crc32(data[::-1])])
        whole, size = self._whole(points), BLOCK_NUMBERS // self._states.size + 1
        for first in range(0, points.shape[1], size):
            part = np.s_[first : first + size]
            whole[self.joint.is_latent, part] = self._drawn_latents(points[:, part], rng)
        if not self._barren:
            return self._each("constrain", whole, len(self.variables))
        compiled = self._get("constrain")
        values = np.full((len(whole.T), len(self.variables)), np.nan)
        reseed(compiled, rng)
        for index, point in enumerate(np.array(whole.T, order="C")):
            with suppress(ValueError):  # where the density is zero, parameters may be invalid
                values[index] = compiled(point)[0]
        return np.ascontiguousarray(values.T)

    @np.errstate(all="ignore")
    def _drawn_latents(self, points: Floats, rng: Generator) -> Floats:
        # A rule repeats its nodes, and one table serves all the copies.
        is_new = np.append(True, np.diff(self._whole(points)).any(axis=0))
        shape = len(self._states), len(self._sizes), -1
        table = self._each("table", points[:, is_new], shape[0] * shape[1]).reshape(shape)
        sums = np.exp(table - table.max(axis=0)).cumsum(axis=0)[..., is_new.cumsum() - 1]
        picks = (sums < (1 - rng.random(sums.shape[1:])) * sums[-1]).sum(axis=0)
        return np.take_along_axis(self._states.T, picks[self._blocks], axis=1)
