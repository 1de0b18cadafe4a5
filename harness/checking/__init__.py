"""A second opinion on an answer, from a route that owes nothing to its method."""
