"""The fit under a learnt prior: scores and loadings are both integrated out.

Scores are standard normal, and each component's loadings are normal with a variance of its own,
which the fit learns. Each row and each column has a normal posterior. docs/method.md has the
model.
"""
