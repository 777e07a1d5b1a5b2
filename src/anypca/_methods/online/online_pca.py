"""The online learner for real streams."""

from typing import Any

import numpy as np
from scipy import sparse

from anypca._base.parameters import with_keywords
from anypca._methods.online.base import OnlineMethod
from anypca._methods.online.solvers.adaptive import Learner, Settings
from anypca._methods.online.solvers.hedge import Hedge, Observer, stack_rows
from anypca._methods.online.solvers.sketch import Sketch, least_loss
from anypca._methods.online.solvers.spectrum import Mixture
from anypca._types import Array

_SKETCH_MARGIN = 30


@with_keywords
class OnlinePCA(OnlineMethod):
    """PCA of a stream in bounded memory, with nothing to tune and a certificate of its regret.

    It keeps a sketch of the scatter matrix, whose leading directions are ``components_``. Each
    row is charged the expected compression loss of a mixture of subspaces, chosen before the row
    is learned. **The regret guarantee is for that mixture, not for** ``components_``. Sparse rows
    stay sparse, and raw text is hashed.

    Parameters
    ----------
    n_components : int
    center : bool
        Whether to subtract the running mean. The centring is exact.
    block_size : int or "auto"
        Rows are learned in blocks, which grow to this size. Larger is faster, and lags more under
        drift. "auto" is 128 beyond 1,000 columns, and else 20.
    drift : bool
        Also run three learners that forget, and weight the four by their losses. It follows a
        changing stream, at four times the cost. The components are those of the learner that leads.
    sketch_size : int, optional
        How many directions to keep: ``n_components + 30`` by default.
    shrink : bool
        Shrink the sketch (Frequent Directions) and do not just truncate it. That bounds the regret
        on any stream, but ruins the components where the spectrum falls slowly, as on text.
    random_state : int, RandomState or None
        For `sample_components` only. Learning is deterministic.

    Attributes
    ----------
    components_ : ndarray of shape (components, features)
        Of unit length, or zero where the rows so far span too few directions.
    intercept_ : ndarray of shape (features,)
        The mean, or zeros without centring.
    explained_variance_ratio_ : ndarray of shape (components,)
        From the sketch, so never above the true ratios.
    cumulative_loss_ : float
    regret_bounds_ : (float, float)
        The regret lies between them. They are far apart where the sketch drops much, as on text.
    n_samples_seen_ : int

    Notes
    -----
    The mixture is that of the lazy Loss MEG of Nie, Kotlowski and Warmuth (2013), "Online PCA
    with optimal regrets". The adaptive rate, the sketch, the centring and the drift hedge are ours.

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import OnlinePCA
    >>> rows = np.random.default_rng(0).normal(size=(900, 4)) * [1, 1, 5, 1]
    >>> model = OnlinePCA(1)
    >>> for chunk in np.split(rows, 9):
    ...     _ = model.partial_fit(chunk)
    >>> int(model.components_.argmax())
    2
    >>> lower, upper = model.regret_bounds_
    >>> lower <= model.regret(rows) <= upper
    True
    """

    _purpose = "Streams and data beyond memory; the default online learner"
    _accepts = "numbers without gaps, dense or sparse; text"

    center: bool = True
    block_size: int | str = "auto"
    drift: bool = False
    sketch_size: int | None = None
    shrink: bool = False

    def _begin(self, n_columns: int) -> None:
        size = self.sketch_size or self.n_components + _SKETCH_MARGIN
        if size < self.n_components:
            raise ValueError(f"sketch_size={size} is below n_components={self.n_components}.")
        block_size = self.block_size
        if isinstance(block_size, str):
            block_size = 128 if n_columns > 1000 else 20
        settings = Settings(self.n_components, size, block_size, self.center, self.shrink)
        self._hedge = Hedge.start(settings, n_columns, self.drift)

    def _feed(self, instances: Any, observe: Observer | None) -> None:
        self._hedge = self._hedge.feed(instances, observe)

    def _mixtures(self) -> list[tuple[float, Mixture]]:
        return self._hedge.settled.mixtures

    def _least_loss(self, instances: Any) -> float:
        settings = self._hedge.learners[0].settings
        return least_loss(instances, settings.rank, settings.center)

    @property
    def components_(self) -> Array:  # type: ignore[override]
        return self._hedge.settled.leader.components.copy()

    @property
    def intercept_(self) -> Array:  # type: ignore[override]
        return self._hedge.settled.leader.mean.copy()

    @property
    def explained_variance_ratio_(self) -> Array:
        leader = self._hedge.settled.leader
        top = leader.sketch.values[: leader.settings.rank] / (leader.sketch.trace or 1)
        return np.pad(top, (0, leader.settings.rank - len(top)))

    @property
    def cumulative_loss_(self) -> float:
        return self._hedge.settled.loss

    @property
    def regret_bounds_(self) -> tuple[float, float]:
        static = self._hedge.settled.learners[0]
        return static.sketch.regret_bounds(self.cumulative_loss_, static.settings.rank)

    @property
    def n_samples_seen_(self) -> int:
        return self._hedge.n_seen

    def _fitted_state(self) -> dict[str, Any]:
        hedge = self._hedge
        waiting = stack_rows(hedge.waiting) if hedge.waiting else None
        if sparse.issparse(waiting):
            waiting = waiting.data, waiting.indices, waiting.indptr  # type: ignore[union-attr]
        return super()._fitted_state() | {
            "settings": hedge.learners[0].settings.state(),
            "learners": [one.state() for one in hedge.learners],
            "hedge": {
                name: getattr(hedge, name) for name in ("behind", "n_learned", "loss", "gap")
            },
            "waiting": waiting,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        settings, waiting = Settings(**state["settings"]), state["waiting"]
        learners = (
            Learner(settings, **one | {"sketch": Sketch(**one["sketch"])})
            for one in state["learners"]
        )
        if isinstance(waiting, tuple):
            waiting = sparse.csr_array(waiting, (len(waiting[2]) - 1, self.n_features_in_))
            waiting.check_format(full_check=True)
        self._hedge = Hedge(
            tuple(learners), **state["hedge"], waiting=() if waiting is None else (waiting,)
        )
        super()._restore(state)
