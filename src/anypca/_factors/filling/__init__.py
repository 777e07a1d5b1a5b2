"""Filling gaps: predictions that are blended and checked on hidden cells, and random draws."""
