"""Inference that uses the structure of noisy-OR and noisy-MAX gates."""
