# Do the intervals of `excess_mse` hold the true gap? Five models have a hundred small studies each
# with their exact answers withheld, and one large study with them, which gives the true gap.
#   harness run configs/no-exact-answer.yaml
#   python configs/no_exact_answer.py results/no-exact-answer
replicates: 1
budget: {samples: 300}
limits: {truth_seconds: 600}
problems:
  - {name: asia, model: asia, cases: &many {simulate: 3000, leaves: 1}, seed: 1000}
  - {name: child, model: child, cases: *many, seed: 1000}
  - {name: alarm, model: alarm, cases: *many, seed: 1000}
  - {name: insurance, model: insurance, cases: *many, seed: 1000}
  - {name: sachs, model: sachs, cases: *many, seed: 1000}
  - {model: asia, cases: &few {simulate: 60, leaves: 1}, truth: none, seed: &seeds {count: 100}}
  - {model: child, cases: *few, truth: none, seed: *seeds}
  - {model: alarm, cases: *few, truth: none, seed: *seeds}
  - {model: insurance, cases: *few, truth: none, seed: *seeds}
  - {model: sachs, cases: *few, truth: none, seed: *seeds}
methods:
  - likelihood-weighting
  - belief-propagation
