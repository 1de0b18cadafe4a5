# Draw data exactly from a known Markov network, and fit it back. The report shows the parameters'
# bias and variance, and the time, against the number of rows. The last methods need `peers`.
name: learning
seed: 1
replicates: 20
budget: {seconds: 30}
problems:
  - {model: ising, size: 6, coupling: 0.3, task: learning, rows: {grid: [1e2, 1e3, 1e4, 1e5]}}
  - {model: potts, size: 4, states: 3, task: learning, rows: {grid: [1e3, 1e4, 1e5]}}
  # For speed: compare `seconds`. Drawing the data takes longer than fitting it, and is not timed.
  - {name: wide, model: ising, size: 20, coupling: 0.3, task: learning, rows: 1e4}
  - {name: dense, model: dense-spins, size: 22, task: learning, rows: 3e4}  # a complete graph
methods:
  - pseudo-likelihood
  - {method: pseudo-likelihood, standard_errors: false, problems: [wide, dense]}  # as the peer
  - {method: maximum-likelihood, problems: [ising*, potts*]}
  - {method: sklearn-logistic-regression, replicates: 5}
  - {method: sklearn-logistic-regression, solver: lbfgs, replicates: 5, problems: dense}
