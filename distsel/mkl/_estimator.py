"""Multiple kernel learning as a scikit-learn classifier."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral, Real
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from distsel._base import (
    Classes,
    MatrixClassifierMixin,
    MatrixEstimator,
    Training,
    recorded,
    run_rounds,
)
from distsel._base._sklearn import Interval, StrOptions
from distsel._kernels import column_statistics
from distsel.data import ColumnSource, Scaling, compact
from distsel.engine import Job, hold_columns, single_threaded_blas
from distsel.mkl._bank import Kernel, build_bank, group_by_columns
from distsel.mkl._blocks import View
from distsel.mkl._grams import Grams, require_room
from distsel.mkl._model import Model, build_model, require_support_memory
from distsel.mkl._screening import GroupScreen
from distsel.mkl._solver import Solver, State


class MultipleKernelSVC(MatrixClassifierMixin, MatrixEstimator):
    """An SVM that learns a sparse, convex combination of kernels along with its decision rule.

    With more than two classes, each is set against the rest, and all share one set of weights.

    Parameters
    ----------
    kernels : list of `distsel.mkl.Kernel`, optional
        By default a linear kernel and two Gaussians. A kind, such as "rbf" or a callable,
        stands for that kernel on all columns.
    feature_groups : dict, optional
        The names or positions of each source's columns. Every kernel that names no columns is
        repeated for each group.
    C : float, default=3.0
        The cost of a margin violation.
    normalize : "variance", "trace" or None, default="variance"
        Scale each kernel to unit variance in its feature space, so that C means the same at any
        n; or to unit trace, as the SimpleMKL paper does; or not at all.
    standardize : bool, default=True
        Whether kernels see columns of mean 0 and variance 1, or the values as they are.
    tol : float, default=0.01
        The relative duality gap at which to stop.
    max_iter : int, default=500
        The most SVM solves.
    class_weight : dict or "balanced", optional
    checkpoint_dir : path, optional
        Where to save each round, and to resume from.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    kernels_ : list of Kernel
        The bank. A saved model does not keep it.
    kernel_weights_ : array of shape (n_kernels,)
        The weights of the normalised kernels. They sum to one, and most are zero.
    group_weights_ : dict
        Their sums by group. Kernels without a group count towards "all" or, if they name their
        columns, towards "other".
    duality_gap_, objective_ : float
        The relative gap that was reached, and the SVM's optimal value.
    n_iter_ : int
        The SVM solves. The problems of all classes count as one.
    support_ : array of shape (n_support,)
        The rows that are support vectors.
    dual_coef_ : array of shape (1 or n_classes, n_support)
    intercept_ : array of shape (1 or n_classes,)
    classes_, n_features_in_, feature_names_in_ : as in scikit-learn

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from distsel import MultipleKernelSVC
    >>> X, y = load_iris(return_X_y=True)
    >>> model = MultipleKernelSVC(feature_groups={"sepal": [0, 1], "petal": [2, 3]}).fit(X, y)
    >>> max(model.group_weights_, key=model.group_weights_.get)
    'petal'
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "kernels": [list, tuple, None],
        "feature_groups": [Mapping, None],
        "C": [Interval(Real, 0, None, closed="neither")],
        "normalize": [StrOptions({"variance", "trace"}), None],
        "standardize": ["boolean"],
        "tol": [Interval(Real, 0, None, closed="neither")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "checkpoint_dir": [str, PathLike, None],
        "verbose": ["verbose"],
    }
    _saved_attributes: ClassVar[tuple[str, ...]] = (
        "_model",
        "kernel_weights_",
        "group_weights_",
        "duality_gap_",
        "objective_",
        "n_iter_",
        "support_",
        "dual_coef_",
        "intercept_",
    )
    _model: Model

    def __init__(
        self,
        kernels: list[Any] | None = None,
        *,
        feature_groups: Mapping[Any, Any] | None = None,
        C: float = 3.0,
        normalize: str | None = "variance",
        standardize: bool = True,
        tol: float = 0.01,
        max_iter: int = 500,
        class_weight: Any = None,
        checkpoint_dir: Any = None,
        verbose: bool = False,
    ) -> None:
        self.kernels = kernels
        self.feature_groups = feature_groups
        self.C = C
        self.normalize = normalize
        self.standardize = standardize
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.checkpoint_dir = checkpoint_dir
        self.verbose = verbose

    @recorded("learn kernels")
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the weights and the SVM. `y` may be left out if `X` is a matrix with labels."""
        training = self._start_fit(X, y, sample_weight)
        bank = build_bank(self.kernels, self.feature_groups)
        signs = training.outcome.signs()
        costs = self.C * training.outcome.weigh(training.weigh(), self.class_weight)

        with Job("learn kernels", verbose=self.verbose) as job:
            require_room(job, len(costs))
            used, sets = group_by_columns(bank, training.matrix)
            _require_room_for_support(job, training.source, bank, used, sets)
            source = hold_columns(job, training.source, used)
            views = self._views(job, source, training.weights, bank, sets)

            grams = Grams(job, source, views, training.weigh(), self.normalize, len(signs))
            screen = self._screen(grams, bank, training)
            solver = Solver(screen or grams, signs, costs, self.tol, self.max_iter, screen)
            with single_threaded_blas():
                state = run_rounds(self, job, training, solver.rounds, State)
            if screen:
                state = replace(state, weights=screen.without_identity(state))
            grams.release()

            weights = state.weights * grams.scales
            model = build_model(
                job, source, views, weights, state.duals, state.intercepts, training.weights
            )
        self._model = replace(model, columns=used[model.columns])
        self._describe(state, bank, training)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Each class's score against the rest; for two classes, only that of the second."""
        check_is_fitted(self)
        matrix, found = self._find_columns(X, self._model.columns)
        scores = self._model.decide(matrix.source, found)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest score."""
        codes = Classes.best_codes(self.decision_function(X))
        return self.classes_[codes]

    def _screen(self, grams: Grams, bank: list[Kernel], training: Training) -> GroupScreen | None:
        """Groups are screened only if several are compared, with the default kernels and scale."""
        compares_groups = self.kernels is None and len(self.feature_groups or ()) > 1
        if not compares_groups or self.normalize != "variance":
            return None
        groups = [kernel.group for kernel in bank]
        return GroupScreen(grams, groups, training.weigh(), bool(self.standardize))

    def _views(
        self,
        job: Job,
        source: ColumnSource,
        weights: np.ndarray | None,
        bank: list[Kernel],
        sets: list[tuple[np.ndarray, list[int]]],
    ) -> list[View]:
        """Learn the scaling of the columns, and gather the kernels that share columns."""
        statistics = column_statistics(job, source, weights)
        std, scale = statistics.std, np.ones(source.shape[1])
        if self.standardize:
            scale = np.divide(1.0, std, out=np.zeros_like(std), where=std > 0)
        scaling = Scaling(statistics.mean, scale, bool(self.standardize))
        variances = (std * scale) ** 2

        views = []
        for columns, kernels in sets:
            at = compact(columns)
            variance = variances[at].sum()
            # A user's function has a view to itself, and the built-in kernels share one.
            parts: list[tuple[list[int], Any]]
            parts = [([m], bank[m].kind) for m in kernels if callable(bank[m].kind)]
            if built_in := [m for m in kernels if not callable(bank[m].kind)]:
                parts.append((built_in, None))
            for members, function in parts:
                table = np.array([bank[m].table_row(variance) for m in members], dtype=float)
                views.append(View(columns, scaling[at], np.array(members), table, function))
        return views

    def _describe(self, state: State, bank: list[Kernel], training: Training) -> None:
        self.kernels_ = bank
        self.kernel_weights_ = state.weights / state.weights.sum()
        self.group_weights_: dict[Any, float] = {}
        for kernel, weight in zip(bank, self.kernel_weights_.tolist(), strict=True):
            fallback = "all" if kernel.columns is None else "other"
            group = fallback if kernel.group is None else kernel.group
            self.group_weights_[group] = self.group_weights_.get(group, 0.0) + weight
        self.duality_gap_, self.objective_ = state.gap, state.objective
        self.n_iter_ = state.n_solves
        self.support_ = training.rows[state.duals.any(axis=0)]
        self.dual_coef_, self.intercept_ = self._model.duals.T, state.intercepts
        if state.gap > self.tol:
            warnings.warn(
                f"MultipleKernelSVC stopped at a duality gap of {state.gap:.3g} after"
                f" {state.n_solves} SVM solves. Raise tol={self.tol} or max_iter={self.max_iter}.",
                ConvergenceWarning,
                stacklevel=4,
            )


def _require_room_for_support(
    job: Job,
    source: ColumnSource,
    bank: list[Kernel],
    used: np.ndarray,
    sets: list[tuple[np.ndarray, list[int]]],
) -> None:
    """A nonlinear kernel's model keeps its support vectors, and every row may become one."""
    for columns, kernels in sets:
        if any(bank[m].kind != "linear" for m in kernels):
            require_support_memory(job, source.narrowed(columns=compact(used[columns])))
