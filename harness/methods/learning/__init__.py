"""Estimators of a Markov network's parameters."""
