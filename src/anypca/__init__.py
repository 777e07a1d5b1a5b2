"""PCA for any data: counts, yes/no answers, text, mixed tables and streams."""

from anypca import families, sequences
from anypca._methods.exponential.exponential_pca import ExponentialPCA
from anypca._methods.online.gain_meg import GainMEG
from anypca._methods.online.leaders import FollowTheLeader, FollowThePerturbedLeader
from anypca._methods.online.loss_meg import LossMEG
from anypca._methods.online.online_gd import OnlineGD
from anypca._methods.online.online_pca import OnlinePCA
from anypca._methods.registry import load

__version__ = "0.1.0"
__all__ = [
    "ExponentialPCA",
    "FollowTheLeader",
    "FollowThePerturbedLeader",
    "GainMEG",
    "LossMEG",
    "OnlineGD",
    "OnlinePCA",
    "families",
    "load",
    "sequences",
]
