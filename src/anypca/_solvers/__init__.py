"""Optimisers and their parts. They see the data only through the sweep and through margins."""
