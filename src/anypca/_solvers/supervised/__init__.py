"""Fits that also see a label."""
