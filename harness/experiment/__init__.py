"""Configs, the trials that they stand for, and stored results."""
