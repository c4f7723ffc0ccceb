"""How well a given list of features tells classes apart."""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel._base import Classes, Training, draw_seed
from distsel.data import as_block
from distsel.engine import fetch_columns, single_threaded_blas
from distsel.evidence._intervals import Jackknife
from distsel.evidence._validation import Validation, _validation
from distsel.selection._family import Family
from distsel.selection._predictions import Predictions
from distsel.selection._queries import NO_COLUMNS
from distsel.selection._solver import ROUGH
from distsel.selection._splits import Fold, group_codes, make_folds
from distsel.selection._thinning import thin
from distsel.selectors import ForwardSVMSelector
from distsel.selectors._access import set_up

# Two folds' errors are correlated, since each trains the other's model.
_INFLATION = 1.4


def score_panel(
    X: Any, panel: Any, y: Any = None, *, groups: Any = None, cv: Any = 5, **options: Any
) -> Validation:
    """Cross-validate the classifier of `ForwardSVMSelector` on all of these features.

    The measures compare with those that `validate` gives for a selection. They are honest only if
    the panel was not chosen on these samples.

    Parameters
    ----------
    X, y, groups, cv : as in `ForwardSVMSelectorCV`
        Counts are normalised by all of X's genes.
    panel
        The features' names or positions.
    options
        `C`, `class_weight`, `counts`, `max_samples` or `random_state`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 50))
    >>> score_panel(X, [0, 1, 2], X[:, :3].argmax(axis=1)).estimate.low > 0.8
    True
    """
    selector = ForwardSVMSelector(forced=panel, **options)
    training, forced, family = set_up(selector, X, y, groups)
    if len(columns := np.sort(forced)) == 0:
        raise ValueError("The panel has no feature.")
    seed = draw_seed(selector.random_state)
    if selector.max_samples and len(training.outcome.classes) > 2:
        training = thin(training, selector.max_samples, seed)
    with single_threaded_blas():
        predictions = _held_out(family, training, columns, make_folds(cv, training, groups, seed))
    tested, units = training.rows.searchsorted(predictions.rows), group_codes(groups, training)
    units = tested if units is None else units[tested]
    sample = Jackknife(training.weigh()[tested], tested, units, _INFLATION)
    return _validation(selector, predictions, sample)


def _held_out(
    family: Family, training: Training[Classes], panel: np.ndarray, folds: list[Fold]
) -> Predictions:
    source, parts = training.source, []
    block = as_block(fetch_columns(source, panel), source.subset(columns=panel))
    columns = block.columns(np.arange(len(panel)), panel)
    for train, test in folds:
        problem = family.problem(training, NO_COLUMNS, train)
        (model,) = family.fit_path(problem, columns, [len(panel)], 0, ROUGH)
        scores = model.scores(block.part(test))
        codes, outcome = Classes.best_codes(scores), training.outcome.take(test)
        scores = scores[:, 0] if scores.shape[1] == 1 else scores
        parts.append(Predictions(training.rows[test], 0 * test, outcome, scores, codes))
    tested = np.concatenate([test for _, test in folds])
    return Predictions.of_folds(parts, training.outcome.take(tested))
