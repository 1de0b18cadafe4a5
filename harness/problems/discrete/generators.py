"""Seeded families of models."""

GENERATORS: dict = {}
