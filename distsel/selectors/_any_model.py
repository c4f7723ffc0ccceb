"""What the selectors that take `model=` share."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from distsel._base import Classes, Numbers, Outcome, Survival, Training, check_sample_orders
from distsel._base._sklearn import StrOptions
from distsel.selection._family import Family
from distsel.selection._problem import Problem
from distsel.selection._settings import SETTINGS
from distsel.selection._splits import group_codes
from distsel.selection.losses import Cox, EventCounts, Logistic, Loss, Squared
from distsel.selectors._base import BaseSelector
from distsel.selectors._models import MODELS, usual_model
from distsel.selectors._survival import require_comparable, with_strata

_LIKELIHOODS: dict[type, type[Loss]] = {Classes: Logistic, Numbers: Squared, Survival: Cox}
# Real counts vary more than Poisson's likelihood says, so they are tested as any numbers are.
_LIKELIHOODS[EventCounts] = Squared


class AnyModelSelector(BaseSelector):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseSelector._parameter_constraints,
        "model": [StrOptions({"auto", *MODELS})],
    }

    model: str

    def _model_name(self, y: Any) -> str:
        return usual_model(y) if self.model == "auto" else self.model

    def _outcome_type(self, y: Any) -> type[Outcome]:
        return MODELS[self._model_name(y)].outcome

    def _start_any(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, strata: Any
    ) -> tuple[Training, np.ndarray | None]:
        """The training rows, and the code of each one's group."""
        training = self._start_fit(X, y, sample_weight, groups)
        if isinstance(training.outcome, Survival):
            check_sample_orders(X, strata=strata)
            training, _ = with_strata(training, strata)
            require_comparable(training.outcome)
        elif strata is not None:
            raise ValueError("strata are only for survival.")
        return training, group_codes(groups, training)

    def _problem_to_test(self, training: Training) -> Problem:
        """Tests rest on the outcome's likelihood, also where an SVM selects."""
        loss = _LIKELIHOODS[type(training.outcome)]
        family = Family(loss, SETTINGS.inference_ridge, raises_ridge=False)
        return family.problem(training, self._forced_columns(training))
