name: format-1
seed: 1
replicates: 2
budget:
  samples: [200]
threads: 1
limits: {memory: 4GiB, truth_seconds: 120.0, seconds: 600.0}
problems:
- name: sprinkler
  model: sprinkler
  evidence: {Sprinkler: 'true', WetGrass: 'true'}
  task: marginals
- {name: decoded, model: sprinkler, task: map}
- {name: gaussian, model: gaussian, task: marginals, mean: 0.0, deviation: 1.0}
methods:
- {method: likelihood-weighting, label: likelihood-weighting}
- method: gibbs
  label: gibbs
  problems: [sprinkler]
  chains: null
  burn_in: null
  start: importance
  initial: null
  max_table: null
  scan: systematic
  tally: rao-blackwell
- {method: exact, label: exact, max_table: null}
- {method: inverse-cdf, label: inverse-cdf}
