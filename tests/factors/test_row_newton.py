import numpy as np

from anypca._factors.row_newton import update_hessians


def test_a_huge_change_of_slope_leaves_a_hessian_that_can_be_solved():
    hessians, steps, changes = np.eye(2)[None], np.ones((1, 2)), np.full((1, 2), 2.0**70)
    update_hessians(hessians, np.arange(1), steps, changes)
    np.testing.assert_allclose(np.linalg.solve(hessians[0], changes[0]), steps[0], rtol=1e-2)
