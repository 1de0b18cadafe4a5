"""Numba pieces that methods share."""
