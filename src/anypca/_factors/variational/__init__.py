"""Scores that are integrated out, under a normal approximation to each row's posterior."""
