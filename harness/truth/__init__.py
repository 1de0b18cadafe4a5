"""Exact answers, each with its origin."""
