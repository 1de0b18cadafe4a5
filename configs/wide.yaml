# Models that no junction tree can hold, and whose truth is known from their structure. The methods
# get only the tables. Raise a `size` or a `coupling` to see where each method gives out.
name: wide
seed: 1
replicates: 4
budget: {seconds: 1}
problems:
  - {model: planar-glass, size: 40}
  - {model: dense-spins, size: 100}
  - {model: dense-potts, size: 100}
  - model: diagnosis
    causes: 200
    findings: 60
    parents: 40
    random_evidence: {positive: 14, negative: 20}
methods:
  - auto
  - gibbs
  - block-gibbs
  - parallel-tempering
  - annealed-importance
  - mini-bucket-importance
  - {method: likelihood-weighting, problems: diagnosis}
  - {method: noisy-or-annealing, problems: diagnosis}
  - {method: compressed-elimination, problems: planar-glass, budget: {seconds: 10}, replicates: 1}
  - {method: belief-propagation, replicates: 1}
  - mean-field
