"""Exponential-family methods whose components are made of few features."""
