import os

import numpy as np
import pytest
from support import draw, planted_link, with_gaps

from anypca import families

TORCH_DEVICE = os.environ.get("ANYPCA_TORCH_DEVICE", "cpu")
if TORCH_DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"  # read when the kernels are defined

CASES = ["poisson", "bernoulli", "negative_binomial", "gaussian", "mixed"]


@pytest.fixture(params=CASES)
def case(request):
    """Data with gaps and an empty row, their family, and further arguments of the fit."""
    random, family, link = np.random.default_rng(0), request.param, planted_link((90, 20))
    drawn = {
        "poisson": families.Poisson(),
        "bernoulli": families.Bernoulli(),
        "gaussian": families.Gaussian(),
    }
    X = with_gaps(draw(drawn.get(family, families.NegativeBinomial(3)), link + 0.5))
    X[7] = np.nan
    if family == "mixed":
        family = {j: ["poisson", "gaussian"][j % 2] for j in range(20)}
    shape = {"poisson": (90,), "bernoulli": (90, 20)}.get(request.param, (1, 20))
    arguments = {"offset": random.normal(0, 0.3, shape), "covariates": random.normal(size=90)}
    return X, family, arguments, random.integers(3, size=90)


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr("anypca._data.disk.NUMBERS_IN_A_PART", 600)
    monkeypatch.setattr("anypca._data.disk.LEAST_MAPPED_BYTES", 1)


@pytest.fixture
def torch_device(monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setenv("ANYPCA_TORCH_DEVICE", TORCH_DEVICE)
