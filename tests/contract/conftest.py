"""Every registered method runs the tests in this folder that apply to it."""

import warnings

import pytest
from sklearn.exceptions import ConvergenceWarning
from support import adapted, briefly, with_known

import anypca
from anypca._base.registry import all_methods


@pytest.fixture(params=all_methods().values(), ids=all_methods().keys())
def method(request):
    return adapted(request.param)


@pytest.fixture
def make(method):
    """Builds the method with one start, or skips the test if it lacks one of the parameters."""

    def build(n_components=2, **parameters):
        if lacking := parameters.keys() - method().get_params().keys():
            pytest.skip(f"has no {lacking}")
        model = with_known(method(n_components), random_state=0, n_init=1, n_atoms=6)
        if issubclass(
            method, anypca.SupervisedMixturePCA
        ):  # one start often ends in another minimum
            model.n_init = "auto"
        return model.set_params(**parameters)

    return build


@pytest.fixture
def brief(make):
    """As ``make``, with a few iterations: for tests that hold wherever a fit stops."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        yield lambda *arguments, **parameters: briefly(make(*arguments, **parameters))


@pytest.fixture(scope="module")
def plain_results():
    """Keeps a fit that several cases are compared with."""
    return {}
