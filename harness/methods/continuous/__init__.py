"""Methods for continuous targets."""
