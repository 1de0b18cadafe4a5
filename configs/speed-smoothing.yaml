# Our backward sampler beside the `particles` library's, with as many paths as particles.
# Its rows are skipped unless HARNESS_PARTICLES_PYTHON names the Python of an environment that has it.
name: speed-smoothing
seed: 1
replicates: 5
budget: {samples: [1e3, 1e4, 1e5]}
problems:
  - {name: volatility, model: stochastic-volatility, steps: 500, task: smoothing}
methods:
  - particle-smoother
  - {method: particles-smoother, backward: mcmc, replicates: 2}
  - {method: particles-smoother, backward: mcmc, moments: false, budget: {samples: 1e3}}
  - {method: particles-smoother, backward: reject, budget: {samples: 1e3}, replicates: 2}
