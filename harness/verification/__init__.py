"""Checks of whether a method is right, and small problems that expose faults."""
