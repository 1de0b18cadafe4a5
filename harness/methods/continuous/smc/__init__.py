"""Sequential Monte Carlo: tempered particles, the mixture fitted to them, and islands."""
