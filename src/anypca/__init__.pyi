"""The public names. `__init__.py` reads this file, and imports each name when it is first used."""

from . import families as families
from . import plot as plot
from . import sequences as sequences
from ._annotated import fit_anndata as fit_anndata
from ._annotated import transform_anndata as transform_anndata
from ._base.lazy_scores import transform_dask as transform_dask
from ._base.registry import load as load
from ._data.text.rules import Text as Text
from ._io.dataset import Dataset as Dataset
from ._io.read import read as read
from ._methods.curved.kernel_exponential_pca import KernelExponentialPCA as KernelExponentialPCA
from ._methods.exponential.binary_pca import BinaryPCA as BinaryPCA
from ._methods.exponential.exponential_pca import ExponentialPCA as ExponentialPCA
from ._methods.exponential.generalized_pca import GeneralizedPCA as GeneralizedPCA
from ._methods.exponential.simple_exponential_pca import (
    SimpleExponentialPCA as SimpleExponentialPCA,
)
from ._methods.exponential.theme_model import ThemeModel as ThemeModel
from ._methods.latent.bayesian_mixture_pca import BayesianMixturePCA as BayesianMixturePCA
from ._methods.latent.bayesian_pca import BayesianPCA as BayesianPCA
from ._methods.latent.probabilistic_pca import ProbabilisticPCA as ProbabilisticPCA
from ._methods.latent.sparse_probabilistic_pca import (
    SparseProbabilisticPCA as SparseProbabilisticPCA,
)
from ._methods.latent.supervised_probabilistic_pca import (
    SupervisedProbabilisticPCA as SupervisedProbabilisticPCA,
)
from ._methods.least_squares.elastic_net_pca import ElasticNetPCA as ElasticNetPCA
from ._methods.least_squares.fantope_pca import FantopePCA as FantopePCA
from ._methods.least_squares.kernel_pca import KernelPCA as KernelPCA
from ._methods.least_squares.nonnegative_sparse_pca import (
    NonnegativeSparsePCA as NonnegativeSparsePCA,
)
from ._methods.least_squares.pca import PCA as PCA
from ._methods.least_squares.regression_sparse_pca import RegressionSparsePCA as RegressionSparsePCA
from ._methods.least_squares.spherical_pca import SphericalPCA as SphericalPCA
from ._methods.mixture.discrete_pca import DiscretePCA as DiscretePCA
from ._methods.mixture.semiparametric_pca import SemiparametricPCA as SemiparametricPCA
from ._methods.online.gain_meg import GainMEG as GainMEG
from ._methods.online.leaders import FollowTheLeader as FollowTheLeader
from ._methods.online.leaders import FollowThePerturbedLeader as FollowThePerturbedLeader
from ._methods.online.loss_meg import LossMEG as LossMEG
from ._methods.online.online_gd import OnlineGD as OnlineGD
from ._methods.online.online_pca import OnlinePCA as OnlinePCA
from ._methods.posterior.bayesian_exponential_pca import (
    BayesianExponentialPCA as BayesianExponentialPCA,
)
from ._methods.posterior.exponential_cca import ExponentialCCA as ExponentialCCA
from ._methods.posterior.exponential_ica import ExponentialICA as ExponentialICA
from ._methods.posterior.poisson_lognormal_pca import PoissonLognormalPCA as PoissonLognormalPCA
from ._methods.robust.copula_pca import CopulaPCA as CopulaPCA
from ._methods.robust.debiased_pca import DebiasedPCA as DebiasedPCA
from ._methods.robust.elliptical_pca import EllipticalPCA as EllipticalPCA
from ._methods.robust.transelliptical_pca import TransellipticalPCA as TransellipticalPCA
from ._methods.sparse.sparse_exponential_pca import SparseExponentialPCA as SparseExponentialPCA
from ._methods.sparse.sparse_generalized_pca import SparseGeneralizedPCA as SparseGeneralizedPCA
from ._methods.sparse.sparse_logistic_pca import SparseLogisticPCA as SparseLogisticPCA
from ._methods.sparse.sparse_simple_exponential_pca import (
    SparseSimpleExponentialPCA as SparseSimpleExponentialPCA,
)
from ._methods.supervised.convex_supervised_pca import ConvexSupervisedPCA as ConvexSupervisedPCA
from ._methods.supervised.supervised_exponential_pca import (
    SupervisedExponentialPCA as SupervisedExponentialPCA,
)
from ._methods.supervised.supervised_mixture_pca import SupervisedMixturePCA as SupervisedMixturePCA
from ._selection.compare import Comparison as Comparison
from ._selection.compare import compare as compare
from ._selection.deviance_selector import DevianceSelector as DevianceSelector
from ._selection.tuning import RankSelection as RankSelection
from ._selection.tuning import Tuning as Tuning
from ._selection.tuning import select_rank as select_rank
from ._selection.tuning import tune as tune

__version__: str
