# Our samplers beside the peers' versions of the same algorithms. Needs the `peers` extra.
# Divide `samples` by `seconds` for the rates, and read `ess_true_per_second` for PyMC.
name: speed-samplers
seed: 1
replicates: 5
budget: {seconds: 0.5}
problems:
  - {model: alarm, random_evidence: {leaves: 0.1}}
  - {model: hepar2, random_evidence: {leaves: 0.1}}
  - {model: andes, random_evidence: {leaves: 0.1}}
  - {model: pigs, random_evidence: {leaves: 0.1}}
methods:
  - {method: likelihood-weighting, threads: [1, 2]}
  - {method: gibbs, threads: [1, 2]}
  - {method: gibbs, start: random}
  - {method: pgmpy-likelihood-weighting, budget: {samples: 5e4}, replicates: 3}
  - {method: pyagrum-likelihood-weighting, budget: {seconds: 1}, replicates: 3}
  - {method: pyagrum-gibbs, budget: {seconds: 1}, replicates: 3}
  - {method: pymc, budget: {seconds: 10}, replicates: 4, problems: [alarm*, hepar2*]}
