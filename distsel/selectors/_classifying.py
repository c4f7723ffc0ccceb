"""What the selectors of classes share."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from distsel._base import Classes, MatrixClassifierMixin, Training, check_sample_orders
from distsel._base._checkpoint import peek_at_checkpoint
from distsel._base._sklearn import Interval, StrOptions
from distsel._base._training import read_training
from distsel.data import as_block, as_matrix, is_missing
from distsel.selection._held_out import HeldOut
from distsel.selection._markers import marker_table
from distsel.selection._models import Fitted
from distsel.selection._thinning import rows_needed, thin
from distsel.selectors._forward import ForwardSelector

CLASS_CONSTRAINTS = {"class_weight": [dict, StrOptions({"balanced"}), None]}
THINNING_CONSTRAINTS = {"max_samples": [Interval(Integral, 1, None, closed="left"), None]}
# So many rows, evenly spaced, show how accurate a model is.
_SCORED_ROWS = 5000


class ClassifyingSelector(MatrixClassifierMixin, ForwardSelector):
    class_weight: Any
    max_samples: int | None
    cv: Any
    # The rows that the fit learnt from, if it thinned the large classes.
    sampled_rows_: np.ndarray | None = None

    def decision_function(self, X: Any) -> np.ndarray:
        """The model's scores: one per sample for two classes, or else one per sample and class."""
        scores = self._scores(X)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The class with the best score. Only the chosen columns of `X` are read."""
        codes = Classes.best_codes(self._scores(X))
        return self.classes_[codes]

    def find_markers(self, X: Any, y: Any = None, count: int = 5) -> Any:
        """For each class, the selected features that are most clearly higher in it.

        Parameters
        ----------
        X, y
            Labelled samples, as in `fit`.
        count
            The most markers of a class. One with an AUC under 0.55 is never listed.

        Returns
        -------
        pandas.DataFrame
            The columns are "class", "feature" and "auc"; the share of the class in which the
            feature is above zero, "detected", and its "mean"; and "detected_elsewhere" and
            "mean_elsewhere". Every other class counts alike, whatever its size.
        """
        check_is_fitted(self)
        check_sample_orders(X, y=y)
        if y is None and (y := as_matrix(X).labels) is None:
            raise ValueError("The samples have no classes: give y.")
        matrix, found = self._find_columns(X, self.selected_)
        labelled = read_training(matrix, y, ~is_missing(Classes.as_array(y)), Classes)
        names = self.get_feature_names_out()[self.selected_.argsort().argsort()]
        return marker_table(labelled.source, found, names, labelled.outcome, count)

    def _attempts(self, training: Training[Classes]) -> Iterator[Training[Classes]]:
        """What to fit on: a sample of a large study, and more of it while the signal is weak."""
        most, n_classes = self.max_samples, len(training.outcome.classes)
        # A checkpoint of a fit on all rows must end as it began.
        if n_classes == 2 or training.weights is not None or peek_at_checkpoint(self):
            most = None
        # A scorer of the user's own may not take the weights of a sample of the rows.
        if callable(getattr(self, "scoring", None)):
            most = None
        # Each attempt needs the folds, which a generator gives only once.
        if most and isinstance(folds := getattr(self, "cv", None), Iterator):
            self.cv = list(folds)
        seed = self.random_state if isinstance(self.random_state, Integral) else 0
        unfitted = dict(vars(self))
        while most and (sample := thin(training, most, int(seed))).is_thinned:
            self.sampled_rows_ = sample.rows
            yield sample
            needed = rows_needed(len(self.selected_), self._own_accuracy, n_classes)
            if needed <= max(most, len(sample.rows)):
                return
            most = int(max(needed, 2 * len(sample.rows)))
            self.__dict__ = dict(unfitted)
        yield training

    def _keep(self, fitted: Fitted, seed: int, held_out: HeldOut | None) -> None:
        super()._keep(fitted, seed, held_out)
        if self.sampled_rows_ is not None:
            rows = np.arange(0, fitted.problem.n_rows, fitted.problem.n_rows // _SCORED_ROWS + 1)
            values = fitted.columns.to_numpy(rows)
            scores = fitted.model.scores(as_block(values, as_matrix(values).source))
            self._own_accuracy = fitted.problem.outcome.take(rows).score(scores, np.ones(len(rows)))
