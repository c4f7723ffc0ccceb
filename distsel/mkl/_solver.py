"""The driver's loop: damped Newton steps on the kernel weights, with an SVM solve for each.

J(d) is the SVM's optimal value on K = Σ d_m K_m, summed over the two-class problems. With
q_m = βᵀK_mβ its gradient is −q / 2. Its Hessian is V B Vᵀ, where row m of V is K_m β on the free
support vectors and B is the inverse of K on them.

Kernels that are far behind are set aside, until the others have converged.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from distsel._kernels import FreeBlock, fit_svm, free_positions, minimize_quadratic
from distsel.engine import Progress, Ranking

# A step may give weight to so many kernels that have none.
_MOST_ENTERING = 100
# If more kernels than this have weight, only the best so many are kept before the next step.
_MOST_ACTIVE = 1000
_FIRST_DAMPING = 1.0
_DAMPING_STEP = 4.0
# The search has stalled if a step is expected to gain less than this share of the objective.
_STALLED = 1e-14
# A kernel without weight is set aside if its q is below this share of d·q.
_FAR_BEHIND = 0.5
# Setting fewer kernels aside would save too little.
_FEWEST_ASIDE = 20


class Kernels(Protocol):
    scales: np.ndarray

    def combine(self, weights: np.ndarray) -> np.ndarray: ...

    def multiply(self, duals: np.ndarray, wanted: Any = True) -> np.ndarray: ...


class Screen(Protocol):
    """Says which kernels may have weight: at first, and then given β and each βᵀKβ."""

    def first_admitted(self, signs: np.ndarray) -> np.ndarray: ...

    def admitted(self, duals: np.ndarray, norms: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class State:
    """Kernel weights and the SVMs on them. Checkpoints store these fields by name.

    Attributes
    ----------
    duals : a row β for each two-class problem.
    admitted : a mask of the kernels that the `Screen` allows, or True for all.
    watched : a mask of the kernels that are not set aside, or True for all.
    """

    weights: np.ndarray
    duals: np.ndarray
    intercepts: np.ndarray
    objective: float
    n_solves: int
    damping: float
    gap: float = np.inf
    share_done: float = 0.0
    finished: bool = False
    admitted: np.ndarray | bool = True
    watched: np.ndarray | bool = True

    def progress(self) -> Progress:
        return Progress(self.share_done, 1.0, "duality gap", self.gap, rounds=self.n_solves)


@dataclass(frozen=True)
class Solver:
    """`signs` has a row of ±1 for each two-class problem, and `costs` bounds each sample's α."""

    kernels: Kernels
    signs: np.ndarray
    costs: np.ndarray
    tol: float
    max_iter: int
    screen: Screen | None = None

    def rounds(self, start: State | None) -> Iterator[State]:
        if start is None:
            state, gram = self._first_fit()
        elif start.finished:
            return
        else:
            state, gram = start, self.kernels.combine(start.weights)
        while True:
            state, products, norms = self._score(state)
            yield state
            if state.finished:
                return
            if np.count_nonzero(state.weights) > _MOST_ACTIVE:
                best = np.zeros(len(norms))
                best[Ranking.of(norms).best(_MOST_ACTIVE).indices] = 1 / _MOST_ACTIVE
                state, gram = self._fit(best, state, state.damping)
            else:
                state, gram = self._step(state, gram, products, norms)

    def _first_fit(self) -> tuple[State, np.ndarray]:
        """Start from equal weights on the usable kernels, or on all if none is usable."""
        admitted = self.screen.first_admitted(self.signs) if self.screen else True
        usable = (self.kernels.scales > 0) & admitted
        if not usable.any():
            usable[:] = True
        state, gram = self._fit(usable / usable.sum(), None, _FIRST_DAMPING)
        return replace(state, admitted=admitted), gram

    def _fit(
        self, weights: np.ndarray, before: State | None, damping: float
    ) -> tuple[State, np.ndarray]:
        """Solve the SVMs for these weights. Returns the combined Gram matrix too."""
        gram = self.kernels.combine(weights)
        starts = np.zeros(self.signs.shape) if before is None else before.duals
        fits = [
            fit_svm(gram, signs, self.costs, start)
            for signs, start in zip(self.signs, starts, strict=True)
        ]
        duals, intercepts = map(np.array, zip(*fits, strict=True))
        objective = float(np.vdot(duals, self.signs - duals @ gram / 2))
        state = State(weights, duals, intercepts, objective, 1, damping)
        if before is not None:
            state = replace(
                state,
                n_solves=before.n_solves + 1,
                admitted=before.admitted,
                watched=before.watched,
            )
        return state, gram

    def _score(self, state: State) -> tuple[State, np.ndarray, np.ndarray]:
        """The state with its gap, each K_m β, and each q_m: 0 for a kernel that is out of play."""
        # The kernels that were set aside are scored only once the others seem to have converged.
        for watched in (state.watched, True):
            products = self.kernels.multiply(state.duals, watched)
            norms = products @ state.duals[state.duals != 0]
            if self.screen:
                admitted = state.admitted | self.screen.admitted(state.duals, norms)
                state, norms = replace(state, admitted=admitted), norms * admitted
            if not np.full(len(norms), state.watched)[norms.argmax()]:
                # The best kernel had been set aside, so a stall without it does not end the fit.
                state = replace(state, finished=False)
            judged = self._with_gap(state, norms)
            if not judged.finished or np.all(watched):
                break
        near = (state.weights > 0) | (norms >= _FAR_BEHIND * (state.weights @ norms))
        watched = near if np.count_nonzero(~near) >= _FEWEST_ASIDE else True
        return replace(judged, watched=watched), products, norms * watched

    def _with_gap(self, state: State, norms: np.ndarray) -> State:
        """The state with its relative duality gap, and whether that ends the fit."""
        excess = norms[self.kernels.scales > 0].max(initial=0.0) - state.weights @ norms
        gap = float(max(excess, 0.0) / (2 * state.objective))
        finished = state.finished or gap <= self.tol or state.n_solves >= self.max_iter
        share = 1.0 if finished else np.log(min(gap, 1.0)) / np.log(min(self.tol, 0.5))
        return replace(state, gap=gap, share_done=float(share), finished=bool(finished))

    def _step(
        self, state: State, gram: np.ndarray, products: np.ndarray, norms: np.ndarray
    ) -> tuple[State, np.ndarray]:
        """A state with a lower objective; or, if none is found, this one marked as finished."""
        working = state.weights > 0
        working[Ranking.of(norms).best(_MOST_ENTERING).indices] = True
        working &= (self.kernels.scales > 0) & state.admitted & state.watched

        # In units of the absolute gap, the damping fades as the optimum nears.
        unit = state.gap * state.objective
        hessian = self._hessian(state.duals, gram, products[working]) / unit
        now = state.weights[working]
        slopes = (norms[working] - norms.max()) / (2 * unit)
        bounds = np.zeros(len(now)), np.full(len(now), np.inf)

        # Minimise the damped quadratic model on the simplex, and damp more until that gains.
        damping = state.damping
        while state.n_solves < self.max_iter:
            damped = hessian + damping * np.eye(len(now))
            moved = minimize_quadratic(damped, slopes + damped @ now, *bounds, now, 1e-9)[0]
            step = moved - now
            expected = unit * (slopes @ step - step @ hessian @ step / 2)
            if not expected > _STALLED * state.objective:
                break
            weights = np.zeros(len(norms))
            weights[working] = moved / moved.sum()
            trial, gram = self._fit(weights, state, damping)
            ratio = (state.objective - trial.objective) / expected
            if ratio > 0:
                # As in a trust region: damp less if the gain was predicted well, more if poorly.
                change = -1 if ratio > 0.75 else 1 if ratio < 0.25 else 0
                return replace(trial, damping=damping * _DAMPING_STEP**change), gram
            # Damp by at least half of the curvature that the quadratic model missed.
            missed = 2 * (1 - ratio) * expected / (unit * step @ step)
            damping = float(max(_DAMPING_STEP * damping, missed / 2))
            state = replace(state, n_solves=trial.n_solves)
        return replace(state, finished=True), gram

    def _hessian(self, duals: np.ndarray, gram: np.ndarray, products: np.ndarray) -> np.ndarray:
        hessian, start = np.zeros((len(products), len(products))), 0
        for dual in duals:
            support = np.flatnonzero(dual)
            free = free_positions(np.abs(dual[support]), np.zeros(1), self.costs[support])
            if len(free) > 1:
                whitened = FreeBlock(gram, support[free]).whiten(products[:, start + free].T)
                hessian += whitened.T @ whitened
            start += len(support)
        return hessian
