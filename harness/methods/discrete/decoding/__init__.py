"""Methods that look for the most probable assignment."""
