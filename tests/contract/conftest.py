"""Every registered method runs the tests in this folder that apply to it."""

import pytest
from support import adapted

from anypca._base.registry import all_methods


@pytest.fixture(params=all_methods().values(), ids=all_methods().keys())
def method(request):
    return adapted(request.param)


@pytest.fixture
def make(method):
    """Builds the method, or skips the test if it lacks one of the parameters."""

    def build(n_components=2, **parameters):
        known = method().get_params()
        if lacking := parameters.keys() - known.keys():
            pytest.skip(f"has no {lacking}")
        seed = {"random_state": 0} if "random_state" in known else {}
        return method(n_components, **{**seed, **parameters})

    return build


@pytest.fixture(scope="module")
def plain_results():
    """Keeps a fit that several cases are compared with."""
    return {}
