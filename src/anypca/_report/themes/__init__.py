"""The report of a corpus's themes."""
