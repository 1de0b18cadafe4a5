"""Methods for Bayesian and Markov networks."""
