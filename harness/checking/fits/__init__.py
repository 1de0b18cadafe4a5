"""Judging draws that a user already has."""
