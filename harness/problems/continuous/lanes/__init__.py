"""Compiling a PyMC model's graphs into vector instructions, with one point in each lane."""
