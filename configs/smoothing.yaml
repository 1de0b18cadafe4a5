# Backward sampling against exact smoothers. The `coverage` column judges its error bars.
name: smoothing
seed: 1
replicates: 20
budget: {samples: [2e3, 2e4]}
problems:
  - {model: nile, task: smoothing}
  - {model: linear-gaussian, task: smoothing}
  - {model: hidden-markov, task: smoothing}
  - {model: stochastic-volatility, steps: 100, task: smoothing}
  - {model: growth, steps: 50, task: smoothing}
methods:
  - particle-smoother
  - {method: particle-smoother, moves: 4, problems: [nile, linear-gaussian]}
  # The bootstrap filter's weights collapse at one surprising observation of `growth`.
  - {method: particle-smoother, proposal: guided, problems: [growth]}
