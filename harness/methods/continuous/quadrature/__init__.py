"""Densities of one or two dimensions: a scan for their mass, then adaptive integration."""
