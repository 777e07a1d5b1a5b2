"""The estimators, in groups that do not import one another."""
