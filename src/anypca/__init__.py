"""PCA for any data: counts, yes/no answers, text, mixed tables and streams."""

from anypca import families, sequences
from anypca._methods.exponential.binary_pca import BinaryPCA
from anypca._methods.exponential.exponential_pca import ExponentialPCA
from anypca._methods.exponential.generalized_pca import GeneralizedPCA
from anypca._methods.exponential.simple_exponential_pca import SimpleExponentialPCA
from anypca._methods.online.gain_meg import GainMEG
from anypca._methods.online.leaders import FollowTheLeader, FollowThePerturbedLeader
from anypca._methods.online.loss_meg import LossMEG
from anypca._methods.online.online_gd import OnlineGD
from anypca._methods.online.online_pca import OnlinePCA
from anypca._methods.registry import load
from anypca._methods.sparse.sparse_exponential_pca import SparseExponentialPCA
from anypca._methods.sparse.sparse_generalized_pca import SparseGeneralizedPCA
from anypca._methods.sparse.sparse_logistic_pca import SparseLogisticPCA
from anypca._methods.sparse.sparse_simple_exponential_pca import SparseSimpleExponentialPCA

__version__ = "0.1.0"
__all__ = [
    "BinaryPCA",
    "ExponentialPCA",
    "FollowTheLeader",
    "FollowThePerturbedLeader",
    "GainMEG",
    "GeneralizedPCA",
    "LossMEG",
    "OnlineGD",
    "OnlinePCA",
    "SimpleExponentialPCA",
    "SparseExponentialPCA",
    "SparseGeneralizedPCA",
    "SparseLogisticPCA",
    "SparseSimpleExponentialPCA",
    "families",
    "load",
    "sequences",
]
