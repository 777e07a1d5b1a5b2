"""Optimisers and linear algebra that know nothing of links or families."""
