"""PyMC models with discrete free variables: summed out where that is cheap, else kept."""
