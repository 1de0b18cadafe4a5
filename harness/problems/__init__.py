"""Questions to answer: immutable data, checked once, where it enters."""
