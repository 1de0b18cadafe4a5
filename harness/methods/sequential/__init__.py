"""Filters for state-space models."""
