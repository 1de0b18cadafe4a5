"""Elimination along a path, with each message kept as a tensor train of low rank."""
