"""The objectives that L-BFGS is given, each against its own finite differences."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from support import planted_counts, with_gaps

import anypca
from anypca._factors.variational.stepper import VariationalStepper
from anypca._numerics.quasi_newton import LongMemory

COUNTS = with_gaps(planted_counts((30, 9)))
MIXED = pd.DataFrame(COUNTS[:, :4], columns=list("abcd")).assign(
    kind=list("abc") * 10, yes=1 * (COUNTS[:, 5] > 2)
)
FAMILY = dict(enumerate(["gaussian", "gaussian", "poisson", "negative_binomial"]))
FAMILY |= {"kind": "categorical", "yes": "bernoulli"}
EXTRAS = {"covariates": np.arange(30) % 4, "offset": np.sin(np.arange(270)).reshape(30, 9) / 3}
LABELS = np.arange(30) % 3


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("model", "arguments", "options"),
    [
        (anypca.PoissonLognormalPCA(size_factor="fit", n_init=1), [COUNTS], EXTRAS),
        (anypca.ExponentialICA(size_factor="fit"), [COUNTS], EXTRAS),
        (anypca.ExponentialICA(family=FAMILY), [MIXED], {}),
        (anypca.ExponentialCCA(second_family=FAMILY, size_factor="fit"), [COUNTS, MIXED], EXTRAS),
        (anypca.ExponentialPCA(size_factor="fit"), [COUNTS], EXTRAS),
        (anypca.ExponentialPCA(family=FAMILY), [MIXED], {}),
        (anypca.KernelExponentialPCA(size_factor="fit"), [COUNTS], EXTRAS),
        (anypca.SemiparametricPCA(n_atoms=4, size_factor="fit"), [COUNTS], {}),
        (anypca.SemiparametricPCA(n_atoms=4, size_factor="total"), [COUNTS], {}),
        (anypca.SemiparametricPCA(n_atoms=4, family=FAMILY), [MIXED], {}),
        (anypca.SupervisedExponentialPCA(), [COUNTS, LABELS], {}),
        (anypca.SupervisedMixturePCA(), [np.nan_to_num(COUNTS), LABELS], {}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_gradient_is_the_slope(monkeypatch, model, arguments, options):
    slopes, random = [], np.random.default_rng(0)
    steps = {kind: kind.step for kind in (LongMemory, VariationalStepper)}

    def step(kind, self):
        """Moves as the solver would, so that the parameters that are held stay so."""
        point, evaluate = self.point, self.objective.evaluate
        if kind is VariationalStepper:
            evaluate = partial(evaluate, precisions=point.precisions)
        each = getattr(point.gradient, "map", lambda function: function(point.gradient))
        direction = self._precondition(each(lambda part: part * random.normal(size=part.shape)))
        direction = 2e-5 / np.sqrt(direction @ direction) * direction
        near, far = (
            evaluate(point.parameters + sign * direction, curvature=False) for sign in (-1, 1)
        )
        slopes.append([(far.value - near.value) / 2, point.gradient @ direction])
        return steps[kind](self)

    for kind in steps:
        monkeypatch.setattr(kind, "step", lambda self, kind=kind: step(kind, self))
    model.set_params(max_iter=5, random_state=0).fit(
        *arguments, sample_weight=1 + LABELS, **options
    )
    assert len(slopes) >= 5
    np.testing.assert_allclose(*np.transpose(slopes), rtol=1e-4, atol=1e-11)
