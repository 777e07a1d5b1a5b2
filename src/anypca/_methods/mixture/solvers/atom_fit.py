"""A whole semiparametric fit: start with many atoms, and merge those that the data do not need."""

import time
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax

from anypca._factors.factors import Factors
from anypca._factors.fit import initial_fit
from anypca._factors.null_model import FitProblem, Solution
from anypca._factors.objective import Objective
from anypca._factors.priors import Ridge
from anypca._methods.mixture.solvers.atom_losses import AtomLosses
from anypca._methods.mixture.solvers.atoms import LEAST_VARIANCE, Atoms, Mixture
from anypca._numerics.loop import Trace, iterate
from anypca._numerics.partition import partition
from anypca._numerics.principal_axes import principal_axes
from anypca._numerics.quasi_newton import LongMemory
from anypca._types import Array
from anypca.families import Gaussian

_STEPS_BETWEEN_MERGES = 25


class AtomFit:
    gain: float  # in log-likelihood over a single atom, once it has run

    def __init__(self, problem: FitProblem, alpha: float) -> None:
        self._problem, null_model = problem, problem.null_model
        self._rows, start = initial_fit(problem)
        self._start = start.padded(problem.rank)
        link, self._weights = self._rows.link, self._rows.weights
        reference = link.units * null_model.factors.columns[:, 0]
        own_rows = replace(null_model.rows, table=self._rows.table)
        self._losses = AtomLosses(
            self._rows.sweep, own_rows, null_model.design.size_factor, reference
        )
        self._null_variance = self._variance(reference[None]) or 1.0
        alone = self._losses.log_likelihoods(self._losses(reference[None]), self._null_variance)
        self._null_value = self._rows.constant - float(self._weights @ alone[:, 0])
        # The ridge counts Gaussian links in units of their own spread, as their variance is fitted.
        quadratic = self._rows.table.per_column(lambda block: block.family._quadratic)
        self._scales = np.where(quadratic, np.sqrt(self._null_variance), 1)[:, None]
        link = replace(link, units=link.units * self._scales[:, 0])
        self._ridge = Ridge(alpha)
        self._scaled = Objective(replace(self._rows, link=link), self._ridge)

    def _variance(self, links: Array) -> float:
        """Of the Gaussian columns about each row's nearest link."""
        squares = self._weights @ self._losses(links).gaussian.min(axis=1)
        return max(2 * float(squares / (self._weights @ self._losses.n_gaussian or 1)), 0.0)

    def _objective(self, mixture: Mixture) -> Atoms:
        return Atoms(self._scaled, self._losses, mixture, self._null_variance)

    def _first(self, n_atoms: int) -> Mixture:
        rows, columns, rank = self._start.rows, self._start.columns, self._problem.rank
        # At the balanced scale, distances between links need one more factor of the loadings.
        lengths = np.linalg.norm(columns[:, :rank], axis=0)
        groups, centres = partition(rows[:, :rank] * lengths, self._weights, n_atoms)
        atoms = np.zeros((len(centres), rows.shape[1]))
        atoms[:, :rank] = centres / np.where(lengths > 0, lengths, 1)
        logits = np.log(np.bincount(groups, self._weights, len(atoms)) + 1e-300)
        mixture = Mixture(Factors(atoms, columns / self._scales, rank), logits, np.zeros(1))
        share = (
            self._variance(self._objective(mixture).expect(mixture.vector).links)
            / self._null_variance
        )
        return replace(mixture, log_variance=np.log([np.clip(share, LEAST_VARIANCE / 100, 1)]))

    def _thinned(self, mixture: Mixture) -> Mixture:
        """Merge neighbours wherever BIC prefers that. An atom takes part in one merger at most."""
        rank, logs = self._problem.rank, self._objective(mixture).expect(mixture.vector).logs

        def with_atoms(atoms: Array, logits: Array) -> Mixture:
            return replace(mixture, factors=replace(mixture.factors, rows=atoms), logits=logits)

        worth = (rank + 1) / 2 * np.log(max(self._weights.sum(), 2))
        atoms = mixture.factors.rows.copy()
        shares = softmax(mixture.logits) + 1e-300
        left = set(range(len(logs.T)))
        places = atoms[:, :rank] @ np.transpose(np.linalg.qr(mixture.factors.loadings, mode="r"))
        distances = cdist(places, places, "sqeuclidean") + np.diag([np.inf] * len(places))
        nearest, touched = distances.argmin(axis=1), set[int]()
        costs = distances.min(axis=1) / (1 / shares + 1 / shares[nearest])
        for atom in np.argsort(costs, kind="stable")[: len(atoms) * (len(atoms) > 1)].tolist():
            if not touched.isdisjoint(pair := [int(nearest[atom]), atom]):
                continue
            share = shares[pair].sum()
            joined = with_atoms(shares[None, pair] @ atoms[pair] / share, np.zeros(1))
            trial = logs.copy()
            trial[:, pair[0]] = self._objective(joined).expect(joined.vector).logs[:, 0] + np.log(
                share
            )
            trial[:, atom] = -np.inf
            if self._weights @ (logsumexp(logs, axis=1) - logsumexp(trial, axis=1)) < worth:
                logs, atoms[pair[0]], shares[pair[0]] = trial, joined.factors.rows, share
                left.remove(atom)
                touched.update(pair)
        kept = sorted(left)
        return with_atoms(atoms[kept], np.log(shares[kept])) if touched else mixture

    def run(self, n_atoms: int) -> tuple[Solution, Array, Array]:
        """Also returns the atoms, the heaviest first, and their weights."""
        problem, null_model, mixture = self._problem, self._problem.null_model, self._first(n_atoms)
        while True:
            objective = self._objective(mixture)
            stepper = LongMemory(objective, mixture.vector)
            trace = None
            for limits in (null_model.limits.brief(_STEPS_BETWEEN_MERGES), null_model.limits):
                trace = iterate(stepper, limits, null_model.gain_scale, problem.report, trace)
                fitted = objective.split(stepper.point.parameters)
                mixture = fitted if time.monotonic() >= limits.deadline else self._thinned(fitted)
                if mixture is not fitted:
                    break
            else:
                assert trace is not None
                return self._solution(objective, stepper.point.parameters, trace)

    def _solution(
        self, objective: Atoms, parameters: Array, trace: Trace
    ) -> tuple[Solution, Array, Array]:
        rank, found = self._problem.rank, objective.expect(parameters)
        self.gain = self._null_value - found.value
        mixture = objective.split(parameters.copy())
        shares = softmax(mixture.logits)
        atoms = mixture.factors.scores
        columns = mixture.factors.columns
        columns[:, rank] += columns[:, :rank] @ (centre := shares @ atoms)
        sizes = self._weights.sum() * shares
        atoms, columns[:, :rank] = principal_axes(
            atoms - centre, columns[:, :rank], sizes, self._ridge.alpha
        )
        # The rows' intercepts take over from the atoms'.
        log_sizes = found.losses.log_sizes[..., None] + mixture.factors.intercepts
        intercepts = np.einsum("ik,ikl->il", found.responsibilities, log_sizes)
        rows = np.hstack([found.responsibilities @ atoms, intercepts])
        factors = Factors(rows, columns * self._scales, rank)
        variance = objective.variance(parameters)
        families = [
            family._with(variance=family.variance * variance)
            if isinstance(family, Gaussian)
            else family
            for family in self._rows.table.families
        ]
        null_model = self._problem.null_model
        null_model.centre_row_intercepts(factors)
        solution = null_model.solution(self._rows.with_families(families), factors, trace)
        order = np.argsort(-shares.round(9), kind="stable")
        return solution, atoms[order][:, solution.order], shares[order]
