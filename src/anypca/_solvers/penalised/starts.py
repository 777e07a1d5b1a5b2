"""Where the penalised descent starts: at a rough dense fit, turned towards sparse loadings."""

import numpy as np

from anypca._solvers.principal_axes import varimax
from anypca._solvers.ridge_factors import RidgeFactors
from anypca._solvers.rough_fit import standardised
from anypca._sweep.request import Products
from anypca._types import Array


def towards_sparse(factors: RidgeFactors, parameters: Array) -> Array:
    """The same link, at the varimax rotation of the loadings, the strongest component first."""
    parameters, rank, link = standardised(factors, parameters), factors.rank, factors.link
    rows, columns = factors.split(parameters)
    scores, loadings = rows[:, :rank], columns[:, :rank]
    masses = factors.curvature(parameters, Products(for_columns=link.covariates[:, :1])).for_columns
    # Under a free row intercept, the loadings' zero is where most of the data's weight lies.
    common = np.linalg.pinv(link.row_intercept.T @ (masses * link.row_intercept)) @ (
        link.row_intercept.T @ (masses * loadings)
    )
    loadings -= link.row_intercept @ common
    rows[:, rank:] += scores @ common.T
    rotation = simplest_rotation(np.sqrt(masses) * loadings)
    scores[:], loadings[:] = scores @ rotation, loadings @ rotation
    return parameters


def simplest_rotation(loadings: Array) -> Array:
    rotation = varimax(loadings, np.ones(len(loadings)), tol=1e-5)
    return rotation[:, np.argsort(-np.linalg.norm(loadings @ rotation, axis=0), kind="stable")]
