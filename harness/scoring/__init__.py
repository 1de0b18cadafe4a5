"""All that needs the truth: errors, bias and variance, verdicts."""
