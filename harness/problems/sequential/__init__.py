"""State-space models: a hidden state that moves in steps, seen through noise."""
