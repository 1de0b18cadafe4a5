# Fast but biased against slow but consistent. A variational method's error stops falling once it
# has converged, and a sampler's does not: the report gives the time at which they cross. As the
# coupling grows, the bias grows, and the samplers mix more slowly.
name: variational-vs-sampling
seed: 1
replicates: 8
budget: {seconds: [0.003, 0.01, 0.03, 0.1, 0.3, 1]}
problems:
  - {model: spin-glass, size: 12, field: 0.5, coupling: {grid: [0.25, 0.5, 1, 2]}}
methods:
  - {method: belief-propagation, budget: {seconds: 1}, replicates: 2}
  - {method: tree-reweighted, budget: {seconds: 1}, replicates: 2}
  - {method: mean-field, budget: {seconds: 1}}
  - gibbs
  - block-gibbs
