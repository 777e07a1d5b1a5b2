"""A link that is a smooth, nonlinear function of the scores."""
