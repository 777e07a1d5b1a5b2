"""Both ends of each component."""

from typing import NamedTuple

import numpy as np

from anypca._base.method import explained_ratios
from anypca._interface.model import Model
from anypca._interface.reliability import SALIENT
from anypca._types import Array

_LISTED = 8
_FEWEST_LISTED = 2  # even if their standardised loadings are small


class Component(NamedTuple):
    number: int
    explained: float
    is_weak: bool
    ends: list[list[int]]  # the high end's places among the loadings, then the low end's


def describe_components(model: Model, standardised: Array | None) -> list[Component]:
    """Lists the features by their ``standardised`` loadings, if there are any."""
    components, ends = [], [model.end(sign, model.n_to_list(_LISTED)) for sign in (1, -1)]
    for place, explained in enumerate(explained_ratios(model.estimator)[1]):
        own = [end[place] for end in ends]
        if standardised is not None:
            own = [_salient(sign * standardised[:, place]) for sign in (1, -1)]
        components.append(Component(place + 1, explained, place >= model.n_strong, own))
    return components


def _salient(loadings: Array) -> list[int]:
    n_listed = np.clip((loadings >= SALIENT).sum(), _FEWEST_LISTED, _LISTED)
    return [int(j) for j in np.argsort(-loadings, kind="stable")[:n_listed] if loadings[j] >= 0.005]
