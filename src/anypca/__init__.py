"""PCA for any data: counts, yes/no answers, text, mixed tables and streams."""

from anypca import _pickles, families, plot, sequences  # noqa: F401
from anypca._annotated import fit_anndata
from anypca._base.registry import load
from anypca._io.dataset import Dataset
from anypca._io.read import read
from anypca._methods.curved.kernel_exponential_pca import KernelExponentialPCA
from anypca._methods.exponential.binary_pca import BinaryPCA
from anypca._methods.exponential.exponential_pca import ExponentialPCA
from anypca._methods.exponential.generalized_pca import GeneralizedPCA
from anypca._methods.exponential.simple_exponential_pca import SimpleExponentialPCA
from anypca._methods.latent.bayesian_mixture_pca import BayesianMixturePCA
from anypca._methods.latent.bayesian_pca import BayesianPCA
from anypca._methods.latent.probabilistic_pca import ProbabilisticPCA
from anypca._methods.latent.sparse_probabilistic_pca import SparseProbabilisticPCA
from anypca._methods.latent.supervised_probabilistic_pca import SupervisedProbabilisticPCA
from anypca._methods.least_squares.elastic_net_pca import ElasticNetPCA
from anypca._methods.least_squares.fantope_pca import FantopePCA
from anypca._methods.least_squares.kernel_pca import KernelPCA
from anypca._methods.least_squares.nonnegative_sparse_pca import NonnegativeSparsePCA
from anypca._methods.least_squares.pca import PCA
from anypca._methods.least_squares.regression_sparse_pca import RegressionSparsePCA
from anypca._methods.least_squares.spherical_pca import SphericalPCA
from anypca._methods.mixture.discrete_pca import DiscretePCA
from anypca._methods.mixture.semiparametric_pca import SemiparametricPCA
from anypca._methods.online.gain_meg import GainMEG
from anypca._methods.online.leaders import FollowTheLeader, FollowThePerturbedLeader
from anypca._methods.online.loss_meg import LossMEG
from anypca._methods.online.online_gd import OnlineGD
from anypca._methods.online.online_pca import OnlinePCA
from anypca._methods.posterior.bayesian_exponential_pca import BayesianExponentialPCA
from anypca._methods.posterior.exponential_cca import ExponentialCCA
from anypca._methods.posterior.exponential_ica import ExponentialICA
from anypca._methods.posterior.poisson_lognormal_pca import PoissonLognormalPCA
from anypca._methods.robust.copula_pca import CopulaPCA
from anypca._methods.robust.debiased_pca import DebiasedPCA
from anypca._methods.robust.elliptical_pca import EllipticalPCA
from anypca._methods.robust.transelliptical_pca import TransellipticalPCA
from anypca._methods.sparse.sparse_exponential_pca import SparseExponentialPCA
from anypca._methods.sparse.sparse_generalized_pca import SparseGeneralizedPCA
from anypca._methods.sparse.sparse_logistic_pca import SparseLogisticPCA
from anypca._methods.sparse.sparse_simple_exponential_pca import SparseSimpleExponentialPCA
from anypca._methods.supervised.convex_supervised_pca import ConvexSupervisedPCA
from anypca._methods.supervised.supervised_exponential_pca import SupervisedExponentialPCA
from anypca._methods.supervised.supervised_mixture_pca import SupervisedMixturePCA
from anypca._selection.compare import Comparison, compare
from anypca._selection.deviance_selector import DevianceSelector
from anypca._selection.tuning import RankSelection, Tuning, select_rank, tune

__version__ = "0.1.0"
__all__ = [
    "PCA",
    "BayesianExponentialPCA",
    "BayesianMixturePCA",
    "BayesianPCA",
    "BinaryPCA",
    "Comparison",
    "ConvexSupervisedPCA",
    "CopulaPCA",
    "Dataset",
    "DebiasedPCA",
    "DevianceSelector",
    "DiscretePCA",
    "ElasticNetPCA",
    "EllipticalPCA",
    "ExponentialCCA",
    "ExponentialICA",
    "ExponentialPCA",
    "FantopePCA",
    "FollowTheLeader",
    "FollowThePerturbedLeader",
    "GainMEG",
    "GeneralizedPCA",
    "KernelExponentialPCA",
    "KernelPCA",
    "LossMEG",
    "NonnegativeSparsePCA",
    "OnlineGD",
    "OnlinePCA",
    "PoissonLognormalPCA",
    "ProbabilisticPCA",
    "RankSelection",
    "RegressionSparsePCA",
    "SemiparametricPCA",
    "SimpleExponentialPCA",
    "SparseExponentialPCA",
    "SparseGeneralizedPCA",
    "SparseLogisticPCA",
    "SparseProbabilisticPCA",
    "SparseSimpleExponentialPCA",
    "SphericalPCA",
    "SupervisedExponentialPCA",
    "SupervisedMixturePCA",
    "SupervisedProbabilisticPCA",
    "TransellipticalPCA",
    "Tuning",
    "compare",
    "families",
    "fit_anndata",
    "load",
    "plot",
    "read",
    "select_rank",
    "sequences",
    "tune",
]
