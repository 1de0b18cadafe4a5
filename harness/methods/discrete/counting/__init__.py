"""Models that are mostly constraints: counting their solutions, and the states that none holds."""
