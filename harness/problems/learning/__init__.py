"""Fitting a Markov network of a given structure to rows of data."""
