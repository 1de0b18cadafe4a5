"""True marginals over the reals, for continuous and sequential problems."""
