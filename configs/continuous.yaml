# Each continuous method on the problems that suit it, and two failures that must own up.
name: continuous
seed: 1
replicates: 20
budget: {samples: 1e5}
problems:
  - categorical
  - exponential
  - gaussian
  - {name: gamma, model: scipy, distribution: gamma, shapes: [2.5]}
  - dirichlet
  - multivariate-normal
  - magic-niab
  - {model: ecoli70, evidence: {lacY: 2.0, cspG: 1.5}}
  - {model: gaussian-field, size: 6}
  - beta-bernoulli
  - normal-mean
  - mixture
  - clutter
  - {model: probit, rows: 100, columns: 3}
  - logistic
  - eight-schools
  - {name: clutter-mode, model: clutter, task: map}
  - {name: logistic-mode, model: logistic, task: map}
methods:
  - {method: inverse-cdf, problems: [categorical, exponential, gaussian, gamma, dirichlet]}
  - {method: cholesky, problems: [multivariate-normal, magic-niab, ecoli70, gaussian-field]}
  - {method: ancestral, problems: magic-niab}
  - {method: rejection, problems: [gamma, beta-bernoulli, normal-mean, mixture, logistic]}
  - {method: rejection, budget: {samples: 1e6}, problems: clutter}
  - method: importance
    problems: &densities
      [gaussian, gamma, dirichlet, multivariate-normal, ecoli70, mixture, clutter, probit, logistic, eight-schools]
  - {method: importance, proposal: prior, problems: [beta-bernoulli, normal-mean, clutter, eight-schools]}
  - {method: metropolis-hastings, problems: *densities}
  - {method: metropolis-hastings, proposal: {grid: [independence, langevin]}, problems: [multivariate-normal, logistic]}
  - {method: gibbs, problems: [gaussian-field, magic-niab, clutter, probit]}
  - {method: block-gibbs, problems: [multivariate-normal, gaussian-field, probit]}
  - {method: gibbs, budget: {samples: 1e6}, problems: eight-schools}
  - {method: block-gibbs, budget: {samples: 1e6}, problems: eight-schools}
  - {method: expectation-propagation, replicates: 1, problems: [normal-mean, clutter, probit, logistic]}
  - {method: belief-propagation, replicates: 1, problems: [multivariate-normal, gaussian-field, magic-niab]}
  - {method: simulated-annealing, replicates: 5, problems: "*-mode"}
  - {method: pymc, target_accept: 0.95, budget: {samples: 1e4}, replicates: 4, problems: eight-schools}
  # A random walk is right on one mode, and cannot cross between two that are far apart.
  - {method: metropolis-hastings, proposal: random-walk, problems: [gamma, clutter, mixture]}
  # Lighter tails than the target's give weights of infinite variance.
  - {label: light-tailed importance, method: importance, proposal: normal, scale: 0.4, problems: gaussian}
