# As more leaves are observed, rejection keeps fewer draws and likelihood weighting's weights
# collapse onto a few. Compare `ess_true` down the problems, and see `reliable` turn false.
name: weight-collapse
seed: 1
replicates: 20
budget: {samples: [1e4, 1e5]}
problems:
  - model: hepar2
    random_evidence: {leaves: [1, 4, 16, 40]}
  - model: pigs
    random_evidence: {leaves: [2, 8, 16, 32, 64]}
methods:
  - rejection
  - likelihood-weighting
  - guided-importance
