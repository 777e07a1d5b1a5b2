"""Learners that see each row once, and are charged for it before they learn from it."""
