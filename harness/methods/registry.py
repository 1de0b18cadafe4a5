"""Every built-in method, by kind. A method's file is imported only when it is asked for."""

from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from typing import Any

from harness.errors import InputError, did_you_mean
from harness.methods.synonyms import is_for_map, meant_by
from harness.problems.tasks import PAIRS, Kind, Pair, Task, described
from harness.running.method import Method

# Each line gives a name, and the module under harness.methods and the class that implement it.
# A name can stand for one algorithm for each task. The first that serves a task is its default.
BUILT_IN: dict[Kind, list[tuple[str, str]]] = {
    Kind.NETWORK: [
        ("auto", "discrete.auto:Auto"),
        ("exact", "discrete.exact:Exact"),
        ("model-counting", "discrete.counting.model_counting:ModelCounting"),
        ("ancestral", "discrete.importance.ancestral:Ancestral"),
        ("rejection", "discrete.importance.rejection:Rejection"),
        ("likelihood-weighting", "discrete.importance.likelihood_weighting:LikelihoodWeighting"),
        ("guided-importance", "discrete.importance.guided:GuidedImportance"),
        ("summed-importance", "discrete.importance.guided:SummedImportance"),
        ("mini-bucket-importance", "discrete.importance.mini_bucket:MiniBucketImportance"),
        ("annealed-importance", "discrete.importance.annealed:AnnealedImportance"),
        ("stochastic-enumeration", "discrete.importance.enumeration:StochasticEnumeration"),
        ("noisy-or-annealing", "discrete.noisy.annealing:NoisyOrAnnealing"),
        ("gibbs", "discrete.mcmc.gibbs:Gibbs"),
        ("block-gibbs", "discrete.mcmc.block_gibbs:BlockGibbs"),
        ("collapsed-gibbs", "discrete.mcmc.collapsed_gibbs:CollapsedGibbs"),
        ("metropolis-hastings", "discrete.mcmc.metropolis_hastings:MetropolisHastings"),
        ("parallel-tempering", "discrete.mcmc.parallel_tempering:ParallelTempering"),
        ("compressed-elimination", "discrete.compressed.elimination:CompressedElimination"),
        ("belief-propagation", "discrete.variational.belief_propagation:BeliefPropagation"),
        ("tree-reweighted", "discrete.variational.tree_reweighted:TreeReweighted"),
        ("mean-field", "discrete.variational.mean_field:MeanField"),
        ("pymc", "peers.pymc_discrete:PymcDiscrete"),
        ("pgmpy-likelihood-weighting", "peers.pgmpy_weighting:PgmpyLikelihoodWeighting"),
        ("pyagrum-likelihood-weighting", "peers.pyagrum_engines:PyagrumLikelihoodWeighting"),
        ("pyagrum-gibbs", "peers.pyagrum_engines:PyagrumGibbs"),
        ("pyagrum-exact", "peers.pyagrum_engines:PyagrumExact"),
        ("pyagrum-variable-elimination", "peers.pyagrum_engines:PyagrumVariableElimination"),
        ("pyagrum-belief-propagation", "peers.pyagrum_engines:PyagrumBeliefPropagation"),
        ("auto", "discrete.decoding.auto:AutoDecoding"),
        ("integer-program", "discrete.decoding.integer_program:IntegerProgram"),
        ("linear-relaxation", "discrete.decoding.linear_relaxation:LinearRelaxation"),
        ("dual-decomposition", "discrete.decoding.dual_decomposition:DualDecomposition"),
        ("simulated-annealing", "discrete.decoding.simulated_annealing:SimulatedAnnealing"),
        ("iterated-modes", "discrete.decoding.iterated_modes:IteratedModes"),
        ("neighbourhood-search", "discrete.decoding.neighbourhood_search:NeighbourhoodSearch"),
        ("neighbourhood-search", "discrete.decoding.marginal_search:MarginalSearch"),
        ("node-splitting", "discrete.decoding.node_splitting:NodeSplitting"),
        ("toulbar2", "peers.toulbar2:Toulbar2"),
        ("dwave-simulated-annealing", "peers.dwave_annealing:DwaveSimulatedAnnealing"),
        ("command", "users.command:Command"),
    ],
    Kind.DENSITY: [
        ("auto", "continuous.auto:AutoContinuous"),
        ("inverse-cdf", "continuous.direct.inverse_cdf:InverseCdf"),
        ("cholesky", "continuous.direct.cholesky:Cholesky"),
        ("ancestral", "continuous.direct.ancestral:GaussianAncestral"),
        ("quadrature", "continuous.quadrature.method:Quadrature"),
        ("rejection", "continuous.importance.rejection:EnvelopeRejection"),
        ("importance", "continuous.importance.sampling:Importance"),
        ("gibbs", "continuous.mcmc.gibbs:ContinuousGibbs"),
        ("block-gibbs", "continuous.mcmc.gibbs:ContinuousBlockGibbs"),
        ("metropolis-hastings", "continuous.mcmc.metropolis_hastings:ContinuousMetropolisHastings"),
        ("hamiltonian", "continuous.mcmc.hamiltonian:Hamiltonian"),
        ("nuts", "continuous.mcmc.nuts:Nuts"),
        ("langevin", "continuous.mcmc.langevin:Langevin"),
        ("metropolis-within-gibbs", "continuous.mcmc.within_gibbs:MetropolisWithinGibbs"),
        ("parallel-tempering", "continuous.mcmc.parallel_tempering:ContinuousTempering"),
        ("sequential-monte-carlo", "continuous.smc.sampler:SequentialMonteCarlo"),
        (
            "expectation-propagation",
            "continuous.variational.expectation_propagation:ExpectationPropagation",
        ),
        (
            "belief-propagation",
            "continuous.variational.belief_propagation:GaussianBeliefPropagation",
        ),
        ("pymc-advi", "peers.pymc_advi:PymcAdvi"),
        ("pymc", "peers.pymc_continuous:PymcContinuous"),
        ("nutpie", "peers.nutpie_nuts:Nutpie"),
        ("emcee", "peers.emcee_ensemble:Emcee"),
        ("stored-draws", "users.stored_draws:StoredDraws"),
        ("auto", "continuous.simulated_annealing:ContinuousAnnealing"),
        ("simulated-annealing", "continuous.simulated_annealing:ContinuousAnnealing"),
    ],
    Kind.TIME_SERIES: [
        ("auto", "sequential.auto:AutoFilter"),
        ("kalman-filter", "sequential.kalman_filter:KalmanFilter"),
        ("forward-algorithm", "sequential.forward_algorithm:ForwardAlgorithm"),
        ("grid-filter", "sequential.grid_filter:GridFilter"),
        ("sequential-importance", "sequential.sequential_importance:SequentialImportance"),
        ("particle-filter", "sequential.particle_filter:ParticleFilter"),
        ("particles-filter", "peers.particles_filter:ParticlesFilter"),
        ("auto", "sequential.auto:AutoSmoother"),
        ("kalman-smoother", "sequential.kalman_filter:KalmanSmoother"),
        ("forward-backward", "sequential.forward_algorithm:ForwardBackward"),
        ("grid-smoother", "sequential.grid_filter:GridSmoother"),
        ("particle-smoother", "sequential.particle_smoother:ParticleSmoother"),
        ("particles-smoother", "peers.particles_filter:ParticlesSmoother"),
    ],
    Kind.DATA: [
        ("pseudo-likelihood", "learning.pseudo_likelihood:PseudoLikelihood"),
        ("maximum-likelihood", "learning.maximum_likelihood:MaximumLikelihood"),
        ("sklearn-logistic-regression", "peers.sklearn_logistic:SklearnLogisticRegression"),
    ],
}


def names() -> list[str]:
    return list(dict.fromkeys(name for entries in BUILT_IN.values() for name, _ in entries))


def _imported(place: str) -> type[Method]:
    module, class_name = place.split(":")
    return getattr(import_module(f"harness.methods.{module}"), class_name)


def find_class(name: str, kind: Kind, task: Task) -> type[Method] | None:
    classes = (_imported(place) for known, place in BUILT_IN[kind] if known == name)
    return next((found for found in classes if found.serves(kind, task)), None)


def default_name(kind: Kind, task: Task) -> str:
    return next(name for name, _ in BUILT_IN[kind] if find_class(name, kind, task))


def pairs_of(name: str) -> list[Pair]:
    """Return the kinds and tasks that a method of this name serves, or refuse the name."""
    if name not in names():
        raise unknown_method(name)
    return [pair for pair in PAIRS if find_class(name, *pair)]


def method_class(name: str, kind: Kind, task: Task) -> type[Method]:
    if found := find_class(name, kind, task):
        return found
    if name not in names():
        raise unknown_method(name, [(kind, task)])
    raise InputError(f"method {_is_for_others(name, name, [(kind, task)])}")


def unknown_method(
    name: str, pairs: Sequence[Pair] = (), plugins: Sequence[str] = ()
) -> InputError:
    """Refuse a name, and suggest what it may stand for on these kinds and tasks, or on any."""
    meant = meant_by(name, [*names(), *plugins])
    fitting = [known for known in meant if known in plugins or _serves(known, pairs or PAIRS)]
    if fitting:
        advice = f"Did you mean {fitting[0]!r}{', with the task map' * is_for_map(name)}?"
    elif meant:
        advice = _is_for_others(meant[0], name, pairs)
    else:
        advice = did_you_mean(name, [*(_choices(pairs) or names()), *plugins])
    return InputError(f"there is no method {name!r}. {advice}")


def _serves(name: str, pairs: Sequence[Pair]) -> bool:
    return any(find_class(name, *pair) for pair in pairs)


def _choices(pairs: Sequence[Pair]) -> list[str]:
    return [name for name in names() if _serves(name, pairs)]


def _is_for_others(name: str, typed: str, pairs: Sequence[Pair]) -> str:
    choices = _choices(pairs)
    twin = next((known for known in meant_by(typed, []) if known in choices), None)
    advice = f"Did you mean {twin!r}?" if twin else f"Choose from {', '.join(choices)}."
    return f"{name!r} is for {_listed(pairs_of(name))}, and this is {_listed(pairs)}. {advice}"


def _listed(pairs: Sequence[Pair]) -> str:
    """Name each kind once, as in "marginals or map on a network"."""
    phrases = []
    for kind in dict.fromkeys(kind for kind, _ in pairs):
        *tasks, last = (task for of, task in pairs if of is kind)
        phrases.append(" or ".join([*map(str, tasks), described(kind, last)]))
    return " and ".join(phrases)


def method_classes(kind: Kind, task: Task) -> Iterator[type[Method]]:
    """Yield each method once: a name that only stands for another method is left out."""
    for name, place in BUILT_IN[kind]:
        if (found := _imported(place)).name == name and found.serves(kind, task):
            yield found


def make_method(
    name: str, kind: Kind, task: Task, options: Mapping[str, Any] | None = None
) -> Method:
    """Return the method with its options checked. They may be given as text."""
    return method_class(name, kind, task).from_options(options or {}, name)
