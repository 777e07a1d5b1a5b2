"""The fit and the scores from samples of the cells, at a cost that follows the stored ones.

docs/sampled.md says what is estimated, and how well.
"""
