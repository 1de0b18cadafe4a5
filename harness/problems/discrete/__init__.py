"""Bayesian and Markov networks, and the questions put to them."""
