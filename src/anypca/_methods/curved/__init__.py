"""Links that are not linear in the scores."""
