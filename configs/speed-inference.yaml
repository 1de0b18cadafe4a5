# Exact inference and belief propagation beside pyAgrum's, on all 24 bnlearn networks. Needs the
# `peers` extra. Compare `seconds` for the exact methods, and `seconds` over `samples` (iterations)
# for propagation, which a tolerance of 0 keeps from stopping early.
name: speed-inference
seed: 1
replicates: 3
budget: {seconds: 10}
limits: {seconds: 15, truth_seconds: 20}
problems: [asia, cancer, earthquake, sachs, survey, alarm, barley, child, insurance, mildew, water,
  hailfinder, hepar2, win95pts, andes, diabetes, link, munin1, munin2, munin3, munin4, munin,
  pathfinder, pigs]
methods:
  - exact
  - pyagrum-exact
  - {method: belief-propagation, tolerance: 0, budget: {samples: 1000}}
  - {method: pyagrum-belief-propagation, tolerance: 0, budget: {samples: 50}}
