"""What a run can tell about itself with no truth at hand."""
