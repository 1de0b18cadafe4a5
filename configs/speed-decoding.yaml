# Our annealer beside dwave-samplers' on ±J spin glasses, on one thread. Needs the `peers` extra.
# For each of the peer's rows, find our quickest row whose median `map_log_value` is as high: the
# ratio of their `seconds` is the speed-up. One long read is the peer's best split; the row with 16
# reads checks that.
name: speed-decoding
seed: 1
replicates: 7
budget: {seconds: [0.05, 0.4, 3.2]}
limits: {truth_seconds: 2}
problems:
  - {name: glass, model: spin-glass, size: {grid: [32, 100]}, task: map}
methods:
  - {method: simulated-annealing, budget: {seconds: [0.006, 0.012, 0.025, 0.05, 0.2, 1.6]}}
  - dwave-simulated-annealing
  - {method: dwave-simulated-annealing, schedule: linear, budget: {seconds: 0.4}}
  - {method: dwave-simulated-annealing, reads: 16, budget: {seconds: 0.4}}
