"""Model, evidence and data files, as their tools save them."""
