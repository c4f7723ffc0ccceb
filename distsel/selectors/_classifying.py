"""What the selectors of classes share."""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel._base import Classes, MatrixClassifierMixin
from distsel._base._sklearn import StrOptions
from distsel.selectors._forward import ForwardSelector

CLASS_CONSTRAINTS = {"class_weight": [dict, StrOptions({"balanced"}), None]}


class ClassifyingSelector(MatrixClassifierMixin, ForwardSelector):
    class_weight: Any

    def decision_function(self, X: Any) -> np.ndarray:
        """The model's scores: one per sample for two classes, or else one per sample and class."""
        scores = self._scores(X)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The class with the best score. Only the chosen columns of `X` are read."""
        codes = Classes.best_codes(self._scores(X))
        return self.classes_[codes]
