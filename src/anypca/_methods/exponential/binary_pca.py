"""Binary PCA by iterated singular value decompositions."""

from dataclasses import replace

from anypca._base.link_model import LinkModel
from anypca._base.parameters import LinkParameters, with_keywords
from anypca._base.scoring import YesNo
from anypca._factors.fit import Descent, MapFit
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.plan.settings import Settings
from anypca._factors.prepared import Prepared
from anypca._factors.priors import Ridge
from anypca._methods.exponential.factor_model import FactorModel
from anypca._methods.exponential.solvers.iterated_svd import IteratedSvd
from anypca._numerics.loop import Report, iterate
from anypca._sweep.sweep import Sweep
from anypca._types import Array
from anypca.families import Bernoulli, Family, Probit

# Each link's family, and the most that its loss ever curves.
_LINKS = {"logit": (Bernoulli, 0.25), "probit": (Probit, 1.0)}


@with_keywords
class BinaryPCA(FactorModel, YesNo, LinkParameters):
    """Logit or probit PCA of yes/no answers, fitted by a sequence of SVDs.

    It minimises the negative log-likelihood plus ``alpha / 2 * (|scores|^2 + |components_|^2)``.
    Each iteration replaces the loss with a sum of squares that lies above it, and solves that by an
    SVD; the first is ordinary PCA of the answers. With the logit link the objective is that of
    ``ExponentialPCA(family="bernoulli")``, whose solver is quicker, above all where ones are rare.

    Parameters
    ----------
    link : "logit" or "probit"
    alpha : float or "auto"
        The ridge. At 0, which is the paper's objective, the links usually grow without end. "auto"
        gives `ExponentialPCA`'s fit under a learnt prior, by its solver and with either link.
    size_factor : "auto", "fit" or None
        "fit" gives each row a free intercept. "auto" is None.
    rotation : None, "varimax", "oblimin" or "varimax_loadings"

    Attributes
    ----------
    components_ : ndarray of shape (components, features)
        At the scale where Z'Z = W'W. The other attributes are those of `ExponentialPCA`.

    Notes
    -----
    De Leeuw (2006), "Principal component analysis of binary data by iterated singular value
    decomposition". The ridge, the momentum and the inexact SVDs after the first are ours.

    Examples
    --------
    >>> import numpy as np
    >>> from anypca import BinaryPCA
    >>> random = np.random.default_rng(0)
    >>> link = random.normal(size=(300, 1)) * np.repeat([0, 3, 0], [4, 3, 13])
    >>> X = random.logistic(size=link.shape) < link
    >>> model = BinaryPCA(1, link="probit", alpha=10, random_state=0).fit(X)
    >>> sorted(model.top_features(3)["feature"])
    [4, 5, 6]
    """

    _purpose = "Yes/no answers under a logit or probit link"

    link: str = "logit"
    alpha: float | str = 2.0
    rotation: str | None = None
    warm_start: bool = False

    def _family_choice(self) -> Family:
        return _LINKS[self.link][0]()

    def _settings(self) -> Settings:
        return replace(super()._settings(), solver="exact", n_init=1)

    def _solution(
        self, prepared: Prepared, target: Array | None, sweep: Sweep, report: Report, started: float
    ) -> Solution:
        if self._settings().learns_prior:
            return super()._solution(prepared, target, sweep, report, started)
        solution = LinkModel._solution(self, prepared, target, sweep, report, started)
        return self._in_final_axes(prepared, solution, sweep)

    def _solve(self, problem: FitProblem) -> Solution:
        null_model, ridge = problem.null_model, Ridge(float(self.alpha))
        fit = MapFit(problem, ridge, rotate=self.rotation == "varimax")
        if problem.earlier is None:
            start = null_model.factors.padded(problem.rank)
            # The paper starts at a link of 0.
            start.columns[null_model.design.free_columns] = start.rows[:] = 0
        else:
            start = next(fit.starts(1))
        stepper = IteratedSvd(
            null_model.likelihood(), ridge, start, bound=_LINKS[self.link][1], random=problem.random
        )
        trace = iterate(stepper, null_model.limits, null_model.gain_scale, problem.report)
        return fit.solution(Descent(stepper.objective.likelihood, ridge, stepper.parameters, trace))
