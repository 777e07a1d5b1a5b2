"""Methods that also fit a label."""
