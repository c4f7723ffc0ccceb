"""A cascade of boosted stages, on any matrix."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from numbers import Integral, Real
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from distsel._base import (
    ColumnSelectorMixin,
    MatrixClassifierMixin,
    draw_seed,
    recorded,
    run_rounds,
)
from distsel._base._sklearn import Interval
from distsel.boost._estimator import SHARED_CONSTRAINTS
from distsel.boost._negatives import MatrixSupplier, hold_and_average, run_stages
from distsel.boost._stages import CascadeSettings, CascadeState, Stage, solve_cascade
from distsel.boost._trees import LEARNING_RATE
from distsel.engine import Job

_FEWEST_NEGATIVES = 1000


class CascadeClassifier(MatrixClassifierMixin, ColumnSelectorMixin):
    """Boosted stages that each keep nearly all positives and reject many negatives.

    The positives are `classes_[1]`. A row is positive if it passes every stage, and is not looked
    at again once one rejects it. Every stage trains on all positives, and on negatives that pass
    the stages before it.

    Parameters
    ----------
    n_stages : int, default=20
        The most stages.
    min_detection_rate : float, default=0.995
        The share of the positives that each stage keeps. It compounds: see `detection_rate_`.
    max_false_positive_rate : float, default=0.5
        A stage grows until it passes at most this share of its negatives.
    max_stumps : int, default=200
        The most stumps, or trees, in a stage.
    max_depth : int, default=1
    learning_rate : float, default=0.3
        As in `StumpBoostClassifier`: from a depth of 2, stages are made of trees.
    n_negatives : int or None, default=None
        How many negatives a stage trains on. By default twice the positives, and at least 1,000.
    screen_error : float or None, default=None
        Each stage searches only the features whose best stump has a lower error than this under
        its starting weights, such as 0.4. If there is none, it searches all.
    rebalance : bool, default=False
        After each stump, scale the classes back to equal total weight.
    random_state : int, RandomState or None, default=0
        Draws the order in which the negatives are used.
    checkpoint_dir : path or None, default=None
        Where the fit saves each stage, and from where it resumes.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    stages_ : list of Stage
        Each has `stumps`, `threshold`, `detection_rate`, `false_positive_rate`, `n_positives`,
        `n_negatives` and `stop_reason`.
    stop_reason_ : str
        "target met" (all `n_stages` are trained), "negatives used up" or "no progress".
    detection_rate_ : float
        The share of the training positives that pass all stages.
    false_positive_rate_ : float
        The product of the stages' rates.
    features_ : array
        The column of every stump, stage after stage.
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> import numpy as np
    >>> from distsel import CascadeClassifier
    >>> X = np.random.default_rng(0).normal(size=(5000, 50))
    >>> y = (X[:, 3] > 1) & (X[:, 8] > 0.5)
    >>> model = CascadeClassifier().fit(X, y)
    >>> model.get_support(indices=True).tolist(), model.stop_reason_
    ([3, 8], 'negatives used up')
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = SHARED_CONSTRAINTS | {
        "n_stages": [Interval(Integral, 1, None, closed="left")],
        "min_detection_rate": [Interval(Real, 0, 1, closed="right")],
        "max_false_positive_rate": [Interval(Real, 0, 1, closed="left")],
        "max_stumps": [Interval(Integral, 1, None, closed="left")],
        "n_negatives": [Interval(Integral, 1, None, closed="left"), None],
    }
    _saved_attributes: ClassVar[tuple[str, ...]] = ("stages_", "stop_reason_", "detection_rate_")
    stages_: list[Stage]

    def __init__(
        self,
        n_stages: int = 20,
        *,
        min_detection_rate: float = 0.995,
        max_false_positive_rate: float = 0.5,
        max_stumps: int = 200,
        max_depth: int = 1,
        learning_rate: float = LEARNING_RATE,
        n_negatives: int | None = None,
        screen_error: float | None = None,
        rebalance: bool = False,
        random_state: Any = 0,
        checkpoint_dir: str | PathLike[str] | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_stages = n_stages
        self.min_detection_rate = min_detection_rate
        self.max_false_positive_rate = max_false_positive_rate
        self.max_stumps = max_stumps
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.n_negatives = n_negatives
        self.screen_error = screen_error
        self.rebalance = rebalance
        self.random_state = random_state
        self.checkpoint_dir = checkpoint_dir
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    @recorded("cascade")
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        negatives: Callable[[int], Any] | None = None,
    ) -> Self:
        """Train the stages.

        Parameters
        ----------
        negatives : callable, optional
            Once the negatives of `X` no longer fill a stage, `negatives(n)` is asked for about n
            new negative rows with the columns of `X`, or None when there are no more. Those that
            pass the stages so far are used. It is asked at most 2,000 times.
        """
        training = self._start_fit(X, y, sample_weight)
        if len(self.classes_) > 2:
            raise ValueError(
                f"Only binary classification is supported, but y has {len(self.classes_)}"
                " classes. StumpBoostClassifier takes any number."
            )
        if negatives is not None and not callable(negatives):
            raise TypeError(f"negatives must be a function, not {type(negatives).__name__}.")
        if negatives is not None and self.normalization_ is not None:
            raise ValueError("negatives cannot be used with counts. Normalise them all beforehand.")
        positives = np.flatnonzero(training.outcome.codes)
        with Job("cascade", verbose=self.verbose) as job:
            source, means = hold_and_average(job, training)
            count = self.n_negatives or max(2 * len(positives), _FEWEST_NEGATIVES)

            def solve(start: CascadeState | None) -> Iterator[CascadeState]:
                start = start or CascadeState(self.n_stages, draw_seed(self.random_state))
                supplier = MatrixSupplier(source, training, means, count, negatives, start.seed)
                return solve_cascade(job, supplier, CascadeSettings.of(self), start)

            state = run_rounds(self, job, training, solve, CascadeState)
        self.stages_, self.stop_reason_ = state.stages, state.stop_reason
        passes = run_stages(self.stages_, source.subset(positives)) > 0
        self.detection_rate_ = float(np.average(passes, weights=training.weigh()[positives]))
        return self

    @property
    def features_(self) -> np.ndarray:
        features = [stage.stumps.features for stage in self.stages_]
        return np.concatenate([np.zeros(0, np.intp), *features])

    @property
    def false_positive_rate_(self) -> float:
        return float(np.prod([stage.false_positive_rate for stage in self.stages_]))

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return np.bincount(self.features_, minlength=self.n_features_in_) > 0

    def decision_function(self, X: Any) -> np.ndarray:
        """Positive for the rows that pass every stage, and lower the sooner a row is rejected.

        It is the margin at the last stage reached, as a share of that stage's votes, less one
        for each stage that was not reached.
        """
        check_is_fitted(self)
        matrix, columns = self._find_columns(X, self.features_)
        return run_stages(self.stages_, matrix.source, columns)

    def predict(self, X: Any) -> np.ndarray:
        """`classes_[1]` for the rows that pass every stage, and `classes_[0]` for the others."""
        passes = self.decision_function(X) > 0
        return self.classes_[passes.astype(int)]
