"""AdaBoost over stumps, as a classifier and a feature selector."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Integral, Real
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit, softmax
from sklearn.utils.validation import check_is_fitted

from distsel._base import (
    Classes,
    ColumnSelectorMixin,
    MatrixClassifierMixin,
    Training,
    draw_seed,
    recorded,
    run_rounds,
)
from distsel._base._sklearn import Interval, StrOptions
from distsel.boost._rows import balanced
from distsel.boost._solver import Booster, BoostState, EarlyStopping, Turn
from distsel.boost._training_error import TrainingError
from distsel.boost._trees import DEEPEST, LEARNING_RATE, Learners, Rule, against_rest, from_table
from distsel.engine import Job

SHARED_CONSTRAINTS: dict[str, list[Any]] = {
    "max_depth": [Interval(Integral, 1, DEEPEST, closed="both")],
    "learning_rate": [Interval(Real, 0, 1, closed="right")],
    "screen_error": [Interval(Real, 0, 0.5, closed="right"), None],
    "rebalance": ["boolean"],
    "random_state": ["random_state"],
    "checkpoint_dir": [str, PathLike, None],
    "verbose": ["verbose"],
}

# A tied vote goes to the second class, so this lifts its decision value above zero.
_TIE = 2.0**-40
_MOST_CLASSES_FOR_SAMME = 3


class StumpBoostClassifier(MatrixClassifierMixin, ColumnSelectorMixin):
    """Discrete AdaBoost over one-feature stumps, each the exact best of all columns.

    Every class starts with the same total weight. The features that the stumps use are the
    selection: see `get_support` and `transform`.

    Parameters
    ----------
    n_estimators : int, default=200
        The most rounds, each of which adds a stump or a tree.
    max_depth : int, default=1
        From 2 to 8, a round adds a tree of stumps, which can tell how features act together. Each
        of its leaves has a vote of its own, as in Real AdaBoost.
    learning_rate : float, default=0.3
        Shrinks the votes of trees. A stump's vote is never shrunk.
    multi_class : {"auto", "samme", "ovr"}, default="auto"
        "samme" boosts all classes together. "ovr" shares the rounds out among the classes, each
        against the rest. "auto" is SAMME up to three classes: a stump names only two, so with
        more it is right on half of the weight at best, and SAMME stalls.
    screen_error : float or None, default=None
        Search only the features whose best stump has a lower error than this under the starting
        weights, such as 0.4. If there is none, all are searched. Two classes only.
    rebalance : bool, default=False
        After each round, scale the classes back to equal total weight. Two classes only.
    vote_threshold : float, default=0.5
        The share of all votes that `classes_[1]` needs. It can be changed after `fit`. Two
        classes only.
    n_iter_no_change : int or None, default=None
        Stop once so many rounds have not lowered the class-balanced Brier score of held-out rows,
        and keep the stumps up to the best round. None holds no rows out.
    validation_fraction : float, default=0.1
        The share of each class that is held out for `n_iter_no_change`.
    random_state : int, RandomState or None, default=0
        Draws the held-out rows. Nothing else is random.
    checkpoint_dir : path or None, default=None
        Where the fit saves its progress, and from where it resumes.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    features_, thresholds_ : arrays of shape (n_stumps,)
        Each stump's column, and its threshold, halfway between two training values. Trees
        have one for each node, tree after tree.
    polarities_ : array of shape (n_stumps,)
        1 where the later of a stump's two classes lies below its threshold, and -1 where it lies
        above: a stump says `classes_[1]` if `polarity * x < polarity * threshold`. With many
        classes both sides may name the same one, which gives 0. Against the rest, the stump's own
        class counts as the later.
    estimator_weights_, estimator_errors_ : arrays of shape (n_stumps,)
        Each stump's vote α, and its weighted error in its round. A tree's α is the largest
        vote of its leaves.
    stumps_ : Stumps or Trees
        All of the above, with the class that each side names.
    feature_importances_ : array of shape (n_features,)
        Each feature's share of all votes. A tree's nodes share its vote equally.
    stop_reason_ : str
        "all rounds", "zero error", "no stump beats chance" or "no improvement".
    n_features_searched_ : int
        The features that are not constant and that the screen left.
    validation_losses_ : array
        The held-out loss after each round, with `n_iter_no_change`.
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> import numpy as np
    >>> from distsel import StumpBoostClassifier
    >>> X = np.random.default_rng(0).normal(size=(300, 1000))
    >>> y = X[:, 7] + X[:, 42] > 0
    >>> model = StumpBoostClassifier(n_estimators=6).fit(X, y)
    >>> model.get_support(indices=True).tolist()
    [7, 42]
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = SHARED_CONSTRAINTS | {
        "n_estimators": [Interval(Integral, 1, None, closed="left")],
        "multi_class": [StrOptions({"auto", "samme", "ovr"})],
        "vote_threshold": [Interval(Real, 0, 1, closed="both")],
        "n_iter_no_change": [Interval(Integral, 1, None, closed="left"), None],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
    }
    _saved_attributes: ClassVar[tuple[str, ...]] = ("stumps_", "stop_reason_")
    stumps_: Learners

    def __init__(
        self,
        n_estimators: int = 200,
        *,
        max_depth: int = 1,
        learning_rate: float = LEARNING_RATE,
        multi_class: str = "auto",
        screen_error: float | None = None,
        rebalance: bool = False,
        vote_threshold: float = 0.5,
        n_iter_no_change: int | None = None,
        validation_fraction: float = 0.1,
        random_state: Any = 0,
        checkpoint_dir: str | PathLike[str] | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.multi_class = multi_class
        self.screen_error = screen_error
        self.rebalance = rebalance
        self.vote_threshold = vote_threshold
        self.n_iter_no_change = n_iter_no_change
        self.validation_fraction = validation_fraction
        self.random_state = random_state
        self.checkpoint_dir = checkpoint_dir
        self.verbose = verbose

    @recorded("boost")
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Boost on any matrix. `y` may be left out if `X` is a `FeatureMatrix` with labels."""
        training = self._start_fit(X, y, sample_weight)
        for name, off in ("screen_error", None), ("rebalance", False), ("vote_threshold", 0.5):
            if len(training.outcome.classes) > 2 and getattr(self, name) != off:
                raise ValueError(
                    f"{name}={getattr(self, name)} is for two classes only, but y has"
                    f" {len(training.outcome.classes)}."
                )
        with Job("boost", verbose=self.verbose) as job:
            state = run_rounds(
                self, job, training, lambda start: self._solve(job, training, start), BoostState
            )
        together = self._boosts_together(state)
        self.stumps_ = from_table(state.table) if together else against_rest(state.finished)
        self.stop_reason_ = (
            "all rounds" if len(self.stumps_) == self.n_estimators else state.stop_reason
        )
        self.n_features_searched_, self.validation_losses_ = state.n_searched, state.losses
        return self

    def _solve(
        self, job: Job, training: Training, start: BoostState | None
    ) -> Iterator[BoostState]:
        from distsel.boost._search import StumpSearch

        turns = self._turns(start)
        if start and len(start.finished) == len(turns):
            return
        seed = start.seed if start else draw_seed(self.random_state)
        source, codes, weights = training.source, training.outcome.codes, training.weights
        early_stopping = None
        if self.n_iter_no_change is not None:
            kept, early_stopping = self._hold_out(training, seed, self.n_iter_no_change)
            source, codes = source.subset(kept), codes[kept]
            weights = None if weights is None else weights[kept]
        rule = Rule(self.max_depth, bool(self.rebalance), self.learning_rate)
        error = TrainingError(source, codes, weights, self._winners) if job.watched else None
        search = StumpSearch(job, source, codes, weights, self.screen_error, n_turns=len(turns))
        with search:
            yield from Booster(search, rule, turns, early_stopping, error).solve(seed, start)

    def _turns(self, start: BoostState | None) -> list[Turn]:
        """One turn for all classes, or one for each, with the rounds shared out evenly."""
        total = self.n_estimators
        if self._boosts_together(start):
            return [Turn(total, None)]
        count = min(len(self.classes_), total)
        return [Turn(len(range(code, total, count)), code) for code in range(count)]

    def _boosts_together(self, state: BoostState | None) -> bool:
        if state:
            # A checkpoint goes on as it began, which version 0.1.0 did by SAMME for four classes.
            return state.votes.shape[1] == len(self.classes_)
        most = {"auto": _MOST_CLASSES_FOR_SAMME, "samme": np.inf, "ovr": 2}[self.multi_class]
        return len(self.classes_) <= most

    def _hold_out(self, training: Training, seed: int, patience: int) -> tuple[Any, EarlyStopping]:
        """The rows to train on, and the others, which are the same share of each class."""
        rng, is_held = np.random.default_rng(seed), np.zeros(len(training.outcome.codes), bool)
        for code, label in enumerate(training.outcome.classes.tolist()):
            members = rng.permutation(np.flatnonzero(training.outcome.codes == code))
            if len(members) < 2:
                raise ValueError(
                    f"Class {label!r} has one sample, so n_iter_no_change cannot hold any out."
                )
            count = np.clip(round(self.validation_fraction * len(members)), 1, len(members) - 1)
            is_held[members[:count]] = True
        held = np.flatnonzero(is_held)
        codes, weights = training.outcome.codes[held], training.weigh()[held]
        weights = balanced(weights, codes, len(self.classes_))
        stopping = EarlyStopping(training.source.subset(held), codes, weights, patience)
        return np.flatnonzero(~is_held), stopping

    @property
    def features_(self) -> np.ndarray:
        check_is_fitted(self)
        return self.stumps_.features

    @property
    def thresholds_(self) -> np.ndarray:
        return self.stumps_.thresholds

    @property
    def polarities_(self) -> np.ndarray:
        return np.sign(self.stumps_.leaves[:, 0] - self.stumps_.leaves[:, 1])

    @property
    def estimator_weights_(self) -> np.ndarray:
        return self.stumps_.weights

    @property
    def estimator_errors_(self) -> np.ndarray:
        return self.stumps_.errors

    @property
    def feature_importances_(self) -> np.ndarray:
        check_is_fitted(self)
        owners = self.stumps_.owners
        votes = (self.stumps_.weights / np.bincount(owners))[owners]
        return np.bincount(self.features_, votes / votes.sum(), self.n_features_in_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "stumps_")

    def _get_support_mask(self) -> np.ndarray:
        return self.feature_importances_ > 0

    def decision_function(self, X: Any) -> np.ndarray:
        """Each class's votes. For two classes, those of the second above what it needs."""
        is_left = self._split(X)
        return self._decide(self.stumps_.count_votes(is_left, len(self.classes_)))

    def predict(self, X: Any) -> np.ndarray:
        """The class of each row."""
        return self._label(self.decision_function(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probabilities that the exponential loss implies, for equally likely classes."""
        return _probabilities(self.decision_function(X))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `decision_function` as it would be after each round."""
        sides = self._split(X)
        votes = np.zeros((len(sides), len(self.classes_)))
        for added in self.stumps_.votes_by_round(sides, len(self.classes_)):
            votes = votes + added
            yield self._decide(votes)

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict` as it would be after each round."""
        return map(self._label, self.staged_decision_function(X))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict_proba` as it would be after each round."""
        return map(_probabilities, self.staged_decision_function(X))

    def _split(self, X: Any) -> np.ndarray:
        matrix, columns = self._find_columns(X, self.features_)
        return self.stumps_.split(matrix.source, columns)

    def _decide(self, votes: np.ndarray) -> np.ndarray:
        if votes.shape[1] > 2:
            return votes
        return votes[:, 1] - self.vote_threshold * votes.sum(axis=1) + _TIE

    def _label(self, decisions: np.ndarray) -> np.ndarray:
        return self.classes_[Classes.best_codes(decisions)]

    def _winners(self, votes: np.ndarray) -> np.ndarray:
        return Classes.best_codes(self._decide(votes))


def _probabilities(decisions: np.ndarray) -> np.ndarray:
    if decisions.ndim == 2:
        return softmax(decisions, axis=1)
    return expit(decisions[:, None] * [-2, 2])
