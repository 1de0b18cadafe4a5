# Our continuous samplers beside the peers, on one thread. Needs the `peers` extra.
# The lowest ESS a second is ess * samples / trace_draws / seconds.
# Particle-steps a second are 500 * samples / seconds. The `particles` rows are skipped unless
# HARNESS_PARTICLES_PYTHON names the Python of an environment that has that library.
name: speed-continuous
seed: 1
replicates: 3
budget: {seconds: 1}
problems:
  - {name: gaussian, model: multivariate-normal, size: 10, correlation: 0.9}
  - {name: logistic, model: logistic, rows: 200, columns: 5}
  - {name: gaussian-in-pymc, model: "pymc_models.py:gaussian"}
  - {name: logistic-in-pymc, model: "pymc_models.py:logistic"}
  - {name: volatility, model: stochastic-volatility, steps: 500}
methods:
  - {method: metropolis-hastings, problems: [gaussian*, logistic*]}
  # NUTS gets longer, so that tuning is a small part of its time.
  - {method: pymc, mass: {grid: [diagonal, full]}, budget: {seconds: 4}, problems: [gaussian*, logistic*]}
  - method: emcee
    move: {grid: [stretch, differential]}
    walkers: {grid: [32, 256]}
    problems: [gaussian*, logistic*]
  - {method: particle-filter, budget: {samples: [1e3, 1e5]}, replicates: 5, problems: volatility}
  - method: particles-filter
    moments: {grid: [true, false]}
    budget: {samples: [1e3, 1e5]}
    problems: volatility
