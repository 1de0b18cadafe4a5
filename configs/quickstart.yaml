# Five samplers on three small Bayesian networks, each scored against the exact answer.
name: quickstart
seed: 1
replicates: 20
budget: {samples: [1e3, 1e4, 1e5]}
problems:
  - model: sprinkler
    evidence: {Sprinkler: true, WetGrass: true}
  # `either` is a deterministic OR, which traps a chain that changes one variable at a time.
  - model: asia
    evidence: {xray: yes, dysp: yes}
  - model: alarm
    evidence: {HRBP: HIGH, BP: LOW, CVP: HIGH}
methods:
  # The reference MCMC. It compiles each network first, and is given a smaller budget.
  - {method: pymc, budget: {samples: [1e3, 3e3]}, replicates: 4}
  - rejection
  - likelihood-weighting
  - gibbs
  - metropolis-hastings
