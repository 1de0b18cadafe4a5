# Particle filters against exact filters, and what becomes of the weights without resampling.
name: tracking
seed: 1
replicates: 20
budget: {samples: [2e3, 2e5]}
problems:
  - nile
  - {name: nile-with-gaps, model: nile, missing: [20, 21, 22, 23, 24, 60]}
  - linear-gaussian
  - hidden-markov
  - {model: stochastic-volatility, steps: 100}
  - {model: growth, steps: 50}
methods:
  - {method: particle-filter, proposal: {grid: [bootstrap, guided]}}
  - {method: particle-filter, resampling: {grid: [stratified, residual, multinomial]}, problems: nile}
  - {method: sequential-importance, budget: {samples: [2e3, 5e4]}}
