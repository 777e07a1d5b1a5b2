"""The distributions that a column can follow. Subclass `Family` to add your own."""

from anypca.families._base import Family
from anypca.families._binomial import Bernoulli, Binomial
from anypca.families._categorical import Categorical
from anypca.families._gamma import Gamma
from anypca.families._gaussian import Gaussian
from anypca.families._multinomial import Multinomial
from anypca.families._negative_binomial import NegativeBinomial
from anypca.families._ordinal import Ordinal
from anypca.families._poisson import Poisson
from anypca.families._probit import Probit

__all__ = [
    "Bernoulli",
    "Binomial",
    "Categorical",
    "Family",
    "Gamma",
    "Gaussian",
    "Multinomial",
    "NegativeBinomial",
    "Ordinal",
    "Poisson",
    "Probit",
]
