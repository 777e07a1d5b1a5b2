"""Following the best subspace so far, with or without noise."""

from sklearn.utils import check_random_state

from anypca._base.parameters import with_keywords
from anypca._methods.online.exact_base import ExactMethod
from anypca._methods.online.solvers.capping import cap_leader
from anypca._methods.online.solvers.exact import Rule


class _Leader(ExactMethod):
    _accepts = "rows, matrices or experts' losses"
    _cap = cap_leader


@with_keywords
class FollowTheLeader(_Leader):
    """Plays the uncentred PCA of all instances so far. Tied directions share their places.

    It has no rate and no guarantee. On independent rows it is hard to beat, but an adversary can
    make its regret grow in proportion to the number of rows.

    Examples
    --------
    >>> from anypca import FollowTheLeader
    >>> round(FollowTheLeader(1).fit([[1, 0], [1, 0]]).cumulative_loss_, 4)
    0.5
    """

    _purpose = "The baseline without a guarantee: PCA of all rows so far"

    def _rule(self, n_columns: int) -> Rule:
        return Rule(self.n_components, self.instances, 1.0, lazy=True)


@with_keywords
class FollowThePerturbedLeader(_Leader):
    """Plays the PCA of the instances' sum plus fresh symmetric Gaussian noise.

    At step t the noise has the scale sqrt(t / (k sqrt(n))), which suits rows of length up to 1.
    Its expected loss has no closed form, so ``cumulative_loss_`` is that of the subspaces that it
    drew, an unbiased estimate, and `sample_components` gives the one drawn for the next step. Each
    step takes a full eigendecomposition, so it is limited to 2,000 columns.

    Parameters
    ----------
    random_state : int, RandomState or None
        Seeds the noise.

    Examples
    --------
    >>> from anypca import FollowThePerturbedLeader
    >>> model = FollowThePerturbedLeader(1, random_state=0).fit([[1, 0]] * 200)
    >>> model.cumulative_loss_ < 10
    True
    """

    _purpose = "The leader with noise, which an adversary cannot lead astray"

    def _rule(self, n_columns: int) -> Rule:
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        return Rule(self.n_components, self.instances, 1.0, lazy=True, noise_seed=seed)
