"""Samplers that make independent, weighted draws."""
