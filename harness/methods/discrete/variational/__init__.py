"""Message passing and other deterministic approximations."""
