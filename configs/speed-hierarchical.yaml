# `auto` beside nutpie on PyMC models of 200 to 1,000 dimensions, on one thread. Needs the `peers` extra.
# Compare `ess_total` over `seconds`, which count the tuning.
# Each problem asks for its slowest variables only, so that ArviZ sees whole chains.
name: speed-hierarchical
seed: 1
replicates: 2
budget: {seconds: 3}
problems:
  - {name: varying-slopes, model: "hierarchical_models.py:varying_slopes", truth: none, variables: [mean, scale]}
  - {name: item-response, model: "hierarchical_models.py:item_response", truth: none, variables: [spread, discrimination]}
  - {name: volatility, model: "hierarchical_models.py:volatility", truth: none, variables: [level, step, freedom]}
  - {name: centred-volatility, model: "hierarchical_models.py:centred_volatility", truth: none, variables: [level, step, memory]}
  - {name: latent-gp, model: "hierarchical_models.py:latent_gp", truth: none, variables: [level, amplitude]}
  - {name: correlated-effects, model: "hierarchical_models.py:correlated_effects", truth: none, variables: [root, mean, noise]}
  - {name: football, model: "hierarchical_models.py:football", truth: none, variables: [base, home, attack_scale, defence_scale, shape]}
methods:
  - auto
  # One chain and more time, so that tuning is a small part of it.
  - {method: nutpie, mass: diagonal, chains: 1, replicates: 1, budget: {seconds: 6}}
  # Tuning its low-rank matrix takes up to half a minute on each, so it runs where it stands to gain most.
  - {method: nutpie, mass: low-rank, chains: 1, burn_in: 400, replicates: 1, budget: {seconds: 15}, problems: latent-gp}
