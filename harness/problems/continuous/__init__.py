"""Distributions over real numbers: standard laws, Gaussians and posteriors."""
