# How often is a reliable answer wrong, and how often is a right one doubted? Each sampler meets
# seeded problems of every kind, once with any second opinion and once with the exact ones barred.
# `python configs/calibration.py results/calibration` prints the rates.
name: calibration
seed: 1
replicates: 1
budget: {samples: 20000}
problems:
  - {name: easy-bayesian, model: random-network, size: 14, parents: 3, width: 8, random_evidence: {variables: 2}, seed: {first: 3000, count: 1000}}
  - {name: easy-markov, model: potts, size: 4, coupling: 0.5, field: 0.5, seed: {first: 3000, count: 500}}
  # Nearly deterministic tables, with evidence that takes no notice of what is likely.
  - {name: nasty-bayesian, model: random-network, size: 20, parents: 3, width: 10, concentration: {grid: [0.1, 0.2]}, evidence: {x19: 1, x17: 0, x14: 1, x11: 0}, seed: {first: 3000, count: 250}}
  - {name: nasty-markov-ferromagnet, model: ising, size: 5, coupling: 1.2, field: 0.3, seed: {first: 3000, count: 100}}
  - {name: nasty-markov-glass, model: spin-glass, size: 5, coupling: 2.5, field: 1, seed: {first: 3000, count: 100}}
  - {name: nasty-markov-code, model: ldpc, size: 18, noise: 0.1, seed: {first: 3000, count: 50}}
  - {name: easy-density-normal, model: random-gaussian, dimension: {grid: [2, 5]}, seed: {first: 3000, count: 50}}
  - {name: easy-density-skewed, model: random-warped, dimension: 3, seed: {first: 3000, count: 50}}
  # Narrow modes in more dimensions can escape every search. narrow-modes.yaml measures those.
  - {name: nasty-density-narrow, model: random-mixture, dimension: {grid: [1, 2]}, narrowest: 0.1, seed: {first: 3000, count: 40}}
  - {name: nasty-density-modes, model: random-mixture, dimension: 3, narrowest: 0.4, seed: {first: 3000, count: 40}}
  - {name: nasty-density-tails, model: random-warped, dimension: 3, skew: 1, tails: 2, seed: {first: 3000, count: 15}}
  - {name: nasty-density-funnel, model: random-funnel, dimension: 4, spread: 2, seed: {first: 3000, count: 15}}
  - {name: easy-series, model: local-level, steps: 20, seed: {first: 3000, count: 300}}
  - {name: nasty-series-jump, model: local-level, steps: 16, degrees_of_freedom: 4, jump: {grid: [3, 8]}, seed: {first: 3000, count: 50}}
  - {name: nasty-series-lag, model: local-level, steps: 30, deviation: 0.05, sensor_deviation: 1, jump: {grid: [1, 3]}, at: 0.3, seed: {first: 3000, count: 50}}
methods:
  - {method: likelihood-weighting, replicates: 2, check: [true, inexact], problems: "*-bayesian*"}
  - {method: rejection, replicates: 2, check: [true, inexact], problems: "*-bayesian*"}
  - {method: guided-importance, replicates: 2, check: [true, inexact], problems: "*-bayesian*"}
  - {method: gibbs, replicates: 2, check: [true, inexact], problems: ["*-bayesian*", "*-markov*"]}
  - {method: metropolis-hastings, replicates: 2, check: [true, inexact], problems: ["*-bayesian*", "*-markov*"]}
  - {method: block-gibbs, max_table: 8, check: [true, inexact], problems: ["*-bayesian*", "*-markov*"]}
  - {method: mini-bucket-importance, max_table: 8, check: [true, inexact], problems: ["*-bayesian*", "*-markov*"]}
  - {method: annealed-importance, check: [true, inexact], problems: ["*-bayesian*", "*-markov*"]}
  - {method: parallel-tempering, replicates: 2, check: [true, inexact], problems: ["*-bayesian*", "*-markov*"]}
  - {method: belief-propagation, check: [true, inexact], problems: ["*-bayesian*", "*-markov*"]}
  - {method: metropolis-hastings, check: [true, inexact], problems: "*-density*"}
  - {method: importance, check: [true, inexact], problems: "*-density*"}
  - {method: sequential-monte-carlo, check: [true, inexact], problems: "*-density*"}
  - {method: particle-filter, check: [true, inexact], problems: "*-series*"}
  - {method: sequential-importance, check: [true, inexact], problems: "*-series*"}
