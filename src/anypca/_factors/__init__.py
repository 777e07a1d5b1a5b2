"""The low-rank link model: a likelihood, a prior and a solver, each a part of its own."""
