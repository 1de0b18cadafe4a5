# The limit of any check: a black box with three modes about eight deviations apart, one of which is
# a tenth as wide as the widest. `python configs/calibration.py results/narrow-modes` prints the rates.
name: narrow-modes
seed: 1
replicates: 1
budget: {seconds: 3}
problems:
  - {name: narrow, model: random-mixture, dimension: {grid: [3, 5, 8]}, narrowest: 0.1, seed: {first: 1000, count: 15}}
methods:
  - {method: auto, check: inexact}
