"""Draws from the posterior of a linear link."""
