"""The method contract, budgets, the driver and workers with hard limits."""
