"""Fits in which each row is shared out among clusters, atoms or topics."""
